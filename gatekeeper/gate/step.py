"""One partition's share of a batch: its due records judged and routed, with nothing changed until the commit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from gatekeeper.gate.partition import Partition
from gatekeeper.gate.rulebook import CompiledContract
from gatekeeper.judge.state import Incident, State
from gatekeeper.judge.verdicts import Verdicts
from gatekeeper.kafka.records import Records
from gatekeeper.state.checkpoint import Checkpoint


@dataclass(frozen=True)
class PartitionStep:
    partition: Partition
    records: Records
    verdicts: Verdicts
    checkpoint: Checkpoint


def take_step(
    partition: Partition, records: Records, verdicts: Verdicts, state: State, rulebook: CompiledContract, now_ms: int
) -> PartitionStep:
    before = partition.checkpoint
    volume = rulebook.contract.guarantees.volume
    period_ms = volume.per // timedelta(milliseconds=1) if volume else None
    checkpoint = replace(
        replace(before, state=state) if state.tail is before.state.tail else before.with_state(state),
        next_offset=_next_offset(partition, records.offsets, verdicts),
        traffic=before.traffic.after(records.timestamps_ms[: verdicts.count], period_ms, now_ms),
        halt=verdicts.halt,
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
