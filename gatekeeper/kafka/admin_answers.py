"""Waiting for the answer to an admin request, and telling a failure that will pass from a refusal."""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from gatekeeper.kafka.connection import DENIED, Connection

_REFUSALS = (
    *DENIED,
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.TOPIC_ALREADY_EXISTS,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError._INVALID_ARG,
)
"""Any other error is taken to pass, since giving up a setting over one would last as long as the topic."""
_GRACE_S = 1.0
"""Lets the client's own timeout, which knows more of the cause, come first."""


def answers(connection: Connection, doing: str, asked: Iterable[Future[Any]]) -> list[Any]:
    """For each its result, or the KafkaError of a refusal that will last. Raises Outage on any other failure."""
    deadline = time.monotonic() + connection.timeout_s + _GRACE_S
    found = []
    for future in asked:
        try:
            found.append(future.result(max(0.0, deadline - time.monotonic())))
        except TimeoutError:
            raise connection.outage(doing) from None
        except KafkaException as failure:
            if failure.args[0].code() not in _REFUSALS:
                raise connection.outage(doing, failure.args[0]) from None
            found.append(failure.args[0])
    return found
