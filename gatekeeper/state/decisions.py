"""Every decision of an operator: who accepted, resumed, dismissed or redrove what, when and why.

A decision is stored in two parts. The first takes effect: the commands that gates obey, or the pages of the ledger.
Older releases read and write that part too. The second, under the decision's own key, is for the record, since a later
command overwrites an earlier one. A decision that an older release made has only the first part, and is read from it.
"""

import getpass
import operator
import socket
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from pydantic import Field

from gatekeeper.contract.model import Contract, Topics
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.digests import digest
from gatekeeper.judge.state import Cause
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.outputs import Output
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.state.episodes import EpisodePlace
from gatekeeper.state.format import StoredOrder, encoded
from gatekeeper.state.ledger import REPAIR_RUN, Outcome, StoredLedgerPage, ledger_prefix
from gatekeeper.state.operator_records import parsed, read_operator_records
from gatekeeper.state.topic import ACCEPT, ACCEPT_ALSO, OPERATORS_PARTITION, OperatorCommand, StateTopic
from gatekeeper.stored_model import Stored

_MOST_INCIDENTS = 200
"""How many a decision names, so that its record fits the smallest state topic."""
_MOST_PLACES = 200
"""Likewise for episodes."""
ANYWHERE = -1
"""As the partition and first offset of a decision's episode: whichever episodes of the incident have its records.

Records that were stopped for their schema do not say where their episode opened.
"""


@dataclass(frozen=True)
class Actor:
    """Who applies an action, and when."""

    name: str
    time: datetime
    verified: bool = False
    """Someone other than the actor vouched for the name."""
    via: str = ""
    """Where the name came from, such as "command line", "one-time link", "proxy" or "OpenID Connect"."""
    subject: str = ""
    """The identity provider's own id for the actor, which outlasts a change of name."""
    approved_by: str = ""
    """The second operator, where one approved the plan."""

    @property
    def at(self) -> str:
        """The time as it is stored: ISO 8601, in UTC."""
        return self.time.astimezone(UTC).isoformat(timespec="seconds")

    @property
    def identity(self) -> dict[str, Any]:
        """What only a decision's own record has room for, by the names that it has there."""
        return {"verified": self.verified, "via": self.via, "subject": self.subject, "approved_by": self.approved_by}


def local_actor() -> Actor:
    """`user@host`, as this machine reports them, now."""
    try:
        user = getpass.getuser()
    except (OSError, KeyError):
        user = "unknown"
    return Actor(f"{user}@{socket.gethostname()}", datetime.now(UTC), via="command line")


class DecisionKind(StrEnum):
    ACCEPT = "accept"
    RESUME = "resume"
    DISMISS = "dismiss"
    REDRIVE = "redrive"


class RedrivePurpose(StrEnum):
    """What a redrive was for."""

    REPAIR = "repair"
    FIX = "fix"
    """With SQL of the operator's own."""
    RELEASE = "release"
    ACCEPTED = "accepted"
    """The release that follows an accept."""


@dataclass(frozen=True)
class Decision:
    id: str
    kind: DecisionKind
    by: str
    at: str
    """ISO 8601, in UTC."""
    note: str = ""
    contract: str = ""
    """`name@version`. Empty for an accept or a resume by an older release."""
    incidents: tuple[str, ...] = ()
    """Their ids. Of an older release's decisions, only an accept has one."""
    offsets: Mapping[int, int] = dataclass_field(default_factory=dict)
    """By source partition: where the accepted incident opened (-1 if none was open), the halt, or the first record."""
    forced: bool = False

    # As an `Actor` has them. A decision that an older release made is only claimed.
    verified: bool = False
    via: str = ""
    subject: str = ""
    approved_by: str = ""
    plan: str = ""
    """The digest of the plan that was shown and then applied. Empty for a command, which applies what it finds."""

    # Of an accept.
    field: str = ""
    until_ms: int | None = None
    undo: bool = False
    episodes: Mapping[int, tuple[int, ...]] = dataclass_field(default_factory=dict)
    """By partition, the first offset of each episode that it accepts, open or closed."""

    # Of a redrive or a dismissal.
    outcomes: Mapping[Outcome, int] = dataclass_field(default_factory=dict)
    """How many records had each."""
    fixes: tuple[str, ...] = ()
    purpose: RedrivePurpose | None = None
    """None for a dismissal. An older release's redrives were each a fix or a release."""
    planned: int = 0
    """How many records its `plan` settles. It has settled fewer while it runs, or if it was cut short."""
    places: frozenset[EpisodePlace] = frozenset()
    """The episodes that held its records. Empty where none did, or an older release made it."""
    edges: tuple[Mapping[int, Sequence[int]], ...] = dataclass_field(default=(), compare=False, repr=False)
    """For each of its pages in the ledger, by partition, where the ranges of offsets start and stop, in turn."""

    def settled_any(self, partition: int, offsets: range) -> bool:
        """Whether it released or dismissed a record at one of these source offsets."""
        for edges in (page.get(partition, ()) for page in self.edges if offsets):
            passed = bisect_right(edges, offsets.start)
            if passed % 2 or (passed < len(edges) and edges[passed] < offsets.stop):
                return True
        return False

    def commands(self, still_open: Collection[tuple[int, int]] = ()) -> list[OperatorCommand]:
        """What gates are told. `still_open` has the partition and first offset of the field's open episodes.

        An ACCEPT comes first in each partition. It must replace an earlier undo or timed accept before any other
        command is applied, or that one would be due again.
        """
        rest = self.by, self.at, self.field, self.id, self.until_ms, self.undo, self.note
        starts = [(partition, first) for partition, own in self.episodes.items() for first in own]
        further = [each for each in starts if each in still_open and each not in self.offsets.items()]
        kinds = {self.kind.value: [*self.offsets.items()], ACCEPT_ALSO: further if self.until_ms is None else []}
        return [OperatorCommand(kind, partition, at, *rest) for kind, own in kinds.items() for partition, at in own]


