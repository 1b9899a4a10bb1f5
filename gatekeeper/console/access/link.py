"""The one-time link, which makes an operator of whoever can read the terminal of a console on loopback."""

import secrets
import threading
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import urlencode

from flask import Flask, redirect, request
from werkzeug import Response

from gatekeeper.console.access.addresses import host_and_port, is_loopback, own_page
from gatekeeper.console.access.doors import Door
from gatekeeper.console.access.refusals import SIGN_IN, is_background_fetch, notice
from gatekeeper.console.access.sessions import Identity, Sessions
from gatekeeper.console.access.settings import AccessRole
from gatekeeper.state.decisions import local_actor

HOW_TO_SIGN_IN = "To act, open the newest one-time link in the terminal where the console runs."


def is_local_request() -> bool:
    """A proxy or a tunnel on this machine can bring others to a loopback listener, under another address."""
    return is_loopback(request.remote_addr or "") and is_loopback(host_and_port(request.headers.get("Host", ""))[0])


class LinkDoor(Door):
    via = "one-time link"
    verified = False

    def __init__(self, sessions: Sessions, announce: Callable[[str], None]) -> None:
        self._sessions = sessions
        self._announce = announce
        self._lock = threading.Lock()
        self._token = secrets.token_urlsafe(32)
        self._base_url = ""

    def link(self, base_url: str, page: str = "/") -> str:
        self._base_url = base_url
        return f"{base_url}{SIGN_IN}?{urlencode({'token': self._token} | ({'next': page} if page != '/' else {}))}"

    def add_routes(self, app: Flask) -> None:
        app.add_url_rule(SIGN_IN, "sign_in", self._sign_in)

    def identify(self) -> Identity | None:
        return self._sessions.identity() if is_local_request() else None

    def meet_stranger(self) -> None:
        """Reading needs no link."""

    def _sign_in(self) -> Response:
        token, page = request.args.get("token"), own_page(request.args.get("next", "/"))
        # A preview of the link must not use it up.
        previewed = request.method == "HEAD" or "Sec-Purpose" in request.headers or is_background_fetch()
        if not token or previewed or not is_local_request():
            return notice(HTTPStatus.FORBIDDEN, "Sign in by the link", HOW_TO_SIGN_IN, ("Go on reading", page))
        if not self._spend(token):
            still = "This browser is still signed in." if self.identify() else HOW_TO_SIGN_IN
            text = f"A link works once, and only until the console stops. It prints a new one after each use. {still}"
            return notice(HTTPStatus.FORBIDDEN, "This link no longer works", text, ("Go to the console", page))
        name = local_actor().name
        self._sessions.begin(Identity(name, f"local:{name}", AccessRole.OPERATOR))
        return redirect(page, HTTPStatus.SEE_OTHER)

    def _spend(self, token: str) -> bool:
        with self._lock:
            if not secrets.compare_digest(token.encode(errors="replace"), self._token.encode()):
                return False
            self._token = secrets.token_urlsafe(32)
            self._announce(self.link(self._base_url))
            return True
