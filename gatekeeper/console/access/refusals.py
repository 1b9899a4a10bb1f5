"""The pages that turn a request away, each saying why and what to do."""

from http import HTTPStatus
from typing import NoReturn

from flask import Response, abort, request

from gatekeeper.console.responses import page

SIGN_IN, CALLBACK, SIGN_OUT, HEALTHY = "/-/sign-in", "/-/callback", "/-/sign-out", "/-/healthy"


def is_background_fetch() -> bool:
    """Whether the script of an open page is asking, and not a person."""
    return "X-Gatekeeper-Live" in request.headers


def notice(status: HTTPStatus, title: str, text: str, way_on: tuple[str, str] | None = None) -> Response:
    """`way_on` is a link's words and its target."""
    return page("access_notice", status, title=title, text=text, way_on=way_on)


def refuse(status: HTTPStatus, title: str, text: str, way_on: tuple[str, str] | None = None) -> NoReturn:
    abort(notice(status, title, text, way_on))
