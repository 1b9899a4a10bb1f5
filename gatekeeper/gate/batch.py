"""What one transaction commits: records of several partitions, judged together, and the checkpoints after."""

from bisect import bisect_right
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import accumulate

import numpy as np
import polars as pl

from gatekeeper.columns.columns import TIMESTAMP_MS
from gatekeeper.formats.framing import SchemaId
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.gate.partitions import OwnedPartitions, Partition, PartitionShare
from gatekeeper.judge.judge import PartitionInput
from gatekeeper.judge.state import Incident, State
from gatekeeper.judge.verdicts import Verdicts
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.monitoring.metrics import latest_gauges
from gatekeeper.state.checkpoint import Checkpoint


@dataclass(frozen=True)
class PartitionStep:
    """One partition's records in a batch, their verdicts, and its checkpoint once the batch is committed."""

    partition: Partition
    records: Records
    verdicts: Verdicts
    checkpoint: Checkpoint


class Batch:
    """Pending records of several partitions. They are decoded together, which shares the fixed cost of that."""

    def __init__(self, shares: Sequence[PartitionShare], compiled: CompiledContract) -> None:
        self.compiled = compiled
        self._shares = [(partition, partition.pending[:count]) for partition, count in shares]
        self._first_rows = list(accumulate((count for _, count in shares), initial=0))[:-1]
        self._records = Records.joined([records for _, records in self._shares])
        refused = {
            row: partition.refused[offset]
            for (partition, records), first in zip(self._shares, self._first_rows, strict=True)
            if partition.refused
            for row, offset in enumerate(records.offsets, first)
            if offset in partition.refused
        }
        self.gauges: Mapping[tuple[str, str], float] = {}
        self._times: pl.DataFrame | None = None
        self.grouped = self._records.grouped(compiled.decoder.framing, refused)

    def judge(self, breaker: int | None, now_ms: int) -> list[PartitionStep]:
        """The schemas have to be at hand. It changes no partition."""
        inputs = [
            PartitionInput(
                len(records),
                each.checkpoint.state,
                each.checkpoint.next_offset,
                each.resumed_offset,
                [command.to_accept() for command in each.accepts.values()],
                each.haste,
            )
            for each, records in self._shares
        ]
        columns = self._records.columns(self.compiled.decoder, self.grouped) if self._records else None
        judged, contract = self.compiled.judge.judge_batch(columns, inputs, now_ms, breaker), self.compiled.contract
        # The metrics' share is taken now, so that the columns and all that was measured are freed before the commit.
        self.gauges = latest_gauges(contract, [verdicts for verdicts, _ in judged])
        names = TIMESTAMP_MS, *([contract.event_time.name] if contract.event_time else ())
        self._times = pl.DataFrame([*map(columns.frame.get_column, names)]) if columns else None
        return [
            self._step(*share, replace(verdicts, gauges=None), state, now_ms)
            for share, (verdicts, state) in zip(self._shares, judged, strict=True)
        ]

    def judged_frame(self, steps: Sequence[PartitionStep]) -> pl.DataFrame | None:
        """The times of the records that got a verdict, which after a halt or a wait are not all."""
        if self._times is None:
            return None
        frame, counts = self._times, [step.verdicts.count for step in steps]
        return frame if sum(counts) == frame.height else pl.concat(map(frame.slice, self._first_rows, counts))

    def validated_ids(self, steps: Sequence[PartitionStep], known: Container[SchemaId]) -> list[SchemaId]:
        """The schema ids, other than the `known` ones, that some validated record has."""
        new = [(schema_id, rows) for schema_id, rows in self.grouped.rows_by_id if schema_id not in known]
        if not new:
            return []
        is_validated = np.zeros(len(self._records), np.bool_)
        for step, first in zip(steps, self._first_rows, strict=True):
            is_validated[first : first + step.verdicts.count] = ~step.verdicts.quarantined_mask
        return [schema_id for schema_id, rows in new if is_validated[rows].any()]

    def first_rows_by_id(self) -> list[dict[SchemaId, int]]:
        """For each partition, where among its own records each schema id first occurs."""
        found: list[dict[SchemaId, int]] = [{} for _ in self._shares]
        for schema_id, rows in self.grouped.rows_by_id:
            for row in rows:
                place = bisect_right(self._first_rows, row) - 1
                own = row - self._first_rows[place]
                found[place][schema_id] = min(own, found[place].get(schema_id, own))
        return found

    def _step(
        self, partition: Partition, records: Records, verdicts: Verdicts, state: State, now_ms: int
    ) -> PartitionStep:
        before, stamps_ms = partition.checkpoint, records.timestamps_ms
        volume = self.compiled.contract.guarantees.volume
        period_ms = volume.per // timedelta(milliseconds=1) if volume else None
        latest_last = sorted(state.incidents, key=lambda each: each.last_position)
        checkpoint = replace(
            replace(before, state=state) if state.tail is before.state.tail else before.with_state(state),
            next_offset=_next_offset(partition, records.offsets, verdicts),
            traffic=before.traffic.after(stamps_ms[: verdicts.count], period_ms, now_ms),
            halt=verdicts.halt,
            incident_times_ms={each.id: _last_time_ms(each, before, stamps_ms, now_ms) for each in latest_last},
        )
        return PartitionStep(partition, records, verdicts, checkpoint)


