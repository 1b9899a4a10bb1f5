"""The episodes of a group's incidents: what each one is, how it is stored, and reading them back.

An episode's key is `GROUP/PARTITION/episodes/INCIDENT/FIRST_OFFSET`, beside its partition's checkpoint and written in
the same transaction. Release 711bdd5 skips such keys and writes none, so after it has run, the stored episodes may lag
the checkpoint. The checkpoint is always right, and `reconcile` brings them up to it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple, Self

from gatekeeper.contract.model import Topics
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Action
from gatekeeper.findings.stored import StoredFinding, StoredSubset
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.digests import digest
from gatekeeper.judge.state import Cause, Incident
from gatekeeper.judge.verdicts import Ending
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.limits import MIN_STATE_RECORD_BYTES
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.format import NonNegative, Sparse, StoredCause, UnreadableRecord, decoded, encoded
from gatekeeper.state.topic import StateTopic
from gatekeeper.stored_model import Stored

EPISODE_KEY = re.compile(r"episodes/[^/]+/[0-9]+")
"""The end of an episode's key, after the group and the partition."""
SUFFIX_DIGITS = 6
_ENDINGS = {ending.value: ending for ending in Ending}


class EpisodePlace(NamedTuple):
    """Tells an episode from every other of its group."""

    partition: int
    incident: str
    first_offset: int

    def name(self, subset: Subset | None) -> str:
        """`ID.SUFFIX`. People keep these names, so what goes into one never changes."""
        own = subset and (subset.source.value, subset.name, subset.digest)
        return f"{self.incident}.{digest(own, self.partition, self.first_offset)[:SUFFIX_DIGITS]}"


@dataclass(frozen=True)
class EpisodeEnd:
    how: Ending
    by: str | None = None
    """Who accepted the change. The rest is for such endings only."""
    command_id: str | None = None
    until_ms: int | None = None
    """Set where it was accepted only for a time."""


@dataclass(frozen=True)
class Episode:
    """One opening of an incident on one partition of the source."""

    partition: int
    incident: str
    first_offset: int
    next_offset: int
    """Its records lie from `first_offset` up to here, perhaps among those of another subset's episode."""
    cause: Cause
    action: Action
    """`warn` where its records were validated all the same."""
    position: int
    """The incident's `last_position` when this was written. Another one in the checkpoint shows that this is stale."""
    records: int = 0
    """How many it held, or warned of. A record that several incidents hold counts in each."""
    last_offset: int | None = None
    """That of the last of them."""
    first_record_ms: int | None = None
    last_record_ms: int | None = None
    """The timestamps in the source of the first and the last of them."""
    opened_ms: int | None = None
    updated_ms: int | None = None
    """By the gate's clock, when it opened and when it last changed, which for a closed one is when it closed."""
    first_finding: Finding | None = None
    last_finding: Finding | None = None
    """None where no gate stored it. The records' own headers still say what was found."""
    end: EpisodeEnd | None = None
    """None while it is open."""
    is_complete: bool = True
    """False where a gate that stores no episodes judged part of it, or a rewind cut it. Its counts are then rough."""
    subset: Subset | None = None
    """Set where it is about the records of one segment or producer. It never changes."""

    @classmethod
    def of(cls, partition: int, incident: Incident) -> Self:
        """With no records yet."""
        first = incident.since_offset
        episode = cls(partition, incident.id, first, first, incident.cause, incident.action, incident.last_position)
        return replace(episode, subset=incident.finding.subset)

    @property
    def key(self) -> str:
        return episode_key(self.incident, self.first_offset)

    @property
    def place(self) -> EpisodePlace:
        return EpisodePlace(self.partition, self.incident, self.first_offset)

    @property
    def name(self) -> str:
        return self.place.name(self.subset)

    @property
    def offsets(self) -> range:
        return range(self.first_offset, self.next_offset)


def episode_key(incident_id: str, first_offset: int) -> str:
    return f"episodes/{incident_id}/{first_offset}"


class StoredEpisodeEnd(Stored):
    how: str
    """Plain text, so that an ending of a later release reads as `unknown` and spoils nothing else."""
    by: str | None = None
    command_id: str | None = None
    until_ms: int | None = None


class StoredEpisode(Sparse):
    """Format 1. A key with its default is left out, so the defaults are part of the format."""

    incident: str
    first_offset: NonNegative
    next_offset: NonNegative
    cause: StoredCause
    action: Action
    position: int
    records: NonNegative = 0
    last_offset: NonNegative | None = None
    first_record_ms: int | None = None
    last_record_ms: int | None = None
    opened_ms: NonNegative | None = None
    updated_ms: NonNegative | None = None
    first_finding: StoredFinding | None = None
    last_finding: StoredFinding | None = None
    end: StoredEpisodeEnd | None = None
    is_complete: bool = True
    subset: StoredSubset | None = None


