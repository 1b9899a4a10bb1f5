"""Checks of two fields that belong together. Either may be the one that changed."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.contract.profile import Baseline, Exclusion, FieldProfile, Line
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.drift.check import around
from gatekeeper.judge.drift.clocks import HOUR_US
from gatekeeper.judge.drift.field_values import ABSENT
from gatekeeper.judge.drift.samples import FieldSample, WindowSample, probes
from gatekeeper.judge.drift.shares import ShareCheck

AT_USUAL, ELSEWHERE = "usual", "other"


def has_tokens(learned: FieldProfile) -> bool:
    return bool(learned.codes) or learned.kind in ("instant", "number")


def tokens(sample: WindowSample, learned: FieldProfile) -> list[Any]:
    """A few classes of value for the rows probed: a code, a time's hour, or whether a measure is null or piled up."""
    rows = sample.at(probes(sample.rows))
    if learned.codes:
        return rows
    if learned.kind == "instant":
        return [us if us is None or us is ABSENT else us // HOUR_US % 24 for us in rows]
    low, high = (1, 0) if learned.usual is None else around(learned.usual)
    return [
        value if value is None or value is ABSENT else AT_USUAL if low <= value <= high else ELSEWHERE for value in rows
    ]


@dataclass(frozen=True)
class _Pair(ShareCheck):
    """Both fields have the check, and the second to ask gets the first one's reading."""

    first: ColumnSpec
    second: ColumnSpec
    of_first: bool

    @property
    def partner(self) -> str:
        return (self.second if self.of_first else self.first).name

    @property
    def label(self) -> str:
        return self.name

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        key = (self.guards, self.first.name, self.second.name)
        if key not in window.shared:
            window.shared[key] = self._share(window.of(self.first), window.of(self.second))
        return window.shared[key]

    @abstractmethod
    def _share(self, first: WindowSample, second: WindowSample) -> float | None: ...


@dataclass(frozen=True)
class OffLine(_Pair):
    line: Line
    guards = "related fields"
    kind = WindowKind.OFF_LINE

    @cached_property
    def name(self) -> str:
        return f"line with {self.partner}"

    def _share(self, first: WindowSample, second: WindowSample) -> float | None:
        slope, intercept, (low, high) = self.line.slope, self.line.intercept, self.line.within
        rows = probes(first.rows)
        xs, ys = second.floats_at(rows), first.floats_at(rows)
        # NaN stands for a missing value, and fails every comparison.
        inside = (low <= xs) & (xs <= high) & ~np.isnan(ys)
        compared = np.count_nonzero(inside)
        off = np.count_nonzero(inside & (np.abs(slope * xs + intercept - ys) > self.line.tolerance))
        filled = len(rows) * first.count / max(1, first.rows)
        return int(off) / max(int(compared), filled / 2) if compared >= first.enough else None

    def figures(self, sample: WindowSample, baseline: Baseline) -> dict[str, Any]:
        line = self.line
        fields = {"y": self.first.name, "x": self.second.name}
        return fields | {"slope": line.slope, "intercept": line.intercept, "tolerance": line.tolerance}


@dataclass(frozen=True)
class Excluded(_Pair):
    exclusion: Exclusion
    profiles: tuple[FieldProfile, FieldProfile]
    guards = "combinations"
    kind = WindowKind.UNSEEN_COMBINATIONS

    @cached_property
    def name(self) -> str:
        return f"combinations with {self.partner}"

    @cached_property
    def _pairs(self) -> frozenset[tuple[Any, Any]]:
        return frozenset(self.exclusion.pairs)

    def limit(self, worst: float, margin: float) -> float:
        spell = self.exclusion.spell
        return max(super().limit(worst, margin), min(2.1 * spell, (1 + spell) / 2))

    def _share(self, first: WindowSample, second: WindowSample) -> float | None:
        count = min(first.total, second.total)
        if count < first.enough:
            return None
        firsts, seconds = tokens(first, self.profiles[0]), tokens(second, self.profiles[1])
        found = sum(map(self._pairs.__contains__, zip(firsts, seconds, strict=True)))
        return min(1, found / len(firsts) * first.rows / count)

    def figures(self, sample: WindowSample, baseline: Baseline) -> dict[str, Any]:
        return {"partner": self.partner}
