"""`/metrics`, `/healthz` and `/readyz` over HTTP."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from gatekeeper.errors import EnvironmentFailure

Probe = Callable[[], list[str]]
"""Gives what is wrong; nothing means all is well."""


class _Server(ThreadingHTTPServer):
    def server_bind(self) -> None:
        # The base class looks up its own host name here, which takes seconds where DNS is slow.
        TCPServer.server_bind(self)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is not worth a traceback in a JSON log."""


class _Server6(_Server):
    address_family = socket.AF_INET6


@contextmanager
def serving(host: str, port: int, registry: CollectorRegistry, probes: dict[str, Probe]) -> Iterator[int]:
    """Serve for the length of the block. Yields the port, which the system picks where it is 0."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            status, kind, body = 404, "text/plain; charset=utf-8", b"try /metrics, /healthz or /readyz\n"
            if path == "/metrics":
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                status, body = 200, encode(registry)
            elif path in probes:
                problems = probes[path]()
                status, body = 503 if problems else 200, "".join(f"{line}\n" for line in problems or ["ok"]).encode()
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Probes come every few seconds and would drown the log."""

    try:
        server = (_Server6 if ":" in host else _Server)((host, port), Handler)
    except OSError as error:
        raise EnvironmentFailure(
            f"cannot listen on {host}:{port}: {error.strerror}", "choose another with --listen"
        ) from None
    threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()
