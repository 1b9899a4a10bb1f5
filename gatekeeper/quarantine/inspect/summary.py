"""What a quarantine holds: its counts, joined with the gates' incidents and episodes and the operators' decisions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain

from gatekeeper.contract.model import Contract
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import WINDOW_REASONS
from gatekeeper.judge.digests import digest
from gatekeeper.judge.state import Cause
from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine import legacy_details
from gatekeeper.quarantine.entries import EVERYTHING, BrokenRule, Selection, hide_sensitive, read_entries
from gatekeeper.quarantine.inspect.origins import UNKNOWN_ORIGIN, ProblemOrigin, WholesByPart, wholes_by_part
from gatekeeper.quarantine.inspect.tally import LikelyCause, ProblemTally, QuarantineTally
from gatekeeper.state.decisions import Decision, read_decisions
from gatekeeper.state.episodes import Episode, GroupState
from gatekeeper.state.ledger import Ledger, Outcome

_MINOR_SHARE = 0.2
"""Windows differ in their guesses. One that fewer records give than this share of the best is left out."""


class ProblemStatus(StrEnum):
    OPEN = "open"
    WARNING = "warning"
    """Open, under a rule that only warns or marks."""
    CLOSED = "closed"
    UNKNOWN = "unknown"
    """The group has no state to ask."""


@dataclass(frozen=True)
class Problem:
    """An incident's records from one stretch of time, or the records that one rule stopped outside any incident."""

    incident: str | None
    status: ProblemStatus | None
    broken: BrokenRule
    finding: Finding
    """The latest of an open incident, and otherwise that of the tally's example. Sensitive values are hidden."""
    causes: tuple[LikelyCause, ...]
    """Those about its own field first. The rest are of other incidents that hold the same records."""
    fields: tuple[str, ...]
    """The contract's fields that it is about, its own first."""
    tally: ProblemTally | None
    """None for an open incident that no record names."""
    episodes: tuple[Episode, ...] = ()
    """The stored ones that its records belong to, on any partition."""
    recurs: bool = False
    """The same incident is also the problem of another stretch of time."""
    beside: "Problem | None" = None
    """The incident that holds its records, or that has the same field and borders on them."""
    origin: ProblemOrigin = UNKNOWN_ORIGIN

    @property
    def onsets(self) -> dict[int, int]:
        """By partition, where a fault began if that was before its first record was held."""
        found = ((each.partition, each.first_finding.onset_offset) for each in self.episodes if each.first_finding)
        return dict(sorted({each: onset for each, onset in reversed([*found]) if onset is not None}.items()))

    @property
    def likely_causes(self) -> list[str]:
        return list(dict.fromkeys(cause.sentence for cause in self.causes))

    @property
    def own_causes(self) -> list[str]:
        """Without those of other incidents that hold the same records."""
        own = (each for each in self.causes if self.broken.field in (None, each.field))
        return list(dict.fromkeys(cause.sentence for cause in own))

    @property
    def records(self) -> int:
        return self.tally.records if self.tally else 0

    @property
    def waiting(self) -> int:
        return self.tally.waiting if self.tally else 0

    @property
    def slug(self) -> str:
        """A name that is safe in a URL, and stays the same as records arrive."""
        first_ms = self.tally.first_ms if self.tally and self.recurs else None
        plain = self.incident and self.incident.isascii() and self.incident.isalnum() and first_ms is None
        return str(self.incident) if plain else digest(self.incident, str(self.broken), self.broken.field, first_ms)


@dataclass(frozen=True)
class Summary:
    contract: Contract
    group: str
    selection: Selection
    incidents: Sequence[Problem]
    """Open ones first, then the latest first."""
    others: Sequence[Problem]
    """The largest first."""
    halts: Mapping[int, Halt]
    """By partition, with sensitive values hidden."""
    ledger: Ledger
    decisions: Sequence[Decision]
    """The latest first."""
    notes: Sequence[str]

    @property
    def problems(self) -> list[Problem]:
        return [*self.incidents, *self.others]

    @property
    def tallies(self) -> list[ProblemTally]:
        return [problem.tally for problem in self.problems if problem.tally]

    @property
    def records(self) -> int:
        return sum(tally.records for tally in self.tallies)

    @property
    def waiting(self) -> int:
        return sum(tally.waiting for tally in self.tallies)

    @property
    def outcomes(self) -> Counter[Outcome]:
        return sum((tally.outcomes for tally in self.tallies), Counter())

    @property
    def open_incidents(self) -> int:
        return sum(problem.status is ProblemStatus.OPEN for problem in self.incidents)

    @property
    def clean(self) -> bool:
        return not (self.waiting or self.halts or self.open_incidents)

    def find(self, name: str) -> Problem | None:
        """By its slug or an episode. An id gives its latest problem, or else the incident that holds its records."""
        found = chain(
            (each for each in self.problems if each.slug == name),
            (each for each in self.incidents if each.incident == name),
            (
                each
                for each in self.incidents
                for whole in each.origin.wholes
                if any(one.name == name for one in whole.parts)
            ),
            (each for each in self.incidents if each.tally and name in each.tally.holding_incidents),
        )
        return next(found, None)


