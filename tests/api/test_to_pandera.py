"""`gatekeeper.to_pandera` and the rest of the Python interface."""

import subprocess
import sys
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandera.errors import SchemaError, SchemaErrors, SchemaWarning
from pandera.polars import DataFrameSchema

import gatekeeper
from tests.support.judging import Bench, record, write_contract


def failures(schema, frame, **options):
    try:
        schema.validate(frame, lazy=True, **options)
    except SchemaErrors as errors:
        return errors.failure_cases.sort("index")
    return pl.DataFrame(schema=["index", "failure_case"])


@pytest.fixture
def schema_of(tmp_path):
    return lambda text, **options: gatekeeper.to_pandera(write_contract(tmp_path, text), **options)


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, gatekeeper; sys.exit(bool({'polars', 'pandera', 'pydantic'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_load_gives_a_contract_or_all_its_mistakes(tmp_path):
    contract = gatekeeper.load(str(write_contract(tmp_path, "fields: {n: {type: int}}")))
    assert isinstance(contract, gatekeeper.Contract)
    assert isinstance(gatekeeper.to_pandera(contract), DataFrameSchema)
    with pytest.raises(gatekeeper.ContractError, match="bad_bounds"):
        gatekeeper.load(write_contract(tmp_path, "fields: {n: {type: int, min: 2, max: 1}}"))


def test_a_good_frame_comes_back_as_it_was(schema_of):
    schema = schema_of("fields: {n: {type: long}, x: {type: double, max: 0.1}, at.time: {type: timestamp}}")
    frame = pl.DataFrame({"n": [1], "x": [0.1], "at": [{"time": datetime(2026, 1, 1)}], "extra": ["a"]})
    frame = frame.cast({"n": pl.Int32, "x": pl.Float32})
    assert schema.validate(frame).equals(frame)
    assert schema.validate(frame.clear()).is_empty()


def test_each_failure_has_its_row_its_column_and_the_gates_words(schema_of):
    schema = schema_of("fields: {id: {type: int, unique: true}, x: {type: double, min: 0, nullable: true}}")
    frame = pl.DataFrame({"id": [1, 2, 3, 1], "x": [None, -1, float("nan"), 0]}, strict=False)
    assert failures(schema, frame).select("index", "column", "check", "failure_case").rows() == [
        (1, "x", "out_of_range(x)", "x is -1, expected at least 0"),
        (2, "x", "not_finite(x)", "x is nan, expected a finite number"),
        (3, "id", "duplicate(id)", "the same id came at row 0"),
    ]
    assert failures(schema, frame, head=2)["check"].to_list() == ["out_of_range(x)"]


def test_a_missing_or_mistyped_column_fails_every_row(schema_of):
    schema = schema_of("fields: {n: {type: int}}")
    for frame in (pl.DataFrame({"m": [1, 2]}), pl.DataFrame({"n": ["1", "2"]})):
        assert failures(schema, frame)["index"].to_list() == [0, 1]


def test_a_lazy_frame_has_its_values_checked(schema_of):
    schema = schema_of("fields: {n: {type: int, max: 1}}")
    assert isinstance(schema.validate(pl.LazyFrame({"n": [1]})), pl.LazyFrame)
    with pytest.raises(SchemaError, match="n is 2"):
        schema(pl.LazyFrame({"n": [2]}))


@pytest.mark.parametrize("action", ["warn", "default, default: 0"])
def test_a_rule_that_lets_the_record_through_only_warns(schema_of, action):
    with pytest.warns(SchemaWarning, match="n is 2"):
        schema_of(f"fields: {{n: {{type: int, max: 1, on_fail: {action}}}}}").validate(pl.DataFrame({"n": [2]}))


def test_no_error_shows_a_sensitive_value(schema_of):
    schema = schema_of("fields: {phone: {type: string, sensitive: true}}\nrules: [{name: r, sql: length(phone) > 9}]")
    with pytest.raises(SchemaErrors) as caught:
        schema.validate(pl.DataFrame({"phone": ["secret"]}), lazy=True)
    assert "secret" not in f"{caught.value} {caught.value.failure_cases.rows()}"


def test_a_horizon_in_time_is_left_out_where_nothing_tells_the_time(schema_of):
    assert failures(schema_of("fields: {n: {type: int, unique: {within: 1m}}}"), pl.DataFrame({"n": [1, 1]})).is_empty()


TEAM = "import pandera.polars as pa\nRides = pa.DataFrameSchema({'n': pa.Column(int, pa.Check.ne(3), nullable=True)})"
CONTRACT = """
pandera: team:Rides
fields:
  id: {type: long, unique: {within: 4}}
  n: {type: int, min: 0, nullable: true, sentinels: [-1]}
  x: {type: float, max: 0.1, on_fail: default, default: 0}
  code: {type: string, pattern: '^a', max_length: 2}
  at.lat: {type: double, min: -90}
  "tags[]": {type: string, values: [a, b]}
  hint: {type: int, max: 0, on_fail: warn}
rules:
  - {name: small, sql: "n + id < 9"}
"""
WRITER = record(
    id="long",
    n=["null", "int"],
    x="float",
    code=["null", "string"],
    at=["null", record("At", lat="double")],
    tags={"type": "array", "items": "string"},
    hint="int",
)
DTYPES = {
    "id": pl.UInt8,
    "n": pl.Int32,
    "x": pl.Float32,
    "code": pl.Categorical,
    "at": pl.Struct({"lat": pl.Float64}),
    "tags": pl.List(pl.String),
    "hint": pl.Int64,
}
ROW = st.fixed_dictionaries(
    {
        "id": st.integers(0, 5),
        "n": st.sampled_from([0, 1, None, -1, -2, 3, 6]),
        "x": st.sampled_from([0.0, 0.1, 0.2, float("nan")]),
        "code": st.sampled_from(["a", "ab", "aé", "abc", "b", None]),
        "at": st.sampled_from([None, {"lat": 0.0}, {"lat": -90.0}, {"lat": -91.0}, {"lat": float("inf")}]),
        "tags": st.sampled_from([[], ["a"], ["a", "b"], ["a", "c"]]),
        "hint": st.integers(0, 1),
    }
)


@pytest.fixture(scope="module")
def contract_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    (folder / "team.py").write_text(TEAM)
    return write_contract(folder, CONTRACT)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pandera.errors.SchemaWarning")
@settings(deadline=None, max_examples=60)
@given(st.lists(ROW, min_size=1, max_size=12))
def test_it_fails_the_rows_that_the_gate_quarantines(contract_path, rows):
    gate = Bench(contract_path)
    found = failures(gatekeeper.to_pandera(gate.contract), pl.DataFrame(rows, DTYPES))
    assert sorted(set(found["index"])) == gate.run(WRITER, rows).quarantined
