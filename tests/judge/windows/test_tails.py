"""What a partition keeps of a batch holds little more memory than its own records need."""

from pathlib import Path

import polars as pl
import pytest

from gatekeeper.judge.layout import Lookback
from gatekeeper.judge.tails import SharedTails, Tail, copied
from gatekeeper.limits import MAX_LOOKBACK_BYTES

ROWS = 200_000
STATM = Path("/proc/self/statm")


def resident_mb():
    return int(STATM.read_text().split()[1]) * 4096 / 1e6


def batch(kind):
    """About 8 MB that polars would share among slices."""
    if kind == "numbers":
        return pl.select(pl.int_range(5 * ROWS))
    text = pl.int_range(ROWS).cast(pl.String) + "x" * 35
    return pl.select({"text": text, "bytes": text.cast(pl.Binary), "lists": text.repeat_by(1)}[kind])


@pytest.mark.slow
@pytest.mark.skipif(not STATM.exists(), reason="it reads its memory from /proc")
@pytest.mark.parametrize(("kind", "height"), [("numbers", 1), ("text", 999), ("bytes", 999), ("lists", 999)])
def test_forty_tails_do_not_hold_forty_batches(kind, height):
    before_mb = resident_mb()

    tails = [copied(batch(kind).tail(height)) for _ in range(40)]

    assert resident_mb() - before_mb < 160
    assert tails[0].equals(batch(kind).tail(height))


def sliced(count, borrowed_bytes=1):
    rows = pl.select(pl.int_range(100 * count))
    return [Tail(rows.slice(100 * number, 100), borrowed_bytes) for number in range(count)]


def test_tails_that_make_up_their_batch_are_not_copied():
    shared, first, second = SharedTails(), sliced(12), sliced(12)

    shared.note(1200, first, ())
    shared.note(1200, second, first)

    assert all(tail.borrowed_bytes for tail in first + second)


def test_the_tails_of_a_backlog_are_copied_at_once():
    tails = sliced(3)

    SharedTails().note(20_000, tails, ())

    assert not any(tail.borrowed_bytes for tail in tails)
    assert [tail.rows.rows() for tail in tails] == [tail.rows.rows() for tail in sliced(3)]


def test_partitions_that_fall_quiet_one_by_one_do_not_each_keep_a_batch():
    shared, busy, quiet = SharedTails(), [], []
    for count in range(30, 0, -1):
        before, busy = busy[1:], sliced(count)
        shared.note(100 * count, busy, before)
        quiet.append((busy[0], count))

    assert sum(count for tail, count in quiet if tail.borrowed_bytes) <= 2 * len(quiet)


def test_a_tail_whose_records_came_in_many_large_batches_is_copied():
    tails = sliced(1, borrowed_bytes=10**8)

    SharedTails().note(100, tails, ())

    assert not tails[0].borrowed_bytes


@pytest.mark.parametrize("kind", ["string", "bytes", "array"])
def test_a_window_of_huge_values_looks_back_only_so_far_however_it_is_batched(kind):
    size = MAX_LOOKBACK_BYTES // 10
    value = {"string": "a" * size, "bytes": b"a" * size, "array": ["a" * (size // 2)] * 2}[kind]
    rows = pl.DataFrame({"id": range(14), "value": [value] * 14})

    assert Lookback(rows).start(0, 14) == 4
    assert Lookback(rows[3:]).start(0, 11) == 1
    assert Lookback(rows).start(6, 14) == 6
    assert Lookback(rows[:10]).start(0, 10) == 0
