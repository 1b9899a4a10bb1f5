"""What a contract's text means, however an editor saved it."""

import codecs
import json
from datetime import UTC, datetime, timedelta

import pytest

from gatekeeper.contract.diagnostics import ContractError
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.model import ReaderSubject, Topics
from tests.support.judging import HEAD, lint_findings, logical, record, write_contract

RIDES = r"""
format: 1                       # the default
name: rides
version: 2.1.0
owner: {team: rides-backend, on_call: "#rides-oncall", escalation: "…", repo: "…", runbook: "…"}
topic: rides
reader_schemas: [rides.avsc]
event_time: completed_at
unknown_fields: allow
field_order: any
tombstones: forward
fields:
  ride_id:      {type: uuid, unique: true}
  city:         {type: string, values: [Shillong, Tura, Jowai]}
  phone:        {type: string, pattern: '^\+\d{8,15}$', sensitive: true}
  fare:         {type: long, unit: rupees, min: 0, max: 50000, varies: true}
  fare_paise:   {type: long, unit: paise, min: 0, optional: true}
  tip_paise:    {type: long, min: 0, on_fail: default, default: 0}
  rating:       {type: int, nullable: true, sentinels: [-1], max_null_share: 0.4}
  completed_at: {type: timestamp, timezone: UTC}
rules:
  - {name: both_fares_agree, sql: "fare_paise = fare * 100", on_fail: warn}
  - {name: one_ride_at_a_time, unique: [phone, completed_at], within: 10m}
pandera: rides_checks:Rides
window: {size: 1000, max_wait: 1s, max_fail_share: 0.5}
guarantees:
  freshness: {p99: 5m}
  max_silence: 15m
  late: {after: 1h, on_fail: warn}
  volume: {per: 1d, min: 1000000, max: 5000000}
"""


def load(folder, text, **files):
    return load_contract(write_contract(folder, text, **files))


def only_field(folder, keys):
    return load(folder, f"fields:\n  x: {{{keys}}}").fields[0]


def test_a_contract_that_uses_every_section_loads_with_paths_relative_to_its_file(tmp_path):
    (tmp_path / "rides.yaml").write_text(RIDES)
    (tmp_path / "rides.avsc").write_text("// as the model reads it\n" + json.dumps(record(fare="long")))
    (tmp_path / "rides_checks.py").write_text(
        "import pandera.polars as pa\nclass Rides(pa.DataFrameModel):\n    fare: int"
    )

    contract = load_contract(tmp_path / "rides.yaml")

    assert contract.label == "rides@2.1.0"
    assert contract.topics == Topics("rides", "rides.validated", "rides.quarantine", "rides.gatekeeper-state")
    assert [reader.label for reader in contract.readers] == ["rides.avsc"]
    assert [field.name for field in contract.fields if field.column.sensitive] == ["phone"]
    assert [(rule.name, rule.on_fail) for rule in contract.sql_rules] == [("both_fares_agree", "warn")]
    assert [(rule.within_records, rule.within) for rule in contract.unique_rules] == [
        (100_000, None),
        (1_000_000, timedelta(minutes=10)),
    ]
    assert contract.event_time.name == "completed_at"
    assert contract.guarantees.freshness == {"p99": timedelta(minutes=5)}
    assert contract.team_schema.label == "rides_checks:Rides"


def test_four_keys_are_enough_and_the_rest_have_defaults(tmp_path):
    contract = load(tmp_path, "fields: {x: int}")

    assert contract.topics is None
    waits = {"max_wait": timedelta(seconds=1), "max_doubt": timedelta()}
    assert contract.window.model_dump() == {"size": 1000, **waits, "max_fail_share": 0.5}
    assert contract.producer is None
    assert (contract.unknown_fields, contract.field_order, contract.tombstones) == ("allow", "any", "forward")
    assert (contract.fields[0].nullable, contract.fields[0].on_fail) == (False, "quarantine")


def test_by_is_inherited_by_all_but_its_own_field_and_names_a_kinds_field_in_full(tmp_path):
    text = """
drift: {by: shop}
fields: {shop: string, total: long, weight: {type: long, drift: {by: null}}}
records: {Paid: {fields: {currency: string, amount: {type: long, drift: {by: currency}}}}}
"""

    by = {field.name: field.drift.by for field in load(tmp_path, text).fields}

    assert by == {
        "shop": None,
        "total": "shop",
        "weight": None,
        "Paid.currency": "shop",
        "Paid.amount": "Paid.currency",
    }


def test_topics_and_readers_have_a_long_form(tmp_path):
    text = "topic: {source: a, quarantine: dlq}\nreader_schemas: [{subject: s, version: 3}, {subject: t}]\n"

    contract = load(tmp_path, text + "fields: {x: int}")

    assert contract.topics == Topics("a", "a.validated", "dlq", "a.gatekeeper-state")
    assert contract.reader_subjects == (ReaderSubject("s", "3"), ReaderSubject("t", "latest"))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("utf-32"),
    ],
    ids=["bom", "crlf", "cr", "utf-16-le", "utf-16-be", "utf-16-le-bare", "utf-16-be-bare", "utf-32"],
)
def test_a_contract_and_its_reader_mean_the_same_in_any_unicode_encoding(tmp_path, saved):
    path = tmp_path / "contract.yaml"
    path.write_bytes(saved(HEAD + "reader_schemas: v1.avsc\nfields:\n  x: {type: string, values: [Zürich]}\n"))
    (tmp_path / "v1.avsc").write_bytes(saved("// a comment\n" + json.dumps(record(x="string"), indent=2)))

    contract = load_contract(path)

    assert contract.fields[0].values == ("Zürich",)
    assert [spec.name for spec in contract.readers[0].schema.fields()] == ["x"]


