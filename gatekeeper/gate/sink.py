"""Everything that a gate writes to: its three topics and the validated subject. A shadow has none."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from gatekeeper.contract.model import Contract
from gatekeeper.errors import Outage
from gatekeeper.gate.batch import Batch
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.gate.partitions import Partition
from gatekeeper.gate.routing import Router
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Copies, Output
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.mirror import SubjectMirror
from gatekeeper.kafka.settings import Settings, topics_of
from gatekeeper.kafka.topics import TopicAdmin, TopicLayout
from gatekeeper.kafka.transaction import Refused, Transactions
from gatekeeper.monitoring.logs import Logger
from gatekeeper.monitoring.metrics import ContractMetrics
from gatekeeper.state.topic import ACCEPT, RESUME, OperatorCommand, StateTopic

_GROW_EVERY_S = 5.0
ORDERS_EVERY_S = 5.0
"""How often orders are read while no halt or incident waits for one."""


class Sink:
    def __init__(
        self,
        contract: Contract,
        connection: Connection,
        settings: Settings,
        transactional_id: str,
        reader: LogReader,
        registry: Registry,
        metrics: ContractMetrics,
        log: Logger,
    ) -> None:
        self.shortage: Outage | None = None
        """Set while some partition has no place in the validated topic."""
        self._topics = topics = topics_of(contract)
        self._reader = reader
        self._log = log
        self._admin = TopicAdmin(connection, reader, topics, log)
        if settings.manage_topics:
            self._layout = self._admin.prepare()
        else:
            self._layout = TopicLayout(
                len(reader.partitions(topics.validated)), len(reader.partitions(topics.quarantine))
            )
        group = settings.group_of(contract)
        self.state_topic = StateTopic(reader, topics.state, group, self._layout.state_record_bytes, compressed=True)
        self.transactions = Transactions(
            connection,
            transactional_id,
            (topics.validated, topics.quarantine, topics.state),
            self._layout.batch_bytes,
            metrics.transaction_error,
        )
        # A refusal shows now. A coordinator that is only slow is waited for once the gate runs.
        with suppress(Outage):
            self.transactions.open()
        self._mirror = SubjectMirror(registry, log) if settings.register_schemas else None
        self._grow_at = self._orders_at = 0.0

    def ready_for(self, numbers: Sequence[int], now: float) -> list[int]:
        """Those of these source partitions that can be written, once any transaction left open is settled."""
        needed = max(numbers) + 1
        if needed > self._layout.validated_partitions and now >= self._grow_at:
            self._grow_at, wanted = now + _GROW_EVERY_S, max(needed, len(self._reader.partitions(self._topics.source)))
            self._layout = replace(self._layout, validated_partitions=self._admin.grow_validated(wanted))
            # The producer would not look for new partitions for minutes.
            self.transactions.close()
        short = needed > self._layout.validated_partitions
        if short and not self.shortage:
            self._log.warning("waiting", service="kafka", error=self._admin.too_few_partitions(needed))
        self.shortage = Outage("kafka", self._admin.too_few_partitions(needed)) if short else None
        self.transactions.open()
        return [each for each in numbers if each < self._layout.validated_partitions]

    def admit_timestamps(self, refusal: Refused) -> None:
        """Raises Outage where someone else has to lift the validated topic's limit."""
        self._admin.admit_timestamps(refusal)

    def outputs(self, batch: Batch, rulebook: CompiledContract, now: float) -> list[Output | Copies]:
        """The records and the state of a batch."""
        if self._mirror and (new_ids := batch.forwarded_ids(self._mirror.seen)):
            self._mirror.register(new_ids, now)
        router = Router(rulebook.contract, self._topics, rulebook.decoder, self._layout.quarantine_partitions)
        outputs: list[Output | Copies] = []
        for step in batch.steps:
            partition = step.partition
            outputs += router.route(partition.number, step.records, step.verdicts, partition.oversized)
            outputs += self.state_topic.outputs(
                partition.number, partition.stored, step.checkpoint, partition.stale_keys
            )
        return outputs

    @property
    def unregistered_schemas(self) -> int:
        return self._mirror.unregistered if self._mirror else 0

    def chores(self, owned: Mapping[int, Partition], now: float) -> None:
        if self._mirror and self._mirror.pending:
            self._mirror.poll(now)
        self._poll_orders(owned, now)

    def _poll_orders(self, owned: Mapping[int, Partition], now: float) -> None:
        if now >= self._orders_at or any(one.halted or one.checkpoint.state.incidents for one in owned.values()):
            self.follow_orders(owned)
            self._orders_at = now + ORDERS_EVERY_S

    def follow_orders(self, owned: Mapping[int, Partition]) -> None:
        """An order may have been given while no gate ran, so it is noted even where the halt is yet to be found."""
        for order in self.state_topic.orders():
            partition = owned.get(order.partition)
            if partition and order.kind == ACCEPT:
                self._note_acceptance(partition, order)
            if partition and order.kind == RESUME and partition.checkpoint.next_offset == order.offset:
                if partition.resumed_offset != order.offset:
                    self._log.info("partition_resumed", partition=order.partition, offset=order.offset, by=order.by)
                partition.resumed_offset = order.offset

    def _note_acceptance(self, partition: Partition, order: OperatorCommand) -> None:
        is_news, partition.accepts[order.subject] = partition.accepts.get(order.subject) != order, order
        if order.to_accept().is_due(partition.checkpoint.state):
            # An unsettled partition gets a batch even without records, and that batch carries the answer.
            partition.settled = False
            if is_news:
                log = self._log.bind(partition=order.partition, field=order.subject, by=order.by, note=order.note)
                if order.undo:
                    log.info("acceptance_undone")
                else:
                    log.info("change_accepted")
