"""A window's summaries, taken from a batch's arrays, are those of its values taken one by one."""

import math
from collections import Counter
from itertools import groupby

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.columns.columns import EACH, SOUND, ColumnSpec, FieldType
from gatekeeper.contract.profile import Baseline
from gatekeeper.judge.drift.checks.sequence import NullRun, Run
from gatekeeper.judge.windows.measure import ABSENT, BatchValues, WindowSample

VALUES = {
    FieldType.DOUBLE: st.sampled_from([-2.5, 0.0, 0.5, 3.0, math.nan, math.inf]),
    FieldType.LONG: st.sampled_from([-1, 0, 7, 2**62 + 1]),
    FieldType.STRING: st.sampled_from(["", "a", "a longer text than fits in a view"]) | st.integers(0, 99).map(str),
    FieldType.BOOLEAN: st.booleans(),
}


def window_of(kind, rows, start, end, *, repeated=False):
    """`rows` are values, or ABSENT for a record that is not sound."""
    spec = ColumnSpec("v", ("v", EACH) if repeated else ("v",), kind)
    frame = pl.DataFrame(
        {
            "v": pl.Series([None if row is ABSENT else row for row in rows], dtype=spec.dtype),
            spec.applies: [True] * len(rows),
            SOUND: [row is not ABSENT for row in rows],
        }
    )
    window = WindowSample(BatchValues(frame, None, 10), start, end)
    return window, window.of(spec)


def is_wild(value):
    return isinstance(value, float) and not math.isfinite(value)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.sampled_from(list(VALUES)), st.booleans(), st.data())
def test_a_sample_has_the_values_of_its_own_rows(kind, repeated, data):
    value = VALUES[kind] | st.none() if data.draw(st.booleans()) else VALUES[kind]
    row = st.lists(value, max_size=3) | st.none() if repeated else value
    rows = data.draw(st.lists(row | st.just(ABSENT) if data.draw(st.booleans()) else row, min_size=1, max_size=60))
    start = data.draw(st.integers(0, len(rows) - 1))
    end = data.draw(st.integers(start + 1, len(rows)))

    _, sample = window_of(kind, rows, start, end, repeated=repeated)

    sound = [row for row in rows[start:end] if row is not ABSENT]
    values = [one for one in ([v for row in sound for v in row or ()] if repeated else sound) if not is_wild(one)]
    present = [one for one in values if one is not None]
    assert (sample.total, list(sample.present), sample.counts) == (len(values), present, Counter(present))
    assert sample.trailing_nulls(0) == next((n for n, one in enumerate(values[::-1]) if one is not None), len(values))
    if present:
        assert sample.trailing_run(0) == [len(list(run)) for _, run in groupby(present)][-1]
    if kind is FieldType.STRING:
        assert sample.empty == present.count("")
    if kind in (FieldType.DOUBLE, FieldType.LONG):
        assert list(sample.nonzero) == sorted(filter(None, present))
    if not repeated:
        assert sample.at(np.arange(end - start)) == [ABSENT if is_wild(row) else row for row in rows[start:end]]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([1, 1, 3, 9, 10, 11, 40]), min_size=2, max_size=9), st.integers(0, 7))
def test_no_run_of_ten_or_more_is_missed(lengths, before):
    rows = [None if number % 2 else number for number, length in enumerate(lengths) for _ in range(length)]

    window, sample = window_of(FieldType.LONG, [0] * before + rows, before, before + len(rows))

    for check, longest in ((Run(None, of_usual=False), max(lengths[::2])), (NullRun(), max(lengths[1::2]))):
        reading = check.read(sample, Baseline(), window)
        assert reading == longest or reading < longest < 10
