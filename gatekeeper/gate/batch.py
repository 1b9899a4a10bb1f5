"""The due records of several partitions, decoded and examined together, and then judged a partition at a time."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import polars as pl

from gatekeeper.formats.framing import SchemaId
from gatekeeper.gate.partition import Partition
from gatekeeper.gate.rulebook import CompiledContract
from gatekeeper.gate.step import PartitionStep, take_step
from gatekeeper.judge.judge import PartitionInput
from gatekeeper.kafka.records import Records
from gatekeeper.limits import MAX_WINDOW_BYTES

BATCH_RECORDS, BATCH_BYTES = 20_000, 5 * 2**20
"""A batch takes what has arrived, up to about this much. Beyond it, more memory buys hardly any speed."""
_FIELDS_PER_BATCH, _MOST_BATCHES_AS_ONE = 200, 5
BACKLOG_PARTITIONS, BACKLOG_BYTES = 3, 4 * BATCH_BYTES
"""On a backlog of small records a batch takes so few partitions, as long as the gate holds less than so much.

Small fetches bring a little of every partition, and each partition in a batch costs a window's lookback, its state and
a request to the broker. So the others gather records until their turn.
"""


def batch_bytes_for(fields: int) -> int:
    """A batch has a fixed cost for each field, so it takes as many wide records as it would narrower ones."""
    return int(BATCH_BYTES * min(max(1, fields / _FIELDS_PER_BATCH), _MOST_BATCHES_AS_ONE))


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

    @cached_property
    def validated_rows(self) -> set[int]:
        return {
            first + row
            for step, first in zip(self.steps, self._first_rows, strict=True)
            for row in set(range(step.verdicts.count)) - step.verdicts.quarantined_rows
        }
