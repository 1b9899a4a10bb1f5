"""Format 1 of a partition's record `tracing`: its traces and levels, and the incidents that release 711bdd5 lacks.

That release skips the record, and goes on without it. Its offset then differs from that of `progress`. Levels, accepted
changes and marks still hold, but a trace has missed records, so it is dropped, and found again if its fault goes on.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat

from gatekeeper.findings.reasons import Action
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.findings.stored import StoredFinding, StoredSubset
from gatekeeper.judge.state import Cause, Incident, Marking, Scope, State
from gatekeeper.judge.tracing.traces import Damage, Effect, FieldLevels, Ticks, Trace, TraceMemory
from gatekeeper.state.format import Divisible, NonNegative, Sparse, StoredCause, StoredScope, UnreadableRecord
from gatekeeper.state.pieces import whole_record
from gatekeeper.stored_model import Stored

TRACING = "tracing"
_Levels = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
_Logarithm = Annotated[float, Field(ge=-1000, le=1000)]


class StoredEffect(Stored):
    damage: Damage
    factor: FiniteFloat = 1
    offset: FiniteFloat = 0
    ticks: Ticks = Ticks.SAME
    code: str | None = None


class StoredTrace(Stored):
    field: str
    effect: StoredEffect
    subset: StoredSubset | None = None
    onset_offset: NonNegative
    end_offset: NonNegative | None = None
    scattered: bool = False
    needs_window: bool = False
    only_marks: bool = False
    fitted_to: NonNegative = 0
    members: NonNegative = 0
    positions: tuple[NonNegative, NonNegative] = (0, 0)

    @classmethod
    def of(cls, trace: Trace) -> Self:
        return cls.model_validate({**vars(trace), "subset": trace.subset and StoredSubset.of(trace.subset)})

    def trace(self) -> Trace:
        nested: dict[str, Any] = {"effect": Effect(**dict(self.effect)), "subset": self.subset and self.subset.subset()}
        return Trace(**dict(self) | nested)


class StoredLevels(Stored):
    model_digest: str
    level: _Logarithm = 0
    segments: dict[str, _Logarithm] = Field(default_factory=dict)
    resting: NonNegative = 0


class StoredOwnIncident(Stored):
    id: str
    cause: StoredCause
    action: Action
    since_offset: NonNegative
    finding: StoredFinding
    rule_digest: str
    last_position: int
    scope: StoredScope = StoredScope()
    passes: NonNegative = 0
    checks: tuple[str, ...] = ()
    since_ms: int | None = None
    trace: StoredTrace | None = None
    marking: tuple[_Levels | None, _Levels | None, NonNegative] | None = None

    @classmethod
    def of(cls, incident: Incident) -> Self:
        trace = incident.trace and StoredTrace.of(incident.trace)
        return cls.model_validate({**vars(incident), "finding": StoredFinding.of(incident.finding), "trace": trace})

    def incident(self) -> Incident:
        cause = Cause(**dict(self.cause))
        nested: dict[str, Any] = {
            "cause": cause,
            "finding": self.finding.finding() or text_only(cause.reason, "", cause.field),
            "scope": Scope(**dict(self.scope)),
            "trace": self.trace and self.trace.trace(),
            "marking": self.marking and Marking(*self.marking),
        }
        return Incident(**dict(self) | nested)


class StoredTracing(Divisible, Sparse):
    next_offset: NonNegative | None = None
    """Set where it has an incident. Without one it cannot go stale, and is written only when it changes."""
    levels: dict[str, StoredLevels] = Field(default_factory=dict)
    past: tuple[StoredTrace, ...] = ()
    accepted: tuple[StoredTrace, ...] = ()
    withdrawn: tuple[StoredTrace, ...] = ()
    incidents: tuple[StoredOwnIncident, ...] = ()
    held_since_ms: dict[str, tuple[NonNegative, int]] = Field(default_factory=dict)
    """By id, the first offset and the time of each incident in `progress` that has a `max_hold`."""


def fits_progress(incident: Incident) -> bool:
    """Whether a gate of any release can read it and go on with it."""
    return not (incident.trace or incident.marking or incident.action is Action.MARK)


def has_tracing(state: State) -> bool:
    return state.tracing != TraceMemory() or any(map(_needs_tracing, state.incidents))


def has_same_tracing(old: State, new: State) -> bool:
    """Whether their records are sure to be equal, which it is much cheaper to see here."""
    return old.tracing == new.tracing and not any(map(_needs_tracing, (*old.incidents, *new.incidents)))


def _needs_tracing(incident: Incident) -> bool:
    return not fits_progress(incident) or incident.since_ms is not None


def stored_tracing(state: State, next_offset: int) -> StoredTracing | None:
    """None where there is nothing to store."""
    if not has_tracing(state):
        return None
    memory, own = state.tracing, [one for one in state.incidents if not fits_progress(one)]
    timed = [one for one in state.incidents if fits_progress(one) and one.since_ms is not None]
    return StoredTracing.model_validate(
        {
            "next_offset": next_offset if own else None,
            "levels": memory.levels,
            "past": [*map(StoredTrace.of, memory.past)],
            "accepted": [*map(StoredTrace.of, memory.accepted)],
            "withdrawn": [*map(StoredTrace.of, memory.withdrawn)],
            "incidents": [*map(StoredOwnIncident.of, own)],
            "held_since_ms": {one.id: (one.since_offset, one.since_ms) for one in timed},
        }
    )


def with_tracing(state: State, next_offset: int, records: Mapping[str, bytes]) -> State:
    """The state of `progress`, with what this record adds. Raises UnreadableRecord."""
    if TRACING not in records:
        return state
    stored = whole_record(StoredTracing, TRACING, records)
    with suppress(ValueError, LookupError):
        levels = {name: FieldLevels(**dict(own)) for name, own in stored.levels.items()}
        kinds = stored.past, stored.accepted, stored.withdrawn
        past, accepted, withdrawn = (tuple(one.trace() for one in own) for own in kinds)
        incidents = tuple(_incidents(state, stored, next_offset))
        return replace(state, incidents=incidents, tracing=TraceMemory(levels, past, accepted, withdrawn))
    raise UnreadableRecord(TRACING, "it has a subset of an unknown kind")


def _incidents(state: State, stored: StoredTracing, next_offset: int) -> Iterator[Incident]:
    for incident in state.incidents:
        offset, since_ms = stored.held_since_ms.get(incident.id, (None, None))
        yield replace(incident, since_ms=since_ms) if offset == incident.since_offset else incident
    is_fresh = stored.next_offset == next_offset
    for own in stored.incidents:
        if is_fresh or (own.marking and own.since_offset <= next_offset):
            yield own.incident()
