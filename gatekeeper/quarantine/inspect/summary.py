"""What a quarantine holds: its counts, joined with what the gates know about their incidents."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain

from gatekeeper.contract.model import Contract
from gatekeeper.judge.digests import digest
from gatekeeper.judge.state import Cause, Incident
from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.settings import topics_of
from gatekeeper.quarantine.entries import EVERYTHING, Selection, read_entries
from gatekeeper.quarantine.inspect.details import (
    WINDOW_MARK,
    finding_and_cause,
    sentences,
    subject_of,
    without_sensitive,
)
from gatekeeper.quarantine.inspect.tally import WINDOW_REASONS, BrokenRule, ProblemTally, QuarantineTally
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.commands import checkpoints
from gatekeeper.state.ledger import Ledger, Outcome

_MINOR_SHARE = 0.2
"""Windows differ in their guesses. One that fewer records give than this share of the best is left out."""


class ProblemStatus(StrEnum):
    OPEN = "open"
    WARNING = "warning"
    """Open, under a rule that only warns."""
    CLOSED = "closed"
    UNKNOWN = "unknown"
    """The group has no state to ask."""


@dataclass(frozen=True)
class Problem:
    """An episode of an incident, or the records that one rule stopped outside any incident."""

    incident: str | None
    status: ProblemStatus | None
    breach: BrokenRule
    detail: str
    likely_causes: tuple[str, ...]
    fields: tuple[str, ...]
    """The contract's fields that it is about, its own first."""
    group: ProblemTally | None
    """None for an open incident that no record names."""
    recurs: bool = False
    """The same id has other episodes."""
    beside: "Problem | None" = None
    """The incident that holds its records, or that has the same field and borders on them."""

    @property
    def records(self) -> int:
        return self.group.records if self.group else 0

    @property
    def waiting(self) -> int:
        return self.group.waiting if self.group else 0

    @property
    def slug(self) -> str:
        """A name that is safe in a URL, and stays the same as records arrive."""
        episode = self.group.first_ms if self.group and self.recurs else None
        plain = self.incident and self.incident.isascii() and self.incident.isalnum() and episode is None
        return str(self.incident) if plain else digest(self.incident, str(self.breach), self.breach.field, episode)


@dataclass(frozen=True)
class Summary:
    contract: Contract
    group_name: str
    selection: Selection
    incidents: Sequence[Problem]
    """Open ones first, then the latest first."""
    others: Sequence[Problem]
    """The largest first."""
    halts: Mapping[int, Halt]
    ledger: Ledger
    notes: Sequence[str]

    @property
    def problems(self) -> list[Problem]:
        return [*self.incidents, *self.others]

    @property
    def groups(self) -> list[ProblemTally]:
        return [problem.group for problem in self.problems if problem.group]

    @property
    def records(self) -> int:
        return sum(group.records for group in self.groups)

    @property
    def waiting(self) -> int:
        return sum(group.waiting for group in self.groups)

    @property
    def outcomes(self) -> Counter[Outcome]:
        return sum((group.outcomes for group in self.groups), Counter())

    @property
    def open_incidents(self) -> int:
        return sum(problem.status is ProblemStatus.OPEN for problem in self.incidents)

    def find(self, name: str) -> Problem | None:
        """By its slug. An incident's id gives its latest episode, or else the incident that holds the same records."""

        def ids(problem: Problem) -> list[str]:
            causes = (Cause(reason, field) for field in problem.fields for reason in WINDOW_REASONS)
            return [cause.incident_id(self.contract.name) for cause in causes]

        found = chain(
            (each for each in self.problems if each.slug == name),
            (each for each in self.incidents if each.incident == name),
            (each for each in self.incidents if len(each.fields) > 1 and name in ids(each)),
        )
        return next(found, None)

    @property
    def clean(self) -> bool:
        return not (self.waiting or self.halts or self.open_incidents)


def summarise(reader: LogReader, contract: Contract, group_name: str, selection: Selection = EVERYTHING) -> Summary:
    """Read the whole quarantine once. It needs no registry, and asks Kafka only for offsets and records."""
    topics = topics_of(contract)
    ledger = Ledger.load(reader, topics)
    tally = QuarantineTally(ledger)
    for entries in read_entries(reader, topics, selection, on_foreign=tally.add_foreign):
        tally.add(entries)
    return conclude(contract, group_name, selection, tally, ledger, gate_states(reader, contract, group_name))


def gate_states(reader: LogReader, contract: Contract, group_name: str) -> dict[int, Checkpoint]:
    topics = topics_of(contract)
    exist = reader.partition_count(topics.state) and reader.partition_count(topics.source)
    return checkpoints(reader, contract, group_name) if exist else {}


