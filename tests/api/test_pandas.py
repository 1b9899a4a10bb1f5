"""The API on pandas frames."""

from decimal import Decimal
from uuid import UUID

import pandas as pd
import pytest

import gatekeeper
from tests.support.judging import write_contract


def test_a_pandas_frame_comes_back_as_pandas_with_its_index(tmp_path):
    rules = """
        fields:
          id: {type: long, unique: true}
          age: {type: int, nullable: true, max: 120}
          city: {type: string, values: [a, b]}
          tip: {type: int, min: 0, on_fail: default, default: 0}
          at: {type: timestamp, min: 2026-01-01T00:00:00Z}
    """
    times = pd.to_datetime(["2026-01-01 06:00"] * 2 + ["2026-01-01 05:00", None]).tz_localize("Asia/Kolkata")
    columns = {"age": [None, 130, 3, 4], "city": pd.Categorical(list("abab")), "tip": [-1, 1, 1, 1], "at": times}
    frame = pd.DataFrame(columns, index=pd.Index([10, 11, 12, 13], name="id"))

    checked = gatekeeper.check(write_contract(tmp_path, rules), frame)

    assert checked.validated["tip"].to_dict() == {10: 0}
    assert checked.validated.dtypes.equals(frame.dtypes)
    assert checked.quarantined["gatekeeper_reason"].to_dict() == {
        11: "out_of_range",
        12: "out_of_range",
        13: "null_value",
    }
    assert frame["tip"][10] == -1


def test_one_odd_object_in_a_column_costs_one_row(tmp_path):
    frame = pd.DataFrame({"x": [1, "two", None], "home": [{"floor": 1}, {"floor": 1}, {"floor": 1}]})

    checked = gatekeeper.check(write_contract(tmp_path, "fields: {x: int, home.floor: int}"), frame)

    assert checked.quarantined["gatekeeper_reason"].to_dict() == {1: "wrong_type", 2: "null_value"}


def test_nullable_types_and_objects_are_read(tmp_path):
    rules = "fields: {n: {type: long, nullable: true}, on: boolean, price: decimal, id: uuid}"
    columns = {"n": pd.array([2**60, None]), "on": pd.array([True, False]), "price": Decimal("1.5"), "id": UUID(int=1)}

    gatekeeper.assert_compliant(write_contract(tmp_path, rules), pd.DataFrame(columns))


def test_assert_parity_takes_pandas_frames():
    frame = pd.DataFrame({"id": ["a", "b"], "pay": [1.5, None]})

    gatekeeper.assert_parity(frame, [{"id": "b", "pay": None}, {"id": "a", "pay": 1.5}], key="id")
    with pytest.raises(AssertionError, match="serving is 12× training"):
        gatekeeper.assert_parity(frame.set_index("id"), frame.assign(pay=frame["pay"] * 12), key="id")


NEW_YEAR = "2026-01-01T00:00:00Z"
TIME = f"type: timestamp, min: {NEW_YEAR}, default: {NEW_YEAR}"


@pytest.mark.parametrize(
    ("field", "given", "expected", "dtype"),
    [
        ("type: long, nullable: true, min: 0, default: 0", [2**60 + 1, None, -1], [2**60 + 1, None, 0], "Int64"),
        ("type: float, min: 0, default: 0", [1.5, -1], [1.5, 0], "float32"),
        ("type: string, values: [a, z], default: z", ["a", "z", "b"], ["a", "z", "z"], "string"),
        (TIME, ["2026-02-01", None], ["2026-02-01", "2026-01-01"], "datetime64[ns]"),
        (TIME, ["2026-02-01", None], ["2026-02-01", "2026-01-01 05:30"], "datetime64[us, Asia/Kolkata]"),
        (f"{TIME}, epoch: seconds", [1_770_000_000, 5], [1_770_000_000, 1_767_225_600], "int64"),
    ],
)
def test_a_column_that_takes_a_default_keeps_its_type(tmp_path, field, given, expected, dtype):
    contract = write_contract(tmp_path, f"fields: {{x: {{{field}, on_fail: default}}}}")

    checked = gatekeeper.check(contract, pd.DataFrame({"x": pd.Series(given, dtype=dtype)}))

    pd.testing.assert_series_equal(checked.validated["x"], pd.Series(expected, dtype=dtype, name="x"))


def test_a_column_is_widened_for_a_default_that_it_cannot_hold(tmp_path):
    rules = """
        fields:
          city: {type: string, values: [a, z], on_fail: default, default: z}
          tip: {type: double, min: 0, on_fail: default, default: 0.5}
    """
    frame = pd.DataFrame({"city": pd.Categorical(["a", "b"]), "tip": [1, -1]})

    validated = gatekeeper.check(write_contract(tmp_path, rules), frame).validated

    assert validated.to_dict("list") == {"city": ["a", "z"], "tip": [1, 0.5]}
    assert [*map(str, validated.dtypes)] == ["category", "float64"]


def test_rows_without_any_column_are_quarantined_and_not_lost(tmp_path):
    checked = gatekeeper.check(write_contract(tmp_path, "fields: {x: int}"), pd.DataFrame(index=[7, 8]))

    assert checked.quarantined["gatekeeper_reason"].to_dict() == {7: "missing_field", 8: "missing_field"}
