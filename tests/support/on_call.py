"""The gate and the on-call's commands inside the test's own process, which saves starting Python for each."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout

from gatekeeper.cli.main import main
from gatekeeper.contract.loader import load_contract
from gatekeeper.gate.runner import GateRunner
from gatekeeper.kafka.connection import connect
from gatekeeper.kafka.run_settings import Settings
from gatekeeper.monitoring.logs import make_logger
from tests.support.topics import read_avro


def connection_of(stream, *properties):
    return connect(stream.kafka.bootstrap, stream.registry.url, None, ["fetch.wait.max.ms=10", *properties])


def judge(stream, *properties, group=None):
    """Run a gate until it has caught up."""
    settings = Settings(group or stream.group, until_end=True)
    log = make_logger(io.StringIO(), str, as_json=True)
    GateRunner([load_contract(stream.contract)], connection_of(stream, *properties), settings, log).run()


def arguments(stream, command, *flags):
    connection = ["--bootstrap-servers", stream.kafka.bootstrap, "--schema-registry", stream.registry.url]
    return [*command.split(), str(stream.contract), *map(str, flags), "--group", stream.group, *connection]


def command_line(stream, command, *flags):
    return [sys.executable, "-m", "gatekeeper", *arguments(stream, command, *flags)]


def say(stream, command, *flags, exit_code=0):
    """What the command prints."""
    printed, code = io.StringIO(), 0
    with redirect_stdout(printed), redirect_stderr(printed):
        try:
            main(arguments(stream, command, *flags))
        except SystemExit as end:
            code = end.code
    assert code == exit_code, printed.getvalue()
    return printed.getvalue()


def ask(stream, command, *flags, exit_code=0):
    return json.loads(say(stream, command, *flags, "--format", "json", exit_code=exit_code))


def redrive(stream, *flags, exit_code=0):
    return ask(stream, "quarantine redrive", *flags, exit_code=exit_code)


def failing(report):
    """How many records stay, by reason."""
    reasons = {cause["reason"] for cause in report["failing"]}
    return {each: sum(cause["count"] for cause in report["failing"] if cause["reason"] == each) for each in reasons}


def rows_read(stream, reader=None):
    """The validated topic as a consumer sees it."""
    return read_avro(stream.kafka.bootstrap, stream.registry.url, f"{stream.topic}.validated", reader)
