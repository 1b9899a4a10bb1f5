"""Keys that are hashed together get the library's own digests, which are stored."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest

from gatekeeper.judge.records.key_digests import FEWEST_IN_BULK, key_digests
from tests.support.judging import examples


def assert_as_the_library(keys):
    expected = [xxh3_64_intdigest(str(key).encode()) for key in keys]
    assert key_digests(pl.Series(keys)).view(np.uint64).tolist() == expected


def test_texts_of_every_length():
    chance = np.random.default_rng(0)
    for size in range(1, 68):
        letters = chance.integers(0, 128, size * FEWEST_IN_BULK, np.uint8).tobytes().decode()
        assert_as_the_library([letters[start : start + size] for start in range(0, len(letters), size)])


@pytest.mark.parametrize("digits", range(1, 20))
def test_numbers_of_every_length_with_their_neighbours(digits):
    low, high = 10 ** (digits - 1), min(10**digits, 2**63 - 1)
    numbers = np.random.default_rng(digits).integers(low, high, 9000).tolist()

    assert_as_the_library([low - 1, low, *numbers, high - 1, high, -low, -(2**63)])


@examples(40)
@given(st.lists(st.text(max_size=40), min_size=1) | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1), st.data())
def test_any_mixture_of_common_and_rare_keys(rare, data):
    common = data.draw(st.lists(st.sampled_from(rare), max_size=3))

    assert_as_the_library([*rare, *common * FEWEST_IN_BULK, *rare])
