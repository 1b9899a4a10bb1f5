"""A read-only console on loopback, inside the test's own process."""

import io
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from gatekeeper.console.startup import ConsoleSettings, serving_console
from gatekeeper.contract.loader import load_contract
from gatekeeper.kafka.connection import connect
from gatekeeper.monitoring.logs import make_logger
from tests.support.waiting import wait_until
from tests.support.web import answers_ok


@pytest.fixture(scope="module")
def serve_scenes():
    """Call it with scenes of one broker and registry, and any of the console's settings. It gives the port."""
    log = io.StringIO()

    def serve(*scenes, **settings):
        contracts = [load_contract(scene.contract) for scene in scenes]
        connection = connect(scenes[0].bootstrap, scenes[0].registry_url, None, [])
        console = serving_console(
            connection, contracts, ConsoleSettings(port=0, **settings), make_logger(log, str, True)
        )
        port = urlsplit(stack.enter_context(console).address).port
        wait_until(lambda: all(answers_ok(port, f"/{each.name}") for each in contracts), 60)
        return port

    with ExitStack() as stack:
        yield serve
    assert "Traceback" not in log.getvalue(), log.getvalue()
