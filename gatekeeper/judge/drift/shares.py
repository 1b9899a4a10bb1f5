"""Checks of how much of a window is null, zero, far from the usual values, or one code."""

from abc import abstractmethod
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gatekeeper.contract.profile import Baseline, Code, Scale
from gatekeeper.findings.figures import first_few, quoted
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.drift.check import BLIND, SLACK, Check
from gatekeeper.judge.drift.samples import FieldSample, WindowSample

_BLIND_FROM = 0.9
_LEAST_ROOM = 0.1


class ShareCheck(Check):
    """Its reading is the share of a window's values that are unusual in some way."""

    @property
    @abstractmethod
    def kind(self) -> WindowKind: ...

    def limit(self, worst: float, margin: float) -> float:
        if worst >= _BLIND_FROM:
            return BLIND
        return min(2 * worst + _LEAST_ROOM * margin, (1 + worst) / 2)

    def finding(self, reading: float, limit: float, sample: WindowSample, baseline: Baseline) -> Finding:
        return self.kind.finding(sample.column.name, share=reading, limit=limit, **self.figures(sample, baseline))

    def figures(self, sample: WindowSample, baseline: Baseline) -> dict[str, Any]:
        """What its finding needs besides the share and the limit."""
        return {}


class Nulls(ShareCheck):
    name = guards = "nulls"
    kind = WindowKind.NULLS
    by_mix = True

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        return sample.nulls / sample.total if sample.total >= sample.enough else None


class Zeros(ShareCheck):
    name = guards = "zeros"
    kind = WindowKind.ZEROS
    by_mix = True

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        return sample.share(sample.count - len(sample.nonzero))


class Empty(ShareCheck):
    name = guards = "empty text"
    kind = WindowKind.EMPTY_TEXT

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        return sample.share(sample.empty)


def _of_nonzero(count: int, sample: WindowSample) -> float:
    """A field that is mostly zero is judged by its other values, unless they are only a handful."""
    return count / max(len(sample.nonzero), 2 * sample.enough)


@dataclass(frozen=True)
class Sign(ShareCheck):
    """Of the rarer sign. That all values have the commoner one is only a quiet spell."""

    negative: bool
    guards = "sign"

    @property
    def name(self) -> str:
        return "negative" if self.negative else "positive"

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        below = bisect_left(sample.nonzero, 0)
        return _of_nonzero(below if self.negative else len(sample.nonzero) - below, sample)

    def limit(self, worst: float, margin: float) -> float:
        return BLIND if worst > 0.6 else super().limit(worst, margin)

    @property
    def kind(self) -> WindowKind:
        return WindowKind.NEGATIVE_VALUES if self.negative else WindowKind.POSITIVE_VALUES


@dataclass(frozen=True)
class Far(ShareCheck):
    """Values well beyond all that history and the accepted windows have had."""

    scale: Scale
    name = guards = "range"
    kind = WindowKind.FAR_VALUES

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        low, high = self.fence(baseline)
        values = sample.nonzero
        return _of_nonzero(bisect_left(values, low) + len(values) - bisect_right(values, high), sample)

    def fence(self, baseline: Baseline) -> tuple[float, float]:
        scale = self.scale
        low, high = baseline.reach or (scale.low, scale.high)
        if scale.by_ratio:
            return -high * 2, high * 2
        below, above = max(scale.levels[1] - low, scale.span / 3), max(high - scale.levels[1], scale.span / 3)
        return low - below - SLACK * abs(low), high + above + SLACK * abs(high)

    def figures(self, sample: WindowSample, baseline: Baseline) -> dict[str, Any]:
        low, high = self.fence(baseline)
        return {"magnitude": high} if self.scale.by_ratio else {"low": low, "high": high}

    def granted(self, reading: float) -> float:
        return 0


@dataclass(frozen=True)
class Tiny(ShareCheck):
    scale: Scale
    name = guards = "tiny values"
    kind = WindowKind.TINY_VALUES

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        bound = self._bound(baseline)
        return _of_nonzero(bisect_left(sample.nonzero, bound) - bisect_right(sample.nonzero, -bound), sample)

    def _bound(self, baseline: Baseline) -> float:
        lately = baseline.recent[-1][0] if baseline.recent else 0
        return (lately if 0 < lately < self.scale.small else self.scale.small) / 5

    def figures(self, sample: WindowSample, baseline: Baseline) -> dict[str, Any]:
        return {"magnitude": self._bound(baseline)}


@dataclass(frozen=True)
class OffCalendar(ShareCheck):
    low: float
    high: float
    name = "domain"
    guards = "range"
    kind = WindowKind.OFF_CALENDAR

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        values = sample.ordered
        return sample.share(bisect_left(values, self.low) + len(values) - bisect_right(values, self.high))

    def figures(self, sample: WindowSample, baseline: Baseline) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}


@dataclass(frozen=True)
class NewCodes(ShareCheck):
    codes: tuple[Code, ...]
    discreet: bool = False
    name = guards = "new codes"
    kind = WindowKind.NEW_CODES

    @cached_property
    def _known(self) -> frozenset[Code]:
        return frozenset(self.codes)

    def unknown(self, sample: WindowSample, baseline: Baseline) -> list[Code]:
        """Commonest first."""
        new = sample.counts.keys() - self._known
        return sorted(new.difference(baseline.codes), key=lambda code: (-sample.counts[code], code)) if new else []

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        return sample.share(sum(map(sample.counts.__getitem__, self.unknown(sample, baseline))))

    def figures(self, sample: WindowSample, baseline: Baseline) -> dict[str, Any]:
        unknown = self.unknown(sample, baseline)
        if self.discreet:
            return {"count": len(unknown)}
        codes, more = first_few(unknown, 3)
        return {"codes": [*map(quoted, codes)], "more": more}


@dataclass(frozen=True)
class CodeShare(ShareCheck):
    code: Code
    guards = "code shares"
    kind = WindowKind.CODE_SHARE
    by_mix = True

    @cached_property
    def name(self) -> str:
        return f"share of {self.code!r}"

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        return sample.share(sample.counts.get(self.code, 0))

    def figures(self, sample: WindowSample, baseline: Baseline) -> dict[str, Any]:
        return {"code": quoted(self.code)}


@dataclass(frozen=True)
class CodesSwapped(ShareCheck):
    """A burst raises one code at the cost of all others. A swap moves two, each to the other's share."""

    usual: tuple[tuple[Code, float], ...]
    name = guards = "swapped codes"
    kind = WindowKind.CODES_SWAPPED
    by_mix = True

    def swap(self, sample: WindowSample) -> tuple[float, Code, Code]:
        """The share of the window that the likeliest swap explains, less the share that it leaves unexplained."""
        total, counts = sample.count, sample.counts
        moves = [counts.get(code, 0) / total - share for code, share in self.usual]
        lost, gained = moves.index(min(moves)), moves.index(max(moves))
        between = self.usual[lost][1] - self.usual[gained][1]
        before = sum(map(abs, moves)) / 2
        after = before + (abs(moves[lost] + between) + abs(moves[gained] - between) + moves[lost] - moves[gained]) / 2
        return max(0, before - 2 * after), self.usual[lost][0], self.usual[gained][0]

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        return self.swap(sample)[0] if sample.count >= sample.enough else None

    def figures(self, sample: WindowSample, baseline: Baseline) -> dict[str, Any]:
        _, lost, gained = self.swap(sample)
        return {"gained": quoted(gained), "lost": quoted(lost)}
