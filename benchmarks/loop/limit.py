"""The limit: the floor's copy, with its loop and its settings, on the compiled transport. No gate can cost less.

It takes the floor's arguments.
"""

import gc
import json
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmarks.loop.clients import commit, connect
from benchmarks.loop.floor import BATCH_RECORDS, POLL_RECORDS
from benchmarks.loop.job import SOURCE_HEADER, Job
from gatekeeper.columns.byte_column import ByteColumn
from gatekeeper.kafka.batch_clients import RecordRun
from gatekeeper.kafka.compiled.clients import CompiledConsumer, CompiledProducer
from gatekeeper.kafka.compiled.library import why_not_compiled
from gatekeeper.kafka.outputs import Copies, Numbered


def copy(run: RecordRun, producer: CompiledProducer, job: Job, constants: Mapping[str, ByteColumn]) -> int:
    """With constants to add, it writes to the quarantine topic. Returns how many records the run has."""
    partition, records, error, _ = run
    if error:
        sys.exit(error.str())
    offsets, count = np.asarray(records.offsets), len(records)
    added = {SOURCE_HEADER: Numbered(f"{job.source}/{partition}/".encode(), offsets), **constants}
    topic = job.quarantine if constants else job.validated
    stamps_ms = np.zeros_like(offsets) if constants else np.asarray(records.timestamps_ms)
    columns = offsets, stamps_ms, records.keys, records.values, records.headers
    if producer.produce_copies(Copies(topic, partition, partition, *columns, frozenset(), added), 0, count) < count:
        sys.exit("the producer refused a record")
    return count


def main() -> None:
    if reason := why_not_compiled():
        sys.exit(reason)
    job = Job.given()
    texts = json.loads(Path(sys.argv[2]).read_text()) if sys.argv[2:] else {}
    first_each_time = np.zeros(POLL_RECORDS, np.int64)
    constants = {name: ByteColumn.of([text.encode()])[first_each_time] for name, text in texts.items()}
    consumer, producer = connect(job, CompiledConsumer, CompiledProducer, on_assign=CompiledConsumer.expect)
    gc.disable()
    done = 0
    while done != job.records:
        if not (runs := consumer.consume_runs(0.2, 1)):
            continue
        producer.begin_transaction()
        deadline, last = time.monotonic() + job.max_wait_ms / 1000, done + BATCH_RECORDS
        while True:
            done += sum(copy(run, producer, job, constants) for run in runs)
            if done >= last or done == job.records or (left_s := deadline - time.monotonic()) <= 0:
                break
            runs = consumer.consume_runs(left_s, POLL_RECORDS)
        commit(consumer, producer)
    consumer.close()


if __name__ == "__main__":
    main()
