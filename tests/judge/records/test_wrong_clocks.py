"""Keys under `unique: {within: 10m}` go on expiring, and go on being remembered, when a producer's clock is wrong."""

from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gatekeeper
from gatekeeper.state.checkpoint import Checkpoint, changes, from_records
from tests.support.judging import bench, examples, record, write_contract

KEYED = record(key="long")
RULES = "window: {size: %d}\nfields: {key: {type: long, unique: {within: 10m}}}"
NOW_MS, MINUTE_MS, YEAR_MS = 1_700_000_000_000, 60_000, 365 * 86_400_000


def traffic(first, count, ahead_ms=0):
    """A record every 10 seconds. Each key returns after 100 of them, which is well past the horizon."""
    return [(number % 100, NOW_MS + number * 10_000 + ahead_ms) for number in range(first, first + count)]


def send(gate, sent):
    return gate.run(KEYED, [{"key": key} for key, _ in sent], timestamps=[time_ms for _, time_ms in sent])


@pytest.mark.parametrize("ahead_ms", [YEAR_MS, 2 * 60 * MINUTE_MS, -YEAR_MS])
@pytest.mark.parametrize(("before", "wrong"), [(200, 100), (0, 100), (230, 350)])
def test_after_windows_from_a_wrong_clock_only_true_repeats_are_duplicates(tmp_path, before, wrong, ahead_ms):
    gate = bench(tmp_path, RULES % 100)
    later = traffic(before + wrong, 1000)
    for place in (10, 150, 990):
        later[place] = later[place - 5][0], later[place][1]

    assert send(gate, traffic(0, before) + traffic(before, wrong, ahead_ms)).quarantined == []
    assert send(gate, later).quarantined == [10, 150, 990]


def test_a_floor_that_an_earlier_release_stored_a_year_ahead_comes_down(tmp_path):
    gate = bench(tmp_path, RULES % 100)
    send(gate, traffic(0, 100, YEAR_MS))
    assert gate.state.clock_floor_ms == NOW_MS + YEAR_MS
    gate.state = from_records(dict(changes(None, Checkpoint(100, gate.state)))).state

    assert send(gate, traffic(100, 300)).quarantined == []
    assert gate.state.clock_floor_ms == NOW_MS + 300 * 10_000


def test_a_file_with_such_a_window_passes_too(tmp_path):
    contract = write_contract(tmp_path, "event_time: at\n" + (RULES % 100).replace("{key:", "{at: timestamp, key:"))
    sent = traffic(0, 100, YEAR_MS) + traffic(100, 1000) + traffic(1099, 1)
    frame = pl.DataFrame(sent, ["key", "at"], orient="row").cast({"at": pl.Datetime("ms", "UTC")})

    assert gatekeeper.check(contract, frame).quarantined["key"].to_list() == [99]


def test_records_that_are_a_little_late_or_have_no_time_count_as_on_the_floor(tmp_path):
    gate = bench(tmp_path, RULES % 10)
    send(gate, traffic(0, 20))

    assert send(gate, [(18, NOW_MS - 60 * MINUTE_MS), (19, -1)]).quarantined == [0, 1]


def test_a_replay_of_old_records_does_not_make_the_gate_forget_recent_keys(tmp_path):
    gate = bench(tmp_path, RULES % 10)
    sent = [(number, NOW_MS + number * MINUTE_MS) for number in range(300)]
    send(gate, sent)

    assert send(gate, sent).quarantined[-10:] == list(range(290, 300))


def restarting(gate, sent, batch):
    """The reasons that a gate gives if it is restored from its records after every batch."""
    records, stored, found = {}, None, []
    for start in range(0, len(sent), batch):
        found += send(gate, sent[start : start + batch]).reasons
        records |= dict(changes(stored, Checkpoint(gate.state.seen, gate.state)))
        stored = from_records({key: value for key, value in records.items() if value is not None})
        gate.state = replace(stored.state, tail=gate.state.tail)
    return found


@pytest.mark.parametrize("batch", [20, 400])
def test_a_key_that_has_expired_stays_so_when_the_clock_is_set_back(tmp_path, batch):
    """The horizon spans several stored pages, and the key lies in the first that is left."""
    sent = [(number, NOW_MS + number * 3000) for number in range(300)]
    long_ago = [(1000 + number, NOW_MS - YEAR_MS) for number in range(20)]

    found = restarting(bench(tmp_path, RULES % 20), sent + long_ago + [sent[70], sent[90]], batch)

    assert found[-2:] == [None, "duplicate"]


@pytest.mark.slow
@examples(25)
@given(
    stretches=st.lists(
        st.tuples(st.sampled_from([0, 0, 30, 200, -200, 10**6]), st.integers(1, 90)), min_size=3, max_size=7
    ),
    keys=st.integers(5, 60),
    batch=st.integers(7, 150),
)
def test_verdicts_depend_on_neither_batches_nor_restarts_however_clocks_jump(tmp_path, stretches, keys, batch):
    offsets_ms = [minutes * MINUTE_MS for minutes, count in stretches for _ in range(count)]
    # Time goes round, so that a clock which is set back meets the claims that were made there before.
    sent = [(n * n % keys, NOW_MS + n % 50 * 30_000 + offset_ms) for n, offset_ms in enumerate(offsets_ms)]
    expected = send(bench(tmp_path, RULES % 8), sent).reasons

    assert restarting(bench(tmp_path, RULES % 8), sent, batch) == expected
