"""Users' polars frames, and Parquet files."""

import io
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import UnusableInput
from gatekeeper.files.frames import frame_columns
from tests.support.judging import write_contract

INSTANT = datetime(2026, 1, 31, 13, 45, tzinfo=UTC)
ID = uuid.UUID(int=7)


def parquet(frame):
    stream = io.BytesIO()
    frame.write_parquet(stream)
    return stream.getvalue()


@pytest.fixture
def conformed(tmp_path):
    def conform_to(fields, frame):
        return frame_columns(frame, load_contract(write_contract(tmp_path, f"fields: {{{fields}}}")).expectation)

    return conform_to


@pytest.mark.parametrize(
    ("field", "value", "dtype", "expected"),
    [
        ("int", 3, pl.UInt8, 3),
        ("int", 3, pl.Int64, 3),
        ("int", 3.0, pl.Float32, 3),
        ("int", float("nan"), pl.Float64, None),
        ("long", Decimal("3.00"), pl.Decimal(5, 2), 3),
        ("double", 0.1, pl.Float32, 0.1),
        ("double", 3, pl.Int16, 3.0),
        ("decimal", 0.1, pl.Float64, Decimal("0.1")),
        ("string", "a", pl.Categorical, "a"),
        ("string", "a", pl.Enum(["a"]), "a"),
        ("string", None, pl.Null, None),
        ("uuid", ID.bytes, pl.Binary, str(ID)),
        ("date", datetime(2026, 1, 31), pl.Datetime("ns"), date(2026, 1, 31)),
        ("timestamp", INSTANT, pl.Datetime("ms", "Asia/Tokyo"), INSTANT),
        ("timestamp", "2026-01-31T13:45:00Z", pl.String, INSTANT),
        ("timestamp, timezone: Asia/Kolkata", datetime(2026, 1, 31, 19, 15), pl.Datetime("ns"), INSTANT),
        ("timestamp, epoch: millis", 1769867100000, pl.Int64, INSTANT),
        ("array", [1, 2], pl.Array(pl.Int8, 2), [True, True]),
        ("map", {"a": 1}, pl.Map(pl.String, pl.Int8), [True]),
    ],
)
def test_a_column_is_taken_by_its_values_in_a_frame_and_in_parquet(conformed, read, field, value, dtype, expected):
    frame, fields = pl.Series("x", [value, None], dtype).to_frame(), f"x: {{type: {field}}}"
    for columns in (conformed(fields, frame), read(fields, parquet(frame)).columns):
        assert (columns.frame["x"].to_list(), columns.faults) == ([expected, None], {})


@pytest.mark.parametrize(("field", "value", "dtype"), [("int", 2**31, pl.Int64), ("long", 2**63, pl.UInt64)])
def test_a_number_too_large_for_the_field_fails_alone(conformed, field, value, dtype):
    assert list(conformed(f"x: {{type: {field}}}", pl.Series("x", [1, value], dtype).to_frame()).faults) == [1]


def test_a_column_of_the_wrong_type_fails_every_row_as_a_writers_schema_would(read):
    detail = "wrong_type: x is written as String, and the contract says double"
    assert read("x: {type: double}", parquet(pl.DataFrame({"x": ["1", None]}))).faults == {0: [detail], 1: [detail]}


def test_structs_and_dotted_names_give_the_same_columns(conformed):
    fields = "at: {type: record, nullable: true}, at.lat: {type: double}, at.z: {type: int, optional: true}"
    nested = conformed(fields, pl.DataFrame({"at": [{"lat": 1.5}, None]}))
    flat = conformed(fields, pl.DataFrame({"at.lat": [1.5, None]}))
    assert nested.frame.equals(flat.frame)
    assert nested.faults == flat.faults == {}


def test_a_renamed_field_inside_a_list_is_missing(read):
    found = read('"stops[].lat": {type: double}', parquet(pl.DataFrame({"stops": [[{"latitude": 1.0}]]})))
    assert found.faults == {
        0: ["missing_field: stops[].lat is not in the file; it may have been renamed to stops[].latitude"]
    }


def test_a_parquet_file_that_is_cut_short_is_refused(read):
    with pytest.raises(UnusableInput, match="cannot be read as Parquet"):
        read("x: {type: int}", parquet(pl.DataFrame({"x": [1]}))[:-20])
