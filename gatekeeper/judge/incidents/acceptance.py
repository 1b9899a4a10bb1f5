"""Accepting a change as real: for good, or for a time after which the field's old baseline comes back."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from gatekeeper.contract.profile import Baseline, Trailing
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.drift.checks.sequence import usual_levels
from gatekeeper.judge.drift.partition import settling
from gatekeeper.judge.drift.rules import DriftChecks
from gatekeeper.judge.state import Acceptance, Cause, DriftMemory, Incident, State
from gatekeeper.judge.tracing.outlook import Tracing
from gatekeeper.judge.tracing.traces import Damage, Effect, Trace
from gatekeeper.judge.windows.rules import WindowRule

_RESTING_WINDOWS = 2
_UNTIL_FURTHER_NOTICE = 10**9
"""A number of windows to take as normal that never runs out."""
_LEAST_STEP, _MOST_DISAGREEMENT = math.log(1.3), math.log(1.2)


@dataclass(frozen=True)
class AcceptCommand:
    """What `gatekeeper accept` asks of one partition, for one field's drift."""

    id: str
    field: str
    offset: int
    """Where the episode opened. A command with no end accepts only that episode, never a later one."""
    from_ms: int
    until_ms: int | None = None
    undo: bool = False

    def is_due(self, state: State) -> bool:
        """Whether the partition has yet to apply it."""
        standing = state.accepted.get(self.field)
        if standing and standing.order == self.id:
            return False
        if self.undo:
            return standing is not None and standing.baseline is not None
        return self.until_ms is not None or bool(self.incidents(state))

    def incidents(self, state: State) -> list[Incident]:
        """The open ones that it accepts."""
        own = _drift_incidents(state, self.field)
        return [one for one in own if self.until_ms is not None or one.since_offset == self.offset]


def _drift_incidents(state: State, field: str) -> list[Incident]:
    return [one for one in state.incidents if one.cause == Cause(Reason.DRIFT, field)]


