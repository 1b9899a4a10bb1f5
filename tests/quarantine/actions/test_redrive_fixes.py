"""`--fix` and `--where` on a real broker."""

import json

from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.support.judging import record
from tests.support.on_call import judge, redrive, rows_read, say
from tests.support.stream import LEVEL_RULES, READING, readings
from tests.support.topics import headers_of

READER = LEVEL_RULES + "reader_schemas: [reading.avsc]\n"


def test_a_fix_is_shown_first_keeps_the_records_own_schema_and_is_marked(stream):
    stream.create(READER, reading=READING)
    wider = record("Reading", id="long", level="float", site="string")
    sent = stream.send([row | {"site": f"s{row['id']}"} for row in readings([1500, 2500, 99_000])], wider)
    judge(stream)

    shown = say(stream, "quarantine redrive", "--fix", "level = level / 100", "--where", "site <> 's1'", exit_code=1)
    redrive(stream, "--fix", "level = level / 100", "--apply", exit_code=1)

    assert "Fixed: 1, at offset 0 of partition 0\n  0/0  level 1500 → 15\n" in shown
    assert "Still out_of_range on level: 1, at offset 2 of partition 0\n  0/2  level 99000 → 990\n" in shown
    assert rows_read(stream) == [{"id": 0, "level": 15.0, "site": "s0"}, {"id": 1, "level": 25.0, "site": "s1"}]
    assert stream.validated()[0].value()[:5] == sent[0].value[:5]
    assert [headers_of(message)["gatekeeper.fixed"] for message in stream.validated()] == ["level", "level"]


def test_a_renamed_field_is_read_and_the_record_written_in_the_contracts_schema(stream):
    reader = record("Reading", id="long", level="double", site=["null", "string"])
    reader["fields"][2]["default"] = None
    stream.create(READER, reading=reader)
    renamed, rows = record("Reading", id="int", height="double"), [{"id": 1, "height": 5.0}]
    stream.send(rows, renamed)
    stream.send(rows, renamed, id_in_header=True)
    judge(stream)

    assert redrive(stream, "--fix", "level = height")["fixed"]["samples"][0]["changes"] == [
        {"field": "level", "before": "missing", "after": "5"}
    ]
    assert "validated" not in json.dumps(subjects(stream))
    redrive(stream, "--fix", "level = height", "--apply")

    assert rows_read(stream, reader) == [{"id": 1, "level": 5.0, "site": None}] * 2


def subjects(stream):
    with SchemaRegistryClient({"url": stream.registry.url}) as client:
        return client.get_subjects()


def test_a_sensitive_value_is_neither_shown_nor_kept(stream):
    stream.create("fields: {phone: {type: string, pattern: '^[+]', sensitive: true}}")
    stream.send([{"phone": "9955501"}], record(phone="string"))
    judge(stream)

    shown = say(stream, "quarantine redrive", "--fix", "phone = '+9955501'", "--apply")

    assert rows_read(stream) == [{"phone": "+9955501"}]
    assert "99555" not in shown
    assert not any(b"99555" in (message.value() or b"") for message in stream.state())


def test_where_reads_headers_and_takes_their_names_and_values_as_text(stream):
    stream.create()
    for number, host in enumerate([b"pod-1", b"pod-2", b"\xff", b"header('x-host')", None]):
        stream.send(readings([1500], number), headers=[("x-host", b"replaced"), ("x-host", host), ("it's \"", host)])
    stream.send(readings([1500], 5))
    judge(stream)

    def selected(where):
        fixed = redrive(stream, "--fix", "level = level / 100", "--where", where)["fixed"]
        return [sample["offset"] for sample in fixed["samples"]]

    assert selected("header('x-host') = 'pod-2'") == [1]
    assert selected("HEADER ( 'it''s \"' ) like 'pod-%' and id > 0 -- header(") == [1]
    assert selected("header('x-host') in ('hex:ff', 'header(''x-host'')')") == [2, 3]
    assert selected("header('x-host') is null") == [4, 5]
    refusal = say(stream, "quarantine redrive", "--where", "header(id) = 'a'", exit_code=2)
    assert refusal.startswith("--where: header() takes a name in single quotes")
