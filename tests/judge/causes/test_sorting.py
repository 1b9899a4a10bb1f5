"""Which held records are fixed, released and left, and above all that none comes out wrong."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.findings.guesses import GuessKind, Rescaled
from gatekeeper.judge.causes.escapes import escaped_rows
from gatekeeper.judge.causes.evidence import PartitionEvidence
from gatekeeper.judge.causes.explaining import explain
from gatekeeper.judge.causes.sorting import Remedy, sort_held
from tests.support.evidence import between, evidence, examined, field_of, tills

FAULT, WINDOWS = between(930, 1270), between(900, 1350)
TRUE, PRODUCERS = tills()
OF_POD_2 = FAULT & (PRODUCERS == b"pod-2")
A_QUARTER = FAULT & (np.random.default_rng(7).random(1500) < 0.25)
REACHES = {"all": FAULT, "producer": OF_POD_2, "segment": FAULT & (TRUE["currency"] == "EUR"), "quarter": A_QUARTER}


def spoilt(contract, faulty, held=WINDOWS, **changes):
    values = {name: np.where(faulty, change(TRUE[name]), TRUE[name]).tolist() for name, change in changes.items()}
    return evidence(examined(contract, PRODUCERS, **TRUE | values), held)


def outcome(plan, part, number=0):
    """The values that would be validated, by row."""
    columns = plan.remedies[number], plan.fixed[number], part.rows[plan.field.name]
    return {
        row: fixed if remedy == Remedy.FIX else value
        for row, (remedy, fixed, value) in enumerate(zip(*columns, strict=True))
        if remedy in (Remedy.FIX, Remedy.RELEASE)
    }


def wrong(found, truth):
    return {row: value for row, value in found.items() if value != truth[row]}


@pytest.mark.parametrize("reach", REACHES)
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("price", lambda x: x * 100),
        ("price", lambda x: x / 100),
        ("weight", lambda x: x * 12),
        ("weight", lambda x: -x),
        ("temp", lambda x: np.round(x * 1.8 + 32, 1)),
        ("pay", lambda x: np.where(x == "card", "CARD", x)),
    ],
)
def test_a_fault_that_can_be_undone_is_undone_to_the_digit(contract, name, change, reach):
    part = spoilt(contract, REACHES[reach], **{name: change})

    found = outcome(sort_held(contract, field_of(contract, name), [part]), part)

    assert wrong(found, TRUE[name]) == {}
    assert len(found) >= 0.97 * WINDOWS.sum()


@pytest.mark.parametrize("reach", ["all", "producer"])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("price", lambda x: x * 0),
        ("price", lambda _: None),
        ("price", np.round),
        ("weight", lambda x: np.round(x / 100).astype(int)),
        ("weight", lambda x: x * 0 + 400),
    ],
)
def test_where_information_is_lost_only_the_good_records_are_released(contract, name, change, reach):
    part = spoilt(contract, REACHES[reach], **{name: change})

    plan = sort_held(contract, field_of(contract, name), [part])

    assert wrong(outcome(plan, part), TRUE[name]) == {}
    assert plan.count(Remedy.FIX) == 0
    assert plan.count(Remedy.RELEASE) >= 0.9 * (WINDOWS & ~REACHES[reach]).sum()


@pytest.mark.parametrize("reach", REACHES)
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("price", lambda x: np.round(x * 0.7, 2)),
        ("price", lambda x: x * 7),
        ("price", lambda x: np.round(x * 0.37, 2)),
        ("weight", lambda x: x * 40),
        ("pay", lambda x: np.select([x == "card", x == "app"], ["app", "card"], x)),
    ],
)
def test_what_is_not_explained_stays(contract, name, change, reach):
    plan = sort_held(contract, field_of(contract, name), [spoilt(contract, REACHES[reach], **{name: change})])

    assert (plan.cause, plan.count(Remedy.UNSURE)) == (None, WINDOWS.sum())


def test_a_second_fault_among_the_others_is_not_released(contract):
    factors = np.select([PRODUCERS == b"pod-2", PRODUCERS == b"pod-3"], [100, 0], 1)
    part = spoilt(contract, FAULT, weight=lambda x: x * factors)

    assert wrong(outcome(sort_held(contract, field_of(contract, "weight"), [part]), part), TRUE["weight"]) == {}


@pytest.mark.parametrize(
    ("reach", "label"), [("all", None), ("producer", "x-host=pod-2"), ("segment", "currency=EUR"), ("quarter", None)]
)
def test_the_subset_is_found_in_a_whole_window(contract, reach, label):
    part = spoilt(contract, REACHES[reach], weight=lambda x: x * 100)

    subset = sort_held(contract, field_of(contract, "weight"), [part]).subset

    assert (subset and subset.label) == label


def test_partitions_are_pooled_though_each_has_few_faulty_records(contract):
    whole = spoilt(contract, OF_POD_2, OF_POD_2, price=lambda x: x * 12)
    parts = [evidence(whole.rows[first::12], OF_POD_2[first::12]) for first in range(12)]

    plan = sort_held(contract, field_of(contract, "price"), parts)

    found = [outcome(plan, part, first) for first, part in enumerate(parts)]
    assert [wrong(one, TRUE["price"][first::12]) for first, one in enumerate(found)] == [{}] * 12
    assert plan.count(Remedy.FIX) >= 0.9 * OF_POD_2.sum()


def test_a_segments_fixed_values_are_shown_beside_its_own_validated_ones(contract):
    part = spoilt(contract, REACHES["segment"], price=lambda x: x * 100)

    plan = sort_held(contract, field_of(contract, "price"), [part], segment="currency")

    assert plan.subset.label == "currency=EUR"
    assert plan.usual == pytest.approx(plan.after, rel=0.25)


def test_the_plan_shows_before_and_after(contract):
    plan = sort_held(contract, field_of(contract, "weight"), [spoilt(contract, FAULT, weight=lambda x: x * 100)])

    assert plan.cause.conversion == Rescaled(100)
    assert plan.before == tuple(100 * level for level in plan.after)
    assert plan.after == pytest.approx(plan.usual, rel=0.1)
    assert plan.remedies[0].is_not_null().to_list() == WINDOWS.tolist()


@pytest.mark.parametrize("reach", ["all", "producer"])
@pytest.mark.parametrize("change", [lambda x: x * 100, lambda x: x * 40, lambda x: x * 0])
def test_the_records_that_escaped_are_listed(contract, reach, change):
    faulty = REACHES[reach]
    held = faulty & between(990, 1240)

    (escaped,) = escaped_rows(contract, field_of(contract, "weight"), [spoilt(contract, faulty, held, weight=change)])

    assert escaped.to_list() == (faulty & ~held).tolist()


def test_records_that_escaped_do_not_spoil_the_repair(contract):
    held = between(1030, 1270)
    part = spoilt(contract, FAULT, held, price=lambda x: x / 100)

    found = outcome(sort_held(contract, field_of(contract, "price"), [part]), part)

    assert found == {row: TRUE["price"][row] for row in np.flatnonzero(held)}


@pytest.mark.parametrize(
    ("rules", "value"),
    [
        ("{type: decimal, scale: 2}", lambda cents: Decimal(cents).scaleb(-2)),
        ("{type: float}", lambda cents: float(str(np.float32(cents / 100)))),
        ("{type: int, sensitive: true}", int),
    ],
)
def test_a_fixed_value_has_its_field_s_type(contract_of, rules, value):
    contract = contract_of(f"fields: {{x: {rules}}}")
    part = evidence(examined(contract, x=[*map(value, np.where(FAULT, 100, 1) * TRUE["weight"].astype(object))]), FAULT)

    plan = sort_held(contract, contract.fields[0], [part])

    assert plan.fixed[0].dtype == part.rows["x"].dtype
    assert plan.fixed[0].drop_nulls().to_list() == [*map(value, TRUE["weight"][FAULT].tolist())]
    assert (plan.usual is None) == ("sensitive" in rules)


def test_numbers_that_a_double_cannot_hold_are_not_fixed(contract_of):
    contract, truth = contract_of("fields: {x: {type: long}}"), TRUE["weight"] * 10**13 + 1
    part = evidence(examined(contract, x=np.where(FAULT, truth * 100, truth)), FAULT)

    assert sort_held(contract, contract.fields[0], [part]).count(Remedy.UNSURE) == FAULT.sum()


def test_values_that_are_not_finite_or_would_break_a_rule_stay(contract_of):
    contract = contract_of("fields: {x: {type: double, max: 800}}")
    truth = TRUE["weight"].astype(float)
    truth[[5, 905, 1000]], truth[[6, 906, 1001]], truth[1002] = np.nan, np.inf, 801
    part = evidence(examined(contract, x=np.where(FAULT, truth * 100, truth)), WINDOWS)

    plan = sort_held(contract, contract.fields[0], [part])

    assert plan.remedies[0].eq("unsure").arg_true().to_list() == np.flatnonzero(WINDOWS & ~(truth <= 800)).tolist()


def test_a_code_that_two_others_were_merged_into_is_not_fixed(contract):
    part = spoilt(contract, FAULT, pay=lambda x: np.where(x == "app", x, "card2"))

    assert sort_held(contract, field_of(contract, "pay"), [part]).count(Remedy.FIX) == 0


def test_nulls_of_a_field_that_is_no_number_are_a_cause(contract_of):
    contract = contract_of("fields: {x: {type: boolean, nullable: true}}")
    part = evidence(examined(contract, x=np.where(FAULT, None, TRUE["pay"] == "card").tolist()), WINDOWS)

    plan = sort_held(contract, contract.fields[0], [part])

    assert (plan.cause.kind, plan.count(Remedy.UNSURE)) == (GuessKind.NOT_FILLED_IN, FAULT.sum())


def test_a_long_episode_is_fitted_on_a_sample_and_sorted_in_full(contract):
    values, producers = tills(length=40_000)
    held = between(3000, 38_000, 40_000)
    weights = np.where(held & (producers == b"pod-4"), 12, 1) * values["weight"]
    part = evidence(examined(contract, producers, **values | {"weight": weights}), held)

    found = outcome(sort_held(contract, field_of(contract, "weight"), [part]), part)

    assert wrong(found, values["weight"]) == {}
    assert len(found) >= 0.999 * held.sum()


ODD_VALUES = {
    "x: {type: double, nullable: true}": st.floats() | st.sampled_from([0.0, 1.5, 150.0, 1e-310]),
    "x: {type: long, nullable: true}": st.integers(-(2**63), 2**63 - 1) | st.sampled_from([0, 1, 3, 100, 300]),
    "x: {type: decimal, scale: 9}": st.decimals(-(10**20), 10**20, places=9),
    "x: {type: string, nullable: true}": st.sampled_from(["", "a", "A", "é\n"]),
    "x: {type: long, values: [1, 2]}": st.integers(0, 3),
    "x: {type: timestamp}": st.integers(0, 10**15),
    "'x[]': {type: long}": st.lists(st.integers(0, 500), max_size=2),
}


@pytest.mark.slow
# A ResourceWarning comes whenever garbage is collected, so it may be of any earlier test.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("rules", ODD_VALUES)
@settings(max_examples=40, deadline=None)
@given(data=st.data())
def test_any_records_get_one_remedy_for_each_held_one(contract_of, rules, data):
    contract = contract_of(f"fields: {{{rules}}}")
    field, parts = contract.fields[0], []
    runs = st.tuples(st.lists(st.none() | ODD_VALUES[rules], max_size=5), st.integers(1, 12), st.sampled_from("hhtt-"))
    for partition in data.draw(st.lists(st.lists(runs, max_size=5), max_size=3)):
        rows = examined(contract, **{field.name: [one for values, times, _ in partition for one in values * times]})
        marks = pl.Series([mark for values, times, mark in partition for _ in values * times], dtype=pl.String)
        parts.append(PartitionEvidence(rows, marks == "h", marks == "t"))

    plan, escaped = sort_held(contract, field, parts), escaped_rows(contract, field, parts)

    for part, remedies, fixed, mask in zip(parts, plan.remedies, plan.fixed, escaped, strict=True):
        assert remedies.is_not_null().to_list() == part.held.to_list()
        assert fixed.is_not_null().to_list() == remedies.eq_missing("fix").to_list()
        assert not (mask & ~part.trusted).any()
        guess = explain(contract, field, part.rows, part.held, part.trusted)
        assert guess is None or guess.sentence("it")
