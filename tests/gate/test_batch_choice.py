"""How large the next batch is, and which of the due partitions go into it."""

from dataclasses import dataclass

from gatekeeper.gate.batch import BACKLOG_BYTES, BACKLOG_PARTITIONS, choose_shares
from gatekeeper.gate.partitions import BATCH_RECORDS, batch_bytes_for

WINDOW = 1000


@dataclass
class Waiting:
    number: int
    waiting_since: float
    pending_bytes: int = 1000


def chosen(partitions, count, has_backlog, pending_bytes=BACKLOG_BYTES - 1):
    due = [(each, count) for each in partitions]
    taken, has_more = choose_shares(due, WINDOW, has_backlog=has_backlog, pending_bytes=pending_bytes)
    return [partition for partition, _ in taken], has_more


def test_live_traffic_is_judged_in_one_batch_however_many_partitions_it_has():
    partitions = [Waiting(number, 1.0) for number in range(12)]

    assert chosen(partitions, WINDOW, has_backlog=False) == (partitions, False)


def test_what_does_not_fit_a_batch_is_judged_before_more_is_fetched():
    early, late = Waiting(0, 1.0), Waiting(1, 2.0)

    assert chosen([late, early], 2 * BATCH_RECORDS, has_backlog=False) == ([early], True)


def test_on_a_backlog_fetching_goes_on_and_every_partition_gets_its_turn():
    partitions, judged = [Waiting(number, 1.0) for number in range(4 * BACKLOG_PARTITIONS)], []

    for now in (2.0, 3.0, 4.0, 5.0):
        taken, has_more = chosen(partitions, WINDOW, has_backlog=True)
        assert (len(taken), has_more) == (BACKLOG_PARTITIONS, False)
        for each in taken:
            each.waiting_since = now
        judged += taken

    assert judged == partitions


def test_a_gate_that_holds_enough_stops_gathering_even_on_a_backlog():
    partitions = [Waiting(number, 1.0) for number in range(100)]

    taken, has_more = chosen(partitions, WINDOW, has_backlog=True, pending_bytes=BACKLOG_BYTES)

    assert (len(taken), has_more) == (BATCH_RECORDS // WINDOW, True)


def test_a_batch_grows_with_a_wide_contract_but_only_so_far():
    assert [batch_bytes_for(fields) / 2**20 for fields in (0, 200, 400, 1000, 10_000)] == [5, 5, 10, 25, 25]
