"""Checks for the fingerprint that a conversion leaves on rounded values.

Whole kilograms turned into pounds can be 2, 4, 7 or 9, but never 3, 5 or 8. Each distinct value that fits such a grid
is a little evidence, and a few dozen are proof, however much the field moves by itself. A conversion made before the
producer rounds leaves no fingerprint, and is left to the other checks.
"""

import math
import struct
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse

import numpy as np

from gatekeeper.contract.profile import Baseline, Grid
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.conversions import CONVERSIONS, SIGN_FLIP, Conversion
from gatekeeper.judge.drift.checks.check import MUTED, UNREACHABLE, Check
from gatekeeper.judge.windows.measure import Array, FieldSample, WindowSample
from gatekeeper.judge.windows.survey import FieldWindows, Floor, Suspects, WindowSurvey

_EVIDENCE_TO_FAIL = 16.0
"""Evidence is the negative logarithm of a chance. This is one in nine million."""
_MOST_EVIDENCE = 120.0
_FEW_VALUES = 4
_HALF_TICK = 0.5001
_FLOAT_TICKS = 2e6
_SURVEYED_VALUES = 16
"""Within so many of a window's last values, nearly every grid meets one that does not fit."""
_IS_NEWER = np.tri(_SURVEYED_VALUES, k=-1, dtype=bool).T[:, :, None]
_SURE_TICKS, _SURE_MISS = 1e11, _HALF_TICK + 1e-3
"""Up to so many ticks, a division cannot err by enough to take a value that fits for one that misses by this much."""
_TOO_COMMON = 0.8
"""A factor that this share of history's values fit says nothing."""


@dataclass(frozen=True, eq=False)
class Spacing:
    """The values that one conversion, with its factor spelt one way, can give."""

    conversion: Conversion
    factor: float

    @property
    def key(self) -> str:
        return f"{self.factor:g}{self.conversion.offset:+g}".removesuffix("+0")

    def fits(self, values: Array, ticks_per_unit: float) -> Array:
        past = np.abs(np.fmod((values - self.conversion.offset) * ticks_per_unit, self.factor))
        return np.minimum(past, self.factor - past) <= _HALF_TICK


SPACINGS = tuple(
    Spacing(conversion, factor)
    for conversion in CONVERSIONS
    if conversion.factor > 1.5
    for factor in (conversion.factor, *conversion.spellings)
)


def _is_float32(value: float) -> bool:
    return isinstance(value, float) and (value,) == struct.unpack("f", struct.pack("f", value))


class _GridCheck(Check):
    label = "conversions"
    adapts = False

    def limit(self, worst: float, margin: float) -> float:
        return UNREACHABLE if 2 * worst >= _MOST_EVIDENCE else max(_EVIDENCE_TO_FAIL, 2 * worst)

    def granted(self, reading: float) -> float:
        return MUTED


