"""`gatekeeper quarantine redrive`."""

import json
from functools import partial
from typing import Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import ApplyOption, ContractArgument, Format, FormatOption, GateFlags, NoteOption


def redrive(
    contract_file: ContractArgument,
    *,
    apply: ApplyOption = False,
    fixes: Annotated[
        list[str] | None,
        typer.Option("--fix", metavar="'FIELD = SQL'", help="Set a field from the record's own fields. Repeatable."),
    ] = None,
    where: Annotated[
        str | None, typer.Option("--where", metavar="SQL", help="Only records for which this is true.")
    ] = None,
    filters: Filters,
    dismissed: Annotated[bool, typer.Option("--dismissed", help="Take dismissed records too.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Release records that only a window rule holds.")] = False,
    dropped_headers: Annotated[
        list[str] | None,
        typer.Option("--drop-header", metavar="NAME", help="Leave this header off released records. Repeatable."),
    ] = None,
    note: NoteOption = "",
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Judge quarantined records again, and release those that pass.

    It is a dry run without --apply, and exits 1 if any selected record stays in quarantine.
    """
    from gatekeeper.cli.output.actions import redrive_text
    from gatekeeper.cli.output.progress import progress_line
    from gatekeeper.quarantine.actions.redrive.action import Redrive
    from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
    from gatekeeper.quarantine.actions.repair.fixes import Fix
    from gatekeeper.state.decisions import local_actor

    parsed_fixes, headers = tuple(map(Fix.parse, fixes or ())), frozenset(dropped_headers or ())
    contract, group, selection = filters.load(contract_file, gate)
    request = RedriveRequest(selection, where, parsed_fixes, headers, dismissed, force)
    action, connection = Redrive(contract, group, request, note=note), gate.connect()
    with progress_line() as show:
        run = partial(action.apply, connection, local_actor()) if apply else partial(action.plan, connection)
        report = run(lambda progress: show(str(progress)))
    typer.echo(json.dumps(report.as_json()) if output is Format.JSON else redrive_text(action, report))
    raise typer.Exit(Exit.FINDINGS if report.remaining else Exit.CLEAN)
