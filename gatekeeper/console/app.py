"""The console's web app: its routes, the headers of every answer, and the pages for what goes wrong."""

from collections.abc import Mapping
from http import HTTPStatus

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from gatekeeper.console.access.guard import Access
from gatekeeper.console.commands import Invocation
from gatekeeper.console.evidence.cache import EvidenceCache
from gatekeeper.console.jobs.desk import JobDesk
from gatekeeper.console.jobs.routes import action_routes
from gatekeeper.console.pages.history import history_routes
from gatekeeper.console.pages.incidents import incident_routes
from gatekeeper.console.pages.looking import sentence
from gatekeeper.console.pages.records import record_routes
from gatekeeper.console.rendering import policy
from gatekeeper.console.responses import message
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.errors import GatekeeperError, UnusableInput
from gatekeeper.monitoring.logs import Logger

RELOADING = "RELOADING"
"""In an app's config: the names of the contracts whose pages have to wait for the next app."""
_HEADERS = {
    "Content-Security-Policy": policy(served=True),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def console_app(
    watches: Mapping[str, ContractWatch],
    access: Access,
    evidence: EvidenceCache,
    desk: JobDesk | None,
    invocation: Invocation,
    log: Logger,
) -> Flask:
    """`watches` are by contract name. Without a `desk` the console only reads."""
    app = Flask(__name__, static_folder=None)
    app.url_map.strict_slashes = False
    app.config["INVOCATION"] = invocation
    access.install(app)
    app.context_processor(lambda: {"actions": desk is not None})
    for routes in (incident_routes(watches, evidence, desk), record_routes(watches), history_routes(watches)):
        app.register_blueprint(routes)
    if desk:
        app.register_blueprint(action_routes(desk, watches))

    @app.before_request
    def wait_for_new_contracts() -> Response | None:
        if (request.view_args or {}).get("name") not in app.config.get(RELOADING, ()):
            return None
        text = "It has changed, and the console is loading it. Nothing was done: try again in a moment."
        return message(HTTPStatus.SERVICE_UNAVAILABLE, "Loading the contract", text)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(Exception)
    def explain(error: Exception) -> Response:
        watch = watches.get((request.view_args or {}).get("name", ""))
        if isinstance(error, HTTPException):
            return _refusal(error)
        if not isinstance(error, GatekeeperError):
            log.error("page_failed", path=request.path, exc_info=error)
            text = "This is a fault in the console. Its log has the details."
            return message(HTTPStatus.INTERNAL_SERVER_ERROR, "The page could not be made", text)
        text = " ".join(map(sentence, filter(None, (error.plain, error.hint))))
        if isinstance(error, UnusableInput):
            return message(HTTPStatus.BAD_REQUEST, "That cannot be done as asked", text, watch=watch)
        log.warning("page_unavailable", path=request.path, error=error.message)
        return message(HTTPStatus.SERVICE_UNAVAILABLE, "This cannot be shown just now", text, watch=watch)

    return app


def _refusal(error: HTTPException) -> Response:
    if isinstance(error.response, Response):
        return error.response
    if error.code == HTTPStatus.NOT_FOUND:
        return message(HTTPStatus.NOT_FOUND, "No such page", "The console has no page at this address.")
    response = message(error.code or HTTPStatus.BAD_REQUEST, error.name, error.description or "")
    response.headers.update({name: value for name, value in error.get_headers() if name != "Content-Type"})
    return response
