"""The exactly-once loop of the peers that bring none of their own."""

import gc
from collections.abc import Callable, Container

from confluent_kafka import Message

from benchmarks.loop.clients import commit, connect
from benchmarks.loop.job import SOURCE_HEADER, Job


def forward(job: Job, batch_records: int, bad_rows: Callable[[list[Message]], Container[int]]) -> None:
    """Until the process is ended."""
    consumer, producer = connect(job)
    gc.freeze()
    while True:
        if not (messages := consumer.consume(batch_records, job.max_wait_ms / 1000)):
            continue
        bad = bad_rows(messages)
        producer.begin_transaction()
        for row, message in enumerate(messages):
            topic, partition = job.quarantine if row in bad else job.validated, message.partition()
            headers = message.headers() or []
            headers.append((SOURCE_HEADER, f"{job.source}/{partition}/{message.offset()}"))
            timestamp_ms = message.timestamp()[1]
            producer.produce(topic, message.value(), message.key(), partition, None, None, timestamp_ms, headers)
        commit(consumer, producer)
