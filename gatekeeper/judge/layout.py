"""A batch as the judge lays it out: each partition's new records behind its tail, so that every window is a slice."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from gatekeeper.columns.columns import SOUND
from gatekeeper.contract.model import Contract
from gatekeeper.judge.records.rules import Examined
from gatekeeper.judge.records.uniqueness import DUPLICATE, RowKeys
from gatekeeper.judge.tracing.sieve.batch import BatchSieve
from gatekeeper.judge.verdicts import Haste
from gatekeeper.judge.windows.measure import BatchValues, Leads
from gatekeeper.limits import MAX_LOOKBACK_BYTES

_BYTES_PER_ELEMENT = 4
"""No more than polars counts, so that rows which it finds to be under the limit need no measuring."""


@dataclass(frozen=True)
class PartitionRows:
    """Where one partition's records lie in `examined`, `keys` and `values`, which are those of the whole batch."""

    rows: range
    """In `examined` and `keys`."""
    origin: int
    """Where its tail begins in `values`. Its records follow."""
    examined: Examined
    keys: RowKeys
    values: BatchValues
    sieve: BatchSieve
    end: int
    """Where its records end in `values`. Those after `rows` are only evidence."""
    lookback: "Lookback"
    leads: Callable[[], Mapping[int, Leads]]
    """Gives those of the batch's windows, by where they end in `values`."""
    new_bytes: int
    """The size of the batch without its tails."""

    def first(self, count: int) -> "PartitionRows":
        return replace(self, rows=self.rows[:count])


def in_whole_windows(seen: int, available: int, size: int) -> int:
    """How many of `available` records, after `seen` others, lie in windows that they complete."""
    return max(0, available - (seen + available) % size)


def spans(seen: int, count: int, size: int) -> list[range]:
    """Cut `count` new rows where windows end. Only the last span can stop short of an end."""
    ends = [*range(size - seen % size, count, size), count] if count else []
    return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def window_ends(seen: int, count: int, size: int, known: int, haste: Haste) -> list[tuple[int, bool]]:
    """After how many of `count` new rows a window is judged, and whether it is full. `known` rows come before them."""
    ends = [(span.stop, (seen + span.stop) % size == 0) for span in spans(seen, count, size)]
    return [(end, full) for end, full in ends if min(seen, known) + end >= size and (full or haste is not Haste.NONE)]


def batch_values(rows: pl.DataFrame, contract: Contract) -> BatchValues:
    """Ready to measure. Unreadable records and duplicates are in no statistic."""
    counted = rows.get_column(SOUND) & ~rows.get_column(DUPLICATE)
    return BatchValues(rows, contract.event_time, contract.window.size, counted)


class Lookback:
    """Shortens a window of very large values, so that a partition's tail stays bounded.

    The answer depends only on the records before a place, so it is the same however they were batched.
    """

    def __init__(self, rows: pl.DataFrame) -> None:
        self._bytes_before = None
        if rows.estimated_size() > MAX_LOOKBACK_BYTES:
            total = np.zeros(rows.height + 1, np.int64)
            for sizes in map(_sizes, rows.get_columns()):
                total[1:] += 0 if sizes is None else sizes.to_numpy()
            self._bytes_before = total.cumsum()

    def start(self, wanted: int, end: int) -> int:
        """The first row, from `wanted` on, after which the rows before `end` are within the limit."""
        if self._bytes_before is None:
            return wanted
        return max(wanted, int(self._bytes_before.searchsorted(self._bytes_before[end] - MAX_LOOKBACK_BYTES)))


def _sizes(column: pl.Series) -> pl.Series | None:
    """None for values of a fixed size, which the window's size bounds."""
    if column.dtype == pl.String:
        sizes = column.str.len_bytes()
    elif column.dtype == pl.Binary:
        sizes = column.bin.size()
    elif isinstance(column.dtype, pl.List) and column.dtype.inner != pl.Boolean:
        is_text = column.dtype.inner in (pl.String, pl.Binary)
        each = pl.element().cast(pl.Binary).bin.size().cast(pl.Int64)
        sizes = column.list.eval(each).list.sum() if is_text else column.list.len().cast(pl.Int64) * _BYTES_PER_ELEMENT
    else:
        return None
    return sizes.fill_null(0).cast(pl.Int64)
