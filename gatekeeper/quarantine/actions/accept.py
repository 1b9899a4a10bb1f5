"""Declaring a drift real: running gates adopt the new level, and the records that it held are released."""

import re
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from gatekeeper.contract.literals import parse_duration
from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.gate.sink import ORDERS_EVERY_S
from gatekeeper.judge.incidents.acceptance import drift_incident
from gatekeeper.judge.state import Cause, Incident
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.settings import topics_of
from gatekeeper.limits import MAX_NOTE_CHARS
from gatekeeper.quarantine.actions.accept_refusals import drifting_field
from gatekeeper.quarantine.actions.action import OperatorAction, flags
from gatekeeper.quarantine.actions.redrive.releasing import Redrive
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest, Waiver
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.commands import checkpoints, deliver
from gatekeeper.state.decisions import Actor, Decision, DecisionKind, decision_outputs
from gatekeeper.state.topic import OperatorCommand, StateTopic
from gatekeeper.wording import duration

_ANSWER_TIMEOUT_S = ORDERS_EVERY_S + 3
_LONGEST_PERIOD = timedelta(days=366)
_UNIT_CHANGE = re.compile(r"looks like|[×÷]")
"""Every guess at a conversion is worded so."""


@dataclass(frozen=True)
class AcceptReport:
    incident: str
    field: str
    partitions: list[int]
    """Those whose gates are told."""
    pending: list[int]
    """Those of them whose gate has not answered. It will when it next runs."""
    until_ms: int | None
    """When the period ends. A plan has none, since the period starts when it is applied."""
    release: RedriveReport | None


@dataclass(frozen=True)
class Accept(OperatorAction[AcceptReport]):
    incident: str | None = None
    field: str | None = None
    """Stands for the field's drift incident, which need not be open if there is a `period`."""
    period: timedelta | None = None
    undo: bool = False
    force: bool = False
    """Accept it even if it looks like a change of unit."""

    def __post_init__(self) -> None:
        if self.incident is None and self.field is None:
            hint = "give an id from `gatekeeper quarantine summary`, or --field with --for ahead of a planned event"
            raise UnusableInput("nothing to accept is named", hint)
        if self.undo and self.period is not None:
            raise UnusableInput("--undo and --for do not go together", "remove one")
        if self.period is not None and not timedelta(seconds=1) <= self.period <= _LONGEST_PERIOD:
            problem = f"--for {duration(self.period)} is not between 1s and {_LONGEST_PERIOD.days}d"
            raise UnusableInput(problem, "without --for it is for good")
        super().__post_init__()

    def plan(self, connection: Connection) -> AcceptReport:
        with LogReader(connection, self.group) as reader:
            stored, commands = checkpoints(reader, self.contract, self.group), self._commands(reader)
            field, offsets = self._resolve(reader, stored, commands)
        incident = _incident_id(self.contract, field)
        held = [Waiver(incident, each, range(at, stored[each].next_offset)) for each, at in offsets.items() if at >= 0]
        release = self._release(incident, [*_waivers(self.contract, commands, stored), *held])
        released = release.plan(connection) if release else None
        return AcceptReport(incident, field, [*offsets], [*offsets], None, released)

    def apply(self, connection: Connection, actor: Actor) -> AcceptReport:
        if not self.undo and self.period is None:
            # Releasing needs the registry, and it is better to hear that before any gate has been told.
            Registry(connection, topics_of(self.contract).source)
        with LogReader(connection, self.group) as reader:
            stored = checkpoints(reader, self.contract, self.group)
            decision = self._decision(actor, *self._resolve(reader, stored, self._commands(reader)))
            if decision.offsets:
                deliver(connection, decision_outputs(reader, self.contract, self.group, decision))
            deadline = time.monotonic() + _ANSWER_TIMEOUT_S
            while (pending := _pending(decision.commands(), stored)) and time.monotonic() < deadline:
                time.sleep(0.3)
                stored = checkpoints(reader, self.contract, self.group)
            waivers = _waivers(self.contract, self._commands(reader), stored)
        [incident] = decision.incidents
        release = self._release(incident, waivers)
        released = release.apply(connection, actor) if release else None
        return AcceptReport(incident, decision.field, [*decision.offsets], pending, decision.until_ms, released)

    def words(self) -> tuple[str, list[str]]:
        period = None if self.period is None else _exactly(self.period)
        own = flags({"--field": self.field, "--for": period, "--undo": self.undo, "--force": self.force})
        return "accept", [self.incident, *own] if self.incident else own

    def _commands(self, reader: LogReader) -> list[OperatorCommand]:
        """The latest accept of each field on each partition."""
        commands = StateTopic(reader, topics_of(self.contract).state, self.group).orders()
        return [command for command in commands if command.kind == DecisionKind.ACCEPT]

    def _resolve(
        self, reader: LogReader, stored: Mapping[int, Checkpoint], commands: Sequence[OperatorCommand]
    ) -> tuple[str, dict[int, int]]:
        """The field, and for each partition whose gate is to be told, where its incident opened or -1."""
        contract = self.contract
        field = drifting_field(contract, self.group, stored, self.incident, self.field)
        opened = {each: found for each, own in stored.items() if (found := drift_incident(own.state, field))}
        accepted = [command.partition for command in commands if command.subject == field and not command.undo]
        incident = _incident_id(contract, field)
        if self.undo and not accepted:
            raise UnusableInput(f"{incident} (drift of {field}) is not accepted, so there is nothing to undo")
        if not (self.undo or self.period or opened or accepted):
            raise UnusableInput(
                f"the incident {incident} (drift of {field}) is not open",
                "to accept a change ahead of time, add --for; to release what a closed incident held, run"
                f" `gatekeeper quarantine redrive {contract.path} --incident {incident} --force`",
            )
        if not (self.undo or self.force):
            _refuse_change_of_unit(contract, list(opened.values()))
        told = accepted if self.undo else reader.partitions(topics_of(contract).source) if self.period else opened
        return field, {each: opened[each].since_offset if each in opened else -1 for each in sorted(told)}

    def _decision(self, actor: Actor, field: str, offsets: Mapping[int, int]) -> Decision:
        return Decision(
            secrets.token_hex(8),
            DecisionKind.ACCEPT,
            actor.name,
            actor.at,
            self.note.strip(),
            self.contract.label,
            incidents=(_incident_id(self.contract, field),),
            offsets=offsets,
            forced=self.force,
            field=field,
            until_ms=int((actor.time + self.period).timestamp() * 1000) if self.period else None,
            undo=self.undo,
        )

    def _release(self, incident: str, waivers: Sequence[Waiver]) -> Redrive | None:
        """The redrive of what the incident held, if it held anything."""
        waivers = tuple(waiver for waiver in waivers if waiver.offsets)
        if self.undo or all(waiver.incident != incident for waiver in waivers):
            return None
        note = ": ".join(filter(None, [f"accepted {incident}", self.note.strip()]))
        return Redrive(self.contract, self.group, RedriveRequest(waivers=waivers), note=note[:MAX_NOTE_CHARS])


