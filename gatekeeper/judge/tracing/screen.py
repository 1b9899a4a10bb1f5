"""The screen: running sums of each record's evidence of a gross fault, in all records and in every subset.

A sum falls back to zero, and never below, so it is that of the likeliest stretch of faulty records that ends there.
Its limit follows from the worst that history gave. Nothing is carried from span to span: the rows are enough.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing.cells import BatchCells, FieldCells
from gatekeeper.judge.tracing.chances import CELLS, MODERATE, NOTHING, ZERO, Symptom, if_scattered, without
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.tracing.watches import ALL, SOME, Watch, view_of
from gatekeeper.judge.verdicts import Misgiving
from gatekeeper.judge.windows.measure import Array
from gatekeeper.limits import LOOK_AHEAD_RECORDS, LOOK_BACK_RECORDS

UNITS = 16
"""In a nat. Whole numbers add up exactly, in any order."""
_LEAST_FOR_SUBSET, _LEAST_LIMITS = 22.0, {ALL: 44.0, SOME: 60.0}
"""The lowest limits. They take three of the wildest values or twelve nulls in a subset, and twice that in all."""
_LEAST_FOR_NEW_CODE = 18.0
"""Lower, since such an alarm holds nothing until an old code is seen to have vanished."""
_MARGIN = 2.5
_LEAST_HINT, _LEAST_DOUBT = 5.0, 7.0
_HINT_SHARE, _DOUBT_SHARE = 0.15, 0.4
"""Of a limit's part that comes from history."""
_STEEP = 1.5
"""In nats for each record. Evidence that comes more slowly would not reach its limit during a wait."""
_RARE_SHARE = 0.08
_SOME_SHARE = 0.1
_NOT_SCATTERED = Symptom.NULL, Symptom.ZERO, Symptom.NEW_CODE, *MODERATE
_FAR = Symptom.FAR_LARGER, Symptom.FAR_SMALLER
_BROKEN = 6.0
_LEAST_BROKEN = int(_LEAST_FOR_SUBSET / (_BROKEN / 2)) + 1
_NOT_ROUND, _ROUND = np.array([-8, 1], np.int16) * UNITS
"""The evidence of rounding in a value that is not round, and in one that is."""
_DROP = 2**32
_NEIGHBOURS = 8
_ROUND_RUN = b"\1" * 8


class Alarm(NamedTuple):
    excess: float
    """The evidence over its limit."""
    row: int
    """Among those screened: the one at which it passed that."""
    symptom: Symptom
    suspects: Array
    """The rows that gave the evidence."""


@dataclass(frozen=True)
class Screened:
    alarms: tuple[Alarm, ...] = ()
    """The strongest first."""
    misgiving: Misgiving = Misgiving.NONE
    """From the span's evidence that is under its limit, and still alive at the last row."""


QUIET = Screened()


class SumLine(NamedTuple):
    """One row of evidence."""

    symptom: Symptom
    view: str | None
    """None for one that is summed in each subset."""


class SumRun(NamedTuple):
    """The sums of one line, in all records or in one subset. They are in nats."""

    symptom: Symptom
    view: str
    subset: str | None
    """The digest of its value."""
    rows: Array
    sums: Array


