"""Who made the current request, and the checks that a page makes before it searches or acts."""

from dataclasses import dataclass
from http import HTTPStatus

from flask import g

from gatekeeper.console.access.refusals import refuse


@dataclass(frozen=True)
class Visitor:
    name: str
    """What goes on a decision. Empty if nobody is signed in."""
    subject: str
    """What tells two people apart, even if one of them changes their name."""
    verified: bool
    via: str
    """`OpenID Connect`, `proxy` or `one-time link`. Empty if nobody is signed in."""
    may_search: bool
    may_act: bool


NOBODY = Visitor("", "", verified=False, via="", may_search=False, may_act=False)


def admit(visitor: Visitor, why_not_act: str) -> None:
    g.visitor, g.why_not_act = visitor, why_not_act


def current_visitor() -> Visitor:
    visitor: Visitor = g.get("visitor", NOBODY)
    return visitor


def why_not_act() -> str:
    """Sentences for a visitor who may not act: why, and what to do about it. Empty for an operator."""
    return "" if current_visitor().may_act else str(g.get("why_not_act", ""))


def require_operator() -> Visitor:
    visitor = current_visitor()
    if not visitor.may_act:
        refuse(HTTPStatus.FORBIDDEN, "Only an operator may do this", why_not_act())
    return visitor


def require_search() -> Visitor:
    """For search, a record's page and export."""
    visitor = current_visitor()
    if not visitor.may_search:
        text = (
            "Other machines can reach this console, and it has no sign-in, so it does not search or export records."
            " Use `gatekeeper quarantine list`, or start the console with --oidc-issuer or --trusted-proxy."
        )
        refuse(HTTPStatus.FORBIDDEN, "Records need sign-in", text)
    return visitor
