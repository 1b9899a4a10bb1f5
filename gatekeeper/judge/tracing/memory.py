"""A partition's traces from one span to the next: how far to look ahead, and what is remembered afterwards."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from gatekeeper.judge.tracing.level_sums import LevelWindow
from gatekeeper.judge.tracing.levels import moved_on
from gatekeeper.judge.tracing.outlook import Outlook, Tracing
from gatekeeper.judge.tracing.sieve import lanes
from gatekeeper.judge.tracing.sieve.batch import FIRST_LOOK_AHEAD, BatchSieve
from gatekeeper.judge.tracing.tracer import FieldTracer
from gatekeeper.judge.tracing.traces import Damage, Trace, TraceMemory
from gatekeeper.judge.verdicts import Haste, Misgiving, Wait
from gatekeeper.limits import LOOK_AHEAD_RECORDS, MAX_OPEN_TRACES

_LOOK_AHEADS = FIRST_LOOK_AHEAD, 100, LOOK_AHEAD_RECORDS
"""A span is judged with the first of these that leaves no hint of a fault. So it depends on the records alone."""
_WORTH_A_WAIT = {Haste.UNLESS_IN_DOUBT: Misgiving.DOUBT, Haste.UNLESS_IN_GRAVE_DOUBT: Misgiving.GRAVE_DOUBT}


class PartitionTraces:
    """It is used for one batch."""

    def __init__(self, tracing: Tracing, sieve: BatchSieve, end_row: int, memory: TraceMemory) -> None:
        """The partition's records in the batch end at `end_row`."""
        self._tracing, self._batch, self._sieve = tracing, sieve, sieve.of(end_row)
        # Under another model, a field starts where history ended.
        first = tracing.first_levels
        valid = self._kept = {
            name: own
            for name, own in memory.levels.items()
            if name in first and own.model_digest == first[name].model_digest
        }
        self._levels = first | valid
        self._past = [trace for trace in memory.past if trace.field in valid]
        self._withdrawn = [trace for trace in memory.withdrawn if trace.field in valid]
        self._accepted: list[Trace] = []
        for trace in memory.accepted:
            if trace.field in valid:
                self.accept(trace)
        self.tracers: dict[str, FieldTracer] = {}
        """Of the span that was last looked at, in the contract's order. A field that is plainly clean has none."""
        self._rows = self._span = range(0)
        """Of the first look at it."""

    @property
    def memory(self) -> TraceMemory:
        traced = {name for name, tracer in self.tracers.items() if tracer.skipped is not None}
        kept = traced.union(self._kept, self._tracing.measures)
        levels = {name: own for name, own in self._levels.items() if name in kept}
        return TraceMemory(
            levels, tuple(self._past), tuple(self._accepted), tuple(self._withdrawn), self._sieve.carried
        )

    def look(
        self,
        first_row: int,
        span: range,
        haste: Haste,
        still_open: Mapping[str, Sequence[Trace]],
        resting: Collection[str],
        warming: Collection[str],
    ) -> Wait | None:
        """Trace the span, with evidence from `first_row` on.

        The `resting` fields raise no alarm, and the `warming` ones only that of a gross fault.
        """
        origin, watches = self._sieve.origin, self._tracing.watches
        first_row, span = first_row - origin, range(span.start - origin, span.stop - origin)
        at_hand, tracers, doubt = self._sieve.end - span.stop, {}, False
        if watches and at_hand < FIRST_LOOK_AHEAD and haste is Haste.NONE:
            return Wait(len(span) + FIRST_LOOK_AHEAD)
        waits_for = _WORTH_A_WAIT.get(haste) if at_hand < LOOK_AHEAD_RECORDS else None
        looks = [range(first_row, span.stop + min(ahead, at_hand)) for ahead in _LOOK_AHEADS]
        traced = {*still_open, *(trace.field for trace in (*self._past, *self._accepted, *self._withdrawn))}
        awake = {name: own for name, own in self._levels.items() if not (own.resting or name in resting)}
        # A hint is only a reason to look further, and a doubt to wait.
        has_more = at_hand + (haste is Haste.NONE) > FIRST_LOOK_AHEAD
        least = lanes.HINT if has_more else lanes.DOUBT if waits_for else lanes.STEP
        untraced = {name: own for name, own in awake.items() if name not in traced} if traced else awake
        wanted = traced.union(self._sieve.suspects(untraced, looks[0], span, least, signs=bool(waits_for)))
        outlooks = [Outlook(self._sieve.cells, rows, span) for rows in looks] if wanted else []
        for name in filter(wanted.__contains__, watches) if wanted else ():
            earlier = [trace for trace in (*self._past, *self._accepted) if trace.field == name]
            for ahead, outlook in zip(_LOOK_AHEADS, outlooks, strict=True):
                if ahead > at_hand and haste is Haste.NONE:
                    return Wait(len(span) + ahead)
                tracer = tracers[name] = FieldTracer(self._tracing, watches[name], outlook, self._levels[name])
                tracer.follow(earlier, still_open.get(name, ()))
                tracer.take_up([trace for trace in self._withdrawn if trace.field == name])
                if name in awake:
                    tracer.search(is_warming=name in warming)
                    tracer.search_for_step(is_warming=name in warming)
                if not tracer.misgiving or ahead >= at_hand + (haste is Haste.NONE):
                    break
            doubt = doubt or bool(waits_for and tracers[name].is_in_doubt(waits_for, is_awake=name in awake))
        if doubt:
            return Wait(len(span) + at_hand + 1, in_doubt=True)
        self.tracers, self._rows, self._span = tracers, looks[0], span
        return None

    def tracer(self, name: str) -> FieldTracer | None:
        """That of any watched field, in the span that was last looked at. It is then one of the `tracers`."""
        watches = self._tracing.watches
        if name in watches and name not in self.tracers:
            outlook = Outlook(self._sieve.cells, self._rows, self._span)
            tracers = self.tracers | {name: FieldTracer(self._tracing, watches[name], outlook, self._levels[name])}
            self.tracers = {one: tracers[one] for one in watches if one in tracers}
        return self.tracers.get(name)

    def move_on(self, ended: Sequence[Trace], full_window: int, held: Collection[str | None]) -> None:
        """After the span has its verdicts. `full_window` is the length of the window that it completes, or 0.

        The levels of the `held` fields stay as they are.
        """
        self._withdrawn = []
        if self._past or self._accepted or ended:
            earlier = [(tracer, one.trace) for tracer in self.tracers.values() for one in tracer.earlier]
            over = {(trace.field, trace.onset_offset) for _, trace in earlier if trace.end_offset is not None}
            self._accepted = [trace for trace in self._accepted if (trace.field, trace.onset_offset) not in over]
            self._past = [trace for tracer, trace in earlier if (trace.end_offset or -1) > tracer.outlook.offsets[0]]
            self._past += ended
        if full_window:
            self._move_levels(full_window, held)

    def _move_levels(self, full_window: int, held: Collection[str | None]) -> None:
        rows, batch, shortcut = range(self._rows.start, self._span.stop), self._sieve.cells, self._batch.levels
        window = LevelWindow(rows.start, rows.stop - full_window, rows.stop)
        for name, watch in self._tracing.measures.items():
            if name not in held:
                levels, cells = self._levels[name], batch.of(watch)
                skipped = self.tracers[name].skipped if name in self.tracers else None
                usable = None if skipped is None else ~skipped[: len(rows)]
                found = shortcut.moved_on(levels, cells, window) if shortcut and usable is None else None
                self._levels[name] = found or moved_on(levels, cells, rows, full_window, usable)
        for name, own in self._levels.items():
            if own.resting:
                self._levels[name] = replace(own, resting=own.resting - 1)

    @property
    def undone(self) -> list[Trace]:
        """The accepted changes that have ended in the last span."""
        earlier = (one.trace for tracer in self.tracers.values() for one in tracer.earlier) if self._accepted else ()
        return [trace for trace in earlier if trace.end_offset is not None and trace not in self._past]

    def accept(self, trace: Trace) -> None:
        """Take its change as normal. Where a level can express it, that is all that is kept of it."""
        effect, levels = trace.effect, self._levels[trace.field]
        if effect.damage is Damage.RESCALED and effect.factor > 0 and not (effect.offset or trace.is_of_a_part):
            self._levels[trace.field] = replace(levels, level=round(levels.level + math.log(effect.factor), 3))
        else:
            self._accepted = [*self._accepted, trace][-MAX_OPEN_TRACES:]
