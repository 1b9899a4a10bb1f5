"""Each fixed threshold, and the summaries behind the trailing ones."""

import math
import random
from bisect import bisect_left
from datetime import timedelta

import polars as pl
import pytest

from gatekeeper.findings.reasons import Action
from gatekeeper.judge.drift.fixed import merged, quantiles, summary_of
from gatekeeper.judge.windows.measure import at_share
from tests.judge.drift.stations import SIZE, Gate, served
from tests.support.judging import Bench, record, write_contract

col = pl.col
ROW = pl.int_range(pl.len())
OFF = dict.fromkeys(("median", "p5", "p95", "psi", "mean_ratio", "null_ratio"), "none")


def only(tmp_path, field, check, setting=None):
    """A gate with one fixed check on one field, at its default unless there is a setting."""
    keys = {key: value for key, value in (OFF | {check: setting}).items() if value}
    settings = ", ".join(f"{key}: {value}" for key, value in keys.items())
    return Gate(tmp_path, "drift: none", **{field: f"drift: {{mode: fixed, {settings}}}"})


def action(outcome):
    return outcome.violations[0][0].action if outcome.violations[0] else None


@pytest.mark.parametrize(
    ("check", "setting", "factor", "expected"),
    [
        ("median", None, 1.05, None),
        ("median", None, 1.35, Action.WARN),
        ("median", None, 1.7, Action.QUARANTINE),
        ("median", None, 0.4, Action.QUARANTINE),
        ("median", "{stop: 25%}", 1.35, Action.QUARANTINE),
        ("median", "{stop: none}", 3, Action.WARN),
        ("p5", None, 3, Action.WARN),
        ("p95", "100%", 3, Action.QUARANTINE),
        ("mean_ratio", None, 1.8, None),
        ("mean_ratio", None, 2.2, Action.QUARANTINE),
        ("mean_ratio", None, 0.45, Action.QUARANTINE),
        ("mean_ratio", "3", 2.2, None),
        ("psi", None, 1.5, Action.QUARANTINE),
        ("psi", "{warn: 0.5, stop: 9}", 1.5, Action.WARN),
        ("psi", "{stop: 0.25}, min_sample: 101", 1.5, None),
    ],
)
def test_a_threshold_warns_and_stops_at_its_levels(tmp_path, check, setting, factor, expected):
    assert action(only(tmp_path, "flow", check, setting).send(served(flow=col("flow") * factor))) == expected


@pytest.mark.parametrize(("nulls", "expected"), [(8, None), (11, Action.QUARANTINE)])
def test_the_null_rate_may_be_three_times_that_of_training(tmp_path, nulls, expected):
    rows = served(windows=1, humidity=pl.when(nulls <= ROW).then(0.5))

    assert action(only(tmp_path, "humidity", "null_ratio").send(rows)) == expected


@pytest.mark.parametrize(
    ("field", "change"), [("flow", col("flow") + 1e9), ("flow", -col("flow")), ("station", pl.lit("elsewhere"))]
)
def test_psi_is_finite_where_bins_are_empty_and_values_lie_beyond_them_all(tmp_path, field, change):
    gate = only(tmp_path, field, "psi")

    assert len(gate.send(served(windows=1, **{field: change})).quarantined) == SIZE
    assert 1 < gate.gauges["psi", field] < math.inf


def test_the_trailing_time_is_event_time_and_forgets(tmp_path):
    tripled = served(flow=col("flow") * 3)

    assert only(tmp_path, "flow", "median").send(tripled.with_columns(col("at") + timedelta(days=10))).quarantined
    assert not only(tmp_path, "flow", "median").send(tripled.with_columns(col("at") + timedelta(days=40))).quarantined


def test_a_fault_does_not_outlast_the_trailing_time(tmp_path):
    gate = only(tmp_path, "flow", "median", "50%, trailing: 3d")
    gate.send(served(windows=4))

    outcome = gate.send(served(first=4, windows=20, flow=col("flow") * 100))

    assert len(outcome.quarantined) == 20 * SIZE
    assert gate.stopping()["flow"].likely_cause == "flow looks like its usual values ×100"


def test_trailing_checks_need_no_profile(tmp_path):
    bench = Bench(write_contract(tmp_path, "window: {size: 20}\nfields: {x: {type: double, drift: fixed}}"))

    outcome = bench.run(record(x="double"), [{"x": level + row} for level in (100, 100, 300) for row in range(20)])

    assert outcome.quarantined == list(range(40, 60))


def test_summaries_stay_bounded_and_accurate_however_often_they_merge():
    rng, summary, everything = random.Random(1), (), []
    for number in range(300):
        values = sorted(rng.lognormvariate(number / 200, 1) for _ in range(100))
        summary, everything = merged([summary, summary_of(values)]), everything + values
    everything.sort()

    ranks = [bisect_left(everything, value) / len(everything) for value in quantiles([summary], (0.05, 0.5, 0.95))]

    assert len(summary) <= 130
    assert ranks == pytest.approx([0.05, 0.5, 0.95], abs=0.015)


@pytest.mark.parametrize("windows", [1, 2, 3])
def test_a_window_has_the_quantiles_of_a_baseline_made_of_its_copies(windows):
    window, shares = [float(value) for value in range(1, 11)], (0.05, 0.5, 0.95)

    assert quantiles([summary_of(window)] * windows, shares) == [at_share(window, share) for share in shares]
