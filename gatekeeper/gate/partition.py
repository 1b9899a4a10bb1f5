"""One partition that this gate owns: its checkpoint, and the records that wait for a verdict."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from confluent_kafka import Message

from gatekeeper.columns.columns import Fault
from gatekeeper.errors import Outage
from gatekeeper.formats.framing import SchemaId
from gatekeeper.judge.windows.bounds import in_whole_windows
from gatekeeper.kafka.records import Records
from gatekeeper.limits import MAX_WINDOW_BYTES
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.topic import OperatorCommand

_OVERHEAD_BYTES = 200


def _size(records: Records) -> int:
    return records.size_bytes + len(records) * _OVERHEAD_BYTES


@dataclass(eq=False)
class Partition:
    number: int
    checkpoint: Checkpoint
    stored: Checkpoint | None
    """What the state topic holds, which differs from `checkpoint` until the first commit after a restore."""
    stale_keys: Collection[str] = ()
    settled: bool = False
    """Whether the group's offset and the state topic are known to agree with `checkpoint`."""
    pending: Records = field(default_factory=Records)
    pending_bytes: int = 0
    end_offset: int | None = None
    """Set while the consumer stands at the partition's end."""
    resumed_offset: int | None = None
    accepts: dict[str, OperatorCommand] = field(default_factory=dict)
    """By field, the last order of `gatekeeper accept`."""
    incident_activity: dict[str, float] = field(default_factory=dict)
    """By id, when each open incident last applied to a record, in seconds since 1970."""
    refused: dict[int, Fault] = field(default_factory=dict)
    """By offset, the pending records that the validated topic will not take."""
    oversized: set[int] = field(default_factory=set)
    """The pending records that the quarantine topic will not take either."""
    awaited_ids: frozenset[SchemaId] = frozenset()
    """The schema ids of its due records, while the registry has not answered for all of them."""
    outage: Outage | None = None
    """What this partition waits for while the others go on."""
    unreadable: Outage | None = None
    """Set where the client cannot unpack the next batch. The records before it still get their verdicts."""
    fetch_again_at: float = 0.0
    _arrivals: deque[tuple[int, float]] = field(default_factory=deque)

    def __post_init__(self) -> None:
        times_ms = self.checkpoint.incident_times_ms
        self.incident_activity = {each.id: times_ms.get(each.id, 0) / 1000 for each in self.checkpoint.state.incidents}

    @property
    def halted(self) -> bool:
        halt = self.checkpoint.halt
        return halt is not None and halt.offset != self.resumed_offset

    @property
    def may_halt_again(self) -> bool:
        """A stored halt is tested by judging its record again. A commit before that would hide it from `resume`."""
        halt = self.stored.halt if self.stored else None
        has_records = bool(self.pending) or self.end_offset is None
        return halt is not None and halt.offset == self.checkpoint.next_offset and has_records

    @property
    def stands_still(self) -> bool:
        return self.halted or self.outage is not None

    @property
    def fetch_offset(self) -> int:
        return int(self.pending.offsets[-1]) + 1 if self.pending else self.checkpoint.next_offset

    @property
    def waiting_since(self) -> float | None:
        return self._arrivals[0][1] if self._arrivals else None

    def receive(self, messages: list[Message], now: float) -> None:
        """A fetch that was under way when the partition was paused may repeat some, and those are dropped."""
        records, first = Records.of(messages), self.fetch_offset
        if records and records.offsets[0] < first:
            records = Records.of([m for m, offset in zip(messages, records.offsets, strict=True) if offset >= first])
        if records:
            self.pending.extend(records)
            self.pending_bytes += _size(records)
            self._arrivals.append((records.offsets[-1], now))
            self.end_offset = self.unreadable = None

    def due(self, window_size: int, flush: bool) -> int:
        """How many pending records to judge now: those in full windows or, to flush, all."""
        seen = self.checkpoint.state.seen
        if self.pending_bytes > MAX_WINDOW_BYTES:
            # The cut depends only on the records, so that it falls in the same place however they were polled.
            held_bytes = 0
            for count, size_bytes in enumerate(self.pending.sizes_bytes(), start=1):
                held_bytes += size_bytes + _OVERHEAD_BYTES
                if held_bytes > MAX_WINDOW_BYTES:
                    return count
                if (seen + count) % window_size == 0:
                    held_bytes = 0
        return len(self.pending) if flush else in_whole_windows(seen, len(self.pending), window_size)

    def wait_for(self, outage: Outage) -> None:
        self.outage = outage
        self._drop_pending()

    def committed(self, checkpoint: Checkpoint, count: int, now: float) -> None:
        """The first `count` pending records are done with."""
        seen_before = self.checkpoint.state.seen
        self.incident_activity = {
            incident.id: now if incident.last_position >= seen_before else self.incident_activity.get(incident.id, now)
            for incident in checkpoint.state.incidents
        }
        self.checkpoint = self.stored = checkpoint
        self.stale_keys, self.settled = (), True
        self.pending = self.pending[count:]
        if self.halted:
            self._drop_pending()
        self.pending_bytes = _size(self.pending)
        while self._arrivals and self._arrivals[0][0] < checkpoint.next_offset:
            self._arrivals.popleft()
        self.refused = {offset: fault for offset, fault in self.refused.items() if offset >= checkpoint.next_offset}
        self.oversized = {offset for offset in self.oversized if offset >= checkpoint.next_offset}

    def _drop_pending(self) -> None:
        """A halt or a wait may last for days. What follows it is fetched again afterwards."""
        self.pending, self.pending_bytes, self.end_offset = Records(), 0, None
        self._arrivals.clear()
