"""`gatekeeper quarantine summary`."""

import json

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags
from gatekeeper.cli.process import collect_rarely


def summary(
    contract_file: ContractArgument,
    *,
    filters: Filters,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Count what is quarantined, by incident and reason. Exits 1 while anything waits."""
    from gatekeeper.quarantine.entries import open_reader
    from gatekeeper.quarantine.inspect.summary import summarise
    from gatekeeper.quarantine.inspect.summary_output import summary_json, summary_text

    collect_rarely()
    contract, group, selection = filters.load(contract_file, gate)
    with open_reader(gate.connect(), group) as reader:
        found = summarise(reader, contract, group, selection)
    typer.echo(json.dumps(summary_json(found)) if output is Format.JSON else summary_text(found))
    raise typer.Exit(Exit.CLEAN if found.clean else Exit.FINDINGS)
