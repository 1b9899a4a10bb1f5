"""One run of a redrive or a dismissal in the ledger: who signs it, and what it has written so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from gatekeeper.contract.model import Topics
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.state.decisions import Actor, RedrivePurpose, StoredLedgerDecision, ledger_decision_prefix
from gatekeeper.state.ledger import Ledger, LedgerEntry, Outcome, StoredLedgerPage, ledger_prefix
from gatekeeper.state.operator_records import parsed, read_operator_records


@dataclass(frozen=True)
class Signing:
    """What a run says of itself. The `entry` goes in each of its pages, and the rest in its decision's own record."""

    entry: LedgerEntry
    actor: Actor
    purpose: RedrivePurpose | None = None
    plan: str = ""
    planned: int = 0

    def record(self) -> StoredLedgerDecision:
        return StoredLedgerDecision(
            incidents=(), purpose=self.purpose or "", plan=self.plan, planned=self.planned, **self.actor.identity
        )


@dataclass(frozen=True)
class RunSoFar:
    """The ledger as one run finds it. Its own part is empty, unless it has been begun before."""

    run: str
    all_pages: Sequence[StoredLedgerPage] = ()
    record: StoredLedgerDecision | None = None

    @classmethod
    def load(cls, reader: LogReader, topics: Topics, run: str, plan: str, *, settled: bool = False) -> Self:
        """Raises UnusableInput if the run was begun with another `plan`. `settled` is as for `Ledger.load`."""
        own_key, pages = ledger_decision_prefix(topics) + run, {ledger_prefix(topics): StoredLedgerPage}
        records = read_operator_records(reader, topics.state, [own_key, *pages], settled=settled)
        own = parsed([each for each in records if each[0] == own_key], topics.state, {own_key: StoredLedgerDecision})
        record = dict(own).get(own_key)
        if record and record.plan != plan:
            raise run_of_another_plan(run)
        return cls(run, [page for _, page in parsed(records, topics.state, pages)], record)

    @cached_property
    def pages(self) -> list[StoredLedgerPage]:
        """Its own."""
        return [page for page in self.all_pages if page.run == self.run]

    @cached_property
    def outcomes(self) -> Counter[Outcome]:
        """Of its own records."""
        counts = Counter[Outcome]()
        for page in self.pages:
            counts[page.outcome] += sum(sum(steps[1::2]) for steps in page.steps.values())
        return counts

    @property
    def is_finished(self) -> bool:
        """Only a run with a plan knows."""
        return self.record is not None and 0 < self.record.planned <= self.outcomes.total()

    def ledger(self) -> Ledger:
        return Ledger(self.all_pages)

    def ledger_before(self) -> Ledger:
        """As it would be without this run, so that the run's plan comes out the same when a part of it is done."""
        return Ledger(page for page in self.all_pages if page.run != self.run)


def run_of_another_plan(run: str) -> UnusableInput:
    return UnusableInput(f"the run {run} was begun with another plan", "give each plan a run of its own")
