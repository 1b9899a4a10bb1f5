"""`gatekeeper.check` and the assertions, on polars frames and on records."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import polars as pl
import pytest

import gatekeeper
from tests.support.examples import NESTED, run
from tests.support.judging import write_contract

PEOPLE = """
fields:
  id: {type: long, unique: true}
  age: {type: int, min: 0, max: 120}
  home.floor: {type: int, min: 0, on_fail: default, default: 0}
"""
ROWS = [
    {"id": 1, "age": 30, "home": {"floor": -1}},
    {"id": 2, "age": 130, "home": {"floor": -1}},
    {"id": 1, "age": 31, "home": {"floor": 2}},
]


@pytest.mark.parametrize("table", [list, iter, pl.DataFrame, pl.LazyFrame])
def test_rows_are_split_by_verdict_with_defaults_put_in_and_reasons_added(tmp_path, table):
    checked = gatekeeper.check(write_contract(tmp_path, PEOPLE), table(ROWS))

    as_rows = (lambda part: part) if table in (list, iter) else pl.DataFrame.to_dicts
    assert as_rows(checked.validated) == [{"id": 1, "age": 30, "home": {"floor": 0}}]
    assert as_rows(checked.quarantined)[0] == ROWS[1] | {
        "gatekeeper_reason": "out_of_range",
        "gatekeeper_field": "age",
        "gatekeeper_rule": None,
        "gatekeeper_detail": "age is 130, expected 0 to 120",
    }
    assert (checked.ok, bool(checked), checked.reasons) == (False, False, {"out_of_range": 1, "duplicate": 1})
    assert ROWS[0]["home"] == {"floor": -1}


def test_a_frame_gets_the_verdicts_that_its_file_does(tmp_path, capsys):
    (tmp_path / "c.yaml").write_text(NESTED)
    run(capsys, "fixtures", tmp_path / "c.yaml", "--invalid", "-o", tmp_path / "d.parquet")

    checked = gatekeeper.check(tmp_path / "c.yaml", pl.read_parquet(tmp_path / "d.parquet"))

    from_file = run(capsys, "check", tmp_path / "c.yaml", tmp_path / "d.parquet")[1]
    assert str(checked).split("\n\n")[1] == from_file.split("\n\n")[1]


def test_records_may_hold_pythons_own_types_and_one_odd_value_costs_one_record(tmp_path):
    @dataclass
    class Payment:
        id: object
        at: object
        amount: object
        digest: object

    rules = "fields: {id: uuid, at: timestamp, amount: decimal, digest: {type: bytes, max_length: 2}}"
    good = Payment(UUID(int=1), datetime(2026, 1, 1, tzinfo=UTC), Decimal("1.10"), b"\xff\xfe")
    odd = [vars(good) | {"amount": "lots"}, vars(good) | {"digest": b"\xff" * 3}, {"id": good.id}, None]

    checked = gatekeeper.check(write_contract(tmp_path, rules), [good, *odd])

    assert checked.validated == [good]
    assert [row["gatekeeper_reason"] for row in checked.quarantined] == ["wrong_type", "length", *["missing_field"] * 2]


@pytest.mark.parametrize(
    ("field", "values", "expected"),
    [
        ("type: double, min: 0, default: 0.5", pl.Series([-1, 3]), [0.5, 3]),
        ("type: string, values: [a, b], default: b", pl.Series(["z", "a"], dtype=pl.Enum(["a", "z"])), ["b", "a"]),
        ("type: int, min: 0, nullable: true, default: null", pl.Series([-1, 3]), [None, 3]),
        ("type: int, default: 7", pl.Series([None, None]), [7, 7]),
        (
            "type: timestamp, epoch: seconds, default: 1700000000",
            pl.Series([None, 1600000000]),
            [17 * 10**8, 16 * 10**8],
        ),
    ],
)
def test_a_default_goes_in_even_where_the_columns_type_cannot_hold_it(tmp_path, field, values, expected):
    contract = write_contract(tmp_path, f"fields: {{x: {{{field}, on_fail: default}}}}")

    assert gatekeeper.check(contract, values.to_frame("x")).validated["x"].to_list() == expected


def test_window_rules_apply_unless_they_are_turned_off(tmp_path):
    contract = write_contract(tmp_path, "window: {size: 20}\nfields: {x: {type: int, varies: true}}")
    frame = pl.DataFrame({"x": [1] * 20})

    assert gatekeeper.check(contract, frame).reasons == {"stuck": 20}
    assert gatekeeper.check(contract, frame, windows=False).ok


def test_rows_from_a_halt_on_are_unjudged(tmp_path):
    contract = write_contract(tmp_path, "fields: {x: {type: int, max: 5, on_fail: halt}}")

    checked = gatekeeper.check(contract, [{"x": 1}, {"x": 9}, {"x": 2}])

    assert (checked.ok, checked.validated, checked.unjudged) == (False, [{"x": 1}], [{"x": 9}, {"x": 2}])


@pytest.mark.parametrize("data", ["people.csv", {"id": 1}, 7])
def test_what_is_no_table_is_a_type_error(tmp_path, data):
    with pytest.raises(TypeError, match="expected a polars or pandas DataFrame, or a list of records"):
        gatekeeper.check(write_contract(tmp_path, PEOPLE), data)


def test_assert_compliant_fails_with_the_report(tmp_path):
    contract = gatekeeper.load(write_contract(tmp_path, PEOPLE))

    gatekeeper.assert_compliant(contract, ROWS[2:])
    with pytest.raises(AssertionError, match=r"out_of_range age: 1 record\n    row 1: age is 130, expected 0 to 120"):
        gatekeeper.assert_compliant(contract, ROWS)


@pytest.mark.parametrize("empty", [[], pl.DataFrame(), pl.DataFrame(ROWS).clear()])
def test_assert_compliant_fails_on_no_rows(tmp_path, empty):
    with pytest.raises(AssertionError, match="no rows"):
        gatekeeper.assert_compliant(write_contract(tmp_path, PEOPLE), empty)


def test_assert_parity_takes_frames_records_and_files(tmp_path):
    rows = [{"id": 1, "pay": 10.0, "stops": [{"km": [1, 2]}]}, {"id": 2, "pay": 20.0, "stops": [{"km": [3]}]}]
    frame = pl.DataFrame(rows)
    frame.write_ndjson(tmp_path / "served.jsonl")

    gatekeeper.assert_parity(frame, rows[::-1], key="id")
    gatekeeper.assert_parity(frame.lazy(), tmp_path / "served.jsonl", key=["id"])
    with pytest.raises(AssertionError, match="pay: serving is 12× training"):
        gatekeeper.assert_parity(frame, frame.with_columns(pl.col("pay") * 12), key="id")


def test_assert_parity_shows_no_sensitive_value_of_a_frame(tmp_path):
    contract = write_contract(tmp_path, "fields: {user: {type: record, sensitive: true}, user.pay: long}")
    sides = ([{"id": 1, "user": {"pay": pay, "name": name}}] for pay, name in ((555, "Abc"), (777, "Xyz")))

    with pytest.raises(AssertionError) as failure:
        gatekeeper.assert_parity(*sides, key="id", contract=contract)

    assert "2 differ" in str(failure.value)
    assert not any(value in str(failure.value) for value in ("555", "777", "Abc", "Xyz"))


def test_assert_parity_reads_the_same_text_alike_in_a_file_and_a_frame(tmp_path):
    frame = pl.DataFrame({"id": ["ABCDEF00-0000-4000-8000-000000000000"], "day": ["2026-01-31"]})
    frame.write_csv(tmp_path / "served.csv")

    gatekeeper.assert_parity(frame, tmp_path / "served.csv", key="id")
