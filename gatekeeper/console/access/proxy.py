"""Takes a user's name and groups from the headers of a proxy that is trusted by its address."""

import unicodedata
from http import HTTPStatus

from flask import Flask, request

from gatekeeper.console.access.addresses import address_of
from gatekeeper.console.access.doors import Door
from gatekeeper.console.access.refusals import refuse
from gatekeeper.console.access.sessions import Identity, Sessions
from gatekeeper.console.access.settings import NO_HEADER, SignInSettings

_USUAL_GROUPS_HEADER = "X-Forwarded-Groups"
_MOST_NAME_CHARS = 256


class ProxyDoor(Door):
    via = "proxy"
    verified = True

    def __init__(self, settings: SignInSettings, sessions: Sessions | None) -> None:
        """A session here only ties forms to a user. A console without forms needs none."""
        self._settings = settings
        self._networks = settings.proxy_networks()
        self._sessions = sessions

    def add_routes(self, app: Flask) -> None:
        """Signing in and out is the proxy's business."""

    def identify(self) -> Identity | None:
        name = _header(self._settings.user_header) if self._is_from_proxy() else None
        # Two headers arrive joined by a comma, and one of them may be the browser's own.
        if not name or "," in name or not name.isprintable() or len(name) > _MOST_NAME_CHARS:
            return None
        # Many directories take OnCall and oncall for one user, who must not count as a second operator.
        subject = f"proxy:{unicodedata.normalize('NFKC', name).casefold()}"
        identity = Identity(name, subject, self._settings.role_of(self._groups(name)))
        if self._sessions and self._sessions.identity() != identity:
            self._sessions.begin(identity)
        return identity

    def meet_stranger(self) -> None:
        if not self._is_from_proxy():
            text = (
                f"This request came from {request.remote_addr}, which is not a --trusted-proxy."
                " Open the console at its proxy's address."
            )
            url = self._settings.public_url
            refuse(HTTPStatus.FORBIDDEN, "Sign in through the proxy", text, ("Go there", url) if url else None)
        text = (
            f"The proxy must send one user's name, without a comma, in the header {self._settings.user_header}."
            " Sign in there again, or have its settings checked."
        )
        refuse(HTTPStatus.UNAUTHORIZED, "The proxy did not say who you are", text)

    def _is_from_proxy(self) -> bool:
        peer = address_of(request.remote_addr or "")
        return peer is not None and any(peer in network for network in self._networks)

    def _groups(self, name: str) -> set[str]:
        chosen = self._settings.groups_header
        if chosen and chosen.lower() == NO_HEADER:
            return {name}
        groups = _header(chosen or _USUAL_GROUPS_HEADER)
        if groups is None:
            return set() if chosen else {name}
        return {group.strip() for group in groups.split(",")}


def _header(name: str) -> str | None:
    """WSGI reads every header as Latin-1, and most proxies write UTF-8."""
    text = request.headers.get(name)
    try:
        return text and text.encode("latin-1").decode().strip()
    except UnicodeError:
        return text
