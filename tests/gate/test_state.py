"""Windows, incidents and keys across restarts, and what changes to the contract or the offsets do to them."""

import json
import signal

from confluent_kafka import TopicPartition

from tests.support.stream import LEVEL_RULES, offsets, readings
from tests.support.topics import Raw, send
from tests.support.waiting import wait_until

WINDOWED = LEVEL_RULES + "window: {size: 10, max_wait: 50ms}"
UNIQUE = "fields: {id: {type: long, unique: true}}"
HALTING = "fields: {level: {type: double, max: 100, on_fail: halt}}\nwindow: {max_wait: 50ms}"
BAD, FINE = 500, 5


def test_a_source_that_was_made_anew_is_judged_from_its_first_record(stream, kafka):
    stream.create(UNIQUE)
    stream.send(readings([FINE] * 3))
    stream.run()
    kafka.admin.delete_topics([stream.topic])[stream.topic].result()
    wait_until(lambda: stream.topic not in kafka.admin.list_topics(timeout=10).topics, 30, "the topic to go")
    stream.create(UNIQUE)
    stream.send(readings([FINE] * 5))

    process = stream.run()

    assert offsets(stream.validated()) == [0, 1, 2, 0, 1, 2, 3, 4]
    assert process.logs("offsets_reset")[0]["cause"] == "the topic was made anew"


def test_offsets_that_vanish_under_a_running_gate_are_noticed_too(stream, kafka):
    stream.create(HALTING)
    stream.send(readings([FINE, BAD, FINE, FINE]))
    process = stream.start()
    process.wait_for(lambda: process.logs("partition_halted"))
    place = TopicPartition(stream.topic, 0, 3)
    kafka.admin.delete_records([place])[place].result()

    stream.command("resume")

    stream.await_verdicts(process, 2)
    assert (process.metric("lost_offsets_total"), offsets(stream.validated())) == (2, [0, 3])


def test_state_from_a_newer_release_is_refused(stream):
    stream.create()
    stream.run()
    newer = Raw(json.dumps({"format": 2}).encode(), f"{stream.group}/0/progress".encode(), partition=0)
    send(stream.kafka.bootstrap, f"{stream.topic}.gatekeeper-state", [newer])

    assert "has format 2, and this release reads up to 1" in stream.run(exit_code=3).output


def test_an_idle_gate_writes_no_state_and_state_holds_no_value(stream):
    stream.create("fields: {id: {type: long, unique: true, sensitive: true, max: 5}}\nwindow: {size: 4}")
    stream.send(readings([FINE] * 9, first_id=987_654_321), key=b"secret-key")
    stream.run()
    written = stream.state()

    stream.run()

    assert len(stream.state()) == len(written)
    assert b"fail_share" in written[-1].value()
    assert not any(secret in message.value() for message in written for secret in (b"9876543", b"secret-key"))


def test_a_halt_stops_one_partition_until_it_is_resumed(stream):
    stream.create(HALTING, partitions=2)
    stream.send(readings([FINE, BAD, FINE]), partition=0)
    stream.send(readings([FINE] * 3), partition=1)
    assert stream.run(exit_code=1).logs("partition_halted")[0]["offset"] == 1
    process = stream.start().wait_ready()
    process.wait_for(lambda: process.metric("halted_partitions") == 1, what="the halt to be found again")
    assert [message.partition() for message in stream.validated()] == [0, 1, 1, 1]
    assert stream.quarantined() == []

    said = stream.command("resume")

    stream.await_verdicts(process, 2)
    assert said == "Partition 0 will go on from offset 1, where level is 500, expected at most 100.\n"
    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0, 2, 0, 1, 2], [1])
    assert stream.report("resume") == {"resumed": []}


def test_a_halt_can_be_resumed_before_a_restarted_gate_has_found_it_again(stream):
    stream.create(HALTING.replace("max_wait: 50ms", "size: 4, max_wait: 1h"))
    stream.send(readings([FINE, BAD]))
    stream.run(exit_code=1)
    process = stream.start().wait_ready()

    assert "will go on from offset 1" in stream.command("resume")

    stream.send(readings([FINE, FINE]))
    stream.await_verdicts(process, 3)
    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0, 2, 3], [1])


def test_the_breaker_halts_where_a_window_ends_and_stays_off_after_resume(stream):
    stream.create(WINDOWED)
    stream.send(readings([FINE] * 10 + [BAD] * 50 + [FINE] * 10))

    (halt,) = stream.run("--breaker", 15, exit_code=1).logs("partition_halted")
    assert (halt["offset"], halt["rule"], offsets(stream.quarantined())) == (30, "breaker", list(range(10, 30)))
    stream.command("resume")
    stream.run("--breaker", 15)

    assert offsets(stream.quarantined()) == list(range(10, 60))
    assert offsets(stream.validated()) == [*range(10), *range(60, 70)]


def test_a_contract_reloads_when_its_link_is_swapped_and_on_sighup(stream):
    stream.create(WINDOWED)
    for version in ("1.0.0", "2.0.0"):
        (stream.folder / f"..{version}").mkdir()
        (stream.folder / f"..{version}/contract.yaml").write_text(stream.contract.read_text().replace("1.0.0", version))
    (stream.folder / "..data").symlink_to("..1.0.0")
    stream.contract.unlink()
    stream.contract.symlink_to("..data/contract.yaml")
    process = stream.start().wait_ready()

    (stream.folder / "..next").symlink_to("..2.0.0")
    (stream.folder / "..next").replace(stream.folder / "..data")
    process.wait_for(lambda: process.metric("contract_info", version="2.0.0"))
    process.signal(signal.SIGHUP)

    process.wait_for(lambda: len(process.logs("contract_reloaded")) == 2)
    assert process.metric("contract_info") == 1
