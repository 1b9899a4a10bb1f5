"""What to do next, as commands and actions, for a problem in the quarantine, and after a repair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from gatekeeper.contract.model import Contract
from gatekeeper.findings.reasons import REASON_RANK, WINDOW_REASONS, Action, Reason
from gatekeeper.findings.repairs import is_repairable
from gatekeeper.quarantine.actions.accept import Accept
from gatekeeper.quarantine.actions.action import OperatorAction, command_line, selection_flags
from gatekeeper.quarantine.actions.dismiss import Dismiss
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.action import RepairIncident, RepairReport
from gatekeeper.quarantine.actions.repair.fixes import Fix, can_be_set
from gatekeeper.quarantine.actions.repair.plan import EpisodePlan
from gatekeeper.quarantine.actions.resume import Resume
from gatekeeper.quarantine.entries import Selection
from gatekeeper.quarantine.inspect.summary import Problem, ProblemStatus, Summary
from gatekeeper.state.ledger import REPAIR_RUN

_MOST_EPISODES = 3
_ONCE_ALLOWED = "Once the contract allows them, release them"
_IF_REAL = "If the change is real, accept it"


@dataclass(frozen=True)
class NextStep:
    purpose: str
    command: str
    action: OperatorAction[Any] | None = None
    """What the command does, unless it only reads."""
    is_draft: bool = False
    """Its fix has a name in it that the operator has to fill in."""

    @classmethod
    def of(cls, purpose: str, action: OperatorAction[Any]) -> Self:
        return cls(purpose, action.command(), action)

    @property
    def comment(self) -> str:
        """What stands above the command."""
        return self.purpose + " (a dry run)" * isinstance(self.action, Redrive | RepairIncident)


def next_steps(summary: Summary, problem: Problem) -> list[NextStep]:
    """None of them changes anything without `--apply`, except `accept`, which comes last."""
    steps = list(_steps_for_records(summary, problem)) if problem.waiting else []
    if problem.incident and (problem.onsets or any(each.action is Action.MARK for each in problem.episodes)):
        steps.append(escaped_step(summary.contract, summary.group, _name_of(summary, problem)))
    if problem.broken.reason is Reason.DRIFT and problem.status in (ProblemStatus.OPEN, ProblemStatus.WARNING):
        steps += _accepts_of_open(summary, problem)
    return steps


def resume_step(summary: Summary, partition: int | None = None) -> NextStep:
    resume = Resume(summary.contract, summary.group, partition)
    return NextStep.of("Change the contract, or quarantine the record and go on", resume)


def steps_after_repair(action: RepairIncident, report: RepairReport, plan: EpisodePlan) -> list[NextStep]:
    """What takes all of an episode's waiting records is left out until the plan has released its own."""
    contract, group, episode, release = action.contract, action.group, plan.episode, report.release
    steps = [escaped_step(contract, group, episode.name)] if plan.has_escapes else []
    is_done = release.applied or not release.released
    if not (is_done and plan.is_named and (plan.doubts or not release.released or release.failing)):
        return steps
    selection, cause = episode.selection(), episode.cause
    if plan.doubts:
        page = command_line(contract, group, "quarantine report", selection_flags(selection))
        steps.append(NextStep("Ask the producer what they should have been, and send this page", page))
    if cause.reason is Reason.DRIFT and plan.may_be_real:
        steps.append(_accept(contract, group, episode.name, force=episode.takes_force))
    elif cause.reason is Reason.MISSING_FIELD and cause.field and plan.doubts:
        steps.append(_by_new_name(contract, group, selection, cause.field))
    return [*steps, _dismissal(contract, group, selection)]


def _steps_for_records(summary: Summary, problem: Problem) -> Iterator[NextStep]:
    contract, group, broken = summary.contract, summary.group, problem.broken
    selection = selection_for(summary, problem)
    yield NextStep("See the records", command_line(contract, group, "quarantine show", selection_flags(selection)))
    was_tried = _was_repaired(summary, problem.beside or problem)
    if _is_worth_repairing(contract, problem) and (problem.incident or not was_tried):
        repair = RepairIncident(contract, group, _name_of(summary, problem.beside or problem))
        purpose = "See why a repair left them" if was_tried else "Work out a repair, and check it against the data"
        yield NextStep.of(purpose, repair)
        yield from _releases(summary, problem, selection)
        yield from [_dismissal(contract, group, selection)] if was_tried else ()
    elif broken.reason in WINDOW_REASONS or REASON_RANK[broken.reason] <= REASON_RANK[Reason.TOMBSTONE]:
        yield from _releases(summary, problem, selection)
        if broken.reason is Reason.UNSUPPORTED_FORMAT:
            yield NextStep.of(_ONCE_ALLOWED, _redrive(contract, group, selection))
        yield _dismissal(contract, group, selection)
    else:
        if broken.reason is Reason.MISSING_FIELD and broken.field:
            yield _by_new_name(contract, group, selection, broken.field)
        yield NextStep.of(_ONCE_ALLOWED, _redrive(contract, group, selection))
        yield from () if problem.incident else [_dismissal(contract, group, selection)]


