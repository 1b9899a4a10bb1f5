"""`gatekeeper quarantine dismiss`."""

import json

import typer

from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import (
    ApplyOption,
    ConnectionFlags,
    ContractArgument,
    Format,
    FormatOption,
    GroupOption,
    NoteOption,
)


def dismiss(
    contract_file: ContractArgument,
    *,
    note: NoteOption,
    apply: ApplyOption = False,
    filters: Filters,
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Give up on quarantined records, so that they no longer count as waiting.

    It is a dry run without --apply. The records stay in the quarantine topic.
    """
    from gatekeeper.cli.output.actions import dismissal_json, dismissal_text
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.kafka.run_settings import group_name
    from gatekeeper.quarantine.actions.dismiss import Dismiss
    from gatekeeper.state.decisions import local_actor

    selection = filters.selection()
    contract = load_contract(contract_file)
    action, connection = Dismiss(contract, group_name(contract, group), selection, note=note), reach.connect()
    done = action.apply(connection, local_actor()) if apply else action.plan(connection)
    typer.echo(json.dumps(dismissal_json(done)) if output is Format.JSON else dismissal_text(done))
