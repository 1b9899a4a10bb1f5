"""`gatekeeper quarantine dismiss`."""

import json

import typer

from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import ApplyOption, ContractArgument, Format, FormatOption, GateFlags, NoteOption


def dismiss(
    contract_file: ContractArgument,
    *,
    note: NoteOption,
    apply: ApplyOption = False,
    filters: Filters,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Give up on quarantined records, so that they no longer count as waiting.

    It is a dry run without --apply. The records stay in the quarantine topic.
    """
    from gatekeeper.cli.output.actions import dismissal_json, dismissal_text
    from gatekeeper.quarantine.actions.dismiss import Dismiss
    from gatekeeper.state.decisions import local_actor

    contract, group, selection = filters.load(contract_file, gate)
    action, connection = Dismiss(contract, group, selection, note=note), gate.connect()
    done = action.apply(connection, local_actor()) if apply else action.plan(connection)
    typer.echo(json.dumps(dismissal_json(done)) if output is Format.JSON else dismissal_text(done))
