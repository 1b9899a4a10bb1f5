"""The partitions that a gate owns: their pending records, and which may be fetched or are due for verdicts.

Only this file changes a Partition.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta

from gatekeeper.clock import Clock
from gatekeeper.contract.model import Contract
from gatekeeper.errors import Outage
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.framing import CONFLUENT, Framing, SchemaId
from gatekeeper.gate.patience import Patience
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.layout import in_whole_windows
from gatekeeper.judge.state import Incident
from gatekeeper.judge.verdicts import Haste, Verdicts
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.transport import Fetch, Source
from gatekeeper.limits import MAX_HELD_BYTES, MAX_WINDOW_BYTES
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.topic import OperatorCommand

STALE_AFTER = timedelta(hours=1)
"""An incident that applies to no record for this long, or for `max_silence` if that is longer, stops paging."""
_OVERHEAD_BYTES = 200
"""What a record takes in memory while it is judged, beyond its own bytes."""
_FLOWING_UNDER_PRESSURE = 4
_MOST_AWAITING_BYTES = 5 * 2**20
"""A partition that waits for a schema is fetched up to this much."""
_FETCH_AGAIN_S = 30.0
"""The client would unpack an unreadable batch again twice a second."""


@dataclass(eq=False)
class Partition:
    """One partition's checkpoint, and its records that wait for a verdict."""

    number: int
    checkpoint: Checkpoint
    stored: Checkpoint | None
    """What the state topic holds, which differs from `checkpoint` until the first commit after a restore."""
    stale_keys: Collection[str] = ()
    """Records in the state topic of a state that was given up. The next commit deletes them."""
    needs_commit: bool = True
    """It gets a batch even without records, to store its offset and state or to carry out an operator's command."""
    framing: Framing = CONFLUENT
    pending_count: int = 0
    pending_bytes: int = 0
    end_offset: int | None = None
    """Set while the consumer stands at the partition's end."""
    resumed_offset: int | None = None
    accepts: dict[str, OperatorCommand] = field(default_factory=dict)
    """By its `slot`, the last command of `gatekeeper accept`."""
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
    patience: Patience = field(default_factory=Patience)
    haste: Haste = Haste.NONE
    """With which its due records are to be judged."""
    incident_activity: dict[str, float] = field(init=False)
    """By id, when each open incident last applied to a record, in seconds since 1970."""
    _pending_parts: list[Records] = field(default_factory=list)
    _arrivals: deque[tuple[int, float]] = field(default_factory=deque)
    """The last offset of each fetch that has pending records, and when it came."""

    def __post_init__(self) -> None:
        times_ms = self.checkpoint.incident_times_ms
        self.incident_activity = {each.id: times_ms.get(each.id, 0) / 1000 for each in self.checkpoint.state.incidents}

    @property
    def halted(self) -> bool:
        halt = self.checkpoint.halt
        return halt is not None and halt.offset != self.resumed_offset

    @property
    def holds_too_much(self) -> bool:
        """Whether its records should be judged before any more are fetched."""
        return self.pending_bytes > MAX_WINDOW_BYTES

    @property
    def is_stopped(self) -> bool:
        return self.halted or self.outage is not None

    @property
    def pending(self) -> Records:
        """Fetches are joined only when their records are wanted, or each would copy all that came before it."""
        self._pending_parts = [Records.joined(self._pending_parts)]
        return self._pending_parts[0]

    @property
    def fetch_offset(self) -> int:
        return self._pending_parts[-1].offsets[-1] + 1 if self.pending_count else self.checkpoint.next_offset

    @property
    def waiting_since(self) -> float | None:
        return self._arrivals[0][1] if self._arrivals else None

    def lag(self, end_offset: int | None) -> float:
        return math.nan if end_offset is None else max(end_offset, self.fetch_offset) - self.checkpoint.next_offset

    def receive(self, fetch: Fetch, now: float) -> None:
        records = fetch.records
        # A fetch that was under way when the partition was paused may repeat some records.
        if records and records.offsets[0] < self.fetch_offset:
            records = records[bisect_left(records.offsets, self.fetch_offset) :]
        if records:
            self._pending_parts.append(records)
            self.pending_count += len(records)
            self.pending_bytes += _size_in_memory(records, self.framing)
            self._arrivals.append((records.offsets[-1], now))
            self.end_offset = self.unreadable = None
        if fetch.end_offset is not None:
            self.end_offset = fetch.end_offset
        if fetch.unreadable:
            self.unreadable, self.fetch_again_at = fetch.unreadable, now + _FETCH_AGAIN_S

    def due(self, judge: Judge, early: Haste | None) -> int | None:
        """How many records to give the judge now: whole windows with their evidence, or all for an `early` verdict.

        0 where there is only a position or a state to commit, and None where there is nothing.
        """
        seen, window_size, self.haste = self.checkpoint.state.seen, judge.contract.window.size, Haste.ALL
        ready = judge.ready(self.checkpoint.state, self.pending_count, self.patience.awaited)
        if self.holds_too_much:
            # The cut depends only on the records, so that it falls in the same place however they were polled.
            window_bytes = 0
            for count, size_bytes in enumerate(self.pending.sizes_bytes(self.framing).tolist(), start=1):
                window_bytes += size_bytes + _OVERHEAD_BYTES
                if window_bytes > MAX_WINDOW_BYTES:
                    return count
                if (seen + count) % window_size == 0:
                    window_bytes = 0
            if not ready and (whole := in_whole_windows(seen, self.pending_count, window_size)):
                return whole
        self.haste = early or Haste.NONE
        if count := self.pending_count if early else ready:
            return count
        only_markers = not self.pending_count and (self.end_offset or 0) > self.checkpoint.next_offset
        return 0 if only_markers or (self.needs_commit and not self._may_halt_again) else None

    def due_before(self, judge: Judge, row: int) -> int:
        """The same where only the records before this one can be read. An outage must not hasten a verdict."""
        self.haste = Haste.NONE
        return judge.ready(self.checkpoint.state, row, self.patience.awaited)

    def await_schemas(self, ids: Iterable[SchemaId]) -> None:
        self.awaited_ids = frozenset(ids)

    def follow_registry(self, unresolved: Mapping[SchemaId, Outage | None]) -> None:
        """Go on if the awaited ids all have their answers, and stop if the lookup of one has failed."""
        open_ids = self.awaited_ids & unresolved.keys()
        if not open_ids:
            self.awaited_ids, self.outage = frozenset(), None
        elif outage := next(filter(None, map(unresolved.get, open_ids)), None):
            self.outage = outage
            self._drop_pending()

    def resume(self, offset: int) -> bool:
        """Whether that is news. It is noted even where the halt has yet to be found again, after a restart."""
        if offset != self.checkpoint.next_offset or offset == self.resumed_offset:
            return False
        self.resumed_offset = offset
        return True

    def accept(self, command: OperatorCommand) -> bool:
        """Whether that is news. The next batch carries it out."""
        is_new, self.accepts[command.slot] = self.accepts.get(command.slot) != command, command
        is_due = command.to_accept().is_due(self.checkpoint.state)
        self.needs_commit |= is_due
        return is_new and is_due

    def ask_for_commit(self) -> None:
        self.needs_commit = True

    def restore_findings(self, by_incident: Mapping[tuple[str, int], Finding]) -> None:
        self.checkpoint = replace(self.checkpoint, state=self.checkpoint.state.with_findings(by_incident))

    def mark_refused(self, offsets: Iterable[int], finding: Finding) -> None:
        self.refused |= dict.fromkeys(offsets, finding)

    def mark_oversized(self, offset: int) -> None:
        self.oversized.add(offset)

    def committed(self, checkpoint: Checkpoint, verdicts: Verdicts, given: int, clock: Clock) -> None:
        """Of the `given` first pending records, those with a verdict are done with."""
        before, incidents, now_epoch_s = self.checkpoint.state, checkpoint.state.incidents, clock.epoch_s()
        active = {incident.id for incident in incidents if incident.last_position >= before.seen}
        earlier = {name: at for name, at in self.incident_activity.items() if name not in active}
        self.incident_activity = {incident.id: earlier.get(incident.id, now_epoch_s) for incident in incidents}
        self.patience.note(verdicts, given, clock.monotonic_s())
        self.checkpoint = self.stored = checkpoint
        self.stale_keys, self.needs_commit = (), False
        self._keep_pending(self.pending[verdicts.count :])
        if self.halted:
            self._drop_pending()
        while self._arrivals and self._arrivals[0][0] < checkpoint.next_offset:
            self._arrivals.popleft()
        self.refused = {offset: why for offset, why in self.refused.items() if offset >= checkpoint.next_offset}
        self.oversized = {offset for offset in self.oversized if offset >= checkpoint.next_offset}

    @property
    def _may_halt_again(self) -> bool:
        """A stored halt is tested by judging its record again. A commit before that would hide it from `resume`."""
        halt = self.stored.halt if self.stored else None
        has_records = bool(self.pending_count) or self.end_offset is None
        return halt is not None and halt.offset == self.checkpoint.next_offset and has_records

    def _keep_pending(self, records: Records) -> None:
        self._pending_parts, self.pending_count = [records], len(records)
        self.pending_bytes = _size_in_memory(records, self.framing)

    def _drop_pending(self) -> None:
        """A halt or a wait may last for days. What follows it is fetched again afterwards."""
        self._keep_pending(Records())
        self.end_offset = None
        self._arrivals.clear()
        self.patience.forget()


