"""When a contract is loaded again, and when it is left alone."""

import io
import json
import threading

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.gate.compiled_contract import CompiledContract, Reloader
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.monitoring.logs import make_logger
from tests.support.judging import write_contract
from tests.support.stream import READING

RULES = "reader_schemas: [reader.avsc, {subject: model}]\nfields: {level: {type: double, max: 100}}"


@pytest.fixture
def prepare(registry):
    registry.register("model", json.dumps(READING))
    return lambda contract: CompiledContract(contract, Registry(Connection({}, {"url": registry.url}), "t"))


def reloads(prepare, compiled):
    """The contracts that a minute brings."""
    reloader = Reloader(compiled, prepare, threading.Event(), make_logger(io.StringIO(), str, as_json=True))
    return [reloader.current for second in range(60) if reloader.poll(second)]


def test_a_contract_whose_files_are_unchanged_is_never_reloaded(tmp_path, prepare):
    assert reloads(prepare, prepare(load_contract(write_contract(tmp_path, RULES, reader=READING)))) == []


def test_an_edit_between_loading_and_starting_is_not_missed(tmp_path, prepare):
    contract = load_contract(write_contract(tmp_path, RULES, reader=READING))
    write_contract(tmp_path, RULES.replace("100", "10"))

    (reloaded,) = reloads(prepare, prepare(contract))

    assert reloaded.contract.fields[0].max == 10


def test_a_change_to_a_reader_schema_is_a_change_to_the_contract(tmp_path, prepare):
    compiled = prepare(load_contract(write_contract(tmp_path, RULES, reader=READING)))

    write_contract(tmp_path, RULES, reader=READING | {"doc": "edited"})

    assert len(reloads(prepare, compiled)) == 1
