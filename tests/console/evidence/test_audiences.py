"""What the console, the report and a download show of a record, and what they never do."""

import csv
import io
import json
from dataclasses import replace

import pytest

from gatekeeper.console.evidence.comparison import compare_schemas
from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.guesses import GuessKind, Renamed, Swapped
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.known import AVRO
from gatekeeper.quarantine.inspect.export import export_chunks, writer_for
from gatekeeper.quarantine.inspect.viewing import Audience, RecordViewer, bytes_text
from gatekeeper.state.ledger import Ledger
from tests.support.finding_header import encode_header
from tests.support.judging import body, enum, framed, record, write_contract
from tests.support.scenes import SECRET, entry

PLAIN = "fields: {fare: long, city: string}"
PRIVATE = """
fields:
  fare: long
  phone: {type: long, sensitive: true}
  rider: record
  contacts: map
  contacts[].number: {type: string, sensitive: true}
"""
RENAME = ReadingKind.MISSING_FIELD.finding("fare", guess=GuessKind.RENAMED.guess(Renamed("fare_inr")), holder="it")
BROWSERS = (Audience.OPERATOR, Audience.REPORT)


class OneSchema:
    def __init__(self, schema):
        self.parsed = AVRO.parse(json.dumps(schema))

    def lookup(self, _):
        return self.parsed

    def fetch_all(self, _):
        pass


def held(schema, value, finding):
    made = entry(7, reason=finding.reason, detail=finding.detail, finding=encode_header([finding]).decode())
    made.message.set_value(framed(1, body(schema, value)))
    made.message.set_key(SECRET.encode())
    return made


def viewer(folder, text, schema, audience):
    return RecordViewer(load_contract(write_contract(folder, text)), OneSchema(schema), Ledger(), audience)


def all_shown(viewing, one):
    [view] = viewing.views([one])
    downloads = [b"".join(export_chunks(kind, [[one]], viewing)).decode() for kind in ("csv", "jsonl")]
    return repr([view.cells(), view.sentences(), view.key, view.obstacle and bytes_text(view, 99), downloads])


@pytest.mark.parametrize(
    ("text", "audience", "cells"),
    [
        (PLAIN, Audience.OPERATOR, {"fare_inr": 250, "note": "hi"}),
        (PLAIN, Audience.REPORT, {"fare_inr": 250}),
        (PRIVATE, Audience.OPERATOR, {"fare_inr": "<masked>", "note": "<masked>"}),
        (PRIVATE, Audience.REPORT, {"fare_inr": "<masked>"}),
    ],
)
def test_a_renamed_value_is_shown_unless_the_contract_has_a_sensitive_field(tmp_path, text, audience, cells):
    schema = record(fare_inr="long", note="string")

    [view] = viewer(tmp_path, text, schema, audience).views([held(schema, {"fare_inr": 250, "note": "hi"}, RENAME)])

    assert (dict(view.cells()), view.new_names) == (cells, ["fare_inr"])


CONTACTS = {"type": "map", "values": record("Contact", number="string")}
SWAP = GuessKind.SWAPPED.guess(Swapped("phone"))
HIDING_PLACES = {
    "a record of which no field is listed": (
        record(rider=record("Rider", tel="string")),
        {"rider": {"tel": SECRET}},
        RENAME,
    ),
    "a record in place of a number": (record(fare=record("Fare", tel="string")), {"fare": {"tel": SECRET}}, RENAME),
    "the keys of a map": (record(contacts=CONTACTS), {"contacts": {SECRET: {"number": "1"}}}, RENAME),
    "a field that it is swapped with": (
        record(fare="long", phone="long"),
        {"fare": int(SECRET), "phone": 250},
        replace(ReadingKind.WRONG_VALUE.finding("fare", value=int(SECRET), expected="less"), guess=SWAP),
    ),
    "the symbol of an unlisted enum": (
        record(faith=enum("Faith", f"S{SECRET}")),
        {"faith": f"S{SECRET}"},
        ReadingKind.UNREADABLE.finding("faith", reader="r.avsc", symbol=f"S{SECRET}", problem="is unknown"),
    ),
}


@pytest.mark.parametrize("audience", BROWSERS)
@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_browser_gets_no_value_that_may_be_sensitive(tmp_path, place, audience):
    schema, value, finding = HIDING_PLACES[place]
    one = held(schema, value, finding)
    [whole] = viewer(tmp_path, PRIVATE, schema, Audience.TRUSTED).views([one])

    assert SECRET in repr(whole.cells())
    assert SECRET not in all_shown(viewer(tmp_path, PRIVATE, schema, audience), one)


@pytest.mark.parametrize("audience", BROWSERS)
def test_nor_the_bytes_of_a_record_that_cannot_be_read(tmp_path, audience):
    one = held("string", SECRET, RENAME)

    shown = all_shown(viewer(tmp_path, PRIVATE, record(a="long"), audience), one)

    assert "<masked> (13 bytes)" in shown
    assert SECRET not in shown
    assert SECRET.encode().hex() not in shown


def test_nor_the_defaults_and_symbols_of_a_schema(tmp_path):
    def schema(*symbols):
        fields = record(kind=enum("Kind", *symbols), faith=enum("Faith", *symbols))["fields"]
        return record() | {"fields": [*fields, {"name": "note", "type": "string", "default": SECRET}]}

    text = f"reader_schemas: [model.avsc]\nfields:\n  kind: {{type: string, sensitive: true, values: [A, '{SECRET}']}}"
    contract = load_contract(write_contract(tmp_path, text, model=schema("A")))

    [found] = compare_schemas([1], contract, OneSchema(schema("A", f"S{SECRET}")), contract.readers, ["kind"])

    assert found.rows[0].fault == "model.avsc lacks some of its symbols"
    assert SECRET not in repr(found)


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_download_is_the_exported_file_and_reads_a_chunk_only_when_it_is_due(tmp_path, kind):
    schema = record(fare="long", city="string")
    viewing, file = viewer(tmp_path, PLAIN, schema, Audience.OPERATOR), tmp_path / f"x.{kind}"
    chunks = [[held(schema, {"fare": n, "city": "Tura"}, RENAME)] for n in range(5)]
    unread = iter(chunks)

    pieces = export_chunks(kind, unread, viewing)
    start = next(pieces) + next(pieces)

    assert len(list(unread)) >= 3
    assert writer_for(file)(chunks, viewing, file) == 5
    assert file.read_bytes() == b"".join(export_chunks(kind, chunks, viewing))
    assert file.read_bytes().startswith(start)


@pytest.mark.parametrize("text", ["=1+1", " =1", "+1", "-1", "@A1", "\t=1", "\r=1", "\n=1", "＝1", '",=1', "\0=1"])
def test_no_cell_of_a_download_is_a_formula(tmp_path, text):
    schema = record(fare="long", city="string")
    one = held(schema, {"fare": 1, "city": text}, replace(RENAME, field=text))
    one.message.set_key(text.encode())

    data = b"".join(export_chunks("csv", [[one]], viewer(tmp_path, PLAIN, schema, Audience.OPERATOR)))

    names, cells = csv.reader(io.StringIO(data.decode(), newline=""))
    assert len(names) == len(cells)
    assert [cell for cell in cells if cell.lstrip("\0 \t\r\n")[:1] in set("=+-@＝")] == []
