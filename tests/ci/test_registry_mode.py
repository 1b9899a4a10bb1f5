"""`run` warns when the registry would accept schemas that the contract rules out."""

import json
import logging
from io import StringIO

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.gate.preflight import check_mode
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.monitoring.logs import make_logger
from tests.support.judging import write_contract


def events(folder, registry, promised):
    contract = load_contract(write_contract(folder, f"topic: t\nfields: {{x: int}}\ncompatibility: {promised}"))
    log = StringIO()
    check_mode(
        Registry(Connection({}, {"url": registry.url}), "t"), contract, make_logger(log, str, True, logging.INFO)
    )
    return [json.loads(line)["event"] for line in log.getvalue().splitlines()]


@pytest.mark.parametrize(
    ("enforced", "promised", "weaker"),
    [
        ("FULL_TRANSITIVE", "BACKWARD", False),
        ("FULL", "FULL", False),
        ("FULL", "BACKWARD_TRANSITIVE", True),
        ("FORWARD", "BACKWARD", True),
        (None, "BACKWARD", True),
        (None, "NONE", False),
    ],
)
def test_only_a_mode_that_refuses_less_is_warned_of(tmp_path, registry, enforced, promised, weaker):
    registry.modes |= {"t-value": enforced} if enforced else {}

    assert events(tmp_path, registry, promised) == ["registry_mode_weaker"] * weaker


def test_a_registry_that_will_not_tell_stops_nothing(tmp_path, registry):
    registry.fail(403)

    assert events(tmp_path, registry, "FULL") == ["registry_mode_unknown"]
