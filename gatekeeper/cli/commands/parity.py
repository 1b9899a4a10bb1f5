"""`gatekeeper parity`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.files import TextFlags
from gatekeeper.cli.options.shared import Format, FormatOption


def parity(
    training: Annotated[Path, typer.Argument(metavar="TRAINING", help="The features as training computed them.")],
    serving: Annotated[Path, typer.Argument(metavar="SERVING", help="The same features as serving computed them.")],
    *,
    keys: Annotated[
        list[str],
        typer.Option("--key", metavar="FIELD", help="What matches a row with its twin; repeat it for several."),
    ],
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="How far two numbers may differ, as a share of the larger. [default: 1e-6 for floats, otherwise 0]",
        ),
    ] = None,
    abs_tolerance: Annotated[float, typer.Option(metavar="NUMBER", help="A difference that is always allowed.")] = 1e-9,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Leave a field out; repeat it for several.")
    ] = None,
    partial: Annotated[bool, typer.Option("--partial", help="Allow keys that only one file has.")] = False,
    contract_path: Annotated[
        Path | None,
        typer.Option("--contract", metavar="FILE", help="Read its fields in their types, and hide the sensitive ones."),
    ] = None,
    output: FormatOption = Format.TEXT,
    text_flags: TextFlags,
) -> None:
    """Compare the features of training and serving, key by key. Exits 1 where they differ."""
    from gatekeeper.ci.parity.comparison import FeatureComparison, as_json, as_text, compare
    from gatekeeper.ci.parity.tables import read_tables
    from gatekeeper.contract.loader import load_contract

    contract = load_contract(contract_path) if contract_path else None
    options = text_flags.options()
    comparison = FeatureComparison(_names(keys), tolerance, abs_tolerance, _names(ignore or []), partial)
    result = compare(*read_tables(training, serving, options, contract), comparison)
    typer.echo(json.dumps(as_json(result)) if output is Format.JSON else as_text(result))
    raise typer.Exit(Exit.CLEAN if result.agrees else Exit.FINDINGS)


def _names(given: list[str]) -> tuple[str, ...]:
    return tuple(name.strip() for flag in given for name in flag.split(","))
