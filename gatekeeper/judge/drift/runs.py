"""Checks of how long a field repeats one value, counted across windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gatekeeper.contract.profile import Baseline
from gatekeeper.findings.figures import Figure, Withheld
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.drift.causes import quotable
from gatekeeper.judge.drift.check import BLIND, MUTED, Check, around
from gatekeeper.judge.drift.samples import FieldSample, WindowSample
from gatekeeper.wording import show

_LEAST_LIMIT = 30
_LEAST_STRIDE = 5
"""Shorter runs than ten are not looked for: three times that is the least limit."""


def trailing_run(repeats: bytes, carried: int) -> int:
    """The run with which a window's values end. `repeats` has a 1 for each value that the next one equals.

    One that fills the window is taken to go on from the window before. That way no value has to be stored.
    """
    last_change = repeats.rfind(0)
    return len(repeats) - last_change + (carried if last_change < 0 else 0)


def trailing_nulls(sample: WindowSample, carried: int) -> int:
    """The same for a run of nulls, which is 0 where the window ends with a value."""
    if not sample.nulls:
        return 0 if sample.total else carried
    return sample.total - 1 - sample.null_marks.rfind(0) + (0 if sample.count else carried)


def _runs(marks: bytes, stride: int, beyond: int) -> Iterator[tuple[int, int]]:
    """The start and length of the runs that cover two multiples of `stride`, as all do that are twice as long.

    A run is a stretch of ones, and so many values `beyond` it.
    """
    wanted, end = b"\1" * (stride + 1 - beyond), 0
    while (start := marks.find(wanted, end)) >= 0:
        end = marks.find(0, start)
        end = len(marks) if end < 0 else end
        if -start % stride + stride < end - start + beyond:
            yield start, end - start + beyond


def _with_carried(length: int, of: int, carried: int, full: bool) -> int:
    """A run that fills its window goes on from the one before. An early window overlaps that one."""
    return length if length < of else length + carried if full else max(length, carried)


class _RunCheck(Check):
    by_mix = True

    def limit(self, worst: float, margin: float) -> float:
        return BLIND if worst >= MUTED else max(3 * worst, _LEAST_LIMIT) * margin

    def granted(self, reading: float) -> float:
        return MUTED


@dataclass(frozen=True)
class Run(_RunCheck):
    """Runs of the value that a field rests at have a limit of their own, so that they hide no other."""

    usual: Any
    of_usual: bool
    least: float = 0
    """Shorter runs than this are of no interest, which lets most values go unread."""
    discreet: bool = False
    guards = "stuck values"

    @property
    def name(self) -> str:
        return "usual run" if self.of_usual else "run"

    @property
    def label(self) -> str:
        return f"stuck at {show(self.usual)}" if self.of_usual else self.guards

    def _longest(self, sample: WindowSample, carried: int, full: bool) -> tuple[int, Any]:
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
            return bool(value == self.usual)
        low, high = around(self.usual)
        return bool(low <= value <= high)

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        return self._longest(sample, baseline.run, window.full)[0]

    def value(self, sample: WindowSample) -> Figure:
        """The repeated value, unless it must not be quoted."""
        if sample.column.sensitive:
            return Withheld.SENSITIVE
        # Samples hold times as plain numbers, which would tell a reader nothing.
        if sample.column.value_dtype.is_temporal():
            return Withheld.MAYBE_SENSITIVE
        return quotable(self._longest(sample, 0, True)[1], self.discreet)

    def finding(self, reading: float, limit: float, sample: WindowSample, baseline: Baseline) -> Finding:
        return WindowKind.RUN.finding(sample.column.name, value=self.value(sample), length=reading, limit=limit)


class NullRun(_RunCheck):
    """For a field that is often null for a whole window."""

    name = "null run"
    guards = "all null"

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        if sample.nulls < 2 * _LEAST_STRIDE:
            return 0
        longest = max((length for _, length in _runs(sample.null_marks, _LEAST_STRIDE, beyond=0)), default=0)
        return _with_carried(longest, sample.total, baseline.null_run, window.full)

    def finding(self, reading: float, limit: float, sample: WindowSample, baseline: Baseline) -> Finding:
        return WindowKind.NULL_RUN.finding(sample.column.name, length=reading, limit=limit)