def summarise(reader: LogReader, contract: Contract, group: str, selection: Selection = EVERYTHING) -> Summary:
    """Read the whole quarantine once. It needs no registry, and asks Kafka only for offsets and records."""
    topics = topics_of(contract)
    counts = QuarantineTally(contract, Ledger.load(reader, topics))
    for entries in read_entries(reader, topics, selection, framing=contract.framing, on_foreign=counts.add_foreign):
        counts.add(entries)
    state, decisions = GroupState.load(reader, topics, group), read_decisions(reader, contract, group)
    summary = summary_of(counts, group, state, decisions, selection)
    checked = [replace(one, origin=one.origin.checked(reader, topics.source, one.tally)) for one in summary.incidents]
    return replace(summary, incidents=checked)


def summary_of(
    counts: QuarantineTally,
    group: str,
    state: GroupState,
    decisions: Sequence[Decision] = (),
    selection: Selection = EVERYTHING,
) -> Summary:
    """Read `state` after the records, so that it has the episodes of all of them."""
    contract = counts.contract
    tallies = sorted(counts.tallies, key=lambda tally: -tally.last_ms)
    named = [tally for tally in tallies if tally.incident]
    incidents = _incidents(contract, named, state, selection)
    loose = sorted((each for each in tallies if not each.incident), key=lambda each: (-each.records, str(*each.rules)))
    others = [_beside_incident(_problem(contract, tally), incidents, contract.window.size) for tally in loose]
    halts = {
        partition: Halt(halt.offset, hide_sensitive(halt.violation, contract))
        for partition, checkpoint in sorted(state.checkpoints.items())
        if (halt := checkpoint.halt)
    }
    notes = list(_notes(contract, group, counts.foreign, bool(named) and not state.checkpoints))
    return Summary(contract, group, selection, incidents, others, halts, counts.ledger, decisions[::-1], notes)


def _incidents(
    contract: Contract, tallies: Sequence[ProblemTally], state: GroupState, selection: Selection
) -> list[Problem]:
    """Those that records name, and then the open ones that none does. `tallies` has the latest first."""
    parts = [part for own in state.episodes.values() for part in own]
    # By the id, and by whether they hold records: one subset's may be marked while another's are held.
    unmatched: dict[tuple[str | None, bool], list[Episode]] = {}
    for part in parts:
        if part.end is None:
            unmatched.setdefault((part.incident, part.action.stops), []).append(part)
    latest = {
        key: hide_sensitive(legacy_details.with_guess_as_data(state.latest_finding(episodes[0])), contract)
        for key, episodes in unmatched.items()
    }
    repeats = Counter(tally.incident for tally in tallies)
    problems = []
    for tally in tallies:
        status, finding = ProblemStatus.CLOSED if state.checkpoints else ProblemStatus.UNKNOWN, None
        if _has_records_since(tally, unmatched.get(key := (tally.incident, True), ())):
            status, finding = ProblemStatus.OPEN, latest[key]
            del unmatched[key]
        problem = _problem(contract, tally, _episodes_of(tally, state), finding)
        problems.append(replace(problem, status=status, recurs=repeats[tally.incident] > 1))
    for key, episodes in unmatched.items():
        if any(_is_selected(each, selection) for each in episodes):
            holder = next((each for each in problems if each.tally and _has_records_since(each.tally, episodes)), None)
            problems.append(_without_records(contract, episodes, latest[key], holder))
    whole_of = wholes_by_part(parts)
    problems = [_with_origin(contract, problem, whole_of, selection) for problem in problems]
    order = ProblemStatus.OPEN, ProblemStatus.WARNING
    return sorted(problems, key=lambda problem: [problem.status is not status for status in order])


def _with_origin(contract: Contract, problem: Problem, whole_of: WholesByPart, selection: Selection) -> Problem:
    """The offsets of one subset's episode may reach into another's, so those that a filter leaves out go."""
    chosen = {part.name for each in selection.episodes if each.incident == problem.incident for part in each.parts}
    parts = tuple(part for part in problem.episodes if not chosen or part.name in chosen)
    is_mixed = len({part.subset for part in parts}) > 1
    finding = replace(problem.finding, subset=None) if is_mixed else problem.finding
    origin = ProblemOrigin.of(contract, parts, problem.records, whole_of)
    return replace(problem, episodes=parts, finding=finding, origin=origin)


