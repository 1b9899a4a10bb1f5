"""`gatekeeper audit`."""

import json
import time
from datetime import timedelta
from typing import Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.selection import Filters, OffsetsOption, PartitionOption, SinceOption, UntilOption
from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags
from gatekeeper.wording import duration, printable


def audit(
    contract_file: ContractArgument,
    *,
    since: SinceOption = None,
    until: UntilOption = None,
    partitions: PartitionOption = None,
    offsets: OffsetsOption = None,
    expected: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="How many records there should be, by a count from elsewhere."),
    ] = None,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Account for every source record, and list any that is lost, doubled, changed or out of order."""
    from gatekeeper.audit.accounting import audit as run_audit
    from gatekeeper.cli.output.audit import audit_json, audit_lines
    from gatekeeper.kafka.run_settings import topics_of

    now_ms = time.time_ns() // 1_000_000
    contract, group = gate.load(contract_file)
    selection = Filters(since, until, partitions=partitions, offsets=offsets).selection()
    topics, connection = topics_of(contract), gate.connect()
    report = run_audit(connection, topics, group, selection, now_ms)
    completeness, promise = None, contract.guarantees.completeness
    if expected is not None:
        completeness = report.completeness(expected, promise.min if promise else 1.0)
        span_ms = None if selection.since_ms is None else (selection.until_ms or now_ms) - selection.since_ms
        # A day on which the clocks change is an hour off.
        if promise and (span_ms is None or abs(timedelta(milliseconds=span_ms) / promise.per - 1) > 0.05):
            report.notes.append(f"Completeness is promised per {duration(promise.per)}, and this range is not that.")
    clean = not report.faults and (completeness is None or completeness.met)
    if output is Format.JSON:
        typer.echo(json.dumps({"contract": contract.label, "clean": clean, **audit_json(report, completeness)}))
    else:
        typer.echo("\n".join(map(printable, audit_lines(contract.label, topics.source, report, completeness))))
    raise typer.Exit(Exit.CLEAN if clean else Exit.FINDINGS)
