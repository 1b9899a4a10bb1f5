"""Plain JSON on a topic."""

import json
import sys
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.columns.columns import Columns
from gatekeeper.files.options import FileFormat, FileOptions
from gatekeeper.files.reading import read_columns
from gatekeeper.formats.interface import Verbatim
from gatekeeper.formats.json.format import ANY_JSON
from gatekeeper.limits import MAX_RECORD_DEPTH, MAX_RECORD_VALUES
from tests.formats.json.topics import Topic, bodies, encoded
from tests.support.judging import examples

NOT_JSON = {
    b"": "is empty, which is neither JSON nor a tombstone",
    b'{"n": 1}{"n": 2}': "is not JSON: extra data",
    b'{"n": 1,}': "is not JSON: expecting property name enclosed in double quotes",
    b'{"n": 1': "is not JSON: expecting ',' delimiter",
    b'\xef\xbb\xbf{"n": 1}': "starts with a byte order mark, which JSON does not allow",
    b'{"n": 1, "unlisted": NaN}': "is not JSON: it has NaN without quotes",
    b'{"n": 1, "unlisted": "\xff"}': "has bytes that are not UTF-8",
    b'{"n": 1, "\xff": 1}': "has bytes that are not UTF-8",
    b'{"schema": "\xff", "schema": null, "payload": {"n": 1}}': "has bytes that are not UTF-8",
    b'{"n": 1, "unlisted": "\\ud83d"}': "has an escape for half of a surrogate pair, which is no character",
    b'{"n": 1%s}' % (b"0" * 5000): "holds a number that is too long",
}


def test_what_is_not_json_costs_one_record_and_says_why(tmp_path):
    found = Topic(tmp_path, "n: {type: int}").send([one for bad in NOT_JSON for one in (bad, {"n": 1})])
    assert found.reasons == ["undecodable", None] * len(NOT_JSON)
    assert [found.details(row)[0] for row in found.quarantined] == [f"the value {why}" for why in NOT_JSON.values()]


@pytest.mark.parametrize("beside", ["", ", d: {type: decimal, optional: true}"])
def test_an_integer_counts_by_value_and_within_its_bits(tmp_path, beside):
    topic = Topic(tmp_path, "n: {type: long}" + beside)
    good = [b"1.0", b"1e3", b"1.5e15", b"-0", b"9223372036854775807"]
    bad = [b"1.5", b"9223372036854775808", b"9007199254740993.0", b"1e30", b"1e999", b"true", b'"1"']
    values = [b'{"n": %s}' % number for number in good + bad]
    assert topic.reasons(*values) == [None] * len(good) + ["wrong_type"] * len(bad)
    assert topic.column("n", *values[: len(good)]) == [1, 1000, 15 * 10**14, 0, 2**63 - 1]


def test_a_number_past_a_double_fails_only_where_it_is_judged(tmp_path):
    topic = Topic(tmp_path, "x: {type: double}")
    assert topic.reasons(b'{"x": 1e999}', b'{"x": 1, "y": 1e999}', {"x": "NaN"}) == ["not_finite", None, "not_finite"]


PAST_THE_LIMIT = [
    b"1e150001",
    b"-1e-150001",
    b"1e9999999",
    b"1e" + b"9" * 30,
    b"1e-" + b"9" * 30,
    b"0." + b"3" * 150_001,
]


@pytest.mark.parametrize("writer", [None, {"properties": {"x": {"type": "number"}, "y": {"uniqueItems": True}}}])
def test_a_decimal_past_the_limit_on_digits_is_told_so_and_one_within_it_is_exact(tmp_path, writer):
    topic = Topic(tmp_path, "x: {type: decimal, min: 0}", writer=writer)
    within = [b"1e1000", b"1e-1000", b"-1e-1000", b"0e" + b"9" * 30]

    found = topic.send([b'{"x": %s, "y": [%s]}' % (number, number) for number in PAST_THE_LIMIT + within])

    assert found.reasons == ["wrong_type"] * len(PAST_THE_LIMIT) + [None, None, "out_of_range", None]
    assert all("more than the limit of 150,000 digits" in found.details(row)[0] for row in range(len(PAST_THE_LIMIT)))


