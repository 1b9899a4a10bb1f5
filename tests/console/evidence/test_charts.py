"""Any numbers and times can be drawn within a chart's bounds."""

from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.console.evidence.charts import FieldSeries, distribution, sparkline_bars, time_chart
from gatekeeper.contract.loader import load_contract
from gatekeeper.quarantine.inspect.tally import Timeline
from tests.support.judging import write_contract


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    text = "topic: t\nfields: {temp: {type: double, min: 0}, n: {type: long, max: 9}}"
    return load_contract(write_contract(tmp_path_factory.mktemp("contract"), text))


def inside(bars):
    return all(0 <= bar.x < bar.x + bar.width <= 100 and 0 <= bar.y < bar.y + bar.height <= 100.02 for bar in bars)


@settings(max_examples=150, deadline=None)
@given(st.data(), st.booleans())
def test_any_numbers_can_be_drawn(contract, data, whole):
    field, numbers = contract.fields[whole], st.integers(-(2**63), 2**63 - 1) if whole else st.floats()
    before, during = (
        FieldSeries("", pl.Series(data.draw(st.lists(numbers, min_size=least)), dtype=field.column.dtype), 0)
        for least in (0, 1)
    )
    assert all(inside(side.bars) for side in distribution(field, before, during).sides)


def test_a_change_of_magnitude_gets_a_logarithmic_axis(contract):
    usual = pl.Series([1.0, 2.0, 5.0, 9.0])
    chart = distribution(contract.fields[0], FieldSeries("", usual, 0), FieldSeries("", usual * 1000, 0))
    assert [tick.label for tick in chart.ticks] == ["1", "10", "100", "1,000", "10k"]
    assert Counter(len(side.bars) for side in chart.sides) == {4: 2}


@settings(max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 2**63 - 1), min_size=1))
def test_any_times_can_be_drawn(times_ms):
    timeline = Timeline.of(times_ms, held=False)
    assert inside(time_chart(timeline).bars)
    assert inside(sparkline_bars(timeline, min(times_ms), max(times_ms)))
