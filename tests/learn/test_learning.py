"""What learning makes of history: roles, sentinels, windows, the backtest, and how much of it is kept."""

from datetime import timedelta

import polars as pl
import pytest

from benchmarks.detection import generated
from gatekeeper.columns.columns import OFFSET
from gatekeeper.learn.choices import sentinels_of
from gatekeeper.learn.evaluation import coverage
from gatekeeper.learn.history import HistorySampler
from tests.judge.drift.stations import HISTORY, SIZE, START, Gate, columns_of, learned_from, learned_once, readings

col = pl.col
ROW = pl.int_range(pl.len())


@pytest.mark.slow
def test_roles_are_told_from_values_and_names():
    rows = readings()[:3000].select(
        "at",
        "seq",
        "station",
        "load",
        a=col("at").dt.hour().cast(pl.Int64),
        month=pl.lit(1, pl.Int64),
        label=col("at").dt.strftime("%A"),
        rides_per_hour=col("load") % 24,
        order_id=(ROW.hash(1) % 10**12).cast(pl.Int64),
        store_id=ROW * 7 % 20,
        token=ROW.hash(2).cast(pl.String),
        remark=pl.format("left at door {}", ROW),
        firmware=pl.format("v{}", ROW // 700),
        paid=col("load") > 150,
    )

    assert {name: str(one.role) for name, one in learned_from(rows).profile.fields.items()} == {
        "at": "time",
        "seq": "counter",
        "remark": "text",
        "load": "measure",
        "rides_per_hour": "measure",
        **dict.fromkeys(("a", "month", "label"), "calendar"),
        **dict.fromkeys(("station", "store_id", "paid"), "code"),
        **dict.fromkeys(("order_id", "token", "firmware"), "id"),
    }


@pytest.mark.parametrize(
    ("values", "sentinels"),
    [
        ([*range(600, 2000), *[-200] * 9], [-200]),
        ([*range(100), *[9999] * 3, *[-999] * 3], [-999, 9999]),
        ([*range(100), *[77777] * 3, *[88888] * 3], [88888, 77777]),
        ([1, 2, 3, 4, 5] * 5 + [-1] * 30, [-1]),
        ([*range(-1, 30)] * 5, []),
        ([*range(1000), *[999] * 50], []),
        ([-1, 1] * 50, []),
    ],
)
def test_a_sentinel_is_odd_repeated_and_apart(values, sentinels):
    assert sentinels_of(pl.Series("x", values)) == sentinels


@pytest.mark.slow
@pytest.mark.parametrize(("stream", "records"), [(generated.growing, 20_000), (generated.busy, 24_000)])
def test_growth_seasons_new_months_and_bursts_are_no_faults(tmp_path, stream, records):
    rows = stream(records, seed=3)
    gate = Gate(tmp_path, learned=learned_from(rows[: records // 2], window_size=150))

    assert len(gate.send(rows[records // 2 :]).quarantined) <= 0.015 * records / 2


@pytest.mark.parametrize(("apart", "records", "size"), [(0.01, 40_000, 1000), (3600, 8000, 150), (0.01, 4000, 100)])
def test_the_window_suits_the_rate_and_the_length_of_history(apart, records, size):
    rows = pl.DataFrame({"at": [START + timedelta(seconds=apart * number) for number in range(records)]})

    assert learned_from(rows, window_size=None).profile.window_size == size


def test_a_check_that_fails_again_and_again_in_the_backtest_only_warns(tmp_path):
    outages = (ROW // SIZE).is_in([45, 50, 55]) & (ROW % 4 == 0)
    learned = learned_from(readings()[:HISTORY].select("at", flow=pl.when(outages).then(0.0).otherwise("flow")))
    zeroed = readings()[HISTORY:].select("at", flow=pl.when(ROW % 5 > 0).then(0.0).otherwise("flow"))

    outcome = Gate(tmp_path, learned=learned).send(zeroed[:SIZE])

    assert [(one.since_offset, one.checks) for _, one in learned.learned.incidents] == [
        (start, ("zeros",)) for start in (4500, 5000, 5500)
    ]
    assert next(one.warns for one in coverage(learned.contract) if one.field == "flow") == ("zeros",)
    assert outcome.quarantined == []
    assert "flow is 0 in 80% of values" in outcome.details(0)[0]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (pl.lit(0.0), col("flow") + 5000, "x is positive in 100% of values"),
        (pl.lit(0, pl.Int64), col("load") * (ROW % 2), "x is positive in 50% of values"),
        (pl.when(ROW % 50 == 0).then("flow").otherwise(0.0), col("flow") + 5000, "x is positive in 100% of values"),
        (pl.lit(None, pl.Float64), col("flow") + 5000, "x is positive in 100% of values"),
        (pl.lit(False), ROW % 2 == 0, "x is a code that history did not have (true) in 50% of values"),
    ],
)
def test_a_field_that_history_hardly_saw_move_warns_when_it_does(tmp_path, before, after, words):
    gate = Gate(tmp_path, learned=learned_from(readings()[:1500].with_columns(x=before).select("x")))

    quiet = gate.send(readings()[:300].with_columns(x=before).select("x"))
    moved = gate.send(readings()[:300].select(x=after))

    assert (quiet.changes, moved.quarantined) == ([], [])
    assert words in moved.details(299)[0]


def test_nan_in_history_is_a_sentinel():
    learned = learned_from(readings()[:300].select(flow=pl.when(ROW % 50 == 0).then(float("nan")).otherwise("flow")))

    assert "{type: double, nullable: true, sentinels: [nan]}" in learned.text


def test_a_check_whose_fault_history_already_has_is_said_to_be_blind():
    learned = learned_from(readings()[:3000].select(rain=pl.when(ROW % 1000 < 300).then(0.0).otherwise("flow")))

    assert "zeros" in next(coverage(learned.contract)).blind


@pytest.mark.slow
@pytest.mark.parametrize("records", [1, 30, 250, 900])
def test_any_history_gives_a_contract_that_passes_it(tmp_path, records):
    rows = readings()[:records].with_columns(nothing=pl.lit(None, pl.Float64), zero=pl.lit(0.0), same=pl.lit(2.5))

    assert Gate(tmp_path, learned=learned_from(rows)).send(rows).quarantined == []


def test_a_long_history_is_kept_as_spaced_stretches_and_its_end():
    contract = learned_once().contract
    history, rows = HistorySampler(contract.expectation.columns), pl.concat([readings()] * 3, rechunk=True)
    for number in range(40):
        history.add(0, columns_of(rows, contract, number * rows.height))

    offsets = [stretch.columns.frame[OFFSET] for stretch in history.stretches()]

    assert history.records == 1_200_000
    assert 200_000 <= sum(map(len, offsets)) <= 400_000
    assert (offsets[0][0], offsets[-1][-1]) == (0, 1_199_999)
    assert all(stretch[-1] - stretch[0] == len(stretch) - 1 for stretch in offsets)
