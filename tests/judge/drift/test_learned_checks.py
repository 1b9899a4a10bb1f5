"""What learned checks stop, what they pass, and what they guess the cause to be."""

import json
import re
from datetime import timedelta

import polars as pl
import pytest

from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.state.checkpoint import from_records
from tests.judge.drift.stations import HISTORY, SIZE, Gate, learned_from, readings, served

col = pl.col
ROW = pl.int_range(pl.len())
FAHRENHEIT = (col("temp") * 1.8 + 32).round(1)


def test_what_follows_history_is_validated_as_a_backlog_and_live(tmp_path):
    assert Gate(tmp_path).send(served(windows=40)).quarantined == []
    assert Gate(tmp_path).send(served(windows=5), step=7).quarantined == []


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        ("temp", FAHRENHEIT, "temp looks like Fahrenheit (×1.8 + 32)"),
        ("temp", col("temp") + 273.15, "temp looks like Kelvin (+ 273.15)"),
        ("load", col("load") * 100, "load looks like its usual values ×100"),
        ("load", (col("load") * 1.609).round(), "load looks like its usual values ×1.6093"),
        ("flow", col("flow") / 1000, "flow looks like its usual values ÷1000"),
        ("flow", -col("flow"), "flow looks as if its sign is flipped (×-1)"),
        ("flow", pl.lit(0), "flow looks stuck at 0, which may be a default"),
        ("load", pl.lit(150), "load looks stuck at 150"),
        ("seq", pl.lit(7000), "seq looks stuck at 7000"),
        ("temp", col("temp").round(), "temp may be rounded to fewer digits"),
        ("humidity", pl.lit(None), "humidity may no longer be filled in"),
        ("humidity", pl.when(ROW % 5 > 1).then("humidity"), "humidity may be lost in some records"),
        ("load", col("load") * pl.when(ROW % 4 == 0).then(100).otherwise(1), "load looks like its usual values ×100"),
        ("station", col("station").replace("north", "NORTH"), "station may have renamed 'north' to 'NORTH'"),
        (
            "station",
            col("station").replace({"north": "east", "east": "north"}),
            "station may have 'north' and 'east' swapped",
        ),
    ],
)
@pytest.mark.parametrize("models", [True, False])
def test_a_fault_is_held_from_its_first_window_with_its_cause_until_it_ends(tmp_path, models, field, change, cause):
    gate = Gate(tmp_path, models=models)

    rows = served(windows=5, **{field: change})
    changed = rows[field].ne_missing(served(windows=5)[field]).arg_true().to_list()

    outcome = gate.send(rows)

    assert {outcome.reasons[row] for row in changed} == {"drift"}
    assert models or len(outcome.quarantined) == 5 * SIZE
    assert {name: one.likely_cause for name, one in gate.stopping().items()} == {field: cause}
    assert outcome.details(changed[0])[0].endswith(f"; likely cause: {cause}")
    assert gate.send(served(first=5)).quarantined == []


@pytest.mark.parametrize(
    "change", [col("temp") * 1.03, col("temp").cast(pl.Float32), col("temp") + (ROW % 9 - 4) / 100], ids=str
)
def test_a_harmless_change_passes(tmp_path, change):
    assert Gate(tmp_path).send(served(temp=change)).quarantined == []


@pytest.mark.parametrize("factor", [0.7, 0.5, 0.37, 7, 40])
@pytest.mark.parametrize("field", ["load", "flow"])
@pytest.mark.parametrize("rounded", [True, False])
def test_a_real_change_is_not_called_a_conversion(tmp_path, field, factor, rounded):
    gate, changed = Gate(tmp_path), col(field) * factor

    outcome = gate.send(served(windows=3, **{field: changed.round(2) if rounded else changed}))

    guesses = [change.incident.finding.guess for change in outcome.changes]
    assert guesses
    assert [guess.conversion for guess in guesses if guess and guess.conversion] == []


def test_two_swapped_fields_name_each_other(tmp_path):
    gate = Gate(tmp_path)
    gate.send(served(temp=col("flow"), flow=col("temp")))

    assert gate.stopping()["temp"].likely_cause == "temp may be swapped with flow"
    assert gate.stopping()["flow"].likely_cause == "flow may be swapped with temp"


def test_the_unit_names_what_a_field_has_become(tmp_path):
    gate = Gate(tmp_path, load="unit: rupees")
    gate.send(served(load=col("load") * 100))

    assert gate.stopping()["load"].likely_cause == "load looks like paise (×100)"


