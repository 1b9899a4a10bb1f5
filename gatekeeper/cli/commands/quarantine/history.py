"""`gatekeeper quarantine history`."""

import json
from typing import Annotated

import typer

from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags


def history(
    contract_file: ContractArgument,
    *,
    incident: Annotated[
        str | None,
        typer.Option("--incident", metavar="ID", help="Only decisions about this incident, or its episode ID.SUFFIX."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option("--since", metavar="TIME", help="Only decisions from this time on: ISO 8601, or such as 2h."),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="Only the latest N. 0 is for all.")] = 0,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """List every decision, the latest first: who made it, whether that name was verified, what it did and why."""
    from gatekeeper.quarantine.entries import open_reader
    from gatekeeper.quarantine.episode_names import checked_name
    from gatekeeper.quarantine.filters import parse_time_ms
    from gatekeeper.quarantine.inspect.history import history_json, history_text, read_history

    name = None if incident is None else checked_name(incident)
    since_ms = None if since is None else parse_time_ms(since, "--since")
    contract, group = gate.load(contract_file)
    with open_reader(gate.connect(), group) as reader:
        found = read_history(reader, contract, group, name, since_ms)
    shown = found[: limit or None]
    if output is Format.JSON:
        typer.echo(json.dumps(history_json(contract, shown, len(found))))
    else:
        typer.echo(history_text(contract, shown, len(found), is_filtered=bool(incident or since)))
