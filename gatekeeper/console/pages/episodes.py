"""From the name in a page's address to the one episode that the page is about."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gatekeeper.console.standing import Standing, standing_of, standing_of_episode
from gatekeeper.console.watching.snapshot import QuarantineSnapshot
from gatekeeper.findings.reasons import Action
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.judge.verdicts import Ending
from gatekeeper.quarantine.entries import BrokenRule, hide_sensitive
from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.quarantine.inspect.origins import ProblemOrigin
from gatekeeper.quarantine.inspect.summary import Problem, ProblemStatus, Summary
from gatekeeper.quarantine.inspect.tally import LikelyCause
from gatekeeper.quarantine.legacy_details import with_guess_as_data
from gatekeeper.wording import listing


@dataclass(frozen=True)
class EpisodeRow:
    whole: WholeEpisode
    standing: Standing
    expired: int

    @property
    def first_ms(self) -> int | None:
        times_ms = (part.first_record_ms or part.opened_ms for part in self.whole.parts)
        return min(filter(None, times_ms), default=None)

    @property
    def last_ms(self) -> int | None:
        return max(filter(None, (part.last_record_ms for part in self.whole.parts)), default=None)

    @property
    def offsets_text(self) -> str:
        parts = (part for part in self.whole.parts if part.last_offset is not None)
        return listing([f"{part.first_offset}..{part.last_offset} in partition {part.partition}" for part in parts], 4)

    @property
    def before_first_held(self) -> str:
        """The offsets between the fault's onset and the first record that was held for it, if there are any."""
        onsets = ((part, part.first_finding.onset_offset) for part in self.whole.parts if part.first_finding)
        spans = [
            f"{onset}..{part.first_offset - 1} in partition {part.partition}"
            for part, onset in onsets
            if onset is not None and onset < part.first_offset
        ]
        return listing(spans, 4)

    @property
    def held(self) -> int:
        return sum(part.records for part in self.whole.parts if part.action.stops)

    @property
    def is_accepted(self) -> bool:
        return any(part.end and part.end.how is Ending.ACCEPTED for part in self.whole.parts)

    @property
    def forwarded(self) -> dict[Action, int]:
        """How many records it let through, with a mark or only a warning."""
        counts = Counter[Action]()
        for part in self.whole.parts:
            counts[part.action] += 0 if part.action.stops else part.records
        return +counts


@dataclass(frozen=True)
class PageSubject:
    """What one page is about."""

    summary: Summary
    """Of the episode alone, where there is one."""
    problem: Problem
    episode: EpisodeRow | None = None
    """None for records that were stopped outside any incident."""
    others: Sequence[EpisodeRow] = ()
    """The incident's other episodes: those that need someone first, and then the latest."""
    sharing: Sequence[Problem] = ()
    """Other incidents that hold some of the same records."""

    @property
    def standing(self) -> Standing:
        return self.episode.standing if self.episode else standing_of(self.problem)


def episode_row(snapshot: QuarantineSnapshot, summary: Summary, whole: WholeEpisode) -> EpisodeRow:
    expired = snapshot.expired(whole)
    has_state = not any(each.status is ProblemStatus.UNKNOWN for each in summary.incidents)
    return EpisodeRow(whole, standing_of_episode(whole, expired, has_state=has_state), expired)


def standings(snapshot: QuarantineSnapshot, problems: Sequence[Problem]) -> dict[str, Standing]:
    """By slug. Only the episodes know of records that have expired, or are counted under another incident."""
    counted = {whole: whole for whole in snapshot.episodes}
    found = {}
    for problem in problems:
        own = [counted[whole] for whole in problem.origin.wholes if whole in counted]
        waiting, expired = sum(whole.waiting for whole in own), sum(map(snapshot.expired, own))
        found[problem.slug] = standing_of(problem, waiting=waiting, expired=expired)
    return found


def by_need(problems: Sequence[Problem], standing: Mapping[str, Standing]) -> list[Problem]:
    """A summary's order, but with the settled ones last, so that none hides an older one whose records wait."""
    return sorted(problems, key=lambda problem: standing[problem.slug].tone == "closed")


def subject_named(snapshot: QuarantineSnapshot, summary: Summary, name: str) -> PageSubject | None:
    """An id stands for its most pressing episode, so that an alert's link leads to what it is about."""
    named = [each for each in snapshot.episodes if name == each.incident or _has_part(each, name)]
    if not named:
        problem = summary.find(name)
        if not (problem and (named := [each for each in snapshot.episodes if each in problem.origin.wholes])):
            return PageSubject(summary, problem) if problem else None
    whole = _most_pressing_first(named)[0]
    siblings = [each for each in snapshot.episodes if each.incident == whole.incident and each != whole]
    own = snapshot.of_episode(whole)
    problem = _problem_of(own, whole)
    return PageSubject(
        own,
        problem,
        episode_row(snapshot, summary, whole),
        [episode_row(snapshot, summary, each) for each in _most_pressing_first(siblings)],
        [each for each in summary.incidents if _also_holds(each, problem) or _also_holds(problem, each)],
    )


def _also_holds(one: Problem, other: Problem) -> bool:
    return one.incident != other.incident and bool(other.tally and one.incident in other.tally.holding_incidents)


def _has_part(whole: WholeEpisode, name: str) -> bool:
    return name.startswith(f"{whole.incident}.") and any(part.name == name for part in whole.parts)


def _most_pressing_first(earliest_first: Sequence[WholeEpisode]) -> list[WholeEpisode]:
    def urgency(whole: WholeEpisode) -> tuple[bool, ...]:
        return whole.is_holding, whole.waiting > 0, whole.is_open

    return sorted(earliest_first, key=urgency)[::-1]


def _problem_of(summary: Summary, whole: WholeEpisode) -> Problem:
    """A summary leaves out a closed episode whose records have expired, or are all filed under another incident."""
    if own := [each for each in summary.incidents if each.incident == whole.incident]:
        return max(own, key=lambda problem: (problem.waiting, problem.records))
    contract, cause = summary.contract, whole.cause
    stored = next(filter(None, (part.first_finding for part in whole.parts)), None)
    found = stored or text_only(cause.reason, f"{BrokenRule(cause.reason, cause.field)}, with no more on record")
    found = hide_sensitive(with_guess_as_data(found), contract)
    return Problem(
        whole.incident,
        ProblemStatus.CLOSED,
        BrokenRule(cause.reason, cause.field),
        found,
        tuple(LikelyCause.in_findings([found])),
        tuple(field.name for field in contract.fields if field.name == cause.field),
        None,
        whole.parts,
        origin=ProblemOrigin((whole,), whole.subset_label(contract)),
    )