def test_a_files_decimal_past_the_limit_on_digits_is_told_so(tmp_path):
    expectation = Topic(tmp_path, "x: {type: decimal}").contract.expectation
    (file := tmp_path / "far.jsonl").write_bytes(b"".join(b'{"x": %s}\n' % number for number in PAST_THE_LIMIT))

    faults = [own[0] for part in read_columns(file, expectation, FileOptions()) for own in part.faults.values()]

    assert ["limit of 150,000 digits" in fault.detail for fault in faults] == [True] * len(PAST_THE_LIMIT)


def test_a_decimal_keeps_every_digit(tmp_path):
    values = [b'{"x": %s}' % one for one in (b"12345678901234567.89", b"1.234567890123456789E+16", b'"0.1"')]
    exact = Decimal("12345678901234567.89")
    assert Topic(tmp_path, "x: {type: decimal}").column("x", *values) == [exact, exact, Decimal("0.1")]


def test_the_last_of_a_repeated_key_counts(tmp_path):
    assert Topic(tmp_path, "n: {type: int}").column("n", b'{"n": 1, "n": 2}') == [2]


def nested(levels):
    return b'{"n": 1, "in": "%s", "x": %s%s}' % (b"[" * 300, b"[" * (levels - 1), b"]" * (levels - 1))


def test_nesting_has_one_limit_whatever_the_stack_allows(tmp_path):
    topic, limit = Topic(tmp_path, "n: {type: int}"), sys.getrecursionlimit()
    values = [nested(MAX_RECORD_DEPTH), nested(MAX_RECORD_DEPTH + 1), b"[" * 100_000]
    sys.setrecursionlimit(5000)
    try:
        assert topic.reasons(*values) == [None, "undecodable", "undecodable"]
    finally:
        sys.setrecursionlimit(limit)
    assert topic.details(values[1]) == ["the value is nested more deeply than the limit of 200 levels"]
    assert ANY_JSON.to_plain(values[0], 0)["n"] == 1


def test_too_many_values_or_too_long_a_key_is_too_large(tmp_path):
    crowded = b'{"n": 1, "x": [%s0]}' % (b"0," * MAX_RECORD_VALUES)
    assert Topic(tmp_path, "n: {type: int}").reasons(crowded, {"n": 1, "k" * 1001: 1}) == ["too_large"] * 2


def test_an_absent_key_is_not_a_null(tmp_path):
    topic = Topic(tmp_path, "temp: {type: double, nullable: true}")
    assert topic.reasons({"temp": None}, {}) == [None, "missing_field"]
    assert topic.details({"temperature": 1}) == ["temp is not in the record; it may have been renamed to temperature"]


def test_a_value_that_is_no_object_lacks_every_field(tmp_path):
    topic = Topic(tmp_path, "n: {type: int, optional: true}")
    assert topic.reasons(None, 1, "a", [], {}) == ["missing_field"] * 4 + [None]
    assert topic.details(None) == ["n is not in the record, where the whole value is null"]
    assert Topic(tmp_path, "$: {type: int, max: 5}").reasons(5, 6, {}) == [None, "out_of_range", "wrong_type"]


def test_a_key_with_a_dot_is_a_field_only_where_the_contract_has_no_record_there(tmp_path):
    assert Topic(tmp_path, "at.lat: {type: int}").column("at.lat", {"at.lat": 1}, {"at": {"lat": 2}}) == [1, 2]
    nested = Topic(tmp_path, "at: {type: record}, at.lat: {type: int}", "unknown_fields: quarantine")
    assert nested.reasons({"at.lat": 1}, {"at": {"lat": 1}, "at.lat": 1}) == ["missing_field", "unknown_field"]
    assert nested.column("at.lat", {"at.lat": 1}) == [None]


