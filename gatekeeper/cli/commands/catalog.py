"""`gatekeeper publish` and `gatekeeper catalog`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.commands.diff import review_json, review_lines
from gatekeeper.cli.options.shared import ContractsArgument, Format, FormatOption
from gatekeeper.cli.output.diagnostics import (
    CheckedFile,
    DiagnosticsReport,
    FindingsFormat,
    FindingsFormatOption,
    finish,
    today,
)
from gatekeeper.errors import UnusableInput
from gatekeeper.wording import counted, listing, printable

if TYPE_CHECKING:
    from gatekeeper.contract.catalog import Manifest

CatalogOption = Annotated[
    Path, typer.Option("--catalog", envvar="GATEKEEPER_CATALOG", metavar="FOLDER", help="The catalog's folder.")
]
RunCatalogOption = Annotated[
    Path | None,
    typer.Option(
        "--catalog",
        envvar="GATEKEEPER_CATALOG",
        metavar="FOLDER",
        help="Run only published contracts, each given as NAME@VERSION.",
    ),
]


def publish(
    contracts: ContractsArgument, root: CatalogOption, output: FindingsFormatOption = FindingsFormat.TEXT
) -> None:
    """Put versions in the catalog for good, with their schemas and profiles. Exits 1 if `diff` refuses one."""
    from gatekeeper.ci import publish as publishing
    from gatekeeper.contract.catalog import Catalog
    from gatekeeper.contract.loader import contract_files, load_contract
    from gatekeeper.contract.versions import rank

    # A catalog may lie inside the folder that is published, and what it holds is no candidate.
    files = [file for file in contract_files(contracts) if file in contracts or not _lies_in(file, root)]
    loaded = sorted(map(load_contract, files), key=lambda contract: (contract.name, rank(contract.version)))
    if not root.exists():
        root.mkdir(parents=True)
    checked, facts = [], []
    for contract in loaded:
        done = publishing.publish(contract, Catalog(root), today())
        said = {
            "published": f"is published in {root / contract.name / contract.version}",
            "unchanged": "is in the catalog already",
            "refused": "is not published",
        }
        lines = [*(review_lines(done.review) if done.review else ()), f"{contract.label} {said[done.outcome]}"]
        checked.append(CheckedFile(str(contract.path), done.review.findings if done.review else (), lines))
        fact = {"name": contract.name, "version": contract.version, "outcome": done.outcome}
        facts.append(fact | {"diff": done.review and review_json(done.review)})
    finish(DiagnosticsReport("publish", checked, counted(len(checked), "contract"), {"contracts": facts}), output)


def catalog(
    root: CatalogOption,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="List every version of this contract.")] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """List the newest version of each published contract."""
    from gatekeeper.contract.catalog import Catalog

    found = Catalog(root)
    if name is None:
        entries = [found.entry(each, found.versions(each)[-1]) for each in found.names()]
    else:
        entries = [found.entry(name, version) for version in found.known_versions(name)]
    if output is Format.JSON:
        hidden = {"format", "contract", "files"}
        listed = [each.manifest.model_dump(mode="json", exclude=hidden) | {"path": str(each.path)} for each in entries]
        typer.echo(json.dumps({"contracts": listed}))
        return
    rows = [["CONTRACT", "PUBLISHED", "OWNER", "READ FROM", "DEPRECATED"], *(_row(each.manifest) for each in entries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    typer.echo("\n".join(table) if entries else printable(f"Nothing is published in {root}."))


def published_files(arguments: list[Path], root: Path | None) -> list[Path]:
    """The contracts that `run` is given. With a catalog they are names, and only what is published is found."""
    from gatekeeper.contract.catalog import Catalog

    if root is None:
        for argument in arguments:
            if "@" in argument.name and not argument.exists() and argument.suffix not in (".yaml", ".yml"):
                raise UnusableInput(f"{argument} is not a file", "for a published contract, add --catalog FOLDER")
        return arguments
    files = []
    for argument in arguments:
        name, _, pin = str(argument).partition("@")
        if not pin:
            raise UnusableInput(
                f"{argument} is not NAME@VERSION", "with --catalog, name a version, such as rides@2.1.0"
            )
        files.append(Catalog(root).find(name, pin).verified_path())
    return files


def _lies_in(file: Path, root: Path) -> bool:
    from gatekeeper.contract.catalog import MANIFEST

    return any(
        above.parent.parent == root.resolve() and (above / MANIFEST).exists() for above in file.resolve().parents
    )


def _row(manifest: "Manifest") -> list[str]:
    owner = f"{manifest.team} ({manifest.on_call})" if manifest.on_call else manifest.team
    going = listing([f"{name} (until {day})" if day else name for name, day in manifest.deprecated.items()])
    cells = (f"{manifest.name}@{manifest.version}", str(manifest.published), owner, manifest.topic or "", going)
    return list(map(printable, cells))
