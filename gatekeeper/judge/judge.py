"""The judge's entry point: from a contract, columns and each partition's state to verdicts and the next states."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import polars as pl

from gatekeeper.columns.columns import OFFSET, TIMESTAMP_MS, Columns
from gatekeeper.contract.model import Contract
from gatekeeper.judge.incidents.acceptance import AcceptCommand, Acceptor
from gatekeeper.judge.incidents.halts import breaker_halt, until_tripped
from gatekeeper.judge.layout import Lookback, PartitionRows, batch_values, in_whole_windows, window_ends
from gatekeeper.judge.partition import PartitionJudge
from gatekeeper.judge.prepared import PreparedRules
from gatekeeper.judge.records.uniqueness import DUPLICATE
from gatekeeper.judge.state import Baselines, DriftMemory, State
from gatekeeper.judge.tails import SharedTails, Tail
from gatekeeper.judge.tracing.sieve.batch import PartitionArrival
from gatekeeper.judge.verdicts import Ending, Haste, IncidentChange, Verdicts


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
    haste: Haste = Haste.ALL


class Judge(PreparedRules):
    """It holds no state of any stream."""

    def __init__(self, contract: Contract, *, records_only: bool = False) -> None:
        """`records_only` leaves out the rules that look beyond one record: windows, drift and uniqueness."""
        super().__init__(contract, records_only=records_only)
        self._acceptor = Acceptor(self.window_rules, self.drift, self.tracing)
        self._tails = SharedTails()

    def first_state(self, partition: int = 0) -> State:
        """The state of a partition that has not been judged before. A file is partition 0."""
        return State(baselines=Baselines(DriftMemory(partition) if self.drift.checks else None))

    def ready(self, state: State, available: int, awaited: int = 0) -> int:
        """How many of the records at hand to give without haste: whole windows, and what follows as their evidence.

        `awaited` is what the last `Wait` asked for. It is 0 where the judge would get nowhere.
        """
        count = in_whole_windows(state.seen, available - self.look_ahead, self.contract.window.size)
        return max(count + self.look_ahead, awaited) if count and available >= awaited else 0

    def accept(self, state: State, incident_id: str) -> State:
        """Close an incident because its change is real. An id that is not open changes nothing.

        The field's drift checks take what it does next as normal, and a rule that the contract states rests until a
        window meets it again. Record rules still apply, so values out of range need a new contract.
        """
        return self._acceptor.accept(state, [one for one in state.incidents if one.id == incident_id])

    def judge_batch(
        self, columns: Columns | None, partitions: Sequence[PartitionInput], now_ms: int, breaker: int | None = None
    ) -> list[tuple[Verdicts, State]]:
        """Decide every verdict: give each partition's verdicts and its next state.

        With haste, records after a partition's last full window get an early verdict. Some at its end may get none,
        after a halt, for want of later ones, or where a timed acceptance or the breaker cuts in, and have to be given
        again. `columns` is None where there are only commands to apply. A partition halts once `breaker` records in a
        row are quarantined.
        """
        if not columns:
            return [self._judge_partition(each, None, now_ms, breaker) for each in partitions]
        shares = self._lay_out(columns, partitions)
        found = [
            self._judge_partition(each, own, now_ms, breaker) for each, own in zip(partitions, shares, strict=True)
        ]
        tails = {state.tail: each.state.tail for each, (_, state) in zip(partitions, found, strict=True)}
        replaced = {new: old for new, old in tails.items() if new and new is not old}
        self._tails.note(shares[-1].end, [*replaced], {*replaced.values()})
        return found

    def judge(
        self, columns: Columns, state: State, resumed_offset: int | None = None, haste: Haste = Haste.ALL
    ) -> tuple[Verdicts, State]:
        """`judge_batch` for one partition with no timed acceptance, such as a file, where the time plays no part."""
        return self.judge_batch(columns, [PartitionInput(len(columns), state, 0, resumed_offset, (), haste)], now_ms=0)[
            0
        ]

    def with_tail(self, state: State, columns: Columns, duplicate_offsets: Collection[int]) -> State:
        """Give a restored state the records that it last judged, read again from their source."""
        duplicate = pl.col(OFFSET).is_in(pl.Series(list(duplicate_offsets), dtype=pl.Int64).implode())
        frame = self.record_rules.examine(columns).frame.with_columns_seq(self.added_columns)
        return replace(state, tail=Tail(frame.with_columns_seq(duplicate.alias(DUPLICATE))))

    def _lay_out(self, columns: Columns, partitions: Sequence[PartitionInput]) -> list[PartitionRows]:
        """Apply the record rules, and put each partition's tail before its records."""
        # Record rules have a fixed cost for each call, which the partitions share.
        examined = self.record_rules.examine(columns)
        self.record_rules.check_own_rules(examined)
        keys = self.record_rules.unique_keys.columns(examined.forwarded)
        new = examined.frame.with_columns_seq(self.added_columns)
        whole, places, windows, first = new.clear(), [], [], 0
        for each in partitions:
            origin = whole.height
            if each.count and each.state.tail:
                whole.vstack(each.state.tail.rows, in_place=True)
            start = whole.height
            whole.vstack(new.slice(first, each.count), in_place=True)
            places.append((range(first, first + each.count), origin, whole.height))
            ends = window_ends(each.state.seen, each.count, self.contract.window.size, start - origin, each.haste)
            windows += [(start + end, full) for end, full in ends]
            first += each.count
        values = batch_values(whole.rechunk(), self.contract)
        arrivals = (
            PartitionArrival(range(origin, end), each.count, each.state, each.haste is not Haste.NONE)
            for each, (_, origin, end) in zip(partitions, places, strict=True)
        )
        sieve = self.tracing.sieve(values.frame, new, arrivals)
        leads = cache(partial(self.rule_book.survey, values, windows))
        lookback, new_bytes = Lookback(values.frame), int(new.estimated_size())
        return [
            PartitionRows(rows, origin, examined, keys, values, sieve, end, lookback, leads, new_bytes)
            for rows, origin, end in places
        ]

    def _judge_partition(
        self, given: PartitionInput, share: PartitionRows | None, now_ms: int, breaker: int | None
    ) -> tuple[Verdicts, State]:
        """Apply what operators have accepted, and then judge the records for which that holds."""
        state, count = given.state, given.count
        if given.accepts:
            state = self._acceptor.apply_commands(state, given.accepts, given.next_offset)
        if share and count and any(one.until_ms is not None and one.baseline for one in state.accepted.values()):
            timestamps_ms = share.examined.frame.get_column(TIMESTAMP_MS).slice(share.rows.start, count)
            state, count = self._acceptor.apply_time(state, timestamps_ms.fill_null(-1).to_list(), now_ms)
        left_open = {incident.key for incident in state.incidents}
        accepted = [
            IncidentChange(incident, given.next_offset, Ending.ACCEPTED)
            for incident in given.state.incidents
            if incident.key not in left_open
        ]
        verdicts = Verdicts(0)
        if share and count:
            verdicts, state = self._judge_rows(share.first(count), state, given, breaker)
        return replace(verdicts, changes=[*accepted, *verdicts.changes]) if accepted else verdicts, state

    def _judge_rows(
        self, share: PartitionRows, before: State, given: PartitionInput, breaker: int | None
    ) -> tuple[Verdicts, State]:
        """Judge the records, unless or until the breaker trips."""
        resumed_offset, haste = given.resumed_offset, given.haste
        if not breaker:
            return PartitionJudge(self, share, before, resumed_offset, haste).judge()
        streak = before.streak
        if streak and streak >= breaker:
            offset = share.examined.frame.get_column(OFFSET)[share.rows.start]
            if offset != resumed_offset:
                return Verdicts(0, halt=breaker_halt(offset, streak, breaker)), before
            streak = None
        verdicts, state = PartitionJudge(self, share, before, resumed_offset, haste).judge()
        count, streak = until_tripped(verdicts, streak, breaker, before.seen, self.contract.window.size)
        if count < verdicts.count:
            verdicts, state = PartitionJudge(self, share.first(count), before, resumed_offset, haste).judge()
        return verdicts, replace(state, streak=streak)
