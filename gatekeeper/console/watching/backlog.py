"""What lies in a source beyond its gate, and for how long it has, from looks at the topic and its group."""

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from gatekeeper.kafka.extents import TopicExtent
from gatekeeper.kafka.groups import Membership
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import number
from gatekeeper.state.episodes import GroupState

STALE_MS = 10_000
"""A look that is older says nothing about now."""
_MOST_ARRIVALS = 32
_SAMPLE_OFFSETS, _SAMPLE_S = 20_000, 0.5


class Arrival(NamedTuple):
    """The records before `end` were there at `seen_ms`."""

    end: int
    seen_ms: int
    was_watched: bool
    """They were not there a moment earlier. Otherwise they may be of any age."""


class UnreadSample(NamedTuple):
    """What reading the first unread offsets of a partition showed. Markers and aborted records take offsets too."""

    offsets: range
    records: int = 0
    first_offset: int | None = None
    first_ms: int | None = None


@dataclass(frozen=True)
class SourceLook:
    as_of_ms: int
    extent: TopicExtent
    members: Membership | None
    """None where the broker does not say."""
    committed: Mapping[int, int] = field(default_factory=dict)
    positions: Mapping[int, int] = field(default_factory=dict)
    arrivals: Mapping[int, tuple[Arrival, ...]] = field(default_factory=dict)
    """Of the unread records of each partition, the earliest first."""
    progressed_ms: int | None = None
    """When the group was last seen to move on."""
    is_past_end: bool = False

    def after(self, last: Self | None, state: GroupState) -> Self:
        """With what can be told from the look before."""
        if last and not (self.extent.continues(last.extent) and 0 <= self.as_of_ms - last.as_of_ms <= STALE_MS):
            last = None
        positions, arrivals = self.positions_in(state), {}
        for partition, span in self.extent.spans.items():
            known = (
                [each for each in last.arrivals.get(partition, ()) if each.end > positions[partition]] if last else []
            )
            if span.stop > (known[-1].end if known else positions[partition]):
                was_end = last.extent.spans.get(partition, range(0)).stop if last else span.stop
                # Records lie unread again where the group was moved back.
                if not known and was_end > positions[partition]:
                    known.append(Arrival(was_end, self.as_of_ms, False))
                if span.stop > was_end:
                    known.append(Arrival(span.stop, self.as_of_ms, True))
            arrivals[partition] = _thinned(known)
        look = replace(self, positions=positions if state.checkpoints else {}, arrivals=arrivals)
        if not last:
            return look
        has_moved = any(
            positions[each] > max(was, self.extent.spans[each].start) for each, was in last.positions.items()
        )
        # Offsets are asked for after ends, so only one from the look before shows that it is too far.
        is_past_end = any(
            min(was, positions[each]) > self.extent.spans[each].stop for each, was in last.positions.items()
        )
        return replace(look, progressed_ms=self.as_of_ms if has_moved else last.progressed_ms, is_past_end=is_past_end)

    def positions_in(self, state: GroupState) -> dict[int, int]:
        """Where a gate goes on from: the group's offset, or else its checkpoint, or else the start."""
        topic_id = self.extent.topic_id
        stored = {
            partition: checkpoint.next_offset
            for partition, checkpoint in state.checkpoints.items()
            if None in (topic_id, checkpoint.topic_id) or topic_id == checkpoint.topic_id
        }
        known = stored | dict(self.committed)
        return {each: max(span.start, known.get(each, 0)) for each, span in self.extent.spans.items()}

    def unread_in(self, state: GroupState) -> dict[int, range]:
        spans = {each: range(at, self.extent.spans[each].stop) for each, at in self.positions_in(state).items()}
        return {partition: span for partition, span in spans.items() if span}


@dataclass(frozen=True)
class UnreadBacklog:
    records: int = 0
    is_counted: bool = True
    """Otherwise some of `records` are only offsets, which may be markers or aborted records."""
    waited_ms: int = 0
    """For how long the oldest has."""
    is_age_known: bool = True
    """Otherwise it may have waited longer."""

    @classmethod
    def of(cls, look: SourceLook, state: GroupState, samples: Mapping[int, UnreadSample]) -> Self:
        own = [cls._of_partition(look, each, span, samples.get(each)) for each, span in look.unread_in(state).items()]
        return cls(
            sum(each.records for each in own),
            all(each.is_counted for each in own),
            max((each.waited_ms for each in own), default=0),
            all(each.is_age_known for each in own),
        )

    @classmethod
    def _of_partition(cls, look: SourceLook, partition: int, unread: range, sample: UnreadSample | None) -> Self:
        records, first, is_counted = len(unread), unread.start, False
        if sample and sample.offsets.start == unread.start:
            rest = range(sample.offsets.stop, unread.stop)
            records, is_counted = sample.records + len(rest), not rest
            first = rest.start if sample.first_offset is None else sample.first_offset
        if not records:
            return cls()
        arrivals = look.arrivals.get(partition, ())
        arrival = next((each for each in arrivals if each.end > first), Arrival(unread.stop, look.as_of_ms, False))
        waited_ms = look.as_of_ms - arrival.seen_ms
        # A producer may set any timestamp, so one counts only where nothing better is known.
        stamp_ms = sample.first_ms if sample and not arrival.was_watched and sample.offsets.start <= first else None
        if stamp_ms is not None and 0 <= stamp_ms <= arrival.seen_ms:
            return cls(records, is_counted, look.as_of_ms - stamp_ms)
        return cls(records, is_counted, waited_ms, arrival.was_watched)


def unsampled(unread: Mapping[int, range], samples: Mapping[int, UnreadSample]) -> dict[int, range]:
    """What there is to read in order to bring the samples up to date."""
    found = {}
    for partition, span in unread.items():
        sample = samples.get(partition)
        start = sample.offsets.stop if sample and sample.offsets.start == span.start else span.start
        found[partition] = range(start, min(span.stop, span.start + _SAMPLE_OFFSETS))
    return {partition: span for partition, span in found.items() if span}


def sample_unread(
    reader: LogReader, topic: str, unread: Mapping[int, range], samples: Mapping[int, UnreadSample]
) -> dict[int, UnreadSample]:
    """It reads for only a moment, and goes on from there the next time."""
    found = {each: UnreadSample(span[:0]) for each, span in unread.items()}
    found |= {each: one for each, one in samples.items() if each in unread and one.offsets.start == unread[each].start}
    spans, deadline = unsampled(unread, found), time.monotonic() + _SAMPLE_S
    with closing(reader.read(topic, spans)) as chunks:
        for chunk in chunks:
            for message in chunk:
                partition, offset = number(message.partition()), number(message.offset())
                was = found[partition]
                first = (was.first_offset, was.first_ms) if was.records else (offset, message.timestamp()[1])
                found[partition] = UnreadSample(range(was.offsets.start, offset + 1), was.records + 1, *first)
            if time.monotonic() > deadline:
                return found
    return found | {
        each: found[each]._replace(offsets=range(unread[each].start, span.stop)) for each, span in spans.items()
    }


def _thinned(arrivals: list[Arrival]) -> tuple[Arrival, ...]:
    """The two that are closest in time become one, as old as the earlier."""
    if len(arrivals) > _MOST_ARRIVALS:
        at = min(range(1, len(arrivals) - 1), key=lambda at: arrivals[at + 1].seen_ms - arrivals[at].seen_ms)
        arrivals[at : at + 2] = [arrivals[at]._replace(end=arrivals[at + 1].end)]
    return tuple(arrivals)
