"""Where many topics begin and end, asked in a few requests, with a failure of one topic kept from the others."""

from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

from confluent_kafka import OFFSET_INVALID, IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import OffsetSpec

from gatekeeper.errors import Outage
from gatekeeper.kafka.connection import Connection

_Key = TypeVar("_Key")
_GRACE_S = 1.0
"""Lets the client's own timeout, which knows more of the cause, come first."""
_BUILT_IN_CLUSTER = "mockCluster"
"""How the id of librdkafka's own broker begins. It has no controller, for which describing a topic would wait."""
_Shape = tuple[int, str | None]
"""How many partitions a topic has, and its id."""
_MISSING: _Shape = 0, None


@dataclass(frozen=True)
class TopicExtent:
    spans: Mapping[int, range] = field(default_factory=dict)
    """By partition, up to the first open transaction. Empty where the topic does not exist."""
    topic_id: str | None = None

    def continues(self, earlier: "TopicExtent") -> bool:
        """Whether an offset still stands for the record that it did: the topic was neither made anew nor cut short."""
        return self.topic_id == earlier.topic_id and all(
            each in self.spans and self.spans[each].stop >= span.stop for each, span in earlier.spans.items()
        )

    def has_news_for(self, earlier: "TopicExtent") -> bool:
        """Whether records have come or gone since. A start that lags is no news."""
        return (self.topic_id, self.spans.keys()) != (earlier.topic_id, earlier.spans.keys()) or any(
            span.stop != earlier.spans[each].stop or span.start > earlier.spans[each].start
            for each, span in self.spans.items()
        )


def extents_of(
    connection: Connection,
    topics: Collection[str],
    *,
    describe: bool = True,
    starts: Mapping[str, TopicExtent] | None = None,
) -> dict[str, TopicExtent | Outage]:
    """Without `describe` there are no ids. Topics in `starts` are taken to begin where they did, which saves asking."""
    shapes = _shapes(connection, topics, describe)
    found: dict[str, TopicExtent | Outage] = {
        topic: connection.outage(f"describe the topic {topic}", shape)
        for topic, shape in shapes.items()
        if isinstance(shape, KafkaError)
    }
    known = {topic: shape for topic, shape in shapes.items() if not isinstance(shape, KafkaError)}
    connection.reached |= bool(known)
    firsts: dict[tuple[str, int], int | KafkaError] = {
        (topic, partition): span.start
        for topic, extent in (starts or {}).items()
        if known.get(topic) == (len(extent.spans), extent.topic_id)
        for partition, span in extent.spans.items()
    }
    places = [(topic, partition) for topic, (count, _) in known.items() for partition in range(count)]
    asked_firsts = _ask_offsets(connection, [each for each in places if each not in firsts], OffsetSpec.earliest())
    asked_ends = _ask_offsets(connection, places, OffsetSpec.latest())
    firsts |= _offsets_from(connection, asked_firsts)
    ends = _offsets_from(connection, asked_ends)
    for topic, (count, topic_id) in known.items():
        edges: list[Any] = [each[topic, partition] for partition in range(count) for each in (firsts, ends)]
        if error := next((each for each in edges if isinstance(each, KafkaError)), None):
            found[topic] = connection.outage(f"say where {topic} ends", error)
        else:
            found[topic] = TopicExtent(
                dict(enumerate(map(range, map(min, edges[::2], edges[1::2]), edges[1::2]))), topic_id
            )
    return found


def answers_by_key(connection: Connection, asked: Mapping[_Key, Future[Any]]) -> dict[_Key, Any]:
    """For each request its result or its KafkaError, within one timeout for all."""
    wait(asked.values(), connection.timeout_s + _GRACE_S)
    # Polling delivers the cause, such as a refused password.
    connection.admin.poll(0)
    return {key: _answer(future) for key, future in asked.items()}


def _answer(future: Future[Any]) -> Any:
    try:
        return future.result(0)
    except TimeoutError:
        return KafkaError(KafkaError._TIMED_OUT)
    except KafkaException as failure:
        return failure.args[0]


def _shapes(connection: Connection, topics: Collection[str], describe: bool) -> Mapping[str, _Shape | KafkaError]:
    try:
        cluster_id = connection.admin.list_topics(min(topics), connection.timeout_s).cluster_id
        if describe and not (cluster_id or "").startswith(_BUILT_IN_CLUSTER):
            return _described(connection, topics)
        return {topic: _listed(connection, topic) for topic in topics}
    except KafkaException as failure:
        connection.admin.poll(0)
        return dict.fromkeys(topics, failure.args[0])


def _described(connection: Connection, topics: Collection[str]) -> dict[str, _Shape | KafkaError]:
    asked: Any = connection.admin.describe_topics(TopicCollection(list(topics)), request_timeout=connection.timeout_s)
    shapes: dict[str, _Shape | KafkaError] = {}
    for topic, found in answers_by_key(connection, asked).items():
        if isinstance(found, KafkaError):
            shapes[topic] = _MISSING if found.code() == KafkaError.UNKNOWN_TOPIC_OR_PART else found
        elif any(each.leader is None for each in found.partitions):
            # The client would hold back the offsets of all the other topics until this one had its leader.
            shapes[topic] = KafkaError(KafkaError.LEADER_NOT_AVAILABLE)
        else:
            shapes[topic] = len(found.partitions), str(found.topic_id)
    return shapes


def _listed(connection: Connection, topic: str) -> _Shape | KafkaError:
    found = connection.admin.list_topics(topic, connection.timeout_s).topics[topic]
    if found.error:
        return _MISSING if found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART else found.error
    return len(found.partitions), None


def _ask_offsets(connection: Connection, places: Collection[tuple[str, int]], spec: Any) -> dict[Any, Future[Any]]:
    if not places:
        return {}
    request = {TopicPartition(*place): spec for place in places}
    level = IsolationLevel.READ_COMMITTED
    return connection.admin.list_offsets(request, isolation_level=level, request_timeout=connection.timeout_s)


def _offsets_from(connection: Connection, asked: Mapping[Any, Future[Any]]) -> dict[tuple[str, int], int | KafkaError]:
    """Where one broker is silent, the client gives its partitions no offset and no error. They would seem empty."""
    silent = KafkaError(KafkaError._TIMED_OUT, "the leader of a partition did not answer")
    return {
        (place.topic, place.partition): (
            found if isinstance(found, KafkaError) else silent if found.offset == OFFSET_INVALID else found.offset
        )
        for place, found in answers_by_key(connection, asked).items()
    }
