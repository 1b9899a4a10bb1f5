"""The API on pandas frames. Gatekeeper does not depend on pandas, so these run only where it is installed."""

from decimal import Decimal
from uuid import UUID

import pytest

import gatekeeper
from tests.support.judging import write_contract

pd = pytest.importorskip("pandas")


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
