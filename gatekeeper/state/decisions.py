"""Every decision of an operator: who accepted, resumed, dismissed or redrove what, when and why.

A decision is stored in two parts. The first takes effect: the commands that gates obey, or the pages of the ledger.
Older releases read and write that part too. The second, under the decision's own key, is for the record, since a later
command overwrites an earlier one. A decision that an older release made has only the first part, and is read from it.
"""

import getpass
import operator
import socket
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from datetime import UTC, datetime
from enum import StrEnum

from pydantic import Field

from gatekeeper.contract.model import Contract, Topics
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.digests import digest
from gatekeeper.judge.state import Cause
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Output
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.state.format import StoredOrder, encoded
from gatekeeper.state.ledger import Outcome, StoredLedgerPage, ledger_prefix
from gatekeeper.state.operator_records import parsed, read_operator_records
from gatekeeper.state.topic import ACCEPT, ACCEPT_ALSO, OPERATORS_PARTITION, OperatorCommand, StateTopic
from gatekeeper.stored_model import Stored

_MOST_INCIDENTS = 200
"""How many a decision names, so that its record fits the smallest state topic."""


@dataclass(frozen=True)
class Actor:
    """Who applies an action, and when."""

    name: str
    time: datetime

    @property
    def at(self) -> str:
        """The time as it is stored: ISO 8601, in UTC."""
        return self.time.astimezone(UTC).isoformat(timespec="seconds")


def local_actor() -> Actor:
    """`user@host`, as this machine reports them, now."""
    try:
        user = getpass.getuser()
    except (OSError, KeyError):
        user = "unknown"
    return Actor(f"{user}@{socket.gethostname()}", datetime.now(UTC))


class DecisionKind(StrEnum):
    ACCEPT = "accept"
    RESUME = "resume"
    DISMISS = "dismiss"
    REDRIVE = "redrive"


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


class StoredDecision(Stored):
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


class StoredLedgerDecision(Stored):
    """Format 1 of a redrive or a dismissal, under `/decision/SOURCE/VALIDATED/RUN`. The ledger has all the rest."""

    incidents: tuple[str, ...]


def read_decisions(reader: LogReader, contract: Contract, group: str, *, skip_damaged: bool = False) -> list[Decision]:
    """The contract's redrives and dismissals, and the group's accepts and resumes, oldest first."""
    topics = topics_of(contract)
    models: dict[str, type[Stored]] = {
        **_command_models(group),
        _group_prefix(group): StoredDecision,
        ledger_prefix(topics): StoredLedgerPage,
        _ledger_decision_prefix(topics): StoredLedgerDecision,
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


def ledger_decision_output(topics: Topics, run: str, incidents: Collection[str]) -> Output:
    """The record of a redrive or a dismissal. It goes in the transaction of the run's pages."""
    stored = StoredLedgerDecision(incidents=tuple(sorted(incidents)[:_MOST_INCIDENTS]))
    key = _ledger_decision_prefix(topics) + run
    return Output(topics.state, encoded(stored), key.encode(), OPERATORS_PARTITION)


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
                found[id_in_key] = replace(found[id_in_key], incidents=record.incidents)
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
    so_far = so_far or Decision(
        page.run, kind, page.by, page.at, page.note, page.contract, forced=page.forced, fixes=page.fixes
    )
    firsts, outcomes = dict(so_far.offsets), Counter(so_far.outcomes)
    for partition, edges in page.edges().items():
        if edges:
            firsts[partition] = min(edges[0], firsts.get(partition, edges[0]))
            outcomes[page.outcome] += sum(edges[1::2]) - sum(edges[::2])
    return replace(so_far, offsets=firsts, outcomes=dict(outcomes))


def _command_models(group: str) -> dict[str, type[Stored]]:
    return {f"{group}/order/{kind}/": StoredOrder for kind in (DecisionKind.ACCEPT, DecisionKind.RESUME)}


def _group_prefix(group: str) -> str:
    """Older gates read only keys that go on with `order` or a partition's number."""
    return f"{group}/decision/"


def _ledger_decision_prefix(topics: Topics) -> str:
    """Like the ledger, it does not depend on the group."""
    return f"/decision/{topics.source}/{topics.validated}/"
