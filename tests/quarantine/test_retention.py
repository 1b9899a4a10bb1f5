"""The gate says when the oldest quarantined record that still waits may be deleted."""

import threading

import pytest
from confluent_kafka import TopicPartition

from gatekeeper.contract.loader import load_contract
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.producing import deliver
from gatekeeper.kafka.topic_settings import Retention, settings_of
from gatekeeper.quarantine.retention import OldestWaiting
from gatekeeper.state.ledger import LedgerEntry, Outcome, ledger_output
from tests.support.stream import readings
from tests.support.topics import Raw, send

EXPIRY = "quarantine_expiry_timestamp_seconds"
DAY_MS = 86_400_000


@pytest.fixture
def connection(kafka):
    return Connection({"bootstrap.servers": kafka.bootstrap}, {})


def quarantined(source, partition, offset, at_ms):
    headers = [("gatekeeper.source", f"{source}/{partition}/{offset}".encode()), ("gatekeeper.reason", b"rule")]
    return Raw(b"x", headers=headers, partition=partition, timestamp=at_ms)


def test_only_records_that_still_wait_count(stream, connection):
    topics = load_contract(stream.create(partitions=2).contract).topics
    stream.kafka.create_topic(topics.quarantine, 2)
    stream.kafka.create_topic(topics.state)
    finder = OldestWaiting(topics, threading.Event())

    def settle(outcome, *places):
        entry = LedgerEntry(outcome, "someone", "now", run=str(places))
        deliver(connection, [ledger_output(topics, entry, 0, places)])

    with LogReader(connection, stream.group) as reader:
        assert finder.quarantined_ms(reader) is None
        places = [(0, 0, 1000), (1, 0, 2000), (0, 1, 3000), (0, 2, 4000), (0, 3, 5000)]
        foreign = Raw(b"not the gate's", partition=0, timestamp=1)
        send(stream.kafka.bootstrap, topics.quarantine, [foreign, *(quarantined(topics.source, *p) for p in places)])
        assert finder.quarantined_ms(reader) == 1000

        settle(Outcome.DISMISSED, (0, 0))
        assert finder.quarantined_ms(reader) == 2000

        settle(Outcome.REDRIVEN, (1, 0), (0, 2))
        assert finder.quarantined_ms(reader) == 3000

        [deleted] = stream.kafka.admin.delete_records([TopicPartition(topics.quarantine, 0, 3)]).values()
        deleted.result(30)
        assert finder.quarantined_ms(reader) == 5000

        settle(Outcome.FIXED, (0, 3))
        assert finder.quarantined_ms(reader) is None

        send(stream.kafka.bootstrap, topics.quarantine, [quarantined(topics.source, 1, 1, 6000)])
        assert finder.quarantined_ms(reader) == 6000


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"retention.ms": DAY_MS}, Retention(DAY_MS, False, False)),
        ({"retention.ms": -1, "retention.bytes": 2**30}, Retention(None, True, False)),
        ({"retention.ms": DAY_MS, "cleanup.policy": "compact"}, Retention(None, False, True)),
        ({"retention.ms": DAY_MS, "cleanup.policy": "compact,delete"}, Retention(DAY_MS, False, True)),
    ],
)
def test_a_topics_retention_follows_its_policy(kafka, topic, connection, config, expected):
    kafka.create_topic(topic, 1, config)

    assert settings_of(connection, topic).retention == expected


def test_the_metric_appears_once_the_plans_optional_acl_is_granted_and_the_gate_works_without(stream, topic):
    stream.create()
    stream.send(readings([1, 500]))
    stream.run()
    login = stream.kafka.add_user(topic, "a-password")
    flags = [word for key, value in login.items() for word in ("-X", f"{key}={value}")]
    [plan] = stream.report("run", "--plan")["plans"]
    [optional] = [acl for acl in plan["acls"] if "expire" in (acl["optional_for"] or "")]
    for acl in plan["acls"]:
        if acl is not optional:
            stream.kafka.allow(topic, acl["resource"], acl["name"], *acl["operations"], prefixed=acl["prefixed"])

    denied = stream.start(*flags, bootstrap=None).wait_ready()
    denied.wait_for(lambda: denied.logs("quarantine_expiry_unknown"), what="the look to fail")
    stream.send(readings([2]))
    stream.await_verdicts(denied, 1)

    assert f"{EXPIRY}{{" not in denied.get("/metrics")[1]
    assert (denied.logs("waiting"), denied.terminate()) == ([], 0)

    stream.kafka.allow(topic, optional["resource"], optional["name"], *optional["operations"])
    allowed = stream.start(*flags, bootstrap=None).wait_ready()

    [waiting] = stream.quarantined()
    assert allowed.wait_for(lambda: allowed.metric(EXPIRY)) == (waiting.timestamp()[1] + 30 * DAY_MS) / 1000
    assert allowed.terminate() == 0
