"""The consumer and the producer whose records C moves. Every other call is confluent-kafka's own."""

import math
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, Producer, TopicPartition

from gatekeeper.columns.byte_column import ByteColumn, Numbers
from gatekeeper.errors import Stalled
from gatekeeper.kafka.batch_clients import BatchConsumer, BatchProducer, RecordRun, Undelivered
from gatekeeper.kafka.compiled import _native
from gatekeeper.kafka.compiled.library import with_plugin
from gatekeeper.kafka.outputs import Copies, Numbered
from gatekeeper.kafka.records import Records

_MOST_EVENTS = 100


class CompiledConsumer(BatchConsumer):
    """Its partitions deliver to a queue of the extension's.

    C must never read the consumer's own queue: the callbacks there need confluent-kafka to be the caller, and abort
    the process otherwise. And the consumer cannot close while the extension's queue exists, so this owns both.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(with_plugin(settings))
        self._client = _native.adopt(self)
        self._lock = threading.Lock()
        """Another thread closes a consumer that was given up."""

    def expect(self, places: Iterable[TopicPartition]) -> None:
        with self._lock:
            if not self._client.is_released():
                for place in places:
                    self._client.forward(place.topic, place.partition)

    def consume_runs(self, timeout_s: float, most: int) -> list[RecordRun]:
        events = super().consume_runs(0, _MOST_EVENTS)
        if any(run.records for run in events):
            # Records that come by two ways could overtake each other.
            raise Stalled("Kafka's client has delivered records past the compiled transport")
        with self._lock:
            runs = self._client.consume(0 if events else math.ceil(timeout_s * 1000), most)
        for partition, buffers, has_wide_names, code, text, offset in runs:
            records = Records(*buffers)
            if has_wide_names and len(records.headers.unreadable_rows):
                # Python's client gives nothing of such a record's headers, and sizes bear on verdicts.
                records = Records.of_rows(records.rows())
            event = (KafkaError(code, text), offset if offset >= 0 else None) if code else ()
            events.append(RecordRun(partition if partition >= 0 else None, records, *event))
        return events

    def close(self) -> None:
        with self._lock:
            self._client.release()
        super().close()


class CompiledProducer(BatchProducer):
    """`on_delivery` never hears of a record that C has produced. So the extension notes every failure itself."""

    def __init__(self, settings: dict[str, Any]) -> None:
        Producer.__init__(self, with_plugin(settings))
        self._client = _native.adopt(self)

    def produce_copies(self, copies: Copies, start: int, stop: int) -> int:
        run, headers = slice(start, stop), copies.headers
        added = tuple(
            (
                name.encode(),
                (values.prefix, _whole(values.numbers[run])) if isinstance(values, Numbered) else _parts(values[run]),
            )
            for name, values in copies.added.items()
        )
        return start + self._client.produce(
            copies.topic,
            copies.partition,
            _whole(copies.timestamps_ms[run]),
            _parts(copies.keys[run]),
            _parts(copies.values[run]),
            _parts(headers.parts),
            _whole(headers.firsts[run]),
            _whole(headers.counts[run]),
            tuple(map(str.encode, copies.dropped)),
            added,
        )

    def take_undelivered(self) -> list[Undelivered]:
        return [Undelivered(KafkaError(each[0]), *each[1:]) for each in self._client.take_undelivered()]


def _parts(column: ByteColumn) -> tuple[bytes, Numbers, Numbers]:
    return column.data, _whole(column.starts), _whole(column.sizes)


def _whole(numbers: Numbers) -> Numbers:
    return np.ascontiguousarray(numbers, np.int64)
