"""`gatekeeper resume`."""

import json
from typing import Annotated

import typer

from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags, NoteOption


def resume(
    contract_file: ContractArgument,
    *,
    partition: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this partition.")] = None,
    note: NoteOption = "",
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Go on past a halt. The record that caused it is quarantined."""
    from gatekeeper.cli.output.actions import resume_json, resume_text
    from gatekeeper.quarantine.actions.resume import Resume
    from gatekeeper.state.decisions import local_actor

    contract, group = gate.load(contract_file)
    action = Resume(contract, group, partition, note=note)
    halts = action.apply(gate.connect(), local_actor()).halts
    typer.echo(json.dumps(resume_json(halts)) if output is Format.JSON else resume_text(action, halts))
