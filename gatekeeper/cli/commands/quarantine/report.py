"""`gatekeeper quarantine report`."""

import json
import time
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags
from gatekeeper.cli.output.writing import drafting
from gatekeeper.cli.process import collect_rarely
from gatekeeper.errors import UnusableInput
from gatekeeper.wording import counted, printable


def report(
    contract_file: ContractArgument,
    *,
    file: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The file to write. [default: NAME-quarantine.html]"),
    ] = None,
    filters: Filters,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write one HTML file to send to the producer. Sensitive values are always masked."""
    from gatekeeper.console.evidence.reading import EvidenceReader
    from gatekeeper.console.report import report_page
    from gatekeeper.kafka.registry.client import Registry
    from gatekeeper.quarantine.entries import open_reader
    from gatekeeper.quarantine.episode_names import read_episodes, require_named
    from gatekeeper.quarantine.inspect.summary import summarise

    collect_rarely()
    contract, group, selection = filters.load(contract_file, gate)
    file = file or Path(f"{contract.name}-quarantine.html")
    if file.suffix.lower() not in (".html", ".htm"):
        raise UnusableInput(printable(f"{file} would not open in a browser"), "end the name with .html")
    connection = gate.connect()
    registry = Registry.of(contract, connection, group)
    with drafting(file, "-o", private=True) as draft, open_reader(connection, group) as reader:
        found = summarise(reader, contract, group, selection)
        if unseen := selection.incidents - {problem.incident for problem in found.incidents}:
            # Its records may have expired, or another filter may leave them out.
            known = read_episodes(reader, contract, group)
            for incident in sorted(unseen):
                require_named(incident, known)
        evidence = EvidenceReader(reader, registry, found, is_report=True).evidence
        page = report_page(found, evidence, round(time.time() * 1000))
        draft.write_text(page, encoding="utf-8", errors="replace")
    if output is Format.JSON:
        typer.echo(json.dumps({"file": str(file), "records": found.records, "incidents": len(found.incidents)}))
    else:
        contents = f"{counted(found.records, 'record')}, {counted(len(found.incidents), 'incident')}"
        typer.echo(printable(f"Wrote {file}: {contents}."))
