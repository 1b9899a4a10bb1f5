"""What `lint` says of a contract that loads, and the JSON Schema that editors check it with."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from gatekeeper.contract.loader import inspect_contract
from tests.support.judging import enum, logical, record

ROOT = Path(__file__).parents[2]
HEAD = "name: test\nversion: 1.0.0\nowner: {team: testers, on_call: '#t'}\n"
READ = "reader_schemas: r.avsc\n"
EVERY_KEY = r"""
format: 1
name: rides
version: 2.1.0
owner: {team: rides-backend, on_call: "#rides-oncall", escalation: "…", repo: "…", runbook: "…"}
consumers:
  - {team: pricing, contact: "#pricing", use: surge model, pins: "2", fields: [fare, city]}
topic: rides
reader_schemas: [rides.avsc]
compatibility: FULL_TRANSITIVE
change_policy: {notice: 90d}
event_time: completed_at
unknown_fields: allow
field_order: any
tombstones: forward
changelog: false
fields:
  ride_id:      {type: uuid, unique: true}
  city:         {type: string, values: [Shillong, Tura, Jowai]}
  phone:        {type: string, pattern: '^\+\d{8,15}$', sensitive: true}
  fare:         {type: long, unit: rupees, min: 0, max: 50000, varies: true, drift: {mode: fixed, on_fail: warn},
                 deprecated: {since: 2026-12-01, remove_after: 2027-03-01, use: fare_paise}}
  fare_paise:   {type: long, unit: paise, min: 0, optional: true}
  tip_paise:    {type: long, min: 0, on_fail: default, default: 0}
  rating:       {type: int, nullable: true, sentinels: [-1], max_null_share: 0.4}
  completed_at: {type: timestamp, timezone: UTC}
rules:
  - {name: both_fares_agree, sql: "fare_paise = fare * 100", on_fail: warn}
  - {name: one_ride_at_a_time, unique: [phone, completed_at], within: 10m}
pandera: rides_checks:Rides
window: {size: 1000, max_wait: 1s, max_doubt: 10s, max_fail_share: 0.5}
producer: {header: x-host}
drift: {by: city, max_hold: 30m, on_fail: mark}
profile: rides.profile.json
guarantees:
  freshness: {p99: 5m}
  max_silence: 15m
  late: {after: 1h, on_fail: warn}
  volume: {per: 1d, min: 1000000, max: 5000000}
  completeness: {per: 1d, min: 0.999}
"""


PROFILE = {
    "format": 1,
    "source": "file",
    "records": 1000,
    "window_size": 1000,
    "windows": 1,
    "window_ms": 0,
    "fields": {},
}


def zeroed(**fields):
    return record() | {"fields": [{"name": name, "type": kind, "default": 0} for name, kind in fields.items()]}


def field(keys):
    return f"fields: {{x: {{unit: m, {keys}}}}}"


# A » marks the place that the finding has to point at.
ADVICE = [
    ("fields: {»speed: double}", None, "no_unit"),
    (field("type: int, deprecated: {since: 2026-01-01, »remove_after: 2026-11-30}"), None, "overdue_deprecation"),
    (
        field("type: int, deprecated: {since: 2026-12-01, »remove_after: 2026-12-09}")
        + "\nchange_policy: {notice: 9d}",
        None,
        "short_notice",
    ),
    (field("type: int") + "\nconsumers: [{team: t, »fields: [y]}]", None, "unlisted_field"),
    ("fields: {x: string, y: string}\ndrift: {»by: y}", None, "no_effect"),
    (field("type: int, drift: {»max_hold: 1h}"), None, "no_effect"),
    (field("type: int, drift: {»on_fail: mark}"), None, "no_effect"),
    (field("type: int") + "\nwindow: {»max_doubt: 10s}", None, "no_effect"),
    (READ + field("»type: string"), record(x="double"), "schema_conflict"),
    (READ + field("»type: timestamp"), record(x="long"), "schema_mismatch"),
    (READ + field("type: int, »nullable: true"), record(x="int"), "schema_mismatch"),
    (READ + field("type: string, »values: [A, B]"), record(x=enum("E", "A")), "schema_mismatch"),
    (READ + "fields: {»citty: string}", record(city="string"), "schema_mismatch"),
    (READ + "fields: {»x: {type: double, unit: m}}", zeroed(x="double"), "real_default"),
    ("reader_schemas: [»r.avsc]\n" + field("type: int, min: 1"), zeroed(x="int", y="int"), "real_default"),
]
QUIET = [
    (field("type: int") + "\nwindow: {max_doubt: 10s}\nproducer: {header: x-host}", None),
    ("fields: {userId: long, order_id: long, hour: int, n_items: int, kind: {type: int, values: [1, 2]}}", None),
    (field("type: int, deprecated: {since: 2026-01-01, remove_after: 2026-12-01}"), None),
    (field("type: int") + "\nconsumers: [{team: t, pins: 0, fields: [y]}]", None),
    ("fields: {p.q: string}\nconsumers: [{team: t, fields: [p]}]", None),
    (READ + field("type: int"), record(x=["null", "double"])),
    (READ + field("type: timestamp"), record(x=logical("long", "timestamp-micros"))),
    (READ + field("type: int, optional: true"), record()),
    (READ + field("type: int, min: 1"), zeroed(x="int")),
    (READ + field("type: int, nullable: true, sentinels: 0"), zeroed(x="int")),
    (READ + field("type: int, optional: true, default: 0"), zeroed(x="int")),
    (READ + "records: {A: {fields: {x: string}}, B: {fields: {x: boolean}}}", [record("A", x="string"), record("C")]),
]


@pytest.mark.parametrize(("marked", "reader", "code"), ADVICE)
def test_each_weak_spot_is_one_finding_at_its_place_and_stops_no_gate(shell, marked, reader, code):
    shell.write({"c.yaml": HEAD + marked.replace("»", ""), "r.avsc": reader})
    before = (HEAD + marked).partition("»")[0].split("\n")

    exit_code, report = shell.json("lint", "c.yaml")

    assert [(f["line"], f["column"], f["code"]) for f in report["findings"]] == [
        (len(before), len(before[-1]) + 1, code)
    ]
    assert (exit_code, shell("lint", "c.yaml", "--strict")[0]) == (int(code == "schema_conflict"), 1)
    assert inspect_contract(Path("c.yaml"))[1] == []


@pytest.mark.parametrize(("text", "reader"), QUIET)
def test_what_is_sound_gets_no_advice(shell, text, reader):
    shell.write({"c.yaml": HEAD + text, "r.avsc": reader})

    assert shell.json("lint", "c.yaml")[1]["findings"] == []


@pytest.mark.parametrize(
    ("drift", "own", "lines"),
    [
        ("{by: y, max_hold: 1h}", "{}", []),
        ("{by: y, max_hold: 1h}", "none", []),
        ("{by: y, mode: fixed}", "{}", [5]),
        ("{max_hold: 1h, on_fail: mark}", "{}", [5]),
        ("{max_hold: 1h, on_fail: mark}", "{on_fail: quarantine}", []),
        ("{on_fail: warn}", "{max_hold: 1h}", [7]),
    ],
)
def test_a_key_of_drift_is_idle_only_if_no_field_that_it_reaches_uses_it(shell, drift, own, lines):
    text = f"profile: p.json\ndrift: {drift}\nfields:\n  x: {{type: string, drift: {own}}}\n  y: string"
    shell.write({"c.yaml": HEAD + text, "p.json": PROFILE})

    findings = shell.json("lint", "c.yaml")[1]["findings"]

    assert [found["line"] for found in findings if found["code"] == "no_effect"] == lines


def test_an_owner_without_an_on_call_is_a_warning(shell):
    shell.write({"c.yaml": HEAD.replace(", on_call: '#t'", "") + "fields: {x: string}"})
    expected = """\
