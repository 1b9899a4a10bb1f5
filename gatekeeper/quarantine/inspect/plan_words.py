"""The sentences about an action's plan that a command and the console both show."""

from collections import Counter
from collections.abc import Iterator

from gatekeeper.contract.profile import Levels
from gatekeeper.findings.guesses import Renamed, Rescaled, Swapped
from gatekeeper.findings.templates import formula
from gatekeeper.quarantine.actions.redrive.report import RedriveGroup, RedriveReport
from gatekeeper.quarantine.actions.repair.plan import EpisodePlan, FieldCause, Uncertainty
from gatekeeper.state.ledger import Outcome
from gatekeeper.wording import counted, listing, rounded

_DOUBTS = {
    Uncertainty.NOT_A_VALUE: "no change to a single value is known that would make them meet the contract",
    Uncertainty.NO_REFERENCE: "there are too few validated records to compare {field} with",
    Uncertainty.NO_CAUSE: "no conversion makes {field} look as it does in validated records",
    Uncertainty.LOST: "the true values of {field} cannot be worked out from what was sent",
    Uncertainty.AMBIGUOUS: "the data does not say whether {field} has the fault in these",
}


def doubts_of(plan: EpisodePlan) -> list[tuple[int, str]]:
    """How many records a repair is unsure of, for each reason."""
    return [(count, _DOUBTS[why].format(field=name)) for (why, name), count in plan.doubts.items()]


def notes_of(plan: EpisodePlan) -> list[str]:
    left = f"Left out, as not clearly of this fault: {counted(plan.left_outside, 'record')} stopped just outside it."
    if_real = "If the change is real, the contract has to allow it."
    return [*filter(None, [plan.obstacle, left * bool(plan.left_outside), if_real * plan.may_need_new_contract])]


def levels_text(levels: Levels) -> str:
    p10, median, p90 = map(rounded, levels)
    return f"median {median} (p10 to p90: {p10} to {p90})"


def group_offsets_text(group: RedriveGroup) -> str:
    places = [
        f"{first if first == last else f'{first}..{last}'} of partition {partition}"
        for partition, (first, last) in group.offsets.items()
    ]
    return f"offset{'s' if group.count > 1 else ''} {listing(places, 4)}"


def release_cautions(report: RedriveReport) -> Iterator[str]:
    if not report.released:
        return
    yield "Released records arrive out of order, after records that were produced later."
    if report.past_retention:
        yield (
            f"Older than the retention of {report.validated_topic}: {report.past_retention:,}. They keep their"
            " timestamps, so they may expire before they are read, unless its retention.ms is raised."
        )
    if report.changelog is None:
        yield "Kafka did not say whether the topic is compacted. If it is, set `changelog: true`."


def earlier_lines(outcomes: Counter[Outcome]) -> list[str]:
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
    return [f"Dealt with before: {counts}."] if outcomes else []


def remedy_text(cause: FieldCause) -> str:
    """What a repair does about one cause."""
    match cause.guess.conversion:
        case _ if not cause.fixed:
            return "A repair cannot undo this."
        case Rescaled(factor, offset):
            return f"The fix: {cause.field} {formula(1 / factor, -offset / factor)}."
        case Renamed(name):
            return f"The fix: {cause.field} is taken from {name}."
        case Swapped(name):
            return f"The fix: {cause.field} and {name} change places."
    return "The fix undoes this, as the samples show."
