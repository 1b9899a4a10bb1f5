"""`gatekeeper quarantine repair`."""

import json
from functools import partial
from typing import Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.shared import ApplyOption, ContractArgument, Format, FormatOption, GateFlags, NoteOption
from gatekeeper.cli.process import collect_rarely

IncidentArgument = Annotated[
    str, typer.Argument(metavar="INCIDENT", help="An incident's id, or one episode as ID.SUFFIX.", show_default=False)
]


def repair(
    contract_file: ContractArgument,
    incident: IncidentArgument,
    *,
    apply: ApplyOption = False,
    note: NoteOption = "",
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Work out which of an incident's records to fix and which to release as they are.

    It is a dry run without --apply, and exits 1 if any of them stays in quarantine.
    """
    from gatekeeper.cli.output.progress import progress_line
    from gatekeeper.cli.output.repair import repair_json, repair_text
    from gatekeeper.quarantine.actions.repair.action import RepairIncident
    from gatekeeper.quarantine.episode_names import checked_name
    from gatekeeper.state.decisions import local_actor

    name = checked_name(incident, "INCIDENT")
    collect_rarely()
    contract, group = gate.load(contract_file)
    action, connection = RepairIncident(contract, group, name, note=note), gate.connect()
    with progress_line() as show:
        run = partial(action.apply, connection, local_actor()) if apply else partial(action.plan, connection)
        report = run(lambda progress: show(str(progress)))
    typer.echo(json.dumps(repair_json(action, report)) if output is Format.JSON else repair_text(action, report))
    raise typer.Exit(Exit.FINDINGS if report.release.remaining else Exit.CLEAN)
