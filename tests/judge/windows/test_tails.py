"""What a partition keeps of a batch is a copy, so that the batch itself can go."""

from pathlib import Path

import polars as pl
import pytest

from gatekeeper.judge.layout import Lookback
from gatekeeper.judge.tails import copied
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


@pytest.mark.parametrize("kind", ["string", "bytes", "array"])
def test_a_window_of_huge_values_looks_back_only_so_far_however_it_is_batched(kind):
    size = MAX_LOOKBACK_BYTES // 10
    value = {"string": "a" * size, "bytes": b"a" * size, "array": ["a" * (size // 2)] * 2}[kind]
    rows = pl.DataFrame({"id": range(14), "value": [value] * 14})

    assert Lookback(rows).start(0, 14) == 4
    assert Lookback(rows[3:]).start(0, 11) == 1
    assert Lookback(rows).start(6, 14) == 6
    assert Lookback(rows[:10]).start(0, 10) == 0
