"""`gatekeeper resume`."""

import json
from typing import Annotated

import typer

from gatekeeper.cli.options.shared import (
    ConnectionFlags,
    ContractArgument,
    Format,
    FormatOption,
    GroupOption,
    NoteOption,
)


def resume(
    contract_file: ContractArgument,
    *,
    partition: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this partition.")] = None,
    note: NoteOption = "",
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Go on past a halt. The record that caused it is quarantined."""
    from gatekeeper.cli.output.actions import resume_json, resume_text
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.kafka.run_settings import group_name
    from gatekeeper.quarantine.actions.resume import Resume
    from gatekeeper.state.decisions import local_actor

    contract = load_contract(contract_file)
    action = Resume(contract, group_name(contract, group), partition, note=note)
    halts = action.apply(reach.connect(), local_actor())
    typer.echo(json.dumps(resume_json(halts)) if output is Format.JSON else resume_text(action, halts))
