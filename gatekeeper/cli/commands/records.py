"""`gatekeeper quarantine list`, `show` and `export`."""

import json
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.collector import collect_rarely
from gatekeeper.cli.options.groups import with_flag_groups
from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import ConnectionFlags, ContractArgument, Format, FormatOption, GroupOption
from gatekeeper.cli.output.writing import drafting
from gatekeeper.wording import counted, printable

if TYPE_CHECKING:
    from gatekeeper.quarantine.entries import Entry, Selection
    from gatekeeper.quarantine.inspect.viewing import RecordView, RecordViewer

LimitOption = Annotated[int, typer.Option(min=0, metavar="N", help="Stop after this many records; 0 for all.")]
WaitingOption = Annotated[bool, typer.Option("--waiting", help="Leave out records that were released or dismissed.")]
SensitiveOption = Annotated[
    bool, typer.Option("--show-sensitive", help="Do not mask sensitive fields, keys, headers and bytes.")
]


@with_flag_groups
def list_records(
    contract_file: ContractArgument,
    *,
    filters: Filters,
    waiting: WaitingOption = False,
    limit: LimitOption = 20,
    sensitive: SensitiveOption = False,
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """List quarantined records, three lines each."""
    from gatekeeper.quarantine.inspect.viewing import list_lines

    selection = filters.selection()
    with _reading(contract_file, reach, group, selection, waiting, sensitive) as (chunks, viewer):
        _print(chunks, viewer, limit, output, list_lines)


@with_flag_groups
def show(
    contract_file: ContractArgument,
    *,
    filters: Filters,
    waiting: WaitingOption = False,
    limit: LimitOption = 3,
    sensitive: SensitiveOption = False,
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show quarantined records whole, beside all their violations."""
    from gatekeeper.quarantine.inspect.viewing import show_lines

    selection = filters.selection()
    with _reading(contract_file, reach, group, selection, waiting, sensitive) as (chunks, viewer):
        _print(chunks, viewer, limit, output, show_lines, gap="\n")


@with_flag_groups
def export(
    contract_file: ContractArgument,
    *,
    file: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A name that ends .jsonl, .csv or .parquet.")
    ],
    filters: Filters,
    waiting: WaitingOption = False,
    sensitive: SensitiveOption = False,
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write quarantined records to JSON Lines, CSV or Parquet."""
    from gatekeeper.quarantine.inspect.export import writer_for

    selection = filters.selection()
    write = writer_for(file)
    with (
        drafting(file, "-o", private=True) as draft,
        _reading(contract_file, reach, group, selection, waiting, sensitive) as (chunks, viewer),
    ):
        count = write(chunks, viewer, draft)
    if output is Format.JSON:
        typer.echo(json.dumps({"file": str(file), "records": count, "masked": viewer.masking}))
    else:
        masked = ", with sensitive values masked" if viewer.masking else ""
        typer.echo(printable(f"Wrote {counted(count, 'record')} to {file}{masked}."))


@contextmanager
def _reading(
    contract_file: Path,
    reach: ConnectionFlags,
    group: str | None,
    selection: "Selection",
    waiting: bool,
    sensitive: bool,
) -> Iterator[tuple[Iterator[list["Entry"]], "RecordViewer"]]:
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.kafka.registry.client import Registry
    from gatekeeper.kafka.settings import group_name, topics_of
    from gatekeeper.quarantine.entries import open_reader, read_entries, stored_spans
    from gatekeeper.quarantine.inspect.viewing import Audience, RecordViewer
    from gatekeeper.state.ledger import Ledger

    collect_rarely()
    contract = load_contract(contract_file)
    topics, connection = topics_of(contract), reach.connect()
    registry = Registry.of(contract, connection, group_name(contract, group))
    with open_reader(connection, group_name(contract, group)) as reader:
        ledger, spans = Ledger.load(reader, topics), stored_spans(reader, topics)

        def chunks() -> Generator[list["Entry"], None, None]:
            # One partition after another, so that the same command prints the same lines.
            for partition, span in spans.items():
                for entries in read_entries(reader, topics, selection, spans={partition: span}):
                    yield [e for e in entries if not (waiting and ledger.entry(e.source_partition, e.source_offset))]

        with closing(chunks()) as opened:
            yield opened, RecordViewer(contract, registry, ledger, Audience.TRUSTED if sensitive else Audience.TERMINAL)


def _print(
    chunks: Iterator[list["Entry"]],
    viewer: "RecordViewer",
    limit: int,
    output: Format,
    lines: Callable[["RecordView"], list[str]],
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
                typer.echo((gap if count else "") + "\n".join(lines(view)))
            count += 1
        if more := len(wanted) < len(entries):
            break
    if as_json:
        typer.echo(f'{"" if count else opening}\n], "more": {json.dumps(more)}}}')
    elif more:
        typer.echo(f"{gap}There are more than {count:,}: narrow the selection, or raise --limit (0 for all).")
    elif not count:
        typer.echo("No quarantined record is selected.")
