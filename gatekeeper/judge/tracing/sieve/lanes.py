"""One field's lanes. A lane is a row of evidence that is nowhere below that of some of the screen's lines."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from gatekeeper.contract.value_models import BIN_WIDTH
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing import steps
from gatekeeper.judge.tracing.cells import FieldCells
from gatekeeper.judge.tracing.chances import CELLS, ZERO, Symptom
from gatekeeper.judge.tracing.screen import FieldScreen, SumLine
from gatekeeper.judge.tracing.sieve.sums import HIGHEST_BAR, NEVER
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.tracing.watches import SOME, view_of
from gatekeeper.judge.windows.measure import Array

_KINDRED = {
    Symptom.FAR_LARGER: Symptom.LARGER,
    Symptom.FAR_OUT: Symptom.LARGER,
    Symptom.FAR_SMALLER: Symptom.SMALLER,
}
_BINS_OFF = -1, 0, 1
_STEP_SLACK = 0.0305
"""How far a steady measure's level may be from its reference. Levels have three decimals, so none is on the edge."""

HINT, DOUBT, STEP, LIMIT = range(4)
"""A lane's bars. The first three are for a sum at the last row of a span's evidence, and the last for any sum."""


class FieldLanes:
    """Prepared once. Evidence is worked out for a reference, and holds for all the levels that this `covers`."""

    def __init__(self, screen: FieldScreen) -> None:
        self._screen, self.watch = screen, screen.watch
        lanes: dict[tuple[Symptom, bool], list[SumLine]] = {}
        for line in screen.lines:
            lanes.setdefault((_KINDRED.get(line.symptom, line.symptom), line.view == SOME), []).append(line)
        self._lines = [*lanes.values()]
        numbers = ([*map(screen.lines.index, lines)] for lines in self._lines)
        self._in_tables = [own for own in numbers if own[0] < screen.in_tables]
        self._broken, self._rounded = len(self._in_tables), len(self._in_tables) + 1
        self._has_steps = steps.is_watched(self.watch)
        self.count = len(lanes) + 2 * self._has_steps
        self._table = lru_cache(16)(self._table_at)

    def bars(self, divider: Divider | None) -> Array:
        """By bar and lane, in the subsets of a divider or in all records."""
        bars = np.full((LIMIT + 1, self.count), NEVER, np.int16)
        for lane, lines in enumerate(self._lines) if divider is None or divider in self.watch.dividers else ():
            own = (line for line in lines if (line.view is None) == (divider is not None))
            if found := [self._screen.bars(one.symptom, view_of(divider) if divider else str(one.view)) for one in own]:
                bars[[HINT, DOUBT, LIMIT], lane] = np.min(found, axis=0).clip(max=HIGHEST_BAR)
        if divider is None:
            bars[:LIMIT, len(self._lines) :] = steps.LEAST_LEAD - 1
        return bars

    def reference(self, levels: FieldLevels) -> FieldLevels:
        """One that covers these levels, and that other partitions are likely to have too."""
        if self.covers(first := self.watch.first_levels, levels):
            return first
        return FieldLevels("", levels.level if self._has_steps else levels.bins * BIN_WIDTH, levels.segments)

    def covers(self, reference: FieldLevels, levels: FieldLevels) -> bool:
        if self._has_steps and abs(levels.level - reference.level) > _STEP_SLACK:
            return False
        return levels.bins - reference.bins in _BINS_OFF and levels.segments == reference.segments

    def evidence(
        self, cells: FieldCells, parts: Sequence[tuple[range, FieldLevels]], *, is_all: bool, has_sums: bool
    ) -> Iterator[tuple[int, Array]]:
        """For consecutive rows, each part of which has its reference: some lanes at a time, with the first's number.

        With `is_all`, no rows before or after these are added to the same sums. Lanes that cannot rise are left out,
        unless the field `has_sums` from earlier rows, which have to fall.
        """
        rows = slice(parts[0][0].start, parts[-1][0].stop)
        if has_sums or not cells.has_only_ordinary_cells:
            tables, leads = zip(*(self._read(cells, *part) for part in parts), strict=True)
            yield 0, _joined(tables)
            if self._has_steps:
                yield len(self._lines), _joined(leads)
        broken = self._screen.of_broken_rules(cells, rows, None, is_all=is_all, even_if_none=has_sums)
        if broken is not None:
            yield self._broken, broken[None]
        if self.watch.can_be_rounded:
            rounded = self._screen.of_rounding(cells, rows, cells.unmoved[rows], is_all=is_all)
            if rounded is not None and cells.segments and cells.is_foreign is not None:
                # Whether a value of a new segment counts against rounding depends on the level.
                rounded *= (rounded > 0) | ~cells.is_foreign.take(cells.segments.by_row[rows])
            if rounded is not None:
                yield self._rounded, rounded[None]

    def _read(self, cells: FieldCells, rows: range, reference: FieldLevels) -> tuple[Array, Array | None]:
        """The lanes that depend on the levels: those in tables, and those of steps."""
        bins, own = reference.bins, slice(rows.start, rows.stop)
        table, leads = self._table(bins), None
        evidence = table.take(cells.unmoved[own], axis=1, mode="clip")
        if self._has_steps:
            leads = steps.leads(cells.scatter[own], cells.is_sized[own], reference.level, _STEP_SLACK)
        # Where a segment has moved, a value's cell depends on the level. Between two levels it is that of either.
        either = bins + _BINS_OFF[0], bins + _BINS_OFF[-1]
        if cells.has_moves(reference) and (moved := [*cells.moved(reference.segments, rows, *either)]):
            evidence[:, moved[0].places] = np.maximum(*(table.take(one.cells, axis=1) for one in moved))
            if leads is not None:
                both = (steps.leads(one.scatter, one.cells < ZERO, reference.level, _STEP_SLACK) for one in moved)
                leads[:, moved[0].places] = np.maximum(*both)
        return evidence, leads

    def _table_at(self, level_bins: int) -> Array:
        nearby = _BINS_OFF if self.watch.magnitudes else (0,)
        table = np.max([self._screen.tables(level_bins + off)[0] for off in nearby], axis=0)
        return np.array([table[own].max(axis=0) for own in self._in_tables], np.int16).reshape(-1, CELLS)


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
