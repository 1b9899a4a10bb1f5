"""Keeping one contract's snapshot fresh from the topics that are followed for it."""

import math
import time
from collections.abc import Sequence
from functools import partial

from gatekeeper.console.watching.counting import Census
from gatekeeper.console.watching.following import QuarantineFollower
from gatekeeper.console.watching.holdings import EpisodeHoldings
from gatekeeper.console.watching.snapshot import QuarantineFigures, RecordsGone, StoredFacts, origin_key
from gatekeeper.console.watching.state_following import OperatorLog, StateReading
from gatekeeper.contract.model import Contract
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import read_entries_at
from gatekeeper.state.decisions import Decision, read_decisions
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.ledger import Ledger, ledger_prefix

_CHECK_SENDERS_EVERY_S = 15.0
"""A check reads the source, and an open incident's would be out of date with each batch."""
_EPISODES_TO_CHECK = 5


class FiguresKeeper:
    """Works out again only what has changed."""

    def __init__(self, contract: Contract, group: str) -> None:
        self.figures: QuarantineFigures | None = None
        self.owes_checks = False
        """Whether `check_senders` has put any off."""
        self._contract, self._group = contract, group
        self._operators = OperatorLog()
        self._ledger = Ledger()
        self._decisions: Sequence[Decision] = ()
        self._checked: dict[object, bool] = {}
        self._checked_at = -math.inf

    def update(
        self, reader: LogReader, quarantine: QuarantineFollower, earlier: StateReading, later: StateReading
    ) -> QuarantineFigures:
        """The state was read before the quarantine, and after it."""
        contract, last, topics = self._contract, self.figures, topics_of(self._contract)
        if not quarantine.extent.spans:
            hint = "`gatekeeper run` creates it; check the contract's `topic`, and which cluster this is"
            raise EnvironmentFailure(f"the topic {topics.quarantine} does not exist", hint)
        if later.operators is not self._operators:
            # A new ledger has everything counted again, and most of what operators write leaves it as it is.
            if later.operators.with_prefix(ledger_prefix(topics)) != self._operators.with_prefix(ledger_prefix(topics)):
                self._ledger = Ledger.load(later.operators, topics)
            self._decisions = read_decisions(later.operators, contract, self._group)
            self._operators = later.operators
        indexer, foreign = quarantine.indexers[contract.name], quarantine.foreign(contract.name)
        facts = StoredFacts(self._group, later.of(self._group), earlier.of(self._group), self._decisions)
        if last and last.holdings.census.index is indexer.index and last.holdings.census.ledger is self._ledger:
            if foreign == last.foreign and _telling(facts) == _telling(last.facts):
                return last
            holdings = last.holdings
        else:
            holdings = EpisodeHoldings(Census(contract, indexer.index, self._ledger))
        fetch = partial(read_entries_at, reader, topics, contract.framing)
        try:
            self.figures = QuarantineFigures(holdings, facts, foreign, indexer.examples, fetch)
        except RecordsGone:
            # Expiry moves the topic's start, which the next round sees. Compaction takes records and leaves no sign.
            starts = {partition: span.start for partition, span in quarantine.extent.spans.items()}
            if reader.starts(topics.quarantine, starts) == starts:
                quarantine.forget()
            raise
        indexer.examples = dict(self.figures.examples)
        return self.figures

    def check_senders(self, reader: LogReader, figures: QuarantineFigures) -> None:
        """Find out of the latest problems whether their senders sent nothing else."""
        latest = [each for each in figures.episodes if each.subset and each.waiting][-_EPISODES_TO_CHECK:]
        problems = {origin_key(one): one for whole in (None, *latest) for one in figures.summary(whole).incidents}
        problems.pop(None, None)
        checked = {key: found for key, found in self._checked.items() if key in problems}
        if len(checked) < len(problems) and time.monotonic() - self._checked_at >= _CHECK_SENDERS_EVERY_S:
            source = topics_of(self._contract).source
            for key in problems.keys() - checked.keys():
                checked[key] = problems[key].origin.checked(reader, source, problems[key].tally).sent_nothing_else
            self._checked_at = time.monotonic()
        self._checked, self.owes_checks = checked, len(checked) < len(problems)
        figures.sent_nothing_else = {key for key, found in checked.items() if found}


def _telling(facts: StoredFacts) -> object:
    """What the figures depend on. A checkpoint changes with every batch, but seldom in these parts."""

    def of(state: GroupState) -> object:
        return state.episodes, {each: (one.halt, one.state.incidents) for each, one in state.checkpoints.items()}

    return of(facts.state), facts.earlier.episodes, facts.decisions
