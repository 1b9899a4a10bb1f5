"""`gatekeeper run`."""

import gc
import logging
import os
import re
import signal
import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.shared import ContractsArgument, Format, GateFlags, parse_address
from gatekeeper.errors import EnvironmentFailure, UnusableInput

if TYPE_CHECKING:
    from gatekeeper.gate.runner import GateRunner
    from gatekeeper.monitoring.logs import Logger

DEFAULT_LISTEN = "127.0.0.1:9464"
_CONSOLE_URL = re.compile(r"https?://(\[[0-9a-f:.]+\]|[\w.-]+)(:[0-9]{1,5})?(/[\w.~%+:@/-]*)?", re.IGNORECASE)
_OBJECTS_BEFORE_COLLECTING = 100_000
"""More than a batch holds, so that its records are gone again before the collector looks at them."""


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    contracts: ContractsArgument,
    gate: GateFlags,
    catalog: Annotated[
        Path | None,
        typer.Option(
            envvar="GATEKEEPER_CATALOG",
            metavar="FOLDER",
            help="Run only published contracts, each given as NAME@VERSION.",
        ),
    ] = None,
    start: Annotated[
        str,
        typer.Option(
            metavar="earliest|latest|TIME", envvar="GATEKEEPER_START", help="Where a group's first run begins."
        ),
    ] = "earliest",
    until_end: Annotated[
        bool, typer.Option("--until-end", envvar="GATEKEEPER_UNTIL_END", help="Exit once caught up: 0, or 1 at a halt.")
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", envvar="GATEKEEPER_WAIT", help="Wait for servers that are down at the start.")
    ] = False,
    plan: Annotated[
        bool,
        typer.Option("--plan", envvar="GATEKEEPER_PLAN", help="Print the topics, subjects and ACLs needed, and exit."),
    ] = False,
    shadow: Annotated[
        bool,
        typer.Option("--shadow", envvar="GATEKEEPER_SHADOW", help="Judge and count in a group apart; write no topic."),
    ] = False,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            envvar="GATEKEEPER_LISTEN",
            help=f"Serve /metrics, /healthz and /readyz. [default: {DEFAULT_LISTEN}]",
        ),
    ] = None,
    console_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="GATEKEEPER_CONSOLE_URL",
            help="Where people reach the console, for the links in alerts. [default: http://127.0.0.1:9465]",
        ),
    ] = None,
    register_schemas: Annotated[
        bool,
        typer.Option(
            envvar="GATEKEEPER_REGISTER_SCHEMAS", help="Register forwarded schemas under the validated topic's subject."
        ),
    ] = True,
    breaker: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            envvar="GATEKEEPER_BREAKER",
            help="Halt a partition after N quarantined records in a row.",
        ),
    ] = None,
    output: Annotated[
        Format | None,
        typer.Option(
            "--format",
            envvar="GATEKEEPER_FORMAT",
            help="Of the plan and the log. [default: the log is JSON off a terminal]",
        ),
    ] = None,
    log_level: Annotated[
        LogLevel, typer.Option(envvar="GATEKEEPER_LOG_LEVEL", help="The least that is logged.")
    ] = LogLevel.INFO,
) -> None:
    """Guard topics: forward what meets its contract, and quarantine the rest."""
    # A gate's queries are too small to share out, and handing them to other threads costs more than it saves.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    from gatekeeper.cli.output.plan import print_plans
    from gatekeeper.contract.catalog import published_files
    from gatekeeper.contract.loader import load_contracts
    from gatekeeper.gate.plan import make_plan
    from gatekeeper.gate.runner import GateRunner
    from gatekeeper.kafka.run_settings import Settings, Start
    from gatekeeper.monitoring.logs import make_logger
    from gatekeeper.quarantine.backlog_watch import watching_backlog
    from gatekeeper.quarantine.filters import parse_time_ms
    from gatekeeper.quarantine.retention import watching_expiry

    paths = published_files(contracts, catalog)
    loaded = load_contracts(paths)
    first: Start = (
        "earliest" if start == "earliest" else "latest" if start == "latest" else parse_time_ms(start, "--start")
    )
    link = _start_of_links(console_url) if console_url else None
    settings = Settings(gate.group, first, until_end, shadow, register_schemas, breaker, wait, console_url=link)
    as_json = output is Format.JSON or (output is None and not sys.stderr.isatty())
    connection = gate.connect(kafka_needed=not plan)
    if plan:
        quiet = make_logger(sys.stderr, str, as_json, logging.ERROR)
        print_plans([make_plan(contract, connection, settings, quiet) for contract in loaded], output or Format.TEXT)
        return
    log = make_logger(sys.stderr, connection.redact, as_json, getattr(logging, log_level.name))
    runner = GateRunner(loaded, connection, settings, log, paths)
    # What start-up allocated stays for good. Left in, it makes each full collection take tens of milliseconds.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    watched = runner.metrics, connection, settings, log
    with watching_expiry(*watched), watching_backlog(*watched):
        _serve_and_run(runner, listen, log)
    raise typer.Exit(Exit.FINDINGS if until_end and runner.halted else Exit.CLEAN)


def _start_of_links(url: str) -> str:
    if not _CONSOLE_URL.fullmatch(url):
        # The text is not quoted: it may hold a password.
        raise UnusableInput(
            "--console-url is not an address that a page's path can follow",
            "write it like https://gatekeeper.example.com, with no user, password, query or fragment",
        )
    return url.rstrip("/")


def _serve_and_run(runner: "GateRunner", listen: str | None, log: "Logger") -> None:
    from gatekeeper.http_server import serving
    from gatekeeper.monitoring.probes import probes_app

    host, port = parse_address(listen or DEFAULT_LISTEN, "--listen")
    for stopping in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stopping, lambda number, _: _stop(runner, number))
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: runner.reload())
    app = probes_app(runner.metrics.registry, runner.probes)
    with ExitStack() as stack:
        try:
            port = stack.enter_context(serving(app, host, port))
        except EnvironmentFailure:
            if listen:
                raise
            # A second gate on one machine should not fail over a port that nobody asked for.
            port = stack.enter_context(serving(app, host, 0))
        log.info("listening", host=host, port=port)
        runner.run()


def _stop(runner: "GateRunner", number: int) -> None:
    """A second signal ends the process at once, which is safe: an open transaction is aborted."""
    signal.signal(number, signal.SIG_DFL)
    runner.stop.set()
