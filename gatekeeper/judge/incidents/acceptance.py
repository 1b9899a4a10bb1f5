"""Setting one field's drift baseline aside while a change is accepted, and bringing it back."""

from dataclasses import replace

from gatekeeper.contract.profile import Baseline, Trailing
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.state import Cause, Incident, Memory, State
from gatekeeper.reasons import Reason

_UNTIL_FURTHER_NOTICE = 10**9


def drift_incident(state: State, field: str) -> Incident | None:
    return next((one for one in state.incidents if one.cause == Cause(Reason.DRIFT, field)), None)


def baseline_of(judge: Judge, state: State, field: str) -> Memory:
    """For `with_baseline`. Failed windows are in no baseline, so it is as it was before the change."""
    memory = _memory(judge, state)
    learned = {name: one for name, one in memory.learned.items() if name == field}
    fixed = {name: one for name, one in memory.fixed.items() if name == field}
    return Memory(memory.partition, {field: memory.rules.get(field, "")}, learned, fixed)


def following(judge: Judge, state: State, field: str) -> State:
    """With whatever the field does taken as normal, until `with_baseline`."""
    if incident := drift_incident(state, field):
        state = judge.accept(state, incident.id)
    memory = _memory(judge, state)
    if learned := memory.learned.get(field):
        memory = replace(memory, learned=memory.learned | {field: replace(learned, settling=_UNTIL_FURTHER_NOTICE)})
    if fixed := memory.fixed.get(field):
        memory = replace(memory, fixed=memory.fixed | {field: replace(fixed, settling=_UNTIL_FURTHER_NOTICE)})
    return _with(state, memory)


def with_baseline(judge: Judge, state: State, field: str, kept: Memory | None) -> State:
    """If the field's rule or profile has changed since `kept`, it starts from the profile, as any baseline would."""
    memory, old = _memory(judge, state), judge.drift.recall(kept)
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
    return _with(state, memory)


def _memory(judge: Judge, state: State) -> Memory:
    return judge.drift.recall(state.baselines.drift)


def _with(state: State, memory: Memory) -> State:
    return replace(state, baselines=replace(state.baselines, drift=memory)) if memory.rules else state
