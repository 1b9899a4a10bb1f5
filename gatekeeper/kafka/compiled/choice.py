"""Makes the clients that move a gate's records: compiled where that is possible, and otherwise Python's."""

from collections.abc import Mapping
from typing import Any, cast

from gatekeeper.kafka.batch_clients import BatchConsumer, BatchProducer
from gatekeeper.kafka.compiled.library import why_not_compiled
from gatekeeper.kafka.connection import Connection


def batch_consumer(connection: Connection, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> BatchConsumer:
    return cast(BatchConsumer, connection.consumer(defaults, fixed, _kinds()[0]))


def batch_producer(connection: Connection, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> BatchProducer:
    return cast(BatchProducer, connection.producer(defaults, fixed, _kinds()[1]))


def _kinds() -> tuple[type[BatchConsumer], type[BatchProducer]]:
    if why_not_compiled():
        return BatchConsumer, BatchProducer
    from gatekeeper.kafka.compiled.clients import CompiledConsumer, CompiledProducer

    return CompiledConsumer, CompiledProducer
