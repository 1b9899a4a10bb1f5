"""`gatekeeper export`."""

from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.ci.export.targets import ExportFormat, exported
from gatekeeper.cli.options.shared import ContractArgument
from gatekeeper.cli.output.writing import refuse_overwriting, write_file
from gatekeeper.wording import listing, printable


def export(
    contract_path: ContractArgument,
    target: Annotated[ExportFormat, typer.Option("--to", help="The format to write.", case_sensitive=False)],
    output_path: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write to this file, and print nothing.")
    ] = None,
) -> None:
    """Write a contract as ODCS, an Avro schema, a dbt model or a Markdown page."""
    from gatekeeper.contract.loader import load_contract

    contract = load_contract(contract_path)
    refuse_overwriting(output_path, "-o", contract.snapshot.files)
    text, left_out = exported(contract, target, output_path and output_path.parent)
    if left_out:
        typer.echo(printable(f"The model leaves out {listing(left_out, 20)}."), err=True)
    if output_path:
        write_file(output_path, [text.encode()], "-o")
    else:
        typer.echo(text.encode(), nl=False)
