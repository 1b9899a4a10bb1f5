"""A few readers that all of a console's contracts share."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gatekeeper.console.watching.memory import return_memory
from gatekeeper.errors import EnvironmentFailure, Outage
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.entries import open_reader

_WAIT_S = 10.0
_TINY_FETCHES = {
    "max.partition.fetch.bytes": "65536",
    "queued.max.messages.kbytes": "256",
    "queued.min.messages": "2000",
}
"""Quarantined records unpack to many times their size, and most reads here want only a few of them."""
_RETURN_MEMORY_AFTER_S = 0.02
"""A shorter loan has fetched too little to matter."""


class ReaderPool:
    """Readers are made as they are needed, up to `size`."""

    def __init__(self, connection: Connection, size: int) -> None:
        self._connection = Connection({**_TINY_FETCHES, **connection.kafka}, connection.registry)
        self._free = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[LogReader] = []
        self._is_closed = False

    @contextmanager
    def borrow(self, group: str) -> Iterator[LogReader]:
        if not self._free.acquire(timeout=_WAIT_S):
            raise Outage("kafka", "all of the console's readers are busy", "try again in a moment")
        try:
            with self._lock:
                idle = self._idle
                reader = idle.pop() if idle else None
            reader = reader or open_reader(self._connection, group)
            reader.group, reader.is_shared, is_sound = group, True, True
            lent_at = time.monotonic()
            try:
                yield reader
            except EnvironmentFailure as failure:
                # Each of its dead links would cost a timeout of its own. A missing ACL or topic breaks no link.
                is_sound = not isinstance(failure, Outage)
                raise
            finally:
                self._give_back(reader, idle if is_sound else None)
                if time.monotonic() - lent_at > _RETURN_MEMORY_AFTER_S:
                    return_memory()
        finally:
            self._free.release()

    def reconnect(self) -> None:
        """Give up every reader, those that are out as they come back."""
        with self._lock:
            stale, self._idle = self._idle, []
        while stale:
            stale.pop().close_with_connection()

    def close(self) -> None:
        self._is_closed = True
        self.reconnect()

    def _give_back(self, reader: LogReader, home: list[LogReader] | None) -> None:
        with self._lock:
            if home is self._idle and not self._is_closed:
                self._idle.append(reader)
                return
        reader.close_with_connection()
