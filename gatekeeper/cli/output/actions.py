"""What the commands of actions print: redrive, dismiss, accept and resume."""

from collections.abc import Iterator, Mapping
from typing import Any

from gatekeeper.findings.reasons import WINDOW_REASONS, Action, Reason
from gatekeeper.findings.repairs import is_repairable
from gatekeeper.judge.verdicts import Halt
from gatekeeper.quarantine.actions.accept import Accept, AcceptReport
from gatekeeper.quarantine.actions.action import OperatorAction, command_line
from gatekeeper.quarantine.actions.dismiss import Dismissal
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.report import RedriveGroup, RedriveReport, StillFailing
from gatekeeper.quarantine.actions.resume import Resume
from gatekeeper.quarantine.inspect.plan_words import earlier_lines, group_offsets_text, release_cautions
from gatekeeper.wording import counted, listing, moment, printable

_DRY_RUN = "This was a dry run. Add --apply to do it."
_MOST_PASSED_OVER = 3


def redrive_text(action: OperatorAction[Any], report: RedriveReport) -> str:
    return "\n".join(map(printable, _redrive_lines(action, report)))


def dismissal_text(done: Dismissal) -> str:
    total = done.reasons.total()
    lines = [f"{'Dismissed' if done.applied else 'Would dismiss'} {counted(total, 'record')}."]
    lines += [f"  {count:,} {reason}" for reason, count in done.reasons.most_common()]
    lines += earlier_lines(done.earlier)
    return "\n".join([*lines, *([_DRY_RUN] if total and not done.applied else [])])


def dismissal_json(done: Dismissal) -> dict[str, Any]:
    return {
        "applied": done.applied,
        "dismissed": done.reasons.total(),
        "reasons": done.reasons,
        "earlier": done.earlier,
    }


def accept_text(action: Accept, done: AcceptReport) -> str:
    release = _redrive_lines(action, done.release) if done.release else ()
    return "\n".join(map(printable, [*_accept_lines(action, done), *release, *_unreleased_lines(action, done)]))


def accept_json(done: AcceptReport) -> dict[str, Any]:
    return {
        "incident": done.decision.incidents[0],
        "field": done.decision.field,
        "partitions": [*done.decision.offsets],
        "pending": done.pending,
        "until_ms": done.decision.until_ms,
        "release": done.release and done.release.as_json(),
        "undone": done.decision.undo,
        "episodes": [each.name for each in done.episodes],
        "shared": done.shared,
        "passed_over": [{"episode": each.name, "waiting": each.waiting} for each in done.passed_over],
    }


def resume_text(action: Resume, halts: Mapping[int, Halt]) -> str:
    if not halts:
        which = "" if action.partition is None else f" {action.partition}"
        return f"The group {action.group} has no halted partition{which}."
    return "\n".join(
        f"Partition {each} will go on from offset {halt.offset}, where {printable(halt.violation.detail)}."
        for each, halt in halts.items()
    )


def resume_json(halts: Mapping[int, Halt]) -> dict[str, Any]:
    resumed = [{"partition": each, "offset": at.offset, "detail": at.violation.detail} for each, at in halts.items()]
    return {"resumed": resumed}


def _accept_lines(action: Accept, done: AcceptReport) -> Iterator[str]:
    decision, incident = done.decision, action.episode_name or done.decision.incidents[0]
    if decision.undo:
        yield f"{decision.field} is judged by its old baseline again. Records that were released stay released."
    elif decision.until_ms is not None:
        until = f"{moment(decision.until_ms):%Y-%m-%dT%H:%M:%SZ}"
        yield f"Drift of {decision.field} stops no record until {until}. Then its old baseline is back."
    elif decision.offsets:
        labels = [each.subset_label(action.contract) for each in done.episodes]
        source = f" from {listing([*dict.fromkeys(map(str, labels))])}" if labels and all(labels) else ""
        yield f"Accepted {incident}: the new level of {decision.field}{source} is now normal."
    elif decision.episodes:
        yield f"Accepted {incident}. It has closed, so what is normal for {decision.field} stays as it is."
    else:
        yield f"{incident} was accepted before."
    if done.pending:
        partitions = f"partition{'s' if len(done.pending) > 1 else ''} {listing([str(one) for one in done.pending])}"
        yield f"No gate has answered for {partitions}. It takes effect there when one next runs."


