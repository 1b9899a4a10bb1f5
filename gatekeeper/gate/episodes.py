"""Keeps the stored episodes of a gate's partitions up to date: opening, counting, closing and removing them.

Every change goes into the transaction of the batch that caused it, and reaches memory only once that is committed.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple

from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.gate.batch import PartitionStep
from gatekeeper.gate.partitions import Partition
from gatekeeper.judge.state import Incident
from gatekeeper.judge.verdicts import Ending, IncidentRecords
from gatekeeper.kafka.topic_specs import QUARANTINE_RETENTION_MS
from gatekeeper.kafka.transport import TopicReader
from gatekeeper.limits import MAX_CLOSED_EPISODES
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.episodes import Episode, EpisodeEnd, encode_episode, episode_key, reconcile, stored_episodes

STAMPED_WITHIN_MS = 3_600_000
"""How long after its batch began a quarantined record may be stamped, by a slow transaction or by a broker's clock."""

EpisodeChanges = Mapping[str, Episode | None]
"""By the end of its key, an episode to write, or None for one to remove."""


class _ClosedEpisode(NamedTuple):
    """All that is kept in memory of one: enough to choose when to remove it."""

    closed_ms: int
    first_offset: int
    incident: str
    has_quarantined: bool


@dataclass
class _PartitionEpisodes:
    """What the state topic holds for a partition, by the end of the key, and what its next batch has to change."""

    open: dict[str, Episode] = field(default_factory=dict)
    closed: dict[str, _ClosedEpisode] = field(default_factory=dict)
    unwritten: dict[str, Episode | None] = field(default_factory=dict)

    def apply(self, changes: EpisodeChanges) -> None:
        for key, episode in changes.items():
            self.open.pop(key, None)
            self.closed.pop(key, None)
            if episode and episode.end:
                closed_ms, stops = episode.updated_ms or 0, episode.action.stops
                self.closed[key] = _ClosedEpisode(closed_ms, episode.first_offset, episode.incident, stops)
            elif episode:
                self.open[key] = episode


class EpisodeKeeper:
    def __init__(self, reader: TopicReader, quarantine_topic: str) -> None:
        self._reader = reader
        self._topic = quarantine_topic
        self._partitions: dict[int, _PartitionEpisodes] = {}

    def restore(
        self, partition: Partition, records: Mapping[str, bytes], found: Checkpoint | None, now_ms: int
    ) -> None:
        """From a partition's records in the state topic, and the checkpoint among them, which it may have given up."""
        stored = {each.key: each for each in stored_episodes(partition.number, records)}
        episodes = reconcile(partition.number, stored.values(), found) if found else []
        # The next commit deletes every record of a state that was given up, so what still holds is written again.
        is_reset = partition.stored is None
        if found and is_reset:
            episodes = list(_after_reset(episodes, found, partition.checkpoint))
        own = self._partitions[partition.number] = _PartitionEpisodes()
        for episode in episodes:
            before = stored.get(episode.key)
            if is_reset or episode is not before:
                updated_ms = before.updated_ms if before and before.end and episode.end else now_ms
                own.unwritten[episode.key] = replace(episode, updated_ms=updated_ms)
        own.apply({each.key: each for each in episodes} | own.unwritten)
        findings = {(one.incident, one.first_offset): one.last_finding for one in own.open.values() if one.last_finding}
        partition.restore_findings(findings)
        if own.unwritten:
            partition.ask_for_commit()

    def changes(self, step: PartitionStep, now_ms: int) -> EpisodeChanges:
        """What the step's transaction has to write. It changes nothing here."""
        own = self._partitions[step.partition.number]
        changes = own.unwritten | _advanced(own.open, step, now_ms)
        if any(episode and episode.end for episode in changes.values()):
            after = _PartitionEpisodes(closed=dict(own.closed))
            after.apply(changes)
            changes |= dict.fromkeys(_surplus(after.closed))
        return changes

    def committed(self, number: int, changes: EpisodeChanges) -> None:
        own = self._partitions[number]
        own.apply(changes)
        own.unwritten.clear()

    def remove_expired(self, owned: Mapping[int, Partition], now_ms: int) -> None:
        """Have the next batch remove the closed episodes whose records are gone. Raises Outage.

        One that only warned has no records in the quarantine, and is kept for that topic's default retention.
        """
        self._partitions = {number: own for number, own in self._partitions.items() if number in owned}
        closed = [each for own in self._partitions.values() for each in own.closed.values()]
        times_ms = {each.closed_ms for each in closed if each.has_quarantined}
        gone_to_ms = self._latest_expired([each for each in sorted(times_ms) if each + STAMPED_WITHIN_MS < now_ms])
        for number, own in self._partitions.items():
            for key, each in own.closed.items():
                if each.closed_ms <= (gone_to_ms if each.has_quarantined else now_ms - QUARANTINE_RETENTION_MS):
                    own.unwritten[key] = None
                    owned[number].ask_for_commit()

    def _latest_expired(self, times_ms: Sequence[int]) -> int:
        """The last of these ascending times of which the quarantine topic has no record left, or -1.

        It asks the log and not the topic's settings, so it holds for retention by age or by size, for records that
        were deleted by hand, and for a topic that keeps all. It needs only the Describe ACL.
        """
        if not times_ms:
            return -1
        starts = self._reader.starts(self._topic, self._reader.partitions(self._topic))

        def has_records_from(time_ms: int) -> bool:
            later = self._reader.at_time(self._topic, starts, time_ms + STAMPED_WITHIN_MS)
            return any(later[partition] > start for partition, start in starts.items())

        if has_records_from(times_ms[0]):
            return -1
        return times_ms[bisect_left(times_ms, True, lo=1, key=has_records_from) - 1]


