"""A shortcut past the rules and checks: each looks once at all the windows of a batch, and names those worth reading.

It changes no verdict. A window that is not named is proven to read too low to matter, and any other is read in full.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.windows.measure import Array, BatchValues, FieldValues, sampled_rows

Suspects = Collection[int]
"""Some of a survey's windows, by their numbers."""


class Floor(NamedTuple):
    """The highest reading that changes nothing: in a full window, and in that of an early verdict."""

    full: float
    early: float


class WindowSurvey:
    """Windows of a batch, each with `window_size` rows, numbered in the order of their ends."""

    def __init__(self, batch: BatchValues, ends: Sequence[int], full: Sequence[bool]) -> None:
        self.batch = batch
        self.all = range(len(ends))
        self.rows = np.array([[end - batch.window_size for end in ends], ends])
        """Where each starts, and where each ends."""
        self.shared: dict[object, Array] = {}
        """Readings that are the same for both fields of a pair."""
        self._full, self._kinds = np.array(full), {*full}
        self._fields: dict[str, FieldWindows] = {}

    def of(self, column: ColumnSpec) -> "FieldWindows":
        if column.name not in self._fields:
            self._fields[column.name] = FieldWindows(self.batch.field(column), self.rows, self.batch.enough)
        return self._fields[column.name]

    def lowest(self, floor: Floor) -> float:
        return floor.full if True in self._kinds else floor.early

    def above(self, readings: Array, floor: Floor) -> Suspects:
        """The windows whose reading is above the floor."""
        return chosen(readings > (np.where(self._full, *floor) if len(self._kinds) > 1 else self.lowest(floor)))

    @cached_attribute
    def sampled_rows(self) -> Array:
        """A line for each window, with the rows that a check of a pair reads."""
        found: Array = self.rows[0, :, None] + sampled_rows(self.batch.window_size)
        return found


class FieldWindows:
    """One field in all the windows of a survey. Its counts have an entry for each, and the names of `FieldSample`'s."""

    def __init__(self, values: FieldValues, rows: Array, enough: int) -> None:
        self.values, self.enough = values, enough
        self.among_all, self.among_present = values.bounds(rows)
        """Where each window starts, and where each ends."""
        self._shares: dict[tuple[int, ...], Array] = {}

    @cached_attribute
    def total(self) -> Array:
        return _lengths(self.among_all)

    @cached_attribute
    def count(self) -> Array:
        return _lengths(self.among_present)

    @cached_attribute
    def nonzero(self) -> Array:
        found: Array = self.count - self.how_many(self.values.is_zero)
        return found

    @cached_attribute
    def fewest(self) -> int:
        """The least `count`."""
        found: int = min(self.count.tolist())
        return found

    @property
    def null_shares(self) -> Array:
        found: Array = (self.total - self.count) / np.maximum(self.total, 1)
        return found

    def how_many(self, marks: Array) -> Array:
        """`marks` is true for some of the present values."""
        return marked_within(marks, self.among_present)

    def shares(self, marks: Array) -> Array:
        found: Array = self.how_many(marks) / self._at_least_one
        return found

    def shares_of(self, distinct: Sequence[int]) -> Array:
        """Of some of the field's `distinct` values together, given by their places."""
        if (key := tuple(distinct)) not in self._shares:
            self._shares[key] = self.shares(self.values.marks(distinct)) if key else np.zeros(len(self.count))
        return self._shares[key]

    @cached_attribute
    def _at_least_one(self) -> Array:
        found: Array = np.maximum(self.count, 1.0)
        return found

    def newest(self, count: int) -> Array:
        """A column for each window, from its last present value backwards. It must have so many."""
        found: Array = self.values.numbers[self.among_present[1] - np.arange(1, count + 1)[:, None]]
        return found


def chosen(marks: Array) -> list[int]:
    found: list[int] = marks.nonzero()[0].tolist()
    return found


def _lengths(bounds: Array) -> Array:
    found: Array = bounds[1] - bounds[0]
    return found


def marked_within(marks: Array, bounds: Array) -> Array:
    return _lengths(marks.nonzero()[0].searchsorted(bounds))


def touching(stretches: Collection[tuple[int, int]], bounds: Array) -> set[int]:
    """The windows within these bounds that have some of any stretch, each given by its start and length."""
    starts, ends = bounds.tolist()
    return {
        number
        for start, length in stretches
        for number in range(bisect_right(ends, start), bisect_left(starts, start + length))
    }
