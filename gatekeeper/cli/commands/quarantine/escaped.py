"""`gatekeeper quarantine escaped`."""

import json
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.cli.commands.quarantine.repair import IncidentArgument
from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.records import SensitiveOption
from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags
from gatekeeper.cli.output.writing import drafting
from gatekeeper.cli.process import collect_rarely


def escaped(
    contract_file: ContractArgument,
    incident: IncidentArgument,
    *,
    file: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Export them too, to a .jsonl, .csv or .parquet."),
    ] = None,
    sensitive: SensitiveOption = False,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """List the validated records that an incident's fault probably touched. Exits 1 if there are any."""
    from gatekeeper.cli.output.repair import WrittenExport, escaped_json, escaped_text
    from gatekeeper.quarantine.actions.repair.escaped import EscapedViewer, escaped_entries, find_escapes
    from gatekeeper.quarantine.actions.repair.inquiry import Inquiry
    from gatekeeper.quarantine.episode_names import checked_name
    from gatekeeper.quarantine.inspect.export import writer_for

    name, write, written = checked_name(incident, "INCIDENT"), file and writer_for(file), None
    collect_rarely()
    contract, group = gate.load(contract_file)
    with ExitStack() as stack:
        draft = file and stack.enter_context(drafting(file, "-o", private=True))
        inquiry = stack.enter_context(closing(Inquiry(gate.connect(), contract, group)))
        found = find_escapes(inquiry, name)
        if write and draft:
            viewer = EscapedViewer.of(inquiry, show_sensitive=sensitive)
            written = WrittenExport(str(file), write(escaped_entries(inquiry, found), viewer, draft), viewer.masking)
    is_json = output is Format.JSON
    typer.echo(
        json.dumps(escaped_json(contract, found, written)) if is_json else escaped_text(contract, found, written)
    )
    raise typer.Exit(Exit.FINDINGS if any(each.rows.height for each in found) else Exit.CLEAN)
