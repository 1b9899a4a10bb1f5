"""The pages over HTTP: live, read-only, and only for requests that name this server."""

import ipaddress
import socket
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import unquote, urlsplit

from gatekeeper.console import rendering
from gatekeeper.console.watch import SummarySnapshot, SummaryWatch
from gatekeeper.errors import EnvironmentFailure

_PATIENCE_S = 1.5
"""How long a request waits for fresh counts before it settles for the last ones."""
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": f"{rendering.POLICY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Allow": "GET, HEAD",
}
Answer = tuple[HTTPStatus, str]


class _Server(ThreadingHTTPServer):
    def __init__(self, address: tuple[str, int], watches: Mapping[str, SummaryWatch], allowed: Collection[str]) -> None:
        self.watches = watches
        self.allowed = allowed
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        # The base class looks up its own host name here, which takes seconds where DNS is slow.
        TCPServer.server_bind(self)


class _Server6(_Server):
    address_family = socket.AF_INET6


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        hosts = self.headers.get_all("Host") or []
        if len(hosts) == 1 and names_this_server(hosts[0], self.server.allowed):
            self._send(*answer(self.path, self.server.watches))
        else:
            text = "Use localhost or an IP address, or start the console with --allow-host NAME."
            self._send(HTTPStatus.MISDIRECTED_REQUEST, rendering.message_page("Unknown host name", text))

    def do_POST(self) -> None:
        text = "Records are released and dismissed on the command line."
        self._send(HTTPStatus.METHOD_NOT_ALLOWED, rendering.message_page("The console is read-only", text))

    do_HEAD = do_GET
    do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_POST

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def version_string(self) -> str:
        return "gatekeeper"

    def log_message(self, format: str, *args: Any) -> None:
        """Pages reload by themselves and would fill the terminal."""

    def _send(self, status: HTTPStatus, page: str) -> None:
        body = page.encode(errors="replace")
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)


@contextmanager
def serving(host: str, port: int, watches: Mapping[str, SummaryWatch], names: Collection[str] = ()) -> Iterator[int]:
    """Serve for the length of the block. Yields the port. `names` are further host names that requests may use."""
    allowed = {name.lower() for name in ("localhost", host, *names)}
    try:
        server = (_Server6 if ":" in host else _Server)((host, port), watches, allowed)
    except OSError as error:
        problem = f"cannot listen on {host}:{port}: {error.strerror}"
        raise EnvironmentFailure(problem, "choose another with --listen") from None
    threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()


def names_this_server(header: str, allowed: Collection[str]) -> bool:
    """A web page elsewhere can point its own name at loopback and then read the answers. It cannot use an address."""
    try:
        name = urlsplit(f"//{header}").hostname or ""
        return not set(header) & set("@/?#\\") and (name in allowed or ipaddress.ip_address(name) is not None)
    except ValueError:
        return False


def answer(path: str, watches: Mapping[str, SummaryWatch], patience_s: float = _PATIENCE_S) -> Answer:
    name, _, slug = unquote(path.partition("?")[0]).strip("/").partition("/")
    if not name and len(watches) > 1:
        return HTTPStatus.OK, _index(watches, patience_s)
    watch = watches.get(name or next(iter(watches)))
    if watch is None:
        return HTTPStatus.NOT_FOUND, rendering.message_page("No such page", "The console has no contract of that name.")
    snapshot, busy = watch.snapshot(patience_s)
    summary, notice = snapshot.summary, _notice(snapshot, busy)
    if summary is None:
        title = "The quarantine cannot be read" if snapshot.failure else "Reading the quarantine"
        return HTTPStatus.SERVICE_UNAVAILABLE, rendering.message_page(title, notice or "", reload=True)
    if not slug:
        return HTTPStatus.OK, rendering.overview_page(summary, snapshot.as_of_ms, notice)
    problem = summary.find(slug)
    if problem is None:
        text = "The quarantine holds no such incident. Its records may have expired."
        return HTTPStatus.NOT_FOUND, rendering.message_page("No such incident", text)
    evidence = watch.evidence(summary, problem)
    return HTTPStatus.OK, rendering.problem_page(summary, problem, evidence, snapshot.as_of_ms, notice)


def _index(watches: Mapping[str, SummaryWatch], patience_s: float) -> str:
    for watch in watches.values():
        watch.snapshot(0)
    deadline = time.monotonic() + patience_s
    taken = {name: watch.snapshot(max(0.0, deadline - time.monotonic())) for name, watch in watches.items()}
    return rendering.index_page([(name, each.summary, _notice(each, busy)) for name, (each, busy) in taken.items()])


def _notice(snapshot: SummarySnapshot, busy: bool) -> str | None:
    if snapshot.failure:
        return f"{'These figures are old. ' if snapshot.summary else ''}The last reading failed: {snapshot.failure}."
    if busy:
        return "Newer figures are being counted." if snapshot.summary else "Its records are being counted."
    return None
