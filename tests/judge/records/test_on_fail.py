"""What each of the four actions does to a record."""

import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from io import BytesIO
from uuid import UUID

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.formats.framing.confluent import CONFLUENT
from gatekeeper.formats.framing.frames import SCHEMA_ID_HEADER
from tests.formats.avro.generated import Model, random_schema
from tests.support.judging import bench, body, enum, examples, framed, logical, record, varint

TIP = "fields: {tip: {type: long, min: 0, on_fail: default, default: 0}}"
MILLIS = logical("long", "timestamp-millis")


def forwarded(gate, frame):
    """The value that a consumer would get, or None where the record is quarantined."""
    verdicts, _ = gate.judge.judge(gate.decoder.decode([frame]).placed([0]), gate.state)
    if verdicts.quarantined(0):
        return None
    return gate.decoder.with_defaults(frame, verdicts.defaults[0]) if verdicts.defaults else frame.value


def forwarded_row(gate, schema, row):
    value = forwarded(gate, CONFLUENT.read(*gate.encode(schema, [row])))
    return value and fastavro.schemaless_reader(BytesIO(value[5:]), schema)


def test_a_warning_is_counted_and_the_record_is_validated(tmp_path):
    outcome = bench(tmp_path, "fields: {x: {type: int, min: 0, on_fail: warn}}").run(record(x="int"), [{"x": -1}])

    assert outcome.reasons == [None]
    assert [(found.reason, found.action) for found in outcome.violations[0]] == [("out_of_range", "warn")]


@pytest.mark.parametrize("action", ["warn", "default, default: 0"])
def test_no_action_lets_a_missing_field_through(tmp_path, action):
    gate = bench(tmp_path, f"fields: {{x: {{type: int, on_fail: {action}}}}}")

    assert gate.run(record(y="int"), [{"y": 1}]).reasons == ["missing_field"]


@pytest.mark.parametrize(
    ("prefix", "headers"), [(framed(1, b""), []), (b"\1" + UUID(int=1).bytes, []), (b"", [framed(1, b"")])]
)
def test_a_default_is_written_under_the_same_frame(tmp_path, prefix, headers):
    gate, schema = bench(tmp_path, TIP), record(city="string", tip="long")
    gate.schemas[UUID(int=1)] = gate.schemas[gate.register(schema)]

    named = [(SCHEMA_ID_HEADER, each) for each in headers]
    value = forwarded(gate, CONFLUENT.read(prefix + body(schema, {"city": "Tura", "tip": -5}), named))

    assert value == prefix + body(schema, {"city": "Tura", "tip": 0})


@examples(60)
@given(rng=st.randoms(use_true_random=True))
def test_a_default_changes_nothing_else_in_any_record(tmp_path, rng):
    gate, other = bench(tmp_path, TIP), random_schema(rng)
    schema = record("Top", other=other, tip="long")
    data = Model(other).write(rng).data

    value = forwarded(gate, CONFLUENT.read(framed(gate.register(schema), data + varint(-5))))

    def read(data):
        return fastavro.schemaless_reader(BytesIO(data), schema, return_named_type=True)

    assert repr(read(value[5:])) == repr(read(data + varint(0)))


