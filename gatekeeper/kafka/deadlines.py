"""A deadline on every call into Kafka's clients, kept by another thread because a client may ignore its own timeout.

A thread that is blocked in C cannot be interrupted. So it is left behind with its clients, and may do nothing more if
it ever wakes.
"""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from gatekeeper.errors import Outage
from gatekeeper.kafka.connection import Connection

_Result = TypeVar("_Result")


class Abandoned(BaseException):
    """Unwinds the thread that was left behind. Not an Exception, so that nothing on its way handles it."""


@dataclass(eq=False)
class Call:
    name: str
    holds_partitions: bool = False
    """It blocks a member of the group, which can then not be told to leave."""
    waited_s: float = 0.0


class WatchedConnection(Connection):
    """The clients of one gate. The gate's thread uses them, and another calls `overdue` and `abandon`."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.kafka, connection.registry)
        self._plain = connection.fresh()
        self._clients: set[_WatchedClient] = set()
        self._calls: set[Call] = set()
        self._abandoned = False

    @property
    def deadline_s(self) -> float:
        """Well past the timeout that any call is given."""
        return 2 * self.timeout_s + 2

    def consumer(
        self, defaults: Mapping[str, Any], fixed: Mapping[str, Any], kind: type[Consumer] = Consumer
    ) -> Consumer:
        return cast(Consumer, self._watch(partial(self._plain.consumer, defaults, fixed, kind), is_consumer=True))

    def producer(
        self, defaults: Mapping[str, Any], fixed: Mapping[str, Any], kind: type[Producer] = Producer
    ) -> Producer:
        return cast(Producer, self._watch(partial(self._plain.producer, defaults, fixed, kind)))

    def new_admin(self) -> AdminClient:
        return cast(AdminClient, self._watch(self._plain.new_admin))

    def fresh(self) -> Connection:
        """For another thread, whose clients are not the gate's."""
        return self._plain.fresh()

    def outage(self, doing: str, error: KafkaError | None = None) -> Outage:
        self.last_error = self._plain.last_error
        return super().outage(doing, error)

    def discard(self, client: object) -> None:
        """Destroying a client waits for its threads, so that is a call too."""
        if isinstance(client, _WatchedClient) and client in self._clients:
            self._clients.remove(client)
            self.timed(Call("destroy"), client.release)

    def close(self) -> None:
        """On the gate's thread, so that no other is left to destroy a client when it drops the last reference."""
        while self._clients:
            self._clients.pop().release()

    def timed(self, call: Call, function: Callable[..., _Result], *arguments: Any, **keywords: Any) -> _Result:
        if self._abandoned:
            raise Abandoned
        self._calls.add(call)
        try:
            return function(*arguments, **keywords)
        finally:
            self._calls.remove(call)
            if self._abandoned:
                raise Abandoned

    def overdue(self, elapsed_s: float) -> Call | None:
        """A call that is past the deadline, now that so much more time has passed."""
        for call in self._calls.copy():
            call.waited_s += elapsed_s
            if call.waited_s > self.deadline_s:
                return call
        return None

    def is_blocked_in(self, call: Call) -> bool:
        return call in self._calls

    def abandon(self) -> None:
        """The consumers are closed, since a member that stayed would keep its partitions from its successor."""
        self._abandoned = True
        for client in self._clients.copy():
            if client.is_consumer:
                threading.Thread(target=_close, args=(client.wrapped,), name="closing", daemon=True).start()

    def _watch(self, make: Callable[[], object], *, is_consumer: bool = False) -> "_WatchedClient":
        # Slow credentials are an outage, and must not count as a client that stalls.
        self.await_sign_in()
        client = _WatchedClient(self.timed(Call("create"), make), self, is_consumer=is_consumer)
        self._clients.add(client)
        return client


class _WatchedClient:
    """Stands in for a client, or for a future that one has returned."""

    def __init__(self, wrapped: Any, connection: WatchedConnection, *, is_consumer: bool = False) -> None:
        self.wrapped = wrapped
        self.is_consumer = is_consumer
        self._connection = connection
        self._is_member = False

    def __getattr__(self, name: str) -> Any:
        # `produce` only queues, and is called for every record.
        return self.wrapped.produce if name == "produce" else partial(self._call, name)

    def release(self) -> None:
        self.wrapped = None

    def _call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        self._is_member = (self._is_member or name == "subscribe") and name != "close"
        call = Call(name, self._is_member)
        result = self._connection.timed(call, getattr(self.wrapped, name), *arguments, **keywords)
        if isinstance(result, dict):
            return {key: self._watched(value) for key, value in result.items()}
        return self._watched(result)

    def _watched(self, value: object) -> object:
        return _WatchedClient(value, self._connection) if isinstance(value, Future) else value


def _close(consumer: Consumer | None) -> None:
    """The client makes this wait for a call that another thread is in."""
    with suppress(KafkaException, RuntimeError):
        if consumer is not None:
            consumer.close()
