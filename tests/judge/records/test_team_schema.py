"""The team's own pandera schema, run as well as the contract's rules."""

import sys
from datetime import UTC, datetime
from textwrap import dedent

import pytest
from pandera.config import config_context

from tests.support.judging import array, bench, lint_findings, logical, record

XY = record(x="int", y=["null", "int"])


def write_team(folder, code):
    (folder / "checks.py").write_text("import sys\nimport pandera.polars as pa\nimport polars as pl\n" + dedent(code))


def team_bench(folder, code, fields="x: int"):
    write_team(folder, code)
    return bench(folder, f"pandera: checks:Team\nfields: {{{fields}}}")


def pairs(*numbers):
    return [{"x": x, "y": y} for x, y in numbers]


def test_a_model_checks_columns_that_the_contract_does_not_list(tmp_path):
    gate = team_bench(tmp_path, "class Team(pa.DataFrameModel):\n    y: pl.Int32 = pa.Field(ge=0)")

    outcome = gate.send([None, *gate.encode(XY, pairs((1, 0), (1, -1), (1, None))), b"{}"])

    assert outcome.reasons == [None, None, "rule", "rule", "not_framed"]
    assert outcome.details(2) == ["checks:Team: y fails greater_than_or_equal_to(0)"]
    assert gate.run(record(x="int"), [{"x": 1}]).reasons == ["missing_field"]


def test_a_column_that_is_not_required_may_be_missing_but_not_null(tmp_path):
    gate = team_bench(tmp_path, 'Team = pa.DataFrameSchema({"y": pa.Column(int, pa.Check.ge(0), required=False)})')
    without = gate.encode(record(x="int"), [{"x": 1}])

    outcome = gate.send(without + gate.encode(XY, pairs((1, -1), (1, 1), (1, None))) + without)

    assert outcome.quarantined == [1, 3]


@pytest.mark.parametrize("failure", ["1 // 0", "sys.exit(1)"])
def test_a_check_that_raises_costs_only_its_record(tmp_path, failure):
    gate = team_bench(
        tmp_path,
        f"""
        def fragile(data):
            if 3 in data.lazyframe.collect()["x"]:
                {failure}
            return data.lazyframe.select(pl.col("x") != 5)

        Team = pa.DataFrameSchema({{"x": pa.Column(int, pa.Check(fragile))}})
        """,
    )

    assert gate.run(XY, [{"x": x} for x in range(7)]).quarantined == [3, 5]


@pytest.mark.parametrize("verdict", ['pl.col("x") < pl.col("y")', '(pl.col("x") < pl.col("y")).all()'])
def test_a_check_of_the_whole_frame_stops_the_records_that_fail_it(tmp_path, verdict):
    gate = team_bench(
        tmp_path,
        f"""
        class Team(pa.DataFrameModel):
            y: int

            @pa.dataframe_check
            def ordered(cls, data):
                return data.lazyframe.select({verdict})
        """,
    )

    assert gate.run(XY, pairs((1, 2), (2, 1), (1, 2), (3, 3))).quarantined == [1, 3]


def test_a_check_that_looks_across_records_sees_one_window_at_a_time(tmp_path):
    write_team(tmp_path, 'Team = pa.DataFrameSchema({"x": pa.Column(int, unique=True)})')
    gate = bench(tmp_path, "pandera: checks:Team\nwindow: {size: 2}\nfields: {x: int}")

    assert gate.run(XY, [{"x": x} for x in (1, 2, 2, 1, 3, 3)]).quarantined == [4, 5]


@pytest.mark.parametrize(
    "schema",
    [
        '{"y": pa.Column(int, pa.Check.ge(0))}, strict=True',
        '{"y": pa.Column(int, pa.Check.ge(0)), "x": pa.Column()}, strict=True, ordered=True',
        '{"y": pa.Column(float, pa.Check.ge(0))}, strict="filter", coerce=True',
        '{"^y$": pa.Column(int, pa.Check.ge(0), regex=True)}',
        '{"y": pa.Column(int, pa.Check.ge(0))}, drop_invalid_rows=True',
        '{"y": pa.Column(int, pa.Check.ge(0), drop_invalid_rows=True)}',
    ],
)
def test_no_setting_of_the_schema_stops_good_records_or_forwards_bad_ones(tmp_path, schema):
    gate = team_bench(tmp_path, f"Team = pa.DataFrameSchema({schema})", "x: int, y: int")

    assert gate.run(XY, pairs((1, 1), (1, -1), (1, 1))).quarantined == [1]


