"""Records that are tiny on the broker's disk and huge once unpacked."""

import re
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.support.judging import record
from tests.support.stream import offsets

NOTE = record("Note", id="long", text="string")
RULES = "fields: {id: {type: long}, text: {type: string}}\nwindow: {max_wait: 50ms}"
DOCUMENTED_MB = 800


def send_zstd(stream, values, **properties):
    producer = Producer({"bootstrap.servers": stream.kafka.bootstrap, "compression.type": "zstd", **properties})
    for value in values:
        producer.produce(stream.topic, value, partition=0)
    assert producer.flush(120) == 0


def peak_mb(process):
    return int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads the peak memory from /proc")
def test_a_gigabyte_that_is_stored_in_160_kb_is_judged_and_restored_within_the_documented_memory(stream):
    (note,) = stream.create(RULES).encode([{"id": 1, "text": "a" * 900_000}], NOTE)
    send_zstd(stream, [note.value] * 1100)

    first = stream.start()
    stream.await_verdicts(first, 1100, 240)
    assert (first.metric("records_total", verdict="validated"), peak_mb(first) < DOCUMENTED_MB) == (1100, True), (
        peak_mb(first)
    )
    assert first.terminate() == 0

    send_zstd(stream, [note.value])
    second = stream.start()
    stream.await_verdicts(second, 1, 120)
    assert peak_mb(second) < DOCUMENTED_MB


def test_a_batch_that_unpacks_past_the_limit_is_named_and_holds_up_only_its_partition(stream):
    small, large = stream.create(RULES, partitions=2).encode([{"id": 1, "text": "a" * n} for n in (1, 900_000)], NOTE)
    send_zstd(stream, [small.value])
    send_zstd(stream, [large.value] * 3, **{"message.max.bytes": 10**7, "batch.size": 10**7, "linger.ms": 2000})
    stream.send([{"id": 1, "text": "a"}], NOTE, partition=1)

    refused = stream.run("-X", "receive.message.max.bytes=2000000", exit_code=3)

    assert (
        f"the batch at {stream.topic}/0/1 is damaged, or unpacks to more than the limit of 2,000,000" in refused.output
    )
    assert offsets(stream.validated()) == [0, 0]
    stream.run()
    assert offsets(stream.validated()) == [0, 1, 2, 3, 0]
