"""`list`, `show` and `export` decode records, keep text as text, and mask what is sensitive."""

import csv
import json
import re
from dataclasses import replace
from decimal import Decimal

import polars as pl
import pytest

from tests.support import scenes
from tests.support.judging import record
from tests.support.scenes import CONTROL, FORMULA, SECRET
from tests.support.topics import encode_avro


def offsets(found):
    return [each["offset"] for each in found["records"]]


def steady(text):
    return re.sub(r"quarantined  \S+", "quarantined  NOW", text)


def test_list_gives_three_lines_a_record_and_says_when_there_are_more(cli, weather):
    assert (
        cli(weather, "list", "--offsets", "159..", "--limit", 3)
        == """\
0/159  2026-01-01T02:39:00Z  waiting  fail_share temp  incident 9d081530  key s1
  temp breaks its rules in 30 of 40 records, over the limit of 50%, so its meaning may have changed (since offset 80)
  temp=35 station='s1' humidity=0.25 firmware=7
0/170  2026-01-01T02:50:00Z  waiting  not_framed  key s0
  the value has no schema id
  b'{"temp": 3}' (11 bytes)
0/200  2026-01-01T03:20:00Z  dismissed  missing_field temp  incident e50fd42e  key s0
  temp is not in the writer's schema
  station='s0' temperature=15 humidity=0.75 firmware=7
There are more than 3: narrow the selection, or raise --limit (0 for all).
"""
    )


def test_show_gives_every_violation_beside_the_record(cli, weather):
    assert (
        steady(cli(weather, "show", "--offsets", "80"))
        == """\
Partition 0, offset 80
  status       waiting
  reason       out_of_range temp
  violations   temp is 59, expected -10 to 45 celsius
               temp breaks its rules in 40 of 40 records, over the limit of 50%, so its meaning may have changed \
(since offset 80); likely cause: temp looks like Fahrenheit (×1.8 + 32)
  incident     9d081530
  produced     2026-01-01T01:20:00Z
  quarantined  NOW under weather@1.0.0, at inspected.weather.quarantine/0/5
  schema id    1
  key          s0
  record
    station   's0'
  > temp      59
    humidity  0.75
    firmware  7
"""
    )


def test_show_gives_bytes_where_it_cannot_decode(cli, weather):
    assert (
        steady(cli(weather, "show", "--reason", "not_framed"))
        == """\
Partition 0, offset 170
  status       waiting
  reason       not_framed
  violations   the value has no schema id; it looks like JSON
  produced     2026-01-01T02:50:00Z
  quarantined  NOW under weather@1.0.0, at inspected.weather.quarantine/0/85
  key          s0
  header       trace: abc
  bytes        b'{"temp": 3}' (11 bytes)
"""
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--since 2026-01-01T01:16 --until 2026-01-01T01:18", [76, 77]),
        ("--reason not_framed --reason missing_field --offsets ..201", [170, 200, 201]),
        ("--field humidity --offsets 318..", [318, 319]),
        ("--key s1 --offsets ..79", [75, 77, 79]),
        ("--key hex:7330 --offsets ..79", [76, 78]),
        ("--schema-id 2 --waiting", [*range(204, 210)]),
        ("--partition 1", []),
    ],
)
def test_filters_select(cli, weather, words, expected):
    assert offsets(cli(weather, "list", *words.split(), "--format", "json")) == expected


def test_a_dismissed_record_says_who_and_why(cli, weather):
    (shown,) = cli(weather, "show", "--offsets", 200, "--format", "json")["records"]
    assert (shown["status"], shown["decision"]["note"]) == ("dismissed", "test <b>data")
    assert shown["record"] == {"station": "s0", "temperature": 15.0, "humidity": 0.75, "firmware": 7}


def test_the_three_formats_hold_the_same_records(cli, weather, tmp_path):
    for name in ("x.jsonl", "x.csv", "x.parquet"):
        assert cli(weather, "export", "-o", tmp_path / name) == f"Wrote 136 records to {tmp_path / name}.\n"
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600
    lines = [json.loads(line) for line in (tmp_path / "x.jsonl").read_text().splitlines()]
    assert lines == cli(weather, "list", "--limit", 0, "--format", "json")["records"]
    for table in (pl.read_parquet(tmp_path / "x.parquet"), pl.read_csv(tmp_path / "x.csv", infer_schema_length=None)):
        assert table["gatekeeper.offset"].to_list() == [line["offset"] for line in lines]
        assert table["temp"].to_list() == [(line["record"] or {}).get("temp") for line in lines]
        assert [text and json.loads(text) for text in table["gatekeeper.record"]] == [line["record"] for line in lines]
        assert table["gatekeeper.bytes"].drop_nulls().to_list() == ["hex:" + b'{"temp": 3}'.hex()]
    assert len(list(tmp_path.iterdir())) == 3


def test_an_empty_export_still_has_its_columns(cli, weather, tmp_path):
    last = ["station", "temp", "humidity", "gatekeeper.episode", "gatekeeper.producer"]
    for name, read in (("x.csv", pl.read_csv), ("x.parquet", pl.read_parquet)):
        cli(weather, "export", "-o", tmp_path / name, "--partition", 9)
        assert read(tmp_path / name).columns[-5:] == last


