"""Stands in for your producer: sends the rows of a CSV file to a topic, as registry-encoded Avro."""

import argparse
import os
import sys
from pathlib import Path

import polars as pl
from confluent_kafka import KafkaError, Message, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

DELIVERY_MS = 30_000


def stop_on_failure(error: KafkaError | None, _: Message) -> None:
    if error:
        sys.exit(f"A record was not delivered: {error.str()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topic")
    parser.add_argument("schema", type=Path, help="an .avsc file")
    parser.add_argument("file", type=Path, help="a plain CSV file; times without a zone are taken as UTC")
    parser.add_argument("--key", metavar="COLUMN", help="the column to key the records by")
    arguments = parser.parse_args()
    brokers, registry = os.getenv("GATEKEEPER_BOOTSTRAP_SERVERS"), os.getenv("GATEKEEPER_SCHEMA_REGISTRY")
    if not brokers or not registry:
        parser.error("set GATEKEEPER_BOOTSTRAP_SERVERS and GATEKEEPER_SCHEMA_REGISTRY")

    table = pl.read_csv(arguments.file, try_parse_dates=True, infer_schema_length=None)
    table = table.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry}), arguments.schema.read_text())
    context = SerializationContext(arguments.topic, MessageField.VALUE)
    producer = Producer({"bootstrap.servers": brokers, "message.timeout.ms": DELIVERY_MS})
    for part in table.iter_slices():
        for row in part.iter_rows(named=True):
            key = str(row[arguments.key]) if arguments.key else None
            producer.produce(arguments.topic, serialize(row, context), key, on_delivery=stop_on_failure)
        producer.flush()
    sys.stdout.write(f"Sent {table.height:,} records to {arguments.topic}.\n")


if __name__ == "__main__":
    main()
