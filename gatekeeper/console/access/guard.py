"""Decides, before any page is drawn, who is asking and whether the request may go on."""

from collections.abc import Callable, Collection
from dataclasses import replace
from http import HTTPStatus
from typing import TYPE_CHECKING

from flask import Flask, redirect, request, session
from werkzeug import Response

from gatekeeper.clock import SYSTEM_CLOCK, Clock
from gatekeeper.console.access.addresses import is_loopback, names_this_server, origin_of
from gatekeeper.console.access.doors import Door
from gatekeeper.console.access.link import HOW_TO_SIGN_IN, LinkDoor, is_local_request
from gatekeeper.console.access.proxy import ProxyDoor
from gatekeeper.console.access.refusals import HEALTHY, SIGN_IN, SIGN_OUT, notice, refuse
from gatekeeper.console.access.sessions import Identity, Sessions
from gatekeeper.console.access.settings import AccessRole, SignInSettings
from gatekeeper.console.access.visitor import NOBODY, Visitor, admit, current_visitor, require_operator, why_not_act
from gatekeeper.errors import UnusableInput, needing_extra
from gatekeeper.monitoring.logs import Logger

if TYPE_CHECKING:
    from gatekeeper.console.access.forms import FormCheck

_READ_ONLY = "Records are released and dismissed on the command line, or in a console that was started with --actions."
_HOW_TO_SET_UP = "set up sign-in with --oidc-issuer or --trusted-proxy"