@pytest.mark.parametrize(
    ("keys", "written", "expected"),
    [
        ("type: boolean, default: true", "boolean", True),
        ("type: double, default: 2", "int", 2),
        ("type: double, default: 0.1", "float", pytest.approx(0.1)),
        ("type: string, default: b", enum("E", "a", "b"), "b"),
        ("type: string, default: é", "bytes", "é".encode()),
        ("type: bytes, default: ab", {"type": "fixed", "name": "F", "size": 2}, b"ab"),
        (f"type: uuid, default: {UUID(int=1)}", logical("string", "uuid"), UUID(int=1)),
        ("type: decimal, default: -1.28", logical("bytes", "decimal", precision=4, scale=2), Decimal("-1.28")),
        ("type: date, default: 1969-12-31", logical("int", "date"), date(1969, 12, 31)),
        ("type: time, default: '13:45'", logical("long", "time-micros"), time(13, 45)),
        ("type: timestamp, default: 2026-07-01", MILLIS, datetime(2026, 7, 1, tzinfo=UTC)),
        ("type: timestamp, epoch: seconds, default: 1970-01-01T00:01:00", "long", 60),
        (
            "type: timestamp, timezone: Asia/Kolkata, default: 2026-07-01T00:00:00Z",
            logical("long", "local-timestamp-millis"),
            datetime(2026, 7, 1, 5, 30),
        ),
        ("type: double, default: 2.5", "int", None),
        ("type: long, default: 5000000000", "int", None),
        ("type: double, default: 1e300", "long", None),
        ("type: double, default: 1e300", "float", None),
        ("type: string, default: c", enum("E", "a", "b"), None),
        ("type: string, default: n/a", logical("string", "uuid"), None),
        ("type: bytes, default: abc", {"type": "fixed", "name": "F", "size": 2}, None),
        ("type: decimal, default: 1.005", logical("bytes", "decimal", precision=4, scale=2), None),
        ("type: decimal, default: 100", logical("bytes", "decimal", precision=4, scale=2), None),
        ("type: timestamp, default: 2026-07-01T00:00:00.0005", MILLIS, None),
        ("type: timestamp, default: 9999-01-01", logical("long", "timestamp-nanos"), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_default_is_put_in_only_where_the_writers_type_holds_it_exactly(tmp_path, keys, written, expected):
    gate = bench(tmp_path, f"fields:\n  x: {{{keys}, on_fail: default}}")

    row = forwarded_row(gate, record(x=["null", written]), {"x": None})

    assert row == (None if expected is None else {"x": expected})


def test_a_default_that_cannot_be_written_is_explained(tmp_path):
    gate = bench(tmp_path, "fields: {x: {type: int, min: 0, nullable: true, on_fail: default, default: null}}")

    assert forwarded_row(gate, record(x=["int", "null"]), {"x": -1}) == {"x": None}
    assert gate.run(record(x="int"), [{"x": -1}]).details(0) == [
        "x is -1, expected at least 0, and its default cannot be written in this schema"
    ]


def test_a_default_may_be_a_sentinel_that_is_not_a_number(tmp_path):
    keys = "type: double, min: 0, nullable: true, sentinels: [nan], on_fail: default, default: nan"

    assert math.isnan(forwarded_row(bench(tmp_path, f"fields: {{x: {{{keys}}}}}"), record(x="double"), {"x": -1})["x"])


def test_defaults_reach_nested_fields_and_branches_of_unions(tmp_path):
    keys = "{type: long, min: 0, on_fail: default, default: 7}"
    gate = bench(tmp_path, f"other_records: forward\nrecords: {{B: {{fields: {{at.n: {keys}, m: {keys}}}}}}}")
    schema = [record("A"), record("B", at=["null", record("At", n="int")], m=["string", "long"])]

    assert forwarded_row(gate, schema, ("B", {"at": {"n": -1}, "m": "many"})) == {"at": {"n": 7}, "m": 7}


@pytest.mark.parametrize(("default", "expected"), [("rain", {"w": "rain"}), ("sleet", None)])
def test_a_default_that_the_reader_knows_cures_a_symbol_that_it_lacks(tmp_path, default, expected):
    text = f"reader_schemas: v1.avsc\nfields: {{w: {{type: string, on_fail: default, default: {default}}}}}"
    gate = bench(tmp_path, text, v1=record(w=enum("W", "dry", "rain")))

    assert forwarded_row(gate, record(w=enum("W", "hail", "sleet", "rain")), {"w": "hail"}) == expected


def test_a_default_does_not_cure_a_record_that_the_reader_fails_on_whatever_it_holds(tmp_path):
    read = record("At") | {"fields": [{"name": "n", "type": "int", "aliases": ["old"]}]}
    text = "reader_schemas: v1.avsc\nfields: {at.n: {type: int, on_fail: default, default: 0}}"
    gate = bench(tmp_path, text, v1=record(at=["null", read]))

    assert (
        forwarded_row(gate, record(at=["null", record("At", n="int", old="int")]), {"at": {"n": 1, "old": 2}}) is None
    )


def test_later_rules_see_the_default(tmp_path):
    rules = "\nrules: [{name: sane, sql: tip >= 0}, {name: once, unique: tip}]"

    outcome = bench(tmp_path, TIP + rules).run(record(tip="long"), [{"tip": -5}, {"tip": 0}])

    assert outcome.reasons == [None, "duplicate"]


def test_defaults_count_towards_the_share_of_failures(tmp_path):
    gate = bench(tmp_path, TIP + "\nwindow: {size: 4}")

    outcome = gate.run(record(tip="long"), [{"tip": tip} for tip in (-1, -1, 1, 1, -1, -1, -1, 1)])

    assert outcome.reasons == [None] * 4 + ["fail_share"] * 4


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("fields: {x: {type: int, min: 1, on_fail: halt}}", "out_of_range"),
        ("fields: {x: int}\nrules: [{name: r, sql: x > 0, on_fail: halt}]", "rule"),
    ],
)
def test_a_halt_gives_verdicts_up_to_its_record_and_resuming_quarantines_only_that_one(tmp_path, text, reason):
    gate = bench(tmp_path, text)
    values = gate.encode(record(x="int"), [{"x": x} for x in (1, 2, 0, 3, 0)])

    first, again, resumed = gate.send(values), gate.send(values[2:]), gate.send(values[2:], resumed_offset=2)

    assert (first.reasons, first.halt.offset, first.halt.violation.reason) == ([None, None], 2, reason)
    assert (again.reasons, again.halt) == ([], first.halt)
    assert (resumed.reasons, resumed.halt.offset) == ([reason, None], 4)


def test_a_halt_ends_when_the_contract_allows_the_record(tmp_path):
    strict = bench(tmp_path, "fields: {x: {type: int, unique: true, on_fail: halt}}")
    assert strict.run(record(x="int"), [{"x": 1}, {"x": 1}]).halt.offset == 1
    lenient = bench(tmp_path, "fields: {x: {type: int, on_fail: halt}}")
    lenient.state = strict.state

    outcome = lenient.run(record(x="int"), [{"x": 1}])

    assert (outcome.reasons, outcome.halt) == ([None], None)


def test_a_field_that_halts_does_so_when_it_is_missing_but_not_for_corrupt_bytes(tmp_path):
    gate = bench(tmp_path, "fields: {x: {type: double, on_fail: halt}}")
    cut_off = gate.encode(record(x="double"), [{"x": 1.0}])[0][:-1]

    outcome = gate.send([cut_off, *gate.encode(record(y="int"), [{"y": 1}])])

    assert outcome.reasons == ["undecodable"]
    assert outcome.halt.violation.reason == "missing_field"


def test_a_window_rule_halts_before_its_window_and_resuming_quarantines_the_window(tmp_path):
    gate = bench(tmp_path, "window: {size: 4}\nfields: {x: {type: int, varies: true, on_fail: halt}}")
    values = gate.encode(record(x="int"), [{"x": x} for x in [1, 2, 3, 4, *[5] * 8, 1, 2, 3, 4]])

    first, resumed = gate.send(values), gate.send(values[4:], resumed_offset=4)

    assert (first.reasons, first.halt.offset) == ([None] * 4, 4)
    assert (resumed.reasons, resumed.halt) == (["stuck"] * 8 + [None] * 4, None)


def test_many_records_with_the_same_faults_get_the_findings_that_each_would_alone(tmp_path):
    gate = bench(tmp_path, "unknown_fields: warn\nfields: {a: long, b: long, c: {type: long, max: 1}}")
    unfit = gate.encode(record(a="string", c="long", d="long"), [{"a": "x", "c": 2, "d": 0}])
    values = [*unfit, b"junk", *gate.encode(record(a="long", b="long", c="long"), [{"a": 1, "b": 1, "c": 1}])]

    alone, together = gate.send(values).violations, gate.send(values * 50).violations

    assert [*map(len, alone)] == [4, 1, 0]
    assert together == alone * 50
