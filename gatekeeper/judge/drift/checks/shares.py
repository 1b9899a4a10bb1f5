"""Checks of how much of a window is unusual: a field's values, or their time of day."""

from abc import abstractmethod
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from operator import sub
from typing import Any

import numpy as np

from gatekeeper.contract.profile import Baseline, Code, Scale
from gatekeeper.findings.figures import Figure, Withheld, first_few, quoted
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.drift.checks.check import NO_BASELINE, SLACK, UNREACHABLE, Check
from gatekeeper.judge.drift.checks.digested import code_digest, with_digests
from gatekeeper.judge.windows.measure import ABSENT, Array, FieldSample, FieldValues, WindowSample
from gatekeeper.judge.windows.survey import FieldWindows, Floor, Suspects, WindowSurvey

_UNREACHABLE_FROM = 0.9
_LEAST_ROOM = 0.1
HOUR_US = 3_600_000_000
_QUARTER_MS = 900_000
_ZONES = range(2, 26 * 4 + 1)
"""In quarters of an hour, how far apart two time zones can be."""
_TOLERANCE_MS = 60_000
_LAG_SAMPLES = 40
_ROUNDING = 1e-9
"""More than two ways to add up shares can differ by."""


class ShareCheck(Check):
    """Its reading is the share of a window's values that are unusual in some way."""

    @property
    @abstractmethod
    def kind(self) -> WindowKind: ...

    def limit(self, worst: float, margin: float) -> float:
        return UNREACHABLE if worst >= _UNREACHABLE_FROM else min(2 * worst + _LEAST_ROOM * margin, (1 + worst) / 2)

    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        return self.kind.finding(sample.column.name, share=reading, limit=limit, **self.figures(sample, baseline))

    def figures(self, sample: FieldSample, baseline: Baseline) -> dict[str, Any]:
        """What its finding needs besides the share and the limit."""
        return {}


