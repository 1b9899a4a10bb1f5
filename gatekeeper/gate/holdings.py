"""The partitions that a gate owns, and which of them may flow or are due for verdicts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from confluent_kafka import KafkaError, Message

from gatekeeper.errors import Outage
from gatekeeper.gate.batch import BATCH_BYTES
from gatekeeper.gate.partition import Partition
from gatekeeper.kafka.connection import UNREADABLE_BATCH
from gatekeeper.kafka.log_reader import number
from gatekeeper.kafka.session import Session
from gatekeeper.limits import MAX_HELD_BYTES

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