@dataclass(frozen=True)
class CoarserGrid(_GridCheck):
    """The newest values all lie on a coarser grid than the field's own: it was multiplied, or has lost digits."""

    grid: Grid
    name = "grid"

    @cached_property
    def _candidates(self) -> list[tuple[float, float, float, Spacing]]:
        """Each grid's step and offset in ticks, the evidence in one value that fits it, and the grid itself."""
        chances = [(self.grid.chances.get(spacing.key, 1 / spacing.factor), spacing) for spacing in SPACINGS]
        return [
            (spacing.factor, spacing.conversion.offset * 10**self.grid.decimals, -math.log(chance), spacing)
            for chance, spacing in chances
            # One pattern can keep in step with another for dozens of values, unless that one is a whole multiple.
            if chance < _TOO_COMMON and not (self.grid.sparse and spacing.factor % 1)
        ]

    def evidence(self, sample: FieldSample) -> list[tuple[float, Spacing]]:
        """For each grid that more than a few of the newest values fit. A tick is one in the field's last decimal."""
        alive, per_unit, remainder = self._candidates, 10**self.grid.decimals, math.remainder
        found: list[tuple[float, Spacing]] = []
        seen = {0}
        met: set[float] = set()
        for value in filterfalse(met.__contains__, reversed(sample.present)):
            met.add(value)
            ticks = value * per_unit
            # Digits that no longer count make a value no more distinct, and large floats fit any grid or none.
            if abs(ticks) > 1e14 or (tick := abs(round(ticks))) in seen:
                continue
            # A 32-bit float has lost some digits by itself.
            least = tick / _FLOAT_TICKS if tick > _FLOAT_TICKS and _is_float32(value) else 0
            left = [one for one in alive if abs(remainder(ticks - one[1], one[0])) <= _HALF_TICK and one[0] > least]
            if len(seen) > _FEW_VALUES and len(left) < len(alive):
                found += [(one[2] * (len(seen) - 1), one[3]) for one in alive if one not in left]
            alive = left
            seen.add(tick)
            if not alive or len(seen) > _MOST_EVIDENCE:
                break
        return found + [(one[2] * (len(seen) - 1), one[3]) for one in alive if len(seen) > _FEW_VALUES]

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return min(_MOST_EVIDENCE, max((weight for weight, _ in self.evidence(sample)), default=0))

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        if not self._candidates:
            return ()
        if len(windows.values.numbers) < _SURVEYED_VALUES:
            return survey.all
        steps, offsets, weights = self._as_arrays
        ticks = windows.newest(_SURVEYED_VALUES) * 10.0**self.grid.decimals
        whole = abs(np.rint(ticks))
        counts = (whole != 0) & ~((whole[:, None] == whole) & _IS_NEWER).any(0)
        counted_before = np.where(counts, counts.cumsum(0) - 1.0, np.inf)
        past = (ticks[:, :, None] - offsets) / steps
        misses = abs(past - np.rint(past)) > _SURE_MISS / steps
        # By window and grid, how many values count before the first that misses. Nobody knows, where none does.
        fitting = np.where(misses, counted_before[:, :, None], np.inf).min(0)
        is_sure = (windows.count >= _SURVEYED_VALUES) & (whole.max(0) <= _SURE_TICKS)
        return survey.above(np.where(is_sure, (fitting * weights).max(1), np.inf), floor)

    @cached_property
    def _as_arrays(self) -> tuple[Array, ...]:
        return tuple(np.array([candidate[part] for candidate in self._candidates], np.float64) for part in range(3))

    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        _, spacing = max(self.evidence(sample), key=lambda one: one[0])
        tick = 10.0**-self.grid.decimals
        return WindowKind.COARSER_GRID.finding(sample.column.name, step=spacing.factor * tick, usual_step=tick)


@dataclass(frozen=True)
class ConvertedValues(_GridCheck):
    """A field with few possible values has new ones, which are the old ones once a conversion is undone."""

    grid: Grid
    name = "known values"

    @cached_property
    def _known(self) -> frozenset[float]:
        return frozenset(self.grid.values)

    @cached_property
    def _conversions(self) -> list[Conversion]:
        """Values on both sides of zero are often mirror images anyway."""
        mirrored = self.grid.values[0] < 0 < self.grid.values[-1]
        return [conversion for conversion in CONVERSIONS if not (mirrored and conversion is SIGN_FLIP)]

    def evidence(self, sample: FieldSample) -> tuple[float, Conversion | None]:
        unlisted = sample.counts.keys() - self._known
        if len(unlisted) < _FEW_VALUES:
            return 0, None
        unknown_values = self._unknown(unlisted)
        found = [(self._support(conversion, unknown_values), conversion) for conversion in self._conversions]
        return max(found, key=lambda one: one[0])

    @cached_property
    def _half_tick(self) -> float:
        return _HALF_TICK * 10.0**-self.grid.decimals

    def _unknown(self, unlisted: Iterable[float]) -> list[float]:
        return sorted(value for value in unlisted if value and not self._nearness(value, self._half_tick))

    def _support(self, conversion: Conversion, unknown_values: Iterable[float]) -> float:
        """History need not have had every value, so a miss is evidence against, but no refutation."""
        total, last = 0.0, math.inf
        for value in unknown_values:
            # The second term covers a factor that was shortened to four digits.
            error = (self._half_tick + 3e-4 * abs(value - conversion.offset)) / abs(conversion.factor)
            undone = conversion.undo(value)
            # Two values that come back to the same one are one witness.
            total += 0 if abs(undone - last) <= 2 * error else self._nearness(undone, error) or -2
            last = undone
            if not -5 < total < _MOST_EVIDENCE:
                break
        return min(max(total, 0), _MOST_EVIDENCE)

    def _nearness(self, value: float, error: float) -> float:
        """The evidence that lies in being this close to a known value; 0 if it is not."""
        known = self.grid.values
        at = min(max(1, bisect_left(known, value)), len(known) - 1)
        if min(abs(value - known[at - 1]), abs(value - known[at])) > error:
            return 0
        first, last = max(0, at - 3), min(len(known) - 1, at + 2)
        return min(4, max(1e-6, math.log((known[last] - known[first]) / (last - first) / (2 * error))))

    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        return self.evidence(sample)[0]

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        return survey.all if len({*windows.values.distinct[1]} - self._known) >= _FEW_VALUES else ()

    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        conversion = self.evidence(sample)[1]
        assert conversion
        return WindowKind.CONVERTED_VALUES.finding(sample.column.name, rescaling=(conversion.factor, conversion.offset))
