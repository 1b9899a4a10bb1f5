"""How much a gate holds while records wait for their window."""

import pytest
from confluent_kafka import Message

from gatekeeper.clock import SYSTEM_CLOCK
from gatekeeper.gate.partitions import OwnedPartitions, Partition
from gatekeeper.judge.state import State
from gatekeeper.judge.verdicts import Verdicts
from gatekeeper.limits import MAX_HELD_BYTES, MAX_WINDOW_BYTES
from gatekeeper.state.checkpoint import Checkpoint
from tests.support.batches import fetched
from tests.support.judging import bench

MEGABYTE = bytes(2**20)


def fetch_of(offsets, value=b"v", partition=0):
    return fetched([Message("t", partition, offset, None, value) for offset in offsets], partition)


def fresh(number=0):
    return Partition(number, Checkpoint(0, State()), None)


@pytest.mark.parametrize("poll_size", [1, 7, 200])
def test_large_records_get_early_verdicts_in_the_same_places_however_they_are_polled(tmp_path, poll_size):
    judge = bench(tmp_path, "window: {size: 50}\nfields: {x: int}").judge
    partition, cuts = fresh(), []
    for first in range(0, 200, poll_size):
        partition.receive(fetch_of(range(first, min(200, first + poll_size)), MEGABYTE), now=0)
        while count := partition.due(judge, None):
            cuts.append(end := partition.checkpoint.next_offset + count)
            partition.committed(Checkpoint(end, State(seen=end)), Verdicts(count), count, SYSTEM_CLOCK)
        assert partition.pending_bytes <= MAX_WINDOW_BYTES

    assert [cut for cut in cuts if cut % 50] == [32, 82, 132, 182]


def test_over_the_budget_only_the_partitions_closest_to_a_window_go_on():
    owned = OwnedPartitions()
    owned.rebalanced(range(10), assigned=True)
    owned.add(map(fresh, range(10)), {})
    for number in range(10):
        assert len(owned.may_flow(0)) == 10
        owned.receive(fetch_of(range(9 + number), MEGABYTE, number), 0)

    assert sum(partition.pending_bytes for partition in owned.restored.values()) > MAX_HELD_BYTES
    assert owned.may_flow(0) == {9: 18, 8: 17, 7: 16, 6: 15}


def test_records_that_come_twice_or_for_a_partition_without_state_are_dropped():
    owned = OwnedPartitions()
    owned.rebalanced([0, 1], assigned=True)
    owned.add([fresh(0)], {})

    for fetch in (fetch_of([0, 1, 2]), fetch_of([0], partition=1), fetch_of([1, 2, 3])):
        owned.receive(fetch, 0)

    assert {number: [*p.pending.offsets] for number, p in owned.restored.items()} == {0: [0, 1, 2, 3]}


def test_keys_and_headers_count_towards_what_is_held():
    partition = fresh()

    partition.receive(fetched([Message("t", 0, 0, MEGABYTE, b"v", [("h", MEGABYTE), ("n", None)])]), now=0)

    assert partition.pending_bytes > 2 * 2**20