def _by_share(marks: Array, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
    """The suspects of a check that reads the share of the marked ones among the present values."""
    if np.count_nonzero(marks) / max(windows.fewest, 1) <= survey.lowest(floor):
        return ()
    return survey.above(windows.shares(marks), floor)


class Nulls(ShareCheck):
    name = "nulls"
    kind = WindowKind.NULLS
    depends_on_mix = True

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return sample.nulls / sample.total if sample.total >= sample.enough else None

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        return () if windows.values.filled is None else survey.above(windows.null_shares, floor)


class Zeros(ShareCheck):
    name = "zeros"
    kind = WindowKind.ZEROS
    depends_on_mix = True

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return sample.share(sample.count - len(sample.nonzero))

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        return _by_share(windows.values.is_zero, windows, survey, floor)


class EmptyText(ShareCheck):
    name = "empty text"
    kind = WindowKind.EMPTY_TEXT

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return sample.share(sample.empty)

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        return _by_share(windows.values.is_empty, windows, survey, floor)


def _of_nonzero(count: int, sample: FieldSample) -> float:
    """A field that is mostly zero is judged by its other values, unless they are only a handful."""
    return count / max(len(sample.nonzero), 2 * sample.enough)


def _by_share_of_nonzero(marks: Array, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
    fewest = max(windows.fewest - windows.values.zeros, 2 * windows.enough)
    if np.count_nonzero(marks) / fewest <= survey.lowest(floor):
        return ()
    return survey.above(windows.how_many(marks) / np.maximum(windows.nonzero, 2 * windows.enough), floor)


@dataclass(frozen=True)
class Sign(ShareCheck):
    """The share of the rarer sign. It is no fault if all values have the commoner one."""

    negative: bool
    label = "sign"

    @property
    def name(self) -> str:
        return "negative" if self.negative else "positive"

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        numbers = sample.numbers
        return int(np.count_nonzero(self._is_rarer(numbers))) / max(int(np.count_nonzero(numbers)), 2 * sample.enough)

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        return _by_share_of_nonzero(self._is_rarer(windows.values.numbers), windows, survey, floor)

    def _is_rarer(self, numbers: Array) -> Array:
        return numbers < 0 if self.negative else numbers > 0

    def limit(self, worst: float, margin: float) -> float:
        return UNREACHABLE if worst > 0.6 else super().limit(worst, margin)

    @property
    def kind(self) -> WindowKind:
        return WindowKind.NEGATIVE_VALUES if self.negative else WindowKind.POSITIVE_VALUES


class Stirring(ShareCheck):
    """Values in a number that history had too few of to know their size: it was nearly always zero or null.

    Snow starts to fall and a discount starts to be given, so nothing says that they are wrong.
    """

    name = "above zero"
    label = "values above zero"
    kind = WindowKind.POSITIVE_VALUES
    depends_on_mix = only_warns = True

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        if sample.total < sample.enough:
            return None
        return (sample.count - bisect_right(sample.ordered, 0)) / sample.total

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        return survey.above(windows.how_many(windows.values.numbers > 0) / np.maximum(windows.total, 1), floor)


@dataclass(frozen=True)
class FarValues(ShareCheck):
    """Values well beyond all that history and the accepted windows have had."""

    scale: Scale
    name = "range"
    kind = WindowKind.FAR_VALUES

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        low, high = self.fence(baseline)
        values = sample.nonzero
        return _of_nonzero(bisect_left(values, low) + len(values) - bisect_right(values, high), sample)

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        """This holds only for a baseline without a `reach`."""
        numbers, (low, high) = windows.values.numbers, self.fence(NO_BASELINE)
        return _by_share_of_nonzero((numbers < low) | (numbers > high), windows, survey, floor)

    def fence(self, baseline: Baseline) -> tuple[float, float]:
        """The lowest and the highest value that is not far."""
        scale = self.scale
        low, high = baseline.reach or (scale.low, scale.high)
        if scale.by_ratio:
            return -high * 2, high * 2
        below, above = max(scale.levels[1] - low, scale.span / 3), max(high - scale.levels[1], scale.span / 3)
        return low - below - SLACK * abs(low), high + above + SLACK * abs(high)

    def figures(self, sample: FieldSample, baseline: Baseline) -> dict[str, Any]:
        low, high = self.fence(baseline)
        return {"magnitude": high} if self.scale.by_ratio else {"low": low, "high": high}

    def granted(self, reading: float) -> float:
        return 0


@dataclass(frozen=True)
class TinyValues(ShareCheck):
    """Values much nearer to zero than the smallest usual ones, as after a division."""

    scale: Scale
    name = "tiny values"
    kind = WindowKind.TINY_VALUES

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        bound = self._bound(baseline)
        return _of_nonzero(bisect_left(sample.nonzero, bound) - bisect_right(sample.nonzero, -bound), sample)

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        numbers, highest = windows.values.numbers, self._bound(NO_BASELINE)
        if not np.count_nonzero(is_low := numbers <= highest):
            return ()
        return _by_share_of_nonzero(is_low & (numbers >= -highest) & ~windows.values.is_zero, windows, survey, floor)

    def _bound(self, baseline: Baseline) -> float:
        lately = baseline.recent[-1][0] if baseline.recent else 0
        return (lately if 0 < lately < self.scale.small else self.scale.small) / 5

    def figures(self, sample: FieldSample, baseline: Baseline) -> dict[str, Any]:
        return {"magnitude": self._bound(baseline)}


@dataclass(frozen=True)
class OffCalendar(ShareCheck):
    """A part of a date or a time with a value that it cannot have, such as month 13."""

    low: float
    high: float
    name = "domain"
    label = "range"
    kind = WindowKind.OFF_CALENDAR

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return sample.share(int(np.count_nonzero(self._is_off(sample.numbers))))

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        return _by_share(self._is_off(windows.values.numbers), windows, survey, floor)

    def _is_off(self, numbers: Array) -> Array:
        return (numbers < self.low) | (numbers > self.high)

    def figures(self, sample: FieldSample, baseline: Baseline) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}


@dataclass(frozen=True, kw_only=True)
class _CodeCheck(ShareCheck):
    digested: bool = False
    """It has digests for codes, and quotes neither."""

    def counts(self, sample: FieldSample) -> dict[Code, int]:
        return (with_digests(sample) if self.digested else sample).counts

    def codes_in(self, values: FieldValues) -> list[Code]:
        """Its `distinct` ones."""
        return [*map(code_digest, values.distinct[1])] if self.digested else values.distinct[1]

    def shares(self, code: Code, windows: FieldWindows) -> Array:
        own = [place for place, found in enumerate(self.codes_in(windows.values)) if found == code]
        return windows.shares_of(own)

    def quoted(self, code: Code) -> Figure:
        return Withheld.MAYBE_SENSITIVE if self.digested else quoted(code)


@dataclass(frozen=True)
class NewCodes(_CodeCheck):
    codes: tuple[Code, ...]
    hide_values: bool = False
    name = "new codes"
    kind = WindowKind.NEW_CODES

    @cached_property
    def _known(self) -> frozenset[Code]:
        return frozenset(self.codes)

    def unknown(self, sample: FieldSample, baseline: Baseline) -> list[Code]:
        """Commonest first."""
        counts = self.counts(sample)
        new = counts.keys() - self._known
        return sorted(new.difference(baseline.codes), key=lambda code: (-counts[code], code)) if new else []

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return sample.share(sum(map(self.counts(sample).__getitem__, self.unknown(sample, baseline))))

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        new = [place for place, code in enumerate(self.codes_in(windows.values)) if code not in self._known]
        return survey.above(windows.shares_of(new), floor) if new else ()

    def figures(self, sample: FieldSample, baseline: Baseline) -> dict[str, Any]:
        unknown = self.unknown(sample, baseline)
        if self.hide_values or self.digested:
            return {"count": len(unknown)}
        codes, more = first_few(unknown, 3)
        return {"codes": [*map(quoted, codes)], "more": more}


class NewFlag(NewCodes):
    """The other value of a flag that history had only one of."""

    name = "new flag"
    label = "its other value"
    only_warns = True


@dataclass(frozen=True)
class CodeShare(_CodeCheck):
    code: Code
    label = "code shares"
    kind = WindowKind.CODE_SHARE
    depends_on_mix = True

    @cached_property
    def name(self) -> str:
        return f"share of {self.code!r}"

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return sample.share(self.counts(sample).get(self.code, 0))

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        return survey.above(self.shares(self.code, windows), floor)

    def figures(self, sample: FieldSample, baseline: Baseline) -> dict[str, Any]:
        return {"code": self.quoted(self.code)}


@dataclass(frozen=True)
class CodesSwapped(_CodeCheck):
    """A burst raises one code at the cost of all others. A swap moves two, each to the other's share."""

    usual: tuple[tuple[Code, float], ...]
    name = "swapped codes"
    kind = WindowKind.CODES_SWAPPED
    depends_on_mix = True

    def swap(self, sample: FieldSample) -> tuple[float, Code, Code]:
        """The share of the window that the likeliest swap explains, less the share that it leaves unexplained."""
        total, counts = sample.count, self.counts(sample)
        moves = [counts.get(code, 0) / total - share for code, share in self.usual]
        lost, gained = moves.index(min(moves)), moves.index(max(moves))
        between = self.usual[lost][1] - self.usual[gained][1]
        before = sum(map(abs, moves)) / 2
        after = before + (abs(moves[lost] + between) + abs(moves[gained] - between) + moves[lost] - moves[gained]) / 2
        return max(0, before - 2 * after), self.usual[lost][0], self.usual[gained][0]

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return self.swap(sample)[0] if sample.count >= sample.enough else None

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        usual = np.array([share for _, share in self.usual])
        moves = np.array([self.shares(code, windows) for code, _ in self.usual]).T - usual
        least, most, between = moves.min(1), moves.max(1), usual[moves.argmin(1)] - usual[moves.argmax(1)]
        before = abs(moves).sum(1) / 2
        after = before + (abs(least + between) + abs(most - between) + least - most) / 2
        return survey.above(before - 2 * after + _ROUNDING, floor)

    def figures(self, sample: FieldSample, baseline: Baseline) -> dict[str, Any]:
        _, lost, gained = self.swap(sample)
        return {"gained": self.quoted(gained), "lost": self.quoted(lost)}


def _lags_ms(sample: FieldSample, window: WindowSample) -> list[int]:
    """From the instant to the Kafka timestamp, for records spread over the window."""
    if (found := window.shared.get(sample)) is None:
        # An odd stride meets each of two, four or eight producers that take turns.
        stride = window.length // _LAG_SAMPLES | 1
        sent_ms = window.sent_ms[::stride].tolist()
        if sample.count == window.length and min(sent_ms) >= 0:
            found = [*map(sub, sent_ms, (sample.numbers[::stride] // 1000).tolist())]
        else:
            found = [
                sent - instant_us // 1000
                for instant_us, sent in zip(sample.at(np.arange(0, window.length, stride)), sent_ms, strict=True)
                if sent >= 0 and instant_us is not None and instant_us is not ABSENT
            ]
        window.shared[sample] = found
    return found


def steady_lag_ms(sample: FieldSample, window: WindowSample) -> int | None:
    """None where records are late by such different times that a shift could not be told from a backlog."""
    lags = sorted(_lags_ms(sample, window))
    if len(lags) < sample.enough:
        return None
    low, middle, high = (lags[len(lags) * quarter // 4] for quarter in (1, 2, 3))
    return middle if high - low <= _TOLERANCE_MS else None


class ZoneShift(ShareCheck):
    """The Kafka timestamp is a second clock. A delay takes any length, but a wrong zone is off by a round one."""

    name = "time zone"
    kind = WindowKind.ZONE_SHIFT
    compares_windows = True

    def shift(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> tuple[int, float] | None:
        """The commonest round shift, in milliseconds ahead, and its share."""
        if baseline.lag_ms is None or len(lags := _lags_ms(sample, window)) < sample.enough:
            return None
        if baseline.lag_ms - _QUARTER_MS <= min(lags) and max(lags) <= baseline.lag_ms + _QUARTER_MS:
            return 0, 0
        moves = [baseline.lag_ms - lag for lag in lags if abs(baseline.lag_ms - lag) > _QUARTER_MS]
        nearest = [(round(move / _QUARTER_MS), move) for move in moves]
        shifts = Counter(q for q, move in nearest if abs(q) in _ZONES and abs(move - q * _QUARTER_MS) <= _TOLERANCE_MS)
        if not shifts:
            return 0, 0
        quarters, count = shifts.most_common(1)[0]
        # Records that come out of a backlog are late by many lengths, of which some are round by chance.
        return quarters * _QUARTER_MS, count / len(lags) if count > 0.75 * len(moves) else 0

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        shift = self.shift(sample, baseline, window)
        return shift and shift[1]


@dataclass(frozen=True)
class OddHours(ShareCheck):
    """Times at hours of the day that history never had, in a stream that rests at night."""

    hours: frozenset[int]
    name = "hours of the day"
    kind = WindowKind.ODD_HOURS

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        by_hour = np.bincount(sample.numbers // HOUR_US % 24).tolist()
        return sample.share(sum(count for hour, count in enumerate(by_hour) if hour not in self.hours))

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        is_odd = np.array([hour not in self.hours for hour in range(24)])
        return _by_share(is_odd[windows.values.numbers // HOUR_US % 24], windows, survey, floor)
