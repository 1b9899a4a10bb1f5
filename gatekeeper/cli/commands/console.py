"""`gatekeeper console`."""

import sys
from typing import Annotated

import typer

from gatekeeper.cli.options.shared import ContractsArgument, GateFlags, parse_address
from gatekeeper.cli.options.sign_in import SignInFlags
from gatekeeper.cli.process import collect_rarely, keep_heaps_small, stop_event


def console(
    paths: ContractsArgument,
    *,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve. Port 0 takes a free one.")
    ] = "127.0.0.1:9465",
    names: Annotated[
        list[str] | None,
        typer.Option("--allow-host", metavar="NAME", help="A host name that browsers reach it by. Repeatable."),
    ] = None,
    actions: Annotated[
        bool,
        typer.Option(
            "--actions", envvar="GATEKEEPER_ACTIONS", help="Let operators repair, release, accept, dismiss and resume."
        ),
    ] = False,
    approve_over: Annotated[
        int | None,
        typer.Option(
            "--approve-over",
            envvar="GATEKEEPER_APPROVE_OVER",
            min=0,
            metavar="COUNT",
            help="A second operator approves whatever changes values, or settles more records than this.",
        ),
    ] = None,
    sign_in: SignInFlags,
    prefix: Annotated[
        str | None,
        typer.Option(
            "--command-prefix",
            envvar="GATEKEEPER_COMMAND_PREFIX",
            metavar="TEXT",
            help="Put before the commands that pages show, such as 'docker compose exec console'.",
        ),
    ] = None,
    gate: GateFlags,
) -> None:
    """Show incidents and records in a browser, live. It is read-only without --actions."""
    from gatekeeper.console.commands import connection_words
    from gatekeeper.console.startup import ConsoleSettings, serving_console
    from gatekeeper.contract.loader import load_contracts
    from gatekeeper.monitoring.logs import make_logger

    collect_rarely()
    keep_heaps_small()
    host, port = parse_address(listen, "--listen")
    contracts, connection = load_contracts(paths), gate.connect()
    words = connection_words(
        gate.bootstrap,
        gate.registry_url,
        gate.config_file,
        gate.properties or (),
        gate.aws_msk_iam,
        same_environment=bool(prefix),
    )
    settings = ConsoleSettings(
        host, port, names or (), gate.group, actions, approve_over, sign_in.settings(), words, prefix, paths
    )
    log, stop = make_logger(sys.stderr, connection.redact, as_json=not sys.stderr.isatty()), stop_event()
    with serving_console(connection, contracts, settings, log, _announce) as running:
        if running.warning:
            typer.echo(running.warning, err=True)
        typer.echo(f"The console is at {running.address} until Ctrl-C.")
        if settings.sign_in.public_url:
            typer.echo(f"Browsers reach it at {running.link}")
        elif running.link != running.address:
            _announce(running.link)
        stop.wait()


def _announce(link: str) -> None:
    typer.echo(f"To act, open this link. It works once: {link}")
