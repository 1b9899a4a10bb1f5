"""The values of a window's fields as plain lists.

Most checks are a bisection of a sorted list, at a bound that the window before has only just settled. A polars query
per window would cost more than all of them together, so a batch leaves polars once, a column at a time.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import polars as pl

from gatekeeper.avro.columns import KEY, TIMESTAMP_MS, WRITER, ColumnSpec
from gatekeeper.contract.profile import Levels, kind_of
from gatekeeper.judge.record_rules import SOUND

ENOUGH_VALUES = 20
"""With fewer values of a field than this, or than half a window, its statistics are noise."""
ABSENT: Any = object()
"""Stands for a record that is in none of a field's statistics."""
_LARGEST = 1e100
"""Magnitudes are cut to this, so that no sum or square overflows."""
_BLOCK = 5
_PROBES, _STRETCH = 200, 20


def enough_values(window_size: int) -> int:
    return min(ENOUGH_VALUES, max(1, window_size // 2))


def quantile(ordered: Sequence[float], share: float) -> float:
    return ordered[round(share * (len(ordered) - 1))]


def levels_of(ordered: Sequence[float]) -> Levels:
    last = len(ordered) - 1
    tenth = (last + 5) // 10
    return float(ordered[tenth]), float(ordered[last // 2]), float(ordered[last - tenth])


def probes(values: list[Any]) -> list[Any]:
    """A few hundred of a window's rows at most: enough for a share, at a fraction of the cost.

    They come in stretches, since every n-th would miss some of n producers that take turns.
    """
    stride = _STRETCH * len(values) // _PROBES
    if stride < 2 * _STRETCH:
        return values
    return list(chain.from_iterable(values[end - _STRETCH : end] for end in range(len(values), _STRETCH - 1, -stride)))


class Sample:
    """One field in one window."""

    def __init__(self, column: ColumnSpec, by_row: list[Any], enough: int, *, gaps: bool, nulls: bool) -> None:
        """`gaps` and `nulls` are false where `by_row` surely holds no ABSENT and no null."""
        self.column = column
        self.by_row = by_row
        self.enough = enough
        values = [value for value in by_row if value is not ABSENT] if gaps else by_row
        if column.repeated:
            values = list(chain.from_iterable(filter(None, values)))
        self.values = values
        self.present = [value for value in values if value is not None] if nulls or column.repeated else values
        self.nulls = len(values) - len(self.present)

    def share(self, count: int) -> float | None:
        return count / len(self.present) if len(self.present) >= self.enough else None

    @cached_property
    def counts(self) -> Counter[Any]:
        return Counter(self.present)

    @cached_property
    def ordered(self) -> list[float]:
        return sorted(self.present)

    @cached_property
    def nonzero(self) -> list[float]:
        """In order. Zero often stands for "none", and survives every change of scale."""
        ordered = self.ordered
        first, end = bisect_left(ordered, 0), bisect_right(ordered, 0)
        return ordered if first == end else ordered[:first] + ordered[end:]

    @cached_property
    def levels(self) -> Levels | None:
        return levels_of(self.nonzero) if len(self.nonzero) >= self.enough else None

    @cached_property
    def blocks(self) -> list[float]:
        """The median of every five non-zero values, the last of them ending with the window."""
        values = self.present if self.nonzero is self.ordered else list(filter(None, self.present))
        rest = iter(values[len(values) % _BLOCK :])
        return [block[_BLOCK // 2] for block in map(sorted, zip(*[rest] * _BLOCK, strict=False))]


class BatchValues:
    """The columns of consecutive records. Each leaves polars when it is first asked for."""

    def __init__(self, frame: pl.DataFrame, clock: ColumnSpec | None, window_size: int) -> None:
        self.enough = enough_values(window_size)
        self.clock = None if clock is None or clock.sensitive else clock
        self._frame = frame
        self._sound = frame.get_column(SOUND)
        self._all_sound = self._sound.all()
        self._fields: dict[str, tuple[list[Any], bool, bool]] = {}
        self._others: dict[str, list[Any]] = {}

    def window(self, start: int, end: int, *, full: bool = True, skipped: Sequence[int] = ()) -> "Values":
        """`skipped` are the duplicates, counted from `start`."""
        return Values(self, slice(start, end), full, frozenset(skipped))

    def field(self, column: ColumnSpec) -> tuple[list[Any], bool, bool]:
        """A value for each row, and whether any may be ABSENT, and null."""
        if column.name not in self._fields:
            series = _plain(self._frame.get_column(column.name), column)
            values, counted = series.to_list(), self._frame.get_column(column.applies)
            counted = counted if self._all_sound else counted & self._sound
            gaps = kind_of(column) == "number" and (column.repeated or _is_wild(series))
            if gaps:
                values = _tamed(values, column.repeated)
            if not counted.all():
                gaps = True
                for row in (~counted).arg_true():
                    values[row] = ABSENT
            self._fields[column.name] = values, gaps, bool(series.null_count())
        return self._fields[column.name]

    def other(self, name: str) -> list[Any]:
        """One of the columns that place a record; empty where no record has it."""
        if name not in self._others:
            series = self._frame.get_column(name)
            self._others[name] = [] if series.null_count() == len(series) else series.to_list()
        return self._others[name]


class Values:
    """All the fields of one window, or of some of its records."""

    def __init__(self, batch: BatchValues, rows: slice, full: bool, skipped: frozenset[int]) -> None:
        self.full = full
        self.length = rows.stop - rows.start
        self.shared: dict[object, float | None] = {}
        """Readings that are the same for both fields of a pair."""
        self._batch = batch
        self._rows = rows
        self._skipped = skipped
        self._samples: dict[str, Sample] = {}

    def of(self, column: ColumnSpec) -> Sample:
        sample = self._samples.get(column.name)
        if sample is None:
            values, gaps, nulls = self._batch.field(column)
            values = values[self._rows]
            for row in self._skipped:
                values[row] = ABSENT
            sample = Sample(column, values, self._batch.enough, gaps=gaps or bool(self._skipped), nulls=nulls)
            self._samples[column.name] = sample
        return sample

    def without(self, rows: Sequence[int]) -> "Values":
        """The window less some records. What is left does not adjoin the window before."""
        return Values(self._batch, self._rows, False, self._skipped.union(rows))

    @cached_property
    def sent_ms(self) -> list[int | None]:
        return self._batch.other(TIMESTAMP_MS)[self._rows]

    @cached_property
    def keys(self) -> list[bytes | None]:
        return self._batch.other(KEY)[self._rows]

    @cached_property
    def writers(self) -> list[str | None]:
        return self._batch.other(WRITER)[self._rows]

    @cached_property
    def at_ms(self) -> int | None:
        """When the window ends, by event time or else by Kafka's. A median, so that one wrong time cannot move it."""
        clock = self._batch.clock
        if clock and (instants_us := sorted(self.of(clock).present[-_BLOCK:])):
            return int(instants_us[len(instants_us) // 2] // 1000)
        sent = sorted(ms for ms in self.sent_ms[-_BLOCK:] if ms is not None and ms >= 0)
        return sent[len(sent) // 2] if sent else None


def _plain(series: pl.Series, column: ColumnSpec) -> pl.Series:
    """Numbers for everything that has an order, since they are the cheapest to take out and to compare."""
    dtype = column.value_dtype
    wanted = pl.Float64() if dtype.is_decimal() else pl.Int64() if dtype.is_temporal() else None
    return series if wanted is None else series.cast(pl.List(wanted) if column.repeated else wanted)


def _is_wild(series: pl.Series) -> bool:
    if not series.dtype.is_float():
        return False
    # Only the sum shows a NaN.
    extremes: list[Any] = [series.sum(), series.min(), series.max()]
    return not all(abs(value or 0) <= _LARGEST for value in extremes)


def _tamed(values: list[Any], repeated: bool) -> list[Any]:
    """NaN and infinity are left to the record rules: they would spoil any order."""
    if repeated:
        return [row and [value for value in _tamed(row, False) if value is not ABSENT] for row in values]
    return [
        value
        if value is None or -_LARGEST <= value <= _LARGEST
        else math.copysign(_LARGEST, value)
        if math.isfinite(value)
        else ABSENT
        for value in values
    ]