def with_schemas_at_hand(
    shares: list[PartitionShare],
    owned: OwnedPartitions,
    compiled: CompiledContract,
    registry: Registry,
    held_up: Callable[[Records], None],
) -> Batch | None:
    """The batch, less what lies behind a schema id that the registry has not answered for.

    Schemas are fetched here, so that no transaction waits for one. Only the partitions that reach such an id wait.
    `held_up` is told of their records once the lookup has failed.
    """
    awaiting = [partition for partition in owned.restored.values() if partition.awaited_ids]
    if not shares and not awaiting:
        return None
    batch = Batch(shares, compiled)
    wanted = {*batch.grouped.schema_ids, *(each for partition in awaiting for each in partition.awaited_ids)}
    recurring = [schema_id for schema_id, rows in batch.grouped.rows_by_id if len(rows) > 1]
    unresolved = registry.unresolved(wanted, recurring)
    left = [] if unresolved else shares
    for (partition, count), first_rows in zip(shares, batch.first_rows_by_id(), strict=True) if unresolved else ():
        rows = [row for schema_id, row in first_rows.items() if schema_id in unresolved]
        if not rows:
            left.append((partition, count))
        elif ahead := partition.due_before(compiled.judge, min(rows)):
            left.append((partition, ahead))
        else:
            partition.await_schemas(first_rows)
            awaiting.append(partition)
    for partition in awaiting:
        waiting = partition.pending
        partition.follow_registry(unresolved)
        if partition.outage and partition.awaited_ids:
            held_up(waiting)
    if not left:
        return None
    return batch if left == shares else Batch(left, compiled)


def _last_time_ms(incident: Incident, before: Checkpoint, timestamps_ms: Sequence[int], now_ms: int) -> int:
    """When the last record that the incident applied to was sent, or now if its timestamp cannot be right."""
    row = incident.last_position - before.state.seen
    if row < 0:
        return before.incident_times_ms.get(incident.id, now_ms)
    return timestamps_ms[row] if 0 <= timestamps_ms[row] <= now_ms else now_ms


def _next_offset(partition: Partition, offsets: Sequence[int], verdicts: Verdicts) -> int:
    if verdicts.halt:
        return verdicts.halt.offset
    after_last = offsets[verdicts.count - 1] + 1 if verdicts.count else partition.checkpoint.next_offset
    # Transaction markers take offsets too. Stepping over them lets the group's lag reach zero.
    return max(after_last, partition.end_offset or 0) if verdicts.count == partition.pending_count else after_last
