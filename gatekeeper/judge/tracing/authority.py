"""Which alarms may hold records though no window has failed.

Real streams have storms and seasons that no history had. So beyond its evidence, a story needs some mark of a fault.
"""

import math
from typing import NamedTuple

import numpy as np

from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing.chances import MODERATE, NOTHING, NULL, ZERO, Symptom
from gatekeeper.judge.tracing.fitting import FaultStory, best_story
from gatekeeper.judge.tracing.screen import Alarm
from gatekeeper.judge.tracing.searching import StorySearch
from gatekeeper.judge.tracing.traces import Damage, Effect, Ticks
from gatekeeper.judge.tracing.watches import ALL, view_of
from gatekeeper.judge.verdicts import Misgiving

LEAST_GAIN = 12.0
LEAST_OF_SUBSET, _LEAST_OF_ALL = 3, 6
"""Fewer faulty records than this are outliers."""
FEW, SOME = 10, 40
"""With so few faulty records, more are worth waiting for, or worth a look if they are there."""
_SLIGHT_JUMP, _SHARP_JUMP = 3.0, 6.0
_IMPOSSIBLE = 6.0
"""The evidence in a value that clean records next to never have."""
_OVERWHELMING = 5.0
"""Times its limit."""
_NEAR_ZERO = Symptom.SIGN, Symptom.SOMEWHAT_SMALLER, Symptom.SMALLER, Symptom.FAR_SMALLER, Symptom.FAR_OUT
"""What a measure that crosses zero comes to by itself, though never in one jump."""
_OF_ANY_EFFECT = Symptom.FAR_OUT, Symptom.ROUNDED, *MODERATE
_LEAST_FACTOR, _LEAST_SEGMENTED_FACTOR = 2.0, 1.3
_LEAST_BEFORE, _MOST_BEFORE, _LEAST_FILLED = 20, 100, 2


class Ruling(NamedTuple):
    story: FaultStory | None = None
    """None unless it may hold records."""
    misgiving: Misgiving = Misgiving.NONE
    only_marks: bool = False


def ruling_on(alarm: Alarm, search: StorySearch, *, is_warming: bool) -> Ruling:
    if alarm.symptom is Symptom.NEW_CODE:
        return _of_new_code(alarm, search)
    found = search.around(alarm.row, alarm.suspects, drastic=alarm.symptom not in _OF_ANY_EFFECT)
    if not found or found.gain < LEAST_GAIN or found.faulty[0] >= search.outlook.own.stop:
        return Ruling()
    if not _suits(alarm, found, search) or not (found.effect.is_gross or _begins_in_sight(found, search, is_warming)):
        return Ruling()
    count = len(found.faulty)
    only_marks = found.effect.is_slight and alarm.symptom in MODERATE
    is_sure = only_marks or _is_unnatural(alarm, found) or _is_unheard_of(alarm, found, search)
    if count < (LEAST_OF_SUBSET if found.subset else _LEAST_OF_ALL) or not is_sure:
        return Ruling(None, _while_unproven(found, is_grave=is_sure or count < FEW))
    if found.is_over or count >= SOME:
        return Ruling(found, only_marks=only_marks)
    return Ruling(found, Misgiving.GRAVE_DOUBT if count < FEW else Misgiving.HINT, only_marks)


def _while_unproven(found: FaultStory, *, is_grave: bool) -> Misgiving:
    if found.is_over:
        return Misgiving.NONE
    if len(found.faulty) >= SOME:
        return Misgiving.HINT
    return Misgiving.GRAVE_DOUBT if is_grave else Misgiving.DOUBT


