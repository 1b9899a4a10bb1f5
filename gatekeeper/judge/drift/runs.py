"""Checks of how long a field repeats one value, counted across windows."""

import re
from dataclasses import dataclass
from itertools import islice
from operator import eq
from typing import Any

from gatekeeper.contract.profile import Baseline
from gatekeeper.judge.drift.check import BLIND, MUTED, Check, around
from gatekeeper.judge.drift.samples import Sample, Values
from gatekeeper.wording import HIDDEN, show

_LEAST_LIMIT = 30
_STRIDE = 5
_LONG_RUN = re.compile(b"\x01{%d,}" % (2 * _STRIDE - 1))
"""Shorter runs than ten are not looked for: three times that is the least limit."""


def trailing_run(values: list[Any], carried: int) -> int:
    """The run with which the values end.

    One that fills the window is taken to go on from the window before. That way no value has to be stored.
    """
    if not values:
        return carried
    last = values[-1]
    for count, value in enumerate(reversed(values)):
        if value != last:
            return count
    return len(values) + carried


def long_runs(values: list[Any], carried: int, full: bool) -> list[tuple[int, Any]]:
    """The length and value of each."""
    probes = values[::_STRIDE]
    if not any(map(eq, probes, islice(probes, 1, None))):
        return []
    same = bytes(map(eq, values, islice(values, 1, None)))
    if 0 not in same:
        # An early window overlaps the one that the carried run ends in.
        return [(len(values) + carried if full else max(len(values), carried), values[0])]
    return [(match.end() - match.start() + 1, values[match.start()]) for match in _LONG_RUN.finditer(same)]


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
    guards = "stuck values"

    @property
    def name(self) -> str:
        return "usual run" if self.of_usual else "run"

    @property
    def label(self) -> str:
        return f"stuck at {show(self.usual)}" if self.of_usual else self.guards

    def longest(self, sample: Sample, runs: list[tuple[int, Any]]) -> tuple[int, Any]:
        return max((run for run in runs if self._is_usual(run[1]) == self.of_usual), default=(0, None), key=_length)

    def _is_usual(self, value: Any) -> bool:
        if not isinstance(self.usual, float):
            return bool(value == self.usual)
        low, high = around(self.usual)
        return bool(low <= value <= high)

    def read(self, sample: Sample, baseline: Baseline, window: Values) -> float | None:
        if sample.runs is None:
            sample.runs = long_runs(sample.present, baseline.run, window.full)
        return self.longest(sample, sample.runs)[0] if sample.runs else 0

    def value(self, sample: Sample) -> str:
        """The repeated value, as it may appear in a message."""
        if sample.column.sensitive:
            return HIDDEN
        dtype = sample.column.value_dtype
        return "one value" if dtype.is_temporal() else show(self.longest(sample, sample.runs or [])[1])

    def explain(self, reading: float, limit: float, sample: Sample, baseline: Baseline) -> str:
        return f"is {self.value(sample)} in {reading:,.0f} values in a row, expected at most {limit:,.0f}"


class NullRun(_RunCheck):
    """For a field that is often null for a whole window."""

    name = "null run"
    guards = "all null"

    def read(self, sample: Sample, baseline: Baseline, window: Values) -> float | None:
        if not sample.nulls:
            return 0
        runs = long_runs([value is None for value in sample.values], baseline.null_run, window.full)
        return max((length for length, null in runs if null), default=0)

    def explain(self, reading: float, limit: float, sample: Sample, baseline: Baseline) -> str:
        return f"is null in {reading:,.0f} values in a row, expected at most {limit:,.0f}"


def _length(run: tuple[int, Any]) -> int:
    return run[0]