def _unreleased_lines(action: Accept, done: AcceptReport) -> Iterator[str]:
    parts = [part for each in done.episodes for part in each.parts]
    if marked := sum(part.records for part in parts if part.action is Action.MARK):
        yield f"It marked {counted(marked, 'record')}. Those are validated already, and keep their header."
    elif parts and not done.release:
        yield "What was accepted only warned, so it has no records to release."
    if done.shared:
        yield f"Not released: {counted(done.shared, 'record')} that another episode of the same incident holds too."
    for each in done.passed_over[:_MOST_PASSED_OVER]:
        yield f"Not released: {counted(each.waiting, 'record')} of {each.name}, which has stopped holding."
        yield f"  hint: if that change was real too, run `{Accept(action.contract, action.group, each.name).command()}`"
    if more := len(done.passed_over[_MOST_PASSED_OVER:]):
        yield f"And {counted(more, 'earlier episode')}, which --format json lists."


def _redrive_lines(action: OperatorAction[Any], report: RedriveReport) -> Iterator[str]:
    if report.selected:
        verb = "Released" if report.applied else "Would release"
        yield f"{verb} {report.released:,} of {counted(report.selected, 'record')} to {report.validated_topic}."
    else:
        yield "No selected record is waiting."
    yield from _group("As they were", report.redriven, samples=False)
    yield from _group("Fixed", report.fixed)
    if 0 < report.fixed_clean.count == report.fixed.count:
        yield "  None of them broke a record rule, so make sure that the first and the last needed the fix."
    else:
        yield from _group("Of those, fixed though they broke no record rule", report.fixed_clean)
    yield from _group("Skipped, as the validated topic has the same or a later record", report.superseded, False)
    if report.spared.count:
        yield from _group("Not fixed, as they broke no record rule and may be good", report.spared)
        yield "  hint: to fix those that are bad, select them with --offsets, --schema-id or --where"
    for (reason, field), cause in report.failing.items():
        yield from _group(f"Still {reason}{f' on {field}' if field else ''}", cause.records)
        yield f"  {cause.first.detail}"
        yield from _hints(action, reason, cause)
    notes = [*earlier_lines(report.earlier)]
    if report.unselected:
        rest = " A redrive without --fix judges them as they are." if report.fixed.count else ""
        notes.append(f"Waiting, but not selected: {report.unselected:,}.{rest}")
    notes += release_cautions(report)
    if not report.applied and (report.released or (report.superseded.count and isinstance(action, Redrive))):
        notes.append(_DRY_RUN)
    yield from ["", *notes] if notes else []


def _hints(action: OperatorAction[Any], reason: Reason, cause: StillFailing) -> Iterator[str]:
    if reason is Reason.DRIFT and cause.fails_as_fixed:
        yield "  hint: they drift as fixed, so the fix is wrong or some did not need it; narrow --offsets"
    elif reason is Reason.DRIFT and cause.records.samples:
        yield "  hint: the fix leaves that field as it is; if it has a fault too, add a --fix for it"
    elif cause.acceptable and cause.first.incident:
        accept = Accept(action.contract, action.group, cause.first.incident)
        yield f"  hint: if the change is real, run `{accept.command()}`;"
        yield "        once the incident has closed, --force releases them"
    elif reason is Reason.DRIFT:
        yield "  hint: no open incident holds them; if the change is real, `redrive --force` releases them"
    elif reason in WINDOW_REASONS:
        yield "  hint: fix or dismiss the bad records of these windows by their --offsets, and the rest will pass;"
        yield "        if that is done, name the good ones with --offsets; --force releases them regardless"
    if reason in WINDOW_REASONS and cause.first.incident and is_repairable(cause.first):
        repair = command_line(action.contract, action.group, "quarantine repair", [cause.first.incident])
        yield f"  hint: `{repair}` tells the bad records from the good ones"


def _group(title: str, group: RedriveGroup, samples: bool = True) -> Iterator[str]:
    if not group.count:
        return
    yield ""
    yield f"{title}: {group.count:,}, at {group_offsets_text(group)}"
    for sample in group.samples if samples else ():
        changes = ", ".join(f"{one['field']} {one['before']} → {one['after']}" for one in sample["changes"])
        yield f"  {sample['partition']}/{sample['offset']}  {changes}"
