"""A topic's settings as its brokers report them, and what follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from confluent_kafka import KafkaException
from confluent_kafka.admin import ConfigResource, ConfigSource, ResourceType

from gatekeeper.stream.connection import Connection
from gatekeeper.stream.transaction import DEFAULT_BATCH_BYTES

SIZE_LIMIT = "max.message.bytes"


@dataclass(frozen=True)
class Retention:
    kept_ms: int | None
    """None where age deletes nothing."""
    limited_in_size: bool
    compacted: bool


@dataclass(frozen=True)
class TopicSettings:
    values: Mapping[str, str] = field(default_factory=dict)
    own: Mapping[str, str] = field(default_factory=dict)
    """Those that are set on the topic, and not taken from the broker."""

    @property
    def retention(self) -> Retention:
        policy = self.values.get("cleanup.policy", "delete")
        kept_ms, kept_bytes = (
            int(self.values.get(name, -1)) if "delete" in policy else -1 for name in ("retention.ms", "retention.bytes")
        )
        return Retention(kept_ms if kept_ms >= 0 else None, kept_bytes >= 0, "compact" in policy)

    @property
    def batch_bytes(self) -> int:
        """The most that one request may carry, to stay under the topic's limit."""
        return min(DEFAULT_BATCH_BYTES, int(self.values.get(SIZE_LIMIT, DEFAULT_BATCH_BYTES)) * 9 // 10)


def settings_of(connection: Connection, topic: str) -> TopicSettings:
    """Raises Outage where they cannot be seen, as without the DescribeConfigs ACL."""
    resource = ConfigResource(ResourceType.TOPIC, topic)
    try:
        asked = connection.admin.describe_configs([resource], request_timeout=connection.patience_s)
        entries = [entry for entry in asked[resource].result().values() if entry.value is not None]
    except KafkaException as error:
        raise connection.outage(f"give the settings of {topic}", error.args[0]) from None
    own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
    return TopicSettings(
        {entry.name: entry.value for entry in entries},
        {entry.name: entry.value for entry in entries if entry.source == own},
    )
