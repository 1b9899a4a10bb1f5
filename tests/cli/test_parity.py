"""`gatekeeper parity`, by its whole output."""

import json
from datetime import UTC, datetime
from pathlib import Path
from textwrap import dedent

import polars as pl
import pytest

from tests.support.examples import run
from tests.support.judging import HEAD


@pytest.fixture
def parity(tmp_path, monkeypatch, capsys):
    """Each side is a CSV file's text, or a frame to save as Parquet."""
    monkeypatch.chdir(tmp_path)

    def compare(training, serving, *flags):
        for name, side in (("train", training), ("serve", serving)):
            Path(name).write_text(side) if isinstance(side, str) else side.write_parquet(name)
        return run(capsys, "parity", "train", "serve", "--key", "id", *flags)

    return compare


def column(values):
    return "id,x\n" + "".join(f"{row},{value}\n" for row, value in enumerate(values))


def test_rows_are_matched_by_key_and_a_ratio_is_named(parity):
    assert parity("id,income,age\n1,100,30\n2,250.5,41\n3,0,52\n", "id,age,income\n3,52,0\n1,30,1200\n2,41,3006\n") == (
        1,
        dedent("""\
            serve against train: 3 rows matched, 2 fields compared, 1 differs

            Differences
              income: serving is 12× training (2 of 3 rows)
                id 1: training 100, serving 1200
        """),
    )


def test_a_csv_file_agrees_with_parquet_of_narrower_types(parity):
    frame = pl.DataFrame(
        {"id": [1, 2], "x": [0.1234567891, None], "at": [datetime(2026, 1, 1, tzinfo=UTC)] * 2, "on": [True, False]},
        schema_overrides={"x": pl.Float32, "id": pl.UInt8},
    )
    text = "id;x;at;on\n1;0,1234567891;2026-01-01T01:00:00+01:00;1\n2;;2026-01-01 00:00:00;0\n"

    assert parity(frame, text) == (
        0,
        "serve against train: 2 rows matched, 3 fields compared, all agree\n\n"
        "Notes\n  Numbers were read with a decimal comma (--decimal).\n",
    )


@pytest.mark.parametrize(
    ("training", "serving", "cause"),
    [
        ([12, 24, 60], [1, 2, 5], "serving is 1/12 of training"),
        ([10.5, 20.5, 40.5], [-10.5, -20.5, -40.5], "serving is -1× training"),
        ([1000, 1001, 1002], [1001, 1002, 1003], "serving is training + 1"),
        ([0, 10, 25, 100], [32, 50, 77, 212], "serving is 1.8× training + 32"),
        ([10, 20, 30, 40], [118, 243, 360, 490], "serving is about 12.1× training"),
        ([1.234, 2.345, 3.456], [1.2, 2.3, 3.5], "serving is rounded to 1 decimal place"),
        ([1.7, 2.8, 3.9], [1, 2, 3], "serving is rounded down to whole numbers"),
        ([5, 6, 7], [0, 0, 0], "serving is always 0 there"),
        ([5, 6, 7], ["", "", ""], "serving is null where training has a value"),
        ([5.5, 6.5], ["NaN", "inf"], "one side is NaN or infinite"),
        ([1, 2, 3, 4], [9, 1, 7, 2], "the values differ by 3 at the median, with no one ratio"),
        (["Oslo", "Rome"], ["oslo", "ROME"], "they differ only in case or in the spaces around them"),
        (["2026-01-01T00:00:00Z"], ["2026-01-01T05:30:00Z"], "serving is 5h 30m after training"),
        ([2**53], [2**53 + 1], "the values differ"),
    ],
)
def test_the_simplest_relation_is_given_as_the_cause(parity, training, serving, cause):
    code, output = parity(column(training), column(serving), "--format", "json")

    assert (code, [one["cause"] for one in json.loads(output)["differences"]]) == (1, [cause])


