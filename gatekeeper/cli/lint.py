"""`gatekeeper lint`."""

import json
from dataclasses import asdict

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options import ContractsArgument, Format, FormatOption
from gatekeeper.wording import counted


def lint(contracts: ContractsArgument, output: FormatOption = Format.TEXT) -> None:
    """Find the mistakes in contracts, all at once. Exits 1 on an error; warnings alone exit 0."""
    from gatekeeper.contract.loader import contract_files, inspect_contract

    files = contract_files(contracts)
    diagnostics = [found for file in files for found in inspect_contract(file)[1]]
    errors = sum(found.severity == "error" for found in diagnostics)
    warnings = len(diagnostics) - errors
    if output is Format.JSON:
        report = {"contracts": len(files), "errors": errors, "warnings": warnings}
        typer.echo(json.dumps(report | {"findings": [asdict(found) for found in diagnostics]}))
    else:
        for found in diagnostics:
            typer.echo(str(found))
        typer.echo(f"{counted(len(files), 'contract')}: {counted(errors, 'error')}, {counted(warnings, 'warning')}")
    raise typer.Exit(Exit.FINDINGS if errors else Exit.CLEAN)
