"""The real gate with a producer that misbehaves. Its arguments are FAULT CONTRACT GROUP KAFKA REGISTRY.

FAULT is one of
  before:METHOD:N, after:METHOD:N   die at once, around the N-th call of a producer's method
  stall:METHOD:N                    sleep past the transaction's timeout before that call
  hang:METHOD:N                     never return from that call, a consumer's too; N may be `any`
  late:METHOD:N                     make that call only after the gate has given up waiting for it
  deaf:consume_runs:N               from that call on, the consumer drops the records that it gets
  panic:METHOD:N                    raise what polars raises when it panics, which is no Exception
  error:METHOD:N                    raise a local error in place of that call
  no-transactions                   write plainly and commit offsets afterwards, as a gate without transactions would
Further arguments are KEY=VALUE properties, or --follow to keep running after the backlog. The variable PORT says
where to serve metrics and probes.
"""

import os
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException
from polars.exceptions import PanicException

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.gate.runner import GateRunner
from gatekeeper.http_server import serving
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.run_settings import Settings
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.monitoring.probes import probes_app

STALL_S = 5
LATE_S = 9


class Blocking:
    """A client that ignores its timeout. Like the real consumer, it lets one thread in at a time."""

    def __init__(self, client, fault, calls):
        self._client, self._calls, self._lock, self._is_deaf = client, calls, threading.RLock(), False
        self._kind, self._method, self._nth = fault.split(":")

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            with self._lock:
                self._calls[name] += 1
                if name == self._method and self._nth in ("any", str(self._calls[name])):
                    self._is_deaf = self._kind == "deaf"
                    time.sleep({"hang": 3600, "late": LATE_S, "deaf": 0}[self._kind])
                    sys.stderr.write("woke\n")
                result = getattr(self._client, name)(*arguments, **keywords)
                return [] if self._is_deaf and name == "consume_runs" else result

        return call


class Sabotaged:
    def __init__(self, producer, fault, calls):
        self._producer, self._calls = producer, calls
        self._kind, self._method, self._nth = fault.split(":")

    def produce_copies(self, copies, start, stop):
        """Each record is a call, so that a fault can fall between two."""
        one = self.__getattr__("produce_copies")
        return next((place for place in range(start, stop) if one(copies, place, place + 1) == place), stop)

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            self._calls[name] += 1
            kind = self._kind if (name, str(self._calls[name])) == (self._method, self._nth) else None
            if kind == "panic":
                raise PanicException("the unthinkable")
            if kind == "error":
                raise KafkaException(KafkaError(KafkaError._UNKNOWN_PARTITION))
            if kind:
                # What was produced so far reaches the broker, which is the worse case.
                self._producer.flush()
                time.sleep(STALL_S if kind == "stall" else 0)
            if kind == "before":
                os.kill(os.getpid(), signal.SIGKILL)
            result = getattr(self._producer, name)(*arguments, **keywords)
            if kind == "after":
                self._producer.flush()
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call


class WithoutTransactions:
    def __init__(self, producer, connection):
        self._producer, self._connection = producer, connection

    def __getattr__(self, name):
        return (lambda *_: None) if "transaction" in name else getattr(self._producer, name)

    def send_offsets_to_transaction(self, offsets, *_):
        self._producer.flush()
        self._connection.member.commit(offsets=offsets, asynchronous=False)


class FaultyConnection(Connection):
    def __init__(self, fault, kafka, registry):
        super().__init__(kafka, registry)
        self._fault, self._calls = fault, Counter()
        self._blocks = fault.startswith(("hang", "late", "deaf"))

    def consumer(self, defaults, fixed, *kind):
        self.member = super().consumer(defaults, fixed, *kind)  # the group's member is the last one made
        is_member = "auto.offset.reset" not in fixed
        return Blocking(self.member, self._fault, self._calls) if self._blocks and is_member else self.member

    def producer(self, defaults, fixed, *kind):
        if self._blocks:
            return Blocking(super().producer(defaults, fixed, *kind), self._fault, self._calls)
        if "no-transactions" not in self._fault:
            return Sabotaged(super().producer(defaults, fixed, *kind), self._fault, self._calls)
        plain = {key: value for key, value in fixed.items() if key != "transactional.id"}
        producer = WithoutTransactions(super().producer({"enable.idempotence": True}, plain, *kind), self)
        further = self._fault.removeprefix("no-transactions").removeprefix("+")
        return Sabotaged(producer, further, self._calls) if further else producer


def command(fault, contract, group, bootstrap, registry_url, *more):
    return [sys.executable, "-m", __spec__.name, fault, str(contract), group, bootstrap, registry_url, *more]


def main(fault, contract, group, bootstrap, registry_url, *more):
    properties = dict(pair.split("=", 1) for pair in more if "=" in pair)
    connection = FaultyConnection(fault, {"bootstrap.servers": bootstrap, **properties}, {"url": registry_url})
    settings = Settings(group=group, until_end="--follow" not in more)
    fleet = GateRunner(
        [load_contract(Path(contract))], connection, settings, make_logger(sys.stderr, str, as_json=True)
    )
    signal.signal(signal.SIGTERM, lambda *_: fleet.stop.set())
    with serving(probes_app(fleet.metrics.registry, fleet.probes), "127.0.0.1", int(os.environ.get("PORT", 0))):
        try:
            fleet.run()
        except EnvironmentFailure as failure:
            sys.stderr.write(f"{failure}\n")
            sys.exit(3)


if __name__ == "__main__":
    main(*sys.argv[1:])
