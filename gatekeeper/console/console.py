"""The console's web app: live, read-only, and only for requests that name this server."""

import ipaddress
import time
from collections.abc import Collection, Mapping
from functools import partial
from http import HTTPStatus
from urllib.parse import quote, urlsplit

from flask import Flask, Response, request

from gatekeeper.console.rendering import policy, render
from gatekeeper.console.watch import SummarySnapshot, SummaryWatch

_HEADERS = {
    "Content-Security-Policy": policy(served=True),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Allow": "GET, HEAD",
}


def console_app(watches: Mapping[str, SummaryWatch], host_names: Collection[str] = (), timeout_s: float = 1.5) -> Flask:
    """`watches` are by contract name. Requests may use `host_names`, besides localhost and any IP address.

    A request waits `timeout_s` for fresh counts, and then shows the last ones.
    """
    allowed = {name.lower() for name in ("localhost", *host_names)}
    app = Flask(__name__, static_folder=None)
    app.url_map.strict_slashes = False

    @app.before_request
    def refuse_other_hosts_and_writes() -> Response | None:
        if request.method not in ("GET", "HEAD"):
            text = "Records are released and dismissed on the command line."
            return _message(HTTPStatus.METHOD_NOT_ALLOWED, "The console is read-only", text)
        if not _names_this_server(request.headers.get("Host", ""), allowed):
            text = "Use localhost or an IP address, or start the console with --allow-host NAME."
            return _message(HTTPStatus.MISDIRECTED_REQUEST, "Unknown host name", text)
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def index() -> Response:
        return _index(watches, timeout_s) if len(watches) > 1 else contract(next(iter(watches)))

    @app.get("/<name>")
    @app.get("/<name>/<path:slug>")
    def contract(name: str, slug: str = "") -> Response:
        if name not in watches:
            return _message(HTTPStatus.NOT_FOUND, "No such page", "The console has no contract of that name.")
        return _contract_page(watches[name], slug.strip("/"), timeout_s)

    return app


def _names_this_server(header: str, allowed: Collection[str]) -> bool:
    """Stops DNS rebinding: another site can point its own name at loopback and read the answers, but not an address.

    A comma means that the request had two Host headers.
    """
    try:
        name = urlsplit(f"//{header}").hostname or ""
        return not set(header) & set("@/?#\\,") and (name in allowed or ipaddress.ip_address(name) is not None)
    except ValueError:
        return False


def _page(template: str, status: HTTPStatus = HTTPStatus.OK, **values: object) -> Response:
    # A record's text can hold half of a surrogate pair, which UTF-8 cannot encode.
    return Response(render(template, served=True, **values).encode(errors="replace"), status, mimetype="text/html")


def _message(status: HTTPStatus, title: str, text: str | None, reload_s: int | None = None) -> Response:
    return _page("message", status, title=title, text=text or "", reload_s=reload_s)


def _contract_page(watch: SummaryWatch, slug: str, timeout_s: float) -> Response:
    snapshot, busy = watch.snapshot(timeout_s)
    summary, notice = snapshot.summary, _notice(snapshot, busy)
    if summary is None:
        title = "The quarantine cannot be read" if snapshot.failure else "Reading the quarantine"
        return _message(HTTPStatus.SERVICE_UNAVAILABLE, title, notice, reload_s=2)
    links = {problem.slug: f"/{quote(summary.contract.name)}/{problem.slug}" for problem in summary.problems}
    page = partial(_page, summary=summary, links=links, as_of_ms=snapshot.as_of_ms, notice=notice)
    if not slug:
        return page("overview")
    if problem := summary.find(slug):
        return page("problem", problem=problem, evidence=watch.evidence(summary, problem))
    text = "The quarantine holds no such incident. Its records may have expired."
    return _message(HTTPStatus.NOT_FOUND, "No such incident", text)


def _index(watches: Mapping[str, SummaryWatch], timeout_s: float) -> Response:
    # All the readings are started first, so that they share the wait.
    for watch in watches.values():
        watch.snapshot(0)
    deadline = time.monotonic() + timeout_s
    taken = {name: watch.snapshot(max(0.0, deadline - time.monotonic())) for name, watch in watches.items()}
    return _page("index", rows=[(name, each.summary, _notice(each, busy)) for name, (each, busy) in taken.items()])


def _notice(snapshot: SummarySnapshot, busy: bool) -> str | None:
    if snapshot.failure:
        return f"{'These figures are old. ' if snapshot.summary else ''}The last reading failed: {snapshot.failure}."
    if busy:
        return "Newer figures are being counted." if snapshot.summary else "Its records are being counted."
    return None
