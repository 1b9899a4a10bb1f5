"""`gatekeeper learn`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options.files import FileFlags
from gatekeeper.cli.options.groups import with_flag_groups
from gatekeeper.cli.options.selection import Filters, SinceOption, UntilOption
from gatekeeper.cli.options.shared import ConnectionFlags, Format, FormatOption
from gatekeeper.cli.output.writing import refuse_overwriting, write_file
from gatekeeper.errors import UnusableInput
from gatekeeper.files.options import FileOptions, OnNote
from gatekeeper.wording import printable

if TYPE_CHECKING:
    from gatekeeper.columns.columns import Columns
    from gatekeeper.contract.model import Contract
    from gatekeeper.learn.learner import LearnResult

HistoryArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[FILE]", help="History in order: CSV, JSON Lines, JSON, Parquet or Avro.", show_default=False
    ),
]
OutputOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="CONTRACT", help="The contract to write. Its profile goes beside it.")
]
TopicOption = Annotated[
    str | None,
    typer.Option("--topic", metavar="NAME", help="Learn from this topic. Beside FILE, it only names the contract's."),
]
SubjectOption = Annotated[
    str | None, typer.Option("--subject", metavar="NAME", help="Start from this subject's schema, or an .avsc as FILE.")
]
WindowOption = Annotated[
    int | None,
    typer.Option(
        "--window", metavar="N", min=1, max=100_000, help="Records in a window; by default, to suit their rate."
    ),
]
EventTimeOption = Annotated[
    str | None, typer.Option("--event-time", metavar="FIELD", help="The timestamp that says when a record happened.")
]
UpdateOption = Annotated[bool, typer.Option("--update", help="Refit the profile of a contract, and keep what it says.")]


@with_flag_groups
def learn(
    file: HistoryArgument = None,
    *,
    path: OutputOption,
    topic: TopicOption = None,
    subject: SubjectOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    window: WindowOption = None,
    event_time: EventTimeOption = None,
    update: UpdateOption = False,
    output: FormatOption = Format.TEXT,
    reach: ConnectionFlags,
    file_flags: FileFlags,
) -> None:
    """Write a contract and its profile from good history, and show what they would have stopped."""
    from gatekeeper.cli.commands import learn_schema
    from gatekeeper.cli.output.learn import report_json, report_text
    from gatekeeper.files.reading import infer_columns
    from gatekeeper.learn import learner

    if file is None and topic is None and subject is None:
        raise UnusableInput("there is no history to learn from", "name a FILE, or a topic with --topic")
    if (file or subject) and (since or until):
        raise UnusableInput("--since and --until are for a topic's history", "leave them out")
    written, notes = _present_text(path, file, update), set[str]()
    if source := learn_schema.source_of(file, subject, update):
        schema = learn_schema.fetch(source, reach)
        learn_schema.learn_from(schema, source, path, learn_schema.Keys(topic, event_time, window), output)
        return
    _refuse_editing_odcs(written or "", path, flagged=bool(window or event_time))
    if file is None:
        from gatekeeper.kafka.history import TopicHistory

        period = Filters(since, until).selection()
        history = TopicHistory(reach.connect(), str(topic), period.since_ms, period.until_ms)
        request = learner.LearnRequest(path, history.infer_columns(), "topic", topic, window, event_time, written)
        result = learner.learn(request, lambda contract: history.read_columns(contract.expectation))
        notes.update(printable(f"{name} is encrypted, so nothing is learned about it") for name in history.encrypted)
    else:
        options = file_flags.options()
        request = learner.LearnRequest(path, infer_columns(file, options), "file", topic, window, event_time, written)
        result = learner.learn(request, lambda contract: _read_file(file, options, contract, notes.add))
    _save(result, written, file)
    remarks = sorted(notes)
    typer.echo(json.dumps(report_json(result, remarks)) if output is Format.JSON else report_text(result, remarks))


def _read_file(file: Path, options: FileOptions, contract: "Contract", note: OnNote) -> Iterator[tuple[int, "Columns"]]:
    """As one partition."""
    from gatekeeper.cli.output.progress import progress_bar
    from gatekeeper.files.reading import read_columns

    with progress_bar(file.name) as on_progress:
        for columns in read_columns(file, contract.expectation, options.for_contract(contract), on_progress, note):
            yield 0, columns


def _save(result: "LearnResult", written: str | None, file: Path | None) -> None:
    from gatekeeper.contract.profile import profile_text

    path, profile_path = result.contract.path, result.contract.profile_path
    assert profile_path
    refuse_overwriting(profile_path, "learn", [path, file])
    _write(profile_path, profile_text(result.profile))
    if result.text != written:
        _write(path, result.text)


def _present_text(path: Path, file: Path | None, update: bool) -> str | None:
    """What an update starts from. Mistakes about the output are found here, before history is read."""
    from gatekeeper.charsets import read_text
    from gatekeeper.limits import MAX_CONTRACT_BYTES

    refuse_overwriting(path, "learn", [file])
    if not path.parent.is_dir() or path.is_dir():
        raise UnusableInput(printable(f"{path} cannot be written"), "give -o a file in a folder that exists")
    if not update:
        if path.exists() and path.stat().st_size:
            raise UnusableInput(printable(f"{path} exists"), "pass --update to refit it and keep what it says")
        return None
    try:
        return read_text(path, MAX_CONTRACT_BYTES)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UnusableInput(
            printable(f"{path} cannot be read: {cause}"), "for a new contract, leave out --update"
        ) from None


def _refuse_editing_odcs(text: str, path: Path, *, flagged: bool) -> None:
    """An update writes keys where a contract has them, which is not where an ODCS file does."""
    from gatekeeper.contract.loader import contract_to_refit
    from gatekeeper.contract.odcs.reading import is_odcs

    if is_odcs(text) and (flagged or contract_to_refit(text, path).profile_path is None):
        keys = "`window` and `event_time`" if flagged else f"`profile: {path.stem}.profile.json`"
        hint = f"put {keys} in its top-level `gatekeeper` custom property; --update then writes only the profile"
        raise UnusableInput(printable(f"{path} is an ODCS file, which learn does not edit"), hint)


def _write(path: Path, text: str) -> None:
    """An older file's line ends are kept."""
    newline = "\r\n" if path.is_file() and b"\r\n" in path.read_bytes() else "\n"
    write_file(path, text.replace("\n", newline).encode(), "-o")
