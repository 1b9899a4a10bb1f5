"""Reading stretches of partitions, and asking where they begin and end, without joining any group."""

import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Self

from confluent_kafka import OFFSET_INVALID, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from gatekeeper.errors import EnvironmentFailure, Outage, TopicMissing
from gatekeeper.kafka.connection import UNREADABLE_BATCH, Connection
from gatekeeper.kafka.extents import TopicExtent, extents_of
from gatekeeper.kafka.groups import committed_offsets
from gatekeeper.kafka.records import Message, number

_CHUNK, _SHARED_CHUNK = 5000, 1000
_WORTH_A_SEEK = 1000
"""Fewer offsets than this between two wanted records are read through, since one fetch brings about as many."""
_OPEN_TRANSACTION = (
    "a transaction ends within its producer's transaction.timeout.ms; if it lasts longer, the broker has lost"
    " track of it: see `kafka-transactions.sh find-hanging`"
)
_LEADER_MOVED = (KafkaError.FENCED_LEADER_EPOCH, KafkaError.NOT_LEADER_FOR_PARTITION)
_SETTINGS = {"fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 10, "queued.max.messages.kbytes": 8192}


def topic_missing(topic: str) -> TopicMissing:
    return TopicMissing(f"the topic {topic} does not exist", "check its name, and which cluster this is")


def _error_of(answer: Future[Any]) -> KafkaError | None:
    """Where one broker is silent, the client gives its partitions no offset and no error. They would seem empty."""
    if failure := answer.exception():
        error: KafkaError = failure.args[0]
        return error
    is_missing = answer.result().offset == OFFSET_INVALID
    return KafkaError(KafkaError._TIMED_OUT, "the leader of a partition did not answer") if is_missing else None


def _stretches(offsets: Sequence[int]) -> list[range]:
    found: list[range] = []
    for offset in offsets:
        start = found.pop().start if found and offset - found[-1].stop < _WORTH_A_SEEK else offset
        found.append(range(start, offset + 1))
    return found


class LogReader:
    """`group` is never joined or committed to. It is named so that the group's ACL covers this client too."""

    def __init__(self, connection: Connection, group: str) -> None:
        self._connection = connection
        self._group = group
        self.group = group
        """Whose offsets `committed` gives. A reader that is lent out may be told another."""
        self.is_shared = False
        """If so, each read may be of a topic that is new to it, and goes on beside those of other readers."""
        self.cluster_id: str | None = None
        """Known once a topic has been asked about."""
        self.leaders_in_doubt = True
        """If so, they are looked up first. A new admin client can spend a whole timeout on finding them."""
        self._new_consumer = partial(
            connection.consumer, _SETTINGS, {"group.id": group, "auto.offset.reset": "earliest"}
        )
        self._consumer = self._new_consumer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()
        self._connection.discard(self._consumer)

    def close_with_connection(self) -> None:
        """For a reader that has its connection to itself. The admin client would live until garbage is collected."""
        self.close()
        self._connection.forget_admin()

    def partition_count(self, topic: str) -> int | None:
        """None where the topic does not exist."""
        return len(self._partition_metadata(topic)) or None

    def replica_count(self, topic: str) -> int:
        return max((len(each.replicas) for each in self._partition_metadata(topic).values()), default=-1)

    def partitions(self, topic: str) -> range:
        """Raises TopicMissing."""
        count = self.partition_count(topic)
        if count is None:
            raise topic_missing(topic)
        return range(count)

    def await_partitions(self, topic: str, least: int = 1) -> int:
        """How many there are, once there are `least`. Brokers hear of new ones a moment after the controller."""
        deadline = time.monotonic() + self._connection.timeout_s
        while (count := self.partition_count(topic) or 0) < least:
            if time.monotonic() > deadline:
                raise Outage("kafka", f"the brokers do not list the new partitions of {topic} yet")
            time.sleep(0.1)
        return count

    def reconnect(self) -> None:
        """Drop every link. Each dead one would cost a timeout of its own. Open questions may never be answered."""
        # First, so that the reader still has a consumer if no new one can be made.
        successor = self._new_consumer()
        self.close()
        self._consumer = successor
        self._connection.forget_admin()
        self.leaders_in_doubt = True

    def starts(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, OffsetSpec.earliest())

    def ends(self, topic: str, partitions: Iterable[int], *, stable: bool = True) -> dict[int, int]:
        """The stable end stops before the first open transaction; the other is the high watermark."""
        return self._offsets(topic, partitions, OffsetSpec.latest(), stable)

    def stored(self, topic: str, *, stable: bool = True) -> dict[int, range]:
        """The offsets that each partition holds now. Empty where the topic does not exist."""
        partitions = range(self.partition_count(topic) or 0)
        starts, ends = self.starts(topic, partitions), self.ends(topic, partitions, stable=stable)
        return {each: range(starts[each], ends[each]) for each in partitions}

    def extent(self, topic: str, *, describe: bool = True) -> TopicExtent:
        """As `stored`, with the topic's id if it may `describe`."""
        found = extents_of(self._connection, [topic], describe=describe)[topic]
        if isinstance(found, Outage):
            raise found
        return found

    def at_time(self, topic: str, partitions: Iterable[int], timestamp_ms: int) -> dict[int, int]:
        """The first offset at or after a time, or the end."""
        ends = self.ends(topic, partitions)
        found = self._offsets(topic, ends, OffsetSpec.for_timestamp(timestamp_ms))
        return {partition: ends[partition] if offset < 0 else offset for partition, offset in found.items()}

    def ask_ends(self, topic: str, partitions: Iterable[int]) -> dict[int, Future[Any]]:
        """Returns at once. `offsets_from` gives the answers."""
        return self._ask(topic, partitions, OffsetSpec.latest())

    def offsets_from(self, asked: Mapping[int, Future[Any]]) -> tuple[dict[int, int], Outage | None]:
        """The offsets that were given, and why any were not."""
        errors = {partition: error for partition, future in asked.items() if (error := _error_of(future))}
        self._connection.admin.poll(0)
        self.leaders_in_doubt |= bool(errors)
        offsets = {partition: future.result().offset for partition, future in asked.items() if partition not in errors}
        return offsets, next((self._connection.outage("list offsets", each) for each in errors.values()), None)

    def committed(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        """The group's offsets, where it has any. This waits for transactions that are about to change them."""
        if self.group != self._group:
            [offsets] = committed_offsets(self._connection, {(self.group, topic): partitions}, settled=True).values()
            if isinstance(offsets, Outage):
                raise offsets
            return offsets
        wanted = [TopicPartition(topic, partition) for partition in partitions]
        try:
            found = self._consumer.committed(wanted, self._connection.timeout_s)
            if error := next((each.error for each in found if each.error), None):
                raise KafkaException(error)
        except KafkaException as error:
            raise self._connection.outage(f"give the offsets of the group {self._group}", error.args[0]) from None
        return {each.partition: each.offset for each in found if each.offset >= 0}

    def read(self, topic: str, spans: Mapping[int, range]) -> Generator[list[Message], None, None]:
        """The committed records in a span of each partition, in chunks. One reader does one read at a time."""
        ends = {partition: span.stop for partition, span in spans.items() if span}
        if self.is_shared and ends:
            # Left to itself, the client looks up a topic that it is assigned only once a second.
            self._partition_metadata(topic)
        self._consumer.assign([TopicPartition(topic, partition, spans[partition].start) for partition in ends])
        try:
            deadline = time.monotonic() + self._connection.timeout_s
            while ends:
                messages = self._consumer.consume(1, 0.1)
                messages += self._consumer.consume(_SHARED_CHUNK if self.is_shared else _CHUNK, 0) if messages else []
                if chunk := [message for message in messages if self._wanted(message, topic, ends)]:
                    yield chunk
                    deadline = time.monotonic() + self._connection.timeout_s
                elif ends and time.monotonic() > deadline:
                    problem = (
                        f"{topic}/{min(ends)} cannot be read to its end: its broker is away, or a transaction is open"
                    )
                    raise self._connection.sign_in_outage() or Outage("kafka", problem, _OPEN_TRANSACTION)
        finally:
            self._consumer.unassign()

    def read_at(self, topic: str, offsets: Mapping[int, Sequence[int]]) -> Iterator[list[Message]]:
        """The records at these offsets, which ascend in each partition. Any that has gone is left out."""
        stretches = {partition: _stretches(own) for partition, own in offsets.items()}
        wanted = {partition: set(own) for partition, own in offsets.items()}
        for turn in range(max(map(len, stretches.values()), default=0)):
            spans = {partition: own[turn] for partition, own in stretches.items() if turn < len(own)}
            for chunk in self.read(topic, spans):
                if found := [each for each in chunk if each.offset() in wanted[number(each.partition())]]:
                    yield found

    def _partition_metadata(self, topic: str) -> Mapping[int, Any]:
        try:
            cluster = self._consumer.list_topics(topic, self._connection.timeout_s)
        except KafkaException as error:
            # Polling delivers the cause, such as a refused password.
            with suppress(KafkaException):
                self._consumer.poll(0)
            raise self._connection.outage("answer", error.args[0]) from None
        found, self.cluster_id, self._connection.reached = cluster.topics[topic], cluster.cluster_id, True
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise self._connection.outage(f"describe the topic {topic}", found.error)
        return dict(found.partitions)

    def _wanted(self, message: Message, topic: str, ends: dict[int, int]) -> bool:
        """Whether the message is a record in its span. Partitions that are finished leave `ends`."""
        error, partition = message.error(), message.partition()
        if error and message.topic() not in (topic, None):
            # It is left over from an earlier read.
            return False
        if error and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            hint = "it needs a Read ACL; `gatekeeper run --plan` lists the ACLs of a gate"
            raise EnvironmentFailure(f"Kafka does not let {topic} be read", hint, cause=error.str())
        if error and error.code() in UNREADABLE_BATCH and number(message.offset()) < ends.get(number(partition), 0):
            raise self._connection.unreadable_batch(topic, number(partition), number(message.offset()), error)
        if partition not in ends or (error and error.code() != KafkaError._PARTITION_EOF):
            return False
        offset, end = number(message.offset()), ends[partition]
        if offset + (not error) >= end:
            del ends[partition]
            if ends:
                self._consumer.incremental_unassign([TopicPartition(topic, partition)])
        return not error and offset < end

    def _offsets(self, topic: str, partitions: Iterable[int], spec: Any, stable: bool = True) -> dict[int, int]:
        partitions = list(partitions)
        asked = self._ask(topic, partitions, spec, stable)
        offsets, outage = self.offsets_from(asked)
        if any(error.code() in _LEADER_MOVED for future in asked.values() if (error := _error_of(future))):
            offsets, outage = self.offsets_from(self._ask(topic, partitions, spec, stable))
        if outage:
            raise outage
        return offsets

    def _ask(self, topic: str, partitions: Iterable[int], spec: Any, stable: bool = True) -> dict[int, Future[Any]]:
        request = {TopicPartition(topic, partition): spec for partition in partitions}
        if not request:
            return {}
        if self.leaders_in_doubt:
            # The admin client goes on asking a former leader until it is made to look again.
            self.leaders_in_doubt = False
            with suppress(KafkaException):
                self._connection.admin.list_topics(topic, 1)
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        timeout_s = self._connection.timeout_s
        asked = self._connection.admin.list_offsets(request, isolation_level=level, request_timeout=timeout_s)
        return {place.partition: future for place, future in asked.items()}
