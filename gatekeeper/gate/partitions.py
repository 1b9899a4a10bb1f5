"""One partition that this gate owns: its checkpoint, and the records that wait for a verdict."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from confluent_kafka import KafkaError, Message

from gatekeeper.contract.model import Contract
from gatekeeper.errors import Outage
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.framing import SchemaId
from gatekeeper.judge.state import Incident
from gatekeeper.judge.windows.layout import in_whole_windows
from gatekeeper.kafka.connection import UNREADABLE_BATCH
from gatekeeper.kafka.records import Records, number
from gatekeeper.kafka.session import Session
from gatekeeper.limits import MAX_HELD_BYTES, MAX_WINDOW_BYTES
from gatekeeper.state.checkpoint import Checkpoint, Traffic
from gatekeeper.state.topic import OperatorCommand

BATCH_RECORDS, BATCH_BYTES = 20_000, 5 * 2**20
"""A batch takes what has arrived, up to about this much. Beyond it, more memory buys hardly any speed."""
_FIELDS_PER_BATCH, _MOST_BATCHES_AS_ONE = 200, 5
_OVERHEAD_BYTES = 200


def batch_bytes_for(fields: int) -> int:
    """A batch has a fixed cost for each field, so it takes as many wide records as it would narrower ones."""
    return int(BATCH_BYTES * min(max(1, fields / _FIELDS_PER_BATCH), _MOST_BATCHES_AS_ONE))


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
    refused: dict[int, Finding] = field(default_factory=dict)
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


_FLOWING_UNDER_PRESSURE = 4
_FETCH_AGAIN_S = 30.0
"""The client would unpack an unreadable batch again twice a second."""


class OwnedPartitions:
    def __init__(self) -> None:
        self.restored: dict[int, Partition] = {}
        self.unrestored: set[int] = set()
        """Owned, but with no position or state in memory. Whatever arrives for them is dropped."""
        self.unrestorable: dict[int, Outage] = {}
        """Those of them whose last window needs a schema that the registry does not give."""

    def changed(self, numbers: Collection[int], assigned: bool) -> None:
        for each in numbers:
            self.restored.pop(each, None)
            self.unrestorable.pop(each, None)
            (self.unrestored.add if assigned else self.unrestored.discard)(each)

    def forget(self, numbers: Iterable[int]) -> None:
        """Drop all that is in memory, so that these start again from what is committed."""
        self.changed([each for each in numbers if each in self.restored], True)

    def add(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            self.restored[partition.number] = partition
            self.unrestored.remove(partition.number)
            self.unrestorable.pop(partition.number, None)

    def set_aside(self, waits: Mapping[int, Outage]) -> None:
        self.unrestorable = {each: wait for each, wait in self.unrestorable.items() if each not in waits} | dict(waits)

    def receive(self, messages: list[Message], now: float, session: Session) -> int:
        """Returns how many bytes more are now held."""
        before = self.held_bytes if messages else 0
        arrived: defaultdict[int | None, list[Message]] = defaultdict(list)
        for message in messages:
            error = message.error()
            if error is None:
                arrived[message.partition()].append(message)
                continue
            partition = self.restored.get(-1 if message.partition() is None else number(message.partition()))
            if error.code() == KafkaError._PARTITION_EOF and partition and not partition.stands_still:
                partition.receive(arrived.pop(partition.number, []), now)
                partition.end_offset = number(message.offset())
            elif error.code() in UNREADABLE_BATCH and partition:
                partition.receive(arrived.pop(partition.number, []), now)
                partition.unreadable = session.unreadable(message, error)
                partition.fetch_again_at = now + _FETCH_AGAIN_S
            elif error.code() == KafkaError._AUTO_OFFSET_RESET and partition:
                # The position is no longer in the log. Restoring finds out what is missing, and reports it.
                self.forget([partition.number])
            else:
                session.check_event(error)
        for each, records in arrived.items():
            if each in self.restored and not self.restored[each].stands_still:
                self.restored[each].receive(records, now)
        return max(0, self.held_bytes - before) if messages else 0

    @property
    def held_bytes(self) -> int:
        return sum(partition.pending_bytes for partition in self.restored.values())

    @property
    def all_fetched(self) -> bool:
        """Whether each partition stands at its end, or at something that it may not pass."""
        fetched = (p.stands_still or p.unreadable or p.end_offset is not None for p in self.restored.values())
        return self.unrestored <= self.unrestorable.keys() and all(fetched)

    @property
    def expects_work(self) -> bool:
        """Whether a partition is about to be restored, or to get the schemas that it asked for."""
        awaits_answer = any(each.awaited_ids and not each.outage for each in self.restored.values())
        return awaits_answer or not self.unrestored <= self.unrestorable.keys()

    @property
    def outages(self) -> dict[int, Outage]:
        """What single partitions wait for."""
        waits = {each: wait for each, found in self.restored.items() if (wait := found.outage or found.unreadable)}
        return self.unrestorable | waits

    def may_flow(self, now: float) -> dict[int, int]:
        """The partitions that should be fetched, each with the offset that it needs next."""
        active = [
            partition
            for partition in self.restored.values()
            if not partition.stands_still and now >= partition.fetch_again_at
        ]
        active = [each for each in active if not each.awaited_ids or each.pending_bytes < BATCH_BYTES]
        if self.held_bytes > MAX_HELD_BYTES:
            active = sorted(active, key=lambda partition: -len(partition.pending))[:_FLOWING_UNDER_PRESSURE]
        return {partition.number: partition.fetch_offset for partition in active}


_POLL_RECORDS = 1000
"""Few enough to stay in the processor's cache while they are taken apart. A poll that is full shows a backlog."""
_FIRST_POLL_RECORDS = 10
_BACKLOG_RECORDS = BATCH_RECORDS * 4 // 5
"""Large records fill a batch before there are so many. Gathering those would cost much memory and save little."""
_NEXT_FETCH_S = 0.02
_LONGEST_GATHERING_S = 0.2


