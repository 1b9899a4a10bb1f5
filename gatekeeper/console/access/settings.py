"""How people sign in to the console, as its flags say, and which of those flags make no sense together."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_network
from urllib.parse import urlsplit

from gatekeeper.console.access.addresses import is_private_url, origin_of
from gatekeeper.errors import UnusableInput

LEAST_KEY_CHARS = 32
NO_HEADER = "none"


class AccessRole(StrEnum):
    OPERATOR = "operator"
    VIEWER = "viewer"
    OUTSIDER = "outsider"
    """Signed in, and not among those who may read."""


@dataclass(frozen=True)
class SignInSettings:
    """With every default, nobody signs in."""

    public_url: str | None = None
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = field(default=None, repr=False)
    oidc_scopes: tuple[str, ...] = ()
    """Asked for besides openid, profile and email."""
    role_claim: str = "groups"
    name_claim: str | None = None
    operators: tuple[str, ...] = ()
    viewers: tuple[str, ...] = ()
    trusted_proxies: tuple[str, ...] = ()
    user_header: str = "X-Forwarded-User"
    groups_header: str | None = None
    """None is X-Forwarded-Groups, with the user's name in its place where a request lacks it."""
    session_key: str | None = field(default=None, repr=False)

    @property
    def signs_in(self) -> bool:
        return bool(self.oidc_issuer or self.trusted_proxies)

    @property
    def is_https(self) -> bool:
        return urlsplit(self.public_url or "").scheme == "https"

    def role_of(self, groups: Collection[str]) -> AccessRole:
        if any(group in groups for group in self.operators):
            return AccessRole.OPERATOR
        return (
            AccessRole.VIEWER
            if not self.viewers or any(group in groups for group in self.viewers)
            else AccessRole.OUTSIDER
        )

    def proxy_networks(self) -> list[IPv4Network | IPv6Network]:
        networks = [_network(text) for text in self.trusted_proxies]
        merged: list[IPv4Network | IPv6Network] = [
            *collapse_addresses(each for each in networks if isinstance(each, IPv4Network)),
            *collapse_addresses(each for each in networks if isinstance(each, IPv6Network)),
        ]
        if any(network.prefixlen == 0 for network in merged):
            problem = "--trusted-proxy covers every address, so anyone could claim any name"
            raise UnusableInput(problem, "give the proxy's own address, or its network")
        return merged

    def check(self) -> None:
        for problem, hint in (*self._bad_values(), *self._bad_combinations()):
            raise UnusableInput(problem, hint)
        self.proxy_networks()

    def _bad_values(self) -> Iterator[tuple[str, str]]:
        # A mistyped URL is not repeated, since it may hold a password.
        if url := self.public_url:
            if not _is_web_address(url):
                yield "--public-url is not a web address", "write it as https://gatekeeper.example.com"
            elif urlsplit(url).path.strip("/"):
                yield f"--public-url {url} has a path", "give the console a host name or a port of its own"
        if url := self.oidc_issuer:
            if not _is_web_address(url):
                yield "--oidc-issuer is not a web address", "write it as https://login.example.com/realms/staff"
            elif not is_private_url(url):
                yield f"--oidc-issuer {url} is plain http, which is safe only on loopback", "use its https address"
            elif "/.well-known/" in url:
                yield f"--oidc-issuer {url} is a document, not an issuer", "leave out /.well-known/ and what follows"
        for flag, values in (("--operators", self.operators), ("--viewers", self.viewers)):
            if not all(value.strip() for value in values):
                yield f"{flag} is empty", "name a group"
        # The server drops a header with an underscore, since WSGI could not tell it from one with a dash.
        for flag, header in (("--user-header", self.user_header), ("--groups-header", self.groups_header)):
            if header is not None and not re.fullmatch(r"[A-Za-z0-9-]+", header):
                yield f"{flag} {header!r} is not a header's name", "use letters, digits and dashes"
        if self.session_key is not None and len(self.session_key) < LEAST_KEY_CHARS:
            problem = f"GATEKEEPER_SESSION_KEY is shorter than {LEAST_KEY_CHARS} characters, so it could be guessed"
            yield problem, "make one with `openssl rand -hex 32`"

    def _bad_combinations(self) -> Iterator[tuple[str, str]]:
        if self.oidc_issuer and self.trusted_proxies:
            hint = "keep one; a proxy that only passes requests on needs no --trusted-proxy"
            yield "--oidc-issuer and --trusted-proxy are two ways to sign in", hint
        if self.oidc_issuer and not self.oidc_client_id:
            yield "--oidc-issuer needs --oidc-client-id", "give the id under which the provider knows the console"
        for flag, value in (
            ("--oidc-client-id", self.oidc_client_id),
            ("--oidc-scope", self.oidc_scopes),
            ("--name-claim", self.name_claim),
        ):
            if value and not self.oidc_issuer:
                yield f"{flag} needs --oidc-issuer", "give the provider's address"
        if (self.operators or self.viewers) and not self.signs_in:
            problem = f"{'--operators' if self.operators else '--viewers'} means nothing while nobody signs in"
            yield problem, "add --oidc-issuer or --trusted-proxy"


def _is_web_address(url: str) -> bool:
    return origin_of(url) is not None and not re.search(r"[?#\s]", url)


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(text)
    except ValueError:
        hint = "write an address such as 10.0.0.7, or a network by its first address, such as 10.0.0.0/24"
        raise UnusableInput(f"--trusted-proxy {text!r} is neither an address nor a network", hint) from None
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return IPv4Network((mapped, network.prefixlen - 96))
    return network
