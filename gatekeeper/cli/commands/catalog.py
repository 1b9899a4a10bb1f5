"""`gatekeeper catalog`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options.shared import CatalogOption, Format, FormatOption
from gatekeeper.wording import listing, printable

if TYPE_CHECKING:
    from gatekeeper.contract.catalog import Manifest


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


def _row(manifest: "Manifest") -> list[str]:
    owner = f"{manifest.team} ({manifest.on_call})" if manifest.on_call else manifest.team
    going = listing([f"{name} (until {day})" if day else name for name, day in manifest.deprecated.items()])
    cells = (f"{manifest.name}@{manifest.version}", str(manifest.published), owner, manifest.topic or "", going)
    return list(map(printable, cells))