def test_fields_that_belong_together_are_stopped_when_they_part(tmp_path):
    shuffled = Gate(tmp_path).send(served(feels=col("feels").reverse(), region=col("region").reverse()))

    assert any("off the line" in detail for detail in shuffled.details(0))
    assert any("at odds with station" in detail for detail in shuffled.details(0))


@pytest.mark.parametrize(("models", "first"), [(True, 188), (False, SIZE)])
def test_a_fault_that_begins_late_in_a_window_is_held_in_that_window(tmp_path, models, first):
    rows = served(windows=2, temp=pl.when(ROW >= 188).then(FAHRENHEIT).otherwise("temp"))

    assert Gate(tmp_path, models=models).send(rows).quarantined == list(range(first, 2 * SIZE))


def test_a_live_stream_stops_a_fault_within_a_few_records(tmp_path):
    gate = Gate(tmp_path)
    gate.send(served(windows=1))

    outcome = gate.send(served(first=1, windows=1, load=col("load") * 100), step=5)

    assert outcome.quarantined == list(range(outcome.quarantined[0], SIZE))
    assert outcome.quarantined[0] <= 5


@pytest.mark.parametrize("source", ["writers", "keys"])
def test_one_bad_producer_among_several_is_held_alone(tmp_path, source):
    names = [str(row % 4) if source == "writers" else b"%d" % (row % 4) for row in range(4 * SIZE)]
    rows = served(flow=col("flow") * pl.when(ROW % 4 == 1).then(100).otherwise(1))

    assert Gate(tmp_path).send(rows, **{source: names}).quarantined == list(range(1, 4 * SIZE, 4))


@pytest.mark.parametrize(("models", "words"), [(True, "only from schema id 2"), (False, "through schema id 2")])
def test_a_new_schema_with_a_twelfth_of_the_records_is_judged_by_itself(tmp_path, models, words):
    rows = served(load=col("load") * pl.when(ROW % 12 == 0).then(100).otherwise(1))

    outcome = Gate(tmp_path, models=models).send(rows, writers=["1" if row % 12 else "2" for row in range(rows.height)])

    assert outcome.quarantined == list(range(0, rows.height, 12))
    assert words in outcome.details(0)[0]


def sent_ms(rows, delay_ms=0):
    return rows.select(col("at").dt.epoch("ms") + 200 + ROW % 7 * 50 + delay_ms).to_series().to_list()


def test_a_time_zone_shift_shows_against_the_kafka_timestamp(tmp_path):
    gate, later = Gate(tmp_path), served(first=1)
    gate.send(served(windows=1), timestamps=sent_ms(served(windows=1)))

    outcome = gate.send(later.with_columns(col("at") + timedelta(hours=5.5)), timestamps=sent_ms(later))

    assert len(outcome.quarantined) == later.height
    assert gate.stopping()["at"].likely_cause == "at looks 5h 30m ahead, as if written in another time zone"


@pytest.mark.parametrize("delay_ms", [1_000_000, (4 * SIZE - ROW) * 600_000], ids=["steady", "flushed at once"])
def test_a_late_producer_is_no_time_zone_shift(tmp_path, delay_ms):
    gate, later = Gate(tmp_path), served(first=1)
    gate.send(served(windows=1), timestamps=sent_ms(served(windows=1)))

    assert gate.send(later, timestamps=sent_ms(later, delay_ms)).quarantined == []


def test_slow_drift_is_followed_and_warned_of_once(tmp_path):
    outcome = Gate(tmp_path).send(served(windows=40, flow=col("flow") * 1.04 ** (ROW / SIZE)))

    assert outcome.quarantined == []
    found = outcome.violations[-1][0]
    assert (found.reason, found.action) == (Reason.DRIFT, Action.WARN)
    assert "flow has drifted slowly" in outcome.details(-1)[0]
    opened = [change.incident for change in outcome.changes if change.opened and change.incident.cause.field == "flow"]
    assert [incident.action for incident in opened] == [Action.WARN]


def test_a_warning_gives_way_to_a_stop(tmp_path):
    gate = Gate(tmp_path)
    gate.send(served(windows=20, flow=col("flow") * 1.04 ** (ROW / SIZE)))

    outcome = gate.send(served(first=20, windows=1, flow=col("flow") * 200))

    changes = [(one.opened, one.incident.action) for one in outcome.changes if one.incident.cause.field == "flow"]
    assert changes == [(False, Action.WARN), (True, Action.QUARANTINE)]


def test_a_repair_is_let_through_though_the_measure_grew_while_it_was_held(tmp_path):
    gate = Gate(tmp_path)

    held = gate.send(served(windows=30, flow=col("flow") * 100 * 1.025 ** (ROW / SIZE)))

    assert len(held.quarantined) == 30 * SIZE
    assert gate.send(served(first=30, flow=col("flow") * 1.025**30)).quarantined == []