def _refuse_change_of_unit(contract: Contract, incidents: Sequence[Incident]) -> None:
    for incident in incidents:
        if incident.likely_cause and _UNIT_CHANGE.search(incident.likely_cause):
            raise UnusableInput(
                f"the likely cause of {incident.id} is a change of unit: {incident.likely_cause}",
                "consumers would misread these records. Have the producer put it right, and repair them with"
                f" `gatekeeper quarantine redrive {contract.path} --fix`, naming the faulty ones with --offsets."
                " If the change is real, add --force",
            )


def _pending(orders: Sequence[OperatorCommand], stored: Mapping[int, Checkpoint]) -> list[int]:
    return [
        one.partition
        for one in orders
        if one.partition not in stored or one.to_accept().is_due(stored[one.partition].state)
    ]


def _waivers(contract: Contract, orders: Sequence[OperatorCommand], stored: Mapping[int, Checkpoint]) -> list[Waiver]:
    """Of every accepted field, since a record that two incidents held goes by the id of only one."""
    waivers = []
    for order in orders:
        checkpoint = stored.get(order.partition)
        if order.undo or checkpoint is None:
            continue
        incident = _incident_id(contract, order.subject)
        if standing := checkpoint.state.accepted.get(order.subject):
            waivers.append(Waiver(incident, order.partition, range(*standing.held)))
        if order.offset >= 0 and order.to_accept().is_due(checkpoint.state):
            waivers.append(Waiver(incident, order.partition, range(order.offset, checkpoint.next_offset)))
    return waivers


def _exactly(period: timedelta) -> str:
    """As `--for` takes it. Wording keeps only the two largest units."""
    text = duration(period).replace(" ", "")
    return text if parse_duration(text) == period else f"{period // timedelta(milliseconds=1)}ms"


def _incident_id(contract: Contract, field: str) -> str:
    return Cause(Reason.DRIFT, field).incident_id(contract.name)
