"""`gatekeeper quarantine redrive` and `gatekeeper quarantine dismiss`."""

import json
from functools import partial
from typing import Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.groups import with_flag_groups
from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import ConnectionFlags, ContractArgument, Format, FormatOption, GroupOption
from gatekeeper.wording import counted

ApplyOption = Annotated[bool, typer.Option("--apply", help="Do it. Without this, nothing is written.")]


@with_flag_groups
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
    note: Annotated[str, typer.Option("--note", metavar="TEXT", help="Why. It is kept with your name.")] = "",
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Judge quarantined records again, and release those that pass.

    It is a dry run without --apply, and exits 1 if any selected record stays in quarantine.
    """
    from gatekeeper.cli.output.progress import progress_line
    from gatekeeper.cli.output.redrive import redrive_text
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.kafka.settings import group_name
    from gatekeeper.quarantine.actions.redrive.releasing import Redrive
    from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
    from gatekeeper.quarantine.actions.repair.sql import Fix
    from gatekeeper.state.decisions import local_actor

    parsed_fixes, headers = tuple(map(Fix.parse, fixes or ())), frozenset(dropped_headers or ())
    request = RedriveRequest(filters.selection(), where, parsed_fixes, headers, dismissed, force)
    contract = load_contract(contract_file)
    action, connection = Redrive(contract, group_name(contract, group), request, note=note), reach.connect()
    with progress_line() as show:
        run = partial(action.apply, connection, local_actor()) if apply else partial(action.plan, connection)
        report = run(lambda so_far: show(f"{counted(so_far.selected, 'record')} judged"))
    typer.echo(json.dumps(report.as_json()) if output is Format.JSON else redrive_text(report, contract))
    raise typer.Exit(Exit.FINDINGS if report.remaining else Exit.CLEAN)


@with_flag_groups
def dismiss(
    contract_file: ContractArgument,
    *,
    note: Annotated[str, typer.Option("--note", metavar="TEXT", help="Why. It is kept with your name.")],
    apply: ApplyOption = False,
    filters: Filters,
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Give up on quarantined records, so that they no longer count as waiting.

    It is a dry run without --apply. The records stay in the quarantine topic.
    """
    from gatekeeper.cli.output.redrive import dismissal_text
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.kafka.settings import group_name
    from gatekeeper.quarantine.actions.dismiss import Dismiss
    from gatekeeper.state.decisions import local_actor

    selection = filters.selection()
    contract = load_contract(contract_file)
    action, connection = Dismiss(contract, group_name(contract, group), selection, note=note), reach.connect()
    done = action.apply(connection, local_actor()) if apply else action.plan(connection)
    counts = {"dismissed": done.reasons.total(), "reasons": done.reasons, "earlier": done.earlier}
    typer.echo(json.dumps({"applied": apply, **counts}) if output is Format.JSON else dismissal_text(done))
