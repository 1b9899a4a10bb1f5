"""The due records of several partitions, decoded and examined together, and then judged a partition at a time."""

from bisect import bisect_right
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import accumulate

import polars as pl

from gatekeeper.formats.framing import SchemaId
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.gate.partitions import BATCH_BYTES, BATCH_RECORDS, Partition
from gatekeeper.judge.judge import PartitionInput
from gatekeeper.judge.state import Incident, State
from gatekeeper.judge.verdicts import Verdicts
from gatekeeper.judge.windows.layout import in_whole_windows
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.limits import MAX_WINDOW_BYTES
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


BACKLOG_PARTITIONS, BACKLOG_BYTES = 3, 4 * BATCH_BYTES
"""On a backlog of small records a batch takes so few partitions, as long as the gate holds less than so much.

Small fetches bring a little of every partition, and each partition in a batch costs a window's lookback, its state and
a request to the broker. So the others gather records until their turn.
"""


def next_batch(
    due: Sequence[tuple[Partition, int]], window_size: int, *, has_backlog: bool, held_bytes: int
) -> tuple[list[tuple[Partition, int]], bool]:
    """Those that have waited longest, and whether more should be judged before more is fetched.

    Each counts with the window before its records, which is laid out with them.
    """
    taken, rows, size_bytes = [], 0, 0
    for partition, count in sorted(due, key=lambda each: each[0].waiting_since or 0):
        if rows >= 2 * BATCH_RECORDS or size_bytes >= MAX_WINDOW_BYTES:
            break
        taken.append((partition, count))
        rows += count and count + window_size
        size_bytes += count and partition.pending_bytes
    if has_backlog and held_bytes < BACKLOG_BYTES:
        return taken[:BACKLOG_PARTITIONS], False
    return taken, len(taken) < len(due) or any(each.pending_bytes > 2 * MAX_WINDOW_BYTES for each, _ in taken)


class Batch:
    def __init__(self, due: Sequence[tuple[Partition, int]]) -> None:
        """`due` gives how many of each partition's pending records to take."""
        self._shares = [(partition, partition.pending[:count]) for partition, count in due]
        self._first_rows = list(accumulate((count for _, count in due), initial=0))[:-1]
        self._records = Records.joined(records for _, records in self._shares)
        refused = {
            row: partition.refused[offset]
            for (partition, records), first in zip(self._shares, self._first_rows, strict=True)
            if partition.refused
            for row, offset in enumerate(records.offsets, first)
            if offset in partition.refused
        }
        self.grouped = self._records.grouped(refused)
        self.steps: list[PartitionStep] = []
        self._frame: pl.DataFrame | None = None

    def first_rows_by_id(self) -> list[dict[SchemaId, int]]:
        """For each partition, where among its own records each schema id first occurs."""
        found: list[dict[SchemaId, int]] = [{} for _ in self._shares]
        for (schema_id, _), rows in self.grouped.rows.items():
            for row in rows:
                place = bisect_right(self._first_rows, row) - 1
                own = row - self._first_rows[place]
                found[place][schema_id] = min(own, found[place].get(schema_id, own))
        return found

    def judge(self, rulebook: CompiledContract, breaker: int | None, now_ms: int) -> list[PartitionStep]:
        """The schemas have to be at hand. Nothing changes until the steps are committed."""
        columns = self._records.columns(rulebook.decoder, self.grouped) if self._records else None
        self._frame = columns.frame if columns else None
        inputs = [
            PartitionInput(
                len(records),
                each.checkpoint.state,
                each.checkpoint.next_offset,
                each.resumed_offset,
                [command.to_accept() for command in each.accepts.values()],
            )
            for each, records in self._shares
        ]
        judged = rulebook.judge.judge_batch(columns, inputs, now_ms, breaker)
        self.steps = [
            take_step(*share, *result, rulebook, now_ms) for share, result in zip(self._shares, judged, strict=True)
        ]
        return self.steps

    def judged_frame(self) -> pl.DataFrame | None:
        """The columns of the records that got a verdict, which after a halt are not all."""
        frame, counts = self._frame, [step.verdicts.count for step in self.steps]
        if frame is None or sum(counts) == frame.height:
            return frame
        return pl.concat(map(frame.slice, self._first_rows, counts))

    def forwarded_ids(self, known: Container[SchemaId]) -> list[SchemaId]:
        """The schema ids of the validated records, other than the known ones."""
        groups = self.grouped.rows.items()
        return [each for (each, _), rows in groups if each not in known and not self.validated_rows.isdisjoint(rows)]

    @cached_property
    def validated_rows(self) -> set[int]:
        return {
            first + row
            for step, first in zip(self.steps, self._first_rows, strict=True)
            for row in set(range(step.verdicts.count)) - step.verdicts.quarantined_rows
        }


def judgeable(
    due: list[tuple[Partition, int]], owned: Collection[Partition], registry: Registry, window_size: int
) -> Batch | None:
    """The due records whose schemas are at hand. They are fetched here, so that no transaction waits for one."""
    held = [partition for partition in owned if partition.awaited_ids]
    if not due and not held:
        return None
    batch = Batch(due)
    wanted = {*batch.grouped.schema_ids, *(each for partition in held for each in partition.awaited_ids)}
    recurring = [schema_id for (schema_id, _), rows in batch.grouped.rows.items() if len(rows) > 1]
    unresolved = registry.unresolved(wanted, recurring)
    counts = [count for _, count in due]
    for place, first_rows in enumerate(batch.first_rows_by_id() if unresolved else ()):
        partition = due[place][0]
        if rows := [row for schema_id, row in first_rows.items() if schema_id in unresolved]:
            # Only whole windows go ahead, since an outage must not bring about an early verdict.
            counts[place] = in_whole_windows(partition.checkpoint.state.seen, min(rows), window_size)
            if not counts[place]:
                partition.awaited_ids = frozenset(first_rows)
                held.append(partition)
    for partition in held:
        open_ids = partition.awaited_ids & unresolved.keys()
        if not open_ids:
            partition.awaited_ids, partition.outage = frozenset(), None
        elif error := next(filter(None, map(unresolved.get, open_ids)), None):
            partition.wait_for(error)
    left = [(partition, count) for (partition, _), count in zip(due, counts, strict=True) if not partition.awaited_ids]
    return batch if left == due and due else Batch(left) if left else None
