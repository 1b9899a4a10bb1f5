"""Serves a WSGI app with waitress, in the background: the gate's probes, the console, and the demo's registry."""

import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.server import BaseWSGIServer, create_server

from gatekeeper.errors import EnvironmentFailure

# With no handler, Python prints waitress's warnings about busy threads as plain text, in the middle of a JSON log.
logging.getLogger("waitress").addHandler(logging.NullHandler())


@contextmanager
def serving(
    app: WSGIApplication, host: str, port: int, *, threads: int = 4, max_body_bytes: int = 2**16
) -> Iterator[int]:
    """Serve for the length of the block. Yields the port, which the system picks where it is 0."""
    listener = _bind(host, port)
    connections: dict[int, Any] = {}
    server = create_server(
        app,
        connections,
        sockets=[listener],
        ident="gatekeeper",
        threads=threads,
        max_request_body_size=max_body_bytes,
        # Idle clients must not use up the connections and lock a probe out.
        connection_limit=1000,
        channel_timeout=10,
        cleanup_interval=5,
        # A large answer would go to a temporary file, and a container may have nowhere to write one.
        outbuf_overflow=sys.maxsize,
    )
    assert isinstance(server, BaseWSGIServer)
    stop = threading.Event()

    def serve() -> None:
        # The server's own `run` ends only on a signal, which never reaches this thread.
        while not stop.is_set():
            wasyncore.loop(timeout=1, use_poll=True, map=connections, count=1)

    thread = threading.Thread(target=serve, name="http", daemon=True)
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        stop.set()
        server.pull_trigger()
        thread.join()
        server.task_dispatcher.shutdown(timeout=1)
        wasyncore.close_all(connections)


def _bind(host: str, port: int) -> socket.socket:
    """Left to waitress, `[::]` would take no IPv4, and `localhost:0` would get a port for each of its addresses."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen()
    except OSError as error:
        listener.close()
        problem = f"cannot listen on {host}:{port}: {error.strerror}"
        raise EnvironmentFailure(problem, "choose another with --listen") from None
    return listener
