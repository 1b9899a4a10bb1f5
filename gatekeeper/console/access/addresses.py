"""Judges host names, peers' addresses and URLs: which are this machine, this server, or a page of this console."""

import re
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

_MOST_PAGE_CHARS = 400
"""The pages of five unfinished sign-ins share one cookie of 4 KB."""
# Browsers read `//host` and `/\host` as another site, and drop tabs and line ends before they look.
_OWN_PAGE = re.compile(r"/(?!/|-/)[!-\[\]-~]*")


def address_of(text: str) -> IPv4Address | IPv6Address | None:
    """A listener on `[::]` sees an IPv4 peer as `::ffff:a.b.c.d`, which is given as the IPv4 address that it is."""
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_loopback(host: str) -> bool:
    address = address_of(host)
    return address.is_loopback if address else host.lower().rpartition(".")[2] == "localhost"


def is_private_url(url: str) -> bool:
    """Whether what is sent there is safe from others on the network."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def host_and_port(header: str) -> tuple[str, int | None]:
    """Of a Host header. The name is empty if it is malformed; a comma means that the request had two."""
    try:
        parts = urlsplit(f"//{header}")
        return ("", None) if set(header) & set("@/?#\\,") else (parts.hostname or "", parts.port)
    except ValueError:
        return "", None


def names_this_server(header: str, allowed: Collection[str]) -> bool:
    """Stops DNS rebinding: another site can point its own name at loopback and read the answers, but not an address."""
    name, _ = host_and_port(header)
    return bool(name) and (name in allowed or address_of(name) is not None)


def origin_of(url: str) -> tuple[str, str, int] | None:
    """The scheme, host and port, by which browsers tell sites apart. None unless it is a web address."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    name, port = host_and_port(parts.netloc)
    usual_port = {"http": 80, "https": 443}.get(parts.scheme)
    return (parts.scheme, name, port or usual_port) if name and usual_port else None


def own_page(target: str) -> str:
    """Where to go after signing in: `target` if it is a page of this console, and otherwise the first page."""
    if len(target) > _MOST_PAGE_CHARS:
        target = target.partition("?")[0]
    return target if len(target) <= _MOST_PAGE_CHARS and _OWN_PAGE.fullmatch(target) else "/"
