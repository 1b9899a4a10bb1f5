"""The window rules that a contract states go by the values themselves, not by the floats that drift makes of them."""

import math
from decimal import Decimal

import pytest

from tests.support.judging import bench, logical, record


def reasons(folder, field, written_as, values):
    gate = bench(folder, f"window: {{size: {len(values)}}}\nfields:\n  x: {field}\n")
    return gate.run(record(x=written_as), [{"x": value} for value in values]).reasons


@pytest.mark.parametrize(
    ("kind", "written_as", "values"),
    [
        ("decimal", logical("bytes", "decimal", precision=22, scale=0), [Decimal(10**19 + n) for n in range(4)]),
        ("double", "double", [1e101, 1e102, 1e103, 1e104]),
    ],
)
def test_large_values_that_differ_are_not_stuck(tmp_path, kind, written_as, values):
    assert reasons(tmp_path, f"{{type: {kind}, varies: true}}", written_as, values) == [None] * 4


def test_a_value_that_is_not_finite_differs_from_the_others(tmp_path):
    found = reasons(tmp_path, "{type: double, varies: true}", "double", [math.nan, 5.0, 5.0, 5.0])

    assert found == ["not_finite", None, None, None]


def test_a_value_that_is_not_finite_counts_as_not_null(tmp_path):
    field = "{type: double, nullable: true, max_null_share: 0.3}"

    assert reasons(tmp_path, field, ["null", "double"], [None, math.nan, 1.0, 2.0]) == [None, "not_finite", None, None]
