"""`gatekeeper export`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.cli.options.shared import ContractArgument
from gatekeeper.cli.output.writing import refuse_overwriting, write_file
from gatekeeper.wording import listing, printable


class ExportFormat(StrEnum):
    ODCS = "odcs"
    AVRO = "avro"
    DBT = "dbt"
    MARKDOWN = "markdown"


def export(
    contract_path: ContractArgument,
    target: Annotated[ExportFormat, typer.Option("--to", help="The format to write.", case_sensitive=False)],
    output_path: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write to this file, and print nothing.")
    ] = None,
) -> None:
    """Write a contract as ODCS, an Avro schema, a dbt model or a Markdown page."""
    from gatekeeper.ci.export.avro import to_avro
    from gatekeeper.ci.export.dbt import left_out_of_dbt, to_dbt
    from gatekeeper.ci.export.markdown import to_markdown
    from gatekeeper.ci.export.odcs import to_odcs
    from gatekeeper.contract.loader import load_contract

    contract = load_contract(contract_path)
    refuse_overwriting(output_path, "-o", contract.snapshot.files)
    match target:
        case ExportFormat.ODCS:
            text = to_odcs(contract, output_path and output_path.parent)
        case ExportFormat.AVRO:
            text = json.dumps(to_avro(contract), indent=2) + "\n"
        case ExportFormat.MARKDOWN:
            text = to_markdown(contract)
        case ExportFormat.DBT:
            text = to_dbt(contract)
            if left_out := left_out_of_dbt(contract):
                typer.echo(printable(f"The model leaves out {listing(left_out, 20)}."), err=True)
    if output_path:
        write_file(output_path, text.encode(), "-o")
    else:
        typer.echo(text.encode(), nl=False)
