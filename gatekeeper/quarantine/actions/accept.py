"""Declaring a drift real: running gates adopt the new level, and the records that it held are released."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from gatekeeper.errors import UnusableInput
from gatekeeper.gate.sink import COMMANDS_EVERY_S
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.producing import deliver
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.limits import MAX_NOTE_CHARS
from gatekeeper.quarantine.actions.acceptable import (
    drift_incident_id,
    drifting_field,
    open_episodes,
    refuse_change_of_unit,
)
from gatekeeper.quarantine.actions.action import OperatorAction, command_line, flags
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest, Waiver
from gatekeeper.state.decisions import Actor, Decision, DecisionKind, decision_outputs, local_actor
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.topic import OperatorCommand, StateTopic

_ANSWER_TIMEOUT_S = COMMANDS_EVERY_S + 3
_PERIOD_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


@dataclass(frozen=True)
class AcceptReport:
    decision: Decision
    """Its `offsets` name the partitions whose gates are told."""
    pending: list[int]
    """Those of them whose gate has not answered. It will when it next runs."""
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
        super().__post_init__()

    def plan(self, connection: Connection) -> AcceptReport:
        with LogReader(connection, self.group) as reader:
            gates = self._gate_state(reader)
            decision = self._decision(reader, gates, local_actor())
            release = self._release(decision, gates, [*self._standing_commands(reader), *decision.commands()])
        return AcceptReport(decision, [*decision.offsets], release.plan(connection) if release else None)

    def apply(self, connection: Connection, actor: Actor) -> AcceptReport:
        if not self.undo and self.period is None:
            # Releasing needs the registry, and it is better to hear that before any gate has been told.
            Registry(connection, self.topics.source)
        with LogReader(connection, self.group) as reader:
            gates = self._gate_state(reader)
            decision = self._decision(reader, gates, actor)
            if decision.offsets:
                deliver(connection, decision_outputs(reader, self.contract, self.group, decision))
            deadline = time.monotonic() + _ANSWER_TIMEOUT_S
            while (pending := _pending(decision, gates)) and time.monotonic() < deadline:
                time.sleep(0.3)
                gates = self._gate_state(reader)
            release = self._release(decision, gates, self._standing_commands(reader))
        return AcceptReport(decision, pending, release.apply(connection, actor) if release else None)

    def words(self) -> tuple[str, list[str]]:
        period = None if self.period is None else _period_text(self.period)
        own = flags({"--field": self.field, "--for": period, "--undo": self.undo, "--force": self.force})
        return "accept", [self.incident, *own] if self.incident else own

    def _standing_commands(self, reader: LogReader) -> list[OperatorCommand]:
        """The latest accept of each field on each partition, unless it was undone."""
        commands = StateTopic(reader, self.topics.state, self.group).commands()
        return [command for command in commands if command.kind == DecisionKind.ACCEPT and not command.undo]

    def _decision(self, reader: LogReader, gates: GroupState, actor: Actor) -> Decision:
        """Raises UnusableInput where there is nothing to accept or undo, or it should not be accepted."""
        field = drifting_field(self.contract, self.group, gates, self.incident, self.field)
        incident = drift_incident_id(self.contract, field)
        opened = open_episodes(gates, incident)
        accepted = [command.partition for command in self._standing_commands(reader) if command.subject == field]
        if self.undo and not accepted:
            raise UnusableInput(f"{incident} (drift of {field}) is not accepted, so there is nothing to undo")
        if not (self.undo or self.period or opened or accepted):
            forced = command_line(self.contract, self.group, "quarantine redrive", ["--incident", incident, "--force"])
            raise UnusableInput(
                f"the incident {incident} (drift of {field}) is not open",
                f"to accept a change ahead of time, add --for; to release what a closed incident held, run `{forced}`",
            )
        if not (self.undo or self.force):
            refuse_change_of_unit(self.contract, self.group, gates, incident)
        told = accepted if self.undo else reader.partitions(self.topics.source) if self.period else opened
        return replace(
            self._signed(DecisionKind.ACCEPT, actor),
            incidents=(incident,),
            offsets={each: opened[each].first_offset if each in opened else -1 for each in sorted(told)},
            forced=self.force,
            field=field,
            until_ms=int((actor.time + self.period).timestamp() * 1000) if self.period else None,
            undo=self.undo,
        )

    def _release(self, decision: Decision, gates: GroupState, commands: Sequence[OperatorCommand]) -> Redrive | None:
        """The redrive of what the incident held, if it held anything."""
        # Every accepted field is waived, since a record that two incidents held goes by the id of only one.
        waivers = tuple(
            Waiver(drift_incident_id(self.contract, command.subject), command.partition, offsets)
            for command in commands
            for offsets in _accepted_offsets(command, gates)
            if offsets
        )
        [incident] = decision.incidents
        if self.undo or all(waiver.incident != incident for waiver in waivers):
            return None
        note = f"accepted {incident}: {decision.note}" if decision.note else f"accepted {incident}"
        return Redrive(self.contract, self.group, RedriveRequest(waivers=waivers), note=note[:MAX_NOTE_CHARS])


def _accepted_offsets(command: OperatorCommand, gates: GroupState) -> Iterator[range]:
    """What the incident had held when a gate applied the command, and what it holds while none has."""
    if checkpoint := gates.checkpoints.get(command.partition):
        if applied := checkpoint.state.accepted.get(command.subject):
            yield range(*applied.held)
        if command.offset >= 0 and command.to_accept().is_due(checkpoint.state):
            yield range(command.offset, checkpoint.next_offset)


def _pending(decision: Decision, gates: GroupState) -> list[int]:
    return [
        command.partition
        for command in decision.commands()
        if not (checkpoint := gates.checkpoints.get(command.partition)) or command.to_accept().is_due(checkpoint.state)
    ]


def _period_text(period: timedelta) -> str:
    """As `--for` takes it, in the largest unit that loses nothing."""
    period_ms = period // timedelta(milliseconds=1)
    return next(
        f"{period_ms // size_ms}{unit}" for unit, size_ms in _PERIOD_UNITS_MS.items() if not period_ms % size_ms
    )