def encode_episode(episode: Episode) -> bytes:
    """It fits any state topic: findings that quote very long names are left to the records' headers."""
    first, last = (found and StoredFinding.of(found) for found in (episode.first_finding, episode.last_finding))
    nested = {
        "first_finding": first,
        "last_finding": last,
        "subset": episode.subset and StoredSubset.of(episode.subset),
    }
    stored = StoredEpisode.model_validate(vars(episode) | nested)
    value = encoded(stored)
    if len(value) <= MIN_STATE_RECORD_BYTES // 2:
        return value
    return encoded(stored.model_copy(update={"first_finding": None, "last_finding": None}))


def stored_episodes(partition: int, records: Mapping[str, bytes]) -> Iterator[Episode]:
    """From the live records of one partition, by the end of their key.

    No verdict rests on an episode, so one that is damaged or of a later format is skipped, and stops nothing.
    """
    for key in filter(EPISODE_KEY.fullmatch, records):
        with suppress(UnreadableRecord, ValueError, LookupError):
            episode = _episode(partition, decoded(StoredEpisode, key, records[key]))
            if episode.key == key:
                yield episode


def _episode(partition: int, stored: StoredEpisode) -> Episode:
    end = stored.end
    nested: dict[str, Any] = {
        "cause": Cause(stored.cause.reason, stored.cause.field, stored.cause.writer),
        "first_finding": stored.first_finding and stored.first_finding.finding(),
        "last_finding": stored.last_finding and stored.last_finding.finding(),
        "subset": stored.subset and stored.subset.subset(),
        "end": end and EpisodeEnd(_ENDINGS.get(end.how, Ending.UNKNOWN), end.by, end.command_id, end.until_ms),
    }
    return Episode(partition, **dict(stored) | nested)


def reconcile(partition: int, stored: Iterable[Episode], checkpoint: Checkpoint) -> list[Episode]:
    """The episodes as they stand at the checkpoint. Those that were already right come back as they are."""
    episodes = {episode.key: episode for episode in stored}
    still_open = {episode_key(each.id, each.since_offset): each for each in checkpoint.state.incidents}
    for key, episode in episodes.items():
        if episode.end is None and key not in still_open:
            # Nothing says where or why it closed, so its offsets stay those that it is known to have had.
            episodes[key] = replace(episode, end=EpisodeEnd(Ending.UNKNOWN), is_complete=False)
    for key, incident in still_open.items():
        known = episodes.get(key)
        if known is None or known.end or known.position != incident.last_position:
            episodes[key] = replace(
                known or Episode.of(partition, incident),
                next_offset=checkpoint.next_offset,
                position=incident.last_position,
                last_finding=None,
                end=None,
                is_complete=False,
            )
    return list(episodes.values())


@dataclass(frozen=True)
class GroupState:
    """What a group's gates last committed. It is empty for a group that has never run, and for a shadow."""

    checkpoints: Mapping[int, Checkpoint] = field(default_factory=dict)
    episodes: Mapping[tuple[int, str], Sequence[Episode]] = field(default_factory=dict)
    """By partition and incident, in the order of their offsets. Every open incident has its episode."""

    @classmethod
    def load(cls, reader: LogReader, topics: Topics, group: str) -> Self:
        partitions = reader.partition_count(topics.source)
        if not partitions or not reader.partition_count(topics.state):
            return cls()
        topic = StateTopic(reader, topics.state, group)
        records = topic.read(range(partitions), settled=False)
        checkpoints = {each: found for each, own in records.items() if (found := topic.checkpoint(each, own))}
        return cls.of(checkpoints, {each: stored_episodes(each, records[each]) for each in checkpoints})

    @classmethod
    def of(cls, checkpoints: Mapping[int, Checkpoint], stored: Mapping[int, Iterable[Episode]]) -> Self:
        episodes: dict[tuple[int, str], list[Episode]] = {}
        for partition, checkpoint in sorted(checkpoints.items()):
            for episode in sorted(reconcile(partition, stored[partition], checkpoint), key=attrgetter("first_offset")):
                episodes.setdefault((partition, episode.incident), []).append(episode)
        return cls(checkpoints, episodes)

    def episodes_within(self, partition: int, incident_id: str, offsets: range) -> list[Episode]:
        """Those of one incident that reach into some offsets of a partition."""
        own = self.episodes.get((partition, incident_id), ())
        return [each for each in own if each.first_offset < offsets.stop and offsets.start < each.next_offset]

    def latest_finding(self, episode: Episode) -> Finding:
        """Of an open episode. Where a released gate judged it last, only the checkpoint has it, and only in words."""
        incidents, key = self.checkpoints[episode.partition].state.incidents, (episode.incident, episode.first_offset)
        return episode.last_finding or next(each.finding for each in incidents if each.key == key)
