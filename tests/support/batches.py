"""Partitions taken through batches and routed, as a gate does it but with no Kafka."""

from types import SimpleNamespace

from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from gatekeeper.clock import Clock
from gatekeeper.gate.batch import Batch
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.gate.partitions import Partition
from gatekeeper.gate.routing import Router
from gatekeeper.kafka.outputs import one_by_one
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.transport import Fetch
from gatekeeper.state.checkpoint import Checkpoint, changes

NOW_MS = 10**6
_STOPPED_CLOCK = Clock(lambda: 0, lambda: 0, lambda _: None)


def message(offset, value, key=None, headers=None):
    timestamp = TIMESTAMP_CREATE_TIME, 1000 * (offset + 1)
    return Message(topic="t", offset=offset, key=key, value=value, headers=headers, timestamp=timestamp)


def fetched(messages, partition=0):
    return Fetch(partition, Records.of(messages))


class Loop:
    """For the contract and the schemas of a bench."""

    def __init__(self, bench, breaker=None):
        self._compiled = CompiledContract(bench.contract, SimpleNamespace(lookup=bench.schemas.__getitem__))
        self._router = Router(bench.contract, bench.contract.topics, self._compiled.decoder, 1)
        self._breaker = breaker

    def partition(self, number=0):
        return Partition(number, Checkpoint(0, self._compiled.judge.first_state(number)), None)

    def commit(self, partitions):
        """Judge all that is pending in one batch. Returns each partition's outputs and records of state."""
        written = []
        batch = Batch([(each, len(each.pending)) for each in partitions], self._compiled)
        for step in batch.judge(self._breaker, NOW_MS):
            partition = step.partition
            copies = self._router.route(partition.number, step.records, step.verdicts, partition.oversized)
            written.append((list(one_by_one(copies)), list(changes(partition.stored, step.checkpoint))))
            partition.committed(step.checkpoint, step.verdicts, len(step.records), _STOPPED_CLOCK)
        return written