class FieldScreen:
    """Prepared once."""

    def __init__(
        self, watch: Watch, margin: float, known_codes: Mapping[str, frozenset[str]], window_size: int
    ) -> None:
        """`known_codes` has the subsets that history had, by view, where that is known."""
        self.watch, self._margin, self._known_codes = watch, _MARGIN * margin, known_codes
        self._most_rows = LOOK_BACK_RECORDS + window_size + LOOK_AHEAD_RECORDS
        self.dividers = tuple(sorted(watch.dividers, key=view_of))
        symptoms = watch.tables.symptoms
        # Where a field's own movement is that large, a moderate fault in a part of its records is beyond finding.
        lines = [SumLine(one, None) for one in symptoms if one not in MODERATE or watch.was_calm(one, ALL)]
        lines += [SumLine(one, ALL) for one in symptoms] + [
            SumLine(one, SOME) for one in symptoms if one not in _NOT_SCATTERED
        ]
        self.lines = [
            *lines,
            SumLine(Symptom.BROKEN_RULES, None),
            *[SumLine(Symptom.BROKEN_RULES, ALL)] * bool(watch.learned),
            # Only in all records, since segments are often rounded differently, as currencies are.
            SumLine(Symptom.ROUNDED, ALL),
        ]
        self.in_tables = len(lines)
        self._in_broken = _in_units(of_broken(np.array([False, True]), watch.fail_share or 0))
        self._by_subset = np.array([line.view is None for line in self.lines])
        self._notable = (
            np.array([min(self._hint(line, view) for view in self._views(line)) for line in self.lines]) * UNITS
        )
        self._hints = (self._notable * [1 + (line.symptom in MODERATE) for line in self.lines])[:, None]
        limits = [[min(self._limit(line.symptom, view, None) for view in self._views(line))] for line in self.lines]
        self._limits = np.array(limits) * UNITS
        self.tables = lru_cache(16)(self._tables_at)

    def screen(
        self, batch: BatchCells, levels: FieldLevels, rows: range, span: range, skipped: Array | None
    ) -> Screened:
        """`span` is the part of `rows` that is to get verdicts. `skipped` rows have a fault that is already traced."""
        first, stop = span.start - rows.start, span.stop - rows.start
        if batch.of(self.watch).is_plain or (skipped is not None and skipped[first:stop].all()):
            return QUIET
        alarms, misgiving = [], Misgiving.NONE
        for run in self.runs(batch, levels, rows, skipped, slice(first, stop)):
            symptom, view, subset, places, sums = run
            # Only a stretch that reaches into the span matters now.
            begin, end = places.searchsorted([first, stop]).tolist()
            rises = sums > 0
            rises[1:] = sums[1:] > sums[:-1]
            if not rises[begin:end].any():
                continue
            limit, fallen = self._limit(symptom, view, subset), (sums[end - 1 :] <= 0).nonzero()[0]
            reach = sums[begin : end - 1 + fallen[0] if len(fallen) else None]
            if len(over := ((reach > limit) & rises[begin:][: len(reach)]).nonzero()[0]):
                peak = begin + int(reach.argmax())
                stretch = slice(np.flatnonzero(sums[:peak] <= 0).max(initial=0), peak + 1)
                suspects = places[stretch][rises[stretch]]
                alarms.append(Alarm(float(reach.max() / limit), places.item(begin + over[0]), symptom, suspects))
            elif not len(fallen):
                misgiving = max(misgiving, self._misgiving(run, len(rows)))
        if not (alarms or misgiving):
            return QUIET
        return Screened(tuple(sorted(alarms, key=lambda one: (-one.excess, one.row))), misgiving)

    def _misgiving(self, run: SumRun, all_rows: int) -> Misgiving:
        symptom, worst = run.symptom, self._worst(run.symptom, run.view, run.subset)
        evidence = run.sums[-1] / (1 + (symptom in MODERATE))
        # One outlier in a rare subset would keep its partition waiting for that subset's next record.
        is_unheard_of = symptom in _FAR and not worst
        least = _LEAST_DOUBT * (2 if len(run.rows) < _RARE_SHARE * all_rows and not is_unheard_of else 1)
        if evidence <= max(least, _DOUBT_SHARE * worst):
            return Misgiving.HINT if evidence > max(_LEAST_HINT, _HINT_SHARE * worst) else Misgiving.NONE
        records = len(run.sums) - 1 - np.flatnonzero(run.sums <= 0).max(initial=-1)
        # A spell in all records begins like a fault in one subset, as its later neighbours have yet to come.
        is_grave = evidence > max(_STEEP * records, _DOUBT_SHARE * self._worst(symptom, ALL, None))
        return Misgiving.GRAVE_DOUBT if is_grave and symptom is not Symptom.NEW_CODE else Misgiving.DOUBT

    def runs(
        self, batch: BatchCells, levels: FieldLevels, rows: range, skipped: Array | None, span: slice | None = None
    ) -> Iterator[SumRun]:
        """Those that may matter to a span. Without one, all that reach the evidence of a hint anywhere."""
        numbers, evidence = self._evidence(batch, levels, rows, skipped, span or slice(None))
        # Those that are summed in subsets come first.
        split = np.count_nonzero(self._by_subset.take(numbers))
        for by_subset, chosen in (True, slice(split)), (False, slice(split, None)):
            lines = numbers[chosen]
            subsets = batch.subsets(self.dividers if by_subset else (), rows) if len(lines) else None
            if subsets is None or not len(subsets.places):
                continue
            own = _beside_others(evidence[chosen]).take(subsets.places, axis=1) if by_subset else evidence[chosen]
            sums = running_sums(own, subsets.starts)
            peaks = np.maximum.reduceat(sums, subsets.starts, axis=1)
            if span:
                at_ends = sums.take(subsets.ends - 1, axis=1)
                matters = (peaks > self._limits.take(lines, axis=0)) | (at_ends > self._hints.take(lines, axis=0))
            else:
                matters = peaks > self._notable[lines, None]
            for which, group in zip(*(one.tolist() for one in matters.nonzero()), strict=True):
                line, part = self.lines[lines[which]], slice(subsets.starts[group], subsets.ends[group])
                places = subsets.places[part]
                view, subset = (
                    (line.view, None) if line.view else _named(batch, subsets.dividers[group], rows[places[0]])
                )
                yield SumRun(line.symptom, view, subset, places, sums[which, part] / UNITS)

    def _evidence(
        self, batch: BatchCells, levels: FieldLevels, rows: range, skipped: Array | None, span: slice
    ) -> tuple[Array, Array]:
        """The numbers of the lines that could add up to anything and rise in the span, and their evidence by row."""
        cells = batch.of(self.watch)
        own = without(cells.read(levels, rows)[0], skipped)
        table, in_favour = self.tables(levels.bins)
        can_add_up = in_favour.dot(np.bincount(own, minlength=CELLS)) > self._notable[: self.in_tables]
        numbers = (can_add_up & (in_favour.dot(np.bincount(own[span], minlength=CELLS)) > 0)).nonzero()[0]
        evidence = table.take(numbers, axis=0).take(own, axis=1)
        beside = self._beside_cells(cells, slice(rows.start, rows.stop), own, skipped)
        if more := {number: one for number, one in beside.items() if one[span].max() > 0}:
            numbers, evidence = np.concatenate([numbers, [*more]]), np.concatenate([evidence, [*more.values()]])
            order = (~self._by_subset.take(numbers)).argsort(kind="stable")
            return numbers.take(order), evidence.take(order, axis=0)
        return numbers, evidence

    def _tables_at(self, level_bins: int) -> tuple[Array, Array]:
        """Evidence by line and cell, and the same with nothing below zero."""
        by_symptom = dict(zip(self.watch.tables.symptoms, self.watch.tables.at(level_bins), strict=True))
        table = np.zeros((self.in_tables, CELLS), np.int16)
        for row, (symptom, view) in zip(table, self.lines, strict=False):
            row[:] = np.round(
                (if_scattered(by_symptom[symptom], _SOME_SHARE) if view == SOME else by_symptom[symptom]) * UNITS
            )
        return table, table.clip(0).astype(np.float64)

    def _beside_cells(self, cells: FieldCells, rows: slice, own: Array, skipped: Array | None) -> dict[int, Array]:
        """The evidence that a value's cell does not tell, by the number of its line."""
        found, first = {}, self.in_tables
        if (broken := self.of_broken_rules(cells, rows, skipped)) is not None:
            found = dict.fromkeys(range(first, len(self.lines) - 1), broken)
        if (rounded := self.of_rounding(cells, rows, own)) is not None:
            found[len(self.lines) - 1] = rounded
        return found

    def of_broken_rules(
        self, cells: FieldCells, rows: slice, skipped: Array | None, *, is_all: bool = True, even_if_none: bool = False
    ) -> Array | None:
        """None where there is too little, which can be told only if the rows are all that count."""
        if cells.broken is None and not (even_if_none and self.watch.fail_share is not None):
            return None
        broken = np.zeros(rows.stop - rows.start, bool) if cells.broken is None else cells.broken[rows]
        if is_all and not self._could_add_up(broken):
            return None
        kept, broke = self._in_broken
        evidence: Array = broken * (broke - kept) + kept
        if cells.left_out is not None or self.watch.magnitudes:
            evidence *= (cells.unmoved[rows] != NOTHING) | broken
        return evidence if skipped is None else evidence * ~skipped

    def of_rounding(self, cells: FieldCells, rows: slice, own: Array, *, is_all: bool = True) -> Array | None:
        """As `of_broken_rules`. `own` has the rows' cells."""
        if not self.watch.can_be_rounded or (is_all and _ROUND_RUN not in cells.is_round[rows].tobytes()):
            return None
        evidence: Array = (cells.is_round[rows] * (_ROUND - _NOT_ROUND) + _NOT_ROUND) * (own < ZERO)
        return evidence

    def bars(self, symptom: Symptom, view: str) -> Array:
        """What a sum has to exceed for a hint, a doubt and an alarm, in any subset of a view."""
        worst, times = self._worst(symptom, view, None), 1 + (symptom in MODERATE)
        hint, doubt = max(_LEAST_HINT, _HINT_SHARE * worst), max(_LEAST_DOUBT, _DOUBT_SHARE * worst)
        return np.array([hint * times * UNITS, doubt * times * UNITS, self._limit(symptom, view, None) * UNITS])

    def _could_add_up(self, broken: Array) -> bool:
        """Whether enough records break rules for an alarm. A few here and there are stopped one by one."""
        places = broken.nonzero()[0]
        if len(places) < _LEAST_BROKEN:
            return False
        return bool((places[_LEAST_BROKEN - 1 :] - places[: 1 - _LEAST_BROKEN] < self._most_rows).any())

    def _views(self, line: SumLine) -> list[str]:
        return [line.view] if line.view else [*map(view_of, self.dividers)]

    def _hint(self, line: SumLine, view: str) -> float:
        return max(_LEAST_HINT, _HINT_SHARE * self._worst(line.symptom, view, None))

    def _limit(self, symptom: Symptom, view: str, subset: str | None) -> float:
        least = _LEAST_FOR_NEW_CODE if symptom is Symptom.NEW_CODE else _LEAST_LIMITS.get(view, _LEAST_FOR_SUBSET)
        return max(self._worst(symptom, view, subset), least) * (1 + (symptom in MODERATE))

    def _worst(self, symptom: Symptom, view: str, subset: str | None) -> float:
        """With its margin. A subset that history did not have may be like any that it had."""
        worst = self.watch.worst(view)
        known = subset is None or subset in self._known_codes.get(view, (subset,))
        found = [worst.usual, *([worst.own.get(subset or "", {})] if known else worst.own.values())]
        return max(own.get(symptom, 0) for own in found) * self._margin


