"""`waiting_records` is what `quarantine summary` calls waiting, whatever happens to the gates and the records."""

import json
import math
from io import StringIO

import pytest
from confluent_kafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.judge.verdicts import RowFindings, Verdicts
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.outputs import Output
from gatekeeper.kafka.producing import deliver
from gatekeeper.kafka.run_settings import Settings
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.monitoring.metrics import ContractMetrics, Metrics, Status
from gatekeeper.monitoring.trails import TRUSTED_FOR_S, Trail
from gatekeeper.quarantine.backlog import OFFSETS_PER_STEP
from gatekeeper.quarantine.backlog_watch import BacklogWatch
from gatekeeper.quarantine.inspect.summary import summarise
from gatekeeper.state.ledger import LedgerEntry, Outcome, ledger_output, ledger_prefix
from tests.support.stream import LEVEL_RULES, readings
from tests.support.topics import Raw, send

TAKEN_OVER_MS = 1_700_000_000_000
BEFORE_MS, AFTER_MS = TAKEN_OVER_MS - 60_000, TAKEN_OVER_MS + 1


class SetClock:
    now = 0.0

    def monotonic_s(self):
        return self.now


class Desk:
    """A real quarantine and ledger, and a watch of them. The test plays the gate, and sets the time."""

    def __init__(self, stream, quarantine_partitions=1, login=None):
        self.kafka, self.group = stream.kafka, stream.group
        stream.rewrite(LEVEL_RULES)
        self.contract = load_contract(stream.contract)
        self.topics = self.contract.topics
        self.kafka.create_topic(self.topics.quarantine, quarantine_partitions)
        self.kafka.create_topic(self.topics.state)
        self.connection = Connection({"bootstrap.servers": self.kafka.bootstrap}, {})
        self.clock, self.metrics, self.log = SetClock(), Metrics(), StringIO()
        self.gate = ContractMetrics(self.metrics, Status(self.contract, False), self.clock)
        connection, log = Connection(login, {}) if login else self.connection, make_logger(self.log, str, as_json=True)
        self.watch = BacklogWatch(self.metrics, connection, Settings(self.group), log, self.clock)

    def take_over(self, *next_offsets, home=0):
        trails = {number: Trail(home, offset, TAKEN_OVER_MS) for number, offset in enumerate(next_offsets)}
        self.gate.status = Status(self.contract, False, ready=True, lag=dict.fromkeys(trails, 0), trails=trails)
        return trails

    def write(self, partition, offsets, at_ms=BEFORE_MS, home=0, incident=None):
        """With only the headers that every release has written."""
        cause = [("gatekeeper.reason", b"rule"), *([("gatekeeper.incident", incident.encode())] if incident else [])]
        places = (f"{self.topics.source}/{partition}/{offset}".encode() for offset in offsets)
        records = [
            Raw(b"x", headers=[("gatekeeper.source", place), *cause], partition=home, timestamp=at_ms)
            for place in places
        ]
        send(self.kafka.bootstrap, self.topics.quarantine, records)

    def tell(self, partition, offsets, incident=None):
        findings = RowFindings()
        findings.add(text_only(Reason.RULE, "bad", None, incident=incident), range(len(offsets)))
        self.gate.status.trails[partition].committed(offsets, Verdicts(len(offsets), findings), offsets[-1] + 1)

    def quarantine(self, partition, offsets, home=0, incident=None):
        self.write(partition, offsets, AFTER_MS, home, incident)
        self.tell(partition, offsets, incident)

    def settle(self, partition, offsets, outcome=Outcome.DISMISSED):
        entry = LedgerEntry(outcome, "someone", "2026-01-01T00:00:00Z", run=f"{partition}-{offsets[0]}")
        deliver(self.connection, [ledger_output(self.topics, entry, 0, [(partition, each) for each in offsets])])

    def expire(self, before, home=0):
        [deleted] = self.kafka.admin.delete_records([TopicPartition(self.topics.quarantine, home, before)]).values()
        deleted.result(30)

    def shown(self, name="waiting_records"):
        return [None if math.isnan(value) else value for each, _, value in self.gate.samples() if each == name]

    def counted(self):
        """By source partition, after a whole count. Where all are known, they are checked against the summary."""
        self.clock.now += 30
        while self.watch.step():
            pass
        if None not in (found := self.shown()):
            with LogReader(self.connection, self.group) as reader:
                assert sum(found) == summarise(reader, self.contract, self.group).waiting
        return found

    def logged(self):
        return [json.loads(line) for line in self.log.getvalue().splitlines()]


@pytest.fixture
def desk(stream):
    made = []

    def make(*arguments, **options):
        made.append(Desk(stream, *arguments, **options))
        return made[-1]

    yield make
    for each in made:
        each.watch.close()


def test_the_count_follows_what_is_added_settled_and_deleted_where_two_partitions_share_a_log(desk):
    desk = desk()
    desk.write(0, [1, 2, 3, 7], incident="0a1b2c3d")
    desk.write(1, [5, 6])
    send(desk.kafka.bootstrap, desk.topics.quarantine, [Raw(b"not the gate's")])
    desk.settle(0, [2])
    desk.take_over(10, 10)
    assert desk.shown() == [None, None]
    assert (desk.counted(), desk.shown("waiting_incident_records")) == ([3, 2], [3, 0])

    desk.quarantine(0, [10, 11, 12, 20])
    assert (desk.shown(), desk.shown("waiting_incident_records")) == ([7, 2], [3, 0])
    assert desk.counted() == [7, 2]

    desk.settle(0, [2, 3, 11], Outcome.FIXED)
    assert (desk.counted(), desk.shown("waiting_incident_records")) == ([5, 2], [2, 0])

    desk.expire(5)
    assert desk.counted() == [3, 1]
    desk.expire(8)
    assert desk.counted() == [2, 0]
    desk.quarantine(1, [10])
    desk.expire(12)
    assert desk.counted() == [0, 0]

    desk.clock.now += TRUSTED_FOR_S + 1
    assert desk.shown() == [None, None]


