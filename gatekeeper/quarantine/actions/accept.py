"""Declaring a drift real: running gates adopt the new level, and the records that it held are released."""

import re
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.gate.sink import ORDERS_EVERY_S
from gatekeeper.judge.incidents.acceptance import drift_incident
from gatekeeper.judge.state import Cause, Incident
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.settings import topics_of
from gatekeeper.quarantine.actions.accept_refusals import drifting_field
from gatekeeper.quarantine.actions.redrive.releasing import redrive
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest, Waiver
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.commands import checkpoints, deliver, signature
from gatekeeper.state.topic import ACCEPT, OperatorCommand, StateTopic

_PATIENCE_S = ORDERS_EVERY_S + 3
_UNIT_CHANGE = re.compile(r"looks like|[×÷]")
"""Every guess at a conversion is worded so."""


@dataclass(frozen=True)
class Decision:
    incident: str | None = None
    field: str | None = None
    """Stands for the field's drift incident, which need not be open if there is a `period`."""
    period: timedelta | None = None
    undo: bool = False
    force: bool = False
    note: str = ""


@dataclass(frozen=True)
class Accepted:
    incident: str
    field: str
    partitions: list[int]
    """Those that were given an order."""
    pending: list[int]
    """Those of them whose gate has not answered. It will when it next runs."""
    until_ms: int | None
    release: RedriveReport | None


def accept(
    connection: Connection, contract: Contract, group: str, decision: Decision, *, describe_topics: bool = True
) -> Accepted:
    topics = topics_of(contract)
    # Making it checks the note, before anything is ordered.
    note = RedriveRequest(note=decision.note).note.strip()
    with LogReader(connection, group) as reader:
        stored = checkpoints(reader, contract, group)
        field = drifting_field(contract, group, stored, decision.incident, decision.field)
        state_topic = StateTopic(reader, topics.state, group)
        earlier = [order for order in state_topic.orders() if (order.kind, order.subject) == (ACCEPT, field)]
        orders = _orders(contract, decision, field, stored, earlier, reader.partitions(topics.source), note)
        deliver(connection, [state_topic.output_for(order) for order in orders])
        deadline = time.monotonic() + _PATIENCE_S
        while (pending := _pending(orders, stored)) and time.monotonic() < deadline:
            time.sleep(0.3)
            stored = checkpoints(reader, contract, group)
        waivers = _waivers(contract, state_topic.orders(), stored)
    incident, release = _incident_id(contract, field), None
    if not decision.undo and any(waiver.incident == incident for waiver in waivers):
        request = RedriveRequest(
            note=f"accepted {incident}{f': {note}' if note else ''}"[:1000], waivers=waivers, apply=True
        )
        release = redrive(connection, contract, request, group=group, describe_topics=describe_topics)
    until_ms = orders[0].until_ms if orders else None
    return Accepted(incident, field, [order.partition for order in orders], pending, until_ms, release)


def _orders(
    contract: Contract,
    decision: Decision,
    field: str,
    stored: Mapping[int, Checkpoint],
    earlier: Sequence[OperatorCommand],
    partitions: range,
    note: str,
) -> list[OperatorCommand]:
    opened = {each: found for each, own in stored.items() if (found := drift_incident(own.state, field))}
    standing = [order.partition for order in earlier if not order.undo]
    name = f"{_incident_id(contract, field)} (drift of {field})"
    if decision.undo and not standing:
        raise UnusableInput(f"{name} is not accepted, so there is nothing to undo")
    if not (decision.undo or decision.period or opened or standing):
        raise UnusableInput(
            f"the incident {name} is not open",
            "to accept a change ahead of time, add --for; to release what a closed incident held, run"
            f" `gatekeeper quarantine redrive {contract.path} --incident {name.split()[0]} --force`",
        )
    if not (decision.undo or decision.force):
        _refuse_change_of_unit(contract, list(opened.values()))
    until_ms = None
    if decision.period:
        until_ms = time.time_ns() // 1_000_000 + decision.period // timedelta(milliseconds=1)
    by, at = signature()
    order_id = secrets.token_hex(8)
    offsets = {each: incident.since_offset for each, incident in opened.items()}
    return [
        OperatorCommand(ACCEPT, each, offsets.get(each, -1), by, at, field, order_id, until_ms, decision.undo, note)
        for each in sorted(standing if decision.undo else partitions if decision.period else opened)
    ]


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


def _waivers(
    contract: Contract, orders: Sequence[OperatorCommand], stored: Mapping[int, Checkpoint]
) -> tuple[Waiver, ...]:
    """Of every accepted field, since a record that two incidents held goes by the id of only one."""
    waivers = []
    for order in orders:
        checkpoint = stored.get(order.partition)
        if order.kind != ACCEPT or order.undo or checkpoint is None:
            continue
        incident = _incident_id(contract, order.subject)
        if standing := checkpoint.state.accepted.get(order.subject):
            waivers.append(Waiver(incident, order.partition, range(*standing.held)))
        if order.offset >= 0 and order.to_accept().is_due(checkpoint.state):
            waivers.append(Waiver(incident, order.partition, range(order.offset, checkpoint.next_offset)))
    return tuple(waiver for waiver in waivers if waiver.offsets)


def _incident_id(contract: Contract, field: str) -> str:
    return Cause(Reason.DRIFT, field).incident_id(contract.name)