class Acceptor:
    """Changes a partition's state as operators ask. It keeps no state itself."""

    def __init__(self, window_rules: Sequence[WindowRule], drift: DriftChecks, tracing: Tracing) -> None:
        self._stated = {(rule.reason, rule.field.name) for rule in window_rules}
        self._drift, self._watches = drift, tracing.watches
        self._window_size = tracing.contract.window.size

    def accept(self, state: State, incidents: Iterable[Incident]) -> State:
        return reduce(self._accept, incidents, state)

    def _accept(self, state: State, incident: Incident) -> State:
        baselines, cause, tracing = state.baselines, incident.cause, state.tracing
        if incident.trace:
            tracing = replace(tracing, accepted=(*tracing.accepted, incident.trace))
        elif (levels := tracing.levels.get(cause.field or "")) and not incident.marking and cause.writer is None:
            tracing = replace(
                tracing, levels={**tracing.levels, cause.field or "": replace(levels, resting=_RESTING_WINDOWS)}
            )
        if (cause.reason, cause.field) in self._stated:
            baselines = replace(baselines, excused={**baselines.excused, incident.id: incident.rule_digest})
        is_of_a_part = incident.trace.is_of_a_part if incident.trace else incident.finding.subset is not None
        if cause.writer is None and cause.field in self._drift.checks and not is_of_a_part:
            baselines = replace(baselines, drift=settling(self._drift.recall(baselines.drift), cause.field))
        others = tuple(one for one in state.incidents if one is not incident)
        return replace(state, incidents=others, baselines=baselines, tracing=tracing)

    def apply_commands(self, state: State, commands: Iterable[AcceptCommand], next_offset: int) -> State:
        for command in commands:
            if command.is_due(state):
                state = self._apply(state, command, next_offset)
        return state

    def apply_time(self, state: State, timestamps_ms: Sequence[int], now_ms: int) -> tuple[State, int]:
        """Renew or end each timed acceptance for the records with these timestamps.

        Also returns for how many of them the state holds. An acceptance that ends among them lasts to the end of that
        window, and the rest must be judged in a later call.
        """
        count = len(timestamps_ms)
        for field, standing in state.accepted.items():
            if standing.until_ms is None or standing.baseline is None:
                continue
            covered = count
            if now_ms >= standing.until_ms:
                covered = _sent_during(range(standing.from_ms, standing.until_ms), timestamps_ms, count)
            if covered:
                count = min(count, covered + -(state.seen + covered) % self._window_size)
                # Renewed at each call, because a reloaded profile starts the field's baseline afresh.
                state = self._take_as_normal(state, field)
            else:
                state = self._withdraw(state, field, standing)
        return state, count

    def _apply(self, state: State, command: AcceptCommand, next_offset: int) -> State:
        field, standing = command.field, state.accepted.get(command.field)
        if standing and command.undo:
            return self._withdraw(state, field, replace(standing, order=command.id, held=(0, 0)))
        if standing and standing.until_ms is not None and standing.baseline is not None:
            state = self._end(state, field, standing)
        incidents = command.incidents(state)
        held = min((one.since_offset for one in incidents), default=next_offset), next_offset
        baseline = self._baseline_of(state, field, incidents)
        acceptance = Acceptance(command.id, held, baseline, command.from_ms, command.until_ms)
        return replace(self.accept(state, incidents), accepted={**state.accepted, field: acceptance})

    def _baseline_of(self, state: State, field: str, incidents: Sequence[Incident]) -> DriftMemory:
        """The field's baseline from before the change. Failed windows enter none, but marked ones do."""
        memory = self._drift.recall(state.baselines.drift)
        learned = {name: one for name, one in memory.learned.items() if name == field}
        before = [one.marking.before for one in incidents if one.marking and not one.finding.subset]
        if learned and before and before[0]:
            learned[field] = replace(learned[field], recent=(before[0],), medians=None)
        fixed = {name: one for name, one in memory.fixed.items() if name == field}
        return DriftMemory(memory.partition, {field: memory.rules.get(field, "")}, learned, fixed)

    def _take_as_normal(self, state: State, field: str) -> State:
        """Whatever the field does becomes its baseline, until `_end`."""
        state = self.accept(state, _drift_incidents(state, field))
        memory = self._drift.recall(state.baselines.drift)
        if learned := memory.learned.get(field):
            memory = replace(memory, learned=memory.learned | {field: replace(learned, settling=_UNTIL_FURTHER_NOTICE)})
        if fixed := memory.fixed.get(field):
            memory = replace(memory, fixed=memory.fixed | {field: replace(fixed, settling=_UNTIL_FURTHER_NOTICE)})
        return _with_baselines(state, memory)

    def _end(self, state: State, field: str, standing: Acceptance) -> State:
        """Bring the old baseline back. If the rule or the profile has changed since, that of the profile is used."""
        memory, old = self._drift.recall(state.baselines.drift), self._drift.recall(standing.baseline)
        if now := memory.learned.get(field):
            # The stream's place stays as it is, or the time since would pass for a pause, which excuses a step.
            learned = old.learned.get(field, Baseline())
            learned = replace(learned, run=now.run, null_run=now.null_run, at_ms=now.at_ms, elapsed_ms=now.elapsed_ms)
            learned = replace(learned, edge=None, settling=0, held=0, held_levels=None, shifted=False, jump=0)
            memory = replace(memory, learned=memory.learned | {field: learned})
        if field in memory.fixed:
            # A held baseline does not age, so it is still there however long it was set aside.
            fixed = replace(old.fixed.get(field, Trailing()), settling=0, held=1)
            memory = replace(memory, fixed=memory.fixed | {field: fixed})
        accepted = {**state.accepted, field: replace(standing, baseline=None)}
        levels = {name: own for name, own in state.tracing.levels.items() if name != field}
        return replace(_with_baselines(state, memory), accepted=accepted, tracing=replace(state.tracing, levels=levels))

    def _withdraw(self, accepting: State, field: str, standing: Acceptance) -> State:
        """End it and trace the change: its records are still in sight, and only a trace tells them from later ones."""
        ended = self._end(accepting, field, standing)
        watch, levels = self._watches.get(field), accepting.tracing.levels.get(field)
        if not (watch and levels and levels.model_digest == watch.model_digest):
            return ended
        old, new = self._usual_size(ended, field), self._usual_size(accepting, field)
        step = levels.level - watch.first_levels.level
        # The level has also moved with the seasons, unless the two baselines differ by as much.
        if min(old, new) <= 0 or abs(step) < _LEAST_STEP or abs(step - math.log(new / old)) > _MOST_DISAGREEMENT:
            return ended
        effect = Effect(Damage.RESCALED, math.exp(step))
        trace = Trace(field, effect, None, accepting.accepted[field].held[0], only_marks=effect.is_slight)
        memory = replace(
            ended.tracing,
            levels={**ended.tracing.levels, field: watch.first_levels},
            accepted=tuple(one for one in ended.tracing.accepted if one.field != field),
            withdrawn=(*(one for one in ended.tracing.withdrawn if one.field != field), trace),
        )
        return replace(ended, tracing=memory)

    def _usual_size(self, state: State, field: str) -> float:
        """0 where the field's baseline has none."""
        levels = usual_levels(self._drift.recall(state.baselines.drift).learned.get(field) or Baseline())
        return levels[1] if levels else 0


def _sent_during(period_ms: range, timestamps_ms: Sequence[int], default: int) -> int:
    """How many of the first records an expired acceptance still covers, since a gate that lags goes by timestamps.

    It covers none unless one of them was sent within the period, so it also ends for records with no usable timestamp.
    """
    before_end = next((row for row, sent_ms in enumerate(timestamps_ms) if sent_ms >= period_ms.stop), default)
    return before_end if any(sent_ms in period_ms for sent_ms in timestamps_ms[:before_end]) else 0


def _with_baselines(state: State, memory: DriftMemory) -> State:
    return replace(state, baselines=replace(state.baselines, drift=memory)) if memory.rules else state
