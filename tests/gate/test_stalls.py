"""Clients that block or go deaf: the gate says so, takes new ones and goes on, and exits only if that fails too."""

import pytest

from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.deadlines import Abandoned, Call, WatchedConnection
from tests.support import faulty_gate
from tests.support.four_windows import ROWS, RULES, assert_undisturbed, with_first_window_judged

BRISK = ["max.poll.interval.ms=4500", "session.timeout.ms=3000"]
"""A call then gets 1.5 s, and its deadline is 5 s."""


def start_faulty(stream, fault, *more):
    addresses = stream.kafka.bootstrap, stream.registry.url
    return stream.start(program=faulty_gate.command(fault, stream.contract, stream.group, *addresses, *BRISK, *more))


def test_a_call_that_never_returns_gets_the_gate_new_clients(stream):
    with_first_window_judged(stream)

    process = start_faulty(stream, "hang:send_offsets_to_transaction:1", "--follow")

    process.wait_for(lambda: process.logs("stall_over"), 90, "the new clients to work")
    stream.await_verdicts(process, 30)
    assert_undisturbed(stream)
    (stall,) = process.logs("stalled")
    assert "send_offsets_to_transaction, has not returned" in stall["problem"]
    assert (process.metric("client_replacements_total"), process.metric("stalled")) == (1, 0)
    assert (process.get("/healthz")[0], process.get("/readyz")[0]) == (200, 200)
    assert process.terminate() == 0


def test_a_commit_that_wakes_after_its_gate_was_replaced_doubles_nothing(stream):
    with_first_window_judged(stream)

    process = start_faulty(stream, "late:commit_transaction:1", "--follow")

    process.wait_for(lambda: process.logs("stall_over"), 90, "the new clients to work")
    process.wait_for(lambda: "woke" in process.output, what="the old call to be made")
    stream.await_verdicts(process, 30)
    assert process.terminate() == 0
    assert_undisturbed(stream)


def test_a_gate_whose_new_clients_stall_too_says_so_everywhere_and_exits(stream):
    with_first_window_judged(stream)

    process = start_faulty(stream, "hang:commit_transaction:any", "--follow")

    process.wait_for(lambda: process.logs("clients_replaced"), 90, "the first stall")
    assert process.metric("stalled") == 1
    assert process.metric("lag_records") != 0
    assert [process.get(path)[0] for path in ("/healthz", "/readyz")] == [503, 503]
    assert "stalled: a call to Kafka's client, commit_transaction" in process.get("/healthz")[1]
    assert process.wait(120) == 3
    assert "3 sets of clients in a row have stalled" in process.output
    stream.run("-X", "transactional.id=" + stream.topic)
    assert_undisturbed(stream)


def test_a_blocked_consumer_that_keeps_its_partitions_ends_the_process(stream):
    stream.create(RULES)

    process = start_faulty(stream, "hang:seek:1", "--follow")

    assert process.wait(90) == 3
    assert "blocked in seek cannot be made to leave the group" in process.output


def test_a_consumer_that_fetches_nothing_from_a_growing_topic_is_replaced(stream):
    stream.create(RULES)
    process = start_faulty(stream, "deaf:consume_runs:30", "--follow").wait_ready()
    process.wait_for(lambda: "woke" in process.output, 90, "the consumer to go deaf")

    stream.send(ROWS)

    process.wait_for(lambda: process.metric("lag_records") == 40, what="the lag to show")
    process.wait_for(lambda: process.metric("records_total") == 40, 90, "the verdicts")
    assert f"{stream.topic}/0 has had records that are not fetched" in process.logs("stalled")[0]["problem"]
    assert_undisturbed(stream)


def test_only_the_time_that_the_watcher_has_seen_pass_counts_against_a_call():
    connection = WatchedConnection(Connection({}, {}))

    def call():
        return [connection.overdue(elapsed_s) for elapsed_s in (1, 10, 2)]

    assert [each and each.name for each in connection.timed(Call("flush"), call)] == [None, None, "flush"]
    assert connection.overdue(100) is None


def test_a_thread_that_was_left_behind_gets_no_result_and_makes_no_further_call():
    connection, calls = WatchedConnection(Connection({}, {})), []

    with pytest.raises(Abandoned):
        connection.timed(Call("commit_transaction"), connection.abandon)
    with pytest.raises(Abandoned):
        connection.timed(Call("begin_transaction"), calls.append, "begun")

    assert calls == []
