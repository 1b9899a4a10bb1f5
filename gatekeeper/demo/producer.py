"""The demo's producer on a real broker and registry, at a steady rate."""

import json
import time
from collections.abc import Iterable

from gatekeeper.ci.fixtures.registering import FixtureSubject
from gatekeeper.demo.hours import SCHEMA_FILE, Hour, encoded
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.outputs import Output
from gatekeeper.kafka.producing import IN_ORDER, PlainProducer, create_topic
from gatekeeper.kafka.registry.store import RegisteredSchema

_DELIVERY_S = 8
"""Inside the ten seconds that Docker gives a container to stop."""


class HourProducer:
    """Making one creates the topic if it is missing, and registers the schema. It writes to partition 0 alone."""

    def __init__(self, connection: Connection, topic: str) -> None:
        self._topic = topic
        # Asked first, so that a wrong address leaves no topic behind.
        subject = FixtureSubject(connection, topic)
        subject.registry.newest()
        with LogReader(connection, "gatekeeper.demo") as reader:
            if reader.partition_count(topic) is None:
                create_topic(connection, topic)
                reader.await_partitions(topic)
            self.first_offset = reader.ends(topic, [0])[0]
            """Numbering the hours by their offsets lets a restarted producer go on without repeating one."""
        self._schema_id = subject.register(RegisteredSchema.of_text(SCHEMA_FILE.read_text()))
        self._producer = PlainProducer(connection, topic, _DELIVERY_S, IN_ORDER)

    def send(self, hours: Iterable[Hour], per_second: int) -> None:
        """Returns early if a record is refused, which `finish` then reports."""
        began = 0.0
        for sent, value in enumerate(encoded(hours, json.loads(SCHEMA_FILE.read_text()), self._schema_id)):
            # From the first record, since the time taken to make it would be caught up in a burst.
            began = began or time.monotonic()
            time.sleep(max(0.0, began + sent / per_second - time.monotonic()))
            self._producer.send(Output(self._topic, value, None, 0))
            if self._producer.error:
                return

    def finish(self) -> int:
        """Wait for what is on its way, and give the number of records that the broker took."""
        return self._producer.flush()
