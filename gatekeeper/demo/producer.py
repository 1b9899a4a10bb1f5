"""The demo's producer on a real broker and registry, at a steady rate."""

import json
import time
from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka.admin import NewTopic

from gatekeeper.ci.fixtures.producing import FixtureTopic
from gatekeeper.demo.hours import SCHEMA_FILE, Hour, encoded
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.registry.client import Registry

_DELIVERY_S = 8
"""Inside the ten seconds that Docker gives a container to stop."""
_LISTED_WITHIN_S = 10


class HourProducer:
    """Making one creates the topic if it is missing, and registers the schema. It writes to partition 0 alone."""

    def __init__(self, connection: Connection, topic: str) -> None:
        self._connection = connection
        self._topic = topic
        # Asked first, so that a wrong address leaves no topic behind.
        Registry(connection, topic).newest()
        with LogReader(connection, "gatekeeper.demo") as reader:
            if reader.partition_count(topic) is None:
                self._create_topic(reader)
            self.first_offset = reader.ends(topic, [0])[0]
            """Numbering the hours by their offsets lets a restarted producer go on without repeating one."""
        self._schema_id = FixtureTopic(connection, topic).register(SCHEMA_FILE.read_text())
        self._producer = connection.producer({"message.timeout.ms": _DELIVERY_S * 1000}, {"enable.idempotence": True})
        self._delivered = 0
        self._error: KafkaError | None = None

    def send(self, hours: Iterable[Hour], per_second: int) -> None:
        """Returns early if a record is refused, which `finish` then reports."""
        began = 0.0
        for sent, value in enumerate(encoded(hours, json.loads(SCHEMA_FILE.read_text()), self._schema_id)):
            # From the first record, since the time taken to make it would be caught up in a burst.
            began = began or time.monotonic()
            time.sleep(max(0.0, began + sent / per_second - time.monotonic()))
            self._producer.poll(0)
            if self._error:
                return
            try:
                self._producer.produce(self._topic, value, partition=0, on_delivery=self._note)
            except KafkaException as failure:
                self._error = failure.args[0]

    def finish(self) -> int:
        """Wait for what is on its way, and give the number of records that the broker took."""
        if self._producer.flush(_DELIVERY_S + 1) or self._error:
            raise self._connection.outage(f"take every record for {self._topic}", self._error)
        return self._delivered

    def _note(self, error: KafkaError | None, _: Message) -> None:
        self._delivered += error is None
        self._error = self._error or error

    def _create_topic(self, reader: LogReader) -> None:
        try:
            self._connection.admin.create_topics([NewTopic(self._topic, 1)], request_timeout=30)[self._topic].result()
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise self._connection.outage(f"create the topic {self._topic}", failure.args[0]) from None
        # Brokers hear of a new topic a moment after the controller has made it.
        deadline = time.monotonic() + _LISTED_WITHIN_S
        while not reader.partition_count(self._topic) and time.monotonic() < deadline:
            time.sleep(0.1)
