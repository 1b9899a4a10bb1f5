"""What `gatekeeper audit` prints."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from gatekeeper.audit.report import FAULTS, AuditCoverage, AuditReport, Discrepancy, Fate
from gatekeeper.wording import counted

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


def audit_json(report: AuditReport, completeness: AuditCoverage | None) -> dict[str, Any]:
    return {
        "records": report.records,
        **{str(fate): report.counts[fate] for fate in Fate},
        "unverifiable_because": dict(report.doubts),
        "findings": [asdict(finding) for finding in report.findings],
        "partitions": [asdict(stretch) for stretch in report.stretches],
        "completeness": completeness and asdict(completeness),
        "notes": report.notes,
    }


def audit_lines(label: str, source: str, report: AuditReport, completeness: AuditCoverage | None) -> Iterator[str]:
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


def _finding(finding: Discrepancy) -> str:
    last = f"..{finding.last_offset}" if finding.records > 1 else ""
    copies = f" (see {', '.join(finding.copies)})" if finding.copies else ""
    return f"{finding.topic}/{finding.partition}/{finding.first_offset}{last}: {finding.kind}: {finding.detail}{copies}"


def _completeness(found: AuditCoverage) -> str:
    # Rounded down, so that a share just short of the promise does not print as the promise.
    share = (found.delivered * 10**6 // found.expected if found.expected else 10**6) / 10**4
    in_doubt = found.undecided and not found.met
    undecided = f" {found.undecided:,} more may yet count, being pending or unverifiable." if in_doubt else ""
    return (
        f"Completeness is {'met' if found.met else 'missed'}: {found.delivered:,} of {found.expected:,} expected"
        f" records were delivered ({share:g}%; at least {found.min * 100:g}% is required).{undecided}"
    )
