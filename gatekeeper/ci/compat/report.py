"""What `compat` found, in words: each break, who it breaks, who moves first, and what the gate would do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gatekeeper.ci.compat.admission import Refusal, refusals
from gatekeeper.columns.columns import path_or_value
from gatekeeper.contract.diagnostics import Diagnostic, Severity
from gatekeeper.contract.model import Contract
from gatekeeper.formats.avro.compatibility.breaks import Break
from gatekeeper.formats.avro.compatibility.hazards import Hazard, flaws
from gatekeeper.formats.avro.compatibility.history import CompatibilityResult, SchemaVersion, Upgrade
from gatekeeper.formats.avro.compatibility.places import FieldPositions
from gatekeeper.wording import listing

_Note = tuple[tuple[str, ...], str, str, str, Severity]
_ORDER = {
    Upgrade.ANY: "Producers and consumers can upgrade in any order.",
    Upgrade.CONSUMERS: "Consumers must upgrade first.",
    Upgrade.PRODUCERS: "Producers must upgrade first, and consumers only once they have read the older records.",
    Upgrade.NEITHER: "No order of upgrades is safe: add a new field beside the old one, or use a new topic.",
}
_HINTS = {
    ("missing_default", "backward"): 'add it as a union with null, with `"default": null`',
    ("missing_default", "forward"): "keep sending it until no consumer needs it",
    ("missing_symbol", "backward"): "keep the symbol in the enum",
    ("missing_symbol", "forward"): "give the symbol to every consumer first",
    ("name_mismatch", "backward"): "keep the name, or list the old full name in `aliases`",
    ("name_mismatch", "forward"): "keep the name: an alias helps only the reader that has it",
    ("ambiguous_alias", "backward"): "remove the alias",
    ("ambiguous_alias", "forward"): "give the new field another name",
}
_NEW_FIELD = "keep the type, and add a field of the new type beside it"


@dataclass(frozen=True)
class CompatReport:
    diagnostics: Sequence[Diagnostic]
    lines: Sequence[str]
    """What people are told besides."""
    facts: Mapping[str, Any]
    """What programs are told besides."""


def compat_report(
    new: SchemaVersion,
    places: FieldPositions,
    history: Sequence[SchemaVersion],
    outcome: CompatibilityResult,
    contract: Contract | None,
) -> CompatReport:
    mode, against = outcome.mode, [each.old for each in outcome.comparisons]
    notes, lines = list(_hazards(new, outcome)), []
    if against:
        verdict = "compatible" if outcome.compatible else "not compatible"
        lines += [f"{new.label} is {verdict} with {listing(against)} under {mode}.", _ORDER[outcome.upgrade]]
    for direction, checked in (("backward", mode.backward), ("forward", mode.forward)):
        for each, olds in _breaks(outcome, direction).items():
            if checked:
                hint = _HINTS.get((each.code, direction), _NEW_FIELD)
                notes.append((each.path, each.code, _who_breaks(each, direction, olds), hint, "error"))
            else:
                lines.append(f"  {mode} allows that {_who_breaks(each, direction, olds)}")
    facts: dict[str, Any] = {
        "compatible": outcome.compatible,
        "mode": mode,
        "upgrade_first": outcome.upgrade,
        "against": [
            {"schema": each.old, "backward": _as_json(each.backward), "forward": _as_json(each.forward)}
            for each in outcome.comparisons
        ],
    }
    if contract:
        refused = refusals(contract, new.schema)
        # That a nullable field may be null is worth saying once, in the change that makes it so.
        known = set(refusals(contract, history[-1].schema)) if history else set()
        refused = [each for each in refused if each.certain or each not in known]
        notes += (_gate_note(each, contract) for each in refused)
        facts["quarantined"] = "all" if any(each.certain for each in refused) else "some" if refused else "none"
        lines += _gate_lines(contract, facts["quarantined"])
    elif not against:
        lines.append(f"{new.label} has no earlier version.")
    findings = set()
    for path, code, message, hint, severity in notes:
        line, column = places.of(path)
        findings.add(Diagnostic(new.label, line, column, code, message, hint, severity))
    return CompatReport(sorted(findings), lines, facts)


def _breaks(outcome: CompatibilityResult, direction: str) -> dict[Break, list[str]]:
    """Each break once, with the older schemas that share it."""
    found: dict[Break, list[str]] = {}
    for comparison in outcome.comparisons:
        for each in comparison.backward if direction == "backward" else comparison.forward:
            found.setdefault(each, []).append(comparison.old)
    return found


def _who_breaks(each: Break, direction: str, olds: list[str]) -> str:
    records = "any record" if each.every_record else "some records"
    if direction == "backward":
        who = f"a consumer on the new schema cannot read {records} written with {listing(olds, 3)}"
    else:
        who = f"a consumer on {listing(olds, 3)} cannot read {records} written with the new schema"
    return f"{who}: {path_or_value(each.path)} {each.problem}"


def _hazards(new: SchemaVersion, outcome: CompatibilityResult) -> Iterator[_Note]:
    found: dict[Hazard, list[str]] = {each: [] for each in flaws(new.schema)}
    for comparison in outcome.comparisons:
        for each in comparison.hazards:
            found.setdefault(each, []).append(comparison.old)
    for each, olds in found.items():
        which = f" (against {listing(olds, 3)})" if olds and len(outcome.comparisons) > 1 else ""
        yield each.path, each.code, f"{path_or_value(each.path)} {each.problem}{which}", each.hint, "warning"


def _as_json(found: Sequence[Break]) -> list[dict[str, Any]]:
    return [
        {"field": path_or_value(each.path) if each.path else None, "code": each.code, "every_record": each.every_record}
        for each in found
    ]


def _gate_note(refusal: Refusal, contract: Contract) -> _Note:
    records = "its records" if refusal.certain else "some of its records"
    message = f"the gate would stop {records} as {refusal.reason}: {refusal.detail}"
    hint = f"keep to {contract.label}, or change the contract first"
    return refusal.path, "quarantined", message, hint, "error" if refusal.certain else "warning"


def _gate_lines(contract: Contract, share: str) -> list[str]:
    fate = {
        "all": "would quarantine its records",
        "some": "would quarantine the records that use some of what it newly allows",
        "none": "accepts its shape",
    }
    lines = [f"The gate of {contract.label} {fate[share]}."]
    if subjects := [each.subject for each in contract.reader_subjects]:
        lines.append(f"  Readers in the registry ({listing(subjects)}) are checked only with --schema-registry.")
    return lines