def conclude(
    contract: Contract,
    group_name: str,
    selection: Selection,
    tally: QuarantineTally,
    ledger: Ledger,
    states: Mapping[int, Checkpoint],
) -> Summary:
    live: dict[str, dict[int, Incident]] = {}
    for partition, checkpoint in sorted(states.items()):
        for incident in checkpoint.state.incidents:
            live.setdefault(incident.id, {})[partition] = incident
    groups = sorted(tally.groups, key=lambda group: -group.last_ms)
    named = [group for group in groups if group.incident]
    episodes = Counter(group.incident for group in named)
    incidents = []
    for group in named:
        own = live.get(group.incident or "", {})
        current = next(iter(live.pop(str(group.incident)).values())) if _reaches(group, own) else None
        status = ProblemStatus.OPEN if current else ProblemStatus.CLOSED if states else ProblemStatus.UNKNOWN
        incidents.append(replace(_problem(contract, group, status, current), recurs=episodes[group.incident] > 1))
    for own in live.values():
        if _wanted(current := next(iter(own.values())), selection):
            holder = next((each for each in incidents if each.group and _reaches(each.group, own)), None)
            incidents.append(_unnamed(contract, current, holder if current.action.stops else None))
    incidents.sort(
        key=lambda problem: (problem.status is not ProblemStatus.OPEN, problem.status is not ProblemStatus.WARNING)
    )
    loose = sorted((group for group in groups if not group.incident), key=lambda g: (-g.records, str(*g.breaches)))
    others = [_placed(_problem(contract, group, None, None), incidents, contract.window.size) for group in loose]
    halts = {partition: state.halt for partition, state in sorted(states.items()) if state.halt}
    notes = list(_notes(contract, group_name, tally.foreign, bool(named) and not states))
    return Summary(contract, group_name, selection, incidents, others, halts, ledger, notes)


def _reaches(group: ProblemTally, open_on: Mapping[int, Incident]) -> bool:
    """Whether the group has records from after the incident opened, and so is not an earlier episode of it."""
    return any(group.offsets.get(each, (-1, -1))[1] >= incident.since_offset for each, incident in open_on.items())


def _wanted(incident: Incident, selection: Selection) -> bool:
    """An incident without records is shown unless a filter rules it out, or can only be answered by records."""
    rest = replace(selection, since_ms=None, incidents=frozenset(), fields=frozenset())
    return (
        rest == EVERYTHING
        and (not selection.incidents or incident.id in selection.incidents)
        and (not selection.fields or incident.cause.field in selection.fields)
    )


def _problem(
    contract: Contract, group: ProblemTally, status: ProblemStatus | None, current: Incident | None
) -> Problem:
    names = [field.name for field in contract.fields]
    breach = BrokenRule(current.cause.reason, current.cause.field) if current else _cause_of(contract, group)
    said = sentences(without_sensitive(group.example, contract))
    telling = [each for each in said if (WINDOW_MARK in each) == (breach.reason in WINDOW_REASONS)] or said
    sentence = next((each for each in telling if subject_of(each, names) == breach.field), telling[0])
    detail = finding_and_cause(without_sensitive(current.detail, contract) if current else sentence)[0]
    least = _MINOR_SHARE * max(group.guesses.values(), default=0)
    guesses = [guess for guess, count in group.guesses.most_common() if count >= least]
    guesses += [current.likely_cause] if current and current.likely_cause else []
    # The rest are the guesses of other incidents that hold the same records.
    guesses.sort(key=lambda guess: subject_of(guess, names) != breach.field)
    causes = tuple(dict.fromkeys(without_sensitive(guess, contract) for guess in guesses))
    held = [each for each in said if WINDOW_MARK in each]
    mentioned = [breach.field, *(subject_of(each, names) for each in (*causes, *held))]
    fields = tuple(dict.fromkeys(name for name in mentioned if name and name in names))
    return Problem(group.incident, status, breach, detail.partition(WINDOW_MARK)[0], causes, fields, group)


def _cause_of(contract: Contract, group: ProblemTally) -> BrokenRule:
    """Headers name a record's first violation, not its incident's rule. The id is a digest of that, so try each."""
    writers = [None, *map(str, group.schema_ids)]
    candidates = [Cause(reason, field.name) for field in contract.fields for reason in WINDOW_REASONS]
    candidates += [Cause(breach.reason, breach.field, writer) for breach in group.breaches for writer in writers]
    for cause in candidates if group.incident else ():
        if cause.incident_id(contract.name) == group.incident:
            return BrokenRule(cause.reason, cause.field)
    return group.breaches.most_common(1)[0][0]


def _unnamed(contract: Contract, incident: Incident, holder: Problem | None) -> Problem:
    cause = incident.cause
    detail, guess = finding_and_cause(without_sensitive(incident.detail, contract))
    likely = incident.likely_cause or guess
    return Problem(
        incident.id,
        ProblemStatus.OPEN if incident.action.stops else ProblemStatus.WARNING,
        BrokenRule(cause.reason, cause.field),
        detail,
        (without_sensitive(likely, contract),) if likely else (),
        tuple(field.name for field in contract.fields if field.name == cause.field),
        None,
        beside=holder,
    )


def _placed(problem: Problem, incidents: Sequence[Problem], window_size: int) -> Problem:
    """A change that begins or ends late in a window leaves failing records just outside its incident."""
    assert problem.group
    for incident in incidents:
        if incident.group and problem.breach.field in incident.fields:
            # Transaction markers take offsets too, up to one for each record.
            reach, spans = 2 * window_size, incident.group.offsets
            if all(
                each in spans and spans[each][0] - reach <= first and last <= spans[each][1] + reach
                for each, (first, last) in problem.group.offsets.items()
            ):
                return replace(problem, beside=incident)
    return problem


def _notes(contract: Contract, group_name: str, foreign: int, stateless: bool) -> Iterator[str]:
    topics = topics_of(contract)
    if stateless:
        yield f"The group {group_name} has no state, so it is not known which incidents are open. Is --group right?"
    if foreign:
        yield f"Left out: {foreign:,} of the records in {topics.quarantine}, which no gate of {topics.source} wrote."