def _suits(alarm: Alarm, found: FaultStory, search: StorySearch) -> bool:
    """Whether it is a story that this kind of alarm can vouch for."""
    effect, symptom, magnitudes = found.effect, alarm.symptom, search.watch.magnitudes
    if effect.damage is Damage.BROKEN_RULES:
        # In all records, that is for the window's rule to decide.
        return found.subset is not None
    if effect.damage in (Damage.NULL, Damage.ZERO) and not _had_values(found, search):
        return False
    crosses_zero = bool(magnitudes and magnitudes.by_difference) and not _is_unheard_of(alarm, found, search)
    if crosses_zero and symptom in _NEAR_ZERO and found.jump < _SLIGHT_JUMP:
        return False
    if symptom is Symptom.ROUNDED:
        return found.subset is None and effect.damage in (Damage.ROUNDED, Damage.RESCALED)
    if found.scattered:
        return symptom is Symptom.FAR_OUT or (effect.is_gross and symptom not in MODERATE)
    if symptom not in MODERATE or effect.is_gross:
        return True
    shows_in_digits = effect.ticks is not Ticks.SAME
    if effect.damage is not Damage.RESCALED or (crosses_zero and not effect.offset and not shows_in_digits):
        return False
    # Windows see a smaller step by themselves, unless the differences between segments hide it.
    least = _LEAST_SEGMENTED_FACTOR if search.watch.segment and not found.subset else _LEAST_FACTOR
    is_large = bool(effect.offset) or abs(math.log(effect.factor)) >= math.log(least)
    is_plain = shows_in_digits or found.jump >= _SHARP_JUMP or alarm.excess >= _OVERWHELMING
    return is_large and (is_plain or search.watch.was_calm(symptom, ALL))


def _had_values(found: FaultStory, search: StorySearch) -> bool:
    """A new or rare segment may never have a value, as a bird has no hind foot. A new producer should."""
    subset, field, magnitudes = found.subset, search.field, search.watch.magnitudes
    if subset is None or search.is_producer(subset):
        return True
    if magnitudes and search.watch.is_segment(subset) and subset.digest in magnitudes.centres:
        return True
    earlier = field.cells[: found.faulty[0]][field.batch.members(subset, field.rows)[: found.faulty[0]]]
    filled = np.count_nonzero(~np.isin(earlier, (NULL, ZERO, NOTHING)))
    return bool(filled >= max(_LEAST_FILLED, len(earlier) / 2))


def _is_unheard_of(alarm: Alarm, found: FaultStory, search: StorySearch) -> bool:
    """Whether all the segments of a measure have moved at once, or one producer alone, as they never did in history."""
    watch, subset = search.watch, found.subset
    if (
        alarm.symptom not in MODERATE
        or found.scattered
        or not (search.is_producer(subset) if subset else watch.segment)
    ):
        return False
    return watch.was_calm(alarm.symptom, view_of(Divider.of(subset)) if subset else ALL)


def _is_unnatural(alarm: Alarm, found: FaultStory) -> bool:
    """A run of values that are each possible, such as a storm's delays, must last long or show in its digits."""
    if found.effect.damage is not Damage.RESCALED or found.effect.ticks is not Ticks.SAME:
        return True
    is_sudden = found.jump >= _SHARP_JUMP and (alarm.symptom in MODERATE or not found.subset)
    return is_sudden or found.typical >= _IMPOSSIBLE or alarm.excess >= _OVERWHELMING


def _begins_in_sight(found: FaultStory, search: StorySearch, is_warming: bool) -> bool:
    """After a start, a pause or a hold, a measure may be anywhere near where it was, so that only a step counts."""
    field, first = search.field, found.faulty[0]
    before = np.flatnonzero(field.sized[:first])[-_MOST_BEFORE:]
    if is_warming or len(before) < _LEAST_BEFORE:
        return False
    if found.effect.damage is not Damage.RESCALED or found.effect.offset:
        return True
    step = np.median(field.scatter[found.faulty]) - np.median(field.scatter[before])
    is_after_hold = field.skipped is not None and field.skipped[before[-FEW] : first].mean() > 0.5
    return bool(step / math.log(found.effect.factor) > 0.6) and not is_after_hold


def _of_new_code(alarm: Alarm, search: StorySearch) -> Ruling:
    """Each of the commonest new codes is tried alone, since harmless ones may have come as well."""
    own, misgiving = search.outlook.own, Misgiving.NONE
    new = search.field.new_codes(alarm.suspects[alarm.suspects >= own.start])
    for code, row in (*new.items(), (None, alarm.row)):
        effects = [Effect(Damage.NEW_CODE, code=code)]
        found = best_story(search.field, effects, search.subsets_of(row), range(row, row + 1))
        if found and found.faulty[0] < own.stop:
            new_code = search.new_code(found)
            if new_code.is_surely_a_fault:
                return Ruling(found)
            if new_code.is_sudden:
                misgiving = max(misgiving, _while_unproven(found, is_grave=False))
    return Ruling(None, misgiving)
