"""Releasing records on a real broker: which, as what, and each only once."""

import io
import random
import subprocess
import time
from dataclasses import replace

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.gate.runner import GateRunner
from gatekeeper.kafka.connection import connect
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import Settings
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.quarantine.actions.records import CHUNK_RECORDS
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.fixes import Fix
from gatekeeper.quarantine.entries import Selection
from gatekeeper.state.decisions import local_actor
from gatekeeper.state.ledger import Ledger
from tests.support.judging import record, write_contract
from tests.support.on_call import ask, command_line, connection_of, failing, judge, redrive, rows_read, say
from tests.support.stream import LEVEL_RULES, READING, offsets, readings
from tests.support.topics import Raw, headers_of, read_avro, send, send_avro
from tests.support.waiting import wait_until

WIDER = LEVEL_RULES.replace("max: 100", "max: 200")
MANY = 3 * CHUNK_RECORDS


def quarantine_one_in_each_of_two_partitions(stream):
    """A redrive takes a transaction for each."""
    stream.create(partitions=2)
    stream.send(readings([150, 160]), partition=lambda row: row["id"])
    judge(stream)
    stream.rewrite(WIDER)


def test_a_corrected_contract_releases_the_records_that_it_passes_once_and_only_with_apply(stream):
    stream.create()
    stream.send(readings([1, 150, 999, 160]))
    judge(stream)
    stream.rewrite(WIDER)

    assert say(stream, "quarantine redrive", exit_code=1) == (
        f"Would release 2 of 3 records to {stream.topic}.validated.\n\n"
        "As they were: 2, at offsets 1..3 of partition 0\n\n"
        "Still out_of_range on level: 1, at offset 2 of partition 0\n"
        "  level is 999, expected 0 to 200\n\n"
        "Released records arrive out of order, after records that were produced later.\n"
        "This was a dry run. Add --apply to do it.\n"
    )
    assert offsets(stream.validated()) == [0]
    assert redrive(stream, "--apply", exit_code=1)["released"] == 2
    again = redrive(stream, "--apply", exit_code=1)

    assert (again["released"], again["remaining"], again["earlier"]) == (0, 1, {"redriven": 2})
    assert offsets(stream.validated()) == [0, 1, 3]
    assert offsets(stream.quarantined()) == [1, 2, 3]


def test_a_released_record_is_the_original_with_its_marks_and_without_the_dropped_headers(stream):
    rules = (
        "  at: {type: timestamp, epoch: millis}\nevent_time: at\nguarantees: {late: {after: 1h, on_fail: quarantine}}"
    )
    stream.create(LEVEL_RULES + rules, partitions=3)
    sent_ms = int(time.time() * 1000) - 86_400_000
    headers = [("a", b"1"), ("mirror.origin", b"east"), ("a", b"2"), ("n", None)]
    rows = [{"id": 0, "level": 150.0, "at": sent_ms}, {"id": 1, "level": 1.0, "at": sent_ms - 7_200_000}]
    schema = record("Reading", id="long", level="double", at="long")
    placed = {"key": b"\xff", "partition": 2, "timestamp": sent_ms}
    sent = stream.send(rows, schema, headers=headers, id_in_header=True, **placed)[0]
    send(stream.kafka.bootstrap, stream.topic, [Raw(b"junk", partition=2)])
    judge(stream)
    stream.rewrite(WIDER + rules)

    report = redrive(stream, "--apply", "--drop-header", "mirror.origin", exit_code=1)

    assert failing(report) == {"late": 1, "not_framed": 1}
    [found] = stream.validated()
    assert (found.key(), found.value(), found.partition(), found.timestamp()[1]) == (b"\xff", sent.value, 2, sent_ms)
    assert found.headers() == [
        *(header for header in sent.headers if header[0] != "mirror.origin"),
        ("gatekeeper.source", f"{stream.topic}/2/0".encode()),
        ("gatekeeper.redriven", f"{stream.topic}.quarantine/2/0".encode()),
    ]


def test_a_redrive_stops_at_the_end_that_it_saw_at_its_start(stream):
    quarantine_one_in_each_of_two_partitions(stream)
    copy = stream.quarantined()[1]
    headers = [*copy.headers(), ("gatekeeper.source", f"{stream.topic}/1/1".encode())]

    def quarantine_another(progress):
        if progress.done:
            send(
                stream.kafka.bootstrap, f"{stream.topic}.quarantine", [Raw(copy.value(), headers=headers, partition=1)]
            )

    action = Redrive(load_contract(stream.contract), stream.group)
    report = action.apply(connection_of(stream), local_actor(), on_progress=quarantine_another)

    assert report.released == 2
    assert redrive(stream)["released"] == 1


