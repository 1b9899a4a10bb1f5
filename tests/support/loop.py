"""Gates in the test's own thread, a turn at a time, on the broker in memory or on a real one."""

import json
import time
from contextlib import ExitStack, nullcontext
from io import StringIO

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from gatekeeper.clock import Clock
from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import Outage
from gatekeeper.gate.context import GateContext
from gatekeeper.gate.start import kafka_cluster, open_gate
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.outputs import Output
from gatekeeper.kafka.run_settings import Settings
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.monitoring.metrics import Metrics
from gatekeeper.monitoring.readings import PREFIX
from gatekeeper.state.topic import RESUME, OperatorCommand, StateTopic
from tests.support.judging import body, framed, write_contract
from tests.support.memory_kafka import FakeTime, MemoryCluster, MemoryKafka
from tests.support.stream import READING
from tests.support.topics import Raw, read_all, send

STALL_TIMEOUT_S = 20
_QUICK = {"fetch.wait.max.ms": "10", "heartbeat.interval.ms": "100"}


class RunningGate:
    def __init__(self, guarded, settings):
        self._text, self._metrics = StringIO(), Metrics()
        log = make_logger(self._text, str, as_json=True)
        self._context = GateContext(load_contract(guarded.contract), settings, self._metrics, guarded.clock, log)
        self.finish = self._context.origins.finish
        for tries_left in reversed(range(5)):
            try:
                self._open(guarded)
                return
            except Outage:
                # A broker may not have heard of a new topic yet, and a supervisor would try again too.
                if not tries_left:
                    raise

    def _open(self, guarded):
        with ExitStack() as opened:
            connection = guarded.connection()
            self.cluster = opened.enter_context(guarded.cluster(self._context, connection))
            self.gate = opened.enter_context(open_gate(self._context, self.cluster, connection, STALL_TIMEOUT_S))
            self.close = opened.pop_all().close

    @property
    def unready(self):
        """What `/readyz` would say, or None."""
        return self._context.metrics.unready()

    @property
    def verdicts(self):
        return self.metric("records_total")

    def metric(self, name, /, **labels):
        """The sum of the samples that have these labels."""
        wanted = {label: str(value) for label, value in labels.items()}.items()
        samples = (sample for family in self._metrics.collect() for sample in family.samples)
        return sum(each.value for each in samples if each.name == PREFIX + name and wanted <= each.labels.items())

    def logs(self, event):
        return [line for line in map(json.loads, self._text.getvalue().splitlines()) if line["event"] == event]


class GuardedTopic:
    """A source topic, its contract and its gates. A subclass supplies the broker and the clock."""

    def __init__(self, registry, topic, folder):
        self.registry, self.topic, self.group = registry, topic, f"{topic}.group"
        self.contract = folder / "contract.yaml"
        self._gates = []

    def close(self):
        while self._gates:
            self._gates.pop().close()

    def create(self, rules, partitions=1):
        self.create_source(partitions)
        self.rewrite(rules)
        return self

    def rewrite(self, rules):
        write_contract(self.contract.parent, f"topic: {self.topic}\n{rules}")

    def schema_id(self, schema):
        return self.registry.register(f"{self.topic}-value", json.dumps(schema)).id

    def encode(self, rows, schema=READING):
        schema_id = self.schema_id(schema)
        return [framed(schema_id, body(schema, row)) for row in rows]

    def send(self, rows, schema=READING, *, partition=0, key=None, timestamp_ms=None):
        self.append(self.topic, [Raw(value, key, (), partition, timestamp_ms) for value in self.encode(rows, schema)])

    def start(self, **settings):
        self._gates.append(RunningGate(self, Settings(self.group, **settings)))
        return self._gates[-1]

    def stop(self, gate):
        self._gates.remove(gate)
        gate.close()

    def run(self, **settings):
        """A gate that runs until it has caught up."""
        gate = self.start(until_end=True, **settings)
        self.until(lambda: gate.gate.has_caught_up)
        self.stop(gate)
        return gate

    def turn(self, times=1):
        for _ in range(times):
            for each in self._gates:
                each.gate.turn()

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "the condition never came true"
            self.turn()
            # The registry's client and server have threads of their own.
            time.sleep(0.001)

    def resume(self, gate, offset, partition=0):
        """Leave the command that `gatekeeper resume` would. `gate` lends its reader."""
        state_topic = StateTopic(gate.cluster.reader, f"{self.topic}.gatekeeper-state", self.group)
        output = state_topic.output_for(OperatorCommand(RESUME, partition, offset, "a test", "2026-01-01T00:00:00Z"))
        self.append(output.topic, [Raw(output.value, output.key, partition=output.partition)])

    def validated(self):
        return self.read(f"{self.topic}.validated")

    def quarantined(self):
        return self.read(f"{self.topic}.quarantine")

    def state(self):
        return self.read(f"{self.topic}.gatekeeper-state")


