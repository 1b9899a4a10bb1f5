"""When `--until-end` is over for a member that shares its group's partitions."""

import pytest

from tests.support.stream import LEVEL_RULES, readings

HALTING_RULES = "fields:\n  id: {type: long}\n  level: {type: double, max: 100, on_fail: halt}\n"


@pytest.mark.parametrize("turns_alone", range(2, 8))
def test_a_partition_that_was_given_away_unjudged_is_still_waited_for(in_memory, turns_alone):
    in_memory.create(LEVEL_RULES, partitions=2)
    in_memory.send(readings([1, 2]), partition=1)
    in_memory.kafka.delivers_records = False
    first = in_memory.start(until_end=True)
    in_memory.turn(turns_alone)

    in_memory.start(until_end=True)
    for _ in range(20):
        in_memory.turn()
        assert not first.gate.has_caught_up

    in_memory.kafka.delivers_records = True
    in_memory.until(lambda: first.gate.has_caught_up)
    assert len(in_memory.validated()) == 2


def test_a_partition_that_is_halted_in_another_worker_is_not_waited_for(in_memory):
    in_memory.create(HALTING_RULES, partitions=2)
    for partition in (0, 1):
        in_memory.send(readings([1, 500, 2]), partition=partition)
    in_memory.kafka.delivers_records = False
    first, second = in_memory.start(until_end=True), in_memory.start(until_end=True)
    in_memory.turn(3)
    in_memory.kafka.delivers_records = True

    in_memory.until(lambda: (first.finish.stuck_here, second.finish.stuck_here) == ({0}, {1}))
    assert not first.gate.has_caught_up
    first.finish.stuck_elsewhere = second.finish.stuck_here

    assert (first.gate.has_caught_up, second.gate.has_caught_up) == (True, False)
