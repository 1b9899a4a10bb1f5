"""All that the gate's loop may ask of Kafka, as protocols that name no client.

session.py implements them with confluent-kafka, and the tests implement them in memory. Any call may raise Outage,
after which it can be made again.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gatekeeper.errors import Outage
from gatekeeper.kafka.outputs import Copies, Output
from gatekeeper.kafka.records import Message, Records

DEFAULT_BATCH_BYTES = 1_000_000
"""What fits in a topic whose size limit is the broker's default."""
OnRebalance = Callable[[Collection[int], bool], None]
"""Is given partitions, and True if they were assigned or False if they were taken away."""


@dataclass(frozen=True)
class Fetch:
    """Consecutive records of one partition, and what the consumer met after them, if anything."""

    partition: int
    records: Records
    end_offset: int | None = None
    unreadable: Outage | None = None
    """A producer's batch that the client cannot unpack."""
    out_of_range: bool = False
    """The consumer's position is no longer in the log."""


@dataclass(frozen=True)
class EndOffsets:
    """Where the source's partitions ended when their leaders were last asked."""

    offsets: Mapping[int, int] = field(default_factory=dict)
    failed: bool = False
    """Some leader did not answer, which happens once at any change of leader."""
    outage: Outage | None = None
    """Set from the second failure in a row."""


@dataclass(frozen=True)
class TopicLayout:
    validated_partitions: int
    quarantine_partitions: int
    batch_bytes: int = DEFAULT_BATCH_BYTES
    """The most that one request may carry, to stay under the output topics' limits."""
    state_record_bytes: int = DEFAULT_BATCH_BYTES


class Aborted(Exception):
    """A commit failed, or its outcome is not known. Only the broker can say what is committed now."""


class Refused(Exception):
    """A topic, as it is set up, will not take this record. Nothing of its batch was committed."""

    def __init__(
        self,
        output: Output,
        problem: str,
        *,
        too_large: bool = False,
        for_timestamp: bool = False,
        for_lack_of_key: bool = False,
    ) -> None:
        super().__init__(problem)
        self.output = output
        self.too_large = too_large
        self.for_timestamp = for_timestamp
        """The source took this timestamp, so the topic's limit is at fault, and the record is not."""
        self.for_lack_of_key = for_lack_of_key
        """The topic is compacted, and will refuse every other record without a key too."""


class TopicReader(Protocol):
    """Reads topics and asks about them, outside any group. LogReader documents each call."""

    cluster_id: str | None

    def partitions(self, topic: str) -> range: ...
    def starts(self, topic: str, partitions: Iterable[int]) -> dict[int, int]: ...
    def ends(self, topic: str, partitions: Iterable[int], *, stable: bool = True) -> dict[int, int]: ...
    def at_time(self, topic: str, partitions: Iterable[int], timestamp_ms: int) -> dict[int, int]: ...
    def committed(self, topic: str, partitions: Iterable[int]) -> dict[int, int]: ...
    def read(self, topic: str, spans: Mapping[int, range]) -> Iterator[list[Message]]: ...


class Source(Protocol):
    """A member of the gate's group. It joins at its first poll, and its partitions arrive paused.

    Whatever checks the topics' ids, as `watch` and each commit do, raises StartAgain if a topic was deleted.
    """

    joined: bool
    session_timeout_s: float

    @property
    def topic_id(self) -> str | None: ...
    @property
    def ends(self) -> EndOffsets: ...
    @property
    def flowing(self) -> Collection[int]: ...

    def poll(self, timeout_s: float, most: int) -> list[Fetch]:
        """Returns as soon as there is anything. A rebalance happens in here, and so never inside a commit."""

    def flow(self, next_offsets: Mapping[int, int]) -> None:
        """Fetch exactly these partitions. One that was paused goes on from its offset here."""

    def position(self, partition: int) -> int:
        """The consumer's own, which also moves over transaction markers and aborted records."""

    def reached_end(self, partition: int, next_offset: int) -> bool:
        """Whether the last fetch found nothing beyond what was delivered."""

    def watch(self, partitions: Collection[int], now: float) -> None:
        """Keep `ends` up to date, and check the topics' ids. It never waits."""

    def reconnect(self) -> None:
        """Replace the clients that only read and ask, whose links may be dead."""

    def expect_commit(self) -> None:
        """Optional: start the next commit's check of the topics' ids now, so that it runs while a batch is judged."""

    def commit_offsets(self, next_offsets: Mapping[int, int]) -> None:
        """Outside any transaction. Raises Aborted."""

    def close(self) -> None: ...


class Transport(Source, Protocol):
    """A member that also writes, in transactions."""

    layout: TopicLayout
    transaction_timeout_s: float
    partition_shortage: Outage | None
    """Set while the validated topic has fewer partitions than the source."""

    def writable(self, partitions: Sequence[int], now: float) -> list[int]:
        """Those source partitions that the validated topic has too. A predecessor's transaction is settled first."""

    def commit(self, outputs: Sequence[Output | Copies], next_offsets: Mapping[int, int]) -> None:
        """All of it or none of it. Raises Aborted or Refused."""

    def admit_timestamps(self, refusal: Refused) -> None:
        """Lift the validated topic's limit on timestamps, or raise an Outage that says how."""


class Cluster(Protocol):
    """Makes the clients of one gate."""

    @property
    def reader(self) -> TopicReader: ...

    def source(self, on_rebalance: OnRebalance) -> Source:
        """It has no producer, so it cannot write."""

    def transport(self, on_rebalance: OnRebalance) -> Transport:
        """Creates the output topics that are missing, and takes over the transactional id."""
