"""`gatekeeper resume`."""

import json
from typing import Annotated

import typer

from gatekeeper.cli.options.groups import with_flag_groups
from gatekeeper.cli.options.shared import ConnectionFlags, ContractArgument, Format, FormatOption, GroupOption
from gatekeeper.wording import printable


@with_flag_groups
def resume(
    contract_file: ContractArgument,
    *,
    partition: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only this partition.")] = None,
    note: Annotated[str, typer.Option("--note", metavar="TEXT", help="Why. It is kept with your name.")] = "",
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Go on past a halt. The record that caused it is quarantined."""
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.kafka.settings import group_name
    from gatekeeper.quarantine.actions.resume import Resume
    from gatekeeper.state.decisions import local_actor

    contract = load_contract(contract_file)
    group = group_name(contract, group)
    halts = Resume(contract, group, partition, note=note).apply(reach.connect(), local_actor())
    if output is Format.JSON:
        resumed = [
            {"partition": each, "offset": halt.offset, "detail": halt.violation.detail} for each, halt in halts.items()
        ]
        typer.echo(json.dumps({"resumed": resumed}))
        return
    for each, halt in halts.items():
        typer.echo(f"Partition {each} will go on from offset {halt.offset}, where {printable(halt.violation.detail)}.")
    if not halts:
        typer.echo(f"The group {group} has no halted partition{'' if partition is None else f' {partition}'}.")
