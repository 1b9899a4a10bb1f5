"""A consumer group seen from outside: who is in it, where it stands, and storing offsets for it while nobody is."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition

from gatekeeper.errors import Outage
from gatekeeper.kafka.connection import DENIED, Connection
from gatekeeper.kafka.extents import answers_by_key

_HAS_MEMBERS = (KafkaError.UNKNOWN_MEMBER_ID, KafkaError.REBALANCE_IN_PROGRESS, KafkaError.NON_EMPTY_GROUP)
_WILL_NOT_SAY = (*DENIED, KafkaError._UNSUPPORTED_FEATURE)


@dataclass(frozen=True)
class Membership:
    members: int = 0
    is_stable: bool = True
    """False while partitions are being handed out."""
    owned: Mapping[str, frozenset[int]] = field(default_factory=dict)
    """By topic, the partitions that some member has."""


def memberships(connection: Connection, groups: Collection[str]) -> dict[str, Membership | Outage | None]:
    """None where the broker will not say, for lack of an ACL or of the request."""
    asked = connection.admin.describe_consumer_groups(list(groups), request_timeout=connection.timeout_s)
    found: dict[str, Membership | Outage | None] = {}
    for group, answer in answers_by_key(connection, asked).items():
        if not isinstance(answer, KafkaError):
            found[group] = _membership(answer)
        elif answer.code() == KafkaError.GROUP_ID_NOT_FOUND:
            found[group] = Membership()
        else:
            is_refused = answer.code() in _WILL_NOT_SAY
            found[group] = None if is_refused else connection.outage(f"describe the group {group}", answer)
    return found


def _membership(description: Any) -> Membership:
    owned: dict[str, set[int]] = {}
    for member in description.members:
        for place in member.assignment.topic_partitions if member.assignment else ():
            owned.setdefault(place.topic, set()).add(place.partition)
    is_stable = not description.members or description.state is ConsumerGroupState.STABLE
    return Membership(len(description.members), is_stable, {topic: frozenset(own) for topic, own in owned.items()})


def committed_offsets(
    connection: Connection, wanted: Mapping[tuple[str, str], Iterable[int]], *, settled: bool = False
) -> dict[tuple[str, str], dict[int, int] | Outage]:
    """By group and topic, the offsets that it has. `settled` waits for transactions that are about to change them."""
    asked = {
        (group, topic): connection.admin.list_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(group, [TopicPartition(topic, each) for each in partitions])],
            require_stable=settled,
            request_timeout=connection.timeout_s,
        )[group]
        for (group, topic), partitions in wanted.items()
    }
    found: dict[tuple[str, str], dict[int, int] | Outage] = {}
    for key, answer in answers_by_key(connection, asked).items():
        errors = [answer] if isinstance(answer, KafkaError) else [each.error for each in answer.topic_partitions]
        if error := next(filter(None, errors), None):
            found[key] = connection.outage(f"give the offsets of the group {key[0]}", error)
        else:
            found[key] = {each.partition: each.offset for each in answer.topic_partitions if each.offset >= 0}
    return found


def member_instance_ids(connection: Connection, group: str) -> list[str | None]:
    """The `group.instance.id` of each member, or None for one that is not static."""
    try:
        asked = connection.admin.describe_consumer_groups([group], request_timeout=connection.timeout_s)
        return [member.group_instance_id for member in asked[group].result().members]
    except KafkaException as error:
        if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
            return []
        raise connection.outage(f"describe the group {group}", error.args[0]) from None


def store_offsets(connection: Connection, group: str, topic: str, offsets: Mapping[int, int]) -> bool:
    """False where the group has a member, which the broker itself checks."""
    request = [ConsumerGroupTopicPartitions(group, [TopicPartition(topic, *each) for each in offsets.items()])]
    try:
        asked = connection.admin.alter_consumer_group_offsets(request, request_timeout=connection.timeout_s)
        if error := next((each.error for each in asked[group].result().topic_partitions if each.error), None):
            raise KafkaException(error)
    except KafkaException as failure:
        if failure.args[0].code() in _HAS_MEMBERS:
            return False
        raise connection.outage(f"store the offsets of the group {group}", failure.args[0]) from None
    return True