def test_an_export_that_fails_leaves_the_older_file(cli, weather, registry, tmp_path):
    (tmp_path / "x.csv").write_text("older")
    registry.fail(503)
    printed = cli(replace(weather, registry_url=registry.url), "export", "-o", tmp_path / "x.csv", exit_code=3)
    assert printed.startswith("the registry answered 503")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]


def test_a_file_that_cannot_be_written_is_explained(cli, weather):
    assert "end the name with .jsonl, .csv or .parquet" in cli(weather, "export", "-o", "x.txt", exit_code=2)
    assert "a folder that exists" in cli(weather, "export", "-o", "nowhere/x.csv", exit_code=2)
    assert "end the name with .html" in cli(weather, "report", "-o", "weather.yaml", exit_code=2)


def test_every_type_is_exported(cli, kafka, registry, topic, tmp_path):
    text = (
        f"name: kinds\nversion: 1.0.0\nowner: {{team: t}}\ntopic: {topic}\nfields:\n"
        "  at: {type: timestamp, epoch: millis}\n  price: {type: decimal, max: 1}\n  blob: {type: bytes}\n"
        "  day: {type: date, max: 1970-01-01}\n  stops: {type: array, max_length: 1}\n  stops[].lat: {type: float}\n"
    )
    schema = record(
        at="long",
        price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        blob="bytes",
        day={"type": "int", "logicalType": "date"},
        stops={"type": "array", "items": record("Stop", lat="float")},
    )
    good = {"at": scenes.START_MS, "price": Decimal("0.01"), "blob": b"\xff", "day": 0, "stops": []}
    changes = [{"at": 2**62}, {"price": Decimal("1.27")}, {"day": 9}, {"stops": [{"lat": 0.1}] * 2}]
    rows = [good | change for change in [{}, *changes, {"stops": [{"lat": float("nan")}]}]]
    scene = scenes.staged(kafka, registry, tmp_path, text, lambda _: encode_avro(registry.url, topic, schema, rows))
    cli(scene.judge(), "export", "-o", "x.csv")
    with (tmp_path / "x.csv").open(newline="") as file:
        assert [[row[name] for name in ("at", "price", "blob", "day", "stops[].lat")] for row in csv.DictReader(file)][
            :4
        ] == [
            ["", "0.010000000", "hex:ff", "1970-01-01", ""],
            ["2026-01-01T00:00:00.000000+0000", "1.270000000", "hex:ff", "1970-01-01", ""],
            ["2026-01-01T00:00:00.000000+0000", "0.010000000", "hex:ff", "1970-01-10", ""],
            ["2026-01-01T00:00:00.000000+0000", "0.010000000", "hex:ff", "1970-01-01", "[0.1, 0.1]"],
        ]
    cli(scene, "export", "-o", "x.parquet")
    assert len(pl.read_parquet(tmp_path / "x.parquet").to_dicts()) == 5
    cli(scene, "report")
    assert (tmp_path / "kinds-quarantine.html").read_text().count('<figure class="distribution">') == 5


def test_nothing_from_a_record_acts_on_a_terminal(cli, rides):
    for words, code in ((["summary"], 1), (["list"], 0), (["show", "--limit", 0, "--show-sensitive"], 0)):
        lines = cli(rides, *words, "--offsets", 1, exit_code=code).split("\n")
        assert all(line.isprintable() for line in lines)
        assert any(repr(CONTROL) in line for line in lines)


def test_no_cell_of_a_csv_is_a_formula(cli, rides, tmp_path):
    cli(rides, "export", "-o", tmp_path / "x.csv")
    with (tmp_path / "x.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert (rows[2]["city"], rows[2]["fare"]) == (f"'{FORMULA}", "-5")
    assert "\x1b" not in (tmp_path / "x.csv").read_text()


def test_a_sensitive_value_is_nowhere_until_it_is_asked_for(cli, rides, tmp_path, monkeypatch):
    monkeypatch.setenv("GATEKEEPER_SHOW_SENSITIVE", "true")

    def outputs(*flags):
        yield from (cli(rides, name, "--limit", 0, *flags) for name in ("list", "show"))
        for name in ("x.jsonl", "x.csv", "x.parquet"):
            cli(rides, "export", "-o", file := tmp_path / name, *flags)
            yield str(pl.read_parquet(file).to_dicts()) if name == "x.parquet" else file.read_text()

    for text in [*outputs(), cli(rides, "summary", "--key", SECRET, exit_code=1)]:
        assert SECRET not in text
        assert SECRET.encode().hex() not in text
    assert all(SECRET in text for text in outputs("--show-sensitive"))


def test_a_field_that_was_marked_later_is_masked_in_old_details(cli, weather, tmp_path):
    (tmp_path / "c.yaml").write_text(scenes.WEATHER.replace("unit: celsius", "sensitive: true"))
    (shown,) = cli(replace(weather, contract=tmp_path / "c.yaml"), "show", "--offsets", 75, "--format", "json")[
        "records"
    ]
    assert shown["detail"] == "temp is a sensitive value, expected -10 to 45 celsius"
