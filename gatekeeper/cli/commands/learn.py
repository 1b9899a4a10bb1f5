"""`gatekeeper learn`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options.files import FileFlags
from gatekeeper.cli.options.selection import Filters, SinceOption, UntilOption
from gatekeeper.cli.options.shared import ConnectionFlags, Format, FormatOption
from gatekeeper.errors import UnusableInput

if TYPE_CHECKING:
    from gatekeeper.columns.columns import Columns
    from gatekeeper.contract.model import Contract


def learn(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="History in order: CSV, JSON Lines, JSON, Parquet or Avro.", show_default=False
        ),
    ] = None,
    *,
    path: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="CONTRACT", help="The contract to write. Its profile goes beside it."),
    ],
    topic: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Learn from this topic. Beside FILE, it only names the contract's."),
    ] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start from this subject's schema, or an .avsc as FILE.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    window: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=100_000, help="Records in a window; by default, to suit their rate."),
    ] = None,
    event_time: Annotated[
        str | None, typer.Option(metavar="FIELD", help="The timestamp that says when a record happened.")
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Refit the profile of a contract, and keep what it says.")
    ] = False,
    output: FormatOption = Format.TEXT,
    servers: ConnectionFlags,
    file_flags: FileFlags,
) -> None:
    """Write a contract and its profile from good history, and show what they would have stopped."""
    from gatekeeper.cli.output.learn import refuse_output, report_json, report_text, save, save_draft
    from gatekeeper.cli.output.progress import progress_bar
    from gatekeeper.files.reading import infer_columns, read_columns
    from gatekeeper.learn import learner
    from gatekeeper.learn.contract_text import text_to_update
    from gatekeeper.learn.from_schema import is_schema_file, learn_from_schema, schema_file

    if file is None and topic is None and subject is None:
        raise UnusableInput("there is no history to learn from", "name a FILE, or a topic with --topic")
    if (file or subject) and (since or until):
        raise UnusableInput("--since and --until are for a topic's history", "leave them out")
    if file and subject:
        raise UnusableInput("both a FILE and --subject are given", "leave out one of them")
    refuse_output(path, file, update)
    if source := subject or (file if file and is_schema_file(file) else None):
        if update:
            raise UnusableInput("--update needs history, and a schema has none", "name a file of records, or a --topic")
        schema = schema_file(source)[0] if isinstance(source, Path) else servers.newest_schema(source)
        contract, draft = learn_from_schema(schema, source, path, topic, event_time, window)
        typer.echo(save_draft(contract, draft, source, output))
        return
    written = text_to_update(path, sets_keys=bool(window or event_time)) if update else None
    notes, options = set[str](), file_flags.options()

    def read_file(contract: "Contract") -> Iterator[tuple[int, "Columns"]]:
        """As one partition."""
        assert file
        with progress_bar(file.name) as progress:
            chunks = read_columns(file, contract.expectation, options.for_contract(contract), progress, notes.add)
            yield from ((0, columns) for columns in chunks)

    if file:
        request = learner.LearnRequest(path, infer_columns(file, options), "file", topic, window, event_time, written)
        result = learner.learn(request, read_file)
    else:
        from gatekeeper.quarantine.topic_learning import learn_from_topic

        request = learner.LearnRequest(path, (), "topic", topic, window, event_time, written)
        period = Filters(since, until).selection()
        result = learn_from_topic(servers.connect(), request, period.since_ms, period.until_ms, notes.add)
    save(result, written, file)
    remarks = sorted(notes)
    typer.echo(json.dumps(report_json(result, remarks)) if output is Format.JSON else report_text(result, remarks))
