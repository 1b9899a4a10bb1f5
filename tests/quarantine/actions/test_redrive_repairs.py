"""What `--fix` makes of a record, with a registry but no broker."""

from datetime import UTC, datetime
from decimal import Decimal
from io import BytesIO

import fastavro
import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import EnvironmentFailure, Outage, UnusableInput
from gatekeeper.kafka.connection import connect
from gatekeeper.kafka.records import frame_of
from gatekeeper.quarantine.actions.records import Original
from gatekeeper.quarantine.actions.redrive.examining import Examiner
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.fixes import Fix
from tests.support.judging import record, write_contract
from tests.support.stream import LEVEL_RULES, READING, readings
from tests.support.topics import encode_avro

READER = LEVEL_RULES + "reader_schemas: [reader.avsc]\n"
MILLIS, MICROS = ({"type": "long", "logicalType": f"timestamp-{unit}"} for unit in ("millis", "micros"))
AT = datetime(2026, 1, 31, 8, tzinfo=UTC)


@pytest.fixture
def repair(registry, tmp_path):
    """Gives each row as it would be released, read with `reader` or else `schema`, or why it would not be."""

    def run(rules, schema, rows, *fixes, reader=None, **options):
        path = write_contract(tmp_path, rules, reader=reader)
        path.write_text(f"topic: t\n{path.read_text()}")
        contract, request = load_contract(path), RedriveRequest(fixes=tuple(map(Fix.parse, fixes)), **options)
        connection = connect("127.0.0.1:1", registry.url, None, ())
        examiner = Examiner(connection, contract, "gatekeeper.test", request, may_register=True)
        values = [raw.value for raw in encode_avro(registry.url, "t", schema, rows)]
        records = [
            Original(row, None, value, [], None, frame_of(value, [], contract.framing))
            for row, value in enumerate(values)
        ]
        examiner.prepare({one.frame.schema_id for one in records})
        return [
            one.stop.detail if one.stop else fastavro.schemaless_reader(BytesIO(one.record.value[5:]), reader or schema)
            for one in examiner.examine(records)
        ]

    return run


def with_defaults(schema, **defaults):
    fields = [f | {"default": defaults[f["name"]]} if f["name"] in defaults else f for f in schema["fields"]]
    return schema | {"fields": fields}


def test_without_reader_schemas_an_earlier_version_of_the_subject_is_used(repair, registry):
    encode_avro(registry.url, "t", READING, readings([1]))
    rows = [{"id": 0, "level": "2.5"}, {"id": 1, "level": "n/a"}]
    as_text = record("Reading", id="long", level="string")

    found = repair(LEVEL_RULES, as_text, rows, "level = cast(level as double)", reader=READING)

    assert found == [{"id": 0, "level": 2.5}, "the fix of level cannot be evaluated for this record"]


def test_a_schemas_default_never_stands_in_for_a_field_that_was_not_fixed(repair):
    reader = with_defaults(READING, level=0)

    found = repair(READER, record("Reading", id="long"), [{"id": 1}], "id = id + 1", reader=reader)

    assert found == ["level is not in the writer's schema"]


def test_nested_fields_of_every_kind_are_fixed_from_the_record_as_it_was(repair):
    inner = record(
        "Inner",
        paise="long",
        price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        at=MILLIS,
        kind={"type": "enum", "name": "Kind", "symbols": ["a", "b"]},
        remark=["null", "string"],
    )
    rules = """
        fields:
          x.paise: {type: long, max: 1000}
          x.price: {type: decimal}
          x.at: {type: timestamp}
          x.kind: {type: string}
          x.remark: {type: string, nullable: true}
    """
    row = {"price": Decimal("1.25"), "at": AT, "kind": "a", "remark": "-"}
    fixes = ["x.paise = x.paise / 100", "x.price = x.price * x.paise", "x.at = x.at - interval '2 hours'"]
    fixes += ["x.kind = 'b'", "x.remark = nullif(x.remark, '-')"]
    rows = [*({"x": row | {"paise": paise}} for paise in (1200, 1234)), {"x": None}]

    assert repair(rules, record("Outer", x=["null", inner]), rows, *fixes) == [
        {"x": {"paise": 12, "price": Decimal("1500.00"), "at": AT.replace(hour=6), "kind": "b", "remark": None}},
        "the fix of x.paise does not give a whole number that is exact; round() it",
        {"x": None},
    ]


