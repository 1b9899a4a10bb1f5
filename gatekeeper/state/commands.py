"""Telling a group's gates something, through their state topic."""

import getpass
import socket
from collections.abc import Sequence
from datetime import UTC, datetime

from gatekeeper.contract.model import Contract
from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.output import Output
from gatekeeper.kafka.settings import topics_of
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.topic import RESUME, OperatorCommand, StateTopic


def signature() -> tuple[str, str]:
    """Who is acting, as this machine knows them, and when."""
    try:
        user = getpass.getuser()
    except (OSError, KeyError):
        user = "unknown"
    return f"{user}@{socket.gethostname()}", datetime.now(UTC).isoformat(timespec="seconds")


def checkpoints(reader: LogReader, contract: Contract, group: str) -> dict[int, Checkpoint]:
    """What the group's gates last committed, for each partition that they have worked on."""
    topics = topics_of(contract)
    state_topic = StateTopic(reader, topics.state, group)
    records = state_topic.read(reader.partitions(topics.source), settled=False)
    return {partition: found for partition, own in records.items() if (found := state_topic.checkpoint(partition, own))}


def resume(connection: Connection, contract: Contract, group: str, only: int | None) -> dict[int, Halt]:
    """End the halts of every partition, or of one. Returns those that there were."""
    with LogReader(connection, group) as reader:
        stored = checkpoints(reader, contract, group)
        halts = {each: found.halt for each, found in stored.items() if found.halt and only in (None, each)}
        state_topic = StateTopic(reader, topics_of(contract).state, group)
        orders = [OperatorCommand(RESUME, partition, halt.offset, *signature()) for partition, halt in halts.items()]
        deliver(connection, [state_topic.output_for(order) for order in orders])
    return halts


def deliver(connection: Connection, outputs: Sequence[Output]) -> None:
    """Write records that need no transaction, and return once the broker has them."""
    errors = []
    producer = connection.producer(
        {"message.timeout.ms": 10_000}, {"on_delivery": lambda error, _: errors.append(error)}
    )
    for output in outputs:
        producer.produce(output.topic, output.value, output.key, output.partition)
    producer.flush()
    if error := next(filter(None, errors), None):
        raise connection.outage(f"take a record for {outputs[0].topic}", error)
