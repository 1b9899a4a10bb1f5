"""Putting a gate together: checking its surroundings, making its clients and choosing its sink."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from gatekeeper.contract.catalog import verify_if_published
from gatekeeper.contract.model import Contract
from gatekeeper.gate.compiled_contract import CompiledContract, Reloader
from gatekeeper.gate.context import GateContext
from gatekeeper.gate.gate import Gate
from gatekeeper.gate.partitions import OwnedPartitions
from gatekeeper.gate.preflight import check_mode, check_registry
from gatekeeper.gate.sink import ShadowSink, Sink, TopicSink
from gatekeeper.gate.wire_watch import WireWatch
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.session import KafkaCluster
from gatekeeper.kafka.transport import Cluster, Source


@contextmanager
def kafka_cluster(context: GateContext, connection: Connection, transactional_id: str) -> Iterator[Cluster]:
    contract, settings = context.contract, context.settings
    group = settings.group_of(contract)
    with LogReader(connection, group) as reader:
        yield KafkaCluster(
            connection,
            reader,
            context.topics,
            group,
            transactional_id,
            settings.manage_topics,
            partial(context.metrics.count, "transaction_errors_total"),
            context.log,
        )


@contextmanager
def open_gate(context: GateContext, cluster: Cluster, connection: Connection, stall_timeout_s: float) -> Iterator[Gate]:
    """Raises a GatekeeperError that says what to put right. `connection` is for the registry."""
    contract, settings, log = context.contract, context.settings, context.log
    topic, group = context.topics.source, settings.group_of(contract)

    def compile_contract(version: Contract) -> CompiledContract:
        verify_if_published(version)
        compiled = CompiledContract(version, registry, may_halt=not settings.shadow)
        check_mode(registry, version, log)
        context.contract = version
        return compiled

    with closing(Registry.of(contract, connection, group, log)) as registry:
        # All that can be checked comes before the transport, so that a wrong setting leaves no new topic behind.
        cluster.reader.partitions(topic)
        if contract.wire.has_registry:
            check_registry(registry, log)
        reloader = Reloader(compile_contract(contract), compile_contract, context.reload_asked, log)
        partitions = OwnedPartitions()
        source: Source
        sink: Sink
        if settings.shadow:
            source = cluster.source(partitions.rebalanced)
            sink = ShadowSink(source)
        else:
            source = transport = cluster.transport(partitions.rebalanced)
            sink = TopicSink(context, transport, cluster.reader, registry, partitions)
        with closing(source), closing(WireWatch(contract.wire, connection, registry.subjects.source, log)) as watch:
            gate = Gate(context, cluster.reader, source, sink, partitions, registry, reloader, watch, stall_timeout_s)
            log.info("started", version=contract.version, source=topic, group=group, shadow=settings.shadow)
            yield gate
    # A worker's parent says it, with the totals of them all.
    if not settings.worker:
        log.info("stopped", **context.metrics.totals)
