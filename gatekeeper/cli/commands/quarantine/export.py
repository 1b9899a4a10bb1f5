"""`gatekeeper quarantine export`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.cli.options.records import SensitiveOption, WaitingOption, selected_records
from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags
from gatekeeper.cli.output.writing import drafting
from gatekeeper.wording import counted, printable


def export(
    contract_file: ContractArgument,
    *,
    file: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A name that ends .jsonl, .csv or .parquet.")
    ],
    filters: Filters,
    waiting: WaitingOption = False,
    sensitive: SensitiveOption = False,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write quarantined records to JSON Lines, CSV or Parquet."""
    from gatekeeper.quarantine.inspect.export import writer_for

    write = writer_for(file)
    with (
        drafting(file, "-o", private=True) as draft,
        selected_records(contract_file, gate, filters, waiting, sensitive) as (chunks, viewer),
    ):
        count = write(chunks, viewer, draft)
    if output is Format.JSON:
        typer.echo(json.dumps({"file": str(file), "records": count, "masked": viewer.masking}))
    else:
        masked = ", with sensitive values masked" if viewer.masking else ""
        typer.echo(printable(f"Wrote {counted(count, 'record')} to {file}{masked}."))
