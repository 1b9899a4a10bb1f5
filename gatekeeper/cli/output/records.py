"""Printing the records of `quarantine list` and `show`."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import typer

from gatekeeper.cli.options.shared import Format
from gatekeeper.wording import printable

if TYPE_CHECKING:
    from gatekeeper.quarantine.entries import QuarantineEntry
    from gatekeeper.quarantine.inspect.viewing import RecordView, RecordViewer


def print_records(
    chunks: Iterator[list["QuarantineEntry"]],
    viewer: "RecordViewer",
    limit: int,
    output: Format,
    lines: Callable[["RecordView"], Iterable[str]],
    gap: str = "",
) -> None:
    """Each record is printed as it is read, in JSON too."""
    as_json, count, more = output is Format.JSON, 0, False
    opening = '{"records": ['
    for entries in chunks:
        wanted = entries[: limit - count] if limit else entries
        for view in viewer.views(wanted):
            if as_json:
                typer.echo(f"{',' if count else opening}\n{json.dumps(view.as_json())}", nl=False)
            else:
                typer.echo((gap if count else "") + "\n".join(map(printable, lines(view))))
            count += 1
        if more := len(wanted) < len(entries):
            break
    if as_json:
        typer.echo(f'{"" if count else opening}\n], "more": {json.dumps(more)}}}')
    elif more:
        typer.echo(f"{gap}There are more than {count:,}: narrow the selection, or raise --limit (0 for all).")
    elif not count:
        typer.echo("No quarantined record is selected.")
