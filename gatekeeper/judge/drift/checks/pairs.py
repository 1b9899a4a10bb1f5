"""Checks of two related fields: how many of a window's records have values that do not go together."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.contract.profile import Baseline, Exclusion, FieldProfile, Line
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.drift.checks.check import around
from gatekeeper.judge.drift.checks.digested import code_digest
from gatekeeper.judge.drift.checks.shares import HOUR_US, ShareCheck
from gatekeeper.judge.windows.measure import Array, FieldSample, FieldValues, WindowSample, sampled_rows
from gatekeeper.judge.windows.survey import FieldWindows, Floor, Suspects, WindowSurvey

AT_USUAL, ELSEWHERE = "usual", "other"
_FEW_CODES = 20
_UNPAIRED = 0
"""The class of a row whose value is in no excluded pair."""


@dataclass
class _Side:
    """One field of a pair, in one window or in several."""

    values: FieldValues
    rows: Array
    """The sampled ones: a line for each window."""
    total: Array | int
    count: Array | int

    @classmethod
    def of(cls, sample: FieldSample) -> "_Side":
        start, end = sample.rows.start, sample.rows.stop
        return cls(sample.source, start + sampled_rows(end - start)[None], sample.total, sample.count)


@dataclass(frozen=True)
class _PairCheck(ShareCheck):
    """A check of two related fields. Either may have changed, so both have it, and they share one reading."""

    first: ColumnSpec
    second: ColumnSpec
    of_first: bool

    @property
    def partner(self) -> str:
        return (self.second if self.of_first else self.first).name

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        key = (self.kind, self.first.name, self.second.name)
        if key not in window.shared:
            first, second = _Side.of(window.of(self.first)), _Side.of(window.of(self.second))
            share = self._shares(first, second, window.length, window.enough).item()
            window.shared[key] = None if math.isnan(share) else share
        found: float | None = window.shared[key]
        return found

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        key = (self.kind, self.first.name, self.second.name)
        if key not in survey.shared:
            both = survey.of(self.first), survey.of(self.second)
            first, second = (_Side(one.values, survey.sampled_rows, one.total, one.count) for one in both)
            survey.shared[key] = self._shares(first, second, survey.batch.window_size, windows.enough)
        return survey.above(survey.shared[key], floor)

    @abstractmethod
    def _shares(self, first: _Side, second: _Side, length: int, enough: int) -> Array:
        """The reading of each window, which has `length` rows. NaN where it has too few values to tell."""


@dataclass(frozen=True)
class OffLine(_PairCheck):
    """Records far from the straight line that related the two fields in history."""

    line: Line
    kind = WindowKind.OFF_LINE

    @cached_property
    def name(self) -> str:
        return f"line with {self.partner}"

    def _shares(self, first: _Side, second: _Side, length: int, enough: int) -> Array:
        slope, intercept, (low, high) = self.line.slope, self.line.intercept, self.line.within
        xs, ys = second.values.floats_by_row[second.rows], first.values.floats_by_row[first.rows]
        # NaN stands for a missing value, and fails every comparison.
        inside = (low <= xs) & (xs <= high) & ~np.isnan(ys)
        compared = inside.sum(1)
        off = (inside & (np.abs(slope * xs + intercept - ys) > self.line.tolerance)).sum(1)
        filled = first.rows.shape[1] * first.count / max(1, length)
        found: Array = off / np.where(compared >= enough, np.maximum(compared, filled / 2), np.nan)
        return found

    def figures(self, sample: FieldSample, baseline: Baseline) -> dict[str, Any]:
        line, y, x = self.line, self.first.name, self.second.name
        return {"y": y, "x": x, "slope": line.slope, "intercept": line.intercept, "tolerance": line.tolerance}


@dataclass(frozen=True)
class UnseenCombinations(_PairCheck):
    """Records with two values that are each common, but never came together in history."""

    exclusion: Exclusion
    profiles: tuple[FieldProfile, FieldProfile]
    kind = WindowKind.UNSEEN_COMBINATIONS

    @cached_property
    def name(self) -> str:
        return f"combinations with {self.partner}"

    @cached_property
    def _pairs(self) -> frozenset[tuple[Any, Any]]:
        """One of many sources, such as a city, may begin to report a measure that it never had."""
        first, second = (one.usual is None and one.kind == "number" and not one.known_codes for one in self.profiles)
        has_sources = max(len(one.known_codes) for one in self.profiles) > _FEW_CODES
        return frozenset(
            pair
            for pair in self.exclusion.pairs
            if not (has_sources and ((first and pair[0] == ELSEWHERE) or (second and pair[1] == ELSEWHERE)))
        )

    def limit(self, worst: float, margin: float) -> float:
        spell = self.exclusion.spell
        return max(super().limit(worst, margin), min(2.1 * spell, (1 + spell) / 2))

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        share = super().read(sample, baseline, window)
        return share and min(1, share)

    @cached_property
    def _classes(self) -> tuple[dict[Any, int], dict[Any, int], Array]:
        """A number for each value that the pairs have of either field, and a table that is true for the pairs."""
        firsts, seconds = (
            {value: number for number, value in enumerate({pair[side] for pair in self._pairs}, _UNPAIRED + 1)}
            for side in (0, 1)
        )
        table = np.zeros((len(firsts) + 1, len(seconds) + 1), bool)
        for first, second in self._pairs:
            table[firsts[first], seconds[second]] = True
        return firsts, seconds, table

    def _shares(self, first: _Side, second: _Side, length: int, enough: int) -> Array:
        firsts, seconds, table = self._classes
        places = _classes(first, self.profiles[0], firsts) * table.shape[1] + _classes(
            second, self.profiles[1], seconds
        )
        count = np.minimum(first.total, second.total)
        found: Array = (
            table.take(places).sum(1) / first.rows.shape[1] * length / np.where(count >= enough, count, np.nan)
        )
        return found

    def figures(self, sample: FieldSample, baseline: Baseline) -> dict[str, Any]:
        return {"partner": self.partner}


def _classes(side: _Side, learned: FieldProfile, known: Mapping[Any, int]) -> Array:
    """Of each sampled row: by its code, by a time's hour, or by whether a measure is at its usual value."""

    def classify(numbers: Array) -> Array:
        tokens: Iterable[Any]
        if learned.known_codes:
            distinct, codes = side.values.distinct
            tokens = map(code_digest, codes) if learned.digests else codes
            places = numbers if learned.kind == "flag" else distinct.searchsorted(numbers)
        elif learned.kind == "instant":
            tokens, places = range(24), numbers // HOUR_US % 24
        else:
            low, high = (1, 0) if learned.usual is None else around(learned.usual)
            tokens, places = (ELSEWHERE, AT_USUAL), (low <= numbers) & (numbers <= high)
        found: Array = np.array([known.get(token, _UNPAIRED) for token in tokens], np.intp).take(places)
        return found

    return side.values.classes_at(side.rows, classify, known.get(None, _UNPAIRED), _UNPAIRED)