@pytest.mark.parametrize(
    ("flags", "code"),
    [((), 1), (("--tolerance", 0.01), 0), (("--tolerance", 0.001), 1), (("--abs-tolerance", 1), 0)],
)
def test_tolerances_decide_what_agrees(parity, flags, code):
    assert parity(column([100]), column([101]), *flags)[0] == code


def test_what_only_one_side_has_fails_until_it_is_allowed(parity):
    sides = "id,x,label\n1,1,a\n2,2,b\n", "id,x\n1,1\n"

    assert parity(*sides) == (
        1,
        dedent("""\
            serve against train: 1 row matched, 1 field compared, all agree

            On one side only
              training has 1 more field: label
              training has 1 more key, first id 2
              hint: --ignore leaves out a field that is no feature, such as a label
              hint: --partial compares only the keys that both sides have
        """),
    )
    assert parity(*sides, "--ignore", "label", "--partial")[0] == 0


def test_no_shared_key_is_never_agreement(parity):
    assert parity("id,x\n1,1\n", "id,x\n2,1\n", "--partial")[0] == 1


def test_a_row_that_cannot_be_read_is_reported_and_the_rest_compared(parity):
    code, output = parity(column([1, 2]), column([1, "two"]), "--partial")

    assert code == 1
    assert "1 row matched" in output
    assert "serving has 1 row that cannot be read, first row 1: x is 'two', expected a whole number" in output


def test_nested_fields_and_lists_are_compared_value_by_value(parity):
    training = pl.DataFrame({"id": [1, 2], "user": [{"age": 3}, {"age": 4}], "v": [[1.0, 2.0], []], "w": [[1], [2]]})
    serving = (
        '{"id": 1, "user": {"age": 3}, "v": [2, 4], "w": [1]}\n{"id": 2, "user": {"age": 4}, "v": [], "w": [2, 2]}'
    )

    assert parity(training, serving)[1] == dedent("""\
        serve against train: 2 rows matched, 3 fields compared, 2 differ

        Differences
          v[]: serving is 2× training (1 of 2 rows)
            id 1: training 1, serving 2
          w[]: the lists differ in length (1 of 2 rows)
            id 2: training 1 value, serving 2 values
    """)


def test_a_contract_hides_sensitive_values_and_reads_sentinels_as_null(parity):
    fields = (
        "{id: {type: string, sensitive: true}, pay: {type: long, sensitive: true}, n: {type: int, sentinels: [-1]}}"
    )
    Path("contract.yaml").write_text(f"{HEAD}fields: {fields}")

    _, output = parity("id,pay,n\n0777,555,-1\n", "id,pay,n\n0777,6660,\n", "--contract", "contract.yaml")

    assert output.partition("\n\n")[2] == (
        "Differences\n  pay: serving is 12× training (1 of 1 row)\n"
        "    id a sensitive value: training a sensitive value, serving a sensitive value\n"
    )


@pytest.mark.parametrize(
    ("serving", "flags", "message"),
    [
        ("ids,x\n1,1\n", (), "serve has no field id to use as a key\n  hint: did you mean ids?\n"),
        (
            "id,x\n1,1\n1,2\n",
            (),
            "serve has more than one row for id 1\n"
            "  hint: add a further key, such as the time at which the features hold\n",
        ),
        ("id,x\n1,1\n", ("--ignore", "y"), "neither side has a field y to ignore\n  hint: its fields are id, x\n"),
        (
            "id,x\n1,1\n",
            ("--tolerance", "nan"),
            "a tolerance must be a finite number, 0 or more\n  hint: for one per cent, give 0.01\n",
        ),
    ],
)
def test_a_comparison_that_cannot_be_made_exits_2(parity, serving, flags, message):
    assert parity("id,x\n1,1\n", serving, *flags) == (2, message)


@pytest.mark.parametrize("serving", ["ID,Pay Day\n1,2026-01-31\n", '{"id": "1", "pay_day": "2026-01-31"}'])
def test_a_header_in_another_case_and_a_key_in_quotes_still_match(parity, serving):
    assert parity("id,pay_day\n1,2026-01-31\n", serving)[0] == 0
