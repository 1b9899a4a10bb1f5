"""A topic's settings as its brokers report them, and what follows from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import KafkaError
from confluent_kafka.admin import ConfigEntry, ConfigResource, ConfigSource, ResourceType

from gatekeeper.kafka.connection import Connection, admin_answers
from gatekeeper.kafka.transport import DEFAULT_BATCH_BYTES

SIZE_LIMIT = "max.message.bytes"
CLEANUP = "cleanup.policy"
TIMESTAMP_LIMITS = tuple(f"message.timestamp.{side}.max.ms" for side in ("before", "after", "difference"))
"""Kafka 3.6 brought the first two, and 4.0 dropped the third."""
NO_LIMIT = str(2**63 - 1)


@dataclass(frozen=True)
class Retention:
    kept_ms: int | None
    """None where age deletes nothing."""
    limited_in_size: bool
    compacted: bool

    def has_passed(self, timestamp_ms: int | None, now_ms: int) -> bool:
        """Such a record lasts only as long as a newer one shares its segment."""
        return self.kept_ms is not None and timestamp_ms is not None and 0 < timestamp_ms < now_ms - self.kept_ms


@dataclass(frozen=True)
class TopicSettings:
    values: Mapping[str, str] = field(default_factory=dict)
    own: Mapping[str, str] = field(default_factory=dict)
    """Those that are set on the topic, and not taken from the broker."""

    @property
    def retention(self) -> Retention:
        policy = self.values.get(CLEANUP, "delete")
        kept_ms, kept_bytes = (
            int(self.values.get(name, -1)) if "delete" in policy else -1 for name in ("retention.ms", "retention.bytes")
        )
        return Retention(kept_ms if kept_ms >= 0 else None, kept_bytes >= 0, "compact" in policy)

    @property
    def known_timestamp_limits(self) -> Sequence[str]:
        """The names that this broker has for them, or today's where it does not say."""
        return [key for key in TIMESTAMP_LIMITS if key in self.values] if self.values else TIMESTAMP_LIMITS[:2]

    @property
    def timestamp_limits_ms(self) -> dict[str, int]:
        """Those that can refuse a record."""
        if self.values.get("message.timestamp.type") == "LogAppendTime":
            return {}
        return {key: int(self.values[key]) for key in TIMESTAMP_LIMITS if self.values.get(key, NO_LIMIT) != NO_LIMIT}

    @property
    def batch_bytes(self) -> int:
        """The most that one request may carry, to stay under the topic's limit."""
        return min(DEFAULT_BATCH_BYTES, int(self.values.get(SIZE_LIMIT, DEFAULT_BATCH_BYTES)) * 9 // 10)


def settings_of(connection: Connection, topic: str) -> TopicSettings:
    """Raises Outage where they cannot be seen, as without the DescribeConfigs ACL."""
    (found,) = settings_or_refusals(connection, [topic])
    if isinstance(found, KafkaError):
        raise connection.outage(f"give the settings of {topic}", found)
    return found


def settings_or_refusals(connection: Connection, topics: Sequence[str]) -> list[TopicSettings | KafkaError]:
    """In one request. Raises Outage where it is worth asking again."""
    resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in topics]
    asked = connection.admin.describe_configs(resources, request_timeout=connection.timeout_s)
    found = admin_answers(connection, f"give the settings of {', '.join(topics)}", [asked[each] for each in resources])
    return [each if isinstance(each, KafkaError) else _from_entries(each.values()) for each in found]


def _from_entries(entries: Iterable[ConfigEntry]) -> TopicSettings:
    stated: list[Any] = [entry for entry in entries if entry.value is not None]
    own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
    return TopicSettings(
        {entry.name: entry.value for entry in stated},
        {entry.name: entry.value for entry in stated if entry.source == own},
    )