c.yaml:3:1: warning: no_on_call: alerts will not say whom to call
  hint: add `on_call:` with a channel or a rota
1 contract: 0 errors, 1 warning
"""

    assert shell("lint", "c.yaml") == (0, expected, "")


def test_a_contract_with_every_key_loads_and_is_published_with_its_profile(shell):
    shell.write(
        {
            "rides.yaml": EVERY_KEY,
            "rides.avsc": record(fare="long"),
            "rides.profile.json": PROFILE,
            "rides_checks.py": "import pandera.polars as pa\nclass Rides(pa.DataFrameModel):\n    fare: int",
        }
    )

    contract, _ = inspect_contract(Path("rides.yaml"))

    assert (contract.compatibility, contract.change_policy.notice.days) == ("FULL_TRANSITIVE", 90)
    assert [(each.team, each.pins, each.fields) for each in contract.consumers] == [("pricing", "2", ["fare", "city"])]
    assert [(each.name, each.deprecated.use) for each in contract.fields if each.deprecated] == [("fare", "fare_paise")]
    assert (shell("lint", "rides.yaml")[0], shell("publish", "rides.yaml", "--catalog", "cat")[0]) == (0, 0)
    assert Path("cat/rides/2.1.0/rides.profile.json").exists()
    assert shell("diff", "cat/rides/2.1.0/rides.yaml", "rides.yaml")[1].startswith("rides 2.1.0 to 2.1.0: no change")


def complaints(text):
    """As an editor sees the file: with numbers and booleans, and dates as text."""
    data = json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))
    schema = json.loads((ROOT / "docs/contract.schema.json").read_text())
    return [error.message for error in Draft7Validator(schema).iter_errors(data)]


def test_the_published_json_schema_is_the_one_that_lint_prints(shell):
    code, output, _ = shell("lint", "--json-schema")

    Draft7Validator.check_schema(json.loads(output))
    stored = (ROOT / "docs/contract.schema.json").read_text()
    assert (code, output == stored) == (0, True), "run: gatekeeper lint --json-schema > docs/contract.schema.json"


def test_the_json_schema_accepts_the_examples_and_the_short_forms():
    short = """\
x-mine: {any: thing}
topic: {source: a, validated: b}
reader_schemas: a.avsc
drift: {mode: fixed, median: none, p5: {warn: 20%}, psi: 0.3, mean_ratio: off, trailing: 1d 12h}
window: {max_wait: 0, max_fail_share: 40%}
rules: [{name: r, unique: x, within: 5000}]
fields: {x: int, y: {type: date, min: 2026-01-01, sentinels: 0, unique: {within: 10m}, drift: none, x-a: 1}}
"""
    examples = [file.read_text() for file in (ROOT / "rules/contracts").rglob("*.yaml")]

    assert [complaints(text) for text in (EVERY_KEY, HEAD + short, *examples)] == [[]] * (len(examples) + 2)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "fields: {x: integer}",
        "fields: {x: {min: 1}}",
        field("type: int, maximum: 1"),
        "fields: {}\nwindow: {max_wait: 5}",
        field("type: int, on_fail: mark"),
        "fields: {}\nproducer: {header: h, field: x}",
        "fields: {}\nproducer: {}",
    ],
)
def test_the_json_schema_refuses_a_mistake_of_form(text):
    assert complaints(HEAD + text)
