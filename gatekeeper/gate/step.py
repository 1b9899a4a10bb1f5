"""One partition's share of a batch: its due records judged and routed, with nothing changed until the commit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from gatekeeper.gate.partition import Partition
from gatekeeper.gate.rulebook import CompiledContract
from gatekeeper.judge.breaches import Violation
from gatekeeper.judge.parts import PartitionRows
from gatekeeper.judge.state import Incident
from gatekeeper.judge.verdicts import Halt, Verdicts
from gatekeeper.kafka.records import Records
from gatekeeper.reasons import Action, Reason
from gatekeeper.state.checkpoint import Checkpoint

BREAKER_RULE = "breaker"


@dataclass(frozen=True)
class Start:
    partition: Partition
    records: Records
    checkpoint: Checkpoint
    """The partition's, once it has obeyed its orders."""
    most: int
    """For how many of the records that holds."""


@dataclass(frozen=True)
class PartitionStep:
    partition: Partition
    records: Records
    verdicts: Verdicts
    checkpoint: Checkpoint


def take_step(
    start: Start, part: PartitionRows | None, rulebook: CompiledContract, breaker: int | None, now_ms: int
) -> PartitionStep:
    partition, records, before = start.partition, start.records, start.checkpoint
    verdicts, state, streak = Verdicts(0), before.state, before.streak
    if records and part:
        tripped = bool(breaker and streak and streak >= breaker)
        if tripped and records.offsets[0] != partition.resumed_offset:
            detail = f"the last {streak:,} records were all quarantined, and the breaker allows {breaker:,}"
            verdicts = Verdicts(
                0, halt=Halt(records.offsets[0], Violation(Reason.RULE, Action.HALT, detail, None, BREAKER_RULE))
            )
        else:
            verdicts, state = rulebook.judge.judge_part(part.first(start.most), partition.resumed_offset)
            if breaker:
                size = rulebook.contract.window.size
                count, streak = _until_tripped(verdicts, None if tripped else streak, breaker, before.state.seen, size)
                if count < verdicts.count:
                    verdicts, state = rulebook.judge.judge_part(part.first(count), partition.resumed_offset)
    volume = rulebook.contract.guarantees.volume
    period_ms = volume.per // timedelta(milliseconds=1) if volume else None
    checkpoint = replace(
        before if state is before.state else before.with_state(state),
        next_offset=_next_offset(partition, records.offsets, verdicts),
        traffic=before.traffic.after(records.timestamps_ms[: verdicts.count], period_ms, now_ms),
        halt=verdicts.halt,
        streak=streak,
        incident_times_ms={
            incident.id: _last_time_ms(incident, before, records.timestamps_ms, now_ms) for incident in state.incidents
        },
    )
    return PartitionStep(partition, records, verdicts, checkpoint)


def _last_time_ms(incident: Incident, before: Checkpoint, timestamps_ms: Sequence[int], now_ms: int) -> int:
    row = incident.last_position - before.state.seen
    if row < 0:
        return before.incident_times_ms.get(incident.id, now_ms)
    return timestamps_ms[row] if 0 <= timestamps_ms[row] <= now_ms else now_ms


def _next_offset(partition: Partition, offsets: Sequence[int], verdicts: Verdicts) -> int:
    if verdicts.halt:
        return verdicts.halt.offset
    after_last = offsets[verdicts.count - 1] + 1 if verdicts.count else partition.checkpoint.next_offset
    # Transaction markers take offsets too. Stepping over them lets the group's lag reach zero.
    return max(after_last, partition.end_offset or 0) if verdicts.count == len(partition.pending) else after_last


def _until_tripped(
    verdicts: Verdicts, streak: int | None, breaker: int, seen: int, size: int
) -> tuple[int, int | None]:
    """How many records pass before the breaker trips, and the streak then. It trips only where a window ends."""
    for row in range(verdicts.count):
        streak = 0 if not verdicts.quarantined(row) else None if streak is None else streak + 1
        if streak and streak >= breaker and (seen + row + 1) % size == 0:
            return row + 1, streak
    return verdicts.count, streak
