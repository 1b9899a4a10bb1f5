"""`gatekeeper console`."""

from contextlib import ExitStack, closing
from typing import Annotated

import typer

from gatekeeper.cli.options.shared import ContractsArgument, GateFlags, parse_address
from gatekeeper.cli.process import collect_rarely, stop_event
from gatekeeper.errors import UnusableInput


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
    gate: GateFlags,
) -> None:
    """Show the incidents in a browser, live and read-only."""
    from gatekeeper.console.console import console_app
    from gatekeeper.console.watch import SummaryWatch
    from gatekeeper.contract.loader import load_contracts
    from gatekeeper.http_server import serving
    from gatekeeper.kafka.run_settings import group_name

    collect_rarely()
    host, port = parse_address(listen, "--listen")
    contracts = load_contracts(paths)
    connection = gate.connect()
    stop = stop_event()
    with ExitStack() as stack:
        watches: dict[str, SummaryWatch] = {}
        for contract in contracts:
            if other := watches.get(contract.name):
                problem = f"{other.contract.path} and {contract.path} are both named {contract.name}"
                raise UnusableInput(problem, "leave one out, or rename it")
            watch = SummaryWatch(connection, contract, group_name(contract, gate.group))
            watches[contract.name] = stack.enter_context(closing(watch))
        port = stack.enter_context(serving(console_app(watches, [host, *(names or ())]), host, port, threads=16))
        for watch in watches.values():
            watch.snapshot(0)
        if host not in ("localhost", "::1") and not host.startswith("127."):
            typer.echo("The console has no login: whoever can reach this address can read its records.", err=True)
        typer.echo(f"The console is at http://{f'[{host}]' if ':' in host else host}:{port}/ until Ctrl-C.")
        stop.wait()
