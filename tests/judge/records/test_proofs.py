"""A quick proof never passes a column in which its rule finds something, and does pass a good one."""

import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.columns.columns import FIRST_INSTANT_US, LAST_INSTANT_US, RECENT_US
from gatekeeper.columns.far_times import FIRST_DAY, LAST_DAY
from gatekeeper.contract.loader import load_contract
from gatekeeper.judge.records.proofs import FEWEST_UUIDS, are_plain_uuids, proof_of
from gatekeeper.judge.records.value_rules import shown, value_rules
from gatekeeper.wording import show
from tests.support.judging import bench, examples, record, write_contract

YEAR_2020_US, YEAR_2020_DAY, NOON_NS = 1_577_836_800 * 10**6, 18_262, 12 * 3600 * 10**9
INSTANTS = [FIRST_INSTANT_US, LAST_INSTANT_US, YEAR_2020_US, RECENT_US.stop // 10**3, RECENT_US.stop // 10**6, 2**62]
FLOATS = [0.0, -0.0, 0.1, 0.10000000000000002, 2.0**53, 2.0**53 + 2, -1e308, float("inf"), float("-inf"), float("nan")]


def around(*numbers):
    return [number + step for number in numbers for step in (0, -1, 1)]


@pytest.mark.parametrize(
    ("rules", "values"),
    [
        ("long, min: 0, max: 9007199254740993", around(0, 2**53 + 1)),
        ("int, max: -1", around(-1)),
        ("double, min: 0, max: 0.1", FLOATS),
        ("double, min: 9007199254740993", FLOATS[5:] + FLOATS[:5]),
        ("decimal, scale: 2, min: 0.5, max: 7", [*map(Decimal, ("0.50", "0.49", "7.00", "7.01"))]),
        ("timestamp", around(YEAR_2020_US, *INSTANTS)),
        ("timestamp, max: 2020-01-01T00:00:00Z", around(YEAR_2020_US, *INSTANTS)),
        ("timestamp, min: 2020-01-01T00:00:00Z", around(YEAR_2020_US, *INSTANTS)),
        ("date", around(FIRST_DAY, LAST_DAY)),
        ("date, min: 2020-01-01", around(YEAR_2020_DAY, FIRST_DAY, LAST_DAY)),
        ("time, max: '12:00:00'", [NOON_NS, NOON_NS + 1000, 0]),
    ],
)
def test_a_proof_agrees_with_its_rule_on_every_pair_of_values_at_the_edges(tmp_path, rules, values):
    (field,) = load_contract(write_contract(tmp_path, f"fields: {{x: {{type: {rules}}}}}")).fields
    column = pl.Series("x", [*values, None]).cast(field.column.dtype)
    frame = column.to_frame().with_columns(pl.lit(True).alias(field.column.applies))

    for rule in value_rules(field):
        is_kept_by, failing = proof_of(rule), frame.select(rule.failing()).to_series().to_list()
        assert is_kept_by(column[:1])
        assert any(failing)
        for bad in (row for row, fails in enumerate(failing) if fails):
            for other in range(len(column)):
                assert not is_kept_by(column[other : other + 1].append(column[bad : bad + 1]))


GOOD = [str(uuid.UUID(int=number * 0x0123456789ABCDEF0123456789ABC)) for number in range(FEWEST_UUIDS)]


def test_only_uuids_in_lower_case_are_proved_plain():
    good, one = pl.Series([*GOOD, None]), GOOD[-1]
    changed = [one[:at] + letter + one[at + 1 :] for at in (0, 8, 23, 35) for letter in "/0:`gA-é"]

    assert are_plain_uuids(good)
    for text in (*changed, "", one[1:], one + "0", one[:-2] + "é", one[1:] + one[0]):
        is_plain = (
            len(text) == 36 and [*map(len, text.split("-"))] == [8, 4, 4, 4, 12] and {*text} <= {*"0123456789abcdef-"}
        )
        assert are_plain_uuids(pl.concat([good, pl.Series([text])])) == is_plain, text


def test_a_large_batch_finds_the_same_in_uuids_as_a_small_one(tmp_path):
    gate = bench(tmp_path, "fields: {x: {type: uuid, unique: true, pattern: '^0'}}")

    clean = gate.run(record(x="string"), [{"x": text} for text in (*GOOD, "f" + GOOD[1][1:])])
    mixed = gate.run(record(x="string"), [{"x": text} for text in ("0", *map(str.upper, GOOD))])

    assert clean.reasons == [None] * len(GOOD) + ["pattern"]
    assert mixed.reasons == ["pattern"] + ["duplicate"] * len(GOOD)


@examples(100)
@given(
    st.lists(st.integers(FIRST_INSTANT_US, LAST_INSTANT_US).flatmap(lambda us: st.sampled_from([us, us - us % 10**6])))
)
def test_a_column_of_times_is_shown_as_each_would_be(instants_us):
    column = pl.Series([*instants_us, None, -(2**63)], dtype=pl.Int64).cast(pl.Datetime("us", "UTC"))
    alone = [show(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=each)) for each in instants_us]

    assert shown(column, sensitive=False) == [*alone, "null", "outside the years 1 to 9999"]
