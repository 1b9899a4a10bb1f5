"""One field's lanes. A lane is a row of evidence that is nowhere below that of some of the screen's lines."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from gatekeeper.contract.value_models import BIN_WIDTH
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing import steps
from gatekeeper.judge.tracing.cells import FieldCells, MovedRows
from gatekeeper.judge.tracing.chances import CELLS, MODERATE, NULL, ZERO, Symptom
from gatekeeper.judge.tracing.screen import UNITS, FieldScreen, SumLine
from gatekeeper.judge.tracing.sieve.sums import HIGHEST_BAR, NEVER, PACK, packed
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.tracing.watches import ALL, SOME, view_of
from gatekeeper.judge.windows.measure import Array

_KINDRED = {
    Symptom.FAR_LARGER: Symptom.LARGER,
    Symptom.FAR_OUT: Symptom.LARGER,
    Symptom.FAR_SMALLER: Symptom.SMALLER,
}
_KINDRED_IF_CALM = {
    Symptom.SOMEWHAT_LARGER: Symptom.LARGER,
    Symptom.SOMEWHAT_SMALLER: Symptom.SMALLER,
    Symptom.NULL: Symptom.ZERO,
}
_LEAST_DECAY = 0.7
"""In a calm lane, each further nat of a clean stream's sum is less likely by e to this power."""
_BINS_OFF = -1, 0, 1
_STEP_SLACK = 0.0305
"""How far a steady measure's level may be from its reference. Levels have three decimals, so none is on the edge."""

HINT, DOUBT, STEP, LIMIT = range(4)
"""A lane's bars. The first three are for a sum at the last row of a span's evidence, and the last for any sum."""

Parts = Sequence[tuple[range, FieldLevels]]
"""Consecutive rows, each part of which has its reference."""