def test_a_redrive_that_is_killed_halfway_is_finished_by_the_next(stream):
    stream.create()
    stream.send_raw(stream.encode(readings([150])) * MANY)
    judge(stream)
    stream.rewrite(WIDER)
    with (
        LogReader(connection_of(stream), "watcher") as reader,
        subprocess.Popen(command_line(stream, "quarantine redrive", "--apply")) as process,
    ):
        try:
            # The first transaction has ended, and the second has written some of its records.
            while reader.ends(f"{stream.topic}.validated", [0], stable=False)[0] <= CHUNK_RECORDS + 1:
                assert process.poll() is None
                time.sleep(0.01)
        finally:
            process.kill()

    report = redrive(stream, "--apply")

    assert 0 < report["earlier"]["redriven"] < MANY
    assert offsets(stream.validated()) == list(range(MANY))


def test_of_two_redrives_at_once_the_later_finishes_and_the_earlier_stops(stream):
    quarantine_one_in_each_of_two_partitions(stream)
    later = []

    def start_another(progress):
        if progress.done:
            later.append(redrive(stream, "--apply"))

    action = Redrive(load_contract(stream.contract), stream.group)
    with pytest.raises(EnvironmentFailure, match="another redrive or dismissal has taken over"):
        action.apply(connection_of(stream), local_actor(), on_progress=start_another)

    assert [report["released"] for report in later] == [1]
    assert rows_read(stream) == readings([150, 160])


def test_an_open_transaction_of_a_dead_redrive_counts_for_nothing(stream):
    stream.create()
    stream.send(readings([150]))
    judge(stream)
    stream.rewrite(WIDER)
    dead = Producer({"bootstrap.servers": stream.kafka.bootstrap, "transactional.id": "gatekeeper.test.redrive"})
    dead.init_transactions(30)
    dead.begin_transaction()
    dead.produce(f"{stream.topic}.validated", b"half", headers={"gatekeeper.source": f"{stream.topic}/0/0"})
    dead.flush()

    assert redrive(stream, "--apply")["released"] == 1
    assert rows_read(stream) == readings([150])


def test_a_record_that_was_judged_twice_is_validated_once(stream):
    stream.create()
    stream.send(readings([150, 250]))
    judge(stream)
    stream.rewrite(WIDER)
    judge(stream, group="from-the-start")
    stream.rewrite(WIDER.replace("200", "300"))

    report = redrive(stream, "--apply")

    assert offsets(stream.quarantined()) == [0, 1, 1]
    assert (report["released"], report["superseded"]["count"]) == (1, 1)
    assert offsets(stream.validated()) == [0, 1]


@pytest.mark.parametrize(("rules", "config"), [("changelog: true", None), ("", {"cleanup.policy": "compact"})])
def test_a_record_of_a_changelog_never_replaces_a_later_one(stream, rules, config):
    stream.create(LEVEL_RULES + rules, config=config)
    keys = [b"a", b"a", b"b", b"b", b"b", b"c"]
    stream.send(readings([150, 1, 2, 151, 152, 153]), key=lambda row: keys[row["id"]])
    stream.send_raw([Raw(None, b"c")])
    judge(stream)
    stream.rewrite(WIDER + rules)

    report = redrive(stream, "--apply")

    assert report["superseded"]["count"] == 2
    assert offsets(stream.validated()) == [1, 2, 6, 3, 4]
    assert redrive(stream)["earlier"] == {"superseded": 2, "redriven": 2}


def test_no_release_repeats_a_unique_value(stream):
    unique = ("{type: long}", "{type: long, unique: true}")
    stream.create(LEVEL_RULES.replace(*unique))
    pairs = [(1, 1), (1, 2), (2, 150), (2, 3), (3, 151), (3, 152)]
    stream.send([{"id": number, "level": level} for number, level in pairs])
    judge(stream)
    stream.rewrite(WIDER.replace(*unique))

    assert failing(redrive(stream, "--apply", exit_code=1)) == {"duplicate": 3}
    assert failing(redrive(stream, "--apply", "--force", exit_code=1)) == {"duplicate": 3}
    assert [row["id"] for row in rows_read(stream)] == [1, 2, 3]

    [emptied] = stream.kafka.admin.delete_records([TopicPartition(f"{stream.topic}.validated", 0, -1)]).values()
    emptied.result()
    assert failing(redrive(stream, "--offsets", 1, exit_code=1)) == {"duplicate": 1}


def test_a_default_is_put_in_and_marked(stream):
    stream.create()
    stream.send(readings([150]))
    judge(stream)
    stream.rewrite(LEVEL_RULES.replace("max: 100", "max: 100, on_fail: default, default: 7"))

    redrive(stream, "--apply")

    assert rows_read(stream) == readings([7])
    assert headers_of(stream.validated()[0])["gatekeeper.defaulted"] == "level"


