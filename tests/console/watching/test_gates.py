"""The status of real gates, living and dead, on a real broker."""

import re

import pytest
from confluent_kafka import Producer

from gatekeeper.console.watching.status import GateCondition
from gatekeeper.kafka.producing import built_in_broker
from gatekeeper.quarantine.entries import EVERYTHING
from tests.console.watching.looking import fresh, watching
from tests.support import scenes
from tests.support.stream import LEVEL_RULES, readings
from tests.support.topics import wait_until

QUICK = "window: {max_wait: 100ms}"


def once(watch, condition, unread=None):
    def reached():
        status = watch.status()
        return status if status.condition is condition and unread in (None, status.unread) else None

    try:
        return wait_until(reached, 60)
    except TimeoutError as error:
        raise AssertionError(watch.status()) from error


def test_a_killed_gate_is_behind_while_it_is_still_a_member_and_a_wrong_group_is_unknown(stream):
    stream.create(LEVEL_RULES + QUICK, partitions=2)
    stream.send(readings([500] * 9), partition=0)
    gate = stream.start("--start", "latest", "-X", "session.timeout.ms=120000")

    with watching(stream.kafka.bootstrap, stream.contract, group=stream.group) as [watch]:
        assert once(watch, GateCondition.RUNNING).unread == 0
        gate.kill()
        stream.send(readings([500] * 30), partition=1)
        with watching(stream.kafka.bootstrap, stream.contract, group="mistyped") as [wrong]:
            wait_until(lambda: "Is --group right?" in wrong.status().why)
            assert (wrong.status().condition, wrong.status().unread) == (GateCondition.UNKNOWN, None)

        status = once(watch, GateCondition.BEHIND)
        assert status.unread == 30
        assert re.search(r"the oldest for ([5-9]s|[1-9][0-9]s|[1-9]m)", status.why), status.why
        assert "the gate may have died" in status.why


def test_a_halt_shows_and_so_does_a_gate_that_has_left_with_its_unread_records_but_no_markers(stream):
    stream.create(LEVEL_RULES.replace("max: 100", "max: 100, on_fail: halt") + QUICK)
    stream.send(readings([50, 500]))
    gate = stream.start()

    with watching(stream.kafka.bootstrap, stream.contract, group=stream.group) as [watch]:
        assert "partition 0 is halted" in once(watch, GateCondition.HALTED, unread=1).why
        gate.terminate()
        producer = Producer({"bootstrap.servers": stream.kafka.bootstrap, "transactional.id": stream.topic})
        producer.init_transactions(30)
        for end in (producer.commit_transaction, producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for raw in stream.encode(readings([50] * 20)):
                producer.produce(stream.topic, raw.value)
            producer.flush()
            end(30)

        assert f"41 records lie unread in {stream.topic}" in once(watch, GateCondition.NOT_RUNNING, unread=41).why
        with watch.reader() as reader:
            assert reader.committed(stream.topic, [0]) == {0: 1}
            reader.group = "another"
            assert reader.committed(stream.topic, [0]) == {}


def test_nothing_is_known_while_the_broker_is_away_and_all_is_again_when_it_returns(weather, kafka):
    with watching(weather.bootstrap, weather.contract) as [watch]:
        once(watch, GateCondition.NOT_RUNNING)
        records = fresh(watch).summary.records
        kafka.kill()
        try:
            status, snapshot = (
                once(watch, GateCondition.UNKNOWN),
                wait_until(lambda: watch.snapshot().failure and fresh(watch)),
            )
        finally:
            kafka.start()

        assert status.why == "Kafka did not answer."
        assert (snapshot.summary.records, "127.0.0.1" in snapshot.failure) == (records, False)
        once(watch, GateCondition.NOT_RUNNING)
        wait_until(lambda: not watch.snapshot().failure)
        assert len(watch.search(EVERYTHING, waiting=False, start=0, limit=5).entries) == 5


def test_a_missing_acl_is_named_and_a_group_that_may_not_be_described_is_not_taken_for_dead(weather, kafka, topic):
    login = kafka.add_user(topic, "a-password")
    with watching(login, weather.contract) as [watch]:
        wait_until(lambda: "an ACL is missing" in watch.status().why)
        assert (watch.status().condition, "an ACL is missing" in fresh(watch).failure) == (GateCondition.UNKNOWN, True)

        kafka.allow(topic, "topic", "inspected.weather.", "read", prefixed=True)
        kafka.allow(topic, "topic", "inspected.weather", "describe")
        wait_until(lambda: "Kafka does not say who is in the group" in watch.status().why)
        assert (watch.status().condition, watch.status().unread) == (GateCondition.UNKNOWN, 0)
        assert fresh(watch).summary.waiting > 0


@pytest.mark.parametrize("describe", [True, False])
def test_the_demos_broker_is_asked_only_what_it_answers(tmp_path, describe):
    (tmp_path / "c.yaml").write_text(scenes.WEATHER)
    with (
        built_in_broker(["inspected.weather", "inspected.weather.quarantine"]) as broker,
        watching(broker, tmp_path / "c.yaml", describe=describe) as [watch],
    ):
        wait_until(lambda: "has never stored a gate's state" in watch.status().why)
        assert fresh(watch).summary.records == 0
