"""Pizza orders from four producers at a steady rate, and the truth about each record."""

import random
import threading
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl
from confluent_kafka import KafkaError, KafkaException, Producer

from benchmarks.detection.streams import data_folder
from tests.support.judging import body, framed, record

TOPIC, PARTITIONS, HEADER = "orders", 6, "x-host"
PRODUCERS = tuple(f"till-{number}" for number in range(1, 5))
SCHEMA = record("OrderLine", name="string", size="string", type="string", price="double")
HISTORY_RECORDS = 15_000
_MOST_RECORDS = 500_000
_TICK_S = 0.02

Line = dict[str, Any]
"""The record's fields, its order's `id`, and its `producer`."""
Place = tuple[int, int]
"""A partition and an offset of the source."""
Pricing = Callable[[Line], float]


def as_listed(line: Line) -> float:
    return line["price"]


@dataclass(frozen=True)
class Sent:
    place: Place
    line: Line
    price: float
    time_ms: int

    @property
    def is_changed(self) -> bool:
        return self.price != self.line["price"]


def order_lines(seed: int) -> list[Line]:
    """All the lines of an order come from one producer."""
    lines = pl.read_csv(data_folder() / "pizza_orders.csv.gz").to_dicts()
    return [line | {"producer": random.Random(f"{seed} {line['id']}").choice(PRODUCERS)} for line in lines]


class Traffic:
    """The only writer of the source. After history, it goes round the remaining lines."""

    def __init__(self, bootstrap: str, schema_id: int, lines: list[Line], rate: int) -> None:
        self.sent: list[Sent] = []
        self.rate = rate
        self._lines, self._schema_id = lines, schema_id
        self._next_offsets = [0] * PARTITIONS
        self._errors: list[KafkaError] = []
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "log_level": 2,  # it would report the broker's start and end
                "enable.idempotence": True,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._errors.append(error),
            }
        )
        self._change: tuple[range, Pricing] = range(0), as_listed
        self._stop, self._thread = threading.Event(), threading.Thread()

    def send_history(self) -> None:
        """At once, but stamped as if it had come at the live rate."""
        now_s = time.time()
        for number, line in enumerate(self._lines[:HISTORY_RECORDS]):
            self._send(line, line["price"], now_s - (HISTORY_RECORDS - number) / self.rate)
        self._flush()

    def start(self) -> None:
        self._stop.clear()
        self._thread = threading.Thread(target=self._flow, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        self._flush()

    def change(self, pricing: Pricing, records: int = _MOST_RECORDS) -> range:
        """Price so many records this way, in place of any earlier change. Returns their numbers in `sent`."""
        first = len(self.sent) + self.rate // 10
        self._change = range(first, first + records), pricing
        return self._change[0]

    def _flow(self) -> None:
        began_s, first, live = time.monotonic(), len(self.sent), self._lines[HISTORY_RECORDS:]
        while not self._stop.wait(_TICK_S) and len(self.sent) < _MOST_RECORDS:
            for number in range(len(self.sent), first + int((time.monotonic() - began_s) * self.rate)):
                line, (numbers, pricing) = live[(number - HISTORY_RECORDS) % len(live)], self._change
                self._send(line, pricing(line) if number in numbers else line["price"], time.time())
            self._producer.poll(0)

    def _send(self, line: Line, price: float, time_s: float) -> None:
        key, time_ms = line["id"].encode(), int(time_s * 1000)
        partition = zlib.crc32(key) % PARTITIONS
        value = framed(self._schema_id, body(SCHEMA, line | {"price": price}))
        headers = [(HEADER, line["producer"].encode())]
        self._producer.produce(TOPIC, value, key, partition=partition, timestamp=time_ms, headers=headers)
        self.sent.append(Sent((partition, self._next_offsets[partition]), line, price, time_ms))
        self._next_offsets[partition] += 1

    def _flush(self) -> None:
        if self._producer.flush(60):
            raise TimeoutError("the broker has not taken all records after 60 s")
        if self._errors:
            raise KafkaException(self._errors[0])
