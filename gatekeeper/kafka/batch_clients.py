"""Kafka's consumer and producer, with calls that take many records at once. These move them in Python.

compiled/ overrides those calls, and is tested against them.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from gatekeeper.kafka.outputs import Copies
from gatekeeper.kafka.records import Message, Records


class RecordRun(NamedTuple):
    """Consecutive records of one partition, and the event that followed them, if any."""

    partition: int | None
    """None with an error that concerns no partition."""
    records: Records
    error: KafkaError | None = None
    error_offset: int | None = None


class Undelivered(NamedTuple):
    error: KafkaError
    topic: str | None
    partition: int | None
    key: bytes | None
    value: bytes | None


class BatchConsumer(Consumer):
    def expect(self, places: Iterable[TopicPartition]) -> None:
        """Call it before these partitions are assigned."""

    def consume_runs(self, timeout_s: float, most: int) -> list[RecordRun]:
        """Returns as soon as there is anything. Callbacks run in here."""
        first = self.consume(1, timeout_s) if timeout_s else []
        runs = []
        arrived: defaultdict[int | None, list[Message]] = defaultdict(list)
        for message in first + self.consume(most, 0):
            if (error := message.error()) is None:
                arrived[message.partition()].append(message)
            else:
                partition = message.partition()
                runs.append(RecordRun(partition, Records.of(arrived.pop(partition, [])), error, message.offset()))
        return runs + [RecordRun(partition, Records.of(own)) for partition, own in arrived.items()]


class BatchProducer(Producer):
    def __init__(self, settings: dict[str, Any]) -> None:
        undelivered: list[Undelivered] = []

        def note(error: KafkaError, message: Message) -> None:
            undelivered.append(Undelivered(error, message.topic(), message.partition(), message.key(), message.value()))

        self._undelivered = undelivered
        super().__init__({**settings, "delivery.report.only.error": True, "on_delivery": note})

    def produce_copies(self, copies: Copies, start: int, stop: int) -> int:
        """Queues those at these places. Returns the place of the first that it could not queue, or else `stop`."""
        produce = self.produce
        for place, (topic, value, key, partition, timestamp_ms, headers, _) in enumerate(
            copies.outputs(slice(start, stop)), start
        ):
            try:
                produce(topic, value, key, partition, None, None, timestamp_ms, headers)
            except (BufferError, KafkaException):
                return place
        return stop

    def take_undelivered(self) -> list[Undelivered]:
        """The records that have failed since the last call. One is sure to be here only after a poll or a flush."""
        taken = self._undelivered.copy()
        self._undelivered.clear()
        return taken
