"""A batch is judged while the one before it commits, and a commit that fails costs neither of them a record."""

import gc
import threading
import weakref
from collections import Counter
from contextlib import suppress

import pytest

from gatekeeper.gate.intake import MOST_BATCH_ROWS
from gatekeeper.kafka.threads import begun_beside
from gatekeeper.kafka.transport import Aborted
from tests.support.stream import readings

RULES = f"""
window: {{size: {MOST_BATCH_ROWS}}}
fields:
  level: {{type: double, max: 100}}
"""
"""So long a window gives each partition a batch of its own."""
PARTITIONS = 4
ROWS = readings([1, 2, 500, 3])


def send_to_all(guarded):
    for partition in range(PARTITIONS):
        guarded.send(ROWS, partition=partition)


def sources(messages):
    return Counter(dict(each.headers())["gatekeeper.source"].decode().partition("/")[2] for each in messages)


def once_each(offsets):
    return Counter(f"{partition}/{offset}" for partition in range(PARTITIONS) for offset in offsets)


@pytest.fixture
def running(in_memory):
    """A gate that has the schema, and whose partitions will all fall due together."""
    send_to_all(in_memory.create(RULES, PARTITIONS))
    gate = in_memory.start()
    in_memory.until(lambda: gate.verdicts == PARTITIONS * len(ROWS))
    send_to_all(in_memory)
    in_memory.turn()
    in_memory.skip(5)
    return gate


def test_the_next_batch_is_judged_before_the_last_commit_has_returned(in_memory, running):
    judge, transact = running.gate._compiled.judge, in_memory.kafka.transact
    judge_batch, judged, seen = judge.judge_batch, threading.Semaphore(0), []
    judge.judge_batch = lambda *batch: (judge_batch(*batch), judged.release())[0]

    def slow_commit(outputs, commit):
        # The first waits for its own verdicts and the second batch's, and the last has none to wait for.
        seen.append(all(judged.acquire(timeout=20) for _ in range((2, 1, 1, 0)[len(seen)])))
        transact(outputs, commit=commit)

    in_memory.kafka.transact = slow_commit
    in_memory.turn(PARTITIONS)

    assert seen == [True] * PARTITIONS
    assert running.verdicts == 2 * PARTITIONS * len(ROWS)


@pytest.mark.parametrize("takes_effect", [False, True])
def test_a_commit_that_fails_beside_the_judge_loses_and_doubles_nothing(in_memory, running, takes_effect):
    in_memory.fail_next_commit(takes_effect=takes_effect)

    in_memory.until(lambda: len(in_memory.validated()) >= 6 * PARTITIONS)
    in_memory.turn(20)

    assert len(running.logs("batch_aborted")) == 1
    assert sources(in_memory.validated()) == once_each([0, 1, 3, 4, 5, 7])
    assert sources(in_memory.quarantined()) == once_each([2, 6])


def test_a_batch_that_was_judged_ahead_is_dropped_when_its_partition_moves(in_memory, running):
    in_memory.turn()
    assert running.verdicts == (PARTITIONS + 1) * len(ROWS)

    other = in_memory.start()
    other.gate.turn()
    in_memory.until(lambda: running.verdicts + other.verdicts >= 2 * PARTITIONS * len(ROWS))
    in_memory.turn(20)

    assert other.verdicts
    assert sources(in_memory.validated()) == once_each([0, 1, 3, 4, 5, 7])
    assert sources(in_memory.quarantined()) == once_each([2, 6])


def test_records_that_are_refused_beside_the_judge_are_quarantined(in_memory, running):
    in_memory.kafka.size_limits[f"{in_memory.topic}.validated"] = 1

    in_memory.until(lambda: running.verdicts == 2 * PARTITIONS * len(ROWS))

    assert sources(in_memory.validated()) == once_each([0, 1, 3])
    assert sources(in_memory.quarantined()) == once_each([2, 4, 5, 6, 7])


def test_a_failed_commit_keeps_nothing_of_its_batch_for_the_collector():
    class Outputs:
        def send(self):
            raise Aborted("it was told to fail")

    outputs = Outputs()
    wait, kept = begun_beside("commit", outputs.send), weakref.ref(outputs)
    gc.disable()
    try:
        with suppress(Aborted):
            wait()
        del outputs, wait

        assert kept() is None
    finally:
        gc.enable()


def test_overlapping_batches_give_each_record_one_verdict(guarded):
    send_to_all(guarded.create(RULES, PARTITIONS))

    guarded.run()

    assert sources(guarded.validated()) == once_each([0, 1, 3])
    assert sources(guarded.quarantined()) == once_each([2])
