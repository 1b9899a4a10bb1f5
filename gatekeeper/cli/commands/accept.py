"""`gatekeeper accept`."""

import json
from typing import Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags, NoteOption


def accept(
    contract_file: ContractArgument,
    incident: Annotated[
        str | None, typer.Argument(metavar="INCIDENT", help="An id, or ID.SUFFIX for one episode.", show_default=False)
    ] = None,
    *,
    field: Annotated[
        str | None, typer.Option("--field", metavar="FIELD", help="This field's drift, in place of an incident.")
    ] = None,
    period: Annotated[
        str | None,
        typer.Option("--for", metavar="DURATION", help="Only for so long, such as 4d. Then the old baseline is back."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the baseline from before it was accepted.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Accept what looks like a change of unit.")] = False,
    note: NoteOption = "",
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Say that a drift is real. Gates adopt the new level, its marks end, and its records are released."""
    from gatekeeper.cli.output.actions import accept_json, accept_text
    from gatekeeper.quarantine.actions.accept import Accept
    from gatekeeper.quarantine.actions.acceptable import parse_period
    from gatekeeper.quarantine.episode_names import checked_name
    from gatekeeper.state.decisions import local_actor

    contract, group = gate.load(contract_file)
    incident = incident and (checked_name(incident, "INCIDENT") if "." in incident else incident.lower())
    action = Accept(contract, group, incident, field, parse_period(period), undo, force, note=note)
    done = action.apply(gate.connect(), local_actor())
    typer.echo(json.dumps(accept_json(done)) if output is Format.JSON else accept_text(action, done))
    raise typer.Exit(Exit.CLEAN if done.clean else Exit.FINDINGS)
