"""An app is served on loopback for the length of a block, and leaves nothing behind."""

import socket
import threading
from contextlib import closing
from http.client import HTTPConnection

import pytest
from prometheus_client import CollectorRegistry, Gauge

from gatekeeper.errors import EnvironmentFailure
from gatekeeper.http_server import serving
from gatekeeper.monitoring.probes import probes_app


@pytest.fixture
def app():
    registry = CollectorRegistry()
    Gauge("lag", "How far behind.", registry=registry).set(7)
    return probes_app(registry, {"/healthz": list, "/readyz": lambda: ["no broker", "no registry"]})


def ask(port, path, method="GET", host="127.0.0.1", **headers):
    with closing(HTTPConnection(host, port, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_probes_say_what_is_wrong_and_metrics_come_in_the_format_asked_for(app):
    with serving(app, "127.0.0.1", 0) as port:
        assert ask(port, "/healthz?verbose") == (200, "ok\n")
        assert ask(port, "/readyz") == (503, "no broker\nno registry\n")
        assert ask(port, "/") == (404, "try /metrics, /healthz or /readyz\n")
        assert ask(port, "/healthz", "POST") == (405, "")
        assert ask(port, "/metrics")[1].endswith("lag 7.0\n")
        assert ask(port, "/metrics", Accept="application/openmetrics-text; version=1.0.0")[1].endswith("# EOF\n")


def test_an_ipv6_address_is_served(app):
    with serving(app, "::1", 0) as port:
        assert ask(port, "/healthz", host="::1") == (200, "ok\n")


def test_a_port_in_use_is_named_with_the_flag_that_changes_it(app):
    with serving(app, "127.0.0.1", 0) as port, pytest.raises(EnvironmentFailure) as failure:  # noqa: SIM117
        with serving(app, "127.0.0.1", port):
            pass
    assert failure.value.message == f"cannot listen on 127.0.0.1:{port}: Address already in use"
    assert failure.value.hint == "choose another with --listen"


def test_the_end_of_the_block_closes_idle_connections_and_frees_the_port_and_the_threads(app):
    before = set(threading.enumerate())
    with serving(app, "127.0.0.1", 0) as port:
        idle = socket.create_connection(("127.0.0.1", port), timeout=30)
        assert ask(port, "/healthz")[0] == 200
        started = set(threading.enumerate()) - before
    with idle:
        assert idle.recv(1) == b""
    for thread in started:
        thread.join(30)
    assert not any(thread.is_alive() for thread in started)
    with serving(app, "127.0.0.1", port):
        assert ask(port, "/healthz")[0] == 200
