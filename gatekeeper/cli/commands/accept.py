"""`gatekeeper accept`."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.groups import with_flag_groups
from gatekeeper.cli.options.shared import ConnectionFlags, ContractArgument, Format, FormatOption, GroupOption
from gatekeeper.errors import UnusableInput
from gatekeeper.wording import listing, printable

if TYPE_CHECKING:
    from gatekeeper.quarantine.actions.accept import AcceptReport


@with_flag_groups
def accept(
    contract_file: ContractArgument,
    incident: Annotated[
        str | None, typer.Argument(metavar="INCIDENT", help="The incident's id.", show_default=False)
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
    note: Annotated[str, typer.Option("--note", metavar="TEXT", help="Why. It is kept with your name.")] = "",
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Say that a drift is real. Gates adopt the new level, and its records are released."""
    from gatekeeper.cli.output.redrive import redrive_text
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.kafka.settings import group_name
    from gatekeeper.quarantine.actions.accept import Accept
    from gatekeeper.state.decisions import local_actor

    contract = load_contract(contract_file)
    incident = incident and incident.lower()
    action = Accept(contract, group_name(contract, group), incident, field, _period(period), undo, force, note=note)
    done = action.apply(reach.connect(), local_actor())
    if output is Format.JSON:
        typer.echo(json.dumps({**vars(done), "undone": undo, "release": done.release and done.release.as_json()}))
    else:
        typer.echo("\n".join(map(printable, _lines(done, undo))))
        if done.release:
            typer.echo(redrive_text(done.release, contract))
    raise typer.Exit(Exit.FINDINGS if done.release and done.release.remaining else Exit.CLEAN)


def _period(text: str | None) -> timedelta | None:
    from gatekeeper.contract.literals import parse_duration

    try:
        return None if text is None else parse_duration(text)
    except ValueError:
        raise UnusableInput(f"--for {text!r} is not a duration", "write such as 4d or 12h") from None


def _lines(done: "AcceptReport", undo: bool) -> Iterator[str]:
    if undo:
        yield f"{done.field} is judged by its old baseline again. Records that were released stay released."
    elif done.until_ms is not None:
        until = datetime.fromtimestamp(done.until_ms // 1000, UTC).isoformat().replace("+00:00", "Z")
        yield f"Drift of {done.field} stops no record until {until}. Then its old baseline is back."
    elif done.partitions:
        yield f"Accepted {done.incident}: the new level of {done.field} is now normal."
    else:
        yield f"{done.incident} was accepted before."
    if done.pending:
        partitions = f"partition{'s' if len(done.pending) > 1 else ''} {listing([str(one) for one in done.pending])}"
        yield f"No gate has answered for {partitions}. It takes effect there when one next runs."