class FieldLanes:
    """Prepared once. Evidence is worked out for a reference, and holds for all the levels that this `covers`.

    The lanes that tables give come first: those that are summed in subsets too, and then the others, each in whole
    packs. Then come broken rules, rounding, and a steady measure's steps down and up.
    """

    def __init__(self, screen: FieldScreen) -> None:
        self._screen, self.watch = screen, screen.watch
        merged: dict[tuple[Symptom, bool], list[SumLine]] = {}
        for line in screen.lines:
            merged.setdefault((_KINDRED.get(line.symptom, line.symptom), line.view == SOME), []).append(line)
        for symptom, kindred in _KINDRED_IF_CALM.items():
            own, others = merged.get((symptom, False)), merged.get((kindred, False))
            if own and others and self._is_calm(others + own):
                others += merged.pop((symptom, False))
        *in_tables, broken, rounded = merged.values()
        in_subsets = self._in_packs([lines for lines in in_tables if lines[0].view is None])
        self._in_tables = in_subsets + self._in_packs([lines for lines in in_tables if lines[0].view is not None])
        self._lines = [*self._in_tables, broken, rounded]
        self._has_steps = steps.is_watched(self.watch)
        self.count = len(self._lines) + 2 * self._has_steps
        self._table = lru_cache(16)(self._table_at)

    def bars(self, divider: Divider | None) -> Array:
        """By bar and lane, in the subsets of a divider or in all records."""
        bars = np.full((LIMIT + 1, self.count), NEVER, np.int16)
        for lane, lines in enumerate(self._lines) if divider is None or divider in self.watch.dividers else ():
            own = [line for line in lines if (line.view is None) == (divider is not None)]
            views = (view_of(divider) if divider else str(line.view) for line in own)
            found = [self._screen.bars(one.symptom, view) / _divisor(one) for one, view in zip(own, views, strict=True)]
            if found:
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

    def packs(self, cells: FieldCells, parts: Parts) -> Array:
        """The evidence of a measure's first lanes, by pack and row."""
        return _joined([self._packs(cells, *part) for part in parts])

    def loose(self, cells: FieldCells, parts: Parts, *, is_all: bool, has_sums: bool) -> Iterator[tuple[int, Array]]:
        """The evidence of each other lane, with its number.

        With `is_all`, no rows before or after these are added to the same sums. Lanes that cannot rise are left out,
        unless the field `has_sums` from earlier rows, which have to fall.
        """
        rows, broken_lane = slice(parts[0][0].start, parts[-1][0].stop), len(self._in_tables)
        if not self.watch.magnitudes and (has_sums or not cells.has_only_ordinary_cells):
            yield from enumerate(self._table(0).take(cells.unmoved[rows], axis=1))
        broken = self._screen.of_broken_rules(cells, rows, None, is_all=is_all, even_if_none=has_sums)
        if broken is not None:
            yield broken_lane, broken
        if self.watch.can_be_rounded:
            rounded = self._screen.of_rounding(cells, rows, cells.unmoved[rows], is_all=is_all)
            if rounded is not None and cells.segments and cells.is_foreign is not None:
                # Whether a value of a new segment counts against rounding depends on the level.
                rounded *= (rounded > 0) | ~cells.is_foreign.take(cells.segments.by_row[rows])
            if rounded is not None:
                yield broken_lane + 1, rounded
        if self._has_steps:
            yield from enumerate(_joined([self._leads(cells, *part) for part in parts]), len(self._lines))

    def _packs(self, cells: FieldCells, rows: range, reference: FieldLevels) -> Array:
        table = self._table(reference.bins)
        evidence: Array = table.take(cells.unmoved[rows.start : rows.stop], axis=1, mode="clip")
        if moved := _moved(cells, rows, reference):
            either = (table.take(one.cells, axis=1).view(np.int16) for one in moved)
            evidence[:, moved[0].places] = np.maximum(*either).view(np.int64)
        return evidence

    def _leads(self, cells: FieldCells, rows: range, reference: FieldLevels) -> Array:
        own = slice(rows.start, rows.stop)
        leads = steps.leads(cells.scatter[own], cells.is_sized[own], reference.level, _STEP_SLACK)
        if moved := _moved(cells, rows, reference):
            either = (steps.leads(one.scatter, one.cells < ZERO, reference.level, _STEP_SLACK) for one in moved)
            leads[:, moved[0].places] = np.maximum(*either)
        return leads

    def _in_packs(self, lanes: list[list[SumLine]]) -> list[list[SumLine]]:
        """Only a measure has enough lanes for packs of its own."""
        return lanes + [[]] * (-len(lanes) % PACK if self.watch.magnitudes else 0)

    def _is_calm(self, lines: Sequence[SumLine]) -> bool:
        """Whether one lane for all these would seldom be high on values like history's."""
        watch, model = self.watch, self.watch.model
        if not (watch.tables.chances and all(watch.was_calm(line.symptom, ALL) for line in lines)):
            return False
        chances, bins = np.zeros(CELLS), watch.first_levels.bins
        chances[:ZERO] = watch.tables.chances.at(bins).ravel() * (1 - model.zero_share)
        chances[ZERO] = model.zero_share
        chances *= 1 - model.null_share
        chances[NULL] = model.null_share
        return bool(chances @ np.exp(self._lane(lines, bins) * (_LEAST_DECAY / UNITS)) <= 1)

    def _lane(self, lines: Sequence[SumLine], level_bins: int) -> Array:
        """Its evidence by cell."""
        numbers, nearby = [*map(self._screen.lines.index, lines)], _BINS_OFF if self.watch.magnitudes else (0,)
        most = np.max([self._screen.tables(level_bins + off)[0][numbers] for off in nearby], axis=0)
        found: Array = (-(-most // [[_divisor(line)] for line in lines])).max(axis=0)
        return found

    def _table_at(self, level_bins: int) -> Array:
        """Evidence by cell: in packs for a measure, and otherwise by lane."""
        table = np.zeros((len(self._in_tables), CELLS), np.int16)
        for row, lines in zip(table, self._in_tables, strict=True):
            row[:] = self._lane(lines, level_bins) if lines else 0
        return packed(table, CELLS) if self.watch.magnitudes else table


def _divisor(line: SumLine) -> int:
    """A moderate fault needs twice the evidence, so its own counts half."""
    return 1 + (line.symptom in MODERATE)


def _moved(cells: FieldCells, rows: range, reference: FieldLevels) -> list[MovedRows]:
    """A value of a segment that has moved is read by the level. Between two levels it is read as by one of them."""
    if not cells.has_moves(reference):
        return []
    return [*cells.moved(reference.segments, rows, reference.bins + _BINS_OFF[0], reference.bins + _BINS_OFF[-1])]


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
