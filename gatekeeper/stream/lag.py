"""Where the source ends, asked in the background. It also shows when an idle gate has lost its brokers."""

from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

from gatekeeper.stream.log_reader import LogReader
from gatekeeper.stream.outage import Outage

_ASK_EVERY_S = 2.0


class EndWatch:
    def __init__(self, reader: LogReader, topic: str) -> None:
        self.ends: dict[int, int] = {}
        self.outage: Outage | None = None
        self._reader = reader
        self._topic = topic
        self._asked: dict[int, Future[Any]] = {}
        self._ask_at = 0.0
        self._failed = False

    def poll(self, partitions: Collection[int], now: float) -> None:
        if self._asked and all(future.done() for future in self._asked.values()):
            try:
                self.ends, self.outage, self._failed = self._reader.collect(self._asked), None, False
            except Outage as outage:
                # One failure is an ordinary change of leader.
                self.outage, self._failed = outage if self._failed else None, True
            self._asked = {}
        if not self._asked and now >= self._ask_at:
            self._asked = self._reader.ask_ends(self._topic, partitions or [0])
            self._ask_at = now + _ASK_EVERY_S
