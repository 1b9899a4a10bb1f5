"""What gates made of a topic's records, from the topics that they wrote, so that `learn` can leave out their faults.

No one topic says it all. Quarantined records expire, only the validated topic has the marks, and only the state topic
knows what was accepted. Whichever cannot be read is named in a note, and the others stand in for it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from gatekeeper.contract.model import Contract, Topics
from gatekeeper.errors import EnvironmentFailure, Outage
from gatekeeper.findings.reasons import WINDOW_REASONS, Action, Reason
from gatekeeper.kafka import headers
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Message, headers_of, number
from gatekeeper.kafka.run_settings import group_name
from gatekeeper.learn.offsets import Offsets
from gatekeeper.learn.sieve import Judged
from gatekeeper.quarantine.entries import read_entries
from gatekeeper.state.accepted import accepted_episodes
from gatekeeper.state.decisions import read_decisions
from gatekeeper.state.episodes import Episode, EpisodePlace, GroupState
from gatekeeper.state.ledger import Ledger, Outcome
from gatekeeper.wording import counted, printable

_PLACE = re.compile(rb"([A-Za-z0-9._-]{1,249})/([0-9]{1,9})/([0-9]{1,18})")
_GROUP = re.compile(rb"([^/]+)/[0-9]+/")
_LEAST_HOLD = 50
"""So many offsets in a row that the validated topic lacks were an incident."""
_MOST_PERIODS = 50
_LEAD_OFFSETS = 1000
"""How much of the validated topic is read before the first record of history, to see that a gate was running."""


@dataclass
class JudgedHistory:
    partitions: dict[int, Judged] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """The topics that could not be read."""

    @contextmanager
    def reading(self, topic: str, loss: str) -> Iterator[None]:
        """Someone who may read only the source can still learn, but is told what that risks."""
        try:
            yield
        except EnvironmentFailure as failure:
            if isinstance(failure, Outage) and not failure.shut_out:
                raise
            self.unread.append(topic)
            self.notes.append(printable(f"Warning: {topic} cannot be read, so {loss} ({failure.message})."))


def judged_history(
    reader: LogReader,
    topic: str,
    spans: Mapping[int, range],
    contract: Contract,
    *,
    since_ms: int | None,
    sample: Iterable[Mapping[str, bytes | None]],
) -> JudgedHistory:
    """Topics that the contract does not name have their default names. A `sample` of headers shows a validated one."""
    found = JudgedHistory()
    if not (contract.topics and contract.topics.validated == topic):
        topics = _topics(topic, contract)
        as_source = _SourceVerdicts(reader, topics, _gates(reader, topics, contract, found), since_ms, found)
        found.partitions = {partition: as_source.judged(partition, span) for partition, span in spans.items()}
        found.notes += as_source.doubts()
        for partition, offsets in _offsets_during(reader, topic, spans, as_source.fault_times_ms).items():
            found.partitions[partition] = replace(found.partitions[partition], meanwhile=offsets)
    if place := next(filter(None, (_PLACE.fullmatch(own.get(headers.SOURCE) or b"") for own in sample)), None):
        gates = _gates(reader, _topics(place[1].decode(), contract), contract, found)
        for partition, span in spans.items():
            marked, resumes_at = _marks_and_gaps(reader, topic, partition, span, gates)
            own = found.partitions.get(partition, Judged())
            incidents = own.incidents | marked
            found.partitions[partition] = replace(
                own, marked=own.marked | marked, incidents=incidents, resumes_at=resumes_at
            )
    return found


def _offsets_during(
    reader: LogReader, topic: str, partitions: Collection[int], times_ms: list[range]
) -> dict[int, Offsets]:
    """Of the longest periods only, since each takes two questions to the brokers."""
    periods = Offsets.spanning(*times_ms if len(partitions) > 1 else ())
    longest = sorted(zip(periods.starts.tolist(), periods.stops.tolist(), strict=True), key=lambda one: one[0] - one[1])
    ends = [[reader.at_time(topic, partitions, ms) for ms in period] for period in longest[:_MOST_PERIODS]]
    return {at: Offsets.spanning(*(range(first[at], last[at]) for first, last in ends)) for at in partitions}


def _topics(source: str, contract: Contract) -> Topics:
    stated = contract.topics
    return stated if stated and stated.source == source else Topics.beside(source)


class _Gates:
    """What the state topic says. It is empty where there is none."""

    def __init__(self, groups: list[GroupState], places: set[EpisodePlace], ledger: Ledger) -> None:
        """`places` are those of the accepted episodes."""
        self.ledger = ledger
        self.next_offsets: dict[int, int] = {}
        self.faults: defaultdict[int, list[Episode]] = defaultdict(list)
        """By partition, the episodes of window rules that held or marked records, and that nobody accepted."""
        self.is_open = False
        """Whether records are being held or marked now."""
        accepted: defaultdict[tuple[int, str], list[range]] = defaultdict(list)
        for group in groups:
            for partition, checkpoint in group.checkpoints.items():
                self.next_offsets[partition] = max(checkpoint.next_offset, self.next_offsets.get(partition, 0))
            for episode in (episode for own in group.episodes.values() for episode in own):
                if episode.place in places:
                    accepted[episode.partition, episode.incident].append(episode.offsets)
                elif episode.cause.reason in WINDOW_REASONS and episode.action is not Action.WARN:
                    self.faults[episode.partition].append(episode)
        for group in groups:
            # A group that was given up may have left an incident open for ever.
            for own in (own for at, own in group.checkpoints.items() if own.next_offset == self.next_offsets[at]):
                self.is_open |= bool(own.halt) or any(one.action is not Action.WARN for one in own.state.incidents)
        # A record names one incident, and may have been held by another too.
        disputed = {at: Offsets.spanning(*(one.offsets for one in own)) for at, own in self.faults.items()}
        self._accepted = {
            key: Offsets.spanning(*own) - disputed.get(key[0], Offsets()) for key, own in accepted.items()
        }

    def accepted(self, incident: str | None, partition: int, offset: int) -> bool:
        return offset in self._accepted.get((partition, incident or ""), ())

    def accepted_in(self, partition: int) -> Offsets:
        return Offsets.union(own for (at, _), own in self._accepted.items() if at == partition)


def _gates(reader: LogReader, topics: Topics, contract: Contract, found: JudgedHistory) -> _Gates:
    """Of the contract's own group if that has run, and otherwise of every group that the state topic has."""
    with found.reading(topics.state, "it is not known what was accepted, or whether an incident is open"):
        chunks = reader.read(topics.state, _stored(reader, topics.state))
        groups = {
            key[1].decode(errors="replace")
            for chunk in chunks
            for one in chunk
            if (key := _GROUP.match(one.key() or b""))
        }
        own = groups.intersection([group_name(contract, None)])
        if groups:
            states, accepted = {group: GroupState.load(reader, topics, group) for group in own or groups}, set()
            for group, state in states.items():
                accepted |= accepted_episodes(state, read_decisions(reader, replace(contract, topics=topics), group))
            return _Gates([*states.values()], accepted, Ledger.load(reader, topics))
    return _Gates([], set(), Ledger())