def test_other_fields_keep_their_meaning_in_the_contracts_schema(repair):
    def kind(*symbols):
        return {"type": "enum", "name": "Kind", "symbols": symbols}

    tags = {"type": "array", "items": ["null", "int", "string"]}
    writer = record("Reading", id="long", height="double", at=MILLIS, kind=kind("a", "b", "c"), tags=tags, n="long")
    reader = record(
        "Reading", id="long", level="double", at=MICROS, kind=kind("b", "a"), tags=tags, n="int", on="boolean"
    )
    row = {"id": 1, "at": AT, "kind": "a", "tags": [None, 1, "x"], "n": 7}
    rows = [row | {"height": 5.0} | other for other in ({}, {"kind": "c"}, {"n": 2**40})]

    assert repair(READER, writer, rows, "level = height", reader=with_defaults(reader, on=True)) == [
        row | {"level": 5.0, "on": True},
        "the repaired record cannot be written: kind is an enum symbol that the schema lacks",
        "the repaired record cannot be written: n does not fit in int",
    ]


def test_a_fix_touches_only_its_own_kind_of_record(repair):
    rules = """
        records:
          Start: {fields: {level: {type: double, max: 100}}}
          Stop: {fields: {level: {type: double, max: 100}}}
    """
    union = [record("Start", level="double"), record("Stop", level="double")]

    found = repair(rules, union, [("Start", {"level": 500.0}), ("Stop", {"level": 500.0})], "Start.level = level / 10")

    assert found == [{"level": 50.0}, "Stop.level is 500, expected at most 100"]


@pytest.mark.parametrize(
    ("fixes", "options", "expected"),
    [
        (["level"], {}, "is not FIELD = SQL"),
        (["levl = 1"], {}, "did you mean level?"),
        (["level = levl"], {}, "did you mean level?"),
        (["level = zzz"], {}, "not a field of the selected records\n  hint: text goes in 'single quotes'"),
        (["level = avg(level)"], {}, "avg() is not among the functions"),
        (["level = (select 1)"], {}, "SELECT looks beyond one record"),
        (["level = 'low'"], {}, "the SQL gives String, and level is double"),
        (["level = 1 +"], {}, "not one whole expression"),
        (["level = 1) or (true"], {}, "not one whole expression"),
        (["level = 1", "level = 2"], {}, "sets level twice"),
        ([], {"where": "level"}, "not true or false"),
        ([], {"where": " "}, "--where is empty"),
        ([], {"dropped_headers": frozenset({"__value_schema_id"})}, "would make records unreadable"),
    ],
)
def test_a_mistake_in_the_command_is_explained(repair, fixes, options, expected):
    with pytest.raises(UnusableInput) as raised:
        repair(LEVEL_RULES, READING, readings([150]), *fixes, **options)

    assert expected in str(raised.value)


@pytest.mark.parametrize(("status", "is_worth_waiting_for"), [(503, True), (403, False)])
def test_a_registry_that_is_away_when_a_reader_is_registered_is_an_outage(
    repair, registry, status, is_worth_waiting_for
):
    registry.fail(status, only=lambda method, path: method == "POST" and "t.validated-value/versions" in path)

    with pytest.raises(EnvironmentFailure) as failure:
        repair(READER, record("Reading", id="long"), [{"id": 1}], "level = 1", reader=READING)

    assert isinstance(failure.value, Outage) is is_worth_waiting_for
