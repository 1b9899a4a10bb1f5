"""One field's traces in one span of records: following those that are open, and finding new ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gatekeeper.judge.tracing.authority import FEW, LEAST_GAIN, LEAST_OF_SUBSET, ruling_on
from gatekeeper.judge.tracing.effects import FieldRows
from gatekeeper.judge.tracing.first_signs import has_first_sign
from gatekeeper.judge.tracing.fitting import FaultStory
from gatekeeper.judge.tracing.following import Followed, follow, recalled
from gatekeeper.judge.tracing.outlook import Outlook, Tracing
from gatekeeper.judge.tracing.searching import StorySearch
from gatekeeper.judge.tracing.steps import step_alarm
from gatekeeper.judge.tracing.traces import Damage, FieldLevels, Trace
from gatekeeper.judge.tracing.watches import Watch
from gatekeeper.judge.verdicts import Misgiving
from gatekeeper.judge.windows.measure import Array
from gatekeeper.limits import MAX_OPEN_TRACES

_BETTER_SUBSET = 10.0
_ENOUGH_TO_FIT = 320


class FieldTracer:
    """It is made for one outlook, and changes nothing that it is given."""

    def __init__(self, tracing: Tracing, watch: Watch, outlook: Outlook, levels: FieldLevels) -> None:
        self.watch, self.outlook, self.levels = watch, outlook, levels
        self._tracing = tracing
        self._passing = np.zeros(len(outlook.rows), bool)
        self.skipped: Array | None = None
        """True for the rows that some trace accounts for."""
        self.earlier: list[Followed] = []
        """The traces that are past or accepted."""
        self.open: list[Followed | None] = []
        """What became of each trace that was open. None where another has taken its place."""
        self.new: list[Followed] = []
        self.misgiving = Misgiving.NONE

    def follow(self, earlier: Sequence[Trace], still_open: Sequence[Trace]) -> None:
        for trace in earlier:
            rows = self._rows()
            self.earlier.append(self._skip(self._followed(trace, rows, lets_through=trace.end_offset is None)))
        for number, trace in enumerate(still_open):
            rows = self._rows().without(self._of_subsets(still_open[number + 1 :]) if trace.subset else None)
            refitted = self._refitted(trace, rows)
            followed = self._skip(self._followed(refitted, rows))
            is_same = (refitted.subset, refitted.only_marks) == (trace.subset, trace.only_marks)
            self.open.append(followed if is_same else None)
            self.new += [followed] * (not is_same)
            if followed.may_have_ended:
                self.misgiving = Misgiving.GRAVE_DOUBT

    def take_up(self, withdrawn: Sequence[Trace]) -> None:
        """Each is a new fault if the span has it. Otherwise it is past, and its records no evidence of anything."""
        offsets, own = self.outlook.offsets, self.outlook.own
        for trace in withdrawn:
            followed = self._followed(trace, self._rows())
            # The edge of a moderate change is blurred, and it is likelier to lie here than a few records on.
            is_blurred = followed.trace.end_offset is not None and not trace.effect.is_gross
            if followed.faulty[own].sum() < (FEW if is_blurred else 1):
                followed = self._followed(replace(trace, end_offset=offsets.item(own.start)), self._rows())
            self.take(followed)
            if followed.may_have_ended:
                self.misgiving = Misgiving.GRAVE_DOUBT

    def search(self, *, is_warming: bool) -> None:
        """Screen the rows that no trace accounts for, and trace what the screen finds."""
        outlook, screen = self.outlook, self._tracing.screens[self.watch.name]
        while len(self.open) + len(self.new) < MAX_OPEN_TRACES:
            screened, found = screen.screen(outlook.batch, self.levels, outlook.rows, outlook.span, self.skipped), None
            strongest = {alarm.symptom: alarm for alarm in reversed(screened.alarms)}
            for alarm in (alarm for alarm in screened.alarms if strongest[alarm.symptom] is alarm):
                search = StorySearch(self._tracing, outlook, self._rows())
                found, misgiving, only_marks = ruling_on(alarm, search, is_warming=is_warming)
                self.misgiving = max(self.misgiving, misgiving)
                if found:
                    break
            if not found:
                self.misgiving = max(self.misgiving, screened.misgiving)
                return
            if not self._take_story(found, search.field, only_marks=only_marks):
                return

    def search_for_step(self, *, is_warming: bool) -> None:
        """It takes less evidence than the screen asks for, so it can only mark."""
        alarm = step_alarm(self.watch, self.outlook.batch, self.levels, self.outlook.rows, self.skipped)
        if alarm and len(self.open) + len(self.new) < MAX_OPEN_TRACES:
            search = StorySearch(self._tracing, self.outlook, self._rows())
            found, _, only_marks = ruling_on(alarm, search, is_warming=is_warming)
            if found and only_marks and found.subset is None:
                self._take_story(found, search.field, only_marks=True)

    def is_in_doubt(self, least: Misgiving, *, is_awake: bool) -> bool:
        if self.misgiving >= least:
            return True
        is_plain = self.outlook.batch.of(self.watch).is_plain
        return is_awake and not is_plain and has_first_sign(self._rows(), self.outlook.own)

    def narrowed(self, window_rows: int) -> Followed | None:
        """The likeliest story of a window that failed. It counts for nothing until it is taken."""
        search, stop = StorySearch(self._tracing, self.outlook, self._rows()), self.outlook.own.stop
        first = max(0, stop - window_rows)
        subsets = [None, *search.odd_subsets(slice(first, stop))]
        found = search.best(np.arange((first + stop) // 2, stop), subsets, range(first, stop))
        if not found or found.gain < LEAST_GAIN or len(self.open) + len(self.new) >= MAX_OPEN_TRACES:
            return None
        trace = replace(self._trace_of(found), needs_window=not found.effect.is_gross)
        if found.effect.damage is Damage.NEW_CODE and found.subset is None:
            trace = replace(trace, only_marks=search.new_code(found).is_an_arrival)
        return self._followed(trace, search.field)

    def take(self, followed: Followed) -> None:
        self.new.append(self._skip(followed))

    def _take_story(self, found: FaultStory, rows: FieldRows, *, only_marks: bool) -> bool:
        """Unless too few records have it, or none of the span's."""
        followed = self._followed(replace(self._trace_of(found), only_marks=only_marks), rows)
        if not followed.faulty[self.outlook.own].any() or followed.faulty.sum() < LEAST_OF_SUBSET:
            return False
        self.take(followed)
        return True

    def _rows(self) -> FieldRows:
        return FieldRows(self.watch, self.outlook.batch, self.levels, self.outlook.rows, self.skipped)

    def _of_subsets(self, traces: Sequence[Trace]) -> Array | None:
        """The rows that other subsets' faults may have, which would spoil the steps to and from a trace's own."""
        batch, rows, offsets = self.outlook.batch, self.outlook.rows, self.outlook.offsets
        own = [batch.members(one.subset, rows) & (offsets >= one.onset_offset) for one in traces if one.subset]
        return np.logical_or.reduce(own) if own else None

    def _followed(self, trace: Trace, rows: FieldRows, *, lets_through: bool = False) -> Followed:
        offsets, own = self.outlook.offsets, self.outlook.own
        if trace.end_offset is None:
            followed = follow(trace, rows, offsets, own, self._passing)
        else:
            followed = recalled(trace, rows, offsets)
        if (lets_through or trace.only_marks) and trace.effect.damage is Damage.RESCALED:
            # What may pass is that change, and no further one.
            passing = followed.faulty & rows.look_normal_without(trace.effect)
            return replace(followed, faulty=passing, lets_through=True)
        return followed

    def _skip(self, followed: Followed) -> Followed:
        if followed.lets_through:
            self._passing |= followed.faulty
        self.skipped = followed.faulty if self.skipped is None else self.skipped | followed.faulty
        return followed

    def _trace_of(self, found: FaultStory) -> Trace:
        onset = self.outlook.offsets.item(found.faulty[0])
        return Trace(
            self.watch.name, found.effect, found.subset, onset, scattered=found.scattered, fitted_to=len(found.faulty)
        )

    def _refitted(self, trace: Trace, rows: FieldRows) -> Trace:
        """A young trace is fitted again whenever its records have doubled."""
        if trace.onset_offset <= self.outlook.offsets[0] or trace.fitted_to >= _ENOUGH_TO_FIT:
            return trace
        faulty = np.flatnonzero(self._followed(trace, rows).faulty)
        if len(faulty) < 2 * trace.fitted_to:
            return trace
        search, anchor = StorySearch(self._tracing, self.outlook, rows), faulty.item(len(faulty) // 2)
        drastic = trace.effect.is_drastic and not trace.needs_window
        found = search.around(anchor, faulty, drastic=drastic)
        if found and found.subset != trace.subset:
            same = search.best(faulty, [trace.subset], range(anchor, anchor + 1), drastic=drastic)
            if found.best_gain > (same.best_gain if same else 0) + _BETTER_SUBSET:
                only_marks = _still_only_marks(trace, found)
                return replace(self._trace_of(found), needs_window=trace.needs_window, only_marks=only_marks)
            found = same
        trace = replace(trace, fitted_to=len(faulty))
        if not found:
            return trace
        onset = self._trace_of(found).onset_offset
        only_marks = _still_only_marks(trace, found)
        return replace(trace, effect=found.effect, scattered=found.scattered, onset_offset=onset, only_marks=only_marks)


def _still_only_marks(trace: Trace, refitted: FaultStory) -> bool:
    return trace.only_marks and (refitted.effect.is_slight or refitted.effect.damage is Damage.NEW_CODE)
