"""One partition's checkpoint, as records of the state topic and back."""

import re
import struct
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatekeeper.columns.columns import OFFSET
from gatekeeper.contract.profile import Baseline, Slice, Trailing, Training
from gatekeeper.contract.profile_format import StoredTrailing
from gatekeeper.findings.record_kinds import HandlingKind, text_only
from gatekeeper.judge.records.uniqueness import DUPLICATE, Claims, Numbers
from gatekeeper.judge.state import Acceptance, Baselines, Cause, DriftMemory, Incident, Scope, State
from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka.records import Output
from gatekeeper.kafka.transport import DEFAULT_BATCH_BYTES
from gatekeeper.limits import MAX_FAULT_DETAIL_BYTES, MIN_STATE_RECORD_BYTES
from gatekeeper.state.format import (
    STATE_FORMAT,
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
    require_format,
)
from gatekeeper.state.pieces import PIECES, fits_compressed, in_pieces, owner_of, whole_record
from gatekeeper.state.tracing import TRACING, StoredTracing, fits_progress, stored_tracing, with_tracing
from gatekeeper.wording import label

PROGRESS, BASELINES, CLAIMS, ACCEPTED = "progress", "baselines", "claims", "accepted"
"""The last steps of a record's key. Claims are followed by their rule and their page."""
_CLAIMS_KEY = re.compile(rf"{CLAIMS}/([^/]+)/[0-9]+")
PAGE_POSITIONS = 128
"""A page has the claims of this many records. A batch rewrites one page and adds its own, whatever the horizon."""
_PAGE_HEAD = struct.Struct("<3q3B")
"""The first claim's position, offset and time, and the bytes that each later claim's step in them takes."""
_WIDTHS = (1, 2, 4, 8)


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
        newest_ms = max(timestamps_ms, default=-1)
        same = period_ms == self.period_ms
        # Not the first record's timestamp: one that is backdated would pass periods off as counted whole.
        since_ms = self.since_ms if same and self.since_ms is not None else now_ms
        counts: dict[int, int] = {}
        if period_ms:
            current = now_ms // period_ms
            total = Counter(self.counts if same else {}) + _by_period(timestamps_ms, newest_ms, period_ms)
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
        duplicates = tuple(tail[OFFSET].filter(tail[DUPLICATE]).to_list())
        return replace(self, state=state, tail_offset=tail[OFFSET][0], tail_duplicates=duplicates)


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
    if old and stored_tracing(new.state, new.next_offset) is None and stored_tracing(old.state, old.next_offset):
        yield TRACING, None
    before = old.state.claims if old else {}
    for name in sorted({*before, *new.state.claims}):
        claims = before.get(name, Claims()), new.state.claims.get(name, Claims())
        for page, content in _page_changes(*claims, old.state.seen if old else 0):
            yield f"{CLAIMS}/{name}/{page}", content and bytes([STATE_FORMAT]) + content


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
    state = replace(progress.state, baselines=baselines, claims=_claims(records), accepted=accepted)
    return replace(progress, state=state)


def progress_from(records: Mapping[str, bytes]) -> Checkpoint | None:
    """The same without baselines, claims and accepted changes."""
    if PROGRESS not in records:
        for key in records:
            if key in (BASELINES, ACCEPTED) or _CLAIMS_KEY.fullmatch(key) or owner_of(key):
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


def _claims(records: Mapping[str, bytes]) -> dict[str, Claims]:
    pages: dict[str, dict[str, bytes]] = {}
    for key, value in records.items():
        if match := _CLAIMS_KEY.fullmatch(key):
            require_format(key, value[0] if value else None)
            pages.setdefault(match[1], {})[key] = value[1:]
    return {name: claims_from(own) for name, own in pages.items()}


def _page_changes(old: Claims, new: Claims, old_seen: int) -> Iterator[tuple[int, bytes | None]]:
    """Claims only ever leave at the front and join at the back, so only those two ends are looked at."""
    kept = old.since(_page_start(new)) if new else Claims()
    if len(kept) < len(old):
        expired = old.positions[: len(old) - len(kept)] // PAGE_POSITIONS
        yield from ((page, None) for page in expired[_page_starts(expired)].tolist())
    fresh = new.since(old_seen)
    rewritten = new.since(_page_start(fresh)) if fresh else Claims()
    if len(rewritten) < len(new) and new.expired_to > max(old.expired_to, _page_start(new)):
        # A clock that is set back would find an expired claim alive again, so none may stay in the first page.
        later = new.since(_page_start(new) + PAGE_POSITIONS)
        yield from _pages(new.table[:, : len(new) - len(later)])
    if rewritten:
        yield from _pages(rewritten.table)


def claims_from(pages: Mapping[str, bytes]) -> Claims:
    """From one rule's pages, by their keys."""
    tables = sorted(map(_read_page, pages, pages.values()), key=lambda table: table.item(1, 0))
    return Claims().followed_by(np.hstack(tables))


def _page_start(claims: Claims) -> int:
    return claims.positions.item(0) // PAGE_POSITIONS * PAGE_POSITIONS


def _page_starts(pages: Numbers) -> list[int]:
    return [0, *((pages[1:] != pages[:-1]).nonzero()[0] + 1).tolist()]


def _pages(table: Numbers) -> Iterator[tuple[int, bytes]]:
    keys, numbers, pages = table[0].astype("<i8", copy=False), table[1:], table[1] // PAGE_POSITIONS
    steps = [*map(_narrowed, numbers[:, 1:] - numbers[:, :-1])]
    starts, widths = _page_starts(pages), [column.itemsize for column in steps]
    for (start, end), firsts in zip(pairwise([*starts, len(keys)]), numbers[:, starts].T.tolist(), strict=True):
        later = [column[start : end - 1].data for column in steps]
        yield pages.item(start), b"".join([_PAGE_HEAD.pack(*firsts, *widths), keys[start:end].data, *later])


def _narrowed(steps: Numbers) -> NDArray[Any]:
    low, high = int(steps.min(initial=0)), int(steps.max(initial=0))
    return steps.astype(f"<i{next(width for width in _WIDTHS if max(~low, high) < 2 ** (8 * width - 1))}")


def _read_page(key: str, page: bytes) -> Numbers:
    if len(page) < _PAGE_HEAD.size:
        raise UnreadableRecord(key, "it is cut short")
    head = _PAGE_HEAD.unpack_from(page)
    firsts, widths = head[:3], head[3:]
    later, rest = divmod(len(page) - _PAGE_HEAD.size - 8, 8 + sum(widths))
    if rest or later < 0 or not {*widths} <= {*_WIDTHS}:
        raise UnreadableRecord(key, "its length does not match its head")
    columns: list[NDArray[Any]] = [np.frombuffer(page, "<i8", later + 1, _PAGE_HEAD.size)]
    place = _PAGE_HEAD.size + columns[0].nbytes
    for first, width in zip(firsts, widths, strict=True):
        columns.append(np.append(np.int64(first), np.frombuffer(page, f"<i{width}", later, place)).cumsum())
        place += later * width
    return np.array(columns, np.int64)


def _by_period(timestamps_ms: Sequence[int], newest_ms: int, period_ms: int) -> Counter[int]:
    if newest_ms >= 0 and min(timestamps_ms) // period_ms == newest_ms // period_ms:
        return Counter({newest_ms // period_ms: len(timestamps_ms)})
    return Counter(stamp // period_ms for stamp in timestamps_ms if stamp >= 0)