def _has_records_since(tally: ProblemTally, episodes: Sequence[Episode]) -> bool:
    return any(tally.offsets.get(each.partition, (-1, -1))[1] >= each.first_offset for each in episodes)


def _episodes_of(tally: ProblemTally, state: GroupState) -> tuple[Episode, ...]:
    return tuple(
        episode
        for partition, (first, last) in sorted(tally.offsets.items())
        for episode in state.episodes_within(partition, tally.incident or "", range(first, last + 1))
        if episode.action.stops
    )


def _is_selected(episode: Episode, selection: Selection) -> bool:
    """An incident without records is shown unless a filter rules it out, or can only be answered by records."""
    rest = replace(selection, since_ms=None, incidents=frozenset(), fields=frozenset(), episodes=frozenset())
    named = [each for each in selection.episodes if each.incident == episode.incident]
    return (
        rest == EVERYTHING
        and (not selection.incidents or episode.incident in selection.incidents)
        and (not named or any(part.name == episode.name for each in named for part in each.parts))
        and (not selection.fields or episode.cause.field in selection.fields)
    )


def _problem(
    contract: Contract, tally: ProblemTally, episodes: tuple[Episode, ...] = (), latest: Finding | None = None
) -> Problem:
    """`latest` is the finding of its incident, if that is open."""
    # A record's header may have had no room for the finding of the window that held it, but its episode has it.
    _, partition, offset = tally.example_at
    holding = [each for each in episodes if each.partition == partition and offset in each.offsets] or episodes
    opening = [hide_sensitive(each.first_finding, contract) for each in holding[:1] if each.first_finding]
    in_header = [each for each in tally.example if tally.incident and each.incident == tally.incident]
    own = next(chain(in_header, opening), None)
    cause: Finding | Cause | None = latest or own or legacy_details.window_cause(tally.incident, contract)
    least = _MINOR_SHARE * max(tally.causes.values(), default=0)
    causes = [each for each, count in tally.causes.most_common() if count >= least]
    causes += LikelyCause.in_findings([latest] if latest else () if in_header else opening)
    broken = BrokenRule(cause.reason, cause.field) if cause else tally.rules.most_common(1)[0][0]
    causes.sort(key=lambda each: each.field != broken.field)
    held = [each.field for each in tally.example if each.reason in WINDOW_REASONS]
    fields = _contract_fields(contract, broken.field, *(each.field for each in causes), *held)
    finding = latest or own or tally.example[0]
    return Problem(tally.incident, None, broken, finding, tuple(dict.fromkeys(causes)), fields, tally, episodes)


def _without_records(
    contract: Contract, episodes: Sequence[Episode], latest: Finding, holder: Problem | None
) -> Problem:
    """An open incident that only warns, or whose records all name another, the `holder`."""
    first = episodes[0]
    return Problem(
        first.incident,
        ProblemStatus.OPEN if first.action.stops else ProblemStatus.WARNING,
        BrokenRule(first.cause.reason, first.cause.field),
        latest,
        tuple(LikelyCause.in_findings([latest])),
        _contract_fields(contract, first.cause.field),
        None,
        tuple(episodes),
        beside=holder if first.action.stops else None,
    )


def _contract_fields(contract: Contract, *names: str | None) -> tuple[str, ...]:
    known = {field.name for field in contract.fields}
    return tuple(dict.fromkeys(name for name in names if name and name in known))


def _beside_incident(problem: Problem, incidents: Sequence[Problem], window_size: int) -> Problem:
    """A change that begins or ends late in a window leaves failing records just outside its incident."""
    assert problem.tally
    for incident in incidents:
        if incident.tally and problem.broken.field in incident.fields:
            # Transaction markers take offsets too, up to one for each record.
            reach, spans = 2 * window_size, incident.tally.offsets
            if all(
                each in spans and spans[each][0] - reach <= first and last <= spans[each][1] + reach
                for each, (first, last) in problem.tally.offsets.items()
            ):
                return replace(problem, beside=incident)
    return problem


def _notes(contract: Contract, group: str, foreign: int, stateless: bool) -> Iterator[str]:
    topics = topics_of(contract)
    if stateless:
        yield f"The group {group} has no state, so it is not known which incidents are open. Is --group right?"
    if foreign:
        yield f"Left out: {foreign:,} of the records in {topics.quarantine}, which no gate of {topics.source} wrote."
