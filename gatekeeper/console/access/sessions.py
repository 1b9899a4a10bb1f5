"""Sessions in Flask's signed cookie, which end at a fixed time or when their owner signs out."""

import hmac
import json
import secrets
import threading
from dataclasses import dataclass
from typing import Any

from flask import Flask, request, session
from flask.sessions import SecureCookieSessionInterface

from gatekeeper.clock import Clock
from gatekeeper.console.access.addresses import host_and_port, origin_of
from gatekeeper.console.access.settings import AccessRole, SignInSettings

SESSION_S = 12 * 3600
_CSRF_FIELD = "csrf_token"


@dataclass(frozen=True)
class Identity:
    name: str
    subject: str
    role: AccessRole


class Sessions:
    def __init__(self, settings: SignInSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._lock = threading.Lock()
        self._ended: dict[str, float] = {}
        """The ids of signed-out sessions, each until a copy of its cookie would have expired anyway."""
        self._key = _signing_key(settings)

    def install(self, app: Flask) -> None:
        app.secret_key = self._key
        app.session_interface = _CookieForEachPort(self._settings)
        app.config.update(
            SESSION_COOKIE_HTTPONLY=True,
            SESSION_COOKIE_SAMESITE="Lax",
            SESSION_COOKIE_SECURE=self._settings.is_https,
            WTF_CSRF_FIELD_NAME=_CSRF_FIELD,
            WTF_CSRF_TIME_LIMIT=None,
        )

    def identity(self) -> Identity | None:
        stored = self._open_session()
        return Identity(stored["name"], stored["subject"], AccessRole(stored["role"])) if stored else None

    def begin(self, identity: Identity) -> None:
        """Signing in again in a second tab keeps the session, so that the first tab's forms still work."""
        stored = self._open_session()
        if not stored or stored["subject"] != identity.subject:
            self.end()
            stored = {"id": secrets.token_urlsafe(16), "until_s": self._clock.epoch_s() + SESSION_S}
            # Left to the first form, two pages that load at once would each make a secret of their own.
            session[_CSRF_FIELD] = secrets.token_hex(20)
        session["user"] = stored | {"name": identity.name, "subject": identity.subject, "role": identity.role.value}

    def end(self) -> None:
        if stored := self._open_session():
            now_s = self._clock.epoch_s()
            with self._lock:
                unexpired = {each: until_s for each, until_s in self._ended.items() if until_s > now_s}
                self._ended = unexpired | {stored["id"]: stored["until_s"]}
        session.pop("user", None)
        session.pop(_CSRF_FIELD, None)

    def _open_session(self) -> dict[str, Any] | None:
        stored: dict[str, Any] | None = session.get("user")
        return (
            stored if stored and stored["until_s"] > self._clock.epoch_s() and stored["id"] not in self._ended else None
        )


def _signing_key(settings: SignInSettings) -> bytes:
    """A cookie holds a name and a role, so it must be void once the flags that gave them have changed.

    It cannot hold the user's groups instead: a few hundred of them do not fit.
    """
    if settings.session_key is None:
        return secrets.token_bytes(32)
    provider = [settings.oidc_issuer, settings.oidc_client_id, settings.role_claim, settings.name_claim]
    terms = [*provider, bool(settings.trusted_proxies), sorted(settings.operators), sorted(settings.viewers)]
    return hmac.digest(settings.session_key.encode(errors="surrogateescape"), json.dumps(terms).encode(), "sha256")


class _CookieForEachPort(SecureCookieSessionInterface):
    """Browsers share cookies between the ports of a host, so two consoles there would sign each other out."""

    def __init__(self, settings: SignInSettings) -> None:
        self._public = origin_of(settings.public_url or "")
        # Browsers let neither plain http nor a neighbouring host set a cookie with this prefix.
        self._prefix = "__Host-" if settings.is_https else ""

    def get_cookie_name(self, app: Flask) -> str:
        port = self._public[2] if self._public else host_and_port(request.headers.get("Host", ""))[1]
        return f"{self._prefix}gatekeeper-{port or 80}"
