"""What the gate asks of its three topics, and what it can do without where a cluster refuses."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gatekeeper.contract.model import Topics
from gatekeeper.kafka.headers import HEADER_ROOM_BYTES
from gatekeeper.kafka.topic_settings import CLEANUP, NO_LIMIT, SIZE_LIMIT, TIMESTAMP_LIMITS, TopicSettings

QUARANTINE_RETENTION_MS = 30 * 86_400_000
MAX_STATE_PARTITIONS = 4
"""Each partition that a batch writes to costs it a request, and each that is shared lengthens a restore."""
BROKERS_CHOICE = -1
_BROKER_SIZE_LIMIT = 1_048_588
_MANAGED_SIZE_LIMIT = 8 * 2**20
_MIN_IN_SYNC = "min.insync.replicas"
_TIMESTAMP_TYPE = "message.timestamp.type"
_ALLOWED_ANYWHERE = (CLEANUP, "compression.type", "retention.ms", "retention.bytes", _TIMESTAMP_TYPE, SIZE_LIMIT)
_NOT_COPIED = (
    # Throttles name the source's replicas.
    *("leader.replication.", "follower.replication."),
    # A record keeps its timestamp, however long it has waited.
    "message.timestamp.",
    # The broker would look for schemas under the new topic's subject, which may not be allowed to have them.
    *("confluent.value.", "confluent.key."),
    SIZE_LIMIT,
)
_UNKNOWN = TopicSettings()


@dataclass(frozen=True)
class TopicSpec:
    name: str
    partitions: int
    config: dict[str, str]
    replicas: int = BROKERS_CHOICE
    unconfirmed: tuple[str, ...] = ()
    """Settings that some clusters refuse, and this one could not be asked about. The command leaves them out."""

    @property
    def command(self) -> str:
        words = ["--create", "--topic", self.name, "--partitions", str(self.partitions or "PARTITIONS")]
        words += ["--replication-factor", str(self.replicas)] if self.replicas > 0 else []
        words += (word for key, value in self.confirmed.items() for word in ("--config", f"{key}={value}"))
        return topics_command(*words)

    @property
    def confirmed(self) -> dict[str, str]:
        return {key: value for key, value in self.config.items() if key not in self.unconfirmed}

    def setting(self, key: str, value: str) -> "TopicSpec":
        return replace(self, config={**self.config, key: value})


@dataclass(frozen=True)
class Wish:
    """A setting that the gate can run without."""

    key: str
    values: tuple[str, ...]
    """The best first."""
    effect: str
    """What follows where the topic does not get the best."""


@dataclass(frozen=True)
class TopicRequest:
    least: TopicSpec
    """With only the settings that a promise rests on. The topic is never made without them."""
    wishes: Sequence[Wish]

    @property
    def best(self) -> TopicSpec:
        return replace(self.least, config=self.least.config | {wish.key: wish.values[0] for wish in self.wishes})

    @property
    def portable(self) -> TopicSpec:
        """For a cluster that cannot be asked. Its command avoids what managed services are known to refuse."""
        unconfirmed = tuple(wish.key for wish in self.wishes if wish.key not in _ALLOWED_ANYWHERE)
        fitting = {
            wish.key: next(size for size in wish.values if int(size) <= _MANAGED_SIZE_LIMIT)
            for wish in self.wishes
            if wish.key == SIZE_LIMIT
        }
        return replace(self.best, config=self.best.config | fitting, unconfirmed=unconfirmed)

    @property
    def advice(self) -> str | None:
        """For whoever runs the command of `portable`."""
        lacking = self.unmet_by(self.portable)
        flags = " ".join(shlex.join(["--config", f"{wish.key}={wish.values[0]}"]) for wish in lacking)
        return f"{self.least.name} is better with any of these that the cluster allows: {flags}" if flags else None

    def unmet_by(self, spec: TopicSpec) -> list[Wish]:
        return [wish for wish in self.wishes if spec.confirmed.get(wish.key) != wish.values[0]]

    def negotiated(self, allowed: Callable[[Sequence[TopicSpec]], Sequence[bool]]) -> TopicSpec | None:
        """The best that a cluster allows, which `allowed` asks it about several at a time. None if it allows none.

        A refusal names its setting only in words, which differ by vendor, so each is tried by itself.
        """
        # A policy may fix the replicas, or insist that some settings are stated.
        stated = [self.least.config, self.least.config | {_MIN_IN_SYNC: "2"}, self.portable.confirmed, self.best.config]
        counts = dict.fromkeys((self.least.replicas, BROKERS_CHOICE, 3))
        bases = [replace(self.least, config=config, replicas=count) for count in counts for config in stated]
        base = next((spec for spec, taken in zip(bases, allowed(bases), strict=True) if taken), None)
        if base is None:
            return None
        tried = [(wish.key, value) for wish in self.wishes for value in wish.values]
        granted: dict[str, str] = {}
        for (key, value), taken in zip(tried, allowed([base.setting(*each) for each in tried]), strict=True):
            if taken:
                granted.setdefault(key, value)
        if all(allowed([together := replace(base, config=base.config | granted)])):
            return together
        # Some are refused only in company, so the earlier one wins.
        for key, value in granted.items():
            if all(allowed([more := base.setting(key, value)])):
                base = more
        return base


def output_requests(
    topics: Topics, partitions: int = 0, replicas: int = BROKERS_CHOICE, source: TopicSettings = _UNKNOWN
) -> list[TopicRequest]:
    """The validated, quarantine and state topics for a source like this. 0 partitions means unknown."""
    copied = {key: value for key, value in source.own.items() if not key.startswith(_NOT_COPIED)}
    # A changelog that is not compacted loses its keys to retention.
    changelog = {CLEANUP: copied.pop(CLEANUP)} if "compact" in copied.get(CLEANUP, "") else {}
    alike = [Wish(key, (value,), "the broker's value applies, not the source's") for key, value in copied.items()]
    in_sync = [wish for wish in alike if wish.key == _MIN_IN_SYNC]
    sized = _size_limit_for(int(source.values.get(SIZE_LIMIT, _BROKER_SIZE_LIMIT)))
    stamps = [Wish(_TIMESTAMP_TYPE, ("CreateTime",), "the broker may replace each record's timestamp")]
    stamps += (
        Wish(key, (NO_LIMIT,), "the gate waits if the broker's own limit refuses a record's timestamp")
        for key in source.known_timestamp_limits
    )
    kept = [
        Wish("retention.ms", (str(QUARANTINE_RETENTION_MS),), "quarantined records expire by the broker's retention"),
        Wish("retention.bytes", ("-1",), "a limit of the broker's on size may delete quarantined records"),
    ]
    # Only closed segments are compacted, and a restore reads all that has not been.
    slower = "state is compacted later, so taking over a partition reads more of it"
    segments = [
        Wish("segment.ms", ("3600000", "14400000"), slower),
        Wish("segment.bytes", (str(16 * 2**20), str(50 * 2**20)), slower),
    ]
    state_partitions = min(partitions, MAX_STATE_PARTITIONS)
    return [
        TopicRequest(TopicSpec(topics.validated, partitions, changelog, replicas), [*alike, sized, *stamps]),
        TopicRequest(TopicSpec(topics.quarantine, partitions, {CLEANUP: "delete"}, replicas), [*in_sync, *kept, sized]),
        TopicRequest(TopicSpec(topics.state, state_partitions, {CLEANUP: "compact"}, replicas), [*in_sync, *segments]),
    ]


def _size_limit_for(source_bytes: int) -> Wish:
    sizes = min(2**31 - 1, source_bytes + HEADER_ROOM_BYTES), source_bytes, min(source_bytes, _MANAGED_SIZE_LIMIT)
    effect = "a record that no longer fits with its added headers is quarantined as too_large"
    return Wish(SIZE_LIMIT, tuple(map(str, dict.fromkeys(sizes))), effect)


def topics_command(*words: str) -> str:
    return shlex.join(["kafka-topics.sh", "--bootstrap-server", "BROKER", *words])


def configs_command(topic: str, settings: Mapping[str, str]) -> str:
    pairs = ",".join(f"{key}={value}" for key, value in settings.items())
    return shlex.join(
        ["kafka-configs.sh", "--bootstrap-server", "BROKER", "--alter", "--topic", topic, "--add-config", pairs]
    )


def timestamps_advice(topic: str, settings: TopicSettings) -> str:
    """What lets the topic take a record of any age."""
    # An older broker falls back on its one limit where the two newer ones are lifted, so all that it has are named.
    command = configs_command(topic, dict.fromkeys(settings.known_timestamp_limits, NO_LIMIT))
    older = "" if settings.values else f"\nBefore Kafka 3.6, set {TIMESTAMP_LIMITS[-1]} instead."
    return f"a record keeps its timestamp, so lift the topic's limit on it with:\n  {command}{older}"
