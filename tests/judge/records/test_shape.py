"""What a writer's schema has to offer, and contracts for topics with several kinds of record."""

import pytest

from tests.support.judging import array, bench, enum, logical, record


@pytest.mark.parametrize(
    ("kind", "written", "value", "passes"),
    [
        ("long", "int", 1, True),
        ("double", "long", 1, True),
        ("double", "float", 1.0, True),
        ("string", enum("E", "a"), "a", True),
        ("bytes", "string", "a", True),
        ("long", logical("long", "timestamp-millis"), 1, True),
        ("int", "long", 1, False),
        ("float", "double", 1.0, False),
        ("long", "string", "1", False),
        ("boolean", "int", 1, False),
        ("timestamp", "long", 1, False),
        ("date", "int", 1, False),
        ("map", array("int"), [], False),
    ],
)
def test_a_type_passes_when_avro_would_promote_it(tmp_path, kind, written, value, passes):
    outcome = bench(tmp_path, f"fields: {{x: {kind}}}").run(record(x=written), [{"x": value}])

    assert outcome.reasons == [None if passes else "wrong_type"]


def test_in_a_union_only_the_records_that_take_the_wrong_branch_fail(tmp_path):
    outcome = bench(tmp_path, "fields: {x: long}").run(record(x=["int", "string"]), [{"x": 1}, {"x": "1"}])

    assert outcome.reasons == [None, "wrong_type"]
    assert outcome.changes == []


def test_a_field_that_the_writer_lacks_is_missing_even_where_null_or_a_default_would_do(tmp_path):
    reader = record() | {"fields": [{"name": "temp", "type": "double", "default": 0}]}
    gate = bench(tmp_path, "reader_schemas: v1.avsc\nfields: {temp: {type: double, nullable: true}}", v1=reader)

    outcome = gate.run(record(degrees="double"), [{"degrees": 20.0}])

    assert outcome.reasons == ["missing_field"]
    assert outcome.details(0) == ["temp is not in the writer's schema; it may have been renamed to degrees"]


def test_optional_excuses_a_missing_field_but_not_a_null(tmp_path):
    gate = bench(tmp_path, "fields: {x: {type: int, optional: true}}")

    assert gate.run(record(y="int"), [{"y": 1}]).reasons == [None]
    assert gate.run(record(x=["null", "int"]), [{"x": None}]).reasons == ["null_value"]


def test_an_optional_record_has_to_be_whole_where_it_is_written(tmp_path):
    gate = bench(tmp_path, "fields: {at: {type: record, optional: true}, at.lat: double}")

    assert gate.run(record(), [{}]).reasons == [None]
    assert gate.run(record(at=record("At")), [{"at": {}}]).reasons == ["missing_field"]


@pytest.mark.parametrize(("setting", "actions"), [("allow", []), ("warn", ["warn"]), ("quarantine", ["quarantine"])])
def test_fields_that_the_contract_does_not_list_are_treated_as_it_says(tmp_path, setting, actions):
    gate = bench(tmp_path, f"unknown_fields: {setting}\nfields: {{at.lat: int, blob: record}}")
    schema = record(at=record("At", lat="int", alt="int"), blob=record("Blob", inside="int"))

    (found,) = gate.run(schema, [{"at": {"lat": 1, "alt": 2}, "blob": {"inside": 3}}]).violations

    assert [(v.reason, v.field, v.action) for v in found] == [("unknown_field", "at.alt", a) for a in actions]


def test_an_exact_order_is_about_the_listed_fields_only(tmp_path):
    gate = bench(tmp_path, "field_order: exact\nfields: {a: int, b: int}")
    row = {"a": 1, "b": 2, "extra": 3}

    assert gate.run(record(a="int", extra="int", b="int"), [row]).reasons == [None]
    assert gate.run(record(b="int", a="int"), [row]).reasons == ["field_order"]


@pytest.mark.parametrize(("setting", "reason"), [("forward", None), ("quarantine", "tombstone")])
def test_a_tombstone_is_treated_as_the_contract_says_and_an_empty_value_is_not_one(tmp_path, setting, reason):
    gate = bench(tmp_path, f"tombstones: {setting}\nfields: {{x: int}}\nrules: [{{name: r, sql: x is not null}}]")

    assert gate.send([None, b""]).reasons == [reason, "not_framed"]


def test_rules_inside_a_change_event_apply_only_where_it_has_a_row(tmp_path):
    gate = bench(
        tmp_path,
        """
        fields:
          op: {type: string, values: [c, u, d]}
          after.age: {type: int, min: 0}
          ts_ms: {type: timestamp, epoch: millis, min: 2020-01-01}
        """,
    )
    envelope = record(before=["null", record("Row", age=["null", "int"])], after=["null", "Row"], op="string")
    envelope["fields"].append({"name": "ts_ms", "type": ["null", "long"]})
    afters = [("c", {"age": 3}), ("u", {"age": -1}), ("u", {"age": None}), ("d", None)]
    rows = [{"before": {"age": -5}, "after": after, "op": op, "ts_ms": 1_782_907_200_000} for op, after in afters]

    assert gate.send([*gate.encode(envelope, rows), None]).reasons == [None, "out_of_range", "null_value", None, None]


EVENTS = [
    record("shop.Paid", id="int", amount="long"),
    record("shop.Refunded", id="int", amount="long"),
    record("shop.Viewed", page="string"),
]
BY_NAME = """
fields: {id: {type: int, min: 1}}
records:
  Paid:
    fields: {amount: {type: long, min: 0}}
    rules: [{name: small, sql: amount < id * 100}]
  shop.Refunded:
    fields: {amount: {type: long, max: 0, unique: true}}
"""


@pytest.mark.parametrize("in_one_union", [True, False])
@pytest.mark.parametrize(("setting", "other"), [("", "wrong_type"), ("other_records: forward", None)])
def test_each_record_name_has_its_own_rules_beside_the_common_ones(tmp_path, in_one_union, setting, other):
    gate = bench(tmp_path, BY_NAME + setting)
    sent = [
        (0, {"id": 1, "amount": 0}, None),
        (0, {"id": 1, "amount": -5}, "out_of_range"),
        (0, {"id": 1, "amount": 500}, "rule"),
        (1, {"id": 1, "amount": 0}, None),
        (1, {"id": 0, "amount": -5}, "out_of_range"),
        (1, {"id": 2, "amount": 0}, "duplicate"),
        (2, {"page": "/"}, other),
    ]
    values = []
    for kind, row, _ in sent:
        schema = EVENTS[kind]
        values += gate.encode(EVENTS, [(schema["name"], row)]) if in_one_union else gate.encode(schema, [row])

    outcome = gate.send(values)

    assert outcome.reasons == [reason for *_, reason in sent]
    assert outcome.violations[1][0].field == "Paid.amount"


def test_a_forwarded_record_of_another_name_still_has_to_be_readable(tmp_path):
    gate = bench(tmp_path, BY_NAME + "other_records: forward\nreader_schemas: v1.avsc", v1=EVENTS[:2])

    assert gate.run(EVENTS, [("shop.Viewed", {"page": "/"})]).reasons == ["unreadable"]


def test_a_value_that_is_not_a_record_is_named_by_a_dollar(tmp_path):
    gate = bench(tmp_path, "fields: {$: {type: long, min: 0}}\nrules: [{name: even, sql: $ % 2 = 0}]")

    outcome = gate.run(["null", "long", "string"], [2, 3, -2, None, "2"])

    assert outcome.reasons == [None, "rule", "out_of_range", "null_value", "wrong_type"]
