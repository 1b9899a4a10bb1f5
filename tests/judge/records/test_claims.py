"""Claims behave as a plain list of them would, however they are packed and indexed."""

import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.judge.records.claims import Claims
from tests.support.judging import examples


def table_of(chance, first_position, count, spread=3):
    positions = first_position + chance.integers(1, 3, count).cumsum()
    keys = chance.integers(-(2**63), 2**63, count)
    return np.array([keys, positions, positions + 7, positions + chance.integers(-spread, spread, count)])


def rows_of(table):
    return [*map(tuple, table.T.tolist())]


STEPS = st.tuples(
    st.sampled_from([0, 1, 40, 2100, 17_000]),
    st.sampled_from([3, 2**20, 2**63 - 2**30]),
    st.sampled_from(["keep", "since", "from_time", "abort"]),
    st.floats(0, 1.1),
)


@examples(60)
@given(st.lists(STEPS, min_size=1, max_size=8), st.integers(0, 99))
def test_any_history_leaves_what_a_list_would_have(steps, seed):
    chance, claims, plain, position = np.random.default_rng(seed), Claims(), np.empty((4, 0), np.int64), 0
    for count, spread, action, share in steps:
        before = claims, plain
        later = table_of(chance, position, count, spread)
        claims, plain, cut = claims.followed_by(later), np.hstack([plain, later]), int(position * share)
        if action == "since":
            claims, plain = claims.since(cut), plain[:, plain[1] >= cut]
        elif action == "from_time":
            gone = np.logical_and.accumulate(plain[3] < cut)
            expired_to = plain[1, gone][-1] + 1 if gone.any() else claims.expired_to
            claims, plain = claims.from_time(cut), plain[:, ~gone]
            assert claims.expired_to == expired_to

        assert (len(claims), np.array_equal(claims.table(), plain)) == (plain.shape[1], True)
        assert np.array_equal(claims.table(cut, cut + 3000), plain[:, (cut <= plain[1]) & (plain[1] < cut + 3000)])
        for keys in ([5], plain[0, :1], plain[0, -1:], later[0, :1], before[1][0, :2], plain[0, ::97]):
            assert claims.of_keys(np.sort(keys)) == rows_of(plain[:, np.isin(plain[0], keys)])
        if action == "abort":
            claims, plain = before
        else:
            position += 2 * count


def test_the_index_of_an_aborted_batch_hides_no_key_of_the_one_in_its_place():
    chance = np.random.default_rng(0)
    start = Claims().followed_by(table_of(chance, 0, 3000))
    aborted, again = table_of(chance, 6000, 3000), table_of(chance, 6000, 2500)
    assert start.followed_by(aborted).of_keys(again[0, :1]) == []

    assert start.followed_by(again).of_keys(again[0, :1]) == rows_of(again[:, :1])


def test_a_full_horizon_takes_half_the_room_of_its_numbers():
    chance, claims = np.random.default_rng(0), Claims()
    tracemalloc.start()
    for position in range(0, 600_000, 10_000):
        claims = claims.followed_by(table_of(chance, position, 5000)).since(position - 200_000)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert len(claims) * 8 < held_bytes < len(claims) * 16
