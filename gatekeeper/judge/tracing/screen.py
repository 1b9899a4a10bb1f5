"""The screen: running sums of each record's evidence of a gross fault, in all records and in every subset.

A sum falls back to zero, and never below, so it is that of the likeliest stretch of faulty records that ends there.
Its limit follows from the worst that history gave. Nothing is carried from span to span: the rows are enough.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gatekeeper.contract.value_models import BIN_WIDTH
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing.cells import BatchCells, FieldCells
from gatekeeper.judge.tracing.chances import CELLS, MODERATE, NOTHING, ZERO, Symptom, if_scattered, without
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.tracing.watches import ALL, SOME, Watch, view_of
from gatekeeper.judge.windows.measure import Array

_LEAST_FOR_SUBSET, _LEAST_LIMITS = 22.0, {ALL: 44.0, SOME: 60.0}
"""The lowest limits. They take three of the wildest values or twelve nulls in a subset, and twice that in all."""
_MARGIN = 2.5
_LEAST_HINT, _LEAST_DOUBT = 5.0, 7.0
_HINT_SHARE, _DOUBT_SHARE = 0.15, 0.4
"""Of a limit's part that comes from history."""
_SOME_SHARE = 0.1
_NOT_SCATTERED = (
    Symptom.NULL,
    Symptom.ZERO,
    Symptom.NEW_CODE,
    Symptom.BROKEN_RULES,
    Symptom.ROUNDED,
    *MODERATE,
)
_BROKEN = 6.0
_NEIGHBOURS = 8
_ROUND_RUN = b"\1" * 8
_APART = 1e7
"""Between the sums of two subsets, so that one pass can take them all."""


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
    hint: bool = False
    """Evidence from the span is still alive at the last row, so that later records may well change its verdicts."""
    doubt: bool = False
    """It is so strong that clean records seldom give it, which is worth a wait."""


QUIET = Screened()


class Sums(NamedTuple):
    """The running sums of one view, with a row for each symptom."""

    view: str
    divider: Divider | None
    sums: Array
    places: Array
    """The row that each column is of."""
    starts: Array
    """The column at which each subset's records start."""


