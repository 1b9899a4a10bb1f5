"""What `gatekeeper audit` and `gatekeeper cutover` print."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from gatekeeper.audit.cutover import Cutover
from gatekeeper.audit.report import FAULTS, AuditCoverage, AuditReport, Discrepancy, Fate
from gatekeeper.contract.model import Topics
from gatekeeper.wording import counted

_REMINDER = (
    "Set isolation.level=read_committed in the consumer. Java clients do not by default,"
    " and would then read the records of aborted transactions too."
)
_MOST_SHOWN = 20
"""Discrepancies of each kind, in text."""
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
        "findings": [asdict(each) for each in report.discrepancies],
        "partitions": [asdict(span) for span in report.spans],
        "completeness": completeness and asdict(completeness),
        "notes": report.notes,
    }


def audit_lines(label: str, source: str, report: AuditReport, completeness: AuditCoverage | None) -> Iterator[str]:
    yield f"{label}: {counted(report.records, 'record')} of {source}, in {counted(len(report.spans), 'partition')}"
    width = len(f"{max(report.counts.values(), default=0):,}")
    doubts = ", ".join(f"{count:,} {_DOUBTS[doubt]}" for doubt, count in report.doubts.items())
    for fate in filter(report.counts.get, Fate):
        meaning = doubts if fate is Fate.UNVERIFIABLE else _MEANINGS.get(fate, "")
        yield f"  {report.counts[fate]:>{width},}  {fate:<12}  {meaning}".rstrip()
    yield ""
    for fate in FAULTS:
        shown = [each for each in report.discrepancies if each.kind is fate][:_MOST_SHOWN]
        yield from map(_discrepancy, shown)
        if more := report.counts[fate] - sum(each.records for each in shown):
            yield f"… and {more:,} more {fate}; use --format json, or a shorter range"
    if not report.faults:
        among = " among those that can be verified" if report.doubts else ""
        yield f"No record is lost, doubled, changed or out of order{among}."
    if completeness:
        yield _completeness(completeness)
    yield from report.notes


def _discrepancy(found: Discrepancy) -> str:
    last = f"..{found.last_offset}" if found.records > 1 else ""
    copies = f" (see {', '.join(found.copies)})" if found.copies else ""
    return f"{found.topic}/{found.partition}/{found.first_offset}{last}: {found.kind}: {found.detail}{copies}"


def _completeness(found: AuditCoverage) -> str:
    # Rounded down, so that a share just short of the promise does not print as the promise.
    share = (found.delivered * 10**6 // found.expected if found.expected else 10**6) / 10**4
    in_doubt = found.undecided and not found.met
    undecided = f" {found.undecided:,} more may yet count, being pending or unverifiable." if in_doubt else ""
    return (
        f"Completeness is {'met' if found.met else 'missed'}: {found.delivered:,} of {found.expected:,} expected"
        f" records were delivered ({share:g}%; at least {found.min * 100:g}% is required).{undecided}"
    )


def cutover_json(group: str, topics: Topics, result: Cutover) -> dict[str, Any]:
    names = {"consumer_group": group, "source": topics.source, "validated": topics.validated}
    return {**names, **asdict(result), "reminder": _REMINDER}


def cutover_lines(group: str, topics: Topics, result: Cutover) -> Iterator[str]:
    if result.refusals:
        yield f"The group {group} was not moved."
        for hint in dict.fromkeys(refusal.hint for refusal in result.refusals):
            yield from (f"{each.code}: {each.problem}" for each in result.refusals if each.hint == hint)
            yield f"  hint: {hint}"
        return
    yield f"{'Moved' if result.applied else 'Would move'} the group {group} from {topics.source} to {topics.validated}:"
    for move in result.moves:
        source = "no offset" if move.source_offset is None else move.source_offset
        yield f"  partition {move.partition}: {source} -> {move.validated_offset}"
    if result.withheld:
        withheld = counted(result.withheld, "record")
        yield f"Quarantine holds {withheld} that it has yet to read, and will get only by a redrive."
    yield ""
    yield f"Subscribe it to {topics.validated}." if result.applied else "Nothing was changed. Add --apply to do it."
    yield _REMINDER
