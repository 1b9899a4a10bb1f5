"""Writes and reads topics as a user's producer and consumer would, with no code of the gate's."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.support.waiting import wait_until

__all__ = ["Raw", "encode_avro", "headers_of", "read_all", "read_avro", "read_each", "send", "send_avro", "wait_until"]

AvroSchema = str | dict | list | Schema
"""A schema's text, its parsed JSON, or a `Schema`, which can carry references."""


@dataclass(frozen=True)
class Raw:
    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    partition: int | None = None
    timestamp: int | None = None  # in milliseconds; None is now


def send(bootstrap: str, topic: str, records: Iterable[Raw | bytes | None]) -> None:
    """Return once the broker has every record, in order. Bare bytes are a value, and None is a tombstone."""
    errors: list[KafkaError] = []
    producer = Producer(
        {
            "bootstrap.servers": bootstrap,
            "max.in.flight": 1,  # keeps the order without the half second that an idempotent producer takes to start
            "message.max.bytes": 64 * 2**20,  # so that the topic's limit is the one that counts
            "batch.size": 2**18,
            "queue.buffering.max.messages": 0,  # no limit
            "message.timeout.ms": 60_000,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: errors.append(error),
        }
    )
    _partitions_of(producer, topic)  # left to itself, a new producer may take a second to look the topic up
    for given in records:
        record = given if isinstance(given, Raw) else Raw(given)
        producer.produce(
            topic,
            value=record.value,
            key=record.key,
            headers=list(record.headers),
            partition=-1 if record.partition is None else record.partition,
            timestamp=record.timestamp or 0,
        )
    producer.flush()
    if errors:
        raise KafkaException(errors[0])


def encode_avro(
    registry_url: str, topic: str, schema: AvroSchema, rows: Iterable[Any], *, id_in_header: bool = False
) -> list[Raw]:
    """Register the schema under TOPIC-value and encode the rows, for a test to alter or mix before it sends them."""
    settings = {"schema.id.serializer": header_schema_id_serializer} if id_in_header else {}
    with SchemaRegistryClient({"url": registry_url, "timeout": 30}) as registry:
        serialize = AvroSerializer(registry, _as_schema(schema), conf=settings)
        records = []
        for row in rows:
            context = SerializationContext(topic, MessageField.VALUE, [])
            records.append(Raw(serialize(row, context), headers=context.headers))
        return records


def send_avro(
    bootstrap: str,
    registry_url: str,
    topic: str,
    schema: AvroSchema,
    rows: Iterable[Any],
    *,
    key: bytes | Callable[[Any], bytes | None] | None = None,
    partition: int | Callable[[Any], int] | None = None,
    timestamp: int | Callable[[Any], int] | None = None,
    headers: Sequence[tuple[str, bytes | None]] = (),
    id_in_header: bool = False,
) -> list[Raw]:
    """Send the rows and return what was sent. A key, partition or timestamp is one value, or a function of the row."""
    rows = list(rows)
    placing = {"key": key, "partition": partition, "timestamp": timestamp}
    encoded = encode_avro(registry_url, topic, schema, rows, id_in_header=id_in_header)
    records = [
        replace(record, headers=[*headers, *record.headers], **_for_row(placing, row))
        for row, record in zip(rows, encoded, strict=True)
    ]
    send(bootstrap, topic, records)
    return records


def read_all(bootstrap: str, topic: str, *, committed: bool = True, timeout: float = 60.0) -> list[Message]:
    """Read each partition up to its end or its first open transaction; sorted by partition, then offset."""
    messages = read_each(bootstrap, topic, committed=committed, timeout=timeout)
    return sorted(messages, key=lambda message: (message.partition(), message.offset()))


def read_each(
    bootstrap: str,
    topic: str,
    *,
    committed: bool = True,
    timeout: float = 60.0,
    starts: Mapping[int, int] | None = None,
) -> Iterator[Message]:
    """Like `read_all`, for a topic too large to hold: each partition is in order, but they are interleaved."""
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": "never-joined",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed" if committed else "read_uncommitted",
        "fetch.wait.max.ms": 10,
        "fetch.queue.backoff.ms": 10,
        "auto.offset.reset": "earliest",
    }
    deadline = time.monotonic() + timeout
    with closing(Consumer(settings)) as consumer:
        unfinished = _partitions_of(consumer, topic)
        consumer.assign([TopicPartition(topic, number, (starts or {}).get(number, 0)) for number in unfinished])
        while unfinished:
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {timeout:g} s for the end of {topic}, partitions {sorted(unfinished)}")
            for message in consumer.consume(10_000, 0.01):
                if message.error() is None:
                    yield message
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(message.error())


def read_avro(bootstrap: str, registry_url: str, topic: str, reader_schema: AvroSchema | None = None) -> list[Any]:
    """Decode every value, and raise where a consumer would. A tombstone is None."""
    with SchemaRegistryClient({"url": registry_url, "timeout": 30}) as registry:
        deserialize = AvroDeserializer(registry, None if reader_schema is None else _as_schema(reader_schema))
        return [
            deserialize(message.value(), SerializationContext(topic, MessageField.VALUE, message.headers()))
            for message in read_all(bootstrap, topic)
        ]


def headers_of(message: Message) -> dict[str, str]:
    """The last of a repeated header wins, a null value is empty, and bytes that are not UTF-8 are escaped."""
    return {name: (value or b"").decode(errors="backslashreplace") for name, value in message.headers() or ()}


def _partitions_of(client: Consumer | Producer, topic: str) -> set[int]:
    metadata = client.list_topics(topic, timeout=30).topics[topic]
    if metadata.error:
        raise LookupError(f"{topic}: {metadata.error.str()}")
    return set(metadata.partitions)


def _as_schema(schema: AvroSchema) -> str | Schema:
    return schema if isinstance(schema, str | Schema) else json.dumps(schema)


def _for_row(options: Mapping[str, Any], row: Any) -> dict[str, Any]:
    return {name: option(row) if callable(option) else option for name, option in options.items()}