def test_a_partitions_first_record_is_found_far_behind_those_of_another(desk):
    desk = desk()
    desk.write(1, [1])
    desk.write(0, range(500))
    desk.write(1, [2, 3])
    desk.take_over(500, 10)
    assert desk.counted() == [500, 3]

    desk.expire(51)
    assert desk.counted() == [450, 2]


def test_a_batch_that_is_committed_while_the_topic_is_first_read_counts_once(desk):
    desk = desk()
    desk.write(0, range(OFFSETS_PER_STEP + 5))
    desk.take_over(30_000)
    desk.write(0, [30_000, 30_001], AFTER_MS)

    assert (desk.watch.step(), desk.shown()) == (True, [None])
    desk.tell(0, [30_000, 30_001])

    assert desk.counted() == [OFFSETS_PER_STEP + 7]


def test_a_group_that_was_moved_back_has_each_copy_counted_and_one_decision_settles_both(desk):
    desk = desk()
    desk.write(0, [4, 5, 6])
    desk.settle(0, [6])
    desk.take_over(0)
    assert desk.counted() == [2]

    desk.quarantine(0, [3, 4, 5, 6])
    assert desk.counted() == [5]
    desk.expire(1)
    assert desk.counted() == [4]
    desk.settle(0, [5])
    assert desk.counted() == [2]


def test_records_from_before_the_quarantine_topic_grew_count_until_they_expire(desk):
    desk = desk(2)
    desk.write(0, [1, 2], home=1)
    desk.take_over(10)
    assert desk.counted() == [2]

    desk.quarantine(0, [10, 11, 12])
    desk.expire(1, home=1)
    assert desk.counted() == [4]


def test_a_damaged_ledger_makes_the_count_unknown_until_its_record_is_deleted(desk):
    desk = desk()
    desk.write(0, [1, 2])
    desk.take_over(10)
    key = f"{ledger_prefix(desk.topics)}stray".encode()
    deliver(desk.connection, [Output(desk.topics.state, b"junk", key, 0)])
    assert desk.counted() == [None]

    deliver(desk.connection, [Output(desk.topics.state, None, key, 0)])
    assert desk.counted() == [2]


@pytest.fixture
def writer(kafka, stream, topic):
    """The login of a gate that may not read the quarantine."""
    login = kafka.add_user(topic, "a-password")
    kafka.allow(topic, "topic", f"{topic}.quarantine", "write")
    kafka.allow(topic, "topic", f"{topic}.gatekeeper-state", "read")
    kafka.allow(topic, "group", stream.group, "read")
    return login


def test_without_the_right_to_read_only_what_the_gate_itself_wrote_is_known(desk, writer, topic):
    desk = desk(login=writer)
    desk.take_over(0)
    assert desk.counted() == [0]
    desk.quarantine(0, [1, 2, 3])
    desk.settle(0, [2])
    assert (desk.counted(), desk.logged()) == ([2], [])

    desk.take_over(4)
    assert [desk.counted() for _ in range(3)] == [[None]] * 3
    [line] = desk.logged()
    assert (line["event"], "Read ACL" in line["error"]) == ("waiting_records_unknown", True)

    desk.quarantine(0, [4])
    desk.kafka.allow(topic, "topic", desk.topics.quarantine, "read")
    assert desk.counted() == [3]


def by_partition(*processes, name="waiting_records"):
    families = (each for process in processes for each in text_string_to_metric_families(process.get("/metrics")[1]))
    found = [each for family in families for each in family.samples if each.name == f"kafka_gatekeeper_{name}"]
    return [each.value for each in sorted(found, key=lambda each: each.labels["partition"])]


def test_real_gates_share_the_count_and_keep_it_through_a_restart_a_rebalance_and_a_fix(stream):
    usual, scaled = range(70, 90), range(7000, 9000, 100)
    stream.create(LEVEL_RULES + "window: {size: 20, max_wait: 0}", partitions=2)
    stream.send(readings([*usual] * 10 + [*scaled] + [*usual] * 3), partition=0)
    stream.send(readings([*usual, -1, *usual]), partition=1)
    [opened] = stream.run().logs("incident_opened")

    first = stream.start().wait_ready()
    first.wait_for(lambda: by_partition(first) == [20, 1], what="the count after a restart")
    stream.send(readings([*usual, -1, *usual]), partition=1)
    first.wait_for(lambda: by_partition(first) == [20, 2], what="a further record")
    assert by_partition(first, name="waiting_incident_records") == [20, 0]

    second = stream.start()
    second.wait_ready().wait_for(lambda: second.metric("assigned_partitions") == 1)
    second.wait_for(lambda: by_partition(first, second) == [20, 2], what="each to count its own")

    stream.command("quarantine", "redrive", "--incident", opened["incident"], "--fix", "level = level / 100", "--apply")
    second.wait_for(lambda: by_partition(first, second) == [0, 2], what="the count to fall")
    assert (first.terminate(), second.terminate(), first.logs("waiting_records_unknown")) == (0, 0, [])