def test_a_record_that_was_too_large_to_copy_comes_from_the_source_once_it_fits(stream):
    stream.create()
    stream.kafka.create_topic(f"{stream.topic}.validated", 1, {"max.message.bytes": 20_000})
    large = replace(stream.encode(readings([1]))[0], headers=[("blob", random.Random(0).randbytes(30_000))])
    stream.send_raw([large, *stream.encode(readings([150]))])
    judge(stream, "message.max.bytes=20000", "fetch.max.bytes=1000000")
    assert stream.quarantined()[0].value() == b""
    stream.rewrite(WIDER)

    assert failing(redrive(stream, "--apply", exit_code=1)) == {"too_large": 1}
    assert offsets(stream.validated()) == [1]

    limit = ConfigEntry("max.message.bytes", "100000", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", f"{stream.topic}.validated", incremental_configs=[limit])
    stream.kafka.admin.incremental_alter_configs([resource])[resource].result()
    described = ConfigResource("topic", f"{stream.topic}.validated")
    wait_until(
        lambda: stream.kafka.admin.describe_configs([described])[described].result()[limit.name].value == "100000"
    )

    assert redrive(stream, "--apply")["released"] == 1
    assert (stream.validated()[1].value(), stream.validated()[1].headers()[0]) == (large.value, large.headers[0])


def test_dismissed_records_are_no_longer_waiting_but_can_still_be_asked_for(stream):
    stream.create()
    stream.send(readings([150, 160]))
    stream.send_raw([b"junk"])
    judge(stream)
    stream.rewrite(WIDER)
    flags = ("quarantine dismiss", "--offsets", "1..", "--note", "a load test")

    assert say(stream, *flags) == (
        "Would dismiss 2 records.\n  1 not_framed\n  1 out_of_range\nThis was a dry run. Add --apply to do it.\n"
    )
    assert ask(stream, *flags, "--apply")["dismissed"] == 2
    assert ask(stream, *flags, "--apply") == {
        "applied": True,
        "dismissed": 0,
        "reasons": {},
        "earlier": {"dismissed": 2},
    }
    assert redrive(stream, "--apply")["released"] == 1
    assert redrive(stream, "--apply", "--dismissed", "--note", "it was not", exit_code=1)["released"] == 1

    with LogReader(connection_of(stream), "auditor") as reader:
        entries = Ledger.load(reader, load_contract(stream.contract).topics).entries
    assert [(one.outcome, one.count, one.note, one.contract) for one in entries] == [
        ("dismissed", 2, "a load test", "test@1.0.0"),
        ("redriven", 1, "", "test@1.0.0"),
        ("redriven", 1, "it was not", "test@1.0.0"),
    ]
    assert all("@" in one.by and one.at.endswith("+00:00") for one in entries)
    assert "--note is empty" in say(stream, "quarantine dismiss", "--note", " ", exit_code=2)


def test_a_topic_that_no_gate_has_guarded_is_named(stream):
    stream.create()

    assert f"{stream.topic}.quarantine does not exist" in say(stream, "quarantine redrive", "--apply", exit_code=3)


def test_the_documented_acls_are_enough(stream):
    stream.create(LEVEL_RULES + "window: {size: 4}")
    stream.send(readings([1, 150, 160, 170]))
    judge(stream)
    stream.rewrite(WIDER + "window: {size: 4}")
    user, topics = f"on-call-{stream.topic}", load_contract(stream.contract).topics
    login = stream.kafka.add_user(user, "a long password")
    stream.kafka.allow(user, "topic", topics.quarantine, "read")
    for topic in (topics.validated, topics.state):
        stream.kafka.allow(user, "topic", topic, "read", "write")
    stream.kafka.allow(user, "group", stream.group, "describe")
    connection = connect(None, stream.registry.url, None, [f"{key}={value}" for key, value in login.items()])
    # Only judging windows again takes the source.
    assert Redrive(load_contract(stream.contract), stream.group, RedriveRequest(force=True)).plan(connection).released
    stream.kafka.allow(user, "topic", topics.source, "read")

    def release():
        return Redrive(load_contract(stream.contract), stream.group).apply(connection, local_actor())

    with pytest.raises(EnvironmentFailure, match=r"needs to write the transactional id gatekeeper\.test\.redrive"):
        release()
    stream.kafka.allow(user, "transactional_id", "gatekeeper.test.redrive", "write")
    report = release()

    assert (report.released, report.changelog) == (4, None)


@pytest.mark.slow
def test_a_redrive_works_on_the_mock_cluster(registry, tmp_path):
    cluster = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = cluster.list_topics(timeout=10).brokers.values()
    bootstrap = f"{broker.host}:{broker.port}"
    for name in ("levels", "levels.validated", "levels.quarantine", "levels.gatekeeper-state"):
        cluster.list_topics(name, timeout=10)
    contract = load_contract(write_contract(tmp_path, "topic: levels\nwindow: {size: 4}" + LEVEL_RULES))
    send_avro(bootstrap, registry.url, "levels", READING, readings([1, 150, 160, 170]), partition=0)
    connection = connect(bootstrap, registry.url, None, ["group.protocol=consumer"])
    log = make_logger(io.StringIO(), str, as_json=True)
    GateRunner([contract], connection, Settings(until_end=True, manage_topics=False), log).run()
    fixing = RedriveRequest(Selection(first_offset=1), fixes=(Fix.parse("level = level / 10"),))

    released = [
        Redrive(contract, "gatekeeper.test", request, describe_topics=False).apply(connection, local_actor()).released
        for request in (fixing, RedriveRequest(), RedriveRequest())
    ]

    assert released == [3, 1, 0]
    assert [row["level"] for row in read_avro(bootstrap, registry.url, "levels.validated")] == [15, 16, 17, 1]
