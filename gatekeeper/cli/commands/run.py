"""`gatekeeper run`."""

import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.shared import ContractsArgument, Format, GateFlags, parse_address
from gatekeeper.cli.process import set_up_for_gates
from gatekeeper.cli.running import RunRequest, ready_to_run
from gatekeeper.errors import EnvironmentFailure, UnusableInput
from gatekeeper.limits import MAX_WORKERS

if TYPE_CHECKING:
    from wsgiref.types import WSGIApplication

    from gatekeeper.monitoring.logs import Logger

DEFAULT_LISTEN = "127.0.0.1:9464"
_CONSOLE_URL = re.compile(r"https?://(\[[0-9a-f:.]+\]|[\w.-]+)(:[0-9]{1,5})?(/[\w.~%+:@/-]*)?", re.IGNORECASE)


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
    workers: Annotated[
        int,
        typer.Option(
            min=1,
            max=MAX_WORKERS,
            metavar="N",
            envvar="GATEKEEPER_WORKERS",
            help="Share the partitions among N processes, to use N cores.",
        ),
    ] = 1,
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
    set_up_for_gates()
    link = _start_of_links(console_url) if console_url else None
    as_json = output is Format.JSON or (output is None and not sys.stderr.isatty())
    switches = until_end, shadow, register_schemas, breaker, wait
    request = RunRequest(
        contracts, catalog, gate.group, start, *switches, link, as_json, getattr(logging, log_level.name)
    )
    if plan:
        _print_plans(request, gate, workers, output or Format.TEXT)
        return
    halted = _run_alone(request, gate, listen) if workers == 1 else _run_workers(request, gate, listen, workers)
    raise typer.Exit(Exit.FINDINGS if until_end and halted else Exit.CLEAN)


def _print_plans(request: RunRequest, gate: GateFlags, workers: int, output: Format) -> None:
    from gatekeeper.cli.output.plan import print_plans
    from gatekeeper.gate.plan import make_plan
    from gatekeeper.monitoring.logs import make_logger

    (_, contracts), settings, connection = request.load(), request.settings(), gate.connect(kafka_needed=False)
    quiet = make_logger(sys.stderr, str, request.as_json, logging.ERROR)
    print_plans([make_plan(contract, connection, settings, quiet, workers) for contract in contracts], output)


def _run_alone(request: RunRequest, gate: GateFlags, listen: str | None) -> bool:
    """Whether a partition is halted at the end."""
    from gatekeeper.gate.runner import GateRunner
    from gatekeeper.monitoring.logs import make_logger
    from gatekeeper.monitoring.probes import probes_app

    (paths, contracts), settings, connection = request.load(), request.settings(), gate.connect()
    log = make_logger(sys.stderr, connection.redact, request.as_json, request.log_level)
    runner = GateRunner(contracts, connection, settings, log, paths)
    with ready_to_run(runner, connection, settings, log):
        _obey_signals(runner.ask_to_stop, runner.reload)
        with _listening(probes_app(runner.metrics.registry, runner.probes), listen, log):
            runner.run()
    return runner.halted


def _run_workers(request: RunRequest, gate: GateFlags, listen: str | None, count: int) -> bool:
    """This process loads no contract, and so none of the libraries that judge."""
    if os.name != "posix":
        raise UnusableInput("--workers needs Linux or macOS", "start the command several times instead")
    from gatekeeper.cli.worker import launcher
    from gatekeeper.gate.workers.pool import WorkerPool
    from gatekeeper.monitoring.logs import make_logger
    from gatekeeper.monitoring.probes import probes_app

    connection = gate.connect()
    log = make_logger(sys.stderr, connection.redact, request.as_json, request.log_level)
    pool = WorkerPool(count, launcher(request, connection), log, until_end=request.until_end)
    _obey_signals(pool.stop, pool.reload, pool.kill)
    with _listening(probes_app(pool.registry, pool.probes), listen, log):
        pool.run()
    return pool.halted


def _start_of_links(url: str) -> str:
    if not _CONSOLE_URL.fullmatch(url):
        # The text is not quoted: it may hold a password.
        raise UnusableInput(
            "--console-url is not an address that a page's path can follow",
            "write it like https://gatekeeper.example.com, with no user, password, query or fragment",
        )
    return url.rstrip("/")


@contextmanager
def _listening(app: "WSGIApplication", listen: str | None, log: "Logger") -> Iterator[None]:
    from gatekeeper.http_server import serving

    host, port = parse_address(listen or DEFAULT_LISTEN, "--listen")
    with ExitStack() as stack:
        try:
            port = stack.enter_context(serving(app, host, port))
        except EnvironmentFailure:
            if listen:
                raise
            # A second gate on one machine should not fail over a port that nobody asked for.
            port = stack.enter_context(serving(app, host, 0))
        log.info("listening", host=host, port=port)
        yield


def _obey_signals(stop: Callable[[], None], reload: Callable[[], None], kill: Callable[[], None] | None = None) -> None:
    """A second signal ends the command at once, which is safe: an open transaction is aborted."""

    def first(number: int, _: object) -> None:
        signal.signal(number, partial(second, kill) if kill else signal.SIG_DFL)
        stop()

    def second(kill_workers: Callable[[], None], number: int, _: object) -> None:
        kill_workers()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    for stopping in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stopping, first)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: reload())
