"""Pages as HTTP responses, each with what the frame around it needs."""

from http import HTTPStatus
from typing import Any

from flask import Response, current_app, request

from gatekeeper.console.rendering import render

_MAY_CHANGE = (HTTPStatus.OK, HTTPStatus.NOT_FOUND, HTTPStatus.SERVICE_UNAVAILABLE)


def page(template: str, status: int = HTTPStatus.OK, **values: Any) -> Response:
    """With `watch` among the values, the frame has that contract's tabs and says how its gate is doing."""
    watch = values.get("watch")
    frame = {
        "served": True,
        # Fetching again the answer to a form, or to a step of signing in, would not give the same page.
        "live": request.method == "GET" and status in _MAY_CHANGE and not request.path.startswith("/-/"),
        "gate": watch and watch.status(),
    }
    current_app.update_template_context(frame)
    # A record's text can hold half of a surrogate pair, which UTF-8 cannot encode.
    return Response(render(template, **frame | values).encode(errors="replace"), status, mimetype="text/html")


def message(status: int, title: str, text: str, **values: Any) -> Response:
    return page("message", status, title=title, text=text, **values)
