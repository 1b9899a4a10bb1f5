"""What `gatekeeper fixtures` says that it made, and that it could not."""

from dataclasses import asdict
from itertools import groupby
from typing import Any

from gatekeeper.ci.fixtures.planning import FixtureSet
from gatekeeper.wording import counted, listing, printable


def report_json(made: FixtureSet) -> dict[str, Any]:
    return {
        "records": len(made.fixtures),
        **made.verdict_counts(),
        "violations": _violations(made),
        "not_made": [asdict(gap) for gap in made.gaps],
        "notes": list(made.notes),
    }


def report_text(made: FixtureSet, contract: str, target: str | None) -> str:
    fates = ", ".join(f"{count:,} {name}" for name, count in made.verdict_counts().items() if count)
    causes: dict[str, list[str]] = {}
    for gap in made.gaps:
        causes.setdefault(gap.cause, []).append(gap.case)
    sections = {
        "Violations": [f"{_rows(one)}: {one['case']} ({_outcome(one)})" for one in _violations(made)],
        "Not made": [f"{cause}: {listing(cases, 6)}" for cause, cases in causes.items()],
        "Notes": made.notes,
    }
    headline = f"{counted(len(made.fixtures), 'record')} for {contract}{f' in {target}' if target else ''}: {fates}"
    blocks = [[headline], *([title, *(f"  {line}" for line in lines)] for title, lines in sections.items() if lines)]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks)


def _violations(made: FixtureSet) -> list[dict[str, Any]]:
    """One entry for each case, which for a window rule is many rows."""
    entries = []
    for case, run in groupby(zip(made.fixtures, made.labels(), strict=True), key=lambda pair: pair[0].case):
        if case.reason:
            labels = [label for _, label in run]
            first = labels[0]
            passed = "defaulted" if first.get("defaulted") else "warned" if first.get("warnings") else "validated"
            others = [one["reason"] for one in first["reasons"] if one["reason"] != case.reason]
            entries.append(
                {
                    "case": case.title,
                    "row": first["row"],
                    "rows": len(labels),
                    "reason": case.reason,
                    "outcome": passed if first["verdict"] == "validated" else first["verdict"],
                    "other_reasons": list(dict.fromkeys(others)),
                }
            )
    return entries


def _rows(entry: dict[str, Any]) -> str:
    return f"row {entry['row']}" if entry["rows"] == 1 else f"rows {entry['row']} to {entry['row'] + entry['rows'] - 1}"


def _outcome(entry: dict[str, Any]) -> str:
    reasons = " and ".join([entry["reason"], *entry["other_reasons"]])
    return reasons if entry["outcome"] == "quarantined" else f"{reasons}, {entry['outcome']}"
