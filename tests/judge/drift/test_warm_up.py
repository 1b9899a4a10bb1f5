"""A baseline that only a warm-up gave does not outrank the profile."""

from datetime import timedelta

import polars as pl
import pytest

from tests.judge.drift.stations import SIZE, Gate, served

col = pl.col
LATER = col("at") + timedelta(days=30)


def start(field, change, odd, windows=10, since=0):
    """What follows a long gap, with a change in `odd` of its records."""
    row = pl.int_range(pl.len())
    changed = pl.when(row.is_between(since, since + odd - 1)).then(change).otherwise(col(field))
    return served(windows=windows, at=LATER, **{field: changed})


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path, feels="drift: none")


@pytest.mark.parametrize("windows", [1, 2, 5])
@pytest.mark.parametrize(("field", "change"), [("flow", col("flow") * 1.6), ("temp", col("temp") + 11)])
def test_good_data_after_an_odd_start_passes(gate, field, change, windows):
    outcome = gate.send(start(field, change, windows * SIZE))

    assert [row for row in outcome.quarantined if row >= windows * SIZE] == []
    assert gate.stopping() == {}


@pytest.mark.parametrize("odd", [30, 130, 170])
def test_an_odd_start_that_ends_inside_a_window_costs_at_most_that_window(gate, odd):
    outcome = gate.send(start("temp", col("temp") + 14, odd))

    assert [row for row in outcome.quarantined if row // SIZE > odd // SIZE] == []


def test_the_window_that_ends_an_odd_start_is_the_baseline_even_after_a_restart(gate):
    rows = start("flow", col("flow") * 1.6, SIZE, windows=2)
    gate.send(rows[:SIZE])
    gate.restart(rows[:SIZE])

    assert gate.send(rows[SIZE:]).quarantined == []
    assert len(gate.send(served(first=2, at=LATER, flow=col("flow") * 1.6)).quarantined) == 4 * SIZE


@pytest.mark.parametrize("factor", [1.6, 1 / 1.6])
def test_a_step_away_from_the_profile_fails_straight_after_a_warm_up(tmp_path, gate, factor):
    rows = start("flow", col("flow") * factor, 3 * SIZE, since=SIZE)

    traced, whole = gate.send(rows), Gate(tmp_path, models=False, feels="drift: none").send(rows)

    assert whole.quarantined == list(range(SIZE, 4 * SIZE))
    # The field's own scatter is nearly as large as the step, so the last faulty record cannot be told exactly.
    assert traced.quarantined in [list(range(SIZE, 4 * SIZE + more)) for more in range(SIZE // 5)]


def test_a_step_back_from_an_accepted_level_fails(gate):
    gate.send(start("flow", col("flow") * 1.6, 3 * SIZE, windows=4, since=SIZE))
    gate.state = gate.judge.accept(gate.state, gate.stopping()["flow"].id)

    assert gate.send(served(first=4, windows=1, at=LATER, flow=col("flow") * 1.6)).quarantined == []
    assert len(gate.send(served(first=5, windows=1, at=LATER)).quarantined) == SIZE