class Intake:
    def __init__(self, session: Session, holdings: OwnedPartitions) -> None:
        self._session = session
        self._holdings = holdings
        self._polled_at = time.monotonic()
        self.is_behind = False
        self.has_backlog = False
        """Whether a batch of small records was there to be taken at once."""
        self._most = _FIRST_POLL_RECORDS
        """How many records of the size last seen make `BATCH_BYTES`."""

    def take(self, timeout_s: float, contract: Contract, *, little: bool) -> None:
        """It takes `little` while earlier records are still due, so that they do not pile up."""
        most_bytes, most = self._holdings.held_bytes + batch_bytes_for(len(contract.fields)), self._most
        count = self._poll(timeout_s, 1 if little else most)
        self.is_behind, self.has_backlog = little or count >= most, False
        if little or count < most:
            return
        deadline = time.monotonic() + min(contract.window.max_wait.total_seconds() / 2, _LONGEST_GATHERING_S)
        while count < BATCH_RECORDS and self._holdings.held_bytes < most_bytes and time.monotonic() < deadline:
            if not (more := self._poll(_NEXT_FETCH_S, self._most)):
                return
            count += more
        self.has_backlog = count >= _BACKLOG_RECORDS

    def _poll(self, timeout_s: float, most: int) -> int:
        """Records that are there at once may have been waiting since the poll before."""
        messages, arrived = self._session.poll(0, most), self._polled_at
        if not messages and timeout_s:
            messages, arrived = self._session.poll(timeout_s, most), time.monotonic()
        self._polled_at = time.monotonic()
        if size_bytes := self._holdings.receive(messages, arrived, self._session):
            self._most = max(1, min(_POLL_RECORDS, BATCH_BYTES * len(messages) // size_bytes))
        return len(messages)


STALE_AFTER = timedelta(hours=1)
"""An incident that applies to no record for this long, or for `max_silence` if that is longer, stops paging."""


def live_incidents(contract: Contract, partitions: Collection[Partition], now: float) -> list[Incident]:
    """One for each cause, however many partitions it is open on."""
    since = now - max(STALE_AFTER, contract.guarantees.max_silence or STALE_AFTER).total_seconds()
    by_id = {
        incident.id: incident
        for partition in partitions
        for incident in partition.checkpoint.state.incidents
        if partition.incident_activity[incident.id] >= since
    }
    return list(by_id.values())


def last_record_ms(traffic: Collection[Traffic]) -> int | None:
    """Where there has been no record yet, the silence counts from when the gate began to watch."""
    recorded = [each.last_record_ms for each in traffic if each.last_record_ms is not None]
    return max(recorded) if recorded else min((each.since_ms for each in traffic if each.since_ms), default=None)


def volumes(contract: Contract, partitions: Collection[Partition], now_ms: int) -> dict[str, float]:
    """Records in the current period and the one before. The latter is NaN unless it was counted whole."""
    if contract.guarantees.volume is None or not partitions:
        return {}
    period_ms = contract.guarantees.volume.per // timedelta(milliseconds=1)
    current = now_ms // period_ms

    def counted_whole(partition: Partition) -> bool:
        traffic = partition.checkpoint.traffic
        in_time = traffic.period_ms == period_ms and (traffic.since_ms or now_ms) <= (current - 1) * period_ms
        caught_up = partition.end_offset is not None and not partition.pending
        return in_time and (caught_up or (traffic.last_record_ms or 0) >= current * period_ms)

    def total(period: int) -> int:
        return sum(partition.checkpoint.traffic.counts.get(period, 0) for partition in partitions)

    return {
        "current": total(current),
        "previous": total(current - 1) if all(map(counted_whole, partitions)) else math.nan,
    }