def test_turning_pandera_off_for_the_process_does_not_open_the_gate(tmp_path):
    gate = team_bench(tmp_path, 'Team = pa.DataFrameSchema({"x": pa.Column(int, pa.Check.ge(0))})')

    with config_context(validation_enabled=False):
        assert gate.run(XY, [{"x": -1}]).reasons == ["rule"]


@pytest.mark.parametrize(
    ("dtype", "hour"), [("datetime", 12), ('pl.Datetime("ms", "UTC")', 12), ('pl.Datetime("us", "Asia/Dhaka")', 18)]
)
def test_a_timestamp_comes_in_the_zone_that_the_schema_declares(tmp_path, dtype, hour):
    check = f'pa.Check(lambda data: data.lazyframe.select(pl.col("at").dt.hour() == {hour}))'
    code = f'from datetime import datetime\nTeam = pa.DataFrameSchema({{"at": pa.Column({dtype}, {check})}})'
    sent = [{"x": 1, "at": datetime(2026, 7, 1, hour, tzinfo=UTC)} for hour in (12, 13)]

    outcome = team_bench(tmp_path, code).run(record(x="int", at=logical("long", "timestamp-millis")), sent)

    assert outcome.quarantined == [1]


def test_lists_nested_fields_and_awkward_names_can_be_columns(tmp_path):
    code = """
        short = pa.Check(lambda data: data.lazyframe.select(pl.col("self").list.sum() < 5))
        columns = {"self": pa.Column(pl.List(pl.Int64), short), "at.n": pa.Column(pl.Int8, pa.Check.ge(0))}
        Team = pa.DataFrameSchema(columns)
        """
    schema = record(x="int", self=array("int"), at=record("At", n="int"))
    sent = [{"x": 1, "self": items, "at": {"n": n}} for items, n in (([], 0), ([2, 3], 0), ([1], -1), ([1], 300))]

    assert team_bench(tmp_path, code).run(schema, sent).quarantined == [1, 2, 3]


def test_the_schema_sees_defaults(tmp_path):
    code = 'Team = pa.DataFrameSchema({"x": pa.Column(int, pa.Check.ge(0))})'
    gate = team_bench(tmp_path, code, "x: {type: int, min: 0, on_fail: default, default: 0}")

    assert gate.run(XY, [{"x": -1}]).reasons == [None]


def test_two_teams_may_name_their_modules_alike_and_leave_the_import_path_alone(tmp_path):
    before, gates = list(sys.path), []
    for check in ("ge", "le"):
        (tmp_path / check).mkdir()
        code = f'Team = pa.DataFrameSchema({{"x": pa.Column(int, pa.Check.{check}(0))}})'
        gates.append(team_bench(tmp_path / check, code))

    assert [gate.run(XY, [{"x": 1}]).reasons for gate in gates] == [[None], ["rule"]]
    assert sys.path == before


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("", "cannot be loaded: AttributeError"),
        ("sys.exit(3)", "cannot be loaded: SystemExit"),
        ("def broken(", "cannot be loaded: SyntaxError"),
        ("Team = 7", "is not a pandera schema for polars"),
        ('Team = pa.DataFrameSchema({"s": pa.Column(pl.Struct({"a": pl.Int8}))})', "the gate cannot build"),
        ('Team = pa.DataFrameSchema({"x": pa.Column(int)})', "takes x as long, and the contract says double"),
    ],
)
def test_a_schema_that_cannot_be_run_is_a_finding(tmp_path, code, said):
    write_team(tmp_path, code)

    (finding,) = lint_findings(tmp_path, "pandera: checks:Team\nfields: {x: double}")

    assert finding.startswith("bad_pandera")
    assert said in finding
