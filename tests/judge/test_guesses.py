"""Guesses at a cause where there is no profile, only the contract's own rules."""

import pytest

from gatekeeper.findings.templates import formula
from tests.support import bikes
from tests.support.judging import Bench, record, write_contract


@pytest.mark.parametrize(
    ("change", "causes"),
    [
        (7, {"temp looks like Fahrenheit (×1.8 + 32)", "feel_temp looks like Fahrenheit (×1.8 + 32)"}),
        (8, {"humidity looks like percent (×100)"}),
    ],
)
def test_a_change_of_unit_in_the_bike_stream_is_named(shared, change, causes):
    _, writer, rows = bikes.changed(change, shared)

    outcome = Bench(shared / "lab/bike_hours.yaml").run(writer, rows[bikes.WINDOW_START :])

    assert {change.incident.likely_cause for change in outcome.changes if change.opened} == causes


@pytest.mark.parametrize(
    ("rules", "kind", "values", "cause"),
    [
        ("{type: long, min: 0, max: 500}", "long", range(3000, 43_000, 2000), "x looks like its usual values ×100"),
        ("{type: long, min: 0}", "long", range(-20, 0), "x looks as if its sign is flipped (×-1)"),
        ("{type: long, max: 10}", "long", range(11, 31), None),
        ("{type: long, max: 10, sensitive: true}", "long", [77] * 20, None),
        ("{type: long, varies: true}", "long", [0] * 20, "x looks stuck at 0, which may be a default"),
        ("{type: long}", ["null", "long"], [None] * 20, "x may no longer be filled in"),
        ("{type: string, values: [cash, card]}", "string", ["CASH"] * 20, "x may have renamed 'cash' to 'CASH'"),
    ],
)
def test_a_stated_rule_guesses_only_where_it_has_grounds(tmp_path, rules, kind, values, cause):
    bench = Bench(write_contract(tmp_path, f"window: {{size: 20}}\nfields: {{x: {rules}}}"))

    outcome = bench.run(record(x=kind), [{"x": value} for value in values])

    assert [change.incident.likely_cause for change in outcome.changes] == [cause]


FARES = [280 + number * 7 % 41 for number in range(100)]


@pytest.mark.parametrize(
    ("earlier", "factor", "cause"),
    [
        (100, 100, "fare looks like paise (×100)"),
        (30, 100, "fare looks like paise (×100)"),
        (100, 40, None),
        (0, 100, None),
    ],
)
def test_values_out_of_bounds_are_compared_with_those_before_them(tmp_path, earlier, factor, cause):
    rules = "{type: long, unit: rupees, min: 0, max: 5000}"
    bench = Bench(write_contract(tmp_path, f"window: {{size: 100}}\nfields: {{fare: {rules}}}"))
    fares = FARES[:earlier] + [fare * factor for fare in FARES * 3]

    outcome = bench.run(record(fare="long"), [{"fare": fare} for fare in fares])

    assert {change.incident.likely_cause for change in outcome.changes} == {cause}


def test_the_way_back_to_celsius_is_spelt_as_people_know_it():
    assert formula(1 / 1.8, -32 / 1.8) == "− 32, then ÷1.8"
