"""Decides what happened to a numeric field: puts the best of the stories to the proof, and tells it of every row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from gatekeeper.columns.columns import INTEGERS, FieldType
from gatekeeper.findings.figures import Withheld
from gatekeeper.findings.guesses import Guess, GuessKind, Swapped
from gatekeeper.judge import guesses
from gatekeeper.judge.causes.accounts import ENOUGH_NATS, PLAIN_LOSS_NATS, Explanation, RowAccount, dividers
from gatekeeper.judge.causes.candidates import FEWEST_VALUES, OneValue, OtherField, RankedStory, Story, StoryFinder
from gatekeeper.judge.causes.evidence import spread
from gatekeeper.judge.causes.extent import locate
from gatekeeper.judge.causes.proof import Trial
from gatekeeper.judge.causes.segments import may_be_mislabelled, segments_apart
from gatekeeper.judge.causes.stories import Recast, SeenValues
from gatekeeper.judge.conversions import SIGN_FLIP, Conversion
from gatekeeper.judge.windows.measure import LARGEST, Array

_LEAST_SHARE = 0.05
"""Of the held records. A few nulls are not why the others were held."""
_RIVAL_NATS, _MOST_RIVALS = 10, 4
_STRANGE_NATS = 4
_PLAIN_NATS = 1.3
"""For the mean faulty record. With less, a real change can look the same for hundreds of records."""
_EXACT_BELOW = 1e15
"""Larger numbers may have lost a digit on their way to a double."""


def _conversion(story: Story) -> Conversion | None:
    return story.conversion if isinstance(story, Recast) else None


@dataclass(frozen=True, eq=False)
class NumberSearch:
    finder: StoryFinder
    sample: Array
    """The places of the rows to search in."""

    def explanation(self) -> Explanation | None:
        finder = self.finder
        if len(finder.known) < FEWEST_VALUES:
            return None
        held = self.sample[finder.rows.held[self.sample]]
        seen = finder.seen.take(held)
        ranked = finder.ranked(held, seen)
        best, cause, conversion = ranked[0], None, None
        if best.nats < ENOUGH_NATS / 2:
            return None
        faulty = locate(best.evidence, finder.rows.take(held), best.reach).odds > 0
        if _conversion(best.story) and best.nats >= ENOUGH_NATS:
            if conversion := self._proven(ranked, held[faulty]):
                cause = guesses.converted(finder.field, conversion)
                # The proof has ruled out other conversions, but not other ways to carry out this one.
                ranked = [one for one in ranked if _conversion(one.story) in (None, conversion)]
                ranked.sort(key=lambda one: _conversion(one.story) is None)
        elif best.nats >= ENOUGH_NATS + finder.by_chance(best.story) and faulty.mean() >= _LEAST_SHARE:
            cause = self._lossy_cause(best, held[faulty])
        best = ranked[0]
        touched = best.evidence[faulty & (best.evidence != 0)]
        enough_loss = PLAIN_LOSS_NATS + (0 if conversion or not cause else 4 * finder.by_chance(best.story))
        # Fields that are alike have records in which a swap does not show.
        each = 2 * _STRANGE_NATS if isinstance(best.story, OtherField) else _PLAIN_NATS
        is_plain = touched.sum() > each * len(touched) and (bool(conversion) or best.nats > enough_loss)
        # A flipped sign leaves no trace in the digits, and delays that are negative today may be positive tomorrow.
        is_weak_sign = conversion is SIGN_FLIP and not (is_plain and best.nats > _rival_nats(ranked) + _RIVAL_NATS)
        if cause and (is_weak_sign or _unexplained(best.story, seen, faulty) > 0.1 * faulty.sum()):
            cause = None
        told = [one.story for one in ranked if one.nats > best.nats - _RIVAL_NATS][: 1 + _MOST_RIVALS]
        return Explanation(cause, lambda: map(self._account, told), self._sound, is_plain, self._may_skip(best.story))

    def _proven(self, ranked: Sequence[RankedStory], faulty: Array) -> Conversion | None:
        finder, best = self.finder, ranked[0]
        rows, seen = finder.rows.take(self.sample), finder.seen.take(self.sample)
        finite, is_faulty = np.abs(seen.values) < LARGEST, np.isin(self.sample, faulty)
        clean = finite & ~is_faulty & (finder.evidence(best.story, self.sample, seen) < np.where(rows.held, -2, 3))
        is_faulty &= finite
        # One value fits many factors, unless the field is known to rest at one.
        varies = len(np.unique(seen.values[is_faulty])) > 1 or bool(seen.usual.rest)
        if min(clean.sum(), is_faulty.sum()) < FEWEST_VALUES or not varies:
            return None
        support = {one.story: one.nats for one in ranked if isinstance(one.story, Recast) and one.nats >= best.nats / 2}
        story = Trial(rows, seen, np.flatnonzero(is_faulty), np.flatnonzero(clean)).winner(support, finder.penalties)
        if story and (segment := finder.divided_by):
            senders = dividers(finder.contract, finder.field, rows)
            if may_be_mislabelled(finder.rows, segment, self.sample[is_faulty], seen.take(is_faulty), story, senders):
                return None
        return story.conversion if story else None

    def _lossy_cause(self, best: RankedStory, faulty: Array) -> Guess | None:
        column, usual, is_whole = self.finder.field.column, self.finder.seen.usual, best.reach.share > 0.95
        match best.story:
            case OneValue(None):
                return (GuessKind.NOT_FILLED_IN if is_whole else GuessKind.PARTLY_LOST).guess()
            # A value that is merely commoner than it was is a change of habit.
            case OneValue(float(value)) if is_whole or (usual.values == value).mean() <= best.reach.share / 3:
                shown = int(value) if column.type in INTEGERS else value
                cause = guesses.stuck(Withheld.SENSITIVE if column.sensitive else shown)
                return cause if abs(value) < _EXACT_BELOW else None
            case OtherField(other, _):
                values = self.finder.rows.take(faulty).numbers(other.name)
                fitting = usual.look_usual(values, self.finder.seen.groups[faulty]) | np.isnan(values)
                return GuessKind.SWAPPED.guess(Swapped(other.name)) if fitting.sum() > 0.9 * len(faulty) else None
            case Recast(factor=1, offset=0):
                return GuessKind.ROUNDED.guess()
        return None

    def _may_skip(self, story: Story) -> bool:
        usual = self.finder.seen.usual
        if story == OneValue(0):
            # Small values that were scaled down are zeros in part, and the others look as usual.
            return usual.knee > 3 * usual.digits.tick
        return story == OneValue(None) or _conversion(story) is not None

    def _account(self, story: Story) -> RowAccount:
        field, seen = self.finder.field, self.finder.seen
        evidence = self.finder.evidence(story, np.arange(len(seen.values)), seen)
        if not isinstance(story, Recast):
            return RowAccount(evidence, np.zeros(len(evidence), bool))
        untouched = seen.untouched([story])[0]
        # Where people spell a factor in several ways, only digits can tell which one a producer used.
        if not story.conversion or (story.hidden_digits and story.conversion.short_factors):
            return RowAccount(evidence, untouched, segments=seen.groups)
        undone = seen.undone(story)
        sure = seen.usual.look_usual(undone, seen.groups) & (np.maximum(abs(undone), abs(seen.values)) < _EXACT_BELOW)
        sure &= (field.min is None or float(field.min) <= undone) & (field.max is None or undone <= float(field.max))
        shown = np.flatnonzero(self.finder.rows.held & sure & (evidence > 0))
        sure &= ~np.isin(seen.groups, segments_apart(SeenValues(seen.usual, undone, seen.groups).take(shown)))
        values = pl.Series(field.name, np.where(sure, undone, np.nan), nan_to_null=True)
        if field.column.type is FieldType.DECIMAL:
            values = values.cast(pl.String)
        return RowAccount(evidence, untouched, values.cast(field.column.dtype, strict=False), seen.groups)

    def _sound(self, good: Array, strictly: bool) -> Array:
        finder, places = self.finder, np.flatnonzero(good)
        if not len(places):
            return good
        sound: Array = good & (
            finder.seen.usual.look_usual(finder.values, finder.seen.groups) | np.isnan(finder.values)
        )
        few = spread(places, 1000)
        second = finder.ranked(few, finder.seen.take(few))[0]
        if second.nats < (ENOUGH_NATS if strictly else 2 * ENOUGH_NATS) + finder.by_chance(second.story):
            return sound
        if strictly:
            return np.zeros(len(good), bool)
        evidence = finder.evidence(second.story, places)
        odds = locate(evidence, finder.rows.take(places), second.reach).odds
        # Where the level moves anyway, a slight shift is taken for the weather.
        if evidence[odds > 0].sum() > min(_PLAIN_NATS, 6 * finder.seen.usual.moving) * (odds > 0).sum():
            sound[places] &= odds < -6
        return sound


def _rival_nats(ranked: Sequence[RankedStory]) -> float:
    """Of the best real change."""
    return max(one.nats for one in ranked if isinstance(one.story, Recast) and not one.story.conversion)


def _unexplained(story: Story, seen: SeenValues, faulty: Array) -> int:
    """How many of the values are strange, both as they are and by the story."""
    left = seen.strangeness(story) > _STRANGE_NATS if isinstance(story, Recast) else ~faulty
    return int((left & (seen.strangeness() > _STRANGE_NATS)).sum())
