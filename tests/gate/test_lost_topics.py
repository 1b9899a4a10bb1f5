"""Topics that are deleted, or made anew, under a running gate."""

import signal

import pytest

from tests.support.stream import offsets, readings, reasons
from tests.support.waiting import wait_until

RULES = "fields: {id: {type: long, unique: true}, level: {type: double, max: 100}}\nwindow: {size: 100, max_wait: 50ms}"


def delete(kafka, topic):
    kafka.admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in kafka.admin.list_topics(timeout=10).topics, 30, "the topic to go")


def test_a_source_that_is_made_anew_and_outgrows_the_old_offset_unseen_is_judged_from_its_first_record(stream, kafka):
    stream.create(RULES)
    process = stream.start("--start", "latest", "-X", "session.timeout.ms=60000").wait_ready()
    stream.send(readings([5] * 200))
    stream.await_verdicts(process, 200)

    process.signal(signal.SIGSTOP)
    delete(kafka, stream.topic)
    stream.create(RULES).send(readings([5] * 600))
    process.signal(signal.SIGCONT)

    process.wait_for(lambda: process.metric("records_total") >= 800, 90, "all verdicts")
    assert (offsets(stream.validated()), stream.quarantined()) == ([*range(200), *range(600)], [])
    (lost,) = process.logs("topic_lost")
    assert (lost["topic"], lost["cause"]) == (stream.topic, "it was deleted and made anew")


def test_a_shadow_waits_for_a_deleted_source_and_reads_the_new_one_whole(stream, kafka):
    stream.create(RULES).send(readings([5] * 3))
    process = stream.start("--shadow")
    stream.await_verdicts(process, 3)

    delete(kafka, stream.topic)
    process.wait_for(lambda: f"the topic {stream.topic} does not exist" in process.get("/readyz")[1])
    assert (process.get("/healthz")[0], process.metric("waiting", dependency="kafka")) == (200, 1)
    assert process.metric("lag_records") != 0
    stream.create(RULES).send(readings([5] * 5))

    stream.await_verdicts(process, 8)
    assert process.metric("records_total", verdict="validated") == 8


def test_start_latest_does_not_skip_a_source_that_was_made_anew_between_two_runs(stream, kafka):
    stream.create(RULES).run("--start", "latest")
    delete(kafka, stream.topic)
    stream.create(RULES).send(readings([5] * 3))

    stream.run("--start", "latest")

    assert offsets(stream.validated()) == [0, 1, 2]


@pytest.mark.parametrize(("suffix", "passed"), [("gatekeeper-state", [0, 1, 2, 3]), ("validated", [3])])
def test_a_deleted_output_topic_is_named_and_made_again_as_at_a_restart(stream, kafka, suffix, passed):
    stream.create(RULES).send(readings([5, 5]))
    process = stream.start()
    stream.await_verdicts(process, 2)

    lost = f"{stream.topic}.{suffix}"
    kafka.admin.delete_topics([lost])[lost].result()
    process.wait_for(lambda: len(process.logs("started")) == 2, what="the gate to start again")
    stream.send(readings([5, 5, 500], first_id=1))

    stream.await_verdicts(process, 5)
    assert [line["topic"] for line in process.logs("topic_lost")] == [lost]
    assert offsets(stream.validated()) == passed
    assert reasons(stream.quarantined()) == ["duplicate"] * (2 not in passed) + ["out_of_range"]
