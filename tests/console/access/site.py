"""A small site behind the real guard: a page to read, one to search, and a form that acts."""

import html
import io
import json
import re
from dataclasses import asdict, replace

from flask import Flask

from gatekeeper.clock import SYSTEM_CLOCK
from gatekeeper.console.access.guard import Access
from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.console.access.visitor import current_visitor, require_operator, require_search
from gatekeeper.console.rendering import policy
from gatekeeper.console.responses import message
from gatekeeper.monitoring.logs import make_logger

KEY = "0123456789abcdef" * 2
LIVE = {"X-Gatekeeper-Live": "1"}
NO_SIGN_IN = SignInSettings()


class Site:
    def __init__(self, settings=NO_SIGN_IN, host="127.0.0.1", names=(), *, actions=True, approval=False, **options):
        self.done, self.links, self.later_s = [], [], 0
        self._log = io.StringIO()
        self.access = Access(
            host,
            names,
            settings,
            actions=actions,
            approval=approval,
            log=make_logger(self._log, str, as_json=True),
            announce=self.links.append,
            clock=replace(SYSTEM_CLOCK, epoch_s=lambda: SYSTEM_CLOCK.epoch_s() + self.later_s),
            **options,
        )
        self.app = app = Flask(__name__)
        app.testing = True
        self.access.install(app)

        @app.after_request
        def add_headers(response):
            response.headers.update({"Content-Security-Policy": policy(served=True), "Referrer-Policy": "same-origin"})
            return response

        @app.get("/")
        @app.get("/rides/<path:_>")
        def read(_=""):
            return message(200, "Rides", "Nothing waits.")

        @app.get("/visitor")
        def visitor():
            context = {}
            app.update_template_context(context)
            return asdict(current_visitor()) | {"token": context["csrf_token"]()}

        @app.get("/records")
        def search():
            return asdict(require_search())

        @app.get("/plan")
        def plan():
            return asdict(require_operator())

        @app.post("/act")
        def act():
            self.done.append(current_visitor().name)
            return "done"

    def client(self):
        return self.app.test_client()

    @property
    def log(self):
        return [json.loads(line) for line in self._log.getvalue().splitlines()]


def signed_in(provider, site, user):
    client = site.client()
    assert provider.sign_in_client(client, user).status_code == 303
    return client


def is_signed_out(client):
    return client.get("/", headers=LIVE).status_code == 401


def visitor(client, **options):
    """What the pages are told about this client, with the token for its forms."""
    answer = client.get("/visitor", **options)
    assert answer.status_code == 200, answer.text
    return answer.json


def post(client, path="/act", headers=None, **options):
    """Sends a form with the token that this client was given."""
    return client.post(path, data={"csrf_token": visitor(client, **options)["token"]}, headers=headers, **options)


def title(answer):
    return answer.status_code, html.unescape(re.search("<h1>(.*)</h1>", answer.text)[1])


def way_on(answer):
    return html.unescape(re.search('class="way-on"><a [^>]*href="([^"]*)"', answer.text)[1])


def with_cookie_of(client, site, name="gatekeeper-80"):
    """A client of `site` with a copy of the cookie that `client` has now."""
    other = site.client()
    other.set_cookie(name, client.get_cookie(name).value)
    return other