def test_what_connect_writes_without_its_schemas_gets_a_hint(tmp_path):
    topic = Topic(tmp_path, "day: {type: date}, price: {type: decimal}")
    day, price = sorted(topic.details({"day": 20454, "price": "BNI="}))
    assert "days since 1970" in day
    assert price.endswith("schemas.enable=true or decimal.format=NUMERIC")


def test_avros_json_form_of_a_union_is_refused_by_name(tmp_path):
    (detail,) = Topic(tmp_path, "fare: {type: int}").details({"fare": {"int": 120}})
    assert detail.endswith("""{"int": …} is Avro's JSON form of a union, so write the plain value""")


def test_a_record_with_no_name_is_the_only_entry_or_none(tmp_path):
    one = "records: {A: {fields: {a: {type: int}}}%s}"
    assert Topic(tmp_path, "", one % "").reasons({"a": 1}, {"b": 1}) == [None, "missing_field"]
    several = Topic(tmp_path, "", one % ", B: {fields: {b: {type: int}}}" + "\nother_records: forward")
    assert several.reasons({"a": 1}) == ["wrong_type"]


def test_a_sample_describes_its_records():
    rows = [{"n": 1, "before": None, "at": "2026-01-01T10:00:00Z", "fare": {"int": 1}, "p": {"x": 1.5}}] * 2
    described = ANY_JSON.described_by(bodies(*rows, rows[0] | {"n": None, "tip": 2**40}, b"{"))
    assert [(spec.name, spec.type, spec.optional_steps) for spec in described.fields()] == [
        *[("n", "int", 0), ("before", "string", 0), ("at", "timestamp", 0), ("fare", "record", 0)],
        *[("p", "record", 0), ("p.x", "double", 0), ("tip", "long", 1)],
    ]
    assert "before" in described.field(()).children
    assert (described.field(("n",)).nullable, described.field(("at",)).nullable) == (True, False)


def test_a_record_is_shown_with_every_digit():
    plain = ANY_JSON.to_plain(b'xx{"a": 0.1, "b": 12345678901234567.89, "c": [1e9999]}', 2)
    assert plain == {"a": 0.1, "b": "12345678901234567.89", "c": ["1E+9999"]}
    assert type(plain["b"]) is Verbatim


FIELDS = """n: {type: long}, x: {type: double, optional: true}, d: {type: decimal, optional: true},
  s: {type: string, optional: true}, t: {type: timestamp, epoch: millis, optional: true},
  r.n: {type: int, optional: true}, "a[].n": {type: int, optional: true}"""
SCALARS = st.sampled_from([None, True, 0, -1, 2**31, 2**64, 1.0, 0.1, 1e300, "", "é", "1", "2026-01-01T00:00:00Z"])
VALUES = SCALARS | st.fixed_dictionaries({}, optional={"n": SCALARS})
RECORDS = st.dictionaries(st.sampled_from([*"nnxdstra", "other"]), VALUES | st.lists(VALUES, max_size=2), max_size=5)


@examples(6)
@given(st.lists(RECORDS | SCALARS, min_size=4, max_size=6))
def test_a_record_reads_the_same_in_a_file_in_a_batch_and_alone(tmp_path_factory, records):
    def outcomes(columns):
        rows = columns.frame.select(pl.col(names).exclude("t"), pl.col("t").to_physical())
        return [
            (rows[row].write_json(), [one.detail for one in columns.faults.get(row, ())]) for row in range(len(columns))
        ]

    folder = tmp_path_factory.mktemp("same")
    topic = Topic(folder, FIELDS, "unknown_fields: quarantine")
    names = list(topic.specs)
    (path := folder / "rows.jsonl").write_bytes(b"\n".join(map(encoded, records)))
    from_file = Columns.joined([*read_columns(path, topic.contract.expectation, FileOptions(FileFormat.JSON_LINES))])
    together = outcomes(topic.decode(records))
    assert together == outcomes(from_file)
    assert together == [one for record in records for one in outcomes(topic.decode([json.dumps(record).encode()]))]
