"""One partition's checkpoint, as records of the state topic and back."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from gatekeeper.columns.columns import OFFSET
from gatekeeper.contract.profile import Baseline, Slice, Trailing, Training
from gatekeeper.contract.profile_format import StoredTrailing
from gatekeeper.findings.record_kinds import HandlingKind, text_only
from gatekeeper.judge.records.uniqueness import DUPLICATE
from gatekeeper.judge.state import Acceptance, Baselines, Cause, DriftMemory, Incident, Scope, State
from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka.outputs import Output
from gatekeeper.kafka.transport import DEFAULT_BATCH_BYTES
from gatekeeper.limits import MAX_FAULT_DETAIL_BYTES, MIN_STATE_RECORD_BYTES
from gatekeeper.state.claim_pages import CLAIMS_KEY, claim_changes, claims_in
from gatekeeper.state.format import (
    Divisible,
    StoredAccepted,
    StoredBaselineKinds,
    StoredBaselines,
    StoredHalt,
    StoredIncident,
    StoredMemory,
    StoredProgress,
    StoredTraffic,
    StoredWindows,
    UnreadableRecord,
    encoded,
)
from gatekeeper.state.pieces import PIECES, fits_compressed, in_pieces, owner_of, whole_record
from gatekeeper.state.tracing import (
    TRACING,
    StoredTracing,
    fits_progress,
    has_same_tracing,
    has_tracing,
    stored_tracing,
    with_tracing,
)
from gatekeeper.wording import label

PROGRESS, BASELINES, ACCEPTED = "progress", "baselines", "accepted"
"""The last steps of a record's key."""


@dataclass(frozen=True)
class Traffic:
    """How many records a partition has had per period, by their Kafka timestamps."""

    since_ms: int | None = None
    """When counting began. A period that started before it was only partly seen."""
    last_record_ms: int | None = None
    period_ms: int | None = None
    counts: dict[int, int] = field(default_factory=dict)
    """By period number, for the current period and the one before it."""

    def after(self, timestamps_ms: Sequence[int], period_ms: int | None, now_ms: int) -> "Traffic":
        stamps_ms = np.asarray(timestamps_ms, np.int64)
        newest_ms = int(stamps_ms.max(initial=-1))
        same = period_ms == self.period_ms
        # Not the first record's timestamp: one that is backdated would pass periods off as counted whole.
        since_ms = self.since_ms if same and self.since_ms is not None else now_ms
        counts: dict[int, int] = {}
        if period_ms:
            current = now_ms // period_ms
            total = Counter(self.counts if same else {}) + _by_period(stamps_ms[stamps_ms >= 0], period_ms)
            # The next period is kept for producers whose clocks run a little ahead.
            counts = {period: count for period, count in total.items() if abs(period - current) <= 1}
        # A timestamp from the future must not hide a silence until that day comes.
        last_ms = max(min(newest_ms, now_ms), self.last_record_ms or 0) if newest_ms >= 0 else self.last_record_ms
        return Traffic(since_ms, last_ms, period_ms, counts)


@dataclass(frozen=True)
class Checkpoint:
    """All that is known about a partition once the records before `next_offset` have their verdicts."""

    next_offset: int
    state: State
    traffic: Traffic = field(default_factory=Traffic)
    halt: Halt | None = None
    contract_digest: str = ""
    topic_id: str | None = None
    tail_offset: int | None = None
    """Where the state's tail begins in the source. With the next, it lets a new owner rebuild the tail."""
    tail_duplicates: tuple[int, ...] = ()
    incident_times_ms: Mapping[str, int] = field(default_factory=dict)
    """By id, the timestamp of the last record that each open incident applied to. It keeps a stale one stale."""

    def with_state(self, state: State) -> "Checkpoint":
        tail = state.tail.rows if state.tail else None
        if tail is None or tail.is_empty():
            return replace(self, state=state, tail_offset=None, tail_duplicates=())
        offsets, marks = tail.get_column(OFFSET), tail.get_column(DUPLICATE)
        duplicates = tuple(offsets.filter(marks).to_list()) if marks.any() else ()
        return replace(self, state=state, tail_offset=offsets.item(0), tail_duplicates=duplicates)