def episode_records(changes: EpisodeChanges) -> dict[str, bytes | None]:
    return {key: encode_episode(episode) if episode else None for key, episode in changes.items()}


def _advanced(still_open: Mapping[str, Episode], step: PartitionStep, now_ms: int) -> dict[str, Episode | None]:
    """The episodes that the step opened, added to or closed."""
    verdicts, changed = step.verdicts, dict[str, Episode]()

    def update(incident: Incident) -> Episode:
        key = episode_key(incident.id, incident.since_offset)
        # An incident from a checkpoint that a released gate wrote has only the words of its finding.
        finding = None if incident.finding.kind is HandlingKind.TEXT_ONLY else incident.finding
        episode = changed.get(key) or still_open.get(key)
        episode = episode or replace(
            Episode.of(step.partition.number, incident), opened_ms=now_ms, first_finding=finding
        )
        changed[key] = replace(
            episode,
            next_offset=step.checkpoint.next_offset,
            position=incident.last_position,
            updated_ms=now_ms,
            last_finding=finding or episode.last_finding,
        )
        return changed[key]

    for change in verdicts.changes:
        if change.opened:
            update(change.incident)
    for applied in verdicts.applied:
        episode = update(applied.incident)
        changed[episode.key] = _with_records(episode, applied, step)
    for change in verdicts.changes:
        if change.ending:
            episode = update(change.incident)
            end = _end(change.ending, change.incident, step)
            changed[episode.key] = replace(episode, next_offset=change.offset, end=end)
    for incident in step.checkpoint.state.incidents:
        key = episode_key(incident.id, incident.since_offset)
        if key in changed or still_open[key].position != incident.last_position:
            update(incident)
    return dict(changed)


def _with_records(episode: Episode, applied: IncidentRecords, step: PartitionStep) -> Episode:
    def timestamp_ms(offset: int) -> int | None:
        found = step.records.timestamps_ms[bisect_left(step.records.offsets, offset)]
        return found if found >= 0 else None

    is_first = episode.is_complete and not episode.records
    return replace(
        episode,
        records=episode.records + applied.count,
        last_offset=applied.last_offset,
        first_record_ms=timestamp_ms(applied.first_offset) if is_first else episode.first_record_ms,
        last_record_ms=timestamp_ms(applied.last_offset),
    )


def _end(how: Ending, incident: Incident, step: PartitionStep) -> EpisodeEnd:
    accepts, name = step.partition.accepts, incident.cause.field or ""
    command = accepts.get(f"{name}/{incident.since_offset}", accepts.get(name)) if how is Ending.ACCEPTED else None
    return EpisodeEnd(how, command.by, command.id, command.until_ms) if command else EpisodeEnd(how)


def _after_reset(episodes: Iterable[Episode], old: Checkpoint, new: Checkpoint) -> Iterator[Episode]:
    """What is left where a partition gives up its state and goes on from another offset.

    Records that will be judged again get new episodes, so the old ones let go of them and never overlap the new. In a
    topic that was made anew, every offset stands for another record.
    """
    if old.topic_id and new.topic_id and old.topic_id != new.topic_id:
        return
    for episode in episodes:
        if episode.first_offset < new.next_offset < episode.next_offset:
            cut = replace(episode, next_offset=new.next_offset, last_offset=None, last_record_ms=None)
            yield replace(cut, end=EpisodeEnd(Ending.OFFSETS_RESET), is_complete=False)
        elif episode.first_offset < new.next_offset:
            yield replace(episode, end=episode.end or EpisodeEnd(Ending.OFFSETS_RESET))


def _surplus(closed: Mapping[str, _ClosedEpisode]) -> Iterator[str]:
    """The keys to remove to keep the limit. An incident that flaps loses its own oldest, and crowds out no other."""
    by_incident: dict[str, deque[str]] = {}
    for key, each in sorted(closed.items(), key=itemgetter(1)):
        by_incident.setdefault(each.incident, deque()).append(key)
    for _ in range(len(closed) - MAX_CLOSED_EPISODES):
        yield max(by_incident.values(), key=len).popleft()
