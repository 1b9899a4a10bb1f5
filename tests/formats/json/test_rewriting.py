"""Repairs, defaults and made-up records in JSON."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from gatekeeper.errors import UnusableInput
from gatekeeper.formats.interface import Unwritable
from gatekeeper.formats.json.format import ANY_JSON
from gatekeeper.quarantine.actions.repair.repairer import Fix, Repairer
from tests.formats.json.topics import CONNECT, Topic, an_object, bodies, envelope, named, parsed, struct

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


class OwnSchemaOnly:
    def __init__(self, topic):
        self.lookup = topic.schemas.get

    def choices(self):
        return ()


def repaired(topic, fix, *values):
    repairer = Repairer(topic.contract, OwnSchemaOnly(topic), None, [Fix.parse(fix)])
    _, repairs = repairer.run([*map(topic.frame, values)])
    return [
        repairs[row].fault.detail if repairs[row].fault else json.loads(repairs[row].body) for row in sorted(repairs)
    ]


def test_a_rewrite_keeps_every_other_key_in_order_and_to_the_letter(tmp_path):
    topic = Topic(tmp_path, "at.n: {type: int}, tip: {type: double}")
    record = b' {"z": 1.10, "at": {"big": 1E+400, "n": 1, "s": "\\u00e9"}, "a": [-0, 1.0]} '
    assert topic.rewritten(record, at__n=2, tip=0.5) == (
        b'{"z":1.10,"at":{"big":1E+400,"n":2,"s":"\\u00e9"},"a":[-0, 1.0],"tip":0.5}'
    )
    assert topic.rewritten({"at": None}, at__n=2) == b'{"at":null}'
    assert topic.rewritten({"at.n": 1}, at__n=2) == b'{"at.n":2}'


@pytest.mark.parametrize(
    ("rules", "old", "value", "new"),
    [
        ("timestamp", "2020-01-01T00:00:00Z", NOON, "2026-01-01T12:00:00Z"),
        ("timestamp, timezone: Etc/GMT-2", "2020-01-01 00:00:00", NOON, "2026-01-01 14:00:00"),
        ("timestamp, epoch: seconds", 1, NOON, 1_767_268_800),
        ("date", None, date(2026, 1, 1), "2026-01-01"),
        ("date, format: dd/MM/yyyy", "02/03/2020", date(2026, 1, 31), "31/01/2026"),
        ("timestamp, format: \"d MMM yyyy 'at' hh:mm a XXX\"", None, NOON, "1 Jan 2026 at 12:00 PM Z"),
        ("decimal", "1.5", Decimal("100.000000000"), "100"),
        ("decimal", 1.5, Decimal("2.500000000"), 2.5),
        ("double", 1.5, float("inf"), "Infinity"),
    ],
)
def test_a_new_value_is_spelt_like_the_old(tmp_path, rules, old, value, new):
    assert json.loads(Topic(tmp_path, f"x: {{type: {rules}}}").rewritten({"x": old}, x=value)) == {"x": new}


def test_records_of_one_shape_have_equal_kinds():
    first, second = ANY_JSON.open(bodies({"a": 1, "b": "x"}, {"a": 2.5}, {"a": None, "b": "y"}, b"{"))
    (again,) = ANY_JSON.open(bodies({"a": 7, "b": "z"}))
    assert (first.rows, second.rows) == ([0, 2], [1])
    assert len({first.kind, second.kind, again.kind}) == 2


def test_a_fix_reads_keys_that_the_contract_lacks(tmp_path):
    topic = Topic(tmp_path, "temp: {type: double, nullable: true}, at: {type: timestamp, optional: true}")
    assert repaired(topic, "temp = temperature", {"temperature": 21}, {"temperature": 1.5}, {"temperature": None}) == [
        {"temperature": value, "temp": value} for value in (21, 1.5, None)
    ]
    assert "uses temperature, which is not a field" in repaired(topic, "temp = temperature", {"temp": 1})[0]
    assert repaired(topic, "temp = cast(temp as double)", {"temp": "2.5"}) == [{"temp": 2.5}]
    (moved,) = repaired(topic, "at = made", {"temp": 1, "made": "2026-01-01T14:00:00+02:00"})
    assert moved["at"] == "2026-01-01T12:00:00Z"


def test_a_repaired_envelope_declares_what_it_holds(tmp_path):
    topic = Topic(tmp_path, "price: {type: decimal, scale: 2}, n: {type: long}")
    schema = struct("shop.Item", cost=named("bytes", f"{CONNECT}Decimal", scale="2"), n="int64")
    (record,) = repaired(topic, "price = cost", envelope(schema, {"cost": "BNI=", "n": 1}))
    assert record["payload"] == {"cost": "BNI=", "n": 1, "price": "BNI="}
    assert [field["field"] for field in record["schema"]["fields"]] == ["cost", "n", "price"]
    (retyped,) = repaired(
        topic, "n = cast(n as bigint)", envelope(struct(price="double", n="string"), {"price": 1, "n": "7"})
    )
    assert topic.reasons(record, retyped) == [None, None]
    with pytest.raises(Unwritable, match="price has a value that its type in the record cannot hold"):
        topic.rewritten(record, price=Decimal("0.001"))


def test_base64_with_no_scale_cannot_be_written(tmp_path):
    record = envelope(struct(price=named("bytes", f"{CONNECT}Decimal")), {"price": "BNI="})
    with pytest.raises(Unwritable, match="price"):
        Topic(tmp_path, "price: {type: decimal}").rewritten(record, price=Decimal("1.5"))


def test_a_rewrite_under_a_schema_has_to_satisfy_it(tmp_path):
    renamed = an_object(closed=True, temperature="number", note="string")
    topic = Topic(tmp_path, "temp: {type: double}", writer=renamed)
    record, target = {"temperature": 1, "note": "a"}, parsed(an_object(closed=True, temp={"maximum": 5}, note="string"))
    assert (topic.writer.has_room_for(("temp",)), target.has_room_for(("temp",))) == (False, True)
    assert json.loads(topic.rewritten(record, target, temp=1.0)) == {"note": "a", "temp": 1}
    with pytest.raises(Unwritable, match="temp breaks `maximum`"):
        topic.rewritten(record, target, temp=6.0)
    with pytest.raises(Unwritable, match="additionalProperties"):
        topic.rewritten(record, temp=1.0)
    open_topic = Topic(tmp_path, "temp: {type: double}", writer=an_object(temperature="number"))
    assert repaired(open_topic, "temp = temperature", {"temperature": 1}) == [{"temperature": 1, "temp": 1}]


DEFAULTED = "tip: {type: int, min: 0, on_fail: default, default: 0}"


def test_a_default_is_put_in_under_the_same_frame_and_envelope(tmp_path):
    topic = Topic(tmp_path, DEFAULTED)
    assert topic.reasons({"tip": -1}, {"tip": "x"}) == [None, None]
    record = envelope(struct(tip="int32"), {"tip": -1})
    assert json.loads(topic.decoder.with_defaults(topic.frame(record), ["tip"])) == record | {"payload": {"tip": 0}}
    framed = Topic(tmp_path, DEFAULTED, writer=an_object(tip="integer"))
    assert framed.decoder.with_defaults(framed.frame(b'{"x":1.0,"tip":-1}'), ["tip"]) == b'\0\0\0\0\1{"x":1.0,"tip":0}'


@pytest.mark.parametrize("role", ["writer", "reader"])
def test_a_default_that_a_schema_refuses_is_not_put_in(tmp_path, role):
    topic = Topic(tmp_path, DEFAULTED, **{role: an_object(tip={"not": {"const": 0}})})
    assert topic.reasons({"tip": -1}) == ["out_of_range"]


def test_a_made_up_record_is_written_as_it_is_given(tmp_path):
    writer = an_object(["n", "kind", "at"], n="integer", kind={"enum": ["a"]}, at="integer", tags="object")
    topic = Topic(
        tmp_path, 'n: {type: int}, at: {type: timestamp, epoch: seconds}, "tags[]": {type: date}', writer=writer
    )
    specs = {spec.path: spec for spec in topic.specs.values()}
    record = {"at": NOON, "tags": {"k": date(2026, 1, 1)}}
    plain = {"at": 1_767_268_800, "tags": {"k": "2026-01-01"}}
    assert json.loads(topic.writer.body_of(record, specs)) == plain | {"kind": "a"}
    assert json.loads(ANY_JSON.body_of(record | {"n": "text"}, specs)) == plain | {"n": "text"}


def check_sql(topic, where, *fixes):
    """As a redrive does, before it reads a record. Plain JSON has no schema ids."""
    Repairer(topic.contract, OwnSchemaOnly(topic), where, [*map(Fix.parse, fixes)]).check([])


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("fare /", "the SQL is not one whole expression that a rule can use"),
        ("(fare / 100", "the SQL is not one whole expression"),
        ("fare 100", "the SQL is not one whole expression"),
        ("fare / 100; 1", "the SQL is not one whole expression: it has a stray ';'"),
        ("rond(fare)", "rond() is not among the functions"),
        ("abs(fare, 1)", "the SQL is not one whole expression"),
    ],
)
def test_sql_that_no_record_could_suit_is_a_mistake_in_the_command(tmp_path, sql, words):
    topic = Topic(tmp_path, "fare: {type: int}, tip: {type: int}")

    for flag, given in (("--where", [sql]), ("--fix", [None, "tip = 0", f"fare = {sql}"])):
        with pytest.raises(UnusableInput) as refused:
            check_sql(topic, *given)
        assert refused.value.message.startswith(f"{flag}: {words}")


def test_sql_may_read_fields_and_types_that_only_the_records_have(tmp_path):
    topic, fix = Topic(tmp_path, "fare: {type: int}"), 'fare = cast(trim("old fare") as int) + extra.fee'

    check_sql(topic, "header('x-host') = 'pod-2' and length(fare) > 1", fix)

    assert repaired(topic, fix, {"fare": 0, "old fare": " 7", "extra": {"fee": 1}})[0]["fare"] == 8
