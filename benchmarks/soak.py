"""`make soak`: a gate's memory over many records and many partitions, and its state traffic, on a real broker."""

import argparse
import tempfile
import time
from pathlib import Path

from confluent_kafka import Producer

from tests.chaos.workload import RULES, Workload
from tests.servers.kafka import KafkaServer
from tests.servers.registry import FaultyRegistry
from tests.support.gate import GateProcess
from tests.support.judging import HEAD
from tests.support.topics import read_all

_DISTINCT_RECORDS = 600_000
"""Sent over and over. Each partition's share is longer than the uniqueness horizon, so a repeat is no duplicate."""
_BROKER = {"log.cleaner.min.compaction.lag.ms": 86_400_000}
"""State is counted by reading it back, so none may be compacted away meanwhile."""


def fill(kafka: KafkaServer, registry: FaultyRegistry, topic: str, partitions: int, count: int) -> int:
    """Returns the bytes of keys and values sent."""
    kafka.create_topic(topic, partitions)
    records = Workload(1, partitions, registry, topic).records(min(count, _DISTINCT_RECORDS))
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "linger.ms": 50, "enable.idempotence": True})
    sent_bytes = 0
    for index in range(count):
        record = records[index % len(records)]
        producer.produce(topic, record.value, record.key, record.partition)
        sent_bytes += len(record.value or b"") + len(record.key)
        if index % 50_000 == 0:
            producer.flush()
    producer.flush()
    return sent_bytes


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6


def soak(kafka: KafkaServer, registry: FaultyRegistry, folder: Path, partitions: int, count: int, unique: bool) -> None:
    topic = f"soak-{partitions}-{count}-{unique}"
    data_bytes = fill(kafka, registry, topic, partitions, count)
    rules = RULES.replace("size: 200, max_wait: 1h", "size: 1000")
    contract = folder / f"{topic}.yaml"
    contract.write_text(f"{HEAD}topic: {topic}\n{rules if unique else rules.replace(', unique: {within: 20000}', '')}")
    peaks_mb = [0.0] * 5
    with GateProcess(contract, "--group", topic, bootstrap=kafka.bootstrap, registry_url=registry.url) as gate:
        gate.wait_ready(300)
        deadline = time.monotonic() + 3600
        while (judged := gate.metric("records_total")) < count and time.monotonic() < deadline:
            fifth = int(5 * judged / count)
            peaks_mb[fifth] = max(peaks_mb[fifth], resident_mb(gate.pid))
            time.sleep(0.25)
        gate.terminate()
    state = read_all(kafka.bootstrap, f"{topic}.gatekeeper-state", timeout=600)
    state_bytes = sum(len(message.key()) + len(message) for message in state)
    print(f"{judged:,.0f} records of {data_bytes / count:.0f} bytes, {partitions} partitions, unique: {unique}")
    print(f"  peak MB in each fifth of the run: {', '.join(f'{peak:.0f}' for peak in peaks_mb)}")
    print(f"  state: {state_bytes / count:.2f} bytes a record, {state_bytes / data_bytes:.1%} of the data")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000_000, help="for the long run; the others take a tenth")
    count = parser.parse_args().records
    with KafkaServer(_BROKER) as kafka, FaultyRegistry() as registry, tempfile.TemporaryDirectory() as folder:
        soak(kafka, registry, Path(folder), 12, count // 10, unique=False)
        soak(kafka, registry, Path(folder), 300, count // 10, unique=True)
        soak(kafka, registry, Path(folder), 12, count, unique=True)


if __name__ == "__main__":
    main()
