"""How much is polled at once, and which of the due partitions go into each batch."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from gatekeeper.clock import Clock
from gatekeeper.gate.intake import BATCH_BYTES, BATCHES_AT_ONCE, MOST_BATCH_ROWS, Intake, batch_bytes_for, in_batches
from gatekeeper.gate.partitions import OwnedPartitions, Partition
from gatekeeper.judge.state import State
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.transport import Fetch
from gatekeeper.state.checkpoint import Checkpoint
from tests.support.judging import bench

WINDOW = 1000
VALUE = bytes(10_000)


@pytest.fixture
def contract(tmp_path):
    return bench(tmp_path, f"window: {{size: {WINDOW}}}\nfields: {{level: {{type: long}}}}").contract


@dataclass
class Waiting:
    number: int
    waiting_since: float
    pending_count: int = WINDOW
    pending_bytes: int = 1000


def numbers(partitions, contract, count=WINDOW):
    return [
        [each.number for each, _ in batch] for batch in in_batches([(each, count) for each in partitions], contract)
    ]


def test_live_traffic_is_judged_in_one_batch_however_many_partitions_it_has(contract):
    assert numbers([Waiting(number, 1.0) for number in range(12)], contract) == [[*range(12)]]


def test_a_backlog_is_cut_by_partition_and_the_longest_waiting_go_first(contract):
    partitions = [Waiting(number, 9.0 - number, pending_bytes=BATCH_BYTES // 2) for number in range(5)]

    assert numbers(partitions, contract) == [[4, 3], [2, 1], [0]]
    assert numbers(partitions, contract, WINDOW // 2) == [[4, 3, 2, 1], [0]]


def test_the_windows_before_their_records_limit_the_partitions_in_a_batch(contract):
    batches = numbers([Waiting(number, 1.0) for number in range(300)], contract, 1)

    assert [number for batch in batches for number in batch] == [*range(300)]
    assert max(map(len, batches)) == MOST_BATCH_ROWS // WINDOW


@pytest.mark.parametrize(("count", "batches"), [(1, 1), (2, 2), (50, BATCHES_AT_ONCE)])
def test_an_endless_backlog_is_gathered_only_as_far_as_its_batches_can_overlap(contract, count, batches):
    owned, turns = OwnedPartitions(), iter(range(10**6))
    owned.restored = {number: Partition(number, Checkpoint(0, State()), None) for number in range(count)}

    def poll(_, most):
        partitions = (owned.restored[next(turns) % count] for _ in range(min(most, count)))
        return [
            Fetch(each.number, Records.of_rows([(each.fetch_offset, 0, None, VALUE, [])] * 10)) for each in partitions
        ]

    Intake(SimpleNamespace(poll=poll), owned, Clock(lambda: 0, lambda: 0, None)).take(0, contract, has_more_due=False)

    assert batches <= owned.pending_bytes / BATCH_BYTES < batches + 1


def test_a_batch_grows_with_a_wide_contract_but_only_so_far():
    assert [batch_bytes_for(fields) / BATCH_BYTES for fields in (0, 200, 400, 1000, 10_000)] == [1, 1, 2, 5, 5]
