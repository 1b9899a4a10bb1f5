"""The heart of the product: one call from a contract, columns and a state to verdicts and the next state."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from gatekeeper.columns.columns import OFFSET, Columns
from gatekeeper.contract.model import Contract
from gatekeeper.judge.drift.watch import DriftChecks
from gatekeeper.judge.parts import PartitionRows, parts_of
from gatekeeper.judge.records.keys import clock_ms
from gatekeeper.judge.records.rules import RecordRules
from gatekeeper.judge.state import Baselines, Memory, State
from gatekeeper.judge.verdicts import Verdicts
from gatekeeper.judge.walk import PartitionJudge, PreparedRules
from gatekeeper.judge.windows.bounds import DUPLICATE, in_whole_windows
from gatekeeper.judge.windows.rules import window_rules


class Judge:
    """A contract's rules, prepared once. It holds no state of any stream."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.record_rules = RecordRules(contract)
        self.window_rules = list(window_rules(contract))
        self.drift = DriftChecks(contract)
        self._rules = PreparedRules(contract, self.record_rules, self.window_rules, self.drift)

    def first_state(self, partition: int = 0) -> State:
        """The state of a partition that has not been judged before. A file is partition 0."""
        return State(baselines=Baselines(Memory(partition) if self.drift.checks else None))

    def accept(self, state: State, incident_id: str) -> State:
        """Close an incident because its change is real. An id that is not open changes nothing.

        The field's drift checks take what it does next as normal, and a rule that the contract states rests until a
        window meets it again. Record rules still apply, so values out of range need a new contract.
        """
        incident = next((one for one in state.incidents if one.id == incident_id), None)
        if incident is None:
            return state
        baselines, cause = state.baselines, incident.cause
        if any((rule.reason, rule.field.name) == (cause.reason, cause.field) for rule in self.window_rules):
            baselines = replace(baselines, excused={**baselines.excused, incident.id: incident.rule_digest})
        if cause.writer is None and cause.field in self.drift.checks:
            baselines = replace(baselines, drift=self.drift.accepted(baselines.drift, cause.field))
        return replace(
            state, incidents=tuple(one for one in state.incidents if one is not incident), baselines=baselines
        )

    def whole_windows(self, state: State, available: int) -> int:
        """How many of `available` further records complete a window."""
        return in_whole_windows(state.seen, available, self.contract.window.size)

    def judge(self, columns: Columns, state: State, resumed_offset: int | None = None) -> tuple[Verdicts, State]:
        """Judge consecutive records of one partition. Any after the last full window get an early verdict.

        A halt at `resumed_offset` quarantines instead.
        """
        if not len(columns):
            return Verdicts(0), state
        (part,) = self.prepare(columns, [(len(columns), state)])
        return self.judge_part(part, resumed_offset)

    def prepare(self, columns: Columns, shares: Sequence[tuple[int, State]]) -> list[PartitionRows]:
        """The first half of `judge`, for the records of several partitions: how many each has, and its state.

        It has a fixed cost, which they share.
        """
        examined = self.record_rules.examine(columns)
        self.record_rules.check_own_rules(examined)
        return parts_of(self.contract, examined, shares)

    def judge_part(self, part: PartitionRows, resumed_offset: int | None = None) -> tuple[Verdicts, State]:
        """The second half."""
        return PartitionJudge(self._rules, part, resumed_offset).judge()

    def with_tail(self, state: State, columns: Columns, duplicate_offsets: Collection[int]) -> State:
        """Give a restored state the records that it last judged, read again from their source."""
        duplicate = pl.col(OFFSET).is_in(pl.Series(list(duplicate_offsets), dtype=pl.Int64).implode())
        frame = self.record_rules.examine(columns).frame
        return replace(state, tail=frame.with_columns(clock_ms(self.contract), duplicate.alias(DUPLICATE)))
