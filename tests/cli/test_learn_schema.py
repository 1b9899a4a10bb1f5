"""`gatekeeper learn` from a schema alone, and with a contract in ODCS."""

import json
from pathlib import Path
from textwrap import dedent

import pytest

from gatekeeper.contract.loader import load_contract
from tests.support.examples import run
from tests.support.judging import HEAD, array, enum, logical, record
from tests.support.topics import encode_avro

TRIP = record(
    "Trip",
    km=["null", "double"],
    state=enum("State", "open", "null"),
    email="string",
    stops=array(record("Stop", at=logical("long", "timestamp-millis"))),
    mixed=["string", "long"],
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trip.avsc").write_text(json.dumps(TRIP))


def test_a_schema_file_gives_types_nulls_and_symbols_and_becomes_the_reader(capsys):
    assert run(capsys, "learn", "trip.avsc", "-o", "trips.yaml", "--topic", "trips", "--window", 50) == (
        0,
        "Wrote trips.yaml from trip.avsc: 6 fields, with no bounds and no profile.\n"
        "Left out, as no one type stands for them: mixed\n"
        "Add units and bounds. Once there is history, `gatekeeper learn --update` adds a profile.\n",
    )
    assert Path("trips.yaml").read_text().partition("name:")[2] == dedent("""\
         trips
        version: 1.0.0
        owner: {team: unassigned}  # who is paged when records are stopped
        topic: trips
        reader_schemas: trip.avsc
        window: {size: 50}
        fields:
          km: {type: double, nullable: true}
          state: {type: string, values: [open, "null"]}
          email: {type: string, sensitive: true}
          stops: {type: array}
          "stops[]": {type: record}
          "stops[].at": {type: timestamp}
    """)


def test_a_union_of_records_gives_an_entry_for_each(capsys):
    Path("events.avsc").write_text(json.dumps([record("shop.Paid", amount="long"), record("Ping")]))

    assert run(capsys, "learn", "events.avsc", "-o", "events.yaml", "--format", "json") == (
        0,
        '{"contract": "events@1.0.0", "fields": ["shop.Paid.amount"], "left_out": []}\n',
    )
    assert load_contract(Path("events.yaml")).records == ("shop.Paid", "Ping")


def test_a_subject_needs_only_the_registry_and_names_the_topic(capsys, registry):
    encode_avro(registry.url, "trips", record("Trip", km="double"), [{"km": 1.0}])
    learn = ("learn", "--schema-registry", registry.url, "--subject")

    assert run(capsys, *learn, "trips-value", "-o", "trips.yaml")[0] == 0
    assert load_contract(Path("trips.yaml")).topics.source == "trips"
    assert run(capsys, *learn, "trips", "-o", "other.yaml") == (
        2,
        "the registry has no trips version latest\n  hint: a topic's subject is usually TOPIC-value\n",
    )


def test_a_file_that_is_no_schema_is_refused_and_nothing_is_written(capsys):
    Path("trip.avsc").write_text("{")

    code, output = run(capsys, "learn", "trip.avsc", "-o", "trips.yaml")

    assert (code, output.partition(": Expecting")[0]) == (2, "trip.avsc is not a usable Avro schema: it is not JSON")
    assert not Path("trips.yaml").exists()


@pytest.mark.parametrize("name", ["apache_interop", "debezium_envelope", "datagen_pizza_orders"])
def test_other_projects_schemas_give_contracts_that_their_own_records_meet(capsys, shared, name):
    assert run(capsys, "learn", shared / f"corpus/avro/{name}.avsc", "-o", "made.yaml")[0] == 0
    assert run(capsys, "fixtures", "made.yaml", "-o", "made.avro", "--count", 20)[0] == 0
    assert run(capsys, "check", "made.yaml", "made.avro")[0] == 0


def test_an_update_of_an_odcs_file_writes_the_profile_that_it_names_and_nothing_else(capsys):
    Path("own.yaml").write_text(HEAD + "window: {size: 50}\nfields: {km: double}")
    Path("data.csv").write_text("km\n" + "".join(f"{row * 37 % 101}.5\n" for row in range(600)))
    text = run(capsys, "export", "own.yaml", "--to", "odcs")[1]
    Path("odcs.yaml").write_text(text)

    assert run(capsys, "learn", "data.csv", "-o", "odcs.yaml", "--update") == (
        2,
        "odcs.yaml is an ODCS file, which learn does not edit\n  hint: put `profile: odcs.profile.json` in its"
        " top-level `gatekeeper` custom property; --update then writes only the profile\n",
    )
    Path("odcs.yaml").write_text(text := text + "      profile: odcs.profile.json\n")
    assert run(capsys, "learn", "data.csv", "-o", "odcs.yaml", "--update")[0] == 0
    assert Path("odcs.yaml").read_text() == text
    assert "km" in load_contract(Path("odcs.yaml")).profile.fields
