"""Whether a conversion is the one that happened, and not another, an unlisted one, or a real change.

Levels move by themselves, and neighbours move together, so a thousand records say little more about a level than ten.
The error of each comparison is therefore measured on the trusted records. Digits are another matter: every distinct
value is a new test.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatekeeper.judge.causes.digits import common_factor_nats
from gatekeeper.judge.causes.evidence import PooledRows, nearest_of, spread
from gatekeeper.judge.causes.stories import UNCHANGED, Recast, SeenValues
from gatekeeper.judge.causes.usual import knee_of
from gatekeeper.judge.conversions import Conversion
from gatekeeper.judge.windows.measure import Array

_LEAD_NATS = 2.5
_MOST_INDEPENDENT = 20
_MOST_DIGIT_NATS = 8
"""Against an unlisted factor, which may leave the same digits."""
_ROUNDED_NATS = 5
"""One of the many factors and spellings that are tried fits rounded digits about this well by chance."""
_UNCHANGED_NATS = math.log(0.3)
_OWN_LEVEL = 0.4
"""Now and then the faulty records are of a subset whose level differs by so much, in logs, from the others'."""
_BLOCKS = 6
_BESIDE = 3


@dataclass(frozen=True, eq=False)
class Trial:
    rows: PooledRows
    seen: SeenValues
    faulty: Array
    clean: Array
    """Both are places among `rows`, of finite values."""

    def winner(self, support: Mapping[Recast, float], penalties: Mapping[Conversion, float]) -> Recast | None:
        """The best of the stories, if no other account does nearly as well. `support` is from all held rows."""
        told = [UNCHANGED, *(one for one in support if one.conversion)]
        faulty = self.seen.take(spread(self.faulty, 200))
        distinct = faulty.take(np.unique(faulty.values, return_index=True)[1])
        levels = np.where(faulty.untouched(told), np.nan, faulty.level_nats(told))
        levels = np.nan_to_num(levels - faulty.level_nats([UNCHANGED])).clip(-14, 14).mean(axis=1) * self._independent
        digits = (distinct.digit_nats(told) * (distinct.values != 0)).sum(axis=1)
        priors = np.array([self._prior(one, penalties) for one in told])
        totals = priors + levels + digits
        best_of = {told[place].conversion: place for place in np.argsort(totals, kind="stable")}
        shifts = {place: self._shift(told[place]) for place in best_of.values() if totals[place] > totals.max() - 12}
        ranked = sorted(((totals[place] + _fit_nats(*shift), place) for place, shift in shifts.items()), reverse=True)
        total, place = ranked[0]
        story, (shift, error) = told[place], shifts[place]
        if not story.conversion or (len(ranked) > 1 and total - ranked[1][0] < _LEAD_NATS):
            return None
        # The faulty rows were picked for their digits, so those count only as far as they do over all held rows.
        by_levels = max((nats for one, nats in support.items() if one.hidden_digits), default=0)
        by_digits = min(digits[place] - self._random_digits(distinct), support[story] - by_levels)
        is_blurred = story.hidden_digits or story.step / abs(story.factor) > self.seen.usual.digits.tick
        by_digits = 0 if is_blurred else max(0, by_digits - _ROUNDED_NATS * bool(story.step))
        fit = priors[place] + _fit_nats(shift, error) + min(by_digits, _MOST_DIGIT_NATS)
        is_near = abs(shift) < max(5 * error, 1.5 * _OWN_LEVEL) or story.factor < 0
        is_proven = fit - self._unlisted(story, distinct, shift) >= _LEAD_NATS and is_near
        return story if is_proven else None

    @staticmethod
    def _random_digits(distinct: SeenValues) -> float:
        """What an unlisted factor would get for the same digits."""
        steps = distinct.usual.digits.step, distinct.common_step
        nats = distinct.digit_nats([Recast(None, step=step, hidden_digits=True) for step in steps])
        # Values that are rounder than the field's speak for a round factor, so a coarser step earns nothing.
        return float((nats * (distinct.values != 0)).sum(axis=1)[: 1 + (steps[1] < steps[0])].max())

    def _prior(self, story: Recast, penalties: Mapping[Conversion, float]) -> float:
        if not story.conversion:
            return _UNCHANGED_NATS
        digits = self.seen.usual.digits
        way = story.cost(digits.step) / 2 if digits.places is not None and abs(story.factor) != 1 else 0
        return math.log(0.2 if story.factor in (100, 0.01) else 0.1) - 5 * penalties[story.conversion] - way

    def _unlisted(self, story: Recast, distinct: SeenValues, shift: float) -> float:
        """The log density of real changes and unlisted factors at the size of this change."""
        size = abs(math.log(abs(story.factor)) + shift)
        if story.offset:
            size = abs(self._shift(UNCHANGED)[0])
        nats = math.log(0.3 * math.exp(-2 * min(size, 300)) + 0.04 * math.exp(-min(size, 300) / 2))
        digits = self.seen.usual.digits
        if story.factor < 0:
            nats -= 7
        if digits.places is None or story.offset:
            return nats
        if story.hidden_digits or story.step / abs(story.factor) > digits.tick:
            return nats + common_factor_nats(np.rint(distinct.values / max(story.step, digits.tiny)))
        alike = self.clean[np.isin(self.seen.groups[self.clean], self.seen.groups[self.faulty])]
        usual = np.rint(spread(np.unique(self.seen.values[alike]), 100) / digits.tick)
        return nats + common_factor_nats(np.rint(distinct.values / story.factor / digits.tick), usual)

    @cached_property
    def _independent(self) -> float:
        """How many independent values the faulty ones are worth."""
        values = self.seen.values
        off = self._off_centre(np.arcsinh(values / knee_of(values[self.clean])))[self.clean]
        off = off[~np.isnan(off)]
        alike = min(0.999, max(0, (off[1:] * off[:-1]).sum() / ((off * off).sum() or 1)))
        return float(min(max(1, len(self.faulty) * (1 - alike) / (1 + alike)), _MOST_INDEPENDENT))

    def _off_centre(self, values: Array) -> Array:
        """Each value less the mean of the other clean ones of its segment. NaN where there are none."""
        groups = self.seen.groups
        count = int(groups.max()) + 1
        sizes = np.bincount(groups[self.clean], minlength=count)[groups]
        if (sizes[self.faulty] > 0).mean() < 0.3:
            groups, sizes = groups * 0, np.full(len(groups), len(self.clean))
        sums = np.bincount(groups[self.clean], values[self.clean], count)[groups]
        sums[self.clean] -= values[self.clean]
        sizes[self.clean] -= 1
        return np.where(sizes > 0, values - sums / np.maximum(sizes, 1), np.nan)

    def _shift(self, story: Recast) -> tuple[float, float]:
        """How far the faulty values are from what the story makes of the clean ones, and the error of that. In logs."""
        values = self.seen.values.copy()
        made = values[self.clean] * story.factor + story.offset
        values[self.clean] = np.rint(made / story.step) * story.step if story.step else made
        knee = max(knee_of(made), story.step / 2)
        scaled = np.arcsinh(values / knee) if story.offset else np.log(np.abs(values) + knee)
        slope = max(1e-9, float((np.abs(made) / (np.abs(made) + knee)).mean()))
        off = self._off_centre(scaled) / slope
        faulty, clean = (places[~np.isnan(off[places])] for places in (self.faulty, self.clean))
        if len(clean) < 2 or not len(faulty):
            return 0, 10
        usual = off[clean]
        variance = max(usual.var(), off[faulty].var() / 4)
        blocks = min(_BLOCKS, len(usual))
        means = usual[: len(usual) // blocks * blocks].reshape(blocks, -1).mean(axis=1)
        moving = max(0, means.var(ddof=1) - variance * blocks / len(usual))
        found = [(variance * (1 / len(faulty) + 1 / len(usual)) + 2 * moving + 0.03**2, off[faulty].mean())]
        beside = nearest_of(clean, faulty)
        near = np.abs(self.rows.places[beside] - self.rows.places[faulty]) <= _BESIDE
        near &= self.rows.partition[beside] == self.rows.partition[faulty]
        if near.any() and len(usual) > 10 * _BESIDE:
            steps = np.mean((usual[_BESIDE:] - usual[:-_BESIDE]) ** 2)
            found.append((steps / len(np.unique(beside[near])) + 0.02**2, (off[faulty] - off[beside])[near].mean()))
        squared, shift = min(found)
        return float(shift), math.sqrt(squared)


def _fit_nats(shift: float, error: float) -> float:
    return float(np.logaddexp(_student(shift, error), math.log(0.03) + _student(shift, max(error, _OWN_LEVEL))))


def _student(shift: float, error: float) -> float:
    """The log density of Student's t with six degrees of freedom."""
    return math.log(0.383 / error) - 3.5 * math.log1p(min(abs(shift) / error, 1e9) ** 2 / 6)
