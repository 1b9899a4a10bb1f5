"""The options of `quarantine list`, `show` and `export`, and the records that they select."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import GateFlags
from gatekeeper.cli.process import collect_rarely

if TYPE_CHECKING:
    from gatekeeper.quarantine.entries import QuarantineEntry
    from gatekeeper.quarantine.inspect.viewing import RecordViewer

LimitOption = Annotated[int, typer.Option(min=0, metavar="N", help="Stop after this many records; 0 for all.")]
WaitingOption = Annotated[bool, typer.Option("--waiting", help="Leave out records that were released or dismissed.")]
SensitiveOption = Annotated[
    bool, typer.Option("--show-sensitive", help="Do not mask sensitive fields, keys, headers and bytes.")
]


@contextmanager
def selected_records(
    contract_file: Path, gate: GateFlags, filters: Filters, waiting: bool, sensitive: bool
) -> Iterator[tuple[Iterator[list["QuarantineEntry"]], "RecordViewer"]]:
    """Yields the records in chunks, which are read as they are asked for, and what decodes them."""
    from gatekeeper.kafka.registry.client import Registry
    from gatekeeper.kafka.run_settings import topics_of
    from gatekeeper.quarantine.entries import open_reader, read_entries, stored_spans
    from gatekeeper.quarantine.inspect.viewing import Audience, RecordViewer
    from gatekeeper.state.ledger import Ledger

    collect_rarely()
    contract, group, selection = filters.load(contract_file, gate)
    topics, connection = topics_of(contract), gate.connect()
    registry = Registry.of(contract, connection, group)
    with open_reader(connection, group) as reader:
        ledger, spans = Ledger.load(reader, topics), stored_spans(reader, topics)

        def chunks() -> Generator[list["QuarantineEntry"], None, None]:
            # One partition after another, so that the same command prints the same lines.
            for partition, span in spans.items():
                for entries in read_entries(
                    reader, topics, selection, framing=contract.framing, spans={partition: span}
                ):
                    yield [e for e in entries if not (waiting and ledger.entry(e.source_partition, e.source_offset))]

        with closing(chunks()) as opened:
            yield opened, RecordViewer(contract, registry, ledger, Audience.TRUSTED if sensitive else Audience.OPERATOR)
