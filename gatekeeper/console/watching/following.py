"""Following a topic: reading only what is new, a little at a time, and starting again if it is made anew."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from gatekeeper.console.watching.indexing import Indexer
from gatekeeper.console.watching.readers import ReaderPool
from gatekeeper.contract.model import Contract
from gatekeeper.kafka.extents import TopicExtent
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Message, number
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import entries_in

_TURN_S = 1.0


class TopicFollower(ABC):
    """A round reads up to where the topic ended as it began, so it ends however fast records come."""

    def __init__(self, topic: str, readers: ReaderPool, group: str, *, describe: bool) -> None:
        self.topic = topic
        self.extent = TopicExtent()
        """That of the last whole round."""
        self.began_at = -math.inf
        """When that began, on the monotonic clock."""
        self._readers, self._group, self._describe = readers, group, describe
        self._lock = threading.Lock()
        self._target = TopicExtent()
        self._round_began_at: float | None = None
        self._positions: dict[int, int] = {}

    def catch_up(self, since: float) -> Iterator[None]:
        """Until a round is over that began at that time or later. Any thread may take a turn, and yields after it."""
        while not self._turn(since):
            yield

    def forget(self) -> None:
        """The next round reads everything again."""
        with self._lock:
            self._target, self._round_began_at = TopicExtent(), None

    @abstractmethod
    def _start_again(self, extent: TopicExtent) -> None: ...

    @abstractmethod
    def _take(self, messages: Sequence[Message]) -> None: ...

    @abstractmethod
    def _round_is_over(self, extent: TopicExtent) -> None: ...

    def _can_go_on(self, extent: TopicExtent, earlier: TopicExtent) -> bool:
        return bool(earlier.spans) and extent.continues(earlier)

    def _turn(self, since: float) -> bool:
        with self._lock:
            if self.began_at < since:
                # A round that fails begins again, from where it got to.
                began_at, self._round_began_at = self._round_began_at, None
                with self._readers.borrow(self._group) as reader:
                    began_at = self._begin(reader) if began_at is None else began_at
                    is_over = self._read(reader)
                if is_over:
                    self._round_is_over(self._target)
                    self.extent, self.began_at = self._target, began_at
                else:
                    self._round_began_at = began_at
            return self.began_at >= since

    def _begin(self, reader: LogReader) -> float:
        began_at, extent = time.monotonic(), reader.extent(self.topic, describe=self._describe)
        if not self._can_go_on(extent, self._target):
            self._positions = {}
            self._start_again(extent)
        self._target = extent
        return began_at

    def _read(self, reader: LogReader) -> bool:
        spans, deadline = self._target.spans, time.monotonic() + _TURN_S
        unread = {each: range(max(span.start, self._positions.get(each, 0)), span.stop) for each, span in spans.items()}
        if any(unread.values()):
            with closing(reader.read(self.topic, unread)) as chunks:
                for chunk in chunks:
                    reached = {number(each.partition()): number(each.offset()) + 1 for each in chunk}
                    self._take(chunk)
                    self._positions |= reached
                    if time.monotonic() > deadline:
                        return False
        self._positions = {each: span.stop for each, span in spans.items()}
        return True


class QuarantineFollower(TopicFollower):
    """Reads a quarantine topic once for all the contracts that share it. One thread at a time may use it."""

    def __init__(self, contracts: Sequence[Contract], readers: ReaderPool, group: str, *, describe: bool) -> None:
        super().__init__(topics_of(contracts[0]).quarantine, readers, group, describe=describe)
        self.indexers: Mapping[str, Indexer] = {contract.name: Indexer(contract) for contract in contracts}
        self._framings = {topics_of(contract).source: contract.framing for contract in contracts}
        self._strays: dict[int, list[NDArray[np.int64]]] = {}
        """By partition, the offsets of the records that are of none of the contracts."""

    def foreign(self, name: str) -> int:
        """How many records no gate of this contract's source wrote."""
        by_source = {topics_of(each.contract).source: len(each.index) for each in self.indexers.values()}
        strays = sum(len(offsets) for own in self._strays.values() for offsets in own)
        return strays + sum(by_source.values()) - len(self.indexers[name].index)

    def _start_again(self, extent: TopicExtent) -> None:
        self.indexers = {name: Indexer(each.contract) for name, each in self.indexers.items()}
        self._strays = {}

    def _take(self, messages: Sequence[Message]) -> None:
        by_source = entries_in(messages, self._framings)
        for indexer in self.indexers.values():
            source, framing = topics_of(indexer.contract).source, indexer.contract.framing
            own = by_source[source]
            indexer.add(own if framing is self._framings[source] else [one._replace(framing=framing) for one in own])
        if sum(map(len, by_source.values())) < len(messages):
            owned = {id(entry.message) for own in by_source.values() for entry in own}
            places = np.array([(each.partition(), each.offset()) for each in messages if id(each) not in owned])
            for partition in np.unique(places[:, 0]).tolist():
                self._strays.setdefault(partition, []).append(places[places[:, 0] == partition, 1])

    def _round_is_over(self, extent: TopicExtent) -> None:
        starts = {partition: span.start for partition, span in extent.spans.items()}
        for indexer in self.indexers.values():
            indexer.expire(starts)
        for partition, own in self._strays.items():
            offsets = np.concatenate(own)
            own[:] = [offsets[offsets >= starts[partition]]]