def test_steps_start_from_the_profile_only_where_the_stream_follows_on(tmp_path):
    doubled = served(flow=col("flow") * 2)

    assert len(Gate(tmp_path).send(doubled).quarantined) == doubled.height
    assert Gate(tmp_path).send(doubled.with_columns(col("at") + timedelta(days=90))).quarantined == []
    assert Gate(tmp_path, partition=3).send(doubled).quarantined == []


def test_a_profile_of_a_file_does_not_stop_a_partition_that_has_one_of_its_keys(tmp_path):
    south = readings()[HISTORY:].filter(col("station") == "south")
    gate, keys = Gate(tmp_path), [b"south"] * 4 * SIZE

    assert gate.send(south[: 4 * SIZE], keys=keys).quarantined == []
    assert gate.send(south[4 * SIZE : 8 * SIZE].with_columns(col("load") * 100), keys=keys).quarantined


def test_on_fail_and_mode_are_set_for_the_contract_or_for_a_field(tmp_path):
    rows = served(windows=1, load=col("load") * 100, flow=col("flow") * 100)

    warned = Gate(tmp_path, "drift: {on_fail: warn}", flow="drift: none").send(rows)
    halted = Gate(tmp_path, "drift: none", load="drift: {mode: learned, on_fail: halt}").send(rows)

    assert [(found.field, found.action) for found in warned.violations[0]] == [("load", Action.WARN)]
    assert (halted.violations, halted.halt.violation.field) == ([], "load")


def test_a_stated_rule_that_holds_the_field_is_its_only_incident(tmp_path):
    gate = Gate(tmp_path, temp="min: -10, max: 45")
    gate.send(served(temp=FAHRENHEIT))

    assert [one.cause.reason for one in gate.state.incidents if one.cause.field == "temp"] == [Reason.FAIL_SHARE]


@pytest.mark.parametrize("mode", ["learned", "fixed"])
@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1.7e308, -1.7e308, 5e-324])
def test_extreme_values_get_a_verdict_and_leave_a_state_that_json_holds(tmp_path, mode, value):
    gate = Gate(tmp_path, f"drift: {{mode: {mode}, on_fail: warn}}", temp="on_fail: warn", flow="on_fail: warn")

    for share in (2, 1):
        wild = {name: pl.when(ROW % share == 0).then(value).otherwise(name) for name in ("temp", "flow")}
        assert gate.send(served(**wild, load=pl.lit(-(2**63)))).quarantined == []
        json.dumps([json.loads(gate.stored()["baselines"]), list(gate.gauges.values())], allow_nan=False)
        assert from_records(gate.stored()).state.baselines == gate.state.baselines


def test_no_sensitive_value_is_in_the_profile_the_state_or_a_message(tmp_path):
    def secret(rows):
        return rows.select("at", email=pl.format("{}@example.org", "station"), phone=col("load") + 987_654_000)

    learned = learned_from(secret(readings()[:HISTORY]))
    gate = Gate(tmp_path, learned=learned)
    gate.send(secret(served()))

    outcome = gate.send(secret(served(first=4, station=pl.lit("west"), load=pl.lit(5))))

    assert set(gate.stopping()) == {"email", "phone"}
    shown = repr((learned.text, learned.profile, gate.state.baselines, gate.state.incidents, outcome, gate.gauges))
    assert "example.org" not in shown
    assert "987654" not in shown.replace(",", "")


def test_gauges_describe_the_last_window(tmp_path):
    gate = Gate(tmp_path)
    gate.send(served(windows=1, flow=col("flow") * 2, humidity=pl.when(ROW >= 25).then(0.5)))

    assert gate.gauges["null_share", "humidity"] == 0.25
    assert gate.gauges["mean_ratio", "flow"] == pytest.approx(2, rel=0.1)
    assert gate.gauges["median_shift", "flow"] == pytest.approx(1, rel=0.25)
    assert gate.gauges["psi", "flow"] > 1 > 0.25 > gate.gauges["psi", "station"]


def test_a_warning_quotes_the_level_that_it_passed(tmp_path):
    stuck = pl.when(ROW.is_between(5, 29)).then(col("flow").first()).otherwise("flow")

    outcome = Gate(tmp_path).send(served(windows=1, flow=stuck))

    (found, allowed), *_ = re.findall(r"in (\d+) values in a row, expected at most (\d+)", outcome.details(0)[0])
    assert (outcome.quarantined, found) == ([], "25")
    assert int(allowed) < 25
