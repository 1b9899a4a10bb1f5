"""A registry's client with no broker: the loop's calls, and a log to look into."""

import json
import time
from io import StringIO

from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.monitoring.logs import make_logger
from tests.support.waiting import wait_until


class Log:
    def __init__(self):
        self._text = StringIO()
        self.logger = make_logger(self._text, str, True)

    def lines(self, event):
        return [line for line in map(json.loads, self._text.getvalue().splitlines()) if line["event"] == event]


def connection_to(server, **settings):
    return Connection({}, {"url": server.url, **settings})


def client_of(server, **options):
    return Registry(connection_to(server), "orders", **options)


def settled(client, ids):
    """Asks as the loop does until no answer is still to come, and gives the errors by id."""
    deadline = time.monotonic() + 120
    while None in (left := client.unresolved(ids)).values():
        assert time.monotonic() < deadline, f"no answer for {len(left)} ids"
        time.sleep(0.02)
    return left


def forward(mirror, client, *ids):
    """Tells the mirror that a record of each id is validated."""
    client.fetch_all(ids)
    mirror.register(ids, 0.0)


def poll_until(mirror, condition):
    """Each poll is an hour after the last, so that no retry has to be waited for."""
    hours = iter(range(1, 10**6))
    wait_until(lambda: mirror.poll(3600.0 * next(hours)) or condition(), 60, "the mirror")


def lookups(server):
    return sum(path.startswith("/schemas/") for _, path in server.requests)
