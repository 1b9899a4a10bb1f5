"""Signs people in at an OpenID provider, through Authlib: the code flow with PKCE, a state and a nonce."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, NoReturn
from urllib.parse import quote, urlencode

from authlib.integrations.flask_client import FlaskIntegration, FlaskOAuth2App
from flask import Flask, abort, redirect, request, session
from requests import RequestException
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from gatekeeper.console.access.addresses import host_and_port, is_private_url, origin_of, own_page
from gatekeeper.console.access.claims import Claims, groups_in, name_in, vouched_name
from gatekeeper.console.access.doors import Door
from gatekeeper.console.access.refusals import CALLBACK, SIGN_IN, is_background_fetch, refuse
from gatekeeper.console.access.sessions import Identity, Sessions
from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.monitoring.logs import Logger
from gatekeeper.wording import label

MOST_AT_ONCE = 6
"""A provider that hangs must leave threads for those who are signed in already."""
_NAME = "provider"
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")


class OpenIdDoor(Door):
    via = "OpenID Connect"
    verified = True

    def __init__(self, settings: SignInSettings, sessions: Sessions, log: Logger, timeout_s: float) -> None:
        self._settings = settings
        self._sessions = sessions
        self._log = log
        self._timeout_s = timeout_s
        self._issuer = (settings.oidc_issuer or "").rstrip("/")
        self._public_url = (settings.public_url or "").rstrip("/")
        self._slots = threading.BoundedSemaphore(MOST_AT_ONCE)

    def add_routes(self, app: Flask) -> None:
        app.add_url_rule(SIGN_IN, "sign_in", self._sign_in)
        app.add_url_rule(CALLBACK, "callback", self._callback)

    def identify(self) -> Identity | None:
        return self._sessions.identity()

    def meet_stranger(self) -> None:
        if request.method == "POST":
            _ask_to_sign_in(_referring_page() or "/", "Nothing was done. Sign in, and then send the form again.")
        page = quote(request.path) + (f"?{quote(request.query_string, '%&=+')}" if request.query_string else "")
        # The pages' policy lets no form lead to another site, not even by a redirect, and a search is a form.
        if is_background_fetch() or (request.query_string and _referring_page()):
            _ask_to_sign_in(page)
        abort(redirect(_sign_in_url(page)))

    def _sign_in(self) -> Response:
        page = own_page(request.args.get("next", "/"))
        if is_background_fetch():
            _ask_to_sign_in(page)
        # The state's cookie must be set under the name that the provider sends the browser back to. A proxy may
        # hide that name, so one redirect has to do.
        public = origin_of(self._public_url)
        if public and public[1] != host_and_port(request.host)[0] and "moved" not in request.args:
            return redirect(f"{self._public_url}{_sign_in_url(page)}&moved=1")
        callback = f"{self._public_url or request.host_url.rstrip('/')}{CALLBACK}"
        # The provider still knows someone who signed out here, and would let the next person in as them.
        prompt = {"prompt": "login"} if session.get("signed_out") else {}
        with self._provider(page) as client:
            attempt = client.create_authorization_url(callback, **prompt)
            target = attempt.pop("url")
            client.save_authorize_data(redirect_uri=callback, page=page, **attempt)
        return redirect(target)

    def _callback(self) -> Response:
        if is_background_fetch():
            _ask_to_sign_in("/")
        attempt = FlaskIntegration(_NAME).get_state_data(session, request.args.get("state"))
        # Some providers leave the state out of a refusal.
        page = attempt["page"] if attempt else "/"
        if error := request.args.get("error"):
            detail = request.args.get("error_description", "")
            self._log.warning("sign_in_refused", error=label(error), detail=label(detail))
            text = (
                "You cancelled, or your account may not use this console. The console's log has the provider's words."
            )
            refuse(HTTPStatus.FORBIDDEN, "The provider did not sign you in", text, ("Try again", _sign_in_url(page)))
        if not attempt:
            text = "It was begun in another browser, or too long ago, or it is over. The console also needs cookies."
            refuse(HTTPStatus.BAD_REQUEST, "This sign-in cannot be finished", text, ("Sign in again", SIGN_IN))
        with self._provider(page) as client:
            identity = self._identity(client, client.authorize_access_token())
        self._sessions.begin(identity)
        session.pop("signed_out", None)
        self._log.info("signed_in", name=identity.name, subject=label(identity.subject, 512), role=identity.role.value)
        return redirect(page, HTTPStatus.SEE_OTHER)

    def _identity(self, client: FlaskOAuth2App, token: dict[str, Any]) -> Identity:
        # Authlib puts the ID token's checked claims under `userinfo`. Without a token, that key is whatever was sent.
        if not token.get("id_token") or not token["userinfo"]["sub"]:
            raise ValueError("the provider sent no ID token with a subject")
        settings = self._settings
        sources: list[Claims] = [token["userinfo"]]
        has_roles = bool(settings.operators or settings.viewers)
        lacks_role = has_roles and groups_in(sources, settings.role_claim) is None
        lacks_name = vouched_name(sources, settings.name_claim) is None
        if (lacks_role or lacks_name) and client.server_metadata.get("userinfo_endpoint"):
            try:
                sources.append(client.userinfo(token=token))
            except RequestException as error:
                if lacks_role:
                    raise
                self._log.warning("userinfo_failed", error=str(error))
        groups = groups_in(sources, settings.role_claim)
        if has_roles and groups is None:
            sent = label(" ".join(sorted({name for claims in sources for name in claims})), 1024)
            self._log.warning("role_claim_missing", role_claim=settings.role_claim, claims=sent)
        subject = f"{self._issuer}#{sources[0]['sub']}"
        return Identity(name_in(sources, settings.name_claim), subject, settings.role_of(groups or ()))

    @contextmanager
    def _provider(self, page: str) -> Iterator[FlaskOAuth2App]:
        """Turns whatever goes wrong in the block into a plain page, and a line in the log."""
        again = ("Try again", _sign_in_url(page))
        if not self._slots.acquire(blocking=False):
            text = "Several sign-ins are waiting for the provider."
            refuse(HTTPStatus.SERVICE_UNAVAILABLE, "The sign-in provider is slow", text, again)
        try:
            yield self._discover()
        except HTTPException:
            raise
        except Exception as error:  # noqa: BLE001 - Authlib meets a malformed answer with any of Python's own errors
            self._log.warning(
                "sign_in_failed", issuer=self._issuer, error=label(f"{type(error).__name__}: {error}", 1024)
            )
            if isinstance(error, RequestException):
                title, text = "The sign-in provider does not answer", "It is down, or --oidc-issuer is wrong."
            else:
                title = "The provider's answer was not accepted"
                text = "If this happens again, the issuer, the client's id or secret, or this machine's clock is wrong."
            refuse(HTTPStatus.BAD_GATEWAY, title, f"{text} The console's log has the cause.", again)
        finally:
            self._slots.release()

    def _discover(self) -> FlaskOAuth2App:
        """Sign-ins are rare, so nothing is kept: new keys work at once, and no browser is sent to a dead provider."""
        scopes = dict.fromkeys(["openid", "profile", "email", *self._settings.oidc_scopes])
        client = FlaskOAuth2App(
            FlaskIntegration(_NAME),
            _NAME,
            client_id=self._settings.oidc_client_id,
            client_secret=self._settings.oidc_client_secret,
            server_metadata_url=f"{self._issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(scopes),
                "code_challenge_method": "S256",
                "default_timeout": self._timeout_s,
            },
        )
        metadata = client.load_server_metadata()
        for endpoint in _ENDPOINTS:
            if metadata.get(endpoint) and not is_private_url(metadata[endpoint]):
                raise ValueError(f"the provider's {endpoint} is not https")
        methods = metadata.get("token_endpoint_auth_methods_supported") or ()
        if client.client_secret and "client_secret_post" in methods and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        return client


def _sign_in_url(page: str) -> str:
    return f"{SIGN_IN}?{urlencode({'next': own_page(page)})}"


def _ask_to_sign_in(page: str, text: str = "Your session has ended, or you have not signed in.") -> NoReturn:
    refuse(HTTPStatus.UNAUTHORIZED, "Sign in to go on", text, ("Sign in", _sign_in_url(page)))


def _referring_page() -> str | None:
    """The page of this console that led to the request, if one did."""
    host, slash, page = (request.referrer or "").partition("://")[2].partition("/")
    is_own = host == request.host or request.headers.get("Sec-Fetch-Site") == "same-origin"
    return own_page(slash + page) if is_own else None
