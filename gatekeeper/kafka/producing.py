"""Writing outside any transaction, as an operator's command, a contract's fixtures and the demo do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import NewTopic

from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.outputs import Output

IN_ORDER = {"enable.idempotence": True}
_AS_ONE_BATCH = {"linger.ms": 500, "max.in.flight": 1, "compression.type": "lz4"}


class PlainProducer:
    def __init__(self, connection: Connection, topic: str, timeout_s: int, settings: Mapping[str, object]) -> None:
        self.error: KafkaError | None = None
        """The first failure. Nothing is sent after it."""
        self._connection = connection
        self._topic = topic
        self._timeout_s = timeout_s
        self._delivered = 0
        self._producer = connection.producer({"message.timeout.ms": timeout_s * 1000}, settings)
        # Records that had to wait for the topic's metadata could be split over batches. A failure shows at `flush`.
        with suppress(KafkaException):
            self._producer.list_topics(topic, connection.timeout_s)

    def send(self, output: Output) -> None:
        topic, value, key, partition, timestamp_ms, headers, _ = output
        self._producer.poll(0)
        while not self.error:
            try:
                self._producer.produce(topic, value, key, partition, self._note, None, timestamp_ms, headers)
                return
            except BufferError:
                self._producer.poll(0.05)
            except KafkaException as failure:
                self.error = failure.args[0]

    def flush(self) -> int:
        """Wait for what is on its way, and give the number of records that the broker has taken. Raises Outage."""
        if self.error or self._producer.flush(self._timeout_s + 1) or self.error:
            raise self._connection.outage(f"take every record for {self._topic}", self.error)
        return self._delivered

    def _note(self, error: KafkaError | None, _: Message) -> None:
        self._delivered += error is None
        self.error = self.error or error


def deliver(connection: Connection, outputs: Sequence[Output]) -> None:
    """Write records of one partition, and return once the broker has them.

    They go as one batch, which a broker appends whole or not at all. A transaction would need an ACL that `resume`
    does not ask for, and one that was left open would hide the partition's end from the gates.
    """
    if outputs:
        producer = PlainProducer(connection, outputs[0].topic, 10, _AS_ONE_BATCH)
        for output in outputs:
            producer.send(output)
        producer.flush()


def create_topic(connection: Connection, topic: str) -> None:
    """With one partition and the broker's settings, unless it exists."""
    try:
        connection.admin.create_topics([NewTopic(topic, 1)], request_timeout=30)[topic].result()
    except KafkaException as failure:
        if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise connection.outage(f"create the topic {topic}", failure.args[0]) from None


@contextmanager
def built_in_broker(topics: Iterable[str]) -> Iterator[str]:
    """Yields the address of librdkafka's own broker, which lives in a client and makes each topic it is asked for."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in topics:
        (broker,) = host.list_topics(topic, 10).brokers.values()
    yield f"{broker.host}:{broker.port}"