def of_broken(broken: Array, fail_share: float) -> Array:
    """Evidence that adds up where more than this share of the records breaks a rule."""
    return np.where(broken, min(_BROKEN * (1 - fail_share), _BROKEN / 2), -_BROKEN * fail_share)


def _in_units(nats: Array) -> Array:
    return np.round(nats * UNITS).astype(np.int16)


def _named(batch: BatchCells, divider: Divider, row: int) -> tuple[str, str]:
    groups = batch.groups(divider.column)
    return view_of(divider), groups.digest(groups.by_row.item(row))


def _beside_others(evidence: Array) -> Array:
    """As evidence against a subset. A spell of odd values that the records around have too is none."""
    is_odd = evidence > 0
    totals = np.zeros((len(evidence), evidence.shape[1] + 2 * _NEIGHBOURS + 1), np.int32)
    totals[:, _NEIGHBOURS + 1 : -_NEIGHBOURS] = is_odd
    totals.cumsum(axis=1, out=totals)
    others = totals[:, 2 * _NEIGHBOURS + 1 :] - totals[:, : -2 * _NEIGHBOURS - 1] - 1
    weighted: Array = evidence - (evidence * is_odd * others // (2 * _NEIGHBOURS))
    return weighted


def running_sums(evidence: Array, starts: Array) -> Array:
    """Each subset's sums lie far below those of the one before, so that one pass takes them all."""
    totals = evidence.astype(np.int64)
    firsts = totals.take(starts, axis=1)
    totals[:, starts] = firsts - _DROP
    totals.cumsum(axis=1, out=totals)
    lowest = totals.copy()
    lowest[:, starts] = totals.take(starts, axis=1) - np.maximum(firsts, 0)
    np.fmin.accumulate(lowest, axis=1, out=lowest)  # Faster than `minimum`, on whole numbers.
    totals -= lowest
    return totals
