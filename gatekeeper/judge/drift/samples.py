"""The values of a window's fields, and the summaries of them that checks share."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from operator import sub
from typing import Any, cast

import numpy as np
import polars as pl

from gatekeeper.columns.columns import KEY, SOUND, TIMESTAMP_MS, WRITER, ColumnSpec
from gatekeeper.contract.profile import Levels
from gatekeeper.judge.drift.field_values import Array, FieldValues, hash_of_empty_text
from gatekeeper.judge.lazily import lazily

ENOUGH_VALUES = 20
"""With fewer values of a field than this, or than half a window, its statistics are noise."""
_BLOCK = 5
_PROBES, _STRETCH = 200, 20


def enough_values(window_size: int) -> int:
    return min(ENOUGH_VALUES, max(1, window_size // 2))


def quantile(ordered: Sequence[float] | pl.Series, share: float) -> float:
    return ordered[round(share * (len(ordered) - 1))]


def levels_of(ordered: Sequence[float]) -> Levels:
    last = len(ordered) - 1
    tenth = (last + 5) // 10
    return float(ordered[tenth]), float(ordered[last // 2]), float(ordered[last - tenth])


@cache
def probes(length: int) -> Array:
    """A few hundred of a window's rows at most: enough for a share, at a fraction of the cost.

    They come in stretches, since every n-th would miss some of n producers that take turns.
    """
    stride = _STRETCH * length // _PROBES
    if stride < 2 * _STRETCH:
        return np.arange(length)
    return np.concatenate([np.arange(end - _STRETCH, end) for end in range(length, _STRETCH - 1, -stride)])


def _plain(numbers: Array) -> Sequence[Any]:
    """A view that gives Python's own numbers, which can be stored, shown and bisected as a list's can."""
    return cast(Sequence[Any], numbers.data)


class WindowSample:
    """One field in one window."""

    def __init__(self, source: FieldValues, rows: slice, enough: int) -> None:
        self.column = source.column
        self.enough = enough
        self.rows = rows.stop - rows.start
        self._source = source
        self._first_row = rows.start
        self._values, self._present = source.places(rows)
        self.total: int = self._values.stop - self._values.start
        """How many values there are, null or not."""
        self.count: int = self._present.stop - self._present.start
        """How many of them are present."""
        self.nulls = self.total - self.count

    @property
    def may_lack_values(self) -> bool:
        """Those that are not finite."""
        return self._source.dropped_non_finite

    def share(self, count: int) -> float | None:
        return count / self.count if self.count >= self.enough else None

    def at(self, rows: Array) -> list[Any]:
        """The value, null or ABSENT of each of these rows of the window."""
        return self._source.at(rows + self._first_row)

    def floats_at(self, rows: Array) -> Array:
        """The same as numbers, with NaN where there is none."""
        return self._source.floats_by_row[self._first_row :][rows]

    @property
    def numbers(self) -> Array:
        return self._source.numbers[self._present]

    @lazily
    def present(self) -> Sequence[Any]:
        """In the order of the records."""
        return _plain(self.numbers) if self._source.is_numeric else self._source.values_of(self.numbers)

    def value(self, place: int) -> Any:
        """One of `present`, without the cost of them all."""
        return self._source.value(self._present.start + place)

    @lazily
    def repeats(self) -> bytes:
        """For each of `present` but the last, 1 where the next one equals it."""
        return self._source.repeats[self._present.start : self._present.stop - 1] if self.count else b""

    @lazily
    def null_marks(self) -> bytes:
        """For each value, 1 where it is null."""
        filled = self._source.filled
        return bytes(self.total) if filled is None else (~filled[self._values]).tobytes()

    @lazily
    def counts(self) -> dict[Any, int]:
        """In no particular order."""
        if not self.count:
            return {}
        ordered = self._sorted
        ends = (ordered[1:] != ordered[:-1]).nonzero()[0].tolist()
        ends.append(self.count - 1)
        values = self._source.values_of(ordered[ends])
        return dict(zip(values, map(sub, ends, [-1, *ends]), strict=False))

    @property
    def empty(self) -> int:
        """How many of the values are empty text."""
        return int(np.count_nonzero(self.numbers == hash_of_empty_text()))

    def commonest_first(self) -> list[Any]:
        counts = self.counts
        return sorted(counts, key=lambda value: (-counts[value], value))

    @property
    def mean(self) -> float:
        return float(self.numbers.sum(dtype=np.float64)) / self.count

    @lazily
    def _sorted(self) -> Array:
        ordered = self.numbers.copy()
        ordered.sort()
        return ordered

    @lazily
    def ordered(self) -> Sequence[float]:
        return _plain(self._sorted)

    @lazily
    def nonzero(self) -> Sequence[float]:
        """In order. Zero often stands for "none", and survives every change of scale."""
        ordered = self.ordered
        if not self.count or ordered[0] > 0:
            return ordered
        first, end = bisect_left(ordered, 0), bisect_right(ordered, 0)
        if first == 0 or first == end:
            return ordered[end - first :]
        return _plain(np.concatenate([self._sorted[:first], self._sorted[end:]]))

    @lazily
    def levels(self) -> Levels | None:
        return levels_of(self.nonzero) if len(self.nonzero) >= self.enough else None

    @lazily
    def blocks(self) -> Array:
        """The median of every five non-zero values, the last of them ending with the window."""
        values = self.numbers
        values = values if len(self.nonzero) == self.count else values[values != 0]
        blocks = values[len(values) % _BLOCK :].reshape(-1, _BLOCK).astype(np.float64)
        blocks.sort()
        return blocks[:, _BLOCK // 2]


class BatchValues:
    """The columns of consecutive records. Each is prepared when it is first asked for."""

    def __init__(
        self, frame: pl.DataFrame, clock: ColumnSpec | None, window_size: int, counted: pl.Series | None = None
    ) -> None:
        """`counted` is true for the rows that enter statistics; by default, the sound ones."""
        self.enough = enough_values(window_size)
        self.clock = None if clock is None or clock.sensitive else clock
        self.frame = frame
        self._window_size = window_size
        self.counted = frame.get_column(SOUND) if counted is None else counted
        self._all_counted = self.counted.all()
        self._fields: dict[str, FieldValues] = {}

    def window(self, start: int, end: int, *, full: bool = True) -> "FieldSample":
        return FieldSample(self, slice(start, end), full)

    def field(self, column: ColumnSpec) -> FieldValues:
        found = self._fields.get(column.name)
        if found is None:
            applies = self.frame.get_column(column.applies)
            counted = applies if self._all_counted else applies & self.counted
            found = self._fields[column.name] = FieldValues(column, self.frame.get_column(column.name), counted)
        return found

    @lazily
    def sent_ms(self) -> Array:
        stamps = self.frame.get_column(TIMESTAMP_MS)
        return (stamps.fill_null(-1) if stamps.has_nulls() else stamps).to_numpy()

    @lazily
    def has_one_writer(self) -> bool:
        return self.frame.get_column(WRITER).n_unique() == 1

    def other(self, name: str, rows: slice) -> pl.Series:
        """One of the columns that place a record."""
        return self.frame.get_column(name).slice(rows.start, rows.stop - rows.start)

    def part(self, rows: slice, skipped: Sequence[int]) -> "BatchValues":
        """These rows by themselves, of which some, counted from the first, enter no statistic."""
        counted = self.counted[rows].to_numpy(writable=True)
        counted[list(skipped)] = False
        return BatchValues(self.frame[rows], self.clock, self._window_size, pl.Series(counted))


class FieldSample:
    """All the fields of one window, or of some of its records."""

    def __init__(self, batch: BatchValues, rows: slice, full: bool) -> None:
        self.full = full
        self.length = rows.stop - rows.start
        self.shared: dict[object, float | None] = {}
        """Readings that are the same for both fields of a pair."""
        self._batch = batch
        self._rows = rows
        self._samples: dict[str, WindowSample] = {}

    def of(self, column: ColumnSpec) -> WindowSample:
        sample = self._samples.get(column.name)
        if sample is None:
            sample = self._samples[column.name] = WindowSample(
                self._batch.field(column), self._rows, self._batch.enough
            )
        return sample

    def without(self, rows: Sequence[int]) -> "FieldSample":
        """The window less some records. What is left does not adjoin the window before."""
        return self._batch.part(self._rows, rows).window(0, self.length, full=False)

    @lazily
    def counted(self) -> pl.Series:
        """True for the rows that enter statistics."""
        return self._batch.counted.slice(self._rows.start, self.length)

    @lazily
    def sent_ms(self) -> Array:
        """The Kafka timestamps, with -1 for a record that has none."""
        return self._batch.sent_ms[self._rows]

    @lazily
    def keys(self) -> pl.Series:
        return self._batch.other(KEY, self._rows)

    @property
    def may_mix_writers(self) -> bool:
        return not self._batch.has_one_writer

    @lazily
    def writers(self) -> pl.Series:
        return self._batch.other(WRITER, self._rows)

    @lazily
    def at_ms(self) -> int | None:
        """When the window ends, by event time or else by Kafka's. A median, so that one wrong time cannot move it."""
        clock = self._batch.clock
        if clock and (instants_us := sorted(self.of(clock).present[-_BLOCK:])):
            return int(instants_us[len(instants_us) // 2] // 1000)
        sent = sorted(ms for ms in self.sent_ms[-_BLOCK:].tolist() if ms >= 0)
        return sent[len(sent) // 2] if sent else None
