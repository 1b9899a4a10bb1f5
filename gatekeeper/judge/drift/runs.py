"""Checks of how long a field repeats one value, counted across windows."""

from dataclasses import dataclass
from itertools import compress, islice
from operator import eq
from typing import Any

from gatekeeper.contract.profile import Baseline
from gatekeeper.judge.discretion import UNQUOTED, is_withheld
from gatekeeper.judge.drift.check import BLIND, MUTED, Check, around
from gatekeeper.judge.drift.samples import Sample, Values
from gatekeeper.wording import HIDDEN, show

_LEAST_LIMIT = 30
_LEAST_STRIDE = 5
"""Shorter runs than ten are not looked for: three times that is the least limit."""


def trailing_run(values: list[Any], carried: int) -> int:
    """The run with which the values end.

    One that fills the window is taken to go on from the window before. That way no value has to be stored.
    """
    if not values:
        return carried
    last = values[-1]
    if values[0] == last == values[len(values) // 2] and values.count(last) == len(values):
        return len(values) + carried
    return next(count for count, value in enumerate(reversed(values)) if value != last)


def long_runs(values: list[Any], carried: int, full: bool, stride: int) -> list[tuple[int, Any]]:
    """The length and value of every run of twice `stride` or more, and of some shorter ones."""
    marks, runs, end = values[::stride], [], 0
    for start in compress(range(0, len(values), stride), map(eq, marks, islice(marks, 1, None))):
        value = values[start]
        if start < end or values[start + 1] != value or values[start : start + stride].count(value) < stride:
            continue
        end = start + stride
        while values[end : end + stride].count(value) == stride:
            end += stride
        while end < len(values) and values[end] == value:
            end += 1
        while start and values[start - 1] == value:
            start -= 1
        runs.append((end - start, value))
    if runs and runs[0][0] == len(values):
        # An early window overlaps the one that the carried run ends in.
        return [(len(values) + carried if full else max(len(values), carried), values[0])]
    return runs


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

    def _longest(self, sample: Sample, carried: int, full: bool) -> tuple[int, Any]:
        stride = max(_LEAST_STRIDE, int(min(self.least, len(sample.present)) / 2))
        runs = long_runs(sample.present, carried, full, stride)
        if not runs:
            return 0, None
        return max((run for run in runs if self._is_usual(run[1]) == self.of_usual), default=(0, None), key=_length)

    def limit(self, worst: float, margin: float) -> float:
        # A field that repeats itself at all does so in spells of very different lengths.
        repeats = worst or self.usual is not None
        return super().limit(max(worst, 20) if repeats else 0, margin)

    def _is_usual(self, value: Any) -> bool:
        if not isinstance(self.usual, float):
            return bool(value == self.usual)
        low, high = around(self.usual)
        return bool(low <= value <= high)

    def read(self, sample: Sample, baseline: Baseline, window: Values) -> float | None:
        return self._longest(sample, baseline.run, window.full)[0]

    def value(self, sample: Sample) -> str:
        """The repeated value, as it may appear in a message."""
        if sample.column.sensitive:
            return HIDDEN
        value = self._longest(sample, 0, True)[1]
        return UNQUOTED if sample.column.value_dtype.is_temporal() or is_withheld(value, self.discreet) else show(value)

    def explain(self, reading: float, limit: float, sample: Sample, baseline: Baseline) -> str:
        return f"is {self.value(sample)} in {reading:,.0f} values in a row, expected at most {limit:,.0f}"


class NullRun(_RunCheck):
    """For a field that is often null for a whole window."""

    name = "null run"
    guards = "all null"

    def read(self, sample: Sample, baseline: Baseline, window: Values) -> float | None:
        if sample.nulls < 2 * _LEAST_STRIDE:
            return 0
        runs = long_runs([value is None for value in sample.values], baseline.null_run, window.full, _LEAST_STRIDE)
        return max((length for length, null in runs if null), default=0)

    def explain(self, reading: float, limit: float, sample: Sample, baseline: Baseline) -> str:
        return f"is null in {reading:,.0f} values in a row, expected at most {limit:,.0f}"


def _length(run: tuple[int, Any]) -> int:
    return run[0]