def _stored(reader: LogReader, topic: str) -> dict[int, range]:
    """Nothing for a default name that is too long to be a topic's."""
    return reader.stored(topic) if len(topic) <= 249 else {}


class _Gathered:
    """Offsets by partition, which are pressed into ranges as they come."""

    def __init__(self) -> None:
        self._loose: defaultdict[int, list[int]] = defaultdict(list)
        self._pressed: defaultdict[int, list[Offsets]] = defaultdict(list)

    def add(self, partition: int, offset: int) -> None:
        loose = self._loose[partition]
        loose.append(offset)
        if len(loose) == 10_000:
            self._pressed[partition].append(Offsets.of(self._loose.pop(partition)))

    def of(self, partition: int) -> Offsets:
        return Offsets.union([*self._pressed[partition], Offsets.of(self._loose[partition])])


class _SourceVerdicts:
    """The verdicts on a source's records, as its validated and quarantine topics have them."""

    def __init__(
        self, reader: LogReader, topics: Topics, gates: _Gates, since_ms: int | None, found: JudgedHistory
    ) -> None:
        self._topics, self._gates = topics, gates
        self._passed, self._marked, self._vouched = _Gathered(), _Gathered(), _Gathered()
        self._held, self._by_window = _Gathered(), _Gathered()
        self._quarantine_is_whole = self._validated_has_expired = False
        self._unknown = self._unjudged = 0
        self.fault_times_ms: list[range] = []
        """By their records' timestamps, the episodes of the partitions that have been asked for."""
        with found.reading(topics.validated, "records that a gate marked may be learned as normal"):
            self._read_validated(reader, since_ms)
        self._knows_validated = topics.validated not in found.unread
        fate = f"are told by {topics.validated} alone" if self._knows_validated else "may be learned as normal"
        with found.reading(topics.quarantine, f"records that a gate quarantined {fate}"):
            self._read_quarantine(reader)

    def _read_validated(self, reader: LogReader, since_ms: int | None) -> None:
        topics, gates = self._topics, self._gates
        spans = _stored(reader, topics.validated)
        self._validated_has_expired = any(span.start for span in spans.values())
        if since_ms is not None:
            starts = reader.at_time(topics.validated, spans, since_ms)
            spans = {at: range(max(span.start, starts[at] - _LEAD_OFFSETS), span.stop) for at, span in spans.items()}
        source, released_from = topics.source.encode(), f"{topics.quarantine}/".encode()
        for chunk in reader.read(topics.validated, spans):
            for own, topic, partition, offset in _placed(chunk):
                if topic != source:
                    continue
                if _is_marked(own, partition, offset, gates):
                    self._marked.add(partition, offset)
                elif not (own.get(headers.REDRIVEN) or b"").startswith(released_from):
                    self._passed.add(partition, offset)
                else:
                    entry = gates.ledger.entry(partition, offset)
                    is_fixed = entry.outcome is Outcome.FIXED if entry else headers.FIXED in own
                    (self._held if is_fixed else self._vouched).add(partition, offset)

    def _read_quarantine(self, reader: LogReader) -> None:
        spans, gates = _stored(reader, self._topics.quarantine), self._gates
        for chunk in read_entries(reader, self._topics, spans=spans):
            for entry in chunk:
                place = entry.source_partition, entry.source_offset
                settled = gates.ledger.entry(*place)
                outcome = settled and settled.outcome
                is_accepted = entry.reason is Reason.DRIFT and gates.accepted(entry.incident, *place)
                if outcome is Outcome.REDRIVEN or (is_accepted and outcome in (None, Outcome.SUPERSEDED)):
                    self._vouched.add(*place)
                else:
                    (self._by_window if entry.incident else self._held).add(*place)
        self._quarantine_is_whole = bool(spans) and not any(span.start for span in spans.values())

    def judged(self, partition: int, span: range) -> Judged:
        gates, history = self._gates, Offsets.spanning(span)
        passed, marked, vouched = self._passed.of(partition), self._marked.of(partition), self._vouched.of(partition)
        by_window = self._by_window.of(partition) - vouched
        held = (self._held.of(partition) - vouched) | by_window
        validated, incidents = passed | marked, by_window | marked
        end = max((validated | held | vouched).extent.stop, gates.next_offsets.get(partition, 0))
        # Since the validated topic's first record, whatever it lacks was quarantined. Before it, episodes tell.
        first, episodes = validated.extent.start if validated else end, gates.faults[partition]
        marking = Offsets.spanning(*(one.offsets for one in episodes if one.action is Action.MARK))
        marked |= marking & Offsets.spanning(range(first))
        if not self._quarantine_is_whole:
            holding = (one.offsets for one in episodes if one.action.stops and not self._was_released(one))
            gone = Offsets.spanning(range(first, end), *holding) - validated - vouched - gates.accepted_in(partition)
            held, incidents = held | gone, incidents | gone.runs(_LEAST_HOLD)
            if self._validated_has_expired or not validated:
                self._unknown += ((history & Offsets.spanning(range(first))) - held - marked - vouched).count
        blamed = held | marked
        faults = [one for one in episodes if _reaches(one, blamed)]
        incidents |= Offsets.spanning(*(range(_onset(one), one.next_offset) for one in faults))
        times_ms = ((one.first_record_ms or 0, one.last_record_ms or 0) for one in faults)
        self.fault_times_ms += (range(start, last + 1) for start, last in times_ms if 0 < start <= last < 2**62)
        waiting = Offsets.spanning(range(max(end, span.start), span.stop))
        is_open = gates.is_open or (self._knows_validated and by_window.extent.stop > validated.extent.stop)
        self._unjudged += waiting.count if end and not is_open else 0
        return Judged(held, marked, waiting if is_open else Offsets(), incidents, vouched=vouched)

    def _was_released(self, episode: Episode) -> bool:
        entry = self._gates.ledger.entry(episode.partition, episode.last_offset or episode.first_offset)
        return entry is not None and entry.outcome is Outcome.REDRIVEN

    def doubts(self) -> Iterator[str]:
        """After all partitions have been asked for. Offsets are counted, and a transaction's marker takes one too."""
        if self._unknown > _LEAST_HOLD:
            yield (
                f"Warning: the verdicts on the oldest {counted(self._unknown, 'offset')} of history are gone, so those"
                " records were learned from. If they had a fault, learn again with --since."
            )
        if self._unjudged > _LEAST_HOLD:
            yield f"The newest {self._unjudged:,} offsets have no verdict. No incident is open, so they were kept."


