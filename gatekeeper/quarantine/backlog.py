"""How many quarantined records of a gate's own source partitions still wait, as `quarantine summary` counts them.

The topic is read once, when partitions are taken over. From then on the gate's trails say what is added, the ledger
what is settled, and the first record that the topic still has of a partition says what has expired.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from gatekeeper.contract.model import Topics
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.log_reader import LogReader, topic_missing
from gatekeeper.monitoring.trails import HeldRanges, Trail, WaitingCounts, held_ranges
from gatekeeper.quarantine.entries import read_entries
from gatekeeper.state.settled import SettledPlaces

OFFSETS_PER_STEP = 20_000
_FIRST_GLANCE_OFFSETS = 100
"""Enough to find a first record, unless several source partitions share a quarantine partition."""
_CLOCK_ERROR_MS = 1000
"""How far behind a broker's clock may be, where the broker stamps the quarantine's records."""


@dataclass
class _PartitionBacklog:
    """The quarantined records of one source partition."""

    ranges: HeldRanges = field(default_factory=lambda: np.empty((0, 3), np.int64))
    """In the order in which they were written. One that is wholly settled is dropped."""
    unchecked: list[HeldRanges] = field(default_factory=list)
    """Later ones, which have yet to be compared with the ledger."""
    counts: WaitingCounts = field(default_factory=WaitingCounts)
    is_outdated: bool = False
    """The ledger has grown since `counts`."""
    log_starts: dict[int, int] = field(default_factory=dict)
    """For each quarantine partition that has had any, where it began when expired records were last taken out."""
    reached: int = 0
    ascends: bool = True
    """False once an offset has come after a higher one, as when the group was moved back."""

    def add(self, ranges: HeldRanges) -> None:
        if len(ranges):
            self.ascends &= bool((ranges[:, 0] >= np.append(self.reached, ranges[:-1, 1])).all())
            self.reached = int(ranges[-1, 1])
            self.unchecked.append(ranges)

    def drop_before(self, offset: int) -> None:
        self.ranges[:, :2] = self.ranges[:, :2].clip(offset)

    def recount(self, partition: int, settled: SettledPlaces) -> None:
        ranges, self.unchecked = np.concatenate([self.ranges, *self.unchecked]), []
        done = settled.within(partition, ranges[:, 0], ranges[:, 1])
        self.counts, self.is_outdated = WaitingCounts.of(ranges, done), False
        self.ranges = ranges[done < ranges[:, 1] - ranges[:, 0]]


class Backlog:
    """One contract's. While nothing waits it asks Kafka nothing."""

    def __init__(self, topics: Topics, reader: Callable[[], LogReader]) -> None:
        """The `reader` may be lent to others, or replaced, between two steps."""
        self._topics = topics
        self._reader = reader
        self._settled = SettledPlaces(topics)
        # Weak, since only the gate knows whether a trail that it does not show at the moment has ended.
        self._partitions: WeakKeyDictionary[Trail, _PartitionBacklog] = WeakKeyDictionary()

    def knows(self, trail: Trail) -> bool:
        return trail in self._partitions

    def count(self, trails: Mapping[int, Trail]) -> Generator[None, None, dict[int, WaitingCounts]]:
        """By source partition, as of each trail's last `take`. It yields between the steps of a long read."""
        yield from self._rebuild({number: trail for number, trail in trails.items() if not self.knows(trail)})
        self._settle(trails)
        yield from self._expire(trails)
        return {number: self._partitions[trail].counts for number, trail in trails.items()}

    def _settle(self, trails: Mapping[int, Trail]) -> None:
        backlogs = {number: self._partitions[trail] for number, trail in trails.items()}
        for number, each in backlogs.items():
            each.add(trails[number].take())
        if any(each.unchecked or each.counts.records for each in backlogs.values()):
            if self._settled.catch_up(self._reader()):
                # The news is given only once, and is also for the trails that the gate does not show at the moment.
                for each in self._partitions.values():
                    each.is_outdated = True
            for number, each in backlogs.items():
                if each.unchecked or each.is_outdated:
                    each.recount(number, self._settled)

    def _rebuild(self, trails: Mapping[int, Trail]) -> Iterator[None]:
        """Every quarantine partition is read, since a topic that has grown has a source partition's in several."""
        if not trails:
            return
        for trail in trails.values():
            self._partitions.pop(trail, None)
        try:
            # Before the topic's ends are asked for, so that no record is left between the reading and the trail.
            followed_from = {number: trail.follow() for number, trail in trails.items()}
            if not (spans := self._reader().stored(self._topics.quarantine, stable=False)):
                raise topic_missing(self._topics.quarantine)
            backlogs = {number: _PartitionBacklog() for number in trails}
            for home, span in spans.items():
                for step in _steps(span):
                    for number, rows in self._read(home, step, trails).items():
                        offsets, held, times_ms = np.array(rows, np.int64).T
                        # The offset alone does not tell the trail's records: the group may have been moved back.
                        older = offsets < followed_from[number]
                        older |= times_ms < trails[number].since_ms - _CLOCK_ERROR_MS
                        if older.any():
                            backlogs[number].add(held_ranges(offsets[older], held[older] == 1))
                            backlogs[number].log_starts[home] = span.start
                    yield
        except BaseException:
            for trail in trails.values():
                trail.unfollow()
            raise
        for number, trail in trails.items():
            home = trail.quarantine_partition
            backlogs[number].log_starts[home] = spans.get(home, range(0)).start
            self._partitions[trail] = backlogs[number]
        # New trails are also all that shows of a state topic that was made anew.
        self._settled = SettledPlaces(self._topics)

    def _read(self, home: int, span: range, numbers: Collection[int]) -> dict[int, list[tuple[int, bool, int]]]:
        """By source partition, each record's source offset, whether an incident holds it, and when it was written."""
        found = defaultdict(list)
        for entries in read_entries(self._reader(), self._topics, spans={home: span}):
            for each in entries:
                if each.source_partition in numbers:
                    is_held = bool(each.headers.get(gate_headers.INCIDENT))
                    found[each.source_partition].append((each.source_offset, is_held, each.quarantined_ms))
        return found

    def _expire(self, trails: Mapping[int, Trail]) -> Iterator[None]:
        waiting = {number: own for number, trail in trails.items() if (own := self._partitions[trail]).counts.records}
        if not waiting:
            return
        homes = {home for each in waiting.values() for home in each.log_starts}
        starts = self._reader().starts(self._topics.quarantine, homes)
        by_home: defaultdict[int, list[int]] = defaultdict(list)
        unordered = {}
        for number, each in waiting.items():
            if all(starts[home] == start for home, start in each.log_starts.items()):
                continue
            if each.ascends and len(each.log_starts) == 1:
                by_home[trails[number].quarantine_partition].append(number)
            else:
                unordered[number] = trails[number]
        if not by_home and not unordered:
            return
        yield from self._rebuild(unordered)
        # Between the starts and the ends, so that what has expired is among the ranges, and they are all in the span.
        self._settle(trails)
        ends = self._reader().ends(self._topics.quarantine, by_home, stable=False)
        for home, numbers in by_home.items():
            firsts = yield from self._first_offsets(home, range(starts[home], ends[home]), numbers)
            for number in numbers:
                each = waiting[number]
                each.drop_before(firsts.get(number, each.reached))
                each.recount(number, self._settled)
                each.log_starts[home] = starts[home]

    def _first_offsets(self, home: int, span: range, numbers: Collection[int]) -> Generator[None, None, dict[int, int]]:
        """The first source offset of each of these partitions, unless the span has none."""
        firsts: dict[int, int] = {}
        for step in _steps(span, _FIRST_GLANCE_OFFSETS):
            firsts = {number: rows[0][0] for number, rows in self._read(home, step, numbers).items()} | firsts
            if len(firsts) == len(numbers):
                break
            yield
        return firsts


def _steps(span: range, first: int = OFFSETS_PER_STEP) -> Iterator[range]:
    while span:
        yield span[:first]
        span, first = span[first:], OFFSETS_PER_STEP
