"""The floor: a transactional copy that looks at no record, as cheap as confluent-kafka allows.

Given a file of headers as its second argument, it adds those to every record and writes to the quarantine topic.
"""

import gc
import json
import sys
import time
from pathlib import Path

from confluent_kafka import Message, Producer

from benchmarks.loop.clients import commit, connect
from benchmarks.loop.job import SOURCE_HEADER, Job

POLL_RECORDS = 1000
"""Few enough to stay in the processor's cache, while a transaction spans many polls."""
BATCH_RECORDS = 50_000


def copy(messages: list[Message], producer: Producer, job: Job) -> None:
    produce, topic, source = producer.produce, job.validated, job.source
    for message in messages:
        partition = message.partition()
        headers = message.headers() or []
        headers.append((SOURCE_HEADER, f"{source}/{partition}/{message.offset()}"))
        produce(topic, message.value(), message.key(), partition, None, None, message.timestamp()[1], headers)


def quarantine(messages: list[Message], producer: Producer, job: Job, constants: list[tuple[str, bytes]]) -> None:
    produce, topic, source = producer.produce, job.quarantine, job.source
    for message in messages:
        partition = message.partition()
        headers = message.headers() or []
        headers.append((SOURCE_HEADER, f"{source}/{partition}/{message.offset()}"))
        headers += constants
        produce(topic, message.value(), message.key(), partition, None, None, 0, headers)


def main() -> None:
    job = Job.given()
    texts = json.loads(Path(sys.argv[2]).read_text()) if sys.argv[2:] else {}
    constants = [(name, text.encode()) for name, text in texts.items()]
    consumer, producer = connect(job)
    gc.disable()
    done = 0
    while done != job.records:
        if not (messages := consumer.consume(1, 0.2)):
            continue
        producer.begin_transaction()
        deadline, last = time.monotonic() + job.max_wait_ms / 1000, done + BATCH_RECORDS
        while True:
            if constants:
                quarantine(messages, producer, job, constants)
            else:
                copy(messages, producer, job)
            done += len(messages)
            if done >= last or done == job.records or (left_s := deadline - time.monotonic()) <= 0:
                break
            messages = consumer.consume(POLL_RECORDS, left_s)
        commit(consumer, producer)
    consumer.close()


if __name__ == "__main__":
    main()
