"""A consumer and a transactional producer for the loops that are compared with the gate.

They have its settings, but larger fetches: those are cheaper, and these loops have no limit of memory to keep.
"""

from collections.abc import Callable

from confluent_kafka import Consumer, Producer

from benchmarks.loop.job import Job

CONSUMER_TUNING = {
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16_384,
    "queued.min.messages": 10_000,
    "fetch.max.bytes": 2**20,
}
PRODUCER_TUNING = {"compression.type": "lz4", "batch.size": 1_000_000, "queue.buffering.max.kbytes": 65_536}


def connect(
    job: Job, consumer_kind: type[Consumer] = Consumer, producer_kind: type[Producer] = Producer, **callbacks: Callable
) -> tuple[Consumer, Producer]:
    producer = producer_kind(
        {
            **PRODUCER_TUNING,
            "bootstrap.servers": job.bootstrap,
            "transactional.id": job.group,
            "delivery.report.only.error": True,
            "queue.buffering.max.messages": 0,  # The largest batches hold more than the default allows.
        }
    )
    producer.init_transactions()
    for topic in (job.validated, job.quarantine):
        producer.list_topics(topic)
    consumer = consumer_kind(
        {
            **CONSUMER_TUNING,
            "bootstrap.servers": job.bootstrap,
            "group.id": job.group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "isolation.level": "read_committed",
        }
    )
    consumer.subscribe([job.source], **callbacks)
    return consumer, producer


def commit(consumer: Consumer, producer: Producer) -> None:
    """End the open transaction, which must hold every record that the consumer has handed out."""
    offsets = [place for place in consumer.position(consumer.assignment()) if place.offset >= 0]
    producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
    producer.commit_transaction()