class FieldScreen:
    """Prepared once."""

    def __init__(self, watch: Watch, margin: float, known_codes: Mapping[str, frozenset[str]]) -> None:
        """`known_codes` has the subsets that history had, by view, where that is known."""
        self._watch, self._margin, self._known_codes = watch, _MARGIN * margin, known_codes
        self.symptoms = [*watch.tables.symptoms, Symptom.BROKEN_RULES, Symptom.ROUNDED]
        self._worst = lru_cache(1024)(self._worst_of)
        views = [ALL, *map(view_of, watch.dividers)]
        self._least_hints = np.min([self._hints(self._worst(view, None)) for view in views], axis=0)
        self._can_scatter = np.array([one not in _NOT_SCATTERED for one in self.symptoms])
        self._for = lru_cache(16)(lambda level_bins: watch.tables.at(level_bins).clip(0))

    def evidence(
        self, batch: BatchCells, levels: FieldLevels, rows: range, skipped: Array | None
    ) -> tuple[Array, Array]:
        """The numbers of the symptoms whose evidence could add up to anything, and that evidence by row."""
        cells, level_bins = batch.of(self._watch), round(levels.level / BIN_WIDTH)
        own = without(cells.read(levels, rows)[0], skipped)
        table = self._watch.tables.at(level_bins)
        most = self._for(level_bins) @ np.bincount(own, minlength=CELLS).astype(np.float32)
        numbers = np.flatnonzero(most > self._least_hints[: len(table)])
        evidence = table[numbers].take(own, axis=1)
        more = dict(self._beside_cells(cells, slice(rows.start, rows.stop), own, skipped))
        if not more:
            return numbers, evidence
        return np.append(numbers, [*map(self.symptoms.index, more)]), np.vstack([evidence, *more.values()])

    def _beside_cells(
        self, cells: FieldCells, rows: slice, own: Array, skipped: Array | None
    ) -> Iterator[tuple[Symptom, Array]]:
        """The evidence that a value's cell does not tell."""
        if cells.broken is not None and (broken := cells.broken[rows]).any():
            assert self._watch.fail_share is not None
            counted = ((own != NOTHING) | broken) & (True if skipped is None else ~skipped)
            yield Symptom.BROKEN_RULES, of_broken(broken, self._watch.fail_share) * counted
        if self._watch.can_be_rounded and _ROUND_RUN in cells.is_round[rows].tobytes():
            yield Symptom.ROUNDED, np.where(cells.is_round[rows], 1, -8) * (own < ZERO)

    def sums(self, batch: BatchCells, rows: range, numbers: Array, evidence: Array) -> Iterator[Sums]:
        in_order, first = np.arange(len(rows)), np.zeros(1, np.intp)
        yield Sums(ALL, None, _running(evidence), in_order, first)
        if (can_scatter := self._can_scatter[numbers]).any():
            thinned = if_scattered(evidence, _SOME_SHARE) * can_scatter[:, None]
            yield Sums(SOME, None, _running(thinned), in_order, first)
        evidence = _beside_others(evidence)
        for divider in self._watch.dividers:
            places, starts = batch.by_subset(divider, rows)
            if len(places):
                yield Sums(view_of(divider), divider, _running(evidence.take(places, axis=1), starts), places, starts)

    def screen(
        self, batch: BatchCells, levels: FieldLevels, rows: range, span: range, skipped: Array | None
    ) -> Screened:
        """`span` is the part of `rows` that is to get verdicts. `skipped` rows have a fault that is already traced."""
        if batch.of(self._watch).is_plain:
            return QUIET
        numbers, evidence = self.evidence(batch, levels, rows, skipped)
        first, stop = span.start - rows.start, span.stop - rows.start
        if not len(numbers) or not (speaks := evidence[:, first:stop].max(axis=1) > 0).any():
            return QUIET
        numbers, evidence = numbers[speaks], evidence[speaks]
        alarms, hint, doubt = [], False, False
        for view, divider, sums, places, starts in self.sums(batch, rows, numbers, evidence):
            hints = self._hints(self._worst(view, None))[numbers]
            if (sums.max(axis=1) <= hints).all():
                continue
            if divider:
                # Segments are often rounded differently, as currencies are.
                hints = np.where(numbers == len(self.symptoms) - 1, np.inf, hints)
            peaks = np.maximum.reduceat(sums * (places >= first), starts, axis=1)
            for which, group in np.argwhere(peaks > hints[:, None]).tolist():
                own = slice(starts[group], starts[group + 1] if group + 1 < len(starts) else None)
                groups = batch.groups(divider.column) if divider else None
                subset = groups and groups.digest(groups.by_row.item(rows.start + places[own][0]))
                worst = self._worst(view, subset)[numbers[which]] * self._margin
                limit = max(worst, _LEAST_LIMITS.get(view, _LEAST_FOR_SUBSET))
                is_moderate = self.symptoms[numbers[which]] in MODERATE
                limit *= 1 + is_moderate
                own_sums, own_places = sums[which, own], places[own]
                # Only a stretch that reaches into the span matters now.
                begin, end = own_places.searchsorted([first, stop])
                if begin == end:
                    continue
                fallen = np.flatnonzero(own_sums[end - 1 :] <= 0)
                reach = own_sums[begin : end - 1 + fallen[0] if len(fallen) else None]
                over = np.flatnonzero((reach > limit) & (evidence[which, own_places[begin:][: len(reach)]] > 0))
                if len(over):
                    row = own_places.item(begin + over[0])
                    peak = begin + int(reach.argmax())
                    stretch = own_places[np.flatnonzero(own_sums[:peak] <= 0).max(initial=0) : peak + 1]
                    suspects = stretch[evidence[which, stretch] > 0]
                    alarms.append(Alarm(float(reach.max() / limit), row, self.symptoms[numbers[which]], suspects))
                elif not len(fallen):
                    hint |= own_sums[-1] > max(_LEAST_HINT, _HINT_SHARE * worst)
                    doubt |= own_sums[-1] > max(_LEAST_DOUBT, _DOUBT_SHARE * worst) * (1 + is_moderate)
        return Screened(tuple(sorted(alarms, key=lambda one: (-one.excess, one.row))), bool(hint), bool(doubt))

    def _hints(self, worst: Array) -> Array:
        hints: Array = np.maximum(_LEAST_HINT, _HINT_SHARE * self._margin * worst)
        return hints

    def _worst_of(self, view: str, subset: str | None) -> Array:
        """By symptom. A subset that history did not have may be like any that it had."""
        worst = self._watch.worst(view)
        known = subset is None or subset in self._known_codes.get(view, (subset,))
        found = [worst.usual, *([worst.own.get(subset or "", {})] if known else worst.own.values())]
        return np.array([max(own.get(symptom, 0) for own in found) for symptom in self.symptoms])


def of_broken(broken: Array, fail_share: float) -> Array:
    """Evidence that adds up where more than this share of the records breaks a rule."""
    against = round(_BROKEN * fail_share * 16) / 16
    return np.where(broken, min(_BROKEN - against, _BROKEN / 2), -against)


def _beside_others(evidence: Array) -> Array:
    """As evidence against a subset. A spell of odd values that the records around have too is none."""
    is_odd = evidence > 0
    totals = np.zeros((len(evidence), evidence.shape[1] + 2 * _NEIGHBOURS + 1), np.float32)
    totals[:, _NEIGHBOURS + 1 : -_NEIGHBOURS] = is_odd
    totals.cumsum(axis=1, out=totals)
    others = totals[:, 2 * _NEIGHBOURS + 1 :] - totals[:, : -2 * _NEIGHBOURS - 1] - 1
    weighted: Array = evidence * (1 - is_odd * others / (2 * _NEIGHBOURS))
    return weighted


def _running(evidence: Array, starts: Array | None = None) -> Array:
    after = evidence.cumsum(axis=1, dtype=np.float64)
    before = after - evidence
    if starts is not None and len(starts) > 1:
        apart = np.repeat(np.arange(len(starts)) * _APART, np.diff(starts, append=evidence.shape[1]))
        before -= apart
        after -= apart
    after -= np.minimum.accumulate(before, axis=1)
    return after