class StoredIdentity(Stored):
    """What both kinds of record say of who decided. A key with its default is left out, and reads as only claimed."""

    verified: bool = Field(default=False, exclude_if=operator.not_)
    via: str = Field(default="", exclude_if=operator.not_)
    subject: str = Field(default="", exclude_if=operator.not_)
    approved_by: str = Field(default="", exclude_if=operator.not_)
    plan: str = Field(default="", exclude_if=operator.not_)


class StoredDecision(StoredIdentity):
    """Format 1 of an accept or a resume, under `GROUP/decision/ID`. It outlasts its commands."""

    kind: str
    by: str
    at: str
    note: str
    contract: str
    incidents: tuple[str, ...]
    offsets: dict[int, int]
    forced: bool
    field: str
    until_ms: int | None
    undo: bool
    episodes: dict[int, tuple[int, ...]] = Field(default_factory=dict, exclude_if=operator.not_)


class StoredLedgerDecision(StoredIdentity):
    """Format 1 of a redrive or a dismissal, under `/decision/SOURCE/VALIDATED/RUN`. The ledger has all the rest."""

    incidents: tuple[str, ...]
    purpose: str = Field(default="", exclude_if=operator.not_)
    """Plain text, so that one of a later release spoils nothing else."""
    planned: int = Field(default=0, exclude_if=operator.not_)
    episodes: tuple[tuple[int, str, int], ...] = Field(default=(), exclude_if=operator.not_)
    """The partition, incident and first offset of each."""

    @property
    def places(self) -> frozenset[EpisodePlace]:
        return frozenset(EpisodePlace(*each) for each in self.episodes)

    def naming(self, incidents: Collection[str], places: Collection[EpisodePlace]) -> "StoredLedgerDecision":
        """With these too. Where there are too many episodes to name, those of each incident are ANYWHERE."""
        named = {*self.episodes, *places}
        if len(named) > _MOST_PLACES:
            named = {(ANYWHERE, incident, ANYWHERE) for _, incident, _ in named}
        own = {
            "incidents": tuple(sorted({*self.incidents, *incidents})[:_MOST_INCIDENTS]),
            "episodes": tuple(sorted(named)[:_MOST_PLACES]),
        }
        return self.model_copy(update=own)


def read_decisions(reader: LogReader, contract: Contract, group: str, *, skip_damaged: bool = False) -> list[Decision]:
    """The contract's redrives and dismissals, and the group's accepts and resumes, oldest first."""
    topics = topics_of(contract)
    models: dict[str, type[Stored]] = {
        **_command_models(group),
        _group_prefix(group): StoredDecision,
        ledger_prefix(topics): StoredLedgerPage,
        ledger_decision_prefix(topics): StoredLedgerDecision,
    }
    records = read_operator_records(reader, topics.state, models)
    return _decisions(contract, parsed(records, topics.state, models, skip_damaged=skip_damaged))


def decision_outputs(
    reader: LogReader, contract: Contract, group: str, decision: Decision, still_open: Collection[tuple[int, int]] = ()
) -> list[Output]:
    """The records of an accept or a resume, to be written in one batch: its commands to the gates, and itself.

    Its commands replace earlier ones. Where those are all that an older release kept of a decision, that decision is
    stored first. Should the batch be split, commands that lack their decision are read as one, so they go before it.
    """
    topic, prefix, models = topics_of(contract).state, _group_prefix(group), _command_models(group)
    records = read_operator_records(reader, topic, [*models, prefix])
    keys = {key for key, _ in records}
    replaced = [
        earlier
        for earlier in _decisions(contract, parsed(records, topic, models, skip_damaged=True))
        if (earlier.kind, earlier.field) == (decision.kind, decision.field) and prefix + earlier.id not in keys
    ]

    def output(one: Decision) -> Output:
        stored = StoredDecision.model_validate(replace(one, incidents=one.incidents[:_MOST_INCIDENTS]))
        return Output(topic, encoded(stored), (prefix + one.id).encode(), OPERATORS_PARTITION)

    state = StateTopic(reader, topic, group)
    commands = decision.commands(still_open)
    kept, spent = _earlier_accepts(state.commands(), decision, still_open) if decision.field else ([], [])
    removals = [state.output_for(each)._replace(value=None) for each in spent]
    return [*map(output, replaced), *removals, *map(state.output_for, (*commands, *kept)), output(decision)]


