"""The heart of the product: one call from a contract, columns and a state to verdicts and the next state."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from gatekeeper.columns.columns import OFFSET, TIMESTAMP_MS, Columns
from gatekeeper.contract.model import Contract
from gatekeeper.judge.drift.watch import DriftChecks
from gatekeeper.judge.incidents.acceptance import AcceptCommand, Acceptor
from gatekeeper.judge.incidents.halts import breaker_halt, until_tripped
from gatekeeper.judge.parts import PartitionRows, parts_of
from gatekeeper.judge.records.rules import RecordRules
from gatekeeper.judge.records.uniqueness import clock_ms
from gatekeeper.judge.state import Baselines, Memory, State
from gatekeeper.judge.verdicts import Ending, IncidentChange, Verdicts
from gatekeeper.judge.walk import PartitionJudge, PreparedRules
from gatekeeper.judge.windows.bounds import DUPLICATE, in_whole_windows
from gatekeeper.judge.windows.rules import window_rules


@dataclass(frozen=True)
class PartitionInput:
    """One partition's share of a batch."""

    count: int
    """How many of the batch's records are its own. They follow those of the partitions before it."""
    state: State
    next_offset: int = 0
    """The offset after the records that already have a verdict. Only acceptances need it."""
    resumed_offset: int | None = None
    """A halt at this offset quarantines instead."""
    accepts: Sequence[AcceptCommand] = ()
    """The operators' latest command for each field. One that the state already reflects changes nothing."""


class Judge:
    """A contract's rules, prepared once. It holds no state of any stream."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.record_rules = RecordRules(contract)
        self.window_rules = list(window_rules(contract))
        self.drift = DriftChecks(contract)
        self._rules = PreparedRules(contract, self.record_rules, self.window_rules, self.drift)
        self._acceptor = Acceptor(self.window_rules, self.drift, contract.window.size)

    def first_state(self, partition: int = 0) -> State:
        """The state of a partition that has not been judged before. A file is partition 0."""
        return State(baselines=Baselines(Memory(partition) if self.drift.checks else None))

    def accept(self, state: State, incident_id: str) -> State:
        """Close an incident because its change is real. An id that is not open changes nothing.

        The field's drift checks take what it does next as normal, and a rule that the contract states rests until a
        window meets it again. Record rules still apply, so values out of range need a new contract.
        """
        incident = next((one for one in state.incidents if one.id == incident_id), None)
        return self._acceptor.accept(state, incident) if incident else state

    def whole_windows(self, state: State, available: int) -> int:
        """How many of `available` further records complete a window."""
        return in_whole_windows(state.seen, available, self.contract.window.size)

    def judge_batch(
        self, columns: Columns | None, partitions: Sequence[PartitionInput], now_ms: int, breaker: int | None = None
    ) -> list[tuple[Verdicts, State]]:
        """Decide every verdict: give each partition's verdicts and its next state.

        Records after a partition's last full window get an early verdict. Some at its end may get none, after a halt
        or where a timed acceptance or the breaker cuts in, and have to be given again. `columns` is None where there
        are only commands to apply. A partition halts once `breaker` records in a row are quarantined.
        """
        rows: Sequence[PartitionRows | None] = [None] * len(partitions)
        if columns:
            # Record rules have a fixed cost for each call, which the partitions share.
            examined = self.record_rules.examine(columns)
            self.record_rules.check_own_rules(examined)
            keys = self.record_rules.unique_keys.columns(examined.forwarded)
            rows = parts_of(self.contract, examined, keys, [(each.count, each.state) for each in partitions])
        return [self._judge_partition(each, own, now_ms, breaker) for each, own in zip(partitions, rows, strict=True)]

    def judge(self, columns: Columns, state: State, resumed_offset: int | None = None) -> tuple[Verdicts, State]:
        """`judge_batch` for one partition with no timed acceptance, such as a file, where the time plays no part."""
        return self.judge_batch(columns, [PartitionInput(len(columns), state, 0, resumed_offset)], now_ms=0)[0]

    def _judge_partition(
        self, given: PartitionInput, part: PartitionRows | None, now_ms: int, breaker: int | None
    ) -> tuple[Verdicts, State]:
        state, count = given.state, given.count
        if given.accepts:
            state = self._acceptor.apply_commands(state, given.accepts, given.next_offset)
        if part and count and any(one.until_ms is not None and one.baseline for one in state.accepted.values()):
            timestamps_ms = part.examined.frame.get_column(TIMESTAMP_MS).slice(part.rows.start, count)
            state, count = self._acceptor.apply_time(state, timestamps_ms.fill_null(-1).to_list(), now_ms)
        left_open = {incident.id for incident in state.incidents}
        accepted = [
            IncidentChange(incident, given.next_offset, Ending.ACCEPTED)
            for incident in given.state.incidents
            if incident.id not in left_open
        ]
        verdicts = Verdicts(0)
        if part and count:
            verdicts, state = self._judge_rows(replace(part.first(count), state=state), given.resumed_offset, breaker)
        return replace(verdicts, changes=[*accepted, *verdicts.changes]) if accepted else verdicts, state

    def _judge_rows(
        self, part: PartitionRows, resumed_offset: int | None, breaker: int | None
    ) -> tuple[Verdicts, State]:
        if not breaker:
            return PartitionJudge(self._rules, part, resumed_offset).judge()
        before, streak = part.state, part.state.streak
        if streak and streak >= breaker:
            offset = part.examined.frame.get_column(OFFSET)[part.rows.start]
            if offset != resumed_offset:
                return Verdicts(0, halt=breaker_halt(offset, streak, breaker)), before
            streak = None
        verdicts, state = PartitionJudge(self._rules, part, resumed_offset).judge()
        count, streak = until_tripped(verdicts, streak, breaker, before.seen, self.contract.window.size)
        if count < verdicts.count:
            verdicts, state = PartitionJudge(self._rules, part.first(count), resumed_offset).judge()
        return verdicts, replace(state, streak=streak)

    def with_tail(self, state: State, columns: Columns, duplicate_offsets: Collection[int]) -> State:
        """Give a restored state the records that it last judged, read again from their source."""
        duplicate = pl.col(OFFSET).is_in(pl.Series(list(duplicate_offsets), dtype=pl.Int64).implode())
        frame = self.record_rules.examine(columns).frame
        return replace(state, tail=frame.with_columns(clock_ms(self.contract), duplicate.alias(DUPLICATE)))
