"""The outcome of a parity check, as text for people and as JSON for programs."""

from collections.abc import Iterator
from typing import Any

from gatekeeper.ci.parity.comparing import Parity, Unmatched
from gatekeeper.wording import counted, listing, printable


def as_text(parity: Parity) -> str:
    differing = len(parity.differences)
    verdict = f"{differing:,} {'differs' if differing == 1 else 'differ'}" if differing else "all agree"
    verdict = f", {verdict}" if parity.matched and parity.compared else ""
    headline = (
        f"{parity.serving.side.label} against {parity.training.side.label}: {counted(parity.matched, 'row')} matched,"
        f" {counted(len(parity.compared), 'field')} compared{verdict}"
    )
    sections = {
        "Differences": list(_differences(parity)),
        "On one side only": list(_one_sided(parity)),
        "Not compared": list(_unreadable(parity)),
        "Notes": _notes(parity),
    }
    blocks = [[headline], *([title, *(f"  {line}" for line in lines)] for title, lines in sections.items() if lines)]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks)


def as_json(parity: Parity) -> dict[str, Any]:
    return {
        "agrees": parity.agrees,
        "matched": parity.matched,
        "compared": list(parity.compared),
        "differences": [
            {
                "field": one.field,
                "rows": one.rows,
                "cause": one.cause.text,
                "ratio": one.cause.ratio,
                "example": {"key": one.key, "training": one.training, "serving": one.serving},
            }
            for one in parity.differences
        ],
        **{
            role: {"only_fields": list(one.fields), "only_keys": one.keys, "unreadable": one.side.unreadable}
            for role, one in _sides(parity)
        },
        "notes": _notes(parity),
    }


def _sides(parity: Parity) -> list[tuple[str, Unmatched]]:
    return [("training", parity.training), ("serving", parity.serving)]


def _differences(parity: Parity) -> Iterator[str]:
    for one in parity.differences:
        yield f"{one.field}: {one.cause.text} ({one.rows:,} of {counted(parity.matched, 'row')})"
        yield f"  {one.key}: training {one.training}, serving {one.serving}"


def _one_sided(parity: Parity) -> Iterator[str]:
    for role, one in _sides(parity):
        if one.fields:
            yield f"{role} has {counted(len(one.fields), 'more field')}: {listing(one.fields, 20)}"
        if one.keys:
            yield f"{role} has {counted(one.keys, 'more key')}, first {one.first_key}"
    if parity.training.fields or parity.serving.fields:
        yield "hint: --ignore leaves out a field that is no feature, such as a label"
    if parity.matched and (parity.training.keys or parity.serving.keys) and not parity.comparison.partial:
        yield "hint: --partial compares only the keys that both sides have"


def _unreadable(parity: Parity) -> Iterator[str]:
    for role, one in _sides(parity):
        if one.side.unreadable:
            yield f"{role} has {counted(one.side.unreadable, 'row')} that cannot be read, first {one.side.first_fault}"


def _notes(parity: Parity) -> list[str]:
    return sorted(parity.training.side.notes | parity.serving.side.notes)