PartitionShare = tuple[Partition, int]
"""A partition, and how many of its pending records go into a batch."""


class OwnedPartitions:
    def __init__(self) -> None:
        self.restored: dict[int, Partition] = {}
        self.unrestored: set[int] = set()
        """Owned, but with no position or state in memory. Whatever arrives for them is dropped."""
        self.unrestorable: dict[int, Outage] = {}
        """Those of them whose last window needs a schema that the registry does not give, longest waiting first."""

    def rebalanced(self, numbers: Collection[int], assigned: bool) -> None:
        for each in numbers:
            self.restored.pop(each, None)
            self.unrestorable.pop(each, None)
            (self.unrestored.add if assigned else self.unrestored.discard)(each)

    def forget_all(self) -> None:
        """Drop all that is in memory, so that each partition starts again from what is committed."""
        self.rebalanced(list(self.restored), assigned=True)

    def add(self, partitions: Iterable[Partition], waits: Mapping[int, Outage]) -> None:
        """The outcome of a restore: those that can go on, and what the others wait for."""
        for partition in partitions:
            self.restored[partition.number] = partition
            self.unrestored.remove(partition.number)
            self.unrestorable.pop(partition.number, None)
        self.unrestorable = {each: wait for each, wait in self.unrestorable.items() if each not in waits} | dict(waits)

    def receive(self, fetch: Fetch, now: float) -> int:
        """Returns how many more bytes are pending."""
        if (partition := self.restored.get(fetch.partition)) is None:
            return 0
        before = partition.pending_bytes
        if fetch.out_of_range:
            # Restoring finds out what is missing from the log, and reports it.
            self.rebalanced([partition.number], assigned=True)
        elif not partition.is_stopped:
            partition.receive(fetch, now)
        return partition.pending_bytes - before

    def may_flow(self, now: float) -> dict[int, int]:
        """The partitions that should be fetched, each with the offset that it needs next."""
        active = [each for each in self.restored.values() if not each.is_stopped and now >= each.fetch_again_at]
        active = [each for each in active if not each.awaited_ids or each.pending_bytes < _MOST_AWAITING_BYTES]
        if self.pending_bytes > MAX_HELD_BYTES:
            # Those that are closest to a whole window free their memory soonest.
            active = sorted(active, key=lambda partition: -partition.pending_count)[:_FLOWING_UNDER_PRESSURE]
        return {partition.number: partition.fetch_offset for partition in active}

    def due(self, judge: Judge, source: Source, now: float, *, waits: bool) -> list[PartitionShare]:
        """A partition that has no more to fetch is due for an early verdict: at once, unless the gate `waits`."""
        shares, window = [], judge.contract.window
        for each in self.restored.values():
            if each.is_stopped or each.awaited_ids:
                continue
            early = None
            if (since := each.waiting_since) is not None:
                early = each.patience.haste(window, each.pending_count, since, now) if waits else Haste.ALL
            if early and each.end_offset is None and not each.unreadable:
                early = early if source.reached_end(each.number, each.fetch_offset) else None
            if (count := each.due(judge, early)) is not None:
                shares.append((each, count))
        return shares

    @property
    def pending_bytes(self) -> int:
        return sum(partition.pending_bytes for partition in self.restored.values())

    def next_due_at(self, contract: Contract) -> float:
        """For an early verdict, of the pending records that do not wait for a schema. Infinite where there is none."""
        waiting = [(each, each.waiting_since) for each in self.restored.values() if not each.awaited_ids]
        times = (each.patience.due_at(contract.window, each.pending_count, since) for each, since in waiting if since)
        return min(times, default=math.inf)

    @property
    def all_fetched(self) -> bool:
        """Whether each partition stands at its end, or at something that it may not pass."""
        fetched = (p.is_stopped or p.unreadable or p.end_offset is not None for p in self.restored.values())
        return self.unrestored <= self.unrestorable.keys() and all(fetched)

    @property
    def expects_work(self) -> bool:
        """Whether a partition is about to be restored, or to get the schemas that it asked for."""
        awaits_answer = any(each.awaited_ids and not each.outage for each in self.restored.values())
        return awaits_answer or not self.unrestored <= self.unrestorable.keys()

    @property
    def outage(self) -> Outage | None:
        """What holds up single partitions, and which they are."""
        waits = {each: wait for each, found in self.restored.items() if (wait := found.outage or found.unreadable)}
        if not (waits := self.unrestorable | waits):
            return None
        first, numbers = waits[min(waits)], ", ".join(map(str, sorted(waits)))
        message = f"{first.message}; it holds up partition{'s' * (len(waits) > 1)} {numbers}"
        return Outage(first.service, message, first.hint)

    @property
    def last_record_ms(self) -> int | None:
        """Where there has been no record yet, the silence counts from when the gate began to watch."""
        traffic = [partition.checkpoint.traffic for partition in self.restored.values()]
        recorded = [each.last_record_ms for each in traffic if each.last_record_ms is not None]
        return max(recorded) if recorded else min((each.since_ms for each in traffic if each.since_ms), default=None)

    def live_incidents(self, contract: Contract, now_epoch_s: float) -> list[Incident]:
        """For each cause, one that holds and one that does not: of its episodes, one with a guess if there is any."""
        since = now_epoch_s - max(STALE_AFTER, contract.guarantees.max_silence or STALE_AFTER).total_seconds()
        live = [
            incident
            for partition in self.restored.values()
            for incident in partition.checkpoint.state.incidents
            if partition.incident_activity[incident.id] >= since
        ]
        live.sort(key=lambda incident: incident.finding.guess is not None)
        return list({(incident.id, incident.action.stops): incident for incident in live}.values())

    def volumes(self, contract: Contract, now_ms: int) -> dict[str, float]:
        """Records in the current period and the one before. The latter is NaN unless it was counted whole."""
        partitions = self.restored.values()
        if contract.guarantees.volume is None or not partitions:
            return {}
        period_ms = contract.guarantees.volume.per // timedelta(milliseconds=1)
        current = now_ms // period_ms

        def counted_whole(partition: Partition) -> bool:
            traffic = partition.checkpoint.traffic
            in_time = traffic.period_ms == period_ms and (traffic.since_ms or now_ms) <= (current - 1) * period_ms
            caught_up = partition.end_offset is not None and not partition.pending_count
            return in_time and (caught_up or (traffic.last_record_ms or 0) >= current * period_ms)

        def total(period: int) -> int:
            return sum(partition.checkpoint.traffic.counts.get(period, 0) for partition in partitions)

        return {
            "current": total(current),
            "previous": total(current - 1) if all(map(counted_whole, partitions)) else math.nan,
        }


def _size_in_memory(records: Records, framing: Framing) -> int:
    return records.size_bytes(framing) + len(records) * _OVERHEAD_BYTES