def _onset(episode: Episode) -> int:
    onsets = (found.onset_offset for found in (episode.first_finding, episode.last_finding) if found)
    return min([episode.first_offset, *(onset for onset in onsets if onset is not None)])


def _reaches(episode: Episode, offsets: Offsets) -> bool:
    after = int(offsets.stops.searchsorted(episode.first_offset, "right"))
    return after < len(offsets.starts) and offsets.starts[after] < episode.next_offset


def _placed(chunk: list[Message]) -> Iterator[tuple[dict[str, bytes | None], bytes, int, int]]:
    """The headers of each record that a gate wrote, and its topic, partition and offset in the source."""
    for message in chunk:
        own = dict(headers_of(message) or ())
        if place := _PLACE.fullmatch(own.get(headers.SOURCE) or b""):
            yield own, place[1], int(place[2]), int(place[3])


def _is_marked(own: Mapping[str, bytes | None], partition: int, offset: int, gates: _Gates) -> bool:
    incident = own.get(headers.SUSPECT)
    return incident is not None and not gates.accepted(incident.decode(errors="replace"), partition, offset)


def _marks_and_gaps(
    reader: LogReader, topic: str, partition: int, span: range, gates: _Gates
) -> tuple[Offsets, Offsets]:
    """Of a validated topic, by its own offsets. A gap is where records were held, or were put in after a release."""
    marked, gaps, before = _Gathered(), _Gathered(), dict[int, int]()
    for message in (message for chunk in reader.read(topic, {partition: span}) for message in chunk):
        for own, _, source_partition, offset in _placed([message]):
            if _is_marked(own, source_partition, offset, gates):
                marked.add(partition, number(message.offset()))
            if abs(offset - before.get(source_partition, offset)) > _LEAST_HOLD:
                gaps.add(partition, number(message.offset()))
            before[source_partition] = offset
    # A source that was compacted before the gate read it has gaps throughout, and no window would fit between them.
    found = gaps.of(partition)
    return marked.of(partition), found if found.count * 4 * _LEAST_HOLD < len(span) else Offsets()
