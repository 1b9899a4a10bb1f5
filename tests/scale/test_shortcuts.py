"""The quick ways give the answers of the slow ways that they stand in for."""

import math
from datetime import UTC
from itertools import product
from random import Random

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.columns.columns import ColumnSpec, Expectation, FieldType
from gatekeeper.files.frames import frame_columns
from gatekeeper.files.inference import IN_CSV, TextTypes
from gatekeeper.formats.avro.schema import Scalar
from gatekeeper.formats.avro.values import is_plainly_exact, reads_back, to_raw
from gatekeeper.judge.conversions import LEFT_OF_GAP, gap
from gatekeeper.judge.drift.checks.grids import SPACINGS
from gatekeeper.judge.drift.diagnosis import SwapFinder
from tests.support.judging import examples

SHORT_FLOATS = st.builds("{}e{}".format, st.integers(-999_999, 999_999), st.integers(-40, 30)).map(float)
MOMENTS = st.datetimes(timezones=st.just(UTC)).map(lambda moment: moment.replace(microsecond=0))
TIMES = st.times().map(lambda moment: moment.replace(microsecond=0))


@pytest.mark.parametrize(
    ("kind", "schema", "values"),
    [
        ("float", Scalar("float"), SHORT_FLOATS),
        (
            "decimal",
            Scalar("bytes", logical="decimal", precision=38, scale=3),
            st.decimals(-(10**30), 10**30, places=2),
        ),
        ("timestamp", Scalar("long", logical="timestamp-millis"), MOMENTS),
        ("timestamp", Scalar("long", logical="local-timestamp-micros"), MOMENTS),
        ("date", Scalar("int", logical="date"), st.dates()),
        ("time", Scalar("int", logical="time-millis"), TIMES),
        ("uuid", Scalar("fixed", logical="uuid", size=16), st.uuids().map(str)),
        ("string", Scalar("bytes"), st.text("a é\0")),
    ],
)
@examples(40)
@given(data=st.data())
def test_a_value_that_is_plainly_exact_reads_back(kind, schema, values, data):
    spec, value = ColumnSpec("x", ("x",), FieldType(kind)), data.draw(values)
    if is_plainly_exact(schema, spec, value):
        assert reads_back(schema, spec, to_raw(schema, spec, value), value)


@pytest.mark.parametrize("by_ratio", [False, True])
def test_the_swapped_field_is_the_best_of_all_pairs(by_ratio):
    chance = Random(0)
    usual = {f"f{n}": tuple(sorted(chance.choice((-3, 1, 2, 5, 40, 900)) for _ in range(3))) for n in range(60)}
    now = dict(zip(usual, chance.sample(list(usual.values()), len(usual)), strict=True))
    gaps = {(one, other): gap(now[one], usual[other], by_ratio) for one, other in product(usual, usual)}

    def best(a):
        moved = [b for b in usual if b != a and gaps[b, b] > 2 * gaps[b, a]]
        left = [(gaps[a, b] + gaps[b, a], b) for b in moved]
        return min(((n / 2, b) for n, b in left if n < LEFT_OF_GAP * (gaps[a, a] + gaps[b, b])), default=None)

    found = [SwapFinder(now, usual).partner(name, by_ratio) for name in usual]
    assert found == [best(name) for name in usual]
    assert any(found)
    assert not all(found)


def test_values_fit_a_grid_if_they_lie_within_half_a_tick_of_it():
    values = np.arange(-300, 300) / 10
    for spacing in SPACINGS:
        off = (math.remainder((value - spacing.conversion.offset) * 10, spacing.factor) for value in values)
        assert spacing.fits(values, 10).tolist() == [abs(ticks) <= 0.5001 for ticks in off]


@pytest.mark.parametrize(("sizes", "kind"), [((1000, 99_000), "string"), ((100_000,), "int")])
def test_a_type_is_ruled_out_where_a_piece_ends_though_pieces_are_counted_together(sizes, kind):
    texts, types = pl.Series(["x"] * 600 + ["1"] * 99_400), TextTypes(IN_CSV)
    for size in sizes:
        types.add(texts[:size])
        texts = texts[size:]
    assert types.likeliest == kind


@pytest.mark.parametrize(("fields", "guesses"), [(30, 30), (500, 20)])
def test_only_so_many_missing_fields_get_a_guess_at_their_new_name(fields, guesses):
    specs = tuple(ColumnSpec(f"{n}abc", (f"{n}abc",), FieldType.LONG) for n in range(fields))
    (faults,) = frame_columns(
        pl.DataFrame({f"{n}abcd": [1] for n in range(fields)}), Expectation(specs)
    ).faults.values()
    assert len(faults) == fields
    assert [fault.detail.partition("renamed to ")[2] for fault in faults] == [
        f"{n}abcd" if n < guesses else "" for n in range(fields)
    ]
