"""Where the source ends, asked in the background. It also shows when an idle gate has lost its brokers."""

import math
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

from gatekeeper.errors import Outage
from gatekeeper.gate.partitions import Partition
from gatekeeper.kafka.log_reader import LogReader

_ASK_EVERY_S = 2.0
_UNANSWERED_AFTER_S = 15.0
"""Three times a request's timeout, which the client may fail to keep."""


class EndWatch:
    def __init__(self, reader: LogReader, topic: str) -> None:
        self.ends: dict[int, int] = {}
        """Of the partitions whose leader answered the last question."""
        self.outage: Outage | None = None
        self._reader = reader
        self._topic = topic
        self._asked: dict[int, Future[Any]] = {}
        self._asked_at = -math.inf
        self._failed = False

    def poll(self, partitions: Collection[int], now: float) -> None:
        if self._asked and all(future.done() for future in self._asked.values()):
            self._note(*self._reader.answers(self._asked))
        elif self._asked and now - self._asked_at > _UNANSWERED_AFTER_S:
            self._failed = True
            self._note({}, Outage("kafka", f"Kafka did not say where {self._topic} ends"))
        is_new = not self._failed and any(each not in self.ends for each in partitions)
        if not self._asked and (is_new or now - self._asked_at >= _ASK_EVERY_S):
            self._asked, self._asked_at = self._reader.ask_ends(self._topic, partitions or [0]), now

    def ask_again(self) -> None:
        """The client that was asked has gone."""
        self._asked, self._asked_at = {}, -math.inf

    @property
    def answers(self) -> bool:
        return bool(self.ends) and not self._failed

    def lag(self, partition: Partition) -> float:
        """NaN where the end is not known."""
        end = self.ends.get(partition.number)
        return math.nan if end is None else max(end, partition.fetch_offset) - partition.checkpoint.next_offset

    def _note(self, ends: dict[int, int], outage: Outage | None) -> None:
        # One failure is an ordinary change of leader.
        self.outage = outage if self._failed else None
        self.ends, self._failed, self._asked = ends, outage is not None, {}
