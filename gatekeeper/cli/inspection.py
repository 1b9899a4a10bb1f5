"""`gatekeeper quarantine summary` and `report`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.cli import selection as by
from gatekeeper.cli.collector import collect_rarely
from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options import (
    BootstrapOption,
    ContractArgument,
    Format,
    FormatOption,
    GroupOption,
    KafkaConfigOption,
    PropertiesOption,
    RegistryOption,
)
from gatekeeper.cli.writing import drafting
from gatekeeper.errors import UnusableInput
from gatekeeper.wording import counted, printable


def summary(
    contract_file: ContractArgument,
    since: by.SinceOption = None,
    until: by.UntilOption = None,
    reasons: by.ReasonOption = None,
    fields: by.FieldOption = None,
    incidents: by.IncidentOption = None,
    keys: by.KeyOption = None,
    partitions: by.PartitionOption = None,
    offsets: by.OffsetsOption = None,
    schema_ids: by.SchemaIdOption = None,
    bootstrap: BootstrapOption = None,
    registry_url: RegistryOption = None,
    config_file: KafkaConfigOption = None,
    properties: PropertiesOption = None,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Count what is quarantined, by incident and reason. Exits 1 while anything waits."""
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.quarantine.entries import open_reader
    from gatekeeper.quarantine.summary import summarise
    from gatekeeper.quarantine.summary_output import summary_json, summary_text
    from gatekeeper.stream.connection import connect
    from gatekeeper.stream.settings import group_name

    selection = by.select(since, until, reasons, fields, incidents, keys, partitions, offsets, schema_ids)
    collect_rarely()
    contract = load_contract(contract_file)
    group = group_name(contract, group)
    with open_reader(connect(bootstrap, registry_url, config_file, properties), group) as reader:
        found = summarise(reader, contract, group, selection)
    typer.echo(json.dumps(summary_json(found)) if output is Format.JSON else summary_text(found))
    raise typer.Exit(Exit.CLEAN if found.clean else Exit.FINDINGS)


def report(
    contract_file: ContractArgument,
    file: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The file to write. [default: NAME-quarantine.html]"),
    ] = None,
    since: by.SinceOption = None,
    until: by.UntilOption = None,
    reasons: by.ReasonOption = None,
    fields: by.FieldOption = None,
    incidents: by.IncidentOption = None,
    keys: by.KeyOption = None,
    partitions: by.PartitionOption = None,
    offsets: by.OffsetsOption = None,
    schema_ids: by.SchemaIdOption = None,
    bootstrap: BootstrapOption = None,
    registry_url: RegistryOption = None,
    config_file: KafkaConfigOption = None,
    properties: PropertiesOption = None,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write one HTML file to send to the producer. Sensitive values are always masked."""
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.quarantine.entries import open_reader
    from gatekeeper.quarantine.pages.report import report_html
    from gatekeeper.quarantine.summary import summarise
    from gatekeeper.stream.connection import connect
    from gatekeeper.stream.registry import Registry
    from gatekeeper.stream.settings import group_name, topics_of

    selection = by.select(since, until, reasons, fields, incidents, keys, partitions, offsets, schema_ids)
    collect_rarely()
    contract = load_contract(contract_file)
    group, file = group_name(contract, group), file or Path(f"{contract.name}-quarantine.html")
    if file.suffix.lower() not in (".html", ".htm"):
        raise UnusableInput(printable(f"{file} would not open in a browser"), "end the name with .html")
    connection = connect(bootstrap, registry_url, config_file, properties)
    registry = Registry(connection, topics_of(contract).source)
    with drafting(file, "-o", private=True) as draft, open_reader(connection, group) as reader:
        found = summarise(reader, contract, group, selection)
        draft.write_text(report_html(reader, registry, found), encoding="utf-8", errors="replace")
    if output is Format.JSON:
        typer.echo(json.dumps({"file": str(file), "records": found.records, "incidents": len(found.incidents)}))
    else:
        contents = f"{counted(found.records, 'record')}, {counted(len(found.incidents), 'incident')}"
        typer.echo(printable(f"Wrote {file}: {contents}."))
