"""One field's values over a batch, laid out so that those of any window are a slice.

A polars query per window would cost more than all the checks together, so a column is prepared once for all windows.
"""

from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.contract.profile import kind_of

ABSENT: Any = object()
"""Stands for a record that is in none of a field's statistics."""
LARGEST = 1e100
"""Magnitudes are cut to this, so that no sum or square overflows."""
_FEW_CODES = 32
"""Up to so many are each searched for, which costs less than taking out all the values."""

Array = NDArray[Any]


class FieldValues:
    """Rows give values, which are several a row in a repeated field. Those that are not null are `present`."""

    def __init__(self, column: ColumnSpec, series: pl.Series, counted: pl.Series) -> None:
        """`counted` is true for the rows that enter the field's statistics."""
        self.column = column
        self._series = series = _plain(series, column)
        self._counted = None if counted.all() else counted.to_numpy()
        self._values_before = _running_total(self._counted)
        values = series if self._counted is None else series.filter(counted)
        if column.repeated:
            lengths = series.list.len().fill_null(0).to_numpy()
            self._values_before = _running_total(lengths if self._counted is None else lengths * self._counted)
            values = values.explode(empty_as_null=False, keep_nulls=False)
        self.dropped_non_finite = kind_of(column) == "number" and _is_wild(values)
        if self.dropped_non_finite:
            # NaN and infinity are left to the record rules: they would spoil any order.
            finite = values.is_finite().fill_null(True)
            values = values.filter(finite).clip(-LARGEST, LARGEST)
            kept_before = _running_total(finite.to_numpy())
            assert kept_before is not None
            self._values_before = kept_before if self._values_before is None else kept_before[self._values_before]
        filled = values.is_not_null() if values.has_nulls() else None
        self.filled = None if filled is None else filled.to_numpy()
        """For each value, whether it is present. None where all are."""
        self._present = values if filled is None else values.filter(filled)
        self._present_before = _running_total(self.filled)
        self.is_numeric = kind_of(column) in ("number", "instant")
        self._is_hashed = not self.is_numeric and kind_of(column) != "flag"
        self.numbers: Array = (self._present.hash() if self._is_hashed else self._present).to_numpy()
        """The present values. Text and the like stand as hashes, which never leave this process."""
        self._by_hash: dict[int, Any] = {}

    def places(self, rows: slice) -> tuple[slice, slice]:
        """Where the values of these rows lie: among all values, and among those present."""
        values = _mapped(rows, self._values_before)
        return values, _mapped(values, self._present_before)

    def value(self, place: int) -> Any:
        return self._present[place]

    def values_of(self, numbers: Array) -> list[Any]:
        """What some of `numbers` stand for."""
        found: list[Any] = numbers.tolist()
        if not self._is_hashed:
            return found
        if unknown := {*found}.difference(self._by_hash):
            if len(self._by_hash) + len(unknown) > _FEW_CODES:
                self._by_hash = dict(zip(self.numbers.tolist(), self._present.to_list(), strict=True))
            else:
                self._by_hash |= {one: self.value(int((self.numbers == one).argmax())) for one in unknown}
        return [*map(self._by_hash.__getitem__, found)]

    @cached_property
    def repeats(self) -> bytes:
        """For each present value but the last, 1 where the next one equals it. Searching bytes finds a run at once."""
        same: bytes = (self.numbers[1:] == self.numbers[:-1]).tobytes()
        return same

    def at(self, rows: Array) -> list[Any]:
        """The value, null or ABSENT of each of these rows of a field that is not repeated."""
        if self._values_before is None and self._present_before is None:
            return self.values_of(self.numbers[rows])
        starts, ends = rows, rows + 1
        if self._values_before is not None:
            starts, ends = self._values_before[starts], self._values_before[ends]
        found = [None if has_value else ABSENT for has_value in (starts < ends).tolist()]
        if self._present_before is not None:
            starts, ends = self._present_before[starts], self._present_before[ends]
        places = (starts < ends).nonzero()[0]
        for place, value in zip(places.tolist(), self.values_of(self.numbers[starts[places]]), strict=True):
            found[place] = value
        return found

    @cached_property
    def floats_by_row(self) -> Array:
        """The same for all rows of a numeric field, with NaN for both null and ABSENT."""
        if self._values_before is None and self.filled is None:
            return self.numbers.astype(np.float64, copy=False)
        floats = self._series.cast(pl.Float64).to_numpy()
        usable = np.isfinite(floats) if self._counted is None else np.isfinite(floats) & self._counted
        return np.where(usable, floats.clip(-LARGEST, LARGEST), np.nan)


def _running_total(counts: Array | None) -> Array | None:
    """For each place and for the end, the sum of the counts before it."""
    if counts is None:
        return None
    totals = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=totals[1:])
    return totals


def _mapped(places: slice, before: Array | None) -> slice:
    return places if before is None else slice(before.item(places.start), before.item(places.stop))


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
    return not all(abs(value or 0) <= LARGEST for value in extremes)


@cache
def hash_of_empty_text() -> int:
    return int(pl.Series([""]).hash()[0])
