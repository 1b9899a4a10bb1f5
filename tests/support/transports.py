"""Runs one scenario on both transports at once, on real Kafka, and gives it the gate's own clients to do so."""

import threading
from concurrent.futures import Future

import numpy as np

from gatekeeper.contract.model import Topics
from gatekeeper.kafka.batch_clients import BatchConsumer, BatchProducer
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.outputs import Copies, Numbered
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.session import KafkaCluster

TRANSPORTS = ("compiled", "python")
_HANGS_AFTER_S = 120


class OnTransport(Connection):
    """It does not go by the variable that chooses a transport, since threads share that."""

    def __init__(self, transport, bootstrap, properties=()):
        from gatekeeper.kafka.compiled.clients import CompiledConsumer, CompiledProducer

        super().__init__({"bootstrap.servers": bootstrap, **dict(properties)}, {})
        kinds = {"compiled": (CompiledConsumer, CompiledProducer), "python": (BatchConsumer, BatchProducer)}
        self._consumer_kind, self._producer_kind = kinds[transport]

    def consumer(self, defaults, fixed, _=None):
        return super().consumer(defaults, fixed, self._consumer_kind)

    def producer(self, defaults, fixed, _=None):
        return super().producer(defaults, fixed, self._producer_kind)


def in_background(work, *arguments):
    """Gives a call that waits for the result. A thread that hangs in C is left behind, and holds up nothing."""
    future = Future()

    def run():
        try:
            future.set_result(work(*arguments))
        except BaseException as error:  # noqa: BLE001 - the waiter raises it
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return lambda: future.result(_HANGS_AFTER_S)


def on_both(scenario):
    """Calls it with each transport's name, and gives the result, which must be the same."""
    compiled, python = (result() for result in [in_background(scenario, name) for name in TRANSPORTS])
    assert compiled == python
    return compiled


def source_of(connection, topic, group, on_rebalance=lambda *_: None):
    """A member that only reads records, and so needs neither a reader nor a log."""
    return KafkaCluster(connection, None, Topics.beside(topic), group, "", False, None, None).source(on_rebalance)


def copies_of(topic, rows):
    """Each row is a timestamp, a key, a value and headers. The copies lose the header `old`, and gain `source`."""
    records = Records.of_rows((offset, *row) for offset, row in enumerate(rows))
    offsets, stamps_ms = np.asarray(records.offsets), np.asarray(records.timestamps_ms)
    columns = offsets, stamps_ms, records.keys, records.values, records.headers
    return Copies(topic, 0, 0, *columns, frozenset({"old"}), {"source": Numbered(b"at ", offsets)})
