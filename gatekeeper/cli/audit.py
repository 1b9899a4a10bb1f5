"""`gatekeeper audit`."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.flag_groups import with_flag_groups
from gatekeeper.cli.options import (
    ConnectionFlags,
    ContractArgument,
    Format,
    FormatOption,
    GroupOption,
)
from gatekeeper.cli.selection import Filters, OffsetsOption, PartitionOption, SinceOption, UntilOption
from gatekeeper.wording import counted, duration, printable

if TYPE_CHECKING:
    from gatekeeper.quarantine.audit_report import Completeness, Finding, Report

_MOST_SHOWN = 20
"""Findings of each kind, in text."""
_MEANINGS = {
    "defaulted": "validated with a default put in",
    "redriven": "released from quarantine",
    "fixed": "repaired and released",
    "waiting": "in quarantine",
    "superseded": "not released, because its key has a later record",
    "pending": "not judged yet",
    "skipped": "from before the gate's first run",
    "stray": "in an output topic, but a copy of no source record",
}
_DOUBTS = {
    "source_gone": "no longer in the source",
    "copy_expired": "whose copy is past retention",
    "copy_compacted": "whose copy was compacted away",
}


@with_flag_groups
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
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Account for every source record, and list any that is lost, doubled, changed or out of order."""
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.quarantine.audit import audit as run_audit
    from gatekeeper.stream.settings import group_name, topics_of

    now_ms = time.time_ns() // 1_000_000
    contract = load_contract(contract_file)
    selection = Filters(since, until, partitions=partitions, offsets=offsets).selection()
    topics, connection = topics_of(contract), reach.connect()
    report = run_audit(connection, topics, group_name(contract, group), selection, now_ms)
    completeness, promise = None, contract.guarantees.completeness
    if expected is not None:
        completeness = report.completeness(expected, promise.min if promise else 1.0)
        span_ms = None if selection.since_ms is None else (selection.until_ms or now_ms) - selection.since_ms
        # A day on which the clocks change is an hour off.
        if promise and (span_ms is None or abs(timedelta(milliseconds=span_ms) / promise.per - 1) > 0.05):
            report.notes.append(f"Completeness is promised per {duration(promise.per)}, and this range is not that.")
    clean = not report.faults and (completeness is None or completeness.met)
    if output is Format.JSON:
        typer.echo(json.dumps({"contract": contract.label, "clean": clean, **_as_json(report, completeness)}))
    else:
        typer.echo("\n".join(map(printable, _lines(contract.label, topics.source, report, completeness))))
    raise typer.Exit(Exit.CLEAN if clean else Exit.FINDINGS)


def _as_json(report: "Report", completeness: "Completeness | None") -> dict[str, Any]:
    from gatekeeper.quarantine.audit_report import Fate

    return {
        "records": report.records,
        **{str(fate): report.counts[fate] for fate in Fate},
        "unverifiable_because": dict(report.doubts),
        "findings": [asdict(finding) for finding in report.findings],
        "partitions": [asdict(stretch) for stretch in report.stretches],
        "completeness": completeness and asdict(completeness),
        "notes": report.notes,
    }


def _lines(label: str, source: str, report: "Report", completeness: "Completeness | None") -> Iterator[str]:
    from gatekeeper.quarantine.audit_report import FAULTS, Fate

    yield f"{label}: {counted(report.records, 'record')} of {source}, in {counted(len(report.stretches), 'partition')}"
    width = len(f"{max(report.counts.values(), default=0):,}")
    doubts = ", ".join(f"{count:,} {_DOUBTS[doubt]}" for doubt, count in report.doubts.items())
    for fate in filter(report.counts.get, Fate):
        meaning = doubts if fate is Fate.UNVERIFIABLE else _MEANINGS.get(fate, "")
        yield f"  {report.counts[fate]:>{width},}  {fate:<12}  {meaning}".rstrip()
    yield ""
    for fate in FAULTS:
        shown = [finding for finding in report.findings if finding.kind is fate][:_MOST_SHOWN]
        yield from map(_finding, shown)
        if more := report.counts[fate] - sum(finding.records for finding in shown):
            yield f"… and {more:,} more {fate}; use --format json, or a shorter range"
    if not report.faults:
        among = " among those that can be verified" if report.doubts else ""
        yield f"No record is lost, doubled, changed or out of order{among}."
    if completeness:
        yield _completeness(completeness)
    yield from report.notes


def _finding(finding: "Finding") -> str:
    last = f"..{finding.last_offset}" if finding.records > 1 else ""
    copies = f" (see {', '.join(finding.copies)})" if finding.copies else ""
    return f"{finding.topic}/{finding.partition}/{finding.first_offset}{last}: {finding.kind}: {finding.detail}{copies}"


def _completeness(found: "Completeness") -> str:
    # Rounded down, so that a share just short of the promise does not print as the promise.
    share = (found.delivered * 10**6 // found.expected if found.expected else 10**6) / 10**4
    in_doubt = found.undecided and not found.met
    undecided = f" {found.undecided:,} more may yet count, being pending or unverifiable." if in_doubt else ""
    return (
        f"Completeness is {'met' if found.met else 'missed'}: {found.delivered:,} of {found.expected:,} expected"
        f" records were delivered ({share:g}%; at least {found.min * 100:g}% is required).{undecided}"
    )
