"""Following a state topic, of which only episodes, halts, open incidents and operators' records are kept."""

import re
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gatekeeper.console.watching.following import TopicFollower
from gatekeeper.console.watching.readers import ReaderPool
from gatekeeper.errors import GatekeeperError
from gatekeeper.kafka.extents import TopicExtent
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Message
from gatekeeper.state.checkpoint import PROGRESS, Checkpoint, progress_from
from gatekeeper.state.episodes import EPISODE_KEY, Episode, GroupState, stored_episodes
from gatekeeper.state.format import reading
from gatekeeper.state.pieces import owner_of
from gatekeeper.state.topic import OPERATORS_PARTITION
from gatekeeper.state.tracing import TRACING

_GATES_KEY = re.compile(rb"([^/]+)/([0-9]{1,10})/(.*)", re.DOTALL)
"""A group, a partition of its source, and the rest. Every other key is an operator's."""
_REMEDY = "`gatekeeper quarantine summary` says how to go on"


class OperatorLog(LogReader):
    """Operators' records as they were read, for the code that would otherwise read the whole partition again."""

    def __init__(self, messages: Sequence[Message] = ()) -> None:
        self.messages = messages

    def with_prefix(self, prefix: str) -> list[Message]:
        return [each for each in self.messages if (each.key() or b"").startswith(prefix.encode())]

    def partition_count(self, topic: str) -> int:
        return 1

    def ends(self, topic: str, partitions: Iterable[int], *, stable: bool = True) -> dict[int, int]:
        return dict.fromkeys(partitions, len(self.messages))

    def read(self, topic: str, spans: Mapping[int, range]) -> Generator[list[Message], None, None]:
        yield list(self.messages)


@dataclass(frozen=True)
class StateReading:
    extent: TopicExtent
    groups: Mapping[str, GroupState | GatekeeperError]
    operators: OperatorLog
    """The same object for as long as no operator writes."""

    def of(self, group: str) -> GroupState:
        if isinstance(found := self.groups[group], GatekeeperError):
            raise found.with_traceback(None)
        return found


@dataclass
class _PartitionRecords:
    progress: dict[str, bytes] = field(default_factory=dict)
    """The records that its checkpoint is read from, without baselines and claims."""
    checkpoint: Checkpoint | None = None
    """None where they have changed."""
    episodes: dict[str, bytes] = field(default_factory=dict)
    decoded: dict[str, list[Episode]] = field(default_factory=dict)
    """Of those that have not changed. An open one is written with each batch, and only the last is worth decoding."""

    def take(self, key: str, value: bytes | None) -> None:
        if (owner_of(key) or key) in (PROGRESS, TRACING):
            records, self.checkpoint = self.progress, None
        elif EPISODE_KEY.fullmatch(key):
            records = self.episodes
            self.decoded.pop(key, None)
        else:
            return
        if value is None:
            records.pop(key, None)
        else:
            records[key] = value

    def decode(self, partition: int) -> list[Episode]:
        self.checkpoint = self.checkpoint or progress_from(self.progress)
        for key in self.episodes.keys() - self.decoded.keys():
            self.decoded[key] = [*stored_episodes(partition, {key: self.episodes[key]})]
        return [episode for key in self.episodes for episode in self.decoded[key]]


class StateFollower(TopicFollower):
    def __init__(self, topic: str, groups: Collection[str], readers: ReaderPool, *, describe: bool) -> None:
        super().__init__(topic, readers, min(groups), describe=describe)
        self.reading: StateReading | None = None
        self._groups = {group.encode(): group for group in groups}
        self._start_again(TopicExtent())

    def _can_go_on(self, extent: TopicExtent, earlier: TopicExtent) -> bool:
        """With more partitions, a source partition's state has another home."""
        return super()._can_go_on(extent, earlier) and len(extent.spans) == len(earlier.spans)

    def _start_again(self, extent: TopicExtent) -> None:
        self._homes = len(extent.spans)
        self._records: dict[str, dict[int, _PartitionRecords]] = {group: {} for group in self._groups.values()}
        self._states: dict[str, GroupState | GatekeeperError] = {}
        """Of the groups that have not written since."""
        self._operators_records: list[Message] = []
        self._operators = OperatorLog()

    def _take(self, messages: Sequence[Message]) -> None:
        for message in messages:
            if not (key := _GATES_KEY.fullmatch(message.key() or b"")):
                if message.partition() == OPERATORS_PARTITION:
                    self._operators_records.append(message)
            elif (group := self._groups.get(key[1])) and (
                partition := int(key[2])
            ) % self._homes == message.partition():
                own = self._records[group]
                records = own.get(partition) or own.setdefault(partition, _PartitionRecords())
                records.take(key[3].decode(errors="replace"), message.value())
                self._states.pop(group, None)

    def _round_is_over(self, extent: TopicExtent) -> None:
        for group in self._records.keys() - self._states.keys():
            try:
                self._states[group] = self._state_of(group)
            except GatekeeperError as error:
                self._states[group] = error
        if len(self._operators.messages) < len(self._operators_records):
            self._operators = OperatorLog(tuple(self._operators_records))
        self.reading = StateReading(extent, dict(self._states), self._operators)

    def _state_of(self, group: str) -> GroupState:
        own, episodes = self._records[group], {}
        for partition, records in own.items():
            with reading(self.topic, f"{group}/{partition}/", _REMEDY):
                episodes[partition] = records.decode(partition)
        checkpoints = {partition: records.checkpoint for partition, records in own.items() if records.checkpoint}
        return GroupState.of(checkpoints, episodes)
