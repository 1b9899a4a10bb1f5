"""`gatekeeper diff`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gatekeeper.cli.output.diagnostics import (
    CheckedFile,
    DiagnosticsReport,
    FindingsFormat,
    FindingsFormatOption,
    finish,
    today,
)
from gatekeeper.errors import UnusableInput
from gatekeeper.wording import counted, listing

if TYPE_CHECKING:
    from gatekeeper.ci.diff.review import Affected, Review
    from gatekeeper.ci.revisions import RevisedFile
    from gatekeeper.contract.model import Contract

_Pair = tuple["Contract | None", "Contract | None"]


def diff(
    old: Annotated[
        str, typer.Argument(metavar="OLD", help="A contract or a folder of them, or git's REF:PATH of one.")
    ],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same, after the change.")],
    day: Annotated[
        str | None, typer.Option("--today", metavar="DATE", help="Judge deprecations and notice as on this day.")
    ] = None,
    output: FindingsFormatOption = FindingsFormat.TEXT,
) -> None:
    """Class each change as patch, minor or major. Exits 1 if the version rises too little, or a break is too soon."""
    from dataclasses import replace

    from gatekeeper.ci.diff.review import review
    from gatekeeper.ci.revisions import opened

    on = _parse_day(day) if day else today()
    checked, facts = [], []
    with opened(old) as before, opened(new) as after:
        for was, now in _pairs(before, after):
            if was and now:
                result = review(was, now, on)
                each, fact = CheckedFile(str(now.path), result.findings, review_lines(result)), review_json(result)
            else:
                each, fact = _one_sided(was, now, before, after)
            findings = [replace(found, file=after.relabelled(found.file)) for found in each.findings]
            checked.append(CheckedFile(after.relabelled(each.file), findings, each.lines))
            facts.append(fact)
    finish(DiagnosticsReport("diff", checked, counted(len(checked), "contract"), {"contracts": facts}), output)


def review_lines(result: "Review") -> list[str]:
    head = f"{result.new.name} {result.old.version} to {result.new.version}"
    lines = [f"{head}: {f'a {result.needs} change' if result.changes else 'no change'}"]
    lines += [f"  {change.level!s}  {change.text}" for change in result.changes]
    if result.affected:
        lines += ["Consumers to tell:", *(f"  {each.level!s}  {_consumer(each)}" for each in result.affected)]
    for migration in result.migrations:
        lines.append(f"To go from {migration.field} to {migration.successor} without a break:")
        lines += [f"  {number}. {step}" for number, step in enumerate(migration.steps, start=1)]
    return lines


def review_json(result: "Review") -> dict[str, Any]:
    return {
        "name": result.new.name,
        "old": result.old.version,
        "new": result.new.version,
        "needs": str(result.needs),
        "changes": [
            {"level": str(each.level), "field": each.field and each.field.name, "key": each.key, "text": each.text}
            for each in result.changes
        ],
        "consumers": [
            each.consumer.model_dump() | {"level": str(each.level), "fields": each.fields} for each in result.affected
        ],
        "migrations": [{"field": m.field, "successor": m.successor, "steps": m.steps} for m in result.migrations],
    }


def _consumer(affected: "Affected") -> str:
    consumer = affected.consumer
    details = [
        consumer.use,
        consumer.pins and f"pins {consumer.pins}",
        affected.fields and f"reads {listing(affected.fields)}",
    ]
    about = "; ".join(str(detail) for detail in details if detail)
    return f"{consumer.team}, {consumer.contact or 'no contact given'}" + (f" ({about})" if about else "")


def _parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise UnusableInput(f"--today {text!r} is not a date", "write it like 2026-01-31") from None


def _pairs(before: "RevisedFile", after: "RevisedFile") -> list[_Pair]:
    # The new ones load first, so that a pandera module's imports are the working tree's.
    new = _contracts(after)
    if before.original and not before.path.exists() and before.original.resolve() == after.path.resolve():
        return [(None, contract) for contract in new.values()]
    old = _contracts(before)
    if before.path.is_dir() != after.path.is_dir():
        raise UnusableInput(
            f"only one of {before.label} and {after.label} is a folder", "name two files, or two folders"
        )
    pairs: list[_Pair] = []
    # A name goes before a path, so that a contract is followed when its file moves.
    for by_name, by_place in ((True, True), (True, False), (False, True)):
        for place, now in list(new.items()):
            for former, was in old.items():
                if (was.name == now.name) >= by_name and (former == place) >= by_place:
                    pairs.append((old.pop(former), new.pop(place)))
                    break
    pairs.sort(key=lambda pair: str(pair[1] and pair[1].path))
    return [*pairs, *((None, now) for now in new.values()), *((was, None) for was in old.values())]


def _contracts(source: "RevisedFile") -> dict[Path, "Contract"]:
    """By their paths inside the folder."""
    from gatekeeper.contract.loader import contract_files, load_contract

    if source.original and not source.path.exists():
        raise UnusableInput(
            f"git has no contract at {source.label}", "give the path from the repository's top, or ./PATH"
        )
    try:
        return {file.relative_to(source.path): load_contract(file) for file in contract_files([source.path])}
    except UnusableInput as error:
        raise UnusableInput(source.relabelled(str(error))) from None


def _one_sided(
    was: "Contract | None", now: "Contract | None", before: "RevisedFile", after: "RevisedFile"
) -> tuple[CheckedFile, dict[str, Any]]:
    from gatekeeper.contract.diagnostics import Diagnostic

    contract = was or now
    assert contract is not None
    fact: dict[str, Any] = {"name": contract.name, "old": was and was.version, "new": now and now.version}
    fact |= {"needs": "major" if was else "none", "changes": [], "consumers": [], "migrations": []}
    if was is None:
        return CheckedFile(str(contract.path), [], [f"{contract.name} {contract.version}: a new contract"]), fact
    file = str(after.path / was.path.relative_to(before.path))
    fact["consumers"] = [each.model_dump() | {"level": "major", "fields": each.fields or []} for each in was.consumers]
    teams = [f"{each.team} ({each.contact})" if each.contact else each.team for each in was.consumers]
    message = f"{was.label} is gone" + (f", and {listing(teams, 100)} still read it" if teams else "")
    hint = "release a version without `consumers` first" if teams else "check that nobody reads its topic"
    found = Diagnostic(file, 1, 1, "contract_removed", message, hint, "error" if teams else "warning")
    return CheckedFile(file, [found]), fact
