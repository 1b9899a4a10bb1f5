"""The stories that are worth trying on a numeric field, ranked by the evidence that some records give for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from gatekeeper.columns.columns import NUMBERS, FieldType
from gatekeeper.contract.model import Contract, Field
from gatekeeper.judge.causes.accounts import code_fields, neighbours
from gatekeeper.judge.causes.digits import DOUBLE_ERROR, FLOAT_ERROR
from gatekeeper.judge.causes.evidence import PooledRows, nearest_of, spread
from gatekeeper.judge.causes.extent import Reach, support
from gatekeeper.judge.causes.stories import (
    MOST_NATS,
    UNCHANGED,
    Recast,
    SeenValues,
    constant_evidence,
    null_evidence,
    variants,
)
from gatekeeper.judge.causes.usual import UsualValues, best_segments
from gatekeeper.judge.conversions import Conversion, plausible
from gatekeeper.judge.windows.measure import LARGEST, Array, levels_of

FEWEST_VALUES = 3
_SHORTLIST = 3
_REAL_CHANGES = (0.7, 0.85, 1.15, 1.35)
_ANY_FACTORS = [2 ** (power / 2) for power in range(2, 22)]


@dataclass(frozen=True)
class OneValue:
    """The field was given this value, or null."""

    value: float | None


@dataclass(frozen=True, eq=False)
class OtherField:
    """The field changed places with another."""

    field: Field
    usual: UsualValues


@dataclass(frozen=True)
class AnyNumber:
    """The values are not the usual ones, for no known reason."""


@dataclass(frozen=True)
class RecentValues:
    """Each value is one that came just before, as when every sensor of several is stuck at its own."""


Story = Recast | OneValue | OtherField | AnyNumber | RecentValues


@dataclass(frozen=True, eq=False)
class RankedStory:
    story: Story
    nats: float
    reach: Reach
    evidence: Array
    """Of each of the rows that it was ranked on."""


@dataclass(frozen=True, eq=False)
class StoryFinder:
    contract: Contract
    field: Field
    rows: PooledRows
    reference: Array
    """The places of the rows that show what is usual."""
    segment: str | None

    @cached_property
    def values(self) -> Array:
        return self.rows.numbers(self.field.name)

    @cached_property
    def known(self) -> Array:
        """Those of `reference` that have a finite value."""
        return self.reference.compress(np.abs(self.values[self.reference]) < LARGEST)

    @cached_property
    def penalties(self) -> dict[Conversion, float]:
        return dict(plausible(self.field))

    @cached_property
    def divided_by(self) -> str | None:
        """The field whose values are the segments."""
        stated = self.segment or self.field.drift.by
        if stated and self.rows.has(stated):
            return stated
        names = [name for name in code_fields(self.contract, self.field, 8) if self.rows.has(name)]
        places = spread(self.known, 1000)
        known = self.rows.take(places)
        best = best_segments(self.values[places], [known.groups(name) for name in names])
        return None if best is None else names[best]

    @cached_property
    def _groups(self) -> Array:
        return self.rows.groups(self.divided_by)

    def _usual_of(self, field: Field, values: Array, groups: Array) -> UsualValues:
        error = FLOAT_ERROR if field.column.type is FieldType.FLOAT else DOUBLE_ERROR
        return UsualValues(values, groups, int(self._groups.max()) + 1, error)

    @cached_property
    def seen(self) -> SeenValues:
        """All the rows."""
        usual = self._usual_of(self.field, self.values[self.known], self._groups[self.known])
        return SeenValues(usual, self.values, self._groups)

    def ranked(self, places: Array, seen: SeenValues) -> list[RankedStory]:
        """The best first. `seen` are the values at `places`."""
        recasts = [*self._recasts(seen)]
        others: list[Story] = [AnyNumber(), RecentValues(), *self._constants(seen.values), *self._swaps(places)]
        evidence = np.vstack([*(self.evidence(one, places, seen) for one in others), seen.evidence(recasts)])
        stories: list[Story] = [*others, *recasts]
        totals, reaches = support(evidence, self.rows.take(places))
        # A conversion that leaves little but zeros is no better an account than zeros are.
        digits = seen.usual.digits
        blurs = [one.conversion is not None and one.step > 5 * abs(one.factor) * digits.tick for one in recasts]
        totals[len(others) :] -= 1 + 6 * np.array(blurs) + [one.cost(digits.step) for one in recasts]
        # Whatever value a field is stuck at, its first record is no evidence of it.
        totals -= evidence.max(axis=1) * [isinstance(one, OneValue) and bool(one.value) for one in stories]
        found = map(RankedStory, stories, totals.round(6).tolist(), reaches, evidence)
        return sorted(found, key=lambda one: -one.nats)

    def _recasts(self, seen: SeenValues) -> Iterator[Recast]:
        few = seen.take(spread(np.flatnonzero(np.nan_to_num(seen.values)), 80))
        usual_step, step = seen.usual.digits.step, few.common_step
        conversions, penalties = [*self.penalties], np.array([*self.penalties.values()])
        changes = [*((one.factor, one.offset) for one in conversions), *((one, 0) for one in _ANY_FACTORS)]
        nats = few.level_nats([UNCHANGED, *(Recast(None, *change, min(step, usual_step)) for change in changes)])
        totals, of_any = np.split(_rough_support(nats), [len(conversions)])
        # Levels move, so the common mistakes are tried even if they fit less well.
        likeliest = np.lexsort((-totals, penalties, totals < totals.max() / 2))[:_SHORTLIST]
        for place in np.union1d(np.argsort(5 * penalties - totals, kind="stable")[:_SHORTLIST], likeliest):
            yield from variants(conversions[place], seen.usual, step)
        yield from (Recast(None, one, 0, min(step, usual_step), hidden_digits=True) for one in _REAL_CHANGES)
        for first, last in ((0, 4), (4, len(of_any))):
            if of_any[first:last].max() > 0:
                yield from self._unlisted(few, _ANY_FACTORS[first + of_any[first:last].argmax()])
        yield from _real_shifts(seen.usual, min(step, usual_step))
        top = int(np.floor(np.log10(np.abs(seen.usual.values).mean() or 1))) + 1
        steps = {10.0**power for power in range(top - 4, top + 1)} | {step, 1}
        yield from (Recast(None, step=one, hidden_digits=True) for one in sorted(steps) if one > 1.5 * usual_step)

    def _unlisted(self, few: SeenValues, roughly: float) -> Iterator[Recast]:
        """The whole factor of about this size that fits the digits best, so that no listed one is taken for it."""
        unit = 10 ** max(0, int(np.log10(roughly)) - 1)
        factors = range(max(2, int(roughly / 1.5 / unit)) * unit, int(1.5 * roughly) + 1, unit)
        listed = {one.factor for one in self.penalties}
        if few.usual.digits.places is not None and (told := [Recast(None, f) for f in factors if f not in listed]):
            yield told[_rough_support(few.log_chance([UNCHANGED, *told])).argmax()]

    def _constants(self, values: Array) -> Iterator[OneValue]:
        """Null, and the value that has gained most."""
        yield OneValue(None)
        found, counts = np.unique(values[np.abs(values) < LARGEST], return_counts=True)
        if len(found):
            known = self.seen.usual.ordered
            expected = (np.searchsorted(known, found, "right") - np.searchsorted(known, found) + 1) / len(known)
            yield OneValue(float(found[(counts * np.log(counts / len(values) / expected)).argmax()]))

    def _swaps(self, places: Array) -> Iterator[OtherField]:
        """With the field whose values have become most like this one's, if any have."""
        others = [one for one in neighbours(self.contract, self.field, NUMBERS, 24) if self.rows.has(one.name)]
        usual = self.seen.usual
        if not others:
            return
        now = spread(places, 100)
        both = np.append(now, spread(self.known, 100))
        rows = self.rows.take(both)
        values = np.array([rows.numbers(other.name) for other in others])
        central = np.abs(usual.below(np.nan_to_num(values), self._groups[both]) - 0.5) < 0.45
        alike = np.array([central & ~np.isnan(values), nearest_of(usual.ordered, values) == values])
        gains = (alike[..., : len(now)].mean(axis=-1) - alike[..., len(now) :].mean(axis=-1)).max(axis=0)
        other = others[gains.argmax()]
        theirs = self.rows.take(self.reference).numbers(other.name)
        usable = np.abs(theirs) < LARGEST
        if gains.max() > 0.08 and usable.sum() >= FEWEST_VALUES:
            yield OtherField(other, self._usual_of(other, theirs[usable], self._groups[self.reference][usable]))

    def evidence(self, story: Story, places: Array, seen: SeenValues | None = None) -> Array:
        """For each of some rows, the evidence that the story made its value."""
        seen = seen or self.seen.take(places)
        nulls = np.isnan(seen.values)
        match story:
            case AnyNumber():
                return seen.strangeness()
            case RecentValues():
                usual = (_repeated(seen.usual.values).sum() + 1) / (len(seen.usual.values) + 2)
                nats = np.where(_repeated(seen.values), -np.log(usual), np.log(0.05))
                return np.where(nulls | (seen.values == seen.usual.rest), 0, nats)
            case OneValue(None):
                return null_evidence(nulls, np.isnan(self.values[self.reference]))
            case OneValue(value):
                chance = np.maximum(np.exp(seen.as_they_are), (seen.usual.values == value).mean())
                return np.where(nulls, 0, constant_evidence(seen.values == value, chance))
            case OtherField():
                return self._swap_evidence(story, places, seen)
            case Recast():
                return seen.evidence([story]).ravel()

    def _swap_evidence(self, other: OtherField, places: Array, seen: SeenValues) -> Array:
        values = np.append(seen.values, self.rows.take(places).numbers(other.field.name))
        reference, chances = self.rows.take(self.reference), []
        for field, usual in ((self.field, seen.usual), (other.field, other.usual)):
            null = 0.02 + 0.96 * np.isnan(reference.numbers(field.name)).mean()
            filled = SeenValues(usual, values, np.tile(seen.groups, 2)).loose_chance() + np.log1p(-null)
            chances.append(np.where(np.isnan(values), np.log(null), filled))
        mine, theirs = (chances[1] - chances[0]).reshape(2, -1)
        # That the other field has moved is not enough.
        swapped: Array = np.minimum(mine - theirs, 3 * mine + 1).clip(-MOST_NATS, MOST_NATS)
        return swapped

    def by_chance(self, story: Story) -> float:
        """The support that a story gets from records that are in order, such as a dry spell gives to zeros."""
        totals, _ = support(self.evidence(story, self.reference)[None], self.rows.take(self.reference))
        nats = 1.5 * float(totals[0])
        if isinstance(story, OneValue) and story.value:
            # A smooth series rests now at one value and now at another.
            known = self.seen.usual.values
            longest = np.diff(np.flatnonzero(np.diff(known, prepend=np.nan, append=np.nan))).max()
            nats += 2 * (longest - 1) * np.log(len(np.unique(known)))
        return nats


def _real_shifts(usual: UsualValues, step: float) -> Iterator[Recast]:
    """Where values have both signs, a bad day moves them across zero much as a flipped sign does."""
    low, middle, high = levels_of(usual.ordered.tolist())
    if low < 0 < high:
        for factor, shift in product((1, 1.7), (-0.6, -0.25, 0.25, 0.6)):
            yield Recast(None, factor, middle * (1 - factor) + shift * (high - low), step, hidden_digits=True)


def _rough_support(nats: Array) -> Array:
    """For each row but the first, its evidence against the first, whether most values have it or only some."""
    ratios = np.expm1((nats[1:] - nats[0]).clip(-MOST_NATS, MOST_NATS))
    found: Array = np.maximum(*(np.log1p(share * ratios).sum(axis=1) for share in (0.95, 0.15)))
    return found


def _repeated(values: Array) -> Array:
    """True for a value that is among the dozen before it."""
    order = np.argsort(values, kind="stable")
    found = np.zeros(len(values), bool)
    found[order[1:]] = (np.diff(values[order]) == 0) & (np.diff(order) <= 12)
    return found
