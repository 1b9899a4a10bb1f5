"""The gate's membership of its group. This one object owns the consumer, the transaction and the rebalance."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from gatekeeper.errors import EnvironmentFailure, Fenced, Outage
from gatekeeper.kafka.connection import DENIED, MEMBER_KEYS, Connection
from gatekeeper.kafka.records import Copies, Output, number
from gatekeeper.kafka.transaction import Aborted, Transactions

_DEFAULTS = {
    "group.protocol": "classic",
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16_384,
    "queued.min.messages": 10_000,
    "topic.metadata.refresh.interval.ms": 10_000,
}
_SEEKS_BEFORE_REJOINING = 20
_SESSION_TIMEOUT_MS = 10_000
_BROKERS_SESSION_TIMEOUT_MS = 45_000


def _classic_defaults(kafka: Mapping[str, str]) -> dict[str, object]:
    """The newer group protocol takes these from the broker, and refuses them here."""
    timeout_ms = min(_SESSION_TIMEOUT_MS, int(kafka.get("max.poll.interval.ms", _SESSION_TIMEOUT_MS)))
    return {
        "partition.assignment.strategy": "cooperative-sticky",
        "session.timeout.ms": timeout_ms,
        "heartbeat.interval.ms": min(1000, int(kafka.get("session.timeout.ms", timeout_ms)) // 3),
    }


class Session:
    """A partition arrives paused, and flows only from an offset that the gate has named."""

    def __init__(
        self,
        connection: Connection,
        group: str,
        topic: str,
        transactions: Transactions | None,
        on_change: Callable[[Collection[int], bool], None],
    ) -> None:
        """`on_change` gets partitions, and whether they came or went. Without `transactions` nothing is produced."""
        self.joined = False
        self._connection = connection
        self._group = group
        self._topic = topic
        self._transactions = transactions
        self._on_change = on_change
        self._flowing: set[int] = set()
        self._failed_seeks = 0
        kafka = connection.kafka
        classic = kafka.get("group.protocol", "classic") == "classic"
        defaults = _DEFAULTS | (_classic_defaults(kafka) if classic else {})
        self._incremental = not classic or "cooperative" in str((defaults | kafka)["partition.assignment.strategy"])
        self.timeout_s = int(str((defaults | kafka).get("session.timeout.ms", _BROKERS_SESSION_TIMEOUT_MS))) / 1000
        member = {key: kafka[key] for key in MEMBER_KEYS if key in kafka}
        self._new_consumer = partial(connection.consumer, defaults, {"group.id": group, **member})
        self._consumer = self._join()

    def poll(self, timeout_s: float, most: int) -> list[Message]:
        """Records, and events such as a partition's end. It returns as soon as there is anything."""
        try:
            first = self._consumer.consume(1, timeout_s) if timeout_s else []
            return first + self._consumer.consume(most, 0)
        except KafkaException as failure:
            raise self._failure(failure.args[0]) from None

    def check_event(self, error: KafkaError) -> None:
        """Stop on the errors that waiting does not cure. The client recovers from the others by itself."""
        if error.fatal() or error.code() in (*DENIED, KafkaError._FATAL, KafkaError.INVALID_SESSION_TIMEOUT):
            raise self._failure(error)

    def unreadable(self, message: Message, error: KafkaError) -> Outage:
        return self._connection.unreadable_batch(
            self._topic, number(message.partition()), number(message.offset()), error
        )

    def flow(self, next_offsets: Mapping[int, int]) -> None:
        """Let exactly these partitions flow. One that was paused goes on from its offset here."""
        stopping, starting = self._flowing - next_offsets.keys(), next_offsets.keys() - self._flowing
        try:
            if stopping:
                self._consumer.pause(self._places(stopping))
                self._flowing -= stopping
            for partition in starting:
                self._consumer.seek(TopicPartition(self._topic, partition, next_offsets[partition]))
            if starting:
                self._consumer.resume(self._places(starting))
                self._flowing |= starting
                self._failed_seeks = 0
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError._STATE:
                raise self._connection.outage("move to an offset", failure.args[0]) from None
            # A partition that was only just assigned will soon take the call. One whose offset fell out of the log is
            # stopped by the client for good, and only a new assignment starts it again.
            self._failed_seeks += 1
            if self._failed_seeks >= _SEEKS_BEFORE_REJOINING:
                self._consumer.close()
                self._connection.discard(self._consumer)
                self._consumer = self._join()

    @property
    def flowing(self) -> Collection[int]:
        return self._flowing

    def position(self, partition: int) -> int:
        """It also moves over transaction markers and aborted records."""
        return self._consumer.position(self._places([partition]))[0].offset

    def reached_end(self, partition: int, next_offset: int) -> bool:
        """Whether the last fetch found nothing beyond what was delivered."""
        place = TopicPartition(self._topic, partition)
        high = self._consumer.get_watermark_offsets(place, cached=True)[1]
        return 0 <= high <= max(next_offset, self.position(partition))

    def commit(self, outputs: Sequence[Output | Copies], next_offsets: Mapping[int, int]) -> None:
        offsets = [TopicPartition(self._topic, partition, offset) for partition, offset in next_offsets.items()]
        if self._transactions:
            self._transactions.commit(outputs, offsets, self._consumer.consumer_group_metadata())
            return
        try:
            self._consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as failure:
            raise Aborted(failure.args[0].str()) from None

    def close(self) -> None:
        self._consumer.close()
        if self._transactions:
            self._transactions.close()

    def _join(self) -> Consumer:
        self.joined, self._failed_seeks = False, 0
        consumer = self._new_consumer()
        consumer.subscribe([self._topic], on_assign=self._assigned, on_revoke=self._gone, on_lost=self._lost)
        return consumer

    def _assigned(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        # A definite offset, which `flow` replaces. One that the client had to look up could arrive later, and win.
        for place in places:
            place.offset = 0
        if self._incremental:
            consumer.incremental_assign(places)
        else:
            consumer.assign(places)
        consumer.pause(places)
        self.joined = True
        self._on_change([place.partition for place in places], True)

    def _gone(self, _: Consumer, places: list[TopicPartition]) -> None:
        """No transaction is open while the consumer is polled, so there is nothing to finish, only to drop."""
        partitions = {place.partition for place in places}
        self._flowing -= partitions
        self._on_change(partitions, False)

    def _lost(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        self.joined = False
        self._gone(consumer, places)

    def _places(self, partitions: Collection[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]

    def _failure(self, error: KafkaError) -> EnvironmentFailure:
        text = self._connection.redact(error.str())
        message = f"Kafka does not let the group {self._group} read {self._topic}: {text}"
        if _is_caused_by(error, KafkaError.UNRELEASED_INSTANCE_ID):
            hint = "a dead gate keeps its id until its session ends; give each live one its own group.instance.id"
            return Outage("kafka", message, hint)
        if _is_caused_by(error, KafkaError.FENCED_INSTANCE_ID):
            return Fenced(message, "give each gate its own group.instance.id")
        hint = "`gatekeeper run --plan` lists the ACLs that the gate needs"
        return EnvironmentFailure(message, hint if error.code() in DENIED else None)


def _is_caused_by(error: KafkaError, code: int) -> bool:
    """A consumer gives every fatal error one code, and only quotes the cause. The client is asked how it words that."""
    return error.code() == code or (error.code() == KafkaError._FATAL and KafkaError(code).str() in error.str())
