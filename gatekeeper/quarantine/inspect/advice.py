"""The commands to run next for a problem in the quarantine."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.reasons import REASON_RANK, Reason
from gatekeeper.judge.drift.causes import converted
from gatekeeper.judge.drift.conversions import CONVERSIONS, Conversion
from gatekeeper.kafka.settings import group_name
from gatekeeper.quarantine.entries import Selection
from gatekeeper.quarantine.inspect.masking import MASK, text_or_hex
from gatekeeper.quarantine.inspect.summary import Problem, ProblemStatus, Summary
from gatekeeper.quarantine.inspect.tally import ProblemTally
from gatekeeper.quarantine.inspect.timeline import exact_time_text

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_PATH = rf"{_NAME}(?:\.{_NAME})*"
_REPAIR = "If the guess is right, try a repair (a dry run)"
_DISMISS = "If they are of no use, dismiss them"
_MOST_PARTITIONS = 4


@dataclass(frozen=True)
class NextStep:
    purpose: str
    command: str


def next_steps(summary: Summary, problem: Problem) -> list[NextStep]:
    """None of them changes anything without `--apply`, except `accept`, which is never the first."""
    steps = []
    drifted = problem.breach.reason is Reason.DRIFT
    if problem.group and problem.waiting:
        selection = _narrowed(summary, problem, problem.group)
        if selection.keys and any(field.column.sensitive for field in summary.contract.fields):
            selection = replace(selection, keys=frozenset({MASK.encode()}))
        filters = list(_flags(selection))
        steps.append(NextStep("See the records", command(summary, "quarantine show", *filters)))
        fixes = [word for fix in _fixes(summary.contract, problem.beside or problem) for word in ("--fix", fix)]
        dismissal = NextStep(_DISMISS, command(summary, "quarantine dismiss", *filters, "--note", "WHY"))
        if drifted:
            steps += _repairs_by_offset(summary, selection, problem.group, fixes) if fixes else []
            if problem.status is not ProblemStatus.OPEN:
                purpose = "If the change was real, release them as they are (a dry run)"
                steps.append(NextStep(purpose, command(summary, "quarantine redrive", *filters, "--force")))
        elif fixes:
            steps.append(NextStep(_REPAIR, command(summary, "quarantine redrive", *filters, *fixes)))
        elif REASON_RANK[problem.breach.reason] <= REASON_RANK[Reason.TOMBSTONE]:
            steps.append(dismissal)
        else:
            if problem.breach.reason is Reason.MISSING_FIELD and re.fullmatch(_PATH, problem.breach.field or ""):
                fix = f"{problem.breach.field} = NEW_NAME"
                purpose = "If they have it under another name, try a repair (a dry run)"
                steps.append(NextStep(purpose, command(summary, "quarantine redrive", *filters, "--fix", fix)))
            purpose = "Once the contract allows them, release them (a dry run)"
            steps.append(NextStep(purpose, command(summary, "quarantine redrive", *filters)))
            steps += [] if problem.incident else [dismissal]
    if drifted and problem.status in (ProblemStatus.OPEN, ProblemStatus.WARNING):
        steps.append(NextStep("If the change is real, accept it", command(summary, "accept", str(problem.incident))))
    return steps


def command(summary: Summary, name: str, *words: str) -> str:
    """Connection flags are left to the environment, since they may hold a password and pages get passed on."""
    contract = summary.contract
    group = [] if summary.group_name == group_name(contract, None) else ["--group", summary.group_name]
    return f"gatekeeper {name} {shlex.join([str(contract.path), *words, *group])}"


def _repairs_by_offset(
    summary: Summary, selection: Selection, group: ProblemTally, fixes: list[str]
) -> Iterator[NextStep]:
    """Drift holds records that broke no record rule, and a fix changes those only where they are named."""
    spans = sorted(group.offsets.items())
    purpose = f"{_REPAIR}. Narrow --offsets to the faulty records, as those at the edges may be good"
    for number, (partition, (first, last)) in enumerate(spans[:_MOST_PARTITIONS], start=1):
        if number == _MOST_PARTITIONS < len(spans):
            purpose += f", and in the {len(spans) - number:,} more that it held"
        own = replace(selection, partitions=frozenset({partition}), first_offset=first, last_offset=last)
        yield NextStep(purpose, command(summary, "quarantine redrive", *_flags(own), *fixes))
        purpose = "Likewise in the next partition"


def _narrowed(summary: Summary, problem: Problem, group: ProblemTally) -> Selection:
    """The summary's own selection, cut down to one problem."""
    selection, breach = summary.selection, problem.breach
    if problem.incident:
        selection = replace(selection, incidents=frozenset({problem.incident}))
        if problem.recurs:
            return replace(selection, since_ms=group.first_ms, until_ms=group.last_ms + 1)
        return selection
    selection = replace(selection, reasons=frozenset({breach.reason}), fields=frozenset(filter(None, [breach.field])))
    if any(each.group and breach in each.group.breaches for each in summary.incidents):
        firsts, lasts = zip(*group.offsets.values(), strict=True)
        return replace(selection, first_offset=min(firsts), last_offset=max(lasts))
    return selection


def _flags(selection: Selection) -> Iterator[str]:
    ends = ["" if end is None else str(end) for end in (selection.first_offset, selection.last_offset)]
    values: dict[str, Iterable[object]] = {
        "--incident": selection.incidents,
        "--reason": selection.reasons,
        "--field": selection.fields,
        "--partition": selection.partitions,
        "--offsets": ["..".join(ends)] if any(ends) else [],
        "--schema-id": selection.schema_ids,
        "--since": [] if selection.since_ms is None else [exact_time_text(selection.since_ms)],
        "--until": [] if selection.until_ms is None else [exact_time_text(selection.until_ms)],
        "--key": map(text_or_hex, selection.keys),
    }
    for flag, given in values.items():
        for text in sorted(map(str, given)):
            yield from (flag, text)


def _fixes(contract: Contract, problem: Problem) -> Iterator[str]:
    """The inverse of each guess that has one. Names that SQL would need quoted are left to the person."""
    for field in contract.fields:
        if field.name not in problem.fields or not re.fullmatch(_PATH, field.name):
            continue
        inverses = {
            converted(field, each).sentence(field.name): _undoing(field, each) for each in reversed(CONVERSIONS)
        }
        renamed = re.compile(rf"{re.escape(field.name)} may have been renamed to ({_PATH})")
        for cause in problem.likely_causes:
            match = renamed.fullmatch(cause)
            if source := match[1] if match else inverses.get(cause):
                yield f"{field.name} = {source}"
                break


def _undoing(field: Field, conversion: Conversion) -> str:
    """An integer field takes only a whole number."""
    sql = _inverse(field.name, conversion)
    stays_whole = conversion.offset % 1 == 0 and round(1 / conversion.factor, 9) % 1 == 0
    return f"round({sql})" if field.column.type in (FieldType.INT, FieldType.LONG) and not stays_whole else sql


def _inverse(name: str, conversion: Conversion) -> str:
    """In the form whose numbers are exact, such as `* 1.8 + 32`, since a cut fraction would end up in every value."""
    factor, offset = conversion.factor, conversion.offset
    if factor == 1:
        return name + _less(offset)
    if abs(factor) > 1:
        return f"({name}{_less(offset)}) / {factor:.15g}" if offset else f"{name} / {factor:.15g}"
    return f"{name} * {1 / factor:.15g}{_less(offset / factor)}"


def _less(amount: float) -> str:
    return f" {'-' if amount > 0 else '+'} {abs(amount):.15g}" if amount else ""