def test_a_contract_written_as_json_keeps_its_emoji(tmp_path):
    assert only_field(tmp_path, f'"type": "string", "values": {json.dumps(["🚲"])}').values == ("🚲",)


@pytest.mark.parametrize(("typed", "meant"), [("1.0", "1.0.0"), ("1.10", "1.10.0"), ("v2", "2.0.0")])
def test_a_version_is_never_read_as_a_number(tmp_path, typed, meant):
    path = tmp_path / "contract.yaml"
    path.write_text(HEAD.replace("1.0.0", typed) + "fields: {x: int}")

    assert load_contract(path).version == meant


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        (
            "type: string, values: [NO, SE, on, 007, 1.10, 12:30, 'null']",
            ("NO", "SE", "on", "007", "1.10", "12:30", "null"),
        ),
        ("type: int, values: [010, 1_000, 1e3, 2.0]", (10, 1000, 2)),
        ("type: boolean, values: [yes, False]", (True, False)),
        ("type: timestamp, timezone: Asia/Dhaka, values: ['2026-01-01 06:00']", (datetime(2026, 1, 1, tzinfo=UTC),)),
        ("type: timestamp, epoch: nanos, values: [1767225600000000000]", (datetime(2026, 1, 1, tzinfo=UTC),)),
    ],
)
def test_a_fields_type_decides_what_its_values_mean(tmp_path, keys, values):
    assert only_field(tmp_path, keys).values == values


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("250ms", 0.25), ("5 min", 300), ("1h 30m", 5400), ("1.5H", 5400), ("2 days", 172_800), ("0", 0)],
)
def test_a_duration_may_be_spelt_as_people_do(tmp_path, typed, seconds):
    contract = load(tmp_path, f"fields: {{x: int}}\nwindow: {{max_wait: {typed}}}")

    assert contract.window.max_wait == timedelta(seconds=seconds)


def test_anchors_and_merges_work_and_keys_that_start_with_x_are_the_users_own(tmp_path, recwarn):
    contract = load(
        tmp_path,
        """
        x-shared: &count {type: int, min: 0, max: 9}
        x-capped: &cap {max: 1}
        x-again: &cap {max: 5}
        fields:
          a: *count
          b: {<<: *count, max: 99, x-note: mine}
          x-request-id: {<<: [*cap, *count]}
        """,
    )

    assert [(f.name, f.min, f.max) for f in contract.fields] == [("a", 0, 9), ("b", 0, 99), ("x-request-id", 0, 5)]
    assert not recwarn


def test_a_contract_with_mistakes_raises_all_its_errors_and_a_warning_does_not_raise(tmp_path):
    with pytest.raises(ContractError) as raised:
        load(tmp_path, "fields: {a: integer, b: {type: int, min: x}, c: {type: int, default: 1}}")

    assert [found.code for found in raised.value.diagnostics] == ["bad_value", "bad_value"]
    assert only_field(tmp_path, "type: int, default: 1").name == "x"


@pytest.mark.parametrize(
    ("keys", "read", "accepted"),
    [
        ("type: int", {"type": ["null", "int"], "default": None}, True),
        ("type: int", {"type": "int"}, False),
        ("type: int", {"type": "int", "default": 0}, False),
        ("type: int, default: 1", {"type": "int", "default": 0}, False),
        ("type: int, default: 0", {"type": "long", "default": 0}, True),
        ("type: boolean, default: false", {"type": "boolean", "default": False}, True),
        ("type: string, default: n/a", {"type": ["string", "null"], "default": "n/a"}, True),
        ("type: date, default: 1970-01-02", {"type": logical("int", "date"), "default": 1}, True),
        ("type: date, default: 1970-01-02", {"type": logical("int", "date"), "default": 0}, False),
        ("type: timestamp, default: 1970-01-01", {"type": logical("long", "timestamp-millis"), "default": 0}, True),
        ("type: decimal, default: -1", {"type": logical("bytes", "decimal", precision=4), "default": "\xff"}, True),
    ],
)
def test_a_reader_may_fill_an_optional_field_only_with_null_or_the_stated_default(tmp_path, keys, read, accepted):
    text = f"reader_schemas: v1.avsc\nfields: {{x: {{{keys}, optional: true}}}}"

    findings = lint_findings(tmp_path, text, v1=record() | {"fields": [{"name": "x", **read}]})

    assert [found.partition(":")[0] for found in findings] == ([] if accepted else ["hidden_default"])


def test_an_optional_field_of_one_record_is_not_held_against_its_namesake_in_another(tmp_path):
    paid = record("Paid") | {"fields": [{"name": "x", "type": ["null", "int"], "default": None}]}
    text = "reader_schemas: v1.avsc\nrecords: {Paid: {fields: {x: {type: int, optional: true}}}}"

    assert lint_findings(tmp_path, text, v1=[paid, record("Viewed", x="int")]) == []
