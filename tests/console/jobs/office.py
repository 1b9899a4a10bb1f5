"""A console's action pages on a real broker, and people who use them through their forms."""

import html
import io
import json
import re
from contextlib import ExitStack
from dataclasses import replace
from html.parser import HTMLParser

from flask import Flask
from werkzeug.datastructures import MultiDict

from gatekeeper.clock import SYSTEM_CLOCK
from gatekeeper.console.access.guard import Access
from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.console.jobs.desk import JobDesk
from gatekeeper.console.jobs.routes import action_routes
from gatekeeper.console.watching.lookout import Lookout
from gatekeeper.contract.loader import load_contract
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.state.decisions import read_decisions
from tests.support.on_call import connection_of
from tests.support.waiting import wait_until

BEHIND_A_PROXY = SignInSettings(trusted_proxies=("127.0.0.1",), operators=("oncall",), session_key="k" * 32)
HOME = "/test/actions"


class Office:
    """It can be restarted, and its clock moved on."""

    def __init__(self, stream, approve_over=None):
        self.stream, self.approve_over, self.later_s = stream, approve_over, 0
        self._printed, self._running = io.StringIO(), ExitStack()
        self.start()

    def start(self):
        log = self._log = make_logger(self._printed, str, as_json=True)
        clock = replace(SYSTEM_CLOCK, epoch_s=lambda: SYSTEM_CLOCK.epoch_s() + self.later_s)
        contracts = [load_contract(self.stream.contract)]
        lookout = self._lookout = Lookout(connection_of(self.stream), contracts, self.stream.group, log, True)
        watches = self._running.enter_context(lookout).watches
        self.desk = self._running.enter_context(JobDesk(watches, log, self.approve_over, clock=clock))
        self._serve()

    def reload(self):
        """As when the contract's file has changed."""
        self._lookout.serve([load_contract(self.stream.contract)])
        self.desk.serve(self._lookout.watches)
        self._serve()

    def _serve(self):
        log, watches = self._log, self._lookout.watches
        self.board = self.desk.boards["test"]
        self.app = Flask(__name__)
        self.app.testing = True
        needs_approval = self.approve_over is not None
        Access("127.0.0.1", (), BEHIND_A_PROXY, actions=True, approval=needs_approval, log=log).install(self.app)
        self.app.context_processor(lambda: {"actions": True})
        self.app.register_blueprint(action_routes(self.desk, watches))

    def stop(self):
        self._running.close()

    def restart(self):
        self.stop()
        self.start()

    def person(self, name, group="oncall"):
        client = self.app.test_client()
        client.environ_base |= {"HTTP_X_FORWARDED_USER": name, "HTTP_X_FORWARDED_GROUPS": group}
        return Person(client)

    @property
    def log(self):
        return [json.loads(line) for line in self._printed.getvalue().splitlines()]

    def decisions(self):
        with LogReader(connection_of(self.stream), self.stream.group) as reader:
            return read_decisions(reader, load_contract(self.stream.contract), self.stream.group)

    def stored(self):
        """The jobs' records as compaction leaves them, by id."""
        latest = {each.key().decode(): each.value() for each in self.stream.state()}
        prefix = f"{self.stream.group}/job/"
        return {key.removeprefix(prefix): value for key, value in latest.items() if key.startswith(prefix) and value}


class Person:
    def __init__(self, client):
        self._client = client
        self.seen = []
        """Every page that the person's browser was sent."""

    def open(self, path):
        return self._shown(self._client.get(path))

    def post(self, path, fields=(), **more):
        """With the person's own token, whatever else is in the form."""
        token = self.open(f"{HOME}/new?kind=resume").forms.get("ask", ("", {}))[1].get("csrf_token", "")
        data = MultiDict(fields)
        for name, text in {**more, "csrf_token": token}.items():
            data.setlist(name, text if isinstance(text, list) else [text])
        return self._shown(self._client.post(path, data=data, follow_redirects=True))

    def plan(self, kind, **texts):
        form = self.open(f"{HOME}/new?kind={kind}")
        return form.send("ask", **{name.replace("_", "-"): text for name, text in texts.items()}).once_not("planning")

    def _shown(self, answer):
        self.seen.append(answer.text)
        return Page(self, answer)


class Page(HTMLParser):
    def __init__(self, person, answer):
        super().__init__()
        self.person, self.status, self.path, self.html = person, answer.status_code, answer.request.path, answer.text
        self.forms, self.tags = {}, []
        self._fields, self._area = MultiDict(), None
        self._texts, self._inside = {}, []
        self.feed(answer.text)

    def handle_starttag(self, tag, attributes):
        own = dict(attributes)
        self.tags.append(tag)
        if tag == "form":
            self._fields = MultiDict()
            self.forms[own.get("id")] = own["action"], self._fields
        elif tag == "input" and (own.get("type") != "checkbox" or "checked" in own):
            self._fields.add(own["name"], own.get("value", ""))
        elif tag == "textarea":
            self._area = own["name"]
            self._fields[self._area] = ""
        if tag not in ("input", "br", "meta", "link"):
            self._inside.append(own.get("id") or tag)
        if tag in ("br", "td", "dd"):
            self.handle_data(" ")

    def handle_endtag(self, tag):
        self._area = None
        self.handle_data(" " * (tag in ("p", "div", "tr", "li", "h2")))
        self._inside.pop()

    def handle_data(self, text):
        if self._area:
            self._fields[self._area] += text
        for name in set(self._inside):
            self._texts[name] = self._texts.get(name, "") + text

    def __getitem__(self, id_or_tag):
        return " ".join(self._texts.get(id_or_tag, "").split())

    @property
    def state(self):
        found = re.search(r'id="what".*?class="badge[^>]*>([^<]*)', self.html, re.DOTALL)
        return found and html.unescape(found[1])

    @property
    def job_id(self):
        return self.path.split("/")[3]

    def send(self, form, **fields):
        return self.person.post(*self.forms[form], **fields)

    def reloaded(self, person=None):
        return (person or self.person).open(f"{HOME}/{self.job_id}")

    def once(self, holds):
        return wait_until(lambda: holds(page := self.reloaded()) and page, 60, "the job's page")

    def once_not(self, *states):
        return self.once(lambda page: page.status != 503 and page.state not in states)

    def ended(self):
        return self.once_not("queued", "running")

    def applied(self, note="why"):
        return self.send("apply", note=note).ended()
