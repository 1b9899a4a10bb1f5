"""Giving up on quarantined records: they stay in their topic, and no longer count as waiting."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.actions.action import ActionProgress, OnProgress, OperatorAction, selection_flags, unheard
from gatekeeper.quarantine.actions.fates import PlannedFates
from gatekeeper.quarantine.actions.records import Survey, survey
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.seal import Horizon, PlanChanged, PlanSeal, up_to
from gatekeeper.quarantine.entries import EVERYTHING, Selection, stored_spans
from gatekeeper.state.decisions import Actor
from gatekeeper.state.ledger import Ledger, Outcome
from gatekeeper.state.ledger_run import RunSoFar, Signing
from gatekeeper.state.ledger_writer import LedgerWriter

_PAGE_RECORDS = 10_000


@dataclass(frozen=True)
class Dismissal:
    applied: bool
    reasons: Counter[Reason]
    """How many records were dismissed, or would be, by the reason that they were quarantined for."""
    earlier: Counter[Outcome]
    """Selected records that were dealt with before."""
    seal: PlanSeal
    count: int
    """The total of `reasons`. Only this is known where a finished run is applied again, and its plan has changed."""


@dataclass(frozen=True)
class Dismiss(OperatorAction[Dismissal]):
    selection: Selection = EVERYTHING

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.note.strip():
            raise UnusableInput("--note is empty", "say why these records are not needed; it is kept with your name")

    def plan(self, connection: Connection, on_progress: OnProgress = unheard) -> Dismissal:
        with LogReader(connection, self.group) as reader:
            spans = self._spans(reader)
            so_far = RunSoFar.load(reader, self.topics, self._run_id(), self._shown)
            report, _, _ = self._survey(reader, spans, so_far.ledger_before(), on_progress, is_dry=True)
        self._require(report.seal.digest)
        return report

    def apply(self, connection: Connection, actor: Actor, on_progress: OnProgress = unheard) -> Dismissal:
        # Later redrives ask the ledger whether the selection was exact, as they do of a fix.
        entry = RedriveRequest(self.selection).ledger_entry(self.contract, actor, self.note, self._run_id())
        signing = Signing(entry, actor, plan=self._shown)
        with LogReader(connection, self.group) as reader:
            spans = self._spans(reader)
            if self.seal:
                return self._apply_sealed(connection, reader, spans, signing, self.seal, on_progress)
            with closing(LedgerWriter(connection, reader, self.contract, signing)) as writer:
                report, found, _ = self._survey(reader, spans, writer.ledger, on_progress)
                _enter(writer, {each.partition: each.wanted().offsets for each in found.indexes}, found, on_progress)
        return replace(report, applied=True)

    def words(self) -> tuple[str, list[str]]:
        return "quarantine dismiss", selection_flags(self.selection)

    def _apply_sealed(
        self,
        connection: Connection,
        reader: LogReader,
        spans: Mapping[int, range],
        signing: Signing,
        seal: PlanSeal,
        on_progress: OnProgress,
    ) -> Dismissal:
        """The plan is checked before the ledger is taken, so that one which is refused stops nobody else's run."""
        run = signing.entry.run
        so_far = RunSoFar.load(reader, self.topics, run, seal.digest)
        report, found, fates = self._survey(reader, spans, so_far.ledger_before(), on_progress)
        if report.seal.digest != seal.digest:
            if so_far.is_finished:
                return Dismissal(True, Counter(), Counter(), seal, so_far.outcomes.total())
            raise PlanChanged.after(so_far.outcomes.total())
        if fates.settled > so_far.outcomes.total():
            signing = replace(signing, planned=fates.settled)
            with closing(LedgerWriter(connection, reader, self.contract, signing)) as writer:
                _enter(writer, fates.left(writer.ledger, run), found, on_progress)
        return replace(report, applied=True)

    def _spans(self, reader: LogReader) -> Mapping[int, range]:
        return up_to(stored_spans(reader, self.topics), self.seal.horizon.quarantine if self.seal else None)

    def _survey(
        self,
        reader: LogReader,
        spans: Mapping[int, range],
        ledger: Ledger,
        on_progress: OnProgress,
        *,
        is_dry: bool = False,
    ) -> tuple[Dismissal, Survey, PlannedFates]:
        on_progress(ActionProgress("reading the quarantine"))
        found = survey(reader, self.contract, spans, ledger, self.selection.matches, episodes=not is_dry)
        fates = PlannedFates(keep=self.seal is not None)
        for index in found.indexes:
            fates.add(index.partition, Outcome.DISMISSED, index.wanted().offsets)
        seal = PlanSeal(self._digest(fates.digests), Horizon.of(spans, {}))
        return Dismissal(False, found.reasons, found.earlier, seal, found.reasons.total()), found, fates


def _enter(writer: LedgerWriter, left: Mapping[int, Collection[int]], found: Survey, on_progress: OnProgress) -> None:
    total = found.reasons.total()
    done = total - sum(map(len, left.values()))
    places = ((partition, offset) for partition, offsets in left.items() for offset in offsets)
    while page := list(islice(places, _PAGE_RECORDS)):
        writer.commit([], {Outcome.DISMISSED: page}, found.incidents, found.episodes)
        done += len(page)
        on_progress(ActionProgress("dismissing records", done, total))
