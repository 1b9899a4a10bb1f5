"""Faults that take minutes, or luck, on a real broker. In memory they are exact, and the clock is the test's."""

import math
from itertools import pairwise

import pytest

from gatekeeper.errors import Stalled
from tests.support.four_windows import PASSED, ROWS, RULES, STOPPED, assert_undisturbed
from tests.support.judging import record
from tests.support.loop import STALL_TIMEOUT_S
from tests.support.stream import LEVEL_RULES, offsets, readings, reasons


@pytest.fixture
def running(in_memory):
    """A gate that has judged the first window, so that it has the schema and waits for nothing."""
    in_memory.create(RULES).send(ROWS[:10])
    gate = in_memory.start()
    in_memory.until(lambda: gate.verdicts == 10)
    return gate


def turn_for(guarded, seconds):
    end = guarded.time.now + seconds
    while guarded.time.now < end:
        guarded.turn()


def stall(guarded):
    """How long it took, and what the gate said."""
    began = guarded.time.now
    with pytest.raises(Stalled) as raised:
        turn_for(guarded, 200)
    return guarded.time.now - began, str(raised.value)


def test_a_consumer_that_fetches_nothing_from_a_growing_topic_stalls(in_memory, running):
    in_memory.kafka.delivers_records = False
    in_memory.send(ROWS[10:])

    after_s, problem = stall(in_memory)

    assert after_s == pytest.approx(STALL_TIMEOUT_S, abs=1)
    assert problem == f"{in_memory.topic}/0 has had records that are not fetched for 20 s, although Kafka answers"


def test_a_consumer_that_is_slow_but_moves_does_not_stall(in_memory, running):
    for row in ROWS[10:20]:
        in_memory.kafka.delivers_records = False
        in_memory.send([row])
        turn_for(in_memory, STALL_TIMEOUT_S - 5)
        in_memory.kafka.delivers_records = True
        in_memory.turn()

    assert running.verdicts == 20


def test_time_for_which_the_process_was_frozen_hardly_counts_towards_a_stall(in_memory, running):
    in_memory.kafka.delivers_records = False
    in_memory.send(ROWS[10:])
    in_memory.turn(2)

    in_memory.skip(500)

    assert stall(in_memory)[0] == pytest.approx(STALL_TIMEOUT_S - 6, abs=1)


def test_a_gate_that_is_not_let_into_its_group_stalls(in_memory):
    in_memory.kafka.admits_members = False
    in_memory.create(RULES).start()

    after_s, problem = stall(in_memory)

    assert after_s == pytest.approx(STALL_TIMEOUT_S, abs=1)
    assert problem.startswith("the gate has not been let into its group")


def test_commits_that_keep_failing_are_a_wait_and_a_stall_only_once_a_dead_gate_cannot_be_the_cause(in_memory, running):
    in_memory.kafka.failing_commits = [False] * 1000
    in_memory.send(ROWS[10:])

    in_memory.until(lambda: running.logs("waiting"))
    assert len(running.logs("batch_aborted")) == 3
    assert "4 transactions in a row were aborted" in running.unready

    after_s, problem = stall(in_memory)
    assert after_s == pytest.approx(20 + 15, abs=1)
    assert problem.startswith("nothing has been committed")


def test_a_broker_that_is_away_for_minutes_is_a_wait_with_a_reminder_each_minute(in_memory, running):
    in_memory.kafka.is_away = True
    in_memory.send(ROWS[10:])

    turn_for(in_memory, 150)

    assert (running.metric("waiting", dependency="kafka"), len(running.logs("waiting"))) == (1, 3)
    assert math.isnan(running.metric("lag_records"))
    in_memory.kafka.is_away = False
    turn_for(in_memory, 6)
    assert (running.unready, len(running.logs("wait_over"))) == (None, 1)
    assert_undisturbed(in_memory)


def test_retries_back_off_to_five_seconds(in_memory, running):
    in_memory.kafka.failing_commits = [False] * 9
    in_memory.send(ROWS[10:])
    tried_at = {}

    while running.verdicts < 40:
        in_memory.turn()
        tried_at.setdefault(len(in_memory.kafka.failing_commits), in_memory.time.now)

    gaps_s = [later - earlier for earlier, later in pairwise(tried_at.values())]
    assert gaps_s[-5:] == pytest.approx([0.8, 1.6, 3.2, 5, 5], abs=0.3)
    assert_undisturbed(in_memory)


def test_a_gate_whose_partition_has_moved_on_commits_nothing_that_it_had_fetched(in_memory):
    in_memory.create(RULES, partitions=2)
    for partition in (0, 1):
        in_memory.send(ROWS[:15], partition=partition)
    first = in_memory.start()
    in_memory.until(lambda: first.verdicts == 20)
    second = in_memory.start()
    for partition in (0, 1):
        in_memory.send(ROWS[15:], partition=partition)

    while second.verdicts < 30:
        second.gate.turn()
    in_memory.until(lambda: first.verdicts == 50)

    assert (offsets(in_memory.validated()), offsets(in_memory.quarantined())) == (PASSED * 2, STOPPED * 2)


def test_records_that_retention_deletes_under_a_running_gate_are_reported(in_memory, running):
    in_memory.send(readings([5] * 20, first_id=10))
    in_memory.delete_records_before(20)

    in_memory.until(lambda: running.verdicts == 20)

    assert (running.metric("lost_offsets_total"), offsets(in_memory.validated())) == (10, [*range(10), *range(20, 30)])


def test_a_record_that_a_topic_refuses_is_quarantined_or_leaves_a_pointer(in_memory):
    blob = record("Blob", id="long", level="double", data="bytes")
    in_memory.create(LEVEL_RULES).send([{"id": 0, "level": 1, "data": bytes(n)} for n in (10, 200, 2000, 10)], blob)
    in_memory.kafka.size_limits = {f"{in_memory.topic}.validated": 100, f"{in_memory.topic}.quarantine": 1000}

    in_memory.run()

    quarantined = in_memory.quarantined()
    assert (offsets(in_memory.validated()), reasons(quarantined)) == ([0, 3], ["too_large"] * 2)
    assert [bool(message.value()) for message in quarantined] == [True, False]
