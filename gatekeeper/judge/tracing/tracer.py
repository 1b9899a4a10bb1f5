"""One field's traces in one span of records: following those that are open, and finding new ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gatekeeper.findings.subset import Subset
from gatekeeper.judge.tracing import chances
from gatekeeper.judge.tracing.chances import MODERATE, Symptom
from gatekeeper.judge.tracing.codes import NewCode
from gatekeeper.judge.tracing.effects import FieldRows
from gatekeeper.judge.tracing.fitting import FaultStory, best_story
from gatekeeper.judge.tracing.following import Followed, follow, recalled
from gatekeeper.judge.tracing.outlook import Outlook, Tracing
from gatekeeper.judge.tracing.screen import Alarm
from gatekeeper.judge.tracing.traces import Damage, Effect, FieldLevels, Trace
from gatekeeper.judge.tracing.watches import ALL, KEYS, Watch
from gatekeeper.judge.windows.measure import Array
from gatekeeper.limits import MAX_OPEN_TRACES

_LEAST_GAIN = 12.0
_LEAST_OF_SUBSET, _LEAST_OF_ALL = 3, 6
"""Fewer faulty records than this are outliers."""
_FEW, _SOME = 10, 40
"""With so few faulty records, more are worth waiting for, or worth a look if they are there."""
_BETTER_SUBSET = 10.0
_LEAST_JUMP = 3.0
_NEAR_ZERO = Symptom.SIGN, Symptom.SOMEWHAT_SMALLER, Symptom.SMALLER, Symptom.FAR_SMALLER, Symptom.FAR_OUT
"""What a measure that crosses zero comes to by itself, though never in one jump."""
_KEEP_STEPS = Damage.ROUNDED, Damage.RESCALED
_SIGHT_RECORDS = 100
_MOST_SUBSETS = 16


class FieldTracer:
    """It is made for one outlook, and changes nothing that it is given."""

    def __init__(
        self, tracing: Tracing, watch: Watch, outlook: Outlook, levels: FieldLevels, earlier: Sequence[Trace]
    ) -> None:
        """`earlier` are the field's traces that are past or accepted."""
        self.watch, self.outlook, self.levels = watch, outlook, levels
        self._tracing, self._is_warming = tracing, False
        self.skipped: Array | None = None
        """True for the rows that some trace accounts for."""
        self.earlier = [self._add(trace) for trace in earlier]
        self.open: list[Followed | None] = []
        """What became of each trace that was open. None where one with another subset has taken its place."""
        self.new: list[Followed] = []
        self.hint = self.doubt = False
        """As in `Screened`."""

    def follow(self, traces: Sequence[Trace]) -> None:
        for trace in traces:
            refitted = self._refitted(trace)
            followed = self._add(refitted)
            self.open.append(followed if refitted.subset == trace.subset else None)
            self.new += [followed] * (refitted.subset != trace.subset)
            self.hint |= followed.may_have_ended
            self.doubt |= followed.may_have_ended

    def search(self, *, is_warming: bool) -> None:
        """Screen the rows that no trace accounts for, and trace what the screen finds."""
        self._is_warming = is_warming
        outlook, screen = self.outlook, self._tracing.screens[self.watch.name]
        while len(self.open) + len(self.new) < MAX_OPEN_TRACES:
            screened = screen.screen(outlook.batch, self.levels, outlook.rows, outlook.span, self.skipped)
            strongest = {alarm.symptom: alarm for alarm in reversed(screened.alarms)}
            alarms = [alarm for alarm in screened.alarms if strongest[alarm.symptom] is alarm]
            found = next(filter(None, map(self._story_of, alarms)), None)
            if found is None:
                self.hint |= screened.hint
                self.doubt |= screened.doubt
                return
            self.hint |= len(found.faulty) < _SOME and not found.is_over
            self.doubt |= len(found.faulty) < _FEW and not found.is_over
            followed = self._followed(self._trace_of(found))
            if not followed.faulty[outlook.own].any() or followed.faulty.sum() < _LEAST_OF_SUBSET:
                return
            self.take(followed)

    def narrowed(self, window_rows: int) -> Followed | None:
        """The likeliest story of a window that failed. It counts for nothing until it is taken."""
        field, stop = self._rows(), self.outlook.own.stop
        first = max(0, stop - window_rows)
        subsets = [None, *self._odd_subsets(field, slice(first, stop))]
        found = self._best(field, np.arange((first + stop) // 2, stop), subsets, range(first, stop))
        if not found or found.gain < _LEAST_GAIN or len(self.open) + len(self.new) >= MAX_OPEN_TRACES:
            return None
        trace = replace(self._trace_of(found), needs_window=not found.effect.is_gross)
        if found.effect.damage is Damage.NEW_CODE and found.subset is None:
            trace = replace(trace, only_marks=self._new_code(found).is_an_arrival)
        return self._followed(trace)

    def take(self, followed: Followed) -> None:
        self.new.append(followed)
        self._skip(followed)

    def release(self, followed: Followed) -> None:
        """Let the window's rules see the records of an open trace again."""
        self.open = [None if one is followed else one for one in self.open]

    def _rows(self) -> FieldRows:
        return FieldRows(self.watch, self.outlook.batch, self.levels, self.outlook.rows, self.skipped)

    def _followed(self, trace: Trace) -> Followed:
        if trace.end_offset is None:
            return follow(trace, self._rows(), self.outlook.offsets, self.outlook.own)
        return recalled(trace, self._rows(), self.outlook.offsets)

    def _add(self, trace: Trace) -> Followed:
        followed = self._followed(trace)
        self._skip(followed)
        return followed

    def _skip(self, followed: Followed) -> None:
        self.skipped = followed.faulty if self.skipped is None else self.skipped | followed.faulty

    def _trace_of(self, found: FaultStory) -> Trace:
        onset = self.outlook.offsets.item(found.faulty[0])
        return Trace(
            self.watch.name, found.effect, found.subset, onset, scattered=found.scattered, fitted_to=len(found.faulty)
        )

    def _best(
        self,
        field: FieldRows,
        suspects: Array,
        subsets: Sequence[Subset | None],
        within: range,
        *,
        gross: bool = False,
    ) -> FaultStory | None:
        """A factor that was read off the suspects is read again off the records that it picks."""

        def effects(of: Array) -> list[Effect]:
            return [one for one in field.effects(of) if one.is_drastic or not gross]

        found = best_story(field, effects(suspects), subsets, within)
        if found and found.effect.damage is Damage.RESCALED and not np.array_equal(found.faulty, suspects):
            again = [found.effect, *sorted({*effects(found.faulty)} - {*effects(suspects)}, key=repr)]
            return best_story(field, again, subsets, within)
        return found

    def _subsets_of(self, row: int) -> list[Subset | None]:
        batch, place = self.outlook.batch, self.outlook.rows.start + row
        subsets = (self._tracing.subset(batch, divider, place) for divider in (*self.watch.dividers, KEYS))
        return [None, *(one for one in subsets if one and not batch.members(one, self.outlook.rows).all())]

    def _odd_subsets(self, field: FieldRows, window: slice) -> Iterator[Subset]:
        """Those whose values in the window differ most from the others'."""
        batch, rows = self.outlook.batch, self.outlook.rows[window]
        signs = field.scatter * field.sized, field.cells == chances.NULL, field.cells == chances.ZERO
        standard = [(own - own.mean()) / own.std() for kind in signs if (own := kind[window]).any() and own.std()]
        if not standard:
            return
        order, ranked = batch.subsets((*self.watch.dividers, KEYS), rows), []
        for group in np.flatnonzero(order.ends - order.starts >= _FEW).tolist():
            own, divider = order.places[order.starts[group] : order.ends[group]], order.dividers[group]
            oddness = max(abs(kind[own].sum()) for kind in standard) / len(own) ** 0.5
            ranked.append((-oddness, (*self.watch.dividers, KEYS).index(divider), own[0], divider))
        for _, _, row, divider in sorted(ranked)[:_MOST_SUBSETS]:
            if subset := self._tracing.subset(batch, divider, rows[row]):
                yield subset

    def _story_of(self, alarm: Alarm) -> FaultStory | None:
        """None unless it may hold records on its own evidence."""
        if alarm.symptom is Symptom.NEW_CODE:
            return self._renaming(alarm)
        field, is_far = self._rows(), alarm.symptom in (Symptom.FAR_OUT, Symptom.ROUNDED, *MODERATE)
        found = self._best(
            field, alarm.suspects, self._subsets_of(alarm.row), range(alarm.row, alarm.row + 1), gross=not is_far
        )
        if not found or found.gain < _LEAST_GAIN or found.faulty[0] >= self.outlook.own.stop:
            return None
        damage, magnitudes = found.effect.damage, self.watch.magnitudes
        if damage is Damage.BROKEN_RULES and found.subset is None:
            # That is for the window's rule to decide.
            return None
        if magnitudes and magnitudes.by_difference and alarm.symptom in _NEAR_ZERO and found.jump < _LEAST_JUMP:
            return None
        if found.scattered and not (found.effect.is_gross or alarm.symptom is Symptom.FAR_OUT):
            return None
        if not found.effect.is_gross and not self._begins_in_sight(field, found):
            return None
        if alarm.symptom is Symptom.ROUNDED and (found.subset or found.effect.damage not in _KEEP_STEPS):
            return None
        if alarm.symptom in MODERATE and not (
            (found.effect.is_gross and not found.scattered) or self._is_sharp(found, alarm)
        ):
            return None
        is_enough = len(found.faulty) >= (_LEAST_OF_SUBSET if found.subset else _LEAST_OF_ALL)
        if is_enough:
            return found
        self.hint |= not found.is_over
        self.doubt |= not found.is_over
        return None

    def _renaming(self, alarm: Alarm) -> FaultStory | None:
        """Each of the commonest new codes is tried alone, since harmless ones may have come as well."""
        field, own = self._rows(), self.outlook.own
        new = field.new_codes(alarm.suspects[alarm.suspects >= own.start])
        for code, row in (*new.items(), (None, alarm.row)):
            effects = [Effect(Damage.NEW_CODE, code=code)]
            found = best_story(field, effects, self._subsets_of(row), range(row, row + 1))
            if found and found.faulty[0] < own.stop:
                new_code = self._new_code(found)
                if new_code.is_surely_a_fault:
                    return found
                self.hint |= new_code.is_sudden and not found.is_over
                self.doubt |= new_code.is_sudden and not found.is_over and len(found.faulty) < _SOME
        return None

    def _begins_in_sight(self, field: FieldRows, found: FaultStory) -> bool:
        """After a start, a pause or a hold, a measure may be anywhere near where it was, so that only a step counts."""
        before = np.flatnonzero(field.sized[: found.faulty[0]])[-_SIGHT_RECORDS:]
        if self._is_warming or len(before) < 2 * _FEW:
            return False
        if found.effect.damage is not Damage.RESCALED or found.effect.offset:
            return True
        step = np.median(field.scatter[found.faulty]) - np.median(field.scatter[before])
        is_after_hold = self.skipped is not None and self.skipped[before[-_FEW] : found.faulty[0]].mean() > 0.5
        return bool(step / math.log(found.effect.factor) > 0.6) and not is_after_hold

    def _is_sharp(self, found: FaultStory, alarm: Alarm) -> bool:
        """Whether a moderate change came in one jump, or in a field whose history had nothing like it."""
        effect, magnitudes = found.effect, self.watch.magnitudes
        if effect.damage is not Damage.RESCALED or found.scattered or not magnitudes:
            return False
        if not effect.offset and (magnitudes.by_difference or abs(math.log(effect.factor)) < math.log(2)):
            return False
        return found.jump >= 2 * _LEAST_JUMP or not self.watch.worst(ALL).usual.get(alarm.symptom)

    def _new_code(self, found: FaultStory) -> NewCode:
        batch, rows = self.outlook.batch, self.outlook.rows
        members = np.flatnonzero(batch.members(found.subset, rows))
        return NewCode.of(batch.groups(self.watch.name), rows.start + members, members.searchsorted(found.faulty))

    def _refitted(self, trace: Trace) -> Trace:
        """A young trace is fitted again whenever its records have doubled."""
        outlook = self.outlook
        if trace.onset_offset <= outlook.offsets[0] or trace.fitted_to >= 8 * _SOME:
            return trace
        faulty = np.flatnonzero(self._followed(trace).faulty)
        if len(faulty) < 2 * trace.fitted_to:
            return trace
        field, anchor = self._rows(), faulty.item(len(faulty) // 2)
        gross = trace.effect.is_drastic and not trace.needs_window
        same = self._best(field, faulty, [trace.subset], range(anchor, anchor + 1), gross=gross)
        others = [subset for subset in self._subsets_of(anchor) if subset != trace.subset]
        other = self._best(field, faulty, others, range(anchor, anchor + 1), gross=gross)
        if other and other.best_gain > (same.best_gain if same else 0) + _BETTER_SUBSET:
            return replace(self._trace_of(other), needs_window=trace.needs_window, only_marks=trace.only_marks)
        trace = replace(trace, fitted_to=len(faulty))
        if not same:
            return trace
        return replace(
            trace, effect=same.effect, scattered=same.scattered, onset_offset=self._trace_of(same).onset_offset
        )
