"""What may have been done to a number, and how much each record speaks for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatekeeper.judge.causes.digits import places_needed
from gatekeeper.judge.causes.usual import UsualValues, after_its_like, share_that_stays
from gatekeeper.judge.conversions import Conversion
from gatekeeper.judge.windows.measure import Array

MOST_NATS = 40
"""Evidence is the logarithm of a ratio of likelihoods, in nats. No record gives more than this, either way."""
_STRAY = 1e-4
"""The chance that a value has digits which its story does not allow, and that it is just any number."""
_ANY_RANGE_NATS = 15


@dataclass(frozen=True)
class Recast:
    """The producer sent `true * factor + offset`, rounded to `step`."""

    conversion: Conversion | None
    """The listed one, of which `factor` may be a short spelling. None for rounding alone, and for other factors."""
    factor: float = 1
    offset: float = 0
    step: float = 0
    hidden_digits: bool = False
    """It converted before it rounded, so from more digits than the field has ever shown."""

    def cost(self, usual_step: float) -> float:
        """The nats against it, beside a listed and exact conversion. Few producers round harder as they convert."""
        is_unlisted = self.conversion is None and not self.hidden_digits
        return (
            2 * self.hidden_digits
            + 7 * is_unlisted
            + 13 * (self.conversion is not None and self.step > 1.5 * usual_step)
        )


UNCHANGED = Recast(None)


def variants(conversion: Conversion, usual: UsualValues, step_now: float) -> Iterator[Recast]:
    """The ways to carry out a conversion. `step_now` is the last decimal of the held values."""
    digits, offset = usual.digits, conversion.offset
    steps = sorted({digits.step, step_now})
    for step in steps:
        # Hidden digits show only where the result is finer than the field was.
        if digits.places is None or step / abs(conversion.factor) < 0.999 * digits.tick:
            yield Recast(conversion, conversion.factor, offset, step, hidden_digits=True)
    if digits.places is None:
        return
    for factor in (conversion.factor, *conversion.short_factors):
        yield Recast(conversion, factor, offset)
        for step in steps:
            if step > digits.tiny and not (_is_whole(factor * digits.step / step) and _is_whole(offset / step)):
                yield Recast(conversion, factor, offset, step)


def _is_whole(number: float) -> bool:
    return math.isclose(number, round(number), rel_tol=1e-12)


@dataclass(frozen=True, eq=False)
class SeenValues:
    """Some records' values of one field, with NaN for null, and their segments."""

    usual: UsualValues
    values: Array
    groups: Array

    def take(self, chosen: Array) -> "SeenValues":
        return SeenValues(self.usual, self.values[chosen], self.groups[chosen])

    @cached_property
    def last_decimals(self) -> Array:
        """The step of each value's last decimal."""
        return np.maximum(10.0 ** -places_needed(self.values, self.usual.digits.error), self.usual.digits.tiny)

    @property
    def common_step(self) -> float:
        """The last decimal of nearly all the values."""
        steps = np.sort(self.last_decimals)
        return float(steps[len(steps) // 40]) if len(steps) else self.usual.digits.step

    def origins(self, stories: Sequence[Recast]) -> tuple[Array, Array]:
        """With a row for each story: the middle and the width of the interval in which each true value lay."""
        factor, offset, step = np.array([(one.factor, one.offset, one.step) for one in stories]).T[:, :, None]
        values = np.nan_to_num(self.values)
        return (values - offset) / factor, np.broadcast_to(step / np.abs(factor), (len(stories), len(values)))

    def _bounds(self, stories: Sequence[Recast], *, both_ties: bool = False) -> tuple[Array, Array]:
        """A value that lay halfway was rounded up or down. It counts for only one, unless `both_ties` is set."""
        middle, width = self.origins(stories)
        shifts = np.array([abs(one.offset / one.factor) for one in stories])[:, None]
        half = width / 2 + (np.abs(middle) + 2 * shifts + self.usual.digits.origin) * self.usual.digits.error
        return middle - half + (0 if both_ties else np.minimum(width / 1000, 4 * half - 2 * width)), middle + half

    def level_nats(self, stories: Sequence[Recast]) -> Array:
        """The log density of each value under each story, whatever its digits."""
        slopes = np.array([abs(one.factor) for one in stories])[:, None]
        nats: Array = np.log(self.usual.density(*self.origins(stories), self.groups) / slopes)
        return nats

    def digit_nats(self, stories: Sequence[Recast]) -> Array:
        """How much likelier each value's digits are under each story than if they were random."""
        digits = self.usual.digits
        slope, step, hidden = np.array([(abs(s.factor), s.step, s.hidden_digits) for s in stories]).T[:, :, None]
        step, values = np.maximum(step, digits.tiny), np.nan_to_num(self.values)
        room = (
            step
            if digits.places is None
            else np.where(hidden, step, digits.room(*self._bounds(stories), self.groups) * slope)
        )
        on_step = np.abs(values - np.rint(values / step) * step) <= np.abs(values) * digits.error + digits.tiny
        nats: Array = np.log(on_step * room / np.minimum(self.last_decimals, digits.step) + _STRAY)
        return nats

    def log_chance(self, stories: Sequence[Recast], digit_nats: Array | None = None) -> Array:
        told = self.level_nats(stories) + (self.digit_nats(stories) if digit_nats is None else digit_nats)
        chance: Array = np.minimum(np.logaddexp(told + self._log_step, self._any_number + math.log(_STRAY)), 0)
        return chance

    @cached_property
    def _log_step(self) -> Array:
        nats: Array = np.log(np.minimum(self.last_decimals, self.usual.digits.step))
        return nats

    @cached_property
    def _own_digit_nats(self) -> Array:
        return self.digit_nats([UNCHANGED])

    @cached_property
    def _any_number(self) -> Array:
        """The log chance of each value if all sizes were equally likely, with the field's digits or with any."""
        size = np.hypot(np.nan_to_num(self.values), self.usual.knee)
        digits = np.logaddexp(0, self._own_digit_nats[0]) - math.log(2)
        chance: Array = np.minimum(0, self._log_step + digits - np.log(size)) - math.log(_ANY_RANGE_NATS)
        return chance

    @cached_property
    def as_they_are(self) -> Array:
        chance = self.log_chance([UNCHANGED], self._own_digit_nats)[0]
        staying = after_its_like(self.values == self.usual.rest)
        found: Array = np.where(staying, np.maximum(chance, math.log(self.usual.stays)), chance)
        return found

    def loose_chance(self) -> Array:
        """As `as_they_are`, but a value may have been rounded to fit another field's type."""
        digits = np.logaddexp(self._own_digit_nats[0] + self._log_step, np.log(0.05 * self.last_decimals))
        chance: Array = self.level_nats([UNCHANGED])[0] + digits
        return chance

    def untouched(self, stories: Sequence[Recast]) -> Array:
        """True for nulls, and for zeros where only zero gives zero."""
        tick = self.usual.digits.tick
        keeps_zero = np.array([not one.offset and one.step / abs(one.factor) <= 1.001 * tick for one in stories])
        found: Array = np.isnan(self.values) | (keeps_zero[:, None] & (self.values == 0))
        return found

    def evidence(self, stories: Sequence[Recast]) -> Array:
        """For each story and each value, the evidence that the story made it."""
        nats = (self.log_chance(stories) - self.as_they_are).clip(-MOST_NATS, MOST_NATS)
        # A dry spell is no sign that small values are being rounded away.
        idle = (
            (self.values == 0) & (self.usual.rest == 0) & np.array([abs(one.factor) >= 1 for one in stories])[:, None]
        )
        return np.where(self.untouched(stories) | (idle & (nats > 0)), 0, nats)

    def strangeness(self, story: Recast | None = None) -> Array:
        """The evidence that each value is just any number, and not a usual one or what the story makes of one."""
        chance = self.log_chance([story])[0] if story else self.as_they_are
        return np.where(np.isnan(self.values), 0, (self._any_number - chance).clip(-MOST_NATS, MOST_NATS))

    def undone(self, story: Recast) -> Array:
        """The true values, and NaN wherever the story has lost one."""
        digits = self.usual.digits
        (low,), (high,) = self._bounds([story], both_ties=True)
        if digits.places is None:
            found = np.where(story.step > digits.tiny, np.nan, self.origins([story])[0][0])
        elif story.hidden_digits:
            low, high = (digits.rounded(one) for one in (0.99 * low + 0.01 * high, 0.01 * low + 0.99 * high))
            found = np.where(low == high, low, np.nan)
        else:
            found = digits.only_value(low, high, self.groups)
        return np.where(self.untouched([story])[0], self.values, found)


def null_evidence(nulls: Array, usual_nulls: Array) -> Array:
    share = (usual_nulls.sum() + 0.2) / (len(usual_nulls) + 1)
    return constant_evidence(nulls, np.where(after_its_like(nulls), max(share, share_that_stays(usual_nulls)), share))


def constant_evidence(matches: Array, usual_share: Array | float) -> Array:
    """The evidence that records were given one value, or null, which they would have had with this chance."""
    return np.where(matches, np.minimum(-np.log(usual_share), MOST_NATS), -MOST_NATS)
