"""How much a gate holds while records wait for their window."""

import pytest
from confluent_kafka import Message

from gatekeeper.gate.partitions import OwnedPartitions, Partition
from gatekeeper.judge.state import State
from gatekeeper.limits import MAX_HELD_BYTES, MAX_WINDOW_BYTES
from gatekeeper.state.checkpoint import Checkpoint

MEGABYTE = bytes(2**20)


def messages(offsets, value=b"v", partition=0):
    return [Message("t", partition, offset, None, value) for offset in offsets]


def fresh(number=0):
    return Partition(number, Checkpoint(0, State()), None)


@pytest.mark.parametrize("poll_size", [1, 7, 200])
def test_large_records_get_early_verdicts_in_the_same_places_however_they_are_polled(poll_size):
    partition, cuts = fresh(), []
    for first in range(0, 200, poll_size):
        partition.receive(messages(range(first, min(200, first + poll_size)), MEGABYTE), now=0)
        while count := partition.due(window_size=50, flush=False):
            cuts.append(end := partition.checkpoint.next_offset + count)
            partition.committed(Checkpoint(end, State(seen=end)), count, now=0)
        assert partition.pending_bytes <= MAX_WINDOW_BYTES

    assert [cut for cut in cuts if cut % 50] == [32, 82, 132, 182]


def test_over_the_budget_only_the_partitions_closest_to_a_window_go_on():
    holdings = OwnedPartitions()
    holdings.changed(range(10), assigned=True)
    holdings.add(map(fresh, range(10)))
    for number in range(10):
        assert len(holdings.may_flow(0)) == 10
        holdings.receive(messages(range(9 + number), MEGABYTE, number), 0, pytest.fail)

    assert sum(partition.pending_bytes for partition in holdings.restored.values()) > MAX_HELD_BYTES
    assert holdings.may_flow(0) == {9: 18, 8: 17, 7: 16, 6: 15}


def test_records_that_come_twice_or_for_a_partition_without_state_are_dropped():
    holdings = OwnedPartitions()
    holdings.changed([0, 1], assigned=True)
    holdings.add([fresh(0)])

    holdings.receive([*messages([0, 1, 2]), *messages([0], partition=1)], 0, pytest.fail)
    holdings.receive(messages([1, 2, 3]), 0, pytest.fail)

    assert {number: p.pending.offsets for number, p in holdings.restored.items()} == {0: [0, 1, 2, 3]}


def test_keys_and_headers_count_towards_what_is_held():
    partition = fresh()

    partition.receive([Message("t", 0, 0, MEGABYTE, b"v", [("h", MEGABYTE), ("n", None)])], now=0)

    assert partition.pending_bytes > 2 * 2**20