class Access:
    def __init__(
        self,
        host: str,
        host_names: Collection[str],
        settings: SignInSettings,
        *,
        actions: bool,
        approval: bool,
        log: Logger,
        announce: Callable[[str], None] | None = None,
        clock: Clock = SYSTEM_CLOCK,
        provider_timeout_s: float = 5.0,
    ) -> None:
        """`host` is where the console listens. `announce` shows each new one-time link, which otherwise is logged."""
        settings.check()
        public = origin_of(settings.public_url or "")
        names = [host, *host_names, *([public[1]] if public else ())]
        outside = next((name for name in names if not is_loopback(name)), None)
        if actions:
            _check_actions(settings, outside, approval)
        self._settings = settings
        self._actions = actions
        self._loopback_alone = outside is None
        self._host_names = {name.lower() for name in ("localhost", *names)}
        self._sessions = Sessions(settings, clock)
        self._forms: FormCheck | None = None
        self._door: Door | None = None
        if actions or settings.oidc_issuer:
            with needing_extra("console", "--actions" if actions else "--oidc-issuer"):
                from gatekeeper.console.access import forms
            self._forms = forms.FormCheck(settings)
        if settings.oidc_issuer:
            with needing_extra("console", "--oidc-issuer"):
                from gatekeeper.console.access.openid import OpenIdDoor
            self._door = OpenIdDoor(settings, self._sessions, log, provider_timeout_s)
        elif settings.trusted_proxies:
            self._door = ProxyDoor(settings, self._sessions if actions else None)
        elif actions:
            self._door = LinkDoor(self._sessions, announce or (lambda link: log.info("new_link", link=link)))
        self._signs_out = self._door is not None and not settings.trusted_proxies

    @property
    def warning(self) -> str | None:
        if self._loopback_alone:
            return None
        if not self._settings.signs_in:
            return "The console has no login: whoever can reach this address can read its records."
        if self._settings.is_https or is_loopback((origin_of(self._settings.public_url or "") or ("", ""))[1]):
            return None
        return "The console has no https --public-url: sessions and records may cross the network unencrypted."

    def link(self, base_url: str, page: str = "/") -> str:
        """What to print at the start: the one-time link that leads to `page`, or that page's plain address."""
        base_url = (self._settings.public_url or base_url).rstrip("/")
        return self._door.link(base_url, page) if isinstance(self._door, LinkDoor) else f"{base_url}{page}"

    def install(self, app: Flask) -> None:
        """Call it before anything else is added that runs ahead of a request."""
        app.before_request(self._guard)
        app.context_processor(
            lambda: {"visitor": current_visitor(), "csrf_token": self._csrf_token, "why_not_act": why_not_act()}
        )
        app.add_url_rule(HEALTHY, "healthy", lambda: Response("ok\n", mimetype="text/plain"))
        if self._forms:
            self._sessions.install(app)
        if self._door:
            self._door.add_routes(app)
        if self._signs_out:
            app.add_url_rule(SIGN_OUT, "sign_out", self._sign_out, methods=["GET", "POST"])

    def _guard(self) -> Response | None:
        signing_out = self._signs_out and request.path == SIGN_OUT
        methods = ("GET", "HEAD", "POST") if self._actions or signing_out else ("GET", "HEAD")
        if request.method not in methods:
            return self._wrong_method(methods)
        if request.path == HEALTHY and request.method != "POST":
            return None
        if not names_this_server(request.headers.get("Host", ""), self._host_names):
            text = "Use localhost or an IP address, or start the console with --allow-host NAME."
            refuse(HTTPStatus.MISDIRECTED_REQUEST, "Unknown host name", text)
        forms = self._forms if request.method == "POST" else None
        if forms:
            forms.require_own_site()
        identity = self._door.identify() if self._door else None
        admit(self._visitor(identity), self._why_not_act(identity))
        if signing_out:
            if forms and identity:
                forms.require_token()
            return None
        if request.endpoint in ("sign_in", "callback"):
            return None
        self._require_reader(identity)
        if forms:
            # Every form but that of signing out acts, so a route that forgets to ask is still closed.
            require_operator()
            forms.require_token()
        return None

    def _wrong_method(self, methods: Collection[str]) -> Response:
        words = (
            ("No such method", "Use the console's forms.")
            if self._actions
            else ("The console is read-only", _READ_ONLY)
        )
        response = notice(HTTPStatus.METHOD_NOT_ALLOWED, *words)
        response.allow.update(methods)
        return response

    def _require_reader(self, identity: Identity | None) -> None:
        if identity is None and self._door:
            self._door.meet_stranger()
        if identity and identity.role is AccessRole.OUTSIDER:
            text = (
                f"You are signed in as {identity.name}, who is neither a viewer nor an operator here."
                " Ask whoever runs the console for access, and then sign in again."
            )
            refuse(HTTPStatus.FORBIDDEN, "You may not read this console", text)

    def _visitor(self, identity: Identity | None) -> Visitor:
        if identity is None or self._door is None:
            is_open = self._loopback_alone and not self._settings.signs_in and is_local_request()
            return replace(NOBODY, may_search=is_open)
        return Visitor(
            identity.name,
            identity.subject,
            self._door.verified,
            self._door.via,
            may_search=identity.role is not AccessRole.OUTSIDER,
            may_act=self._actions and identity.role is AccessRole.OPERATOR,
        )

    def _why_not_act(self, identity: Identity | None) -> str:
        if not self._actions:
            return f"This console is read-only. {_READ_ONLY}"
        if identity is None:
            return "You are not signed in." if self._settings.signs_in else f"You are not signed in. {HOW_TO_SIGN_IN}"
        return (
            f"You are signed in as {identity.name}, a viewer. Ask an operator to do it, or ask whoever runs the console"
            " to make you one, and then sign in again."
        )

    def _csrf_token(self) -> str:
        """Someone who is not signed in can send no form, and so is given no cookie."""
        return self._forms.token() if self._forms and current_visitor().name else ""

    def _sign_out(self) -> Response:
        if request.method == "POST":
            self._sessions.end()
            session["signed_out"] = True
            return redirect(SIGN_OUT, HTTPStatus.SEE_OTHER)
        if name := current_visitor().name:
            text = f"You are {name}. The button at the top of each page signs you out."
            return notice(HTTPStatus.OK, "You are signed in", text, ("Go to the console", "/"))
        if self._settings.signs_in:
            text = "Your session in this console has ended. The one at your sign-in provider has not."
            return notice(HTTPStatus.OK, "You are signed out", text, ("Sign in", SIGN_IN))
        return notice(HTTPStatus.OK, "You are signed out", HOW_TO_SIGN_IN, ("Go on reading", "/"))


def _check_actions(settings: SignInSettings, outside_name: str | None, approval: bool) -> None:
    if settings.signs_in:
        if not settings.operators:
            raise UnusableInput("--actions with sign-in needs --operators", "name the group whose members may act")
    elif outside_name is not None:
        problem = f"--actions needs sign-in, since others may reach the console at {outside_name}"
        raise UnusableInput(problem, f"{_HOW_TO_SET_UP}, or serve on loopback alone")
    elif approval:
        problem = "--approve-over needs two verified identities, and a one-time link verifies nobody"
        raise UnusableInput(problem, _HOW_TO_SET_UP)
