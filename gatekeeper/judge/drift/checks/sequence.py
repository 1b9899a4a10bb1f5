"""Checks that follow a field through time: how far it moves, and how long it stands still.

A move is measured from the last accepted windows, which lets these checks follow seasons and growth.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gatekeeper.contract.profile import Baseline, Levels, Scale
from gatekeeper.findings.figures import Figure, Withheld
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.drift.checks.check import MUTED, SLACK, UNREACHABLE, Check, around
from gatekeeper.judge.drift.checks.digested import code_digest
from gatekeeper.judge.guesses import quotable
from gatekeeper.judge.windows.measure import Array, FieldSample, FieldValues, WindowSample, quantile
from gatekeeper.judge.windows.survey import FieldWindows, Floor, Suspects, WindowSurvey, chosen, touching
from gatekeeper.wording import show

RECENT_WINDOWS = 3
_TINY = 1e-300
_LEAST_RUN_LIMIT = 30
_LEAST_STRIDE = 5
"""Shorter runs than ten are not looked for: three times that is the least limit."""


def usual_levels(baseline: Baseline) -> Levels | None:
    """The median of each level over the recent windows; of two, the later."""
    return _usual(baseline.recent)


@lru_cache(4096)
def _usual(recent: tuple[Levels, ...]) -> Levels | None:
    if len(recent) < RECENT_WINDOWS:
        return recent[-1] if recent else None
    low, middle, high = map(sorted, zip(*recent[-RECENT_WINDOWS:], strict=True))
    return low[1], middle[1], high[1]


def _log(value: float) -> float:
    return math.log(abs(value) or _TINY)


def _sum_of_logs(levels: Levels) -> float:
    low, middle, high = levels
    return math.log(abs(low) or _TINY) + math.log(abs(middle) or _TINY) + math.log(abs(high) or _TINY)


def _unit(scale: Scale, level: float) -> float:
    """What a difference is measured in. A measure that has outgrown its history moves by more, in proportion."""
    return scale.span * max(1, abs(level) / max(abs(scale.low), abs(scale.high), scale.span))


def distance(scale: Scale, now: Levels, before: Levels) -> float:
    if scale.by_ratio:
        return abs(_sum_of_logs(now) - _sum_of_logs(before)) / 3
    moved = abs(sum(now) - sum(before)) / 3 - SLACK * abs(before[1])
    return max(0, moved) / _unit(scale, before[1])


def off_profile(scale: Scale, baseline: Baseline, median: float) -> float:
    """The distance to the range of medians that history had, or that was accepted in its place."""
    low, high = baseline.medians or scale.medians
    nearest = min(max(median, low), high)
    return distance(scale, (median, median, median), (nearest, nearest, nearest))


def _spread(levels: Levels) -> float:
    return max(levels[2] - levels[0], SLACK * abs(levels[1]))


def _levels_finding(kind: WindowKind, sample: FieldSample, baseline: Baseline) -> Finding:
    now, usual = sample.levels, usual_levels(baseline)
    assert now
    assert usual
    found = kind.finding(sample.column.name, p10=now[0], median=now[1], p90=now[2])
    return found.with_figures(usual_p10=usual[0], usual_median=usual[1], usual_p90=usual[2])


@dataclass(frozen=True)
class Step(Check):
    """How far the window's levels are from those of the last windows that passed."""

    scale: Scale
    name = "step"
    label = "steps"
    compares_windows = True

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        before = usual_levels(baseline)
        return distance(self.scale, sample.levels, before) if sample.levels and before else None

    def limit(self, worst: float, margin: float) -> float:
        return max(1.5 * worst, math.log(1.25) if self.scale.by_ratio else 0.25) * margin

    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        return _levels_finding(WindowKind.STEP, sample, baseline)


class LostSpread(Check):
    """Near zero, dividing hardly moves the level, but the spread collapses."""

    name = "spread"
    compares_windows = depends_on_mix = True

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        now, before = sample.levels, usual_levels(baseline)
        return max(0, _log(_spread(before)) - _log(_spread(now))) if now and before else None

    def limit(self, worst: float, margin: float) -> float:
        return max(worst + math.log(3), math.log(6)) + math.log(margin)

    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        return _levels_finding(WindowKind.LOST_SPREAD, sample, baseline)