class CheckpointWriter:
    """Makes the records that a gate's transaction writes to the state topic."""

    def __init__(self, topic: str, prefix: str, partitions: int, record_bytes: int, *, compressed: bool) -> None:
        self._topic = topic
        self._prefix = prefix
        self._partitions = partitions
        self._record_bytes = record_bytes
        self._compressed = compressed
        self._pieces: dict[int, set[str]] = {}
        """By source partition, the keys of the pieces that the topic holds, so that spare ones can be deleted."""

    def home(self, partition: int) -> int:
        """The partition of the state topic that holds a source partition's state."""
        return partition % self._partitions

    def note_stored(self, partition: int, keys: Iterable[str]) -> None:
        self._pieces[partition] = {key for key in keys if key.startswith(PIECES) and owner_of(key)}

    def outputs(self, partition: int, old: Checkpoint | None, new: Checkpoint, stale: Collection[str]) -> list[Output]:
        """`stale` are keys left from a state that was given up."""
        written = dict(changes(old, new, self._record_bytes, compressed=self._compressed))
        pieces = self._pieces.get(partition, set())
        replaced = {key for key in pieces if owner_of(key) in written}
        # If this transaction fails, a spare piece may outlive it. Nothing reads that, and the next owner deletes it.
        self.note_stored(partition, [*pieces - replaced, *written])
        return self.outputs_for(partition, {**dict.fromkeys([*stale, *sorted(replaced)]), **written})

    def outputs_for(self, partition: int, records: Mapping[str, bytes | None]) -> list[Output]:
        """`records` are by the end of their key. None deletes one."""
        home = self.home(partition)
        return [
            Output(self._topic, value, f"{self._prefix}{partition}/{key}".encode(), home)
            for key, value in records.items()
        ]

    def write_smaller_than(self, refused: Output) -> bool:
        """Learn that the topic's limit is lower than was thought. False if smaller records cannot be the answer."""
        smaller = min(len(refused.value or b""), self._record_bytes) // 2
        if refused.topic != self._topic or smaller < MIN_STATE_RECORD_BYTES // 4:
            return False
        self._record_bytes, self._compressed = smaller, False
        return True


def changes(
    old: Checkpoint | None, new: Checkpoint, most_bytes: int = DEFAULT_BATCH_BYTES, *, compressed: bool = False
) -> Iterator[tuple[str, bytes | None]]:
    """The records that turn the stored `old` into `new`: the end of each key, and its value or a tombstone."""
    for key, record in _changed(old, new):
        whole = encoded(record)
        if len(whole) <= most_bytes or (compressed and fits_compressed(whole, most_bytes)):
            yield key, whole
        else:
            yield from in_pieces(key, whole, _stand_in(key, new), new.next_offset, most_bytes)
    if old and has_tracing(old.state) and not has_tracing(new.state):
        yield TRACING, None
    before, seen = (old.state.claims, old.state.seen) if old else ({}, 0)
    yield from claim_changes(before, new.state.claims, seen)


def from_records(records: Mapping[str, bytes]) -> Checkpoint | None:
    """From the live records of one partition, by the end of their key. Raises UnreadableRecord."""
    progress = progress_from(records)
    if progress is None:
        return None
    baselines, accepted = Baselines(), {}
    if BASELINES in records:
        kinds = whole_record(StoredBaselines, BASELINES, records).baselines
        baselines = Baselines(_memory(kinds.drift, BASELINES), kinds.excused)
    if ACCEPTED in records:
        accepted = {
            name: Acceptance(one.order, one.held, _memory(one.baseline, ACCEPTED), one.from_ms, one.until_ms)
            for name, one in whole_record(StoredAccepted, ACCEPTED, records).fields.items()
        }
    state = replace(progress.state, baselines=baselines, claims=claims_in(records), accepted=accepted)
    return replace(progress, state=state)


def progress_from(records: Mapping[str, bytes]) -> Checkpoint | None:
    """The same without baselines, claims and accepted changes."""
    if PROGRESS not in records:
        for key in records:
            if key in (BASELINES, ACCEPTED) or CLAIMS_KEY.fullmatch(key) or owner_of(key):
                raise UnreadableRecord(PROGRESS, f"it is missing, though the partition's `{label(key)}` is there")
        return None
    stored = whole_record(StoredProgress, PROGRESS, records)
    # An earlier release may have stored any name from a writer's schema. The next such record opens its incident anew.
    incidents = [one for one in stored.state.incidents if not one.cause.writer or _is_label(one.cause.field or "")]
    traffic, windows = stored.traffic, stored.state
    state = State(windows.seen, tuple(map(_incident, incidents)), {}, windows.clock_floor_ms, streak=stored.streak)
    return Checkpoint(
        next_offset=stored.next_offset,
        state=with_tracing(state, stored.next_offset, records),
        traffic=Traffic(traffic.since_ms, traffic.last_record_ms, traffic.period_ms, traffic.counts),
        halt=_halt(stored.halt) if stored.halt else None,
        contract_digest=stored.contract_digest,
        topic_id=stored.topic_id,
        tail_offset=stored.tail_offset,
        tail_duplicates=stored.tail_duplicates,
        incident_times_ms=stored.incident_times_ms,
    )