def _earlier_accepts(
    stored: Iterable[OperatorCommand], decision: Decision, still_open: Collection[tuple[int, int]]
) -> tuple[list[OperatorCommand], list[OperatorCommand]]:
    """Of the field's commands, those to store again and those to delete.

    One that no gate has applied yet would be lost to the accept of another episode, so it moves to a key of its own.
    """
    kept, spent = [], []
    for command in stored:
        if command.subject != decision.field or command.undo or command.until_ms is not None:
            continue
        is_due = (command.partition, command.offset) in still_open and not decision.undo
        is_displaced = decision.offsets.get(command.partition, command.offset) != command.offset
        if command.kind == ACCEPT_ALSO and not is_due:
            spent.append(command)
        elif command.kind == ACCEPT and is_due and is_displaced:
            kept.append(replace(command, kind=ACCEPT_ALSO))
    return kept, spent


def ledger_decision_output(topics: Topics, run: str, record: StoredLedgerDecision) -> Output:
    """It goes in each transaction of the run's pages."""
    return Output(topics.state, encoded(record), (ledger_decision_prefix(topics) + run).encode(), OPERATORS_PARTITION)


def _decisions(contract: Contract, records: Iterable[tuple[str, Stored]]) -> list[Decision]:
    """A decision's own record is written after its commands or pages, so it has the last word."""
    found: dict[str, Decision] = {}
    for key, record in records:
        id_in_key = key.rpartition("/")[2]
        match record:
            case StoredOrder():
                # An older release gave its resumes no id.
                command_id = record.id or digest(record.by, record.at)
                found[command_id] = _with_command(found.get(command_id), command_id, record, contract)
            case StoredLedgerPage():
                found[record.run] = _with_page(found.get(record.run), record)
            case StoredDecision(kind=DecisionKind.ACCEPT | DecisionKind.RESUME):
                found[id_in_key] = Decision(id_in_key, DecisionKind(record.kind), **record.model_dump(exclude={"kind"}))
            case StoredLedgerDecision() if id_in_key in found:
                found[id_in_key] = _with_own_record(found[id_in_key], record)
    return sorted(found.values(), key=lambda decision: decision.at)


def _with_command(so_far: Decision | None, command_id: str, command: StoredOrder, contract: Contract) -> Decision:
    field = command.subject
    so_far = so_far or Decision(
        command_id,
        DecisionKind.ACCEPT if field else DecisionKind.RESUME,
        command.by,
        command.at,
        command.note,
        incidents=(Cause(Reason.DRIFT, field).incident_id(contract.name),) if field else (),
        field=field,
        until_ms=command.until_ms,
        undo=command.undo,
    )
    return replace(so_far, offsets={**so_far.offsets, command.partition: command.offset})


def _with_page(so_far: Decision | None, page: StoredLedgerPage) -> Decision:
    kind = DecisionKind.DISMISS if page.outcome is Outcome.DISMISSED else DecisionKind.REDRIVE
    purpose = (
        RedrivePurpose.REPAIR
        if page.run.startswith(REPAIR_RUN)
        else RedrivePurpose.FIX
        if page.fixes
        else RedrivePurpose.RELEASE
    )
    so_far = so_far or Decision(
        *(page.run, kind, page.by, page.at, page.note, page.contract),
        forced=page.forced,
        fixes=page.fixes,
        purpose=None if kind is DecisionKind.DISMISS else purpose,
    )
    firsts, outcomes = dict(so_far.offsets), Counter(so_far.outcomes)
    own = {partition: array("q", edges) for partition, edges in page.edges().items()}
    for partition, edges in own.items():
        if edges:
            firsts[partition] = min(edges[0], firsts.get(partition, edges[0]))
            outcomes[page.outcome] += sum(edges[1::2]) - sum(edges[::2])
    return replace(so_far, offsets=firsts, outcomes=dict(outcomes), edges=(*so_far.edges, own))


def _with_own_record(from_pages: Decision, record: StoredLedgerDecision) -> Decision:
    purpose = next((each for each in RedrivePurpose if each == record.purpose), from_pages.purpose)
    rest = record.model_dump(exclude={"purpose", "episodes"})
    return replace(from_pages, purpose=purpose, places=record.places, **rest)


def _command_models(group: str) -> dict[str, type[Stored]]:
    return {f"{group}/order/{kind}/": StoredOrder for kind in (DecisionKind.ACCEPT, DecisionKind.RESUME)}


def _group_prefix(group: str) -> str:
    """Older gates read only keys that go on with `order` or a partition's number."""
    return f"{group}/decision/"


def ledger_decision_prefix(topics: Topics) -> str:
    """Like the ledger, it does not depend on the group."""
    return f"/decision/{topics.source}/{topics.validated}/"
