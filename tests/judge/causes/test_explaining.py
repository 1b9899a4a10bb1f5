"""Which causes are named, and which are not."""

import numpy as np
import polars as pl
import pytest

from gatekeeper.judge.causes.explaining import explain
from tests.support.evidence import between, examined, field_of, tills

FAULT = between(1000, 1300)


def cause(contract, name, values, suspect=FAULT, segment=None):
    rows, suspect = examined(contract, **values), pl.Series(suspect)
    guess = explain(contract, field_of(contract, name), rows, suspect, ~suspect, segment)
    return guess and guess.sentence("it")


def changed(name, change, faulty=FAULT, seed=1):
    values, _ = tills(seed)
    return values | {name: np.where(faulty, change(values[name]), values[name]).tolist()}


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("price", lambda x: x * 100, "it looks like its usual values ×100"),
        ("price", lambda x: x / 100, "it looks like its usual values ÷100"),
        ("price", lambda x: np.round(x / 100, 2), "it looks like its usual values ÷100"),
        ("price", lambda x: np.round((x + np.cos(x * 999) / 201) * 100, 2), "it looks like its usual values ×100"),
        ("weight", lambda x: x * 10, "it looks like its usual values ×10"),
        ("weight", lambda x: x * 12, "it looks like its usual values ×12"),
        ("weight", lambda x: np.round(x * 2.2046).astype(int), "it looks like its usual values ×2.2046"),
        ("weight", lambda x: -x, "it looks as if its sign is flipped (×-1)"),
        ("temp", lambda x: np.round(x * 1.8 + 32, 1), "it looks like Fahrenheit (×1.8 + 32)"),
        ("temp", lambda x: x + 273.15, "it looks like Kelvin (+ 273.15)"),
        ("weight", lambda x: x * 0, "it looks stuck at 0, which may be a default"),
        ("weight", lambda x: x * 0 + 410, "it looks stuck at 410"),
        ("price", np.round, "it may be rounded to fewer digits"),
        ("price", lambda _: None, "it may no longer be filled in"),
        ("price", lambda x: np.where(np.arange(len(x)) % 3, x, None), "it may be lost in some records"),
        ("pay", lambda _: None, "it may no longer be filled in"),
        ("pay", lambda x: np.where(x == "cash", "7", x), "it may have renamed 'cash' to '7'"),
    ],
)
def test_a_fault_is_named(contract, name, change, expected):
    assert cause(contract, name, changed(name, change)) == expected


@pytest.mark.parametrize("factor", [1, 0.7, 1.3, 7, 0.37, 40, 200])
@pytest.mark.parametrize("name", ["price", "weight"])
def test_a_real_change_or_an_unlisted_factor_gets_no_cause(contract, name, factor):
    def change(values):
        return np.round(values * factor, 2).astype(values.dtype)

    assert [cause(contract, name, changed(name, change, seed=seed)) for seed in range(5)] == [None] * 5


def test_euros_in_cents_are_told_from_yen_by_their_segment(contract):
    faulty = FAULT & (tills()[0]["currency"] == "EUR")
    values = changed("price", lambda x: x * 100, faulty)

    assert cause(contract, "price", values, faulty) == "it looks like its usual values ×100"
    assert cause(contract, "price", values, faulty, "currency") == "it looks like its usual values ×100"


def test_three_records_are_enough_where_their_digits_agree(contract):
    faulty = between(1497, 1500)

    assert cause(contract, "weight", changed("weight", lambda x: x * 100, faulty), faulty).endswith("×100")


def test_two_fields_that_changed_places_are_not_taken_for_a_conversion(contract):
    values, _ = tills()
    price, temp = np.where(FAULT, values["temp"], values["price"]), np.where(FAULT, values["price"], values["temp"])

    assert cause(contract, "price", values | {"price": price, "temp": temp}) == "it may be swapped with temp"


def test_a_code_that_takes_records_from_all_others_is_no_rename(contract):
    values = changed("pay", lambda x: np.where(np.arange(len(x)) % 3, x, "voucher"))

    assert cause(contract, "pay", values) is None


def test_a_code_that_left_long_before_a_new_one_came_was_not_renamed(contract):
    pay = tills()[0]["pay"]
    pay = np.where(between(700, 1500) & (pay == "app"), np.where(FAULT, "7", "card"), pay)

    assert cause(contract, "pay", tills()[0] | {"pay": pay}) is None


def test_a_season_that_follows_another_is_no_rename(contract):
    seasons = np.repeat(["winter", "spring", "autumn"], 500).tolist()

    assert cause(contract, "pay", tills()[0] | {"pay": seasons}, between(1000, 1500)) is None


def test_no_value_of_a_sensitive_field_is_quoted(contract_of):
    contract = contract_of("fields: {pin: {type: long, sensitive: true}, pay: {type: string}}")
    values = tills()[0]
    pins = np.where(FAULT, 4711, values["weight"])
    codes = np.where(FAULT & (values["pay"] == "cash"), "4711", values["pay"])

    found = [cause(contract, name, {"pin": pins, "pay": codes}) for name in ("pin", "pay")]

    assert "stuck" in found[0]
    assert found[1] == "it may have 1 unknown code in place of 'cash'"
    assert "4711" not in found[0].replace(",", "")


def test_the_elements_of_a_repeated_field_are_explained(contract_of):
    contract = contract_of("fields: {'sizes[]': {type: long}}")
    weights = changed("weight", lambda x: x * 100)["weight"]
    lists = [[weight] * (row % 3) for row, weight in enumerate(weights)]

    assert cause(contract, "sizes[]", {"sizes[]": lists}) == "it looks like its usual values ×100"


@pytest.mark.parametrize("suspect", [between(0, 0), between(0, 1500)])
def test_there_is_no_cause_without_both_suspect_and_trusted_records(contract, suspect):
    assert cause(contract, "price", changed("price", lambda x: x * 100), suspect) is None