def _halt(stored: StoredHalt) -> Halt:
    reason, action, detail, field, rule, incident = stored.violation
    return Halt(stored.offset, text_only(reason, detail, field, rule=rule, action=action, incident=incident))


def _changed(old: Checkpoint | None, new: Checkpoint) -> Iterator[tuple[str, Divisible]]:
    progress = _stored_progress(new)
    if old is None or old.next_offset != new.next_offset or progress != _stored_progress(old):
        yield PROGRESS, progress
    if new.state.baselines != (old.state.baselines if old else Baselines()):
        yield BASELINES, StoredBaselines(baselines=StoredBaselineKinds.model_validate(new.state.baselines))
    if new.state.accepted != (old.state.accepted if old else {}):
        yield ACCEPTED, StoredAccepted.model_validate({"fields": new.state.accepted})
    if old and has_same_tracing(old.state, new.state):
        return
    tracing = stored_tracing(new.state, new.next_offset)
    if tracing and (old is None or tracing != stored_tracing(old.state, old.next_offset)):
        yield TRACING, tracing


def _stand_in(key: str, checkpoint: Checkpoint) -> Divisible:
    """What a release that knows no pieces goes on from. It keeps its place and its halt, and starts the rest afresh."""
    if key == TRACING:
        return StoredTracing()
    if key == ACCEPTED:
        return StoredAccepted(fields={})
    if key == BASELINES:
        drift = checkpoint.state.baselines.drift
        memory = StoredMemory(partition=drift.partition) if drift else None
        return StoredBaselines(baselines=StoredBaselineKinds(drift=memory))
    state, halt = replace(checkpoint.state, incidents=()), checkpoint.halt
    if halt:
        found, figures = halt.violation, {"text": label(halt.violation.detail)}
        halt = replace(halt, violation=replace(found, kind=HandlingKind.TEXT_ONLY, figures=figures, guess=None))
    return _stored_progress(replace(checkpoint, state=state, halt=halt, tail_duplicates=(), incident_times_ms={}))


def _stored_progress(checkpoint: Checkpoint) -> StoredProgress:
    halt = None
    if checkpoint.halt:
        found = checkpoint.halt.violation
        violation = found.reason, found.action, found.detail, found.field, found.rule, found.incident
        halt = StoredHalt(offset=checkpoint.halt.offset, violation=violation)
    state = checkpoint.state
    return StoredProgress(
        next_offset=checkpoint.next_offset,
        state=StoredWindows.model_validate(replace(state, incidents=tuple(filter(fits_progress, state.incidents)))),
        traffic=StoredTraffic.model_validate(checkpoint.traffic),
        halt=halt,
        streak=checkpoint.state.streak,
        contract_digest=checkpoint.contract_digest,
        topic_id=checkpoint.topic_id,
        tail_offset=checkpoint.tail_offset,
        tail_duplicates=checkpoint.tail_duplicates,
        incident_times_ms=dict(checkpoint.incident_times_ms),
    )


def _is_label(name: str) -> bool:
    return label(name) == name


def _incident(stored: StoredIncident) -> Incident:
    cause = Cause(stored.cause.reason, stored.cause.field, stored.cause.writer)
    detail = label(stored.detail, MAX_FAULT_DETAIL_BYTES) if cause.writer else stored.detail
    return Incident(
        id=stored.id,
        cause=cause,
        action=stored.action,
        since_offset=stored.since_offset,
        finding=text_only(cause.reason, detail, cause.field, likely_cause=stored.likely_cause),
        rule_digest=stored.rule_digest,
        last_position=stored.last_position,
        scope=Scope(stored.scope.key_digest, stored.scope.writer),
        passes=stored.passes,
        advisory=stored.advisory,
        checks=stored.checks,
    )


def _memory(stored: StoredMemory | None, key: str) -> DriftMemory | None:
    if stored is None:
        return None
    try:
        fixed = {name: _trailing(one) for name, one in stored.fixed.items()}
    except ValueError as error:
        raise UnreadableRecord(key, str(error)) from None
    learned = {name: Baseline(**dict(one)) for name, one in stored.learned.items()}
    return DriftMemory(stored.partition, stored.rules, learned, fixed, stored.sliced)


def _trailing(stored: StoredTrailing) -> Trailing:
    slices = tuple(Slice(**dict(one)) for one in stored.slices)
    training = Training(**dict(stored.training)) if stored.training else None
    return Trailing(**{**dict(stored), "slices": slices, "training": training})


def _by_period(timestamps_ms: NDArray[np.int64], period_ms: int) -> Counter[int]:
    periods, counts = np.unique(timestamps_ms // period_ms, return_counts=True)
    return Counter(dict(zip(periods.tolist(), counts.tolist(), strict=True)))
