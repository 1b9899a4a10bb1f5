"""Puts a workload in a topic, once for each stage, and has `gatekeeper learn` make its profile."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException, Producer

from benchmarks.loop.outputs import read
from benchmarks.loop.stage import Stage
from benchmarks.loop.workload import HISTORY_RECORDS, Record, Workload, contract_text, schema_of, with_id_in_header
from benchmarks.shapes import Shape


@dataclass(frozen=True)
class Backlog:
    shape: Shape
    topic: str
    labels: list[str]
    """For each partition, a character for each offset: 1 where the record is bad, else 0."""
    mean_bytes: float

    @property
    def count(self) -> int:
        return sum(map(len, self.labels))


def filled(stage: Stage, workload: Workload, copies: int = 1) -> Backlog:
    """Several copies repeat the records, which suits only a contender that does not look for duplicates."""

    def records(schema_id: int) -> Iterator[Record]:
        return workload.records(schema_id) if copies == 1 else _repeated(stage, filled(stage, workload), copies)

    return _filled_once(stage, workload, f"{workload.name}-x{copies}", records)


def filled_with_header_ids(stage: Stage, workload: Workload) -> Backlog:
    """The same records, each with its schema's id in a header."""

    def records(schema_id: int) -> Iterator[Record]:
        guid = stage.guid_of(schema_id)
        return (with_id_in_header(each, guid) for each in _repeated(stage, filled(stage, workload), 1))

    return _filled_once(stage, workload, f"{workload.name}-header-ids", records)


def _filled_once(stage: Stage, workload: Workload, topic: str, records: Callable[[int], Iterable[Record]]) -> Backlog:
    manifest = stage.folder / f"{topic}.json"
    if not manifest.exists():
        print(f"Filling {topic}", file=sys.stderr)
        stage.delete_topics(topic)
        stage.create_topics([topic], workload.partitions)
        schema_id = stage.register(topic, workload.shape.schema, workload.shape.wire)
        manifest.write_text(json.dumps(send(stage, topic, records(schema_id), workload.partitions)))
    return Backlog(workload.shape, topic, *json.loads(manifest.read_text()))


def learn(stage: Stage, shape: Shape) -> Path:
    """Leave the shape's schema and profile in the stage's folder, where its contracts look for them. Returns one."""
    contract = stage.folder / f"{shape.name}.yaml"
    if (stage.folder / f"{shape.name}.profile.json").exists():
        return contract
    history = filled(stage, Workload(shape, HISTORY_RECORDS, "history"))
    schema = schema_of(shape)
    (stage.folder / f"{shape.name}{schema.suffix}").write_text(schema.text)
    contract.write_text(contract_text(shape, shape.name, {"source": history.topic}))
    command = [sys.executable, "-m", "gatekeeper", "learn", "--topic", history.topic, "--update", "-o", contract]
    command += ["--bootstrap-servers", stage.bootstrap, "--schema-registry", stage.registry_url]
    with (stage.folder / f"{shape.name}.learned.txt").open("w") as report:
        subprocess.run(command, stdout=report, check=True)
    return contract


def send(stage: Stage, topic: str, records: Iterable[Record], partitions: int) -> tuple[list[str], float]:
    """Returns the labels, and the mean size of a value."""
    errors: list[KafkaError] = []
    producer = Producer(
        {
            "bootstrap.servers": stage.bootstrap,
            "log_level": 3,
            "enable.idempotence": True,
            "compression.type": "lz4",
            "linger.ms": 50,
            "queue.buffering.max.messages": 0,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: errors.append(error),
        }
    )
    labels, value_bytes = [bytearray() for _ in range(partitions)], 0
    for value, key, partition, timestamp_ms, headers, bad in records:
        producer.produce(topic, value, key, partition, None, None, timestamp_ms, headers)
        labels[partition] += b"1" if bad else b"0"
        value_bytes += len(value)
    producer.flush()
    if errors:
        raise KafkaException(errors[0])
    return [each.decode() for each in labels], value_bytes / sum(map(len, labels))


def _repeated(stage: Stage, once: Backlog, copies: int) -> Iterator[Record]:
    """Reading records back is several times quicker than generating them."""
    for _ in range(copies):
        for message in read(stage.bootstrap, once.topic, len(once.labels)):
            partition, timestamp_ms = message.partition(), message.timestamp()[1]
            bad = once.labels[partition][message.offset()] == "1"
            yield Record(message.value(), message.key(), partition, timestamp_ms, message.headers() or [], bad)
