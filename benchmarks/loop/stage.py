"""The broker, the registry and the folder that runs share, started for one invocation or kept for many."""

import json
import tempfile
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from uuid import UUID

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from gatekeeper.demo.registry import MEDIA_TYPE, LoopbackRegistry
from tests.servers.java import missing_tool
from tests.servers.kafka import KafkaServer
from tests.support.translation import translated
from tests.support.waiting import wait_until

_ADDRESSES = "addresses.json"
# Each run writes a copy of its backlog, which must leave the disk before the next.
_BROKER = {"log.segment.delete.delay.ms": 0}


@dataclass(frozen=True)
class Stage:
    bootstrap: str
    registry_url: str
    folder: Path

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})

    def register(self, topic: str, schema: object, wire: str = "avro") -> int:
        """`schema` is Avro's, and is carried over to the wire's format."""
        own = translated(schema, wire)
        body = json.dumps({"schema": own.text, "schemaType": own.registry_type}).encode()
        url = f"{self.registry_url}/subjects/{topic}-value/versions"
        with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": MEDIA_TYPE})) as answer:
            return json.load(answer)["id"]

    def guid_of(self, schema_id: int) -> UUID:
        with urllib.request.urlopen(f"{self.registry_url}/schemas/ids/{schema_id}") as answer:
            return UUID(json.load(answer)["guid"])

    def create_topics(self, names: Sequence[str], partitions: int) -> None:
        for created in self.admin.create_topics([NewTopic(name, partitions, 1) for name in names]).values():
            created.result(60)
        for name in names:
            _wait_for_answer(partial(self._ask_leaders, name, partitions), f"the leaders of {name}")

    def delete_topics(self, prefix: str) -> None:
        names = [name for name in self.admin.list_topics(timeout=30).topics if name.startswith(prefix)]
        for deleted in self.admin.delete_topics(names).values() if names else ():
            deleted.result(60)

    def committed(self, group: str) -> dict[int, int]:
        """By partition, the next offset that a group of one topic will read."""
        [answer] = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]).values()
        return {place.partition: max(place.offset, 0) for place in answer.result(30).topic_partitions}

    def _ask_leaders(self, topic: str, partitions: int) -> None:
        # Without a fresh look-up, the client goes on believing an early answer that the topic does not exist.
        self.admin.list_topics(topic, timeout=5)
        places = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(partitions)}
        for answer in self.admin.list_offsets(places, request_timeout=5).values():
            answer.result()


@contextmanager
def started() -> Iterator[Stage]:
    if missing := missing_tool():
        raise SystemExit(f"Cannot start Kafka: {missing}.")
    with (
        KafkaServer(_BROKER) as kafka,
        LoopbackRegistry() as registry,
        tempfile.TemporaryDirectory(prefix="gatekeeper-bench-") as folder,
    ):
        Path(folder, _ADDRESSES).write_text(json.dumps([kafka.bootstrap, registry.url]))
        stage = Stage(kafka.bootstrap, registry.url, Path(folder))
        # The first question about any group makes the broker set up its coordinator. A consumer asks it, since an
        # admin client that is told NOT_COORDINATOR crashes its process (librdkafka issue 5040).
        with closing(Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": "nobody", "log_level": 0})) as asker:
            _wait_for_answer(lambda: asker.committed([TopicPartition("nothing", 0)], 10), "the group coordinator")
        yield stage


def kept(folder: Path) -> Stage:
    """The stage of a `serve` that is still running."""
    if not (folder / _ADDRESSES).exists():
        raise SystemExit(f"Nothing is served from {folder}. `python -m benchmarks.loop serve` prints the folder.")
    bootstrap, registry_url = json.loads((folder / _ADDRESSES).read_text())
    return Stage(bootstrap, registry_url, folder.resolve())


def _wait_for_answer(ask: Callable[[], object], what: str) -> None:
    def answered() -> bool:
        try:
            ask()
        except KafkaException:
            return False
        return True

    wait_until(answered, 60, what)