def _is_worth_repairing(contract: Contract, problem: Problem) -> bool:
    """Records outside an incident are mended only by undoing its fault, while those in one may be good."""
    incident = problem.beside or problem
    settable = {field.name for field in contract.fields if can_be_set(field.column)}
    if not incident.incident or incident.broken.field not in settable:
        return False
    guess = next((each.guess for each in incident.causes if each.field == incident.broken.field), None)
    rules = problem.tally.rules if problem.tally else ()
    if all(each.reason is Reason.NULL_VALUE for each in rules):
        return False
    all_faulty = not any(each.reason in WINDOW_REASONS for each in rules)
    found = replace(incident.finding, reason=incident.broken.reason, guess=guess or incident.finding.guess)
    stored = [own for part in incident.episodes for own in (part.first_finding, part.last_finding) if own]
    return any(is_repairable(each, all_faulty=all_faulty) for each in stored or [found])


def _was_repaired(summary: Summary, problem: Problem) -> bool:
    """Whether a repair was applied after the incident had closed."""
    closed_s = max((each.updated_ms or 0 for each in problem.episodes), default=0) // 1000
    repairs = (one for one in summary.decisions if one.id.startswith(REPAIR_RUN) and problem.incident in one.incidents)
    is_later = any(datetime.fromisoformat(one.at).timestamp() >= closed_s for one in repairs)
    return problem.status is ProblemStatus.CLOSED and is_later


def _releases(summary: Summary, problem: Problem, selection: Selection) -> Iterator[NextStep]:
    """Of a window's records as they are, should the change be real. An open drift gets its `accept` later."""
    contract, group, reason, wholes = summary.contract, summary.group, problem.broken.reason, problem.origin.wholes
    if reason not in WINDOW_REASONS or any(each.guess.is_change_of_unit for each in problem.causes):
        return
    if reason is not Reason.DRIFT:
        yield NextStep.of(_ONCE_ALLOWED, _redrive(contract, group, selection))
    elif problem.status is ProblemStatus.OPEN or len(wholes) > 1 or any(each.takes_force for each in wholes):
        # One command would release a fault with a real change. A repair tells the episodes apart.
        return
    elif wholes:
        yield NextStep.of(
            "If the change was real, accept it, which releases them", Accept(contract, group, wholes[0].name)
        )
    else:
        forced = _redrive(contract, group, selection, force=True)
        yield NextStep.of("If the change was real, release them as they are", forced)


def _name_of(summary: Summary, problem: Problem) -> str:
    """The bare id, unless that would reach episodes that are not selected, or those of another stretch of time."""
    if chosen := _chosen_episode(summary, problem):
        return chosen
    wholes = problem.origin.wholes
    return wholes[0].name if problem.recurs and len(wholes) == 1 else str(problem.incident)


def _chosen_episode(summary: Summary, problem: Problem) -> str | None:
    chosen = [each.name for each in summary.selection.episodes if each.incident == problem.incident]
    return chosen[0] if len(chosen) == 1 else None


def _accepts_of_open(summary: Summary, problem: Problem) -> Iterator[NextStep]:
    """Records that look like a change of unit go to a repair first, which offers `accept` if it finds none."""
    wholes, guess = problem.origin.wholes, problem.finding.guess
    # A bare id would accept every subset's change, and one of them may be a fault.
    forces = {each.name: each.takes_force for each in wholes if each.is_open and len(wholes) > 1}
    takes_force = any(each.takes_force for each in wholes) or bool(guess and guess.is_change_of_unit)
    only = _chosen_episode(summary, problem) or str(problem.incident)
    for name, force in [*forces.items()][-_MOST_EPISODES:] or [(only, takes_force)]:
        if not force or problem.status is ProblemStatus.WARNING:
            yield _accept(summary.contract, summary.group, name, force=force)


def _accept(contract: Contract, group: str, name: str, *, force: bool) -> NextStep:
    purpose = _IF_REAL + ", though the gate took it for a change of unit" * force
    return NextStep.of(purpose, Accept(contract, group, name, force=force))


def escaped_step(contract: Contract, group: str, name: str) -> NextStep:
    command = command_line(contract, group, "quarantine escaped", [name])
    return NextStep("List the validated records that it probably touched", command)


def _dismissal(contract: Contract, group: str, selection: Selection) -> NextStep:
    return NextStep.of("If they are of no use, dismiss them", Dismiss(contract, group, selection, note="WHY"))


def _by_new_name(contract: Contract, group: str, selection: Selection, field: str) -> NextStep:
    redrive = _redrive(contract, group, selection, [Fix(field, "NEW_NAME")])
    return replace(NextStep.of("If they have it under another name, try that", redrive), is_draft=True)


def _redrive(
    contract: Contract, group: str, selection: Selection, fixes: Sequence[Fix] = (), *, force: bool = False
) -> Redrive:
    return Redrive(contract, group, RedriveRequest(selection, fixes=tuple(fixes), force=force))


def selection_for(summary: Summary, problem: Problem) -> Selection:
    """The summary's own selection, cut down to one problem."""
    selection, broken, tally = summary.selection.shown(summary.contract), problem.broken, problem.tally
    assert tally
    if problem.incident:
        selection = replace(selection, incidents=frozenset({problem.incident}))
        return replace(selection, since_ms=tally.first_ms, until_ms=tally.last_ms + 1) if problem.recurs else selection
    selection = replace(selection, reasons=frozenset({broken.reason}), fields=frozenset(filter(None, [broken.field])))
    if any(each.tally and broken in each.tally.rules for each in summary.incidents):
        # The same rule stopped records of an incident too, and only offsets tell these from those.
        firsts, lasts = zip(*tally.offsets.values(), strict=True)
        return replace(selection, first_offset=min(firsts), last_offset=max(lasts))
    return selection
