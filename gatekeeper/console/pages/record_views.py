"""Records as the console's pages show them: quarantined ones, and the one at which a partition has halted."""

from collections.abc import Sequence
from typing import Any

from gatekeeper.console.pages.looking import Look
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.records import headers_of, number
from gatekeeper.kafka.registry.http import RegistryError
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import QuarantineEntry
from gatekeeper.quarantine.inspect.viewing import Audience, RecordViewer


def viewer_for(look: Look) -> RecordViewer:
    return RecordViewer(look.watch.contract, look.watch.registry, look.summary.ledger, Audience.OPERATOR)


def views_of(look: Look, entries: Sequence[QuarantineEntry]) -> dict[str, Any]:
    """The page's `views`. While the registry is away they lack their values, and a `notice` says so."""
    viewer = viewer_for(look)
    try:
        return {"views": [*viewer.views(entries)]}
    except RegistryError as error:
        notice = f"Values cannot be shown, because {error.plain}."
        return {"views": [*viewer.undecoded(entries, error.plain)], "notice": notice}


def halting_record(watch: ContractWatch, partition: int, halt: Halt) -> QuarantineEntry | None:
    """It is only in the source. None where that has lost it."""
    found, wanted = halt.violation, {partition: range(halt.offset, halt.offset + 1)}
    with watch.reader() as reader:
        chunks = [*reader.read(topics_of(watch.contract).source, wanted)]
    message = next((each for chunk in chunks for each in chunk if number(each.offset()) == halt.offset), None)
    if message is None:
        return None
    own = {name: value for name, value in headers_of(message) or () if name not in gate_headers.VERDICT_HEADERS}
    headers = own | {gate_headers.FIELD: (found.field or "").encode(), gate_headers.RULE: (found.rule or "").encode()}
    return QuarantineEntry(message, partition, halt.offset, found.reason, None, headers, None, watch.contract.framing)
