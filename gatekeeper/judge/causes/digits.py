"""Which exact values a field takes: its decimals, the steps of its sensor, and the values that keep returning."""

import math

import numpy as np

from gatekeeper.judge.causes.evidence import nearest_of
from gatekeeper.judge.windows.measure import Array

DOUBLE_ERROR, FLOAT_ERROR = 4e-15, 1.3e-7
"""The relative error that a conversion's own arithmetic leaves in a value of each type."""
_MOST_DECIMALS = 15
_MOST_RETURNING = 0.9
"""However few values a field has had, it may have a new one."""


def places_needed(values: Array, error: float) -> Array:
    """How many decimals each value has. Infinity where it uses all the digits of its type."""
    needed = np.full(len(values), np.inf)
    left = np.flatnonzero(np.isfinite(values))
    for places in range(_MOST_DECIMALS + 1):
        scaled = values[left] * 10.0**places
        slack = np.abs(scaled) * error
        legible = (slack < 0.02) | (places == 0)
        fits = legible & (np.abs(scaled - np.rint(scaled)) <= slack)
        needed[left[fits]] = places
        left = left[legible & ~fits]
        if not len(left):
            break
    return needed


class Digits:
    """Learned from trusted values, in their order."""

    def __init__(self, values: Array, groups: Array, group_count: int, error: float) -> None:
        self.error = error
        needed = places_needed(values, error)
        legible = np.isfinite(needed)
        self.tiny = 1e-20 * max(float(np.median(np.abs(values))) or 1, 1e-100)
        """Stands for the step of values that have none."""
        self.places = int(needed[legible].max()) if legible.mean() > 0.9 else None
        """The field's precision. None where its values use all the digits of their type."""
        self.step = self.tick = self.tiny
        """The last decimal, and the distance between nearly all values, which may be a multiple of that."""
        self.origin = 0.0
        self._ticks, self._off_ticks = np.full(group_count, self.tiny), np.zeros(group_count)
        if self.places is not None:
            self.step = 10.0**-self.places
            self._find_ticks(values, groups, needed)
        self._known, counts = np.unique(values, return_counts=True)
        returning = self._share_returning(values)
        # Among values that came only once, the next is likely to be new as well.
        once, often = (np.convolve(one, np.ones(6))[2:-2] for one in (counts == 1, counts))
        self._returning = np.minimum(returning, 1 - once / often)
        """For the gap below each known value, and the one above the last."""
        gaps = np.diff(self._known) if len(self._known) > 1 else np.array([self.tick])
        above, below = np.append(gaps, gaps[-1]), np.append(gaps[0], gaps)
        widths = np.minimum((above + below) / 2, 3 * np.minimum(above, below))
        # An outlier's width would swamp the running sum.
        self._width_before = np.append(0, np.minimum(widths, 1e6 * np.median(widths)).cumsum())

    def _share_returning(self, values: Array) -> float:
        """How many of the later values are earlier ones, beyond what a field with few ticks gets by chance."""
        early, late = np.unique(values[: len(values) // 2]), values[len(values) // 2 :]
        late = late[(early[0] <= late) & (late <= early[-1])] if len(early) else late[:0]
        if not len(late):
            return 0
        tried = late + np.array([[0], [-self.tick], [self.tick]])
        same, *beside = (np.abs(nearest_of(early, tried) - tried) < self.tick / 2).mean(axis=1)
        by_chance = sum(beside) / 2
        return float(np.clip((same - by_chance) / (1.02 - by_chance), 0, _MOST_RETURNING))

    def _find_ticks(self, values: Array, groups: Array, needed: Array) -> None:
        # A value that keeps returning, such as zero, says nothing of the others' decimals.
        found, counts = np.unique(values, return_counts=True)
        telling = np.sort(needed[values != found[counts.argmax()]] if len(found) > 1 else needed)
        places = min(telling[int(0.95 * len(telling))], self.places or 0)
        self._off_ticks[:] = ((telling > places).sum() + 0.5) / (len(needed) + 1)
        ticks = np.unique(np.rint(values[needed <= places] * 10.0**places))
        common = 1
        if len(ticks) >= 8 and max(-ticks[0], ticks[-1]) < 2**53:
            common = int(np.gcd.reduce(np.diff(ticks).astype(np.int64)))
            self.origin = ticks[0] % common / 10.0**places
        self._ticks[:] = self.tick = common / 10.0**places
        # A segment may have fewer decimals than the others, as yen have.
        own = np.zeros(len(self._ticks))
        sizes = np.bincount(groups[values != found[counts.argmax()]], minlength=len(own))
        np.maximum.at(own, groups, np.minimum(needed, places))
        coarser = (own < places) & (sizes >= 20) & (self.origin == 0)
        self._ticks[coarser] = np.lcm(common, 10 ** (places - own[coarser]).astype(np.int64)) / 10.0**places
        self._off_ticks[coarser] = 0.5 / sizes[coarser]

    def room(self, low: Array, high: Array, groups: Array) -> Array:
        """How much of the number line the field's values in these intervals stand for. On average, their width."""
        if self.places is None:
            return high - low
        tick, off_tick = self._ticks[groups], self._off_ticks[groups]
        on_ticks = _points(low - self.origin, high - self.origin, tick) * tick
        on_grid = (1 - off_tick) * on_ticks + off_tick * _points(low, high, self.step) * self.step
        first, last = np.searchsorted(self._known, low), np.searchsorted(self._known, high, side="right")
        share = np.where((high < self._known[0]) | (self._known[-1] < low), 0, self._returning[first])
        room: Array = (1 - share) * on_grid + share * (self._width_before[last] - self._width_before[first])
        return room

    def only_value(self, low: Array, high: Array, groups: Array) -> Array:
        """The one value that the field can have had in each interval, or NaN."""
        middle = (low + high) / 2
        on_tick = np.rint((middle - self.origin) / self.tick) * self.tick + self.origin
        value = self.rounded(np.where((low <= on_tick) & (on_tick <= high), on_tick, middle))
        slack = np.abs(value) * DOUBLE_ERROR
        own = self.room(value - slack, value + slack, groups)
        return np.where((low <= value) & (value <= high) & (own >= 0.998 * self.room(low, high, groups)), value, np.nan)

    def rounded(self, values: Array) -> Array:
        return values if self.places is None else np.round(values, self.places) + 0.0


def _points(low: Array, high: Array, step: Array | float) -> Array:
    points: Array = np.floor(high / step) - np.ceil(low / step) + 1
    return points


_PRIMES = np.array([number for number in range(2, 100) if all(number % one for one in range(2, number))])


def common_factor_nats(numbers: Array, usual: Array | None = None) -> float:
    """The evidence that nearly all of some distinct whole numbers share a factor, which `usual` ones do not."""
    numbers = numbers[(numbers != 0) & (np.abs(numbers) < 2**53)]
    chance = 1 / _PRIMES
    if usual is not None:
        chance = np.maximum(chance, (usual[:, None] % _PRIMES == 0).sum(axis=0) / (len(usual) + 1))
    multiples = (numbers[:, None] % _PRIMES == 0).sum(axis=0)
    nats = multiples * np.log(0.95 / chance) + (len(numbers) - multiples) * np.log(0.05 / (1 - chance))
    return max(0, float(nats.max()) - math.log(10))