@dataclass(frozen=True)
class TailSide(Check):
    """Where both signs are usual, a flip hardly moves the level, but the long tail changes sides."""

    upwards: bool
    name = "lean"
    label = "sign"

    def _tails(self, sample: FieldSample) -> tuple[float, float, float]:
        return quantile(sample.nonzero, 0.03), quantile(sample.nonzero, 0.5), quantile(sample.nonzero, 0.97)

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        if len(sample.nonzero) < 2 * sample.enough:
            return None
        low, middle, high = self._tails(sample)
        if not low < middle < high:
            return None
        return max(0, (_log(middle - low) - _log(high - middle)) * (1 if self.upwards else -1))

    def limit(self, worst: float, margin: float) -> float:
        return worst + math.log(1.75) * margin

    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        low, middle, high = self._tails(sample)
        return WindowKind.TAIL_SIDE.finding(
            sample.column.name, low=low, median=middle, high=high, above=self.upwards, below=not self.upwards
        )


@dataclass(frozen=True)
class Jump(Check):
    """A smooth measure moves far in a window but little between records, so a fault shows where it starts."""

    scale: Scale
    name = "jump"
    label = "jumps"
    compares_windows = True

    def _moves(self, points: Array) -> Array:
        """From each point to the next, with its sign."""
        if self.scale.by_ratio:
            logs: Array = np.log(np.maximum(np.abs(points), _TINY))
            return logs[1:] - logs[:-1]
        unit = _unit(self.scale, min(points.item(0), points.item(-1), key=abs)) if len(points) else 1
        moves: Array = (points[1:] - points[:-1]) / unit
        return moves

    def _points(self, sample: FieldSample, baseline: Baseline, adjoining: bool) -> Array:
        # After a held window, a jump at the boundary is the repair.
        return _after_edge(sample, baseline) if adjoining and not baseline.held else sample.blocks

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        points = self._points(sample, baseline, window.full)
        if len(points) < 2:
            return None
        first = points.item(0)
        slack = 0 if self.scale.by_ratio else SLACK * abs(first) / _unit(self.scale, first)
        return max(0, float(np.abs(self._moves(points)).max()) - slack)

    def _largest(self, sample: FieldSample, baseline: Baseline) -> tuple[float, float] | None:
        """From and to where the window's largest jump leads."""
        points = self._points(sample, baseline, True)
        if len(points) < 2:
            return None
        at = int(np.abs(self._moves(points)).argmax())
        return points.item(at), points.item(at + 1)

    def lasting(self, sample: FieldSample, baseline: Baseline) -> float:
        """The window's largest jump, unless it came back."""
        moves: list[float] = self._moves(self._points(sample, baseline, True)).tolist()
        largest = max(moves, key=abs, default=0)
        return 0 if any(move * largest < 0 and abs(move) > abs(largest) / 2 for move in moves) else largest

    def comes_back(self, sample: FieldSample, baseline: Baseline) -> bool:
        """Whether the window's largest jump leads from outside the profile's medians most of the way to them."""
        jump = self._largest(sample, baseline)
        if jump is None:
            return False
        return off_profile(self.scale, baseline, jump[1]) < off_profile(self.scale, baseline, jump[0]) / 2

    def undone(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> bool:
        """Whether the window takes back the jump that began the hold."""
        points = _after_edge(sample, baseline) if window.full else sample.blocks
        return bool((self._moves(points) / baseline.jump < -0.4).any())

    def limit(self, worst: float, margin: float) -> float:
        if worst > (math.log(2) if self.scale.by_ratio else 0.5):
            return UNREACHABLE
        return max(1.75 * worst, math.log(1.25) if self.scale.by_ratio else 0.25) * margin

    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        jump = self._largest(sample, baseline)
        assert jump
        return WindowKind.JUMP.finding(sample.column.name, before=jump[0], after=jump[1], times=reading / limit)


def _after_edge(sample: FieldSample, baseline: Baseline) -> Array:
    """The window's blocks, after the last one of the window before."""
    return sample.blocks if baseline.edge is None else np.concatenate(((baseline.edge,), sample.blocks))


def near_profile(scale: Scale, baseline: Baseline, median: float) -> bool:
    low, high = baseline.medians or scale.medians
    if scale.by_ratio:
        return low / 1.25 <= median <= high * 1.25
    room = scale.span / 4 + SLACK * max(abs(low), abs(high))
    return low - room <= median <= high + room


def _long_runs(marks: bytes, least: int, beyond: int) -> Iterator[tuple[int, int]]:
    """The start and length of the runs that have at least so many values.

    A run is a stretch of ones in `marks`. Its length in values is `beyond` more than the number of ones.
    """
    wanted, end = b"\1" * (least - beyond), 0
    while (start := marks.find(wanted, end)) >= 0:
        end = marks.find(0, start)
        end = len(marks) if end < 0 else end
        yield start, end - start + beyond


def _runs(marks: bytes, stride: int, beyond: int) -> Iterator[tuple[int, int]]:
    """Those that cover two multiples of `stride`, as all do that are twice as long."""
    return (run for run in _long_runs(marks, stride + 1, beyond) if -run[0] % stride + stride < run[1])


def _with_long_runs(marks: bytes, beyond: int, bounds: Array, fewest: int, floor: float) -> Suspects:
    """The windows that have part of a run above the floor, or so few values that a shorter one may fill them."""
    least = max(_LEAST_STRIDE, int(min(floor, len(marks) + 1))) + 1
    runs = [*_long_runs(marks, least, beyond)]
    found = touching(runs, bounds) if runs else set()
    return found.union(chosen(bounds[1] - bounds[0] < least)) if fewest < least else found


def _with_carried(length: int, of: int, carried: int, full: bool) -> int:
    """A run that fills its window goes on from the one before. An early window overlaps that one."""
    return length if length < of else length + carried if full else max(length, carried)


class _RunCheck(Check):
    depends_on_mix = True

    def limit(self, worst: float, margin: float) -> float:
        return UNREACHABLE if worst >= MUTED else max(3 * worst, _LEAST_RUN_LIMIT) * margin

    def granted(self, reading: float) -> float:
        return MUTED


@dataclass(frozen=True)
class Run(_RunCheck):
    """The longest run of one value.

    Runs of the `usual` value, such as no rain, are a check of their own (`of_usual`), or they would hide all others.
    """

    usual: Any
    of_usual: bool
    least: float = 0
    """Shorter runs than this are of no interest, which lets most values go unread."""
    hide_values: bool = False
    digested: bool = False
    """`usual` is a digest, and no value is quoted."""

    @property
    def name(self) -> str:
        # A release that knows no digests cannot tell the usual code, and would hold its runs to the limit of `run`.
        return "usual run" if self.of_usual else "unusual run" if self.digested else "run"

    @property
    def label(self) -> str:
        usual = "its commonest code" if self.digested else show(self.usual)
        return f"stuck at {usual}" if self.of_usual else "stuck values"

    def _longest(self, sample: FieldSample, carried: int, full: bool) -> tuple[int, Any]:
        stride = max(_LEAST_STRIDE, int(min(self.least, sample.count) / 2))
        longest, repeated = 0, None
        for start, length in _runs(sample.repeats, stride, beyond=1):
            if length > longest and self._is_usual(value := sample.value(start)) == self.of_usual:
                longest, repeated = length, value
        return _with_carried(longest, sample.count, carried, full) if longest else 0, repeated

    def limit(self, worst: float, margin: float) -> float:
        # A field that repeats itself at all does so in spells of very different lengths.
        repeats = worst or self.usual is not None
        return super().limit(max(worst, 20) if repeats else 0, margin)

    def _is_usual(self, value: Any) -> bool:
        if not isinstance(self.usual, float):
            return bool((code_digest(value) if self.digested else value) == self.usual)
        low, high = around(self.usual)
        return bool(low <= value <= high)

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return self._longest(sample, baseline.run, window.full)[0]

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        values = windows.values
        repeats = values.repeats if self.of_usual or self.usual is None else self._unusual_repeats(values).tobytes()
        return _with_long_runs(repeats, 1, windows.among_present, windows.fewest, survey.lowest(floor))

    def _unusual_repeats(self, values: FieldValues) -> Array:
        if isinstance(self.usual, float):
            low, high = around(self.usual)
            is_usual = (low <= values.numbers) & (values.numbers <= high)
        else:
            is_usual = values.marks([place for place, code in enumerate(values.distinct[1]) if self._is_usual(code)])
        found: Array = values.is_repeated & ~is_usual[1:]
        return found

    def value(self, sample: FieldSample) -> Figure:
        """The repeated value, unless it must not be quoted."""
        if sample.column.sensitive:
            return Withheld.SENSITIVE
        # Samples hold times as plain numbers, which would tell a reader nothing.
        if sample.column.value_dtype.is_temporal() or self.digested:
            return Withheld.MAYBE_SENSITIVE
        return quotable(self._longest(sample, 0, True)[1], self.hide_values)

    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        return WindowKind.RUN.finding(sample.column.name, value=self.value(sample), length=reading, limit=limit)


class NullRun(_RunCheck):
    """The longest run of nulls, for a field whose share of nulls says nothing since it is often all null."""

    name = "null run"
    label = "all null"

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        if sample.nulls < 2 * _LEAST_STRIDE:
            return 0
        longest = max((length for _, length in _runs(sample.null_marks, _LEAST_STRIDE, beyond=0)), default=0)
        return _with_carried(longest, sample.total, baseline.null_run, window.full)

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        if windows.values.filled is None:
            return ()
        return _with_long_runs(windows.values.null_marks, 0, windows.among_all, windows.fewest, survey.lowest(floor))

    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        return WindowKind.NULL_RUN.finding(sample.column.name, length=reading, limit=limit)
