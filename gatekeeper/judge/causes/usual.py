"""How probable each value of a numeric field is, learned from the trusted records around a fault."""

from collections.abc import Sequence

import numpy as np

from gatekeeper.judge.causes.digits import Digits
from gatekeeper.judge.windows.measure import Array

_BIN = 0.1
_EDGES = np.arange(-200, 201) * _BIN
"""Of asinh(z), where z is a value's distance from its segment's centre in mean deviations."""
_BLUR = np.exp(-0.5 * (np.arange(-8, 9) / 2.5) ** 2)
_TAILS = 1 / np.cosh((_EDGES[1:] + _EDGES[:-1]) / 2)
_IN_TAILS = 0.02
"""At least this much of the probability is spread as Cauchy's distribution is, and more where the level moves."""
_LEAST_DEVIATION = 0.003
_RAREST_SHARE = 3e-4


class _Spread:
    """The distribution of values around the centre of their group."""

    def __init__(self, values: Array, groups: Array, count: int) -> None:
        self.sizes = np.bincount(groups, minlength=count)
        ordered = values[np.lexsort((values, groups))] if count > 1 else np.sort(values)
        self._centres = ordered[np.minimum(self.sizes.cumsum() - self.sizes + self.sizes // 2, len(values) - 1)]
        off = values - self._centres[groups]
        # One value of each group is its centre, and says nothing of its spread.
        free = np.maximum(self.sizes - 1, 0)
        pooled = np.abs(off).sum() / max(1, free.sum())
        self._deviations = (np.bincount(groups, np.abs(off), count) + 5 * pooled) / (free + 5) + _LEAST_DEVIATION
        bins = (np.arcsinh(off / self._deviations[groups]) - _EDGES[0]) / _BIN
        seen = np.convolve(np.bincount(bins.astype(np.intp).clip(0, 399), minlength=400), _BLUR, "same")
        self.moving = _share_that_moves(off)
        tails = _IN_TAILS + 2 / (len(values) + 3) + 0.4 * self.moving
        self._below = np.append(0, ((1 - tails) * seen / seen.sum() + tails * _TAILS / _TAILS.sum()).cumsum())

    def below(self, values: Array, groups: Array | int) -> Array:
        found: Array = np.interp(
            np.arcsinh((values - self._centres[groups]) / self._deviations[groups]), _EDGES, self._below
        )
        return found


def _share_that_moves(off: Array) -> float:
    return max(0, float((off[10:] * off[:-10]).sum() / ((off * off).sum() or 1)))


class UsualValues:
    def __init__(self, values: Array, groups: Array, group_count: int, error: float) -> None:
        """`values` are trusted and finite, and `groups` are their segments, numbered below `group_count`."""
        self.values, self.ordered = values, np.sort(values)
        self.digits = Digits(values, groups, group_count, error)
        self.knee = knee_of(values)
        found, counts = np.unique(values, return_counts=True)
        shares = counts / (len(values) + 1)
        rests = (shares > np.where(found == 0, 0.03, 0.3)) & (counts < len(values)) & (counts >= 5)
        self.rest = float(found[(shares * rests).argmax()]) if rests.any() else None
        """A value that the field keeps returning to, such as no rain. It has a share of its own."""
        self._at_rest = float((shares * rests).max())
        varying = values != self.rest
        self.stays = share_that_stays(~varying)
        scaled = np.arcsinh(values[varying] / self.knee)
        self._whole = _Spread(scaled, np.zeros(len(scaled), np.intp), 1)
        self._own = _Spread(scaled, groups[varying], group_count) if group_count > 1 else None
        self.moving = (self._own or self._whole).moving
        """How much of the variance is that of a level which lasts."""

    def below(self, values: Array, groups: Array) -> Array:
        """The share of their segment's values that are smaller."""
        scaled = np.arcsinh(values / self.knee)
        whole = self._whole.below(scaled, 0)
        if self._own is None:
            return whole
        borrowed = np.maximum(0.01, 0.5 / (self._own.sizes + 0.5))[groups]
        mixed: Array = borrowed * whole + (1 - borrowed) * self._own.below(scaled, groups)
        return mixed

    def density(self, values: Array, width: Array, groups: Array) -> Array:
        """The mean over an interval around each value, which is at least as wide as the field's tick."""
        reach, width = width / 2, np.maximum(width, self.digits.tick)
        half = np.maximum(width, 1e-3 * (np.abs(values) + self.knee)) / 2
        share = self.below(values + half, groups) - self.below(values - half, groups)
        density: Array = np.maximum(share, 1e-13) / (2 * half)
        if self.rest is not None:
            resting = np.abs(values - self.rest) <= reach + (abs(self.rest) + self.knee) * 8 * self.digits.error
            density = (1 - self._at_rest) * density + self._at_rest * resting / width
        return density

    def look_usual(self, values: Array, groups: Array) -> Array:
        share = self.below(values, groups)
        usual: Array = (np.minimum(share, 1 - share) > _RAREST_SHARE) | (values == self.rest)
        return usual


def share_that_stays(marks: Array) -> float:
    """How often a marked value is followed by another. Dry spells and nulls come in runs."""
    return float(((marks[1:] & marks[:-1]).sum() + 1e-9) / (marks[:-1].sum() + 2))


def after_its_like(marks: Array) -> Array:
    return np.append(False, marks[1:] & marks[:-1])[: len(marks)]


def knee_of(values: Array) -> float:
    """Values above this differ by ratios, and those below by differences."""
    sizes = np.sort(np.abs(values[values != 0]))
    return max(float(sizes[len(sizes) // 5]) / 2, 1e-100) if len(sizes) else 1


def best_segments(values: Array, candidates: Sequence[Array]) -> int | None:
    """Which grouping predicts the values best, each from the others of its group, if any helps."""
    scaled = np.arcsinh(values / knee_of(values))
    off = scaled - scaled.mean()
    errors = []
    for groups in candidates:
        others = np.bincount(groups)[groups] - 1
        expected = (np.bincount(groups, off)[groups] - off) / (others + 0.5)
        errors.append(np.abs(off - expected).mean() * (1 + (1 / (others + 1)).mean() / 2))
    return int(np.argmin(errors)) if errors and min(errors) < 0.96 * np.abs(off).mean() else None
