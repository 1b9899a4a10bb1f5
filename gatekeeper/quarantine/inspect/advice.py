"""The commands to run next for a problem in the quarantine."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.guesses import FieldConversion, Renamed, Rescaled
from gatekeeper.findings.reasons import REASON_RANK, Reason
from gatekeeper.quarantine.actions.accept import Accept
from gatekeeper.quarantine.actions.action import command_line, selection_flags
from gatekeeper.quarantine.actions.dismiss import Dismiss
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.repairer import Fix
from gatekeeper.quarantine.actions.resume import Resume
from gatekeeper.quarantine.entries import Selection
from gatekeeper.quarantine.inspect.summary import Problem, ProblemStatus, Summary
from gatekeeper.quarantine.inspect.tally import ProblemTally

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_PLAIN_PATH = re.compile(rf"{_NAME}(?:\.{_NAME})*")
"""A path that SQL takes without quotes. A fix for any other is left to the operator."""
_TRY_REPAIR = "If the guess is right, try a repair (a dry run)"
_MOST_PARTITIONS = 4


@dataclass(frozen=True)
class NextStep:
    purpose: str
    command: str


def next_steps(summary: Summary, problem: Problem) -> list[NextStep]:
    """None of them changes anything without `--apply`, except `accept`, which is never the first."""
    steps = list(_steps_for_records(summary, problem, problem.tally)) if problem.tally and problem.waiting else []
    if problem.broken.reason is Reason.DRIFT and problem.status in (ProblemStatus.OPEN, ProblemStatus.WARNING):
        accept = Accept(summary.contract, summary.group, problem.incident)
        steps.append(NextStep("If the change is real, accept it", accept.command()))
    return steps


def resume_command(summary: Summary) -> str:
    return Resume(summary.contract, summary.group).command()


def _steps_for_records(summary: Summary, problem: Problem, tally: ProblemTally) -> Iterator[NextStep]:
    contract, broken = summary.contract, problem.broken
    selection = _selection_of(summary, problem, tally)
    fixes = tuple(_fixes(contract, problem.beside or problem))
    show = command_line(contract, summary.group, "quarantine show", selection_flags(selection))
    dismiss = Dismiss(contract, summary.group, selection, note="WHY")
    dismissal = NextStep("If they are of no use, dismiss them", dismiss.command())
    yield NextStep("See the records", show)
    if broken.reason is Reason.DRIFT:
        yield from _repairs_by_offset(summary, selection, tally, fixes) if fixes else ()
        if problem.status is not ProblemStatus.OPEN:
            purpose = "If the change was real, release them as they are (a dry run)"
            yield NextStep(purpose, _redrive(summary, selection, force=True))
    elif fixes:
        yield NextStep(_TRY_REPAIR, _redrive(summary, selection, fixes))
    elif REASON_RANK[broken.reason] <= REASON_RANK[Reason.TOMBSTONE]:
        yield dismissal
    else:
        if broken.reason is Reason.MISSING_FIELD and broken.field and _PLAIN_PATH.fullmatch(broken.field):
            purpose = "If they have it under another name, try a repair (a dry run)"
            yield NextStep(purpose, _redrive(summary, selection, [Fix(broken.field, "NEW_NAME")]))
        yield NextStep("Once the contract allows them, release them (a dry run)", _redrive(summary, selection))
        yield from () if problem.incident else [dismissal]


def _redrive(summary: Summary, selection: Selection, fixes: Sequence[Fix] = (), *, force: bool = False) -> str:
    request = RedriveRequest(selection, fixes=tuple(fixes), force=force)
    return Redrive(summary.contract, summary.group, request).command()


def _repairs_by_offset(
    summary: Summary, selection: Selection, tally: ProblemTally, fixes: Sequence[Fix]
) -> Iterator[NextStep]:
    """Drift holds records that broke no record rule, and a fix changes those only where they are named."""
    spans = sorted(tally.offsets.items())
    purpose = f"{_TRY_REPAIR}. Narrow --offsets to the faulty records, as those at the edges may be good"
    for number, (partition, (first, last)) in enumerate(spans[:_MOST_PARTITIONS], start=1):
        if number == _MOST_PARTITIONS < len(spans):
            purpose += f", and in the {len(spans) - number:,} more that it held"
        own = replace(selection, partitions=frozenset({partition}), first_offset=first, last_offset=last)
        yield NextStep(purpose, _redrive(summary, own, fixes))
        purpose = "Likewise in the next partition"


def _selection_of(summary: Summary, problem: Problem, tally: ProblemTally) -> Selection:
    """The summary's own selection, cut down to one problem."""
    selection, broken = summary.selection.shown(summary.contract), problem.broken
    if problem.incident:
        selection = replace(selection, incidents=frozenset({problem.incident}))
        return replace(selection, since_ms=tally.first_ms, until_ms=tally.last_ms + 1) if problem.recurs else selection
    selection = replace(selection, reasons=frozenset({broken.reason}), fields=frozenset(filter(None, [broken.field])))
    if any(each.tally and broken in each.tally.rules for each in summary.incidents):
        # The same rule stopped records of an incident too, and only offsets tell these from those.
        firsts, lasts = zip(*tally.offsets.values(), strict=True)
        return replace(selection, first_offset=min(firsts), last_offset=max(lasts))
    return selection


def _fixes(contract: Contract, problem: Problem) -> Iterator[Fix]:
    """For each of the problem's fields, the inverse of its likeliest guess that has one."""
    for field in contract.fields:
        if field.name in problem.fields and _PLAIN_PATH.fullmatch(field.name):
            inverses = (_undoing(field, each.guess.conversion) for each in problem.causes if each.field == field.name)
            if sql := next(filter(None, inverses), None):
                yield Fix(field.name, sql)


def _undoing(field: Field, conversion: FieldConversion | None) -> str | None:
    match conversion:
        case Renamed(to) if _PLAIN_PATH.fullmatch(to):
            return to
        case Rescaled(factor, offset):
            sql = _inverse(field.name, factor, offset)
            stays_whole = offset % 1 == 0 and round(1 / factor, 9) % 1 == 0
            return f"round({sql})" if field.column.type in (FieldType.INT, FieldType.LONG) and not stays_whole else sql
    return None


def _inverse(name: str, factor: float, offset: float) -> str:
    """In the form whose numbers are exact, such as `* 1.8 + 32`, since a cut fraction would end up in every value."""
    if factor == 1:
        return name + _minus(offset)
    if abs(factor) > 1:
        return f"({name}{_minus(offset)}) / {factor:.15g}" if offset else f"{name} / {factor:.15g}"
    return f"{name} * {1 / factor:.15g}{_minus(offset / factor)}"


def _minus(amount: float) -> str:
    return f" {'-' if amount > 0 else '+'} {abs(amount):.15g}" if amount else ""
