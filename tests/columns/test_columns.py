"""What every format relies on when it hands its records to the judge."""

from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest

from gatekeeper.columns.columns import (
    TOO_LONG,
    TOO_MANY_VALUES,
    Columns,
    ColumnsBuilder,
    ColumnSpec,
    Expectation,
    FieldType,
    fit_decimal,
    in_utc,
)
from gatekeeper.columns.layout import layout_faults

FARE = ColumnSpec("fare", ("fare",), FieldType.LONG)
CITY = ColumnSpec("to.city", ("to", "city"), FieldType.STRING)
EXPECTED = Expectation((FARE, CITY), report_unknown_fields=True, exact_order=True)


def interleaved():
    """Two writers with a field each, and at row 3 a record that could not be read."""
    builder = ColumnsBuilder(5, EXPECTED)
    builder.add([1, 4], pl.DataFrame({CITY.name: ["Tura", "Jowai"], CITY.applies: True}))
    builder.add([0, 2], pl.DataFrame({FARE.name: [10, None], FARE.applies: True}))
    builder.faults[3].append(TOO_LONG)
    builder.faults[0].append(TOO_MANY_VALUES)
    return builder.columns()


def test_the_rows_of_several_writers_return_to_their_order_and_a_null_is_told_from_an_absence():
    columns = interleaved()

    assert dict(columns.frame.schema) == EXPECTED.frame_schema
    assert columns.frame.select(FARE.name, FARE.applies, CITY.name, CITY.applies).rows() == [
        (10, True, None, False),
        (None, False, "Tura", True),
        (None, True, None, False),
        (None, False, None, False),
        (None, False, "Jowai", True),
    ]


@pytest.mark.parametrize("cut", range(6))
def test_faults_stay_with_their_records_through_a_cut_and_a_join(cut):
    whole = interleaved()

    again = Columns.joined([whole.slice(0, cut), whole.slice(cut, 5)])

    assert again.frame.equals(whole.frame)
    assert again.faults == {0: [TOO_MANY_VALUES], 3: [TOO_LONG]}


@pytest.mark.parametrize(
    ("written", "found"),
    [
        ("fare to to.city", []),
        ("fare fare.paise to to.city", []),
        ("fare to to.city to.street", [("unknown_field", "to.street")]),
        ("to to.city fare", [("field_order", "to")]),
    ],
)
def test_a_writers_fields_are_held_to_the_listed_ones(written, found):
    paths = [tuple(path.split(".")) for path in written.split()]

    assert [(each.reason, each.field) for each in layout_faults(paths, EXPECTED.columns, EXPECTED)] == found


def test_an_hour_that_the_clocks_repeat_is_its_first_and_one_that_they_skip_is_kept():
    local = pl.Series([datetime(2026, 10, 25, 2, 30), datetime(2026, 3, 29, 2, 30)])

    assert in_utc(local, "Europe/Berlin").to_list() == [
        datetime(2026, 10, 25, 0, 30, tzinfo=UTC),
        datetime(2026, 3, 29, 1, 30, tzinfo=UTC),
    ]


@pytest.mark.parametrize(
    ("text", "fitted"), [("0.125", "0.12"), ("9" * 36, "9" * 36), ("9" * 36 + ".999", None), ("NaN", None)]
)
def test_a_decimal_is_rounded_to_its_column_or_does_not_fit(text, fitted):
    assert fit_decimal(Decimal(text), 2) == (fitted and Decimal(fitted))
