"""A consumer group seen from outside: who is in it, and storing offsets for it while nobody is."""

from collections.abc import Mapping

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition

from gatekeeper.kafka.connection import Connection

_HAS_MEMBERS = (KafkaError.UNKNOWN_MEMBER_ID, KafkaError.REBALANCE_IN_PROGRESS, KafkaError.NON_EMPTY_GROUP)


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