class InMemory(GuardedTopic):
    def __init__(self, registry, topic, folder):
        super().__init__(registry, topic, folder)
        self.time = FakeTime()
        self.clock, self.skip, self.kafka = self.time.clock, self.time.skip, MemoryKafka(self.time)

    def connection(self):
        return Connection({}, {"url": self.registry.url})

    def cluster(self, context, _):
        return nullcontext(MemoryCluster(self.kafka, context.topics, context.settings.group_of(context.contract)))

    def create_source(self, partitions):
        self.kafka.create_topic(self.topic, partitions)

    def topics(self):
        return self.kafka.topics

    def append(self, topic, records):
        for each in records:
            self.kafka.append(topic, each.partition, each.value, each.key, timestamp_ms=each.timestamp)

    def append_in_transaction(self, value, *, commit):
        self.kafka.transact([Output(self.topic, value, None, 0)], commit=commit)

    def read(self, topic):
        return self.kafka.read_all(topic)

    def delete_records_before(self, offset):
        self.kafka.logs(self.topic)[0].start = offset

    def committed(self, group):
        return self.kafka.groups[group].offsets.get(0)

    def move_group(self, offset):
        self.kafka.groups[self.group].offsets[0] = offset

    def delete_group(self):
        del self.kafka.groups[self.group]

    def fail_next_commit(self, *, takes_effect):
        self.kafka.failing_commits.append(takes_effect)


class OnKafka(GuardedTopic):
    """Its clock is the real one, plus whatever has been skipped."""

    def __init__(self, kafka, registry, topic, folder):
        super().__init__(registry, topic, folder)
        self._kafka, self._skipped_s, self._failing_commits = kafka, 0.0, []
        self._producer = None
        self.clock = Clock(
            lambda: time.monotonic() + self._skipped_s, lambda: time.time() + self._skipped_s, time.sleep
        )

    def skip(self, seconds):
        self._skipped_s += seconds

    def connection(self):
        kafka = {"bootstrap.servers": self._kafka.bootstrap, **_QUICK}
        return _FailingConnection(kafka, {"url": self.registry.url}, self._failing_commits)

    def cluster(self, context, connection):
        return kafka_cluster(context, connection, f"{self.group}.{len(self._gates)}")

    def create_source(self, partitions):
        self._kafka.create_topic(self.topic, partitions)

    def topics(self):
        return {name for name in self._kafka.admin.list_topics(timeout=10).topics if name.startswith(self.topic)}

    def append(self, topic, records):
        send(self._kafka.bootstrap, topic, records)

    def append_in_transaction(self, value, *, commit):
        if self._producer is None:
            self._producer = Producer({"bootstrap.servers": self._kafka.bootstrap, "transactional.id": self.topic})
            self._producer.init_transactions()
        self._producer.begin_transaction()
        self._producer.produce(self.topic, value)
        self._producer.flush()
        (self._producer.commit_transaction if commit else self._producer.abort_transaction)()

    def read(self, topic):
        return read_all(self._kafka.bootstrap, topic)

    def delete_records_before(self, offset, topic=None):
        place = TopicPartition(topic or self.topic, 0, offset)
        self._kafka.admin.delete_records([place])[place].result()

    def committed(self, group):
        with Consumer({"bootstrap.servers": self._kafka.bootstrap, "group.id": group}) as consumer:
            offset = consumer.committed([TopicPartition(self.topic, 0)], 10)[0].offset
        return offset if offset >= 0 else None

    def move_group(self, offset):
        with Consumer({"bootstrap.servers": self._kafka.bootstrap, "group.id": self.group}) as consumer:
            consumer.commit(offsets=[TopicPartition(self.topic, 0, offset)], asynchronous=False)

    def delete_group(self):
        self._kafka.admin.delete_consumer_groups([self.group])[self.group].result()

    def fail_next_commit(self, *, takes_effect):
        self._failing_commits.append(takes_effect)


class _FailingConnection(Connection):
    def __init__(self, kafka, registry, failing_commits):
        super().__init__(kafka, registry)
        self._failing_commits = failing_commits

    def producer(self, defaults, fixed, *kind):
        return _FailingProducer(super().producer(defaults, fixed, *kind), self._failing_commits)


class _FailingProducer:
    def __init__(self, producer, failing_commits):
        self._producer, self._failing_commits = producer, failing_commits

    def __getattr__(self, name):
        return getattr(self._producer, name)

    def commit_transaction(self, timeout_s):
        fails = bool(self._failing_commits)
        if not fails or self._failing_commits.pop(0):
            self._producer.commit_transaction(timeout_s)
        if fails:
            raise KafkaException(KafkaError(KafkaError._TRANSPORT))
