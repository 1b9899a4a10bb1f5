"""How much is polled at once, and which of the due partitions go into each batch."""

from collections import Counter
from itertools import cycle, islice

import pytest

from gatekeeper.clock import Clock
from gatekeeper.gate.intake import (
    BACKLOG_TURNS,
    BATCH_BYTES,
    MOST_BATCH_ROWS,
    MOST_GATHERED_BATCHES,
    Intake,
    batch_bytes_for,
)
from gatekeeper.gate.partitions import OwnedPartitions, Partition
from gatekeeper.judge.state import State
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.transport import Fetch
from gatekeeper.state.checkpoint import Checkpoint
from tests.support.judging import bench

WINDOW = 1000
VALUE = bytes(300)


@pytest.fixture
def contract(tmp_path):
    return bench(tmp_path, f"window: {{size: {WINDOW}}}\nfields: {{level: {{type: long}}}}").contract


class Endless:
    """A source whose partitions all have a backlog, and a gate's intake from it."""

    def __init__(self, count):
        self.owned, self.now, self._turns = OwnedPartitions(), 1.0, cycle(range(count))
        self.owned.restored = {number: Partition(number, Checkpoint(0, State()), None) for number in range(count)}
        self.intake = Intake(self, self.owned, Clock(lambda: self.now, lambda: 0, None))

    def poll(self, _, most):
        counts = Counter(islice(self._turns, most))
        offsets = {number: self.owned.restored[number].fetch_offset for number in counts}
        return [Fetch(at, Records.of_rows([(offsets[at], 0, None, VALUE, [])] * counts[at])) for at in counts]

    def give(self, count, value=b""):
        """To each partition, the last of them first."""
        for number in reversed(self.owned.restored):
            self.now += 1
            self.owned.receive(Fetch(number, Records.of_rows([(0, 0, None, value, [])] * count)), self.now)

    def chosen(self, contract):
        due = [(each, each.pending_count) for each in self.owned.restored.values() if each.pending_count]
        return [each.number for each, _ in self.intake.choose(due, contract)]

    def take(self, contract):
        self.intake.take(0, contract, has_more_due=False)


def test_live_traffic_is_judged_in_one_batch_however_many_partitions_it_has(contract):
    source = Endless(12)
    source.give(40)

    assert sorted(source.chosen(contract)) == [*range(12)]


def test_a_batch_takes_the_longest_waiting_until_it_is_full(contract):
    source = Endless(5)
    source.give(2, bytes(BATCH_BYTES // 4))

    assert source.chosen(contract) == [4, 3]


def test_the_windows_before_their_records_limit_the_partitions_in_a_batch(contract):
    source = Endless(300)
    source.give(1)

    assert len(source.chosen(contract)) == MOST_BATCH_ROWS // WINDOW


def test_on_a_backlog_a_batch_is_fetched_and_only_some_partitions_have_their_turn(contract):
    source = Endless(3 * BACKLOG_TURNS)

    source.take(contract)

    assert 1 <= source.owned.pending_bytes / BATCH_BYTES < 1.1
    assert (source.chosen(contract), source.intake.is_gathering(contract)) == ([0, 1, 2], True)


def test_a_gate_that_holds_enough_stops_gathering_even_on_a_backlog(contract):
    source, gathering = Endless(100), []

    for _ in range(MOST_GATHERED_BATCHES):
        source.take(contract)
        gathering.append(source.intake.is_gathering(contract))

    assert gathering == [True] * (MOST_GATHERED_BATCHES - 1) + [False]


def test_a_batch_grows_with_a_wide_contract_but_only_so_far():
    assert [batch_bytes_for(fields) / BATCH_BYTES for fields in (0, 200, 400, 1000, 10_000)] == [1, 1, 2, 5, 5]
