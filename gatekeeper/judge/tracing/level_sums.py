"""A shortcut to `moved_on`: one measure's values added up for all the windows of a batch at once.

While the level stays near the one that they were added up for, the next follows from a window's sums by a little
arithmetic. Where that could give anything but the long way's answer, it gives none.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.tracing.cells import FieldCells
from gatekeeper.judge.tracing.chances import ZERO
from gatekeeper.judge.tracing.levels import FARTHEST_PULL, HALF_WAY_VALUES, SEGMENT_MOVE, SEGMENT_VALUES
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.windows.measure import Array

_NEAR = 0.2
_ERROR = 1e-9
"""Far more than adding up in another order can change a level by."""
_MOST_NEAR_CUT = 50


class LevelWindow(NamedTuple):
    """In rows of a batch."""

    first: int
    """Where its look-back begins."""
    start: int
    stop: int


class _Cuts:
    """Full windows, and the pieces into which their edges cut the batch's rows."""

    def __init__(self, windows: Sequence[LevelWindow], length: int) -> None:
        self.numbers = {window: number for number, window in enumerate(windows)}
        self.length = length
        self.cuts = np.unique([0, length, *(row for window in windows for row in window)])
        self.firsts, self.starts, self.stops = self.cuts.searchsorted(windows).T
        """Among the cuts."""
        self.lengths = self.cuts[self.stops] - self.cuts[self.starts]

    @cached_attribute
    def pieces(self) -> Array:
        """By row."""
        return np.arange(len(self.cuts) - 1).repeat(np.diff(self.cuts))

    def count(self, rows: Array) -> Array:
        """By window, how many of some ascending rows are its own."""
        before = rows.searchsorted(self.cuts)
        found: Array = before[self.stops] - before[self.starts]
        return found

    def added_up(self, by_piece: Array, starts: Array) -> Array:
        """By window, from these cuts to its end."""
        totals = np.zeros((len(self.cuts), *by_piece.shape[1:]))
        by_piece.cumsum(axis=0, out=totals[1:])
        found: Array = totals[self.stops] - totals[starts]
        return found


class _LevelSums:
    """Of values that no trace accounts for, and for levels at which no segment has moved."""

    def __init__(self, cells: FieldCells, levels: FieldLevels, windows: _Cuts) -> None:
        self._windows, self._level = windows, levels.level
        # Whether the value of a new segment counts depends on the level's bin.
        self._bins = levels.bins if cells.has_moves(levels) else None
        own, scatter = cells.read(levels, range(windows.length))
        assert scatter is not None
        pulls, left_out = scatter - levels.level, (own >= ZERO).nonzero()[0]
        pulls[left_out] = 0
        # A pull falls as the level rises, unless it is cut. Those near the cut are worked out for each level.
        far_out = (np.abs(pulls) > FARTHEST_PULL - _NEAR - _ERROR).nonzero()[0]
        near_cut = far_out.compress(np.abs(pulls.take(far_out)) < FARTHEST_PULL + _NEAR + _ERROR)
        self._near_cut: list[int] = near_cut.tolist()
        self._their_scatter: list[float] = scatter.take(near_cut).tolist()
        pulls[far_out] = pulls.take(far_out).clip(-FARTHEST_PULL, FARTHEST_PULL)
        may_move = self._segments_may_move(cells, pulls, left_out)
        pulls[near_cut] = 0
        counts = windows.lengths - windows.count(left_out)
        by_window = (
            may_move,
            windows.added_up(np.add.reduceat(pulls, windows.cuts[:-1]), windows.starts),
            counts,
            counts - windows.count(far_out),
        )
        self._by_window: list[tuple[bool, float, int, int]] = [*zip(*(one.tolist() for one in by_window), strict=True)]

    def moved_on(self, levels: FieldLevels, window: LevelWindow) -> FieldLevels | None:
        number, level = self._windows.numbers.get(window), levels.level
        if number is None or abs(level - self._level) > _NEAR or (self._bins is not None and self._bins != levels.bins):
            return None
        may_move, pull, count, uncut = self._by_window[number]
        first, end = bisect_left(self._near_cut, window.start), bisect_left(self._near_cut, window.stop)
        if may_move or end - first > _MOST_NEAR_CUT:
            return None
        pull -= uncut * (level - self._level)
        for scatter in self._their_scatter[first:end]:
            pull += max(-FARTHEST_PULL, min(scatter - level, FARTHEST_PULL))
        level += pull / (count + HALF_WAY_VALUES)
        rounded = round(level, 3)
        # Zero is an edge too, since its sign is stored.
        is_on_edge = abs(level - rounded) > 0.0005 - _ERROR or abs(level) < _ERROR
        return None if is_on_edge else FieldLevels(levels.model_digest, rounded)

    def _segments_may_move(self, cells: FieldCells, pulls: Array, left_out: Array) -> Array:
        """By window. At a level that is near, a segment's mean pull lies at most so much further from the others'."""
        windows, groups = self._windows, cells.segments
        if not groups or groups.count * len(windows.cuts) > windows.length:
            return np.full(len(windows.numbers), bool(groups))
        places, shape = windows.pieces * groups.count + groups.by_row, (len(windows.cuts) - 1, groups.count)

        def added_up(own: Array, weights: Array | None = None) -> Array:
            return windows.added_up(np.bincount(own, weights, shape[0] * shape[1]).reshape(shape), windows.firsts)

        rows, pull = added_up(places), added_up(places, pulls)
        known = rows - added_up(places.take(left_out))
        sized = rows - added_up(places.take(left_out.compress(~cells.is_sized.take(left_out))))
        mean = pull.sum(axis=1, keepdims=True) / np.maximum(1, known.sum(axis=1, keepdims=True))
        is_apart = np.abs(pull - known * mean) >= (SEGMENT_MOVE - _NEAR - _ERROR) * known
        found: Array = (is_apart & (sized >= SEGMENT_VALUES)).any(axis=1)
        return found


class BatchLevels:
    """A measure's sums are made for the level at which it is first asked about."""

    def __init__(self, windows: Sequence[LevelWindow], length: int) -> None:
        self._windows = _Cuts(windows, length)
        self._sums: dict[FieldCells, _LevelSums] = {}

    def moved_on(self, levels: FieldLevels, cells: FieldCells, window: LevelWindow) -> FieldLevels | None:
        """After a window in which the measure has no trace."""
        if levels.segments or levels.resting:
            return None
        if (sums := self._sums.get(cells)) is None:
            sums = self._sums[cells] = _LevelSums(cells, levels, self._windows)
        return sums.moved_on(levels, window)
