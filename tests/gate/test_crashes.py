"""Crashes, stalls, rivals and rebalances: each source record still lands once, in order, with the same verdict."""

import signal

import pytest
from confluent_kafka.admin import NewPartitions

from tests.support import faulty_gate
from tests.support.child import Child
from tests.support.four_windows import PASSED, ROWS, RULES, STOPPED, assert_undisturbed, with_first_window_judged
from tests.support.stream import offsets

STABLE = ["group.instance.id=gate-0", "transaction.timeout.ms=10000"]
"""With a stable identity, a successor need not wait for the session or the transaction to time out."""


def flags(properties):
    return [word for pair in properties for word in ("-X", pair)]


def run_faulty(stream, fault, properties):
    command = faulty_gate.command(
        fault, stream.contract, stream.group, stream.kafka.bootstrap, stream.registry.url, *properties
    )
    child = Child("the faulty gate", command, stream.folder / "faulty.log")
    try:
        return child.wait(90), child.output
    finally:
        child.kill()


@pytest.mark.parametrize(
    "fault",
    [
        "after:begin_transaction:1",
        "after:produce_copies:20",
        "before:send_offsets_to_transaction:1",
        "after:send_offsets_to_transaction:1",
        "before:commit_transaction:1",
        "after:commit_transaction:1",
    ],
)
def test_a_crash_at_any_step_of_a_commit_loses_and_doubles_nothing(stream, fault):
    with_first_window_judged(stream)

    assert run_faulty(stream, fault, STABLE)[0] == -signal.SIGKILL
    stream.run(*flags(STABLE))

    assert_undisturbed(stream)


def test_without_transactions_the_same_crash_doubles_records(stream):
    with_first_window_judged(stream)

    assert run_faulty(stream, "no-transactions+after:produce_copies:20", STABLE)[0] == -signal.SIGKILL
    stream.run(*flags(STABLE))

    assert offsets(stream.validated()) == [*PASSED, *PASSED[10:]]
    assert offsets(stream.quarantined()) == [*STOPPED[:6], *STOPPED]


def test_a_successor_under_another_id_waits_for_the_open_transaction_to_time_out(stream):
    with_first_window_judged(stream)
    brief = ["session.timeout.ms=1500", "transaction.timeout.ms=6000"]

    assert run_faulty(stream, "before:commit_transaction:1", brief)[0] == -signal.SIGKILL
    stream.run()

    assert_undisturbed(stream)


def test_an_error_from_produce_never_lets_the_batch_commit(stream):
    with_first_window_judged(stream)

    exit_code, output = run_faulty(stream, "error:produce_copies:12", [])

    assert (exit_code, output.count("batch_aborted")) == (0, 1)
    assert_undisturbed(stream)


def test_a_panic_in_a_library_is_a_failure_and_not_a_clean_end(stream):
    stream.create(RULES).send(ROWS)

    exit_code, output = run_faulty(stream, "panic:begin_transaction:1", [])

    assert (exit_code, output.count('"contract_failed"'), stream.validated()) == (1, 1, [])


def test_a_gate_that_stalls_past_its_transactions_timeout_starts_the_batch_again(stream):
    with_first_window_judged(stream)

    exit_code, output = run_faulty(stream, "stall:commit_transaction:1", ["transaction.timeout.ms=2000"])

    assert (exit_code, output.count("batch_aborted")) == (0, 1), output
    assert_undisturbed(stream)


def test_of_two_gates_with_one_transactional_id_the_older_stops_and_says_why(stream):
    stream.create(RULES, partitions=2)
    same = ["-X", f"transactional.id={stream.topic}"]
    older = stream.start(*same).wait_ready()
    newer = stream.start(*same).wait_ready()
    newer.wait_for(lambda: newer.metric("assigned_partitions") == 1)

    for partition in (0, 1):
        stream.send(ROWS, partition=partition)

    assert older.wait() == 3
    assert f"another process has taken over the transactional id {stream.topic}" in older.output
    stream.await_verdicts(newer, 80)
    assert (offsets(stream.validated()), offsets(stream.quarantined())) == (PASSED * 2, STOPPED * 2)


@pytest.mark.parametrize(
    "protocol",
    [
        "partition.assignment.strategy=cooperative-sticky",
        "partition.assignment.strategy=range",
        "group.protocol=consumer",
    ],
)
def test_held_records_an_open_incident_and_keys_follow_a_partition_to_a_second_gate(stream, protocol):
    stream.create(RULES, partitions=2)
    first = stream.start("-X", protocol)
    for partition in (0, 1):
        stream.send(ROWS[:25], partition=partition)
    stream.await_verdicts(first, 40)

    second = stream.start("-X", protocol).wait_ready()
    second.wait_for(lambda: second.metric("open_incidents") == 1, what="the incident to move with its partition")
    for partition in (0, 1):
        stream.send(ROWS[25:], partition=partition)

    stream.await_verdicts(second, 20)
    stream.await_verdicts(first, 60)
    assert (offsets(stream.validated()), offsets(stream.quarantined())) == (PASSED * 2, STOPPED * 2)


def test_a_gate_that_was_frozen_out_of_its_group_commits_nothing_that_it_held(stream):
    stream.create(RULES.replace("1h", "4s"))
    frozen = stream.start("-X", "session.timeout.ms=1500")
    stream.send(ROWS[:15])
    stream.await_verdicts(frozen, 10)
    frozen.signal(signal.SIGSTOP)
    stream.send(ROWS[15:])
    stream.run()

    frozen.signal(signal.SIGCONT)

    frozen.wait_for(lambda: len(frozen.logs("partitions_restored")) >= 2, what="the frozen gate to join again")
    assert frozen.terminate() == 0
    assert_undisturbed(stream)


def test_partitions_added_while_running_are_guarded_from_their_first_record(stream, kafka):
    stream.create(RULES)
    process = stream.start("--start", "latest", "-X", "topic.metadata.refresh.interval.ms=500").wait_ready()

    kafka.admin.create_partitions([NewPartitions(stream.topic, 3)])[stream.topic].result()
    process.wait_for(lambda: len(kafka.admin.list_topics(stream.topic).topics[stream.topic].partitions) == 3)
    stream.send(ROWS, partition=2)

    stream.await_verdicts(process, 40)
    assert_undisturbed(stream)
    assert {message.partition() for message in stream.validated()} == {2}


def test_a_broker_outage_is_a_wait(stream, kafka):
    stream.create(RULES)
    process = stream.start()
    stream.send(ROWS[:25])
    stream.await_verdicts(process, 20)

    kafka.stop()
    try:
        process.wait_for(lambda: process.metric("waiting", dependency="kafka") == 1, what="the wait to show")
        assert (process.get("/healthz")[0], process.get("/readyz")[0]) == (200, 503)
    finally:
        kafka.start()
    stream.send(ROWS[25:])

    stream.await_verdicts(process, 40)
    assert_undisturbed(stream)


def test_of_two_gates_with_one_static_id_the_older_stops_and_says_why(stream):
    same = flags(["group.instance.id=gate-0"])
    older = stream.create(RULES).start(*same).wait_ready()

    newer = stream.start(*same)

    assert older.wait() == 3
    assert "give each gate its own group.instance.id" in older.output
    stream.send(ROWS)
    stream.await_verdicts(newer, 40)
    assert_undisturbed(stream)
