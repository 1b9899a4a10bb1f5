"""`quarantine summary` says what stopped, why, whose it is and what to run."""

import shlex
from dataclasses import replace

import pytest
from confluent_kafka import Producer

from gatekeeper.contract.loader import load_contract
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.inspect.summary import summarise
from gatekeeper.quarantine.inspect.summary_output import summary_text
from tests.support import scenes
from tests.support.topics import Raw, encode_avro, send

WHOLE = """\
inspected.weather.quarantine (weather@1.0.0): 136 records (132 waiting, 4 dismissed)

Incident cbf0304f (open): fail_share humidity
  found         humidity breaks its rules in 40 of 40 records, over the limit of 50%, so its meaning may have changed
  likely cause  humidity looks like percent (×100)
  records       40 (all waiting)
  reasons       40 out_of_range humidity
  produced      2026-01-01T04:40:00Z to 2026-01-01T05:19:00Z
  offsets       280..319 in partition 0
  schema ids    1
  episodes      cbf0304f.64ca26 (open): 40 records, since 2026-01-01T04:40:00Z
  next          # See the records
                gatekeeper quarantine show weather.yaml --incident cbf0304f
                # Work out a repair, and check it against the data (a dry run)
                gatekeeper quarantine repair weather.yaml cbf0304f

Incident e50fd42e (closed): missing_field temp
  found         temp is not in the writer's schema
  likely cause  temp may have been renamed to temperature
  records       10 (6 waiting, 4 dismissed)
  produced      2026-01-01T03:20:00Z to 2026-01-01T03:29:00Z
  offsets       200..209 in partition 0
  schema ids    2
  episodes      e50fd42e.153ef8 (closed): 10 records, since 2026-01-01T03:20:00Z
  ended         records of that shape were no longer sent
  next          # See the records
                gatekeeper quarantine show weather.yaml --incident e50fd42e
                # Work out a repair, and check it against the data (a dry run)
                gatekeeper quarantine repair weather.yaml e50fd42e

Incident 9d081530 (closed): fail_share temp
  found         temp breaks its rules in 40 of 40 records, over the limit of 50%, so its meaning may have changed
  likely cause  temp looks like Fahrenheit (×1.8 + 32)
  records       80 (all waiting)
  reasons       70 out_of_range temp, 10 fail_share temp
  produced      2026-01-01T01:20:00Z to 2026-01-01T02:39:00Z
  offsets       80..159 in partition 0
  schema ids    1
  episodes      9d081530.a08453 (closed): 80 records, since 2026-01-01T01:20:00Z
  ended         its rule passed again
  next          # See the records
                gatekeeper quarantine show weather.yaml --incident 9d081530
                # Work out a repair, and check it against the data (a dry run)
                gatekeeper quarantine repair weather.yaml 9d081530

Outside incidents: out_of_range temp
  first found   temp is 59, expected -10 to 45 celsius
  records       5 (all waiting)
  produced      2026-01-01T01:15:00Z to 2026-01-01T01:19:00Z
  offsets       75..79 in partition 0
  schema ids    1
  note          They border on incident 9d081530, and probably have its cause.
  next          # See the records
                gatekeeper quarantine show weather.yaml --reason out_of_range --field temp --offsets 75..79
                # Work out a repair, and check it against the data (a dry run)
                gatekeeper quarantine repair weather.yaml 9d081530

Outside incidents: not_framed
  first found   the value has no schema id
  likely cause  the value looks like JSON
  records       1 (waiting)
  produced      2026-01-01T02:50:00Z
  offsets       170 in partition 0
  next          # See the records
                gatekeeper quarantine show weather.yaml --reason not_framed
                # If they are of no use, dismiss them
                gatekeeper quarantine dismiss weather.yaml --reason not_framed --note WHY

Left out: 3 of the records in inspected.weather.quarantine, which no gate of inspected.weather wrote.

Owner: stations
  on call: #stations
  repo: javascript:void(0)
  runbook: https://example.com/weather
"""


def test_it_names_each_cause_with_its_counts_owner_and_next_command(cli, weather):
    assert cli(weather, "summary", exit_code=1) == WHOLE


def test_json_has_the_same_facts(cli, weather):
    found = cli(weather, "summary", "--format", "json", exit_code=1)
    assert (found["records"], found["waiting"], found["outcomes"]) == (136, 132, {"dismissed": 4})
    assert found["reasons"] == {"out_of_range": 115, "fail_share": 10, "missing_field": 10, "not_framed": 1}
    fahrenheit = found["incidents"][2]
    assert {key: fahrenheit[key] for key in ("status", "reason", "likely_cause", "first_time", "offsets")} == {
        "status": "closed",
        "reason": "fail_share",
        "likely_cause": "temp looks like Fahrenheit (×1.8 + 32)",
        "first_time": "2026-01-01T01:20:00.000Z",
        "offsets": [{"partition": 0, "first": 80, "last": 159}],
    }


def test_the_commands_that_it_suggests_run_and_select_just_their_records(cli, weather):
    found = cli(weather, "summary", "--until", "2026-01-01T05:00", "--format", "json", exit_code=1)
    for problem in found["incidents"] + found["others"]:
        _, _, name, _, *flags = shlex.split(problem["next"][0])
        assert len(cli(weather, name, *flags, "--limit", 0, "--format", "json")["records"]) == problem["records"]
    _, _, name, _, *flags = shlex.split(found["others"][0]["next"][1])
    [plan] = cli(weather, name, *flags, "--format", "json")["episodes"]
    assert plan["left_outside"] == found["others"][0]["records"] - plan["outside_incident"] < plan["outside_incident"]


def test_it_is_clean_when_nothing_selected_waits(cli, weather):
    assert cli(weather, "summary", "--offsets", "200..203", "--format", "json")["waiting"] == 0
    assert cli(weather, "summary", "--key", "nobody").startswith(
        "inspected.weather.quarantine (weather@1.0.0): no records selected\n"
    )


def test_under_the_wrong_group_no_incident_is_called_closed(cli, weather):
    found = cli(weather, "summary", "--group", "other", "--format", "json", exit_code=1)
    assert {incident["status"] for incident in found["incidents"]} == {"unknown"}
    assert "Is --group right?" in found["notes"][0]


def test_no_reader_joins_or_moves_a_group(cli, weather, kafka):
    for command in ("summary", "list"):
        cli(weather, command, "--offsets", "200..203", "--group", "onlooker")
    assert "onlooker" not in [group.group_id for group in kafka.admin.list_consumer_groups().result().valid]


def test_halts_warnings_and_incidents_that_share_records_are_all_shown(cli, kafka, registry, topic, tmp_path):
    text = (
        f"name: shared\nversion: 1.0.0\nowner: {{team: t}}\ntopic: {topic}\nwindow: {{size: 40}}\nfields:\n"
        "  temp: {type: double, max: 5}\n  humidity: {type: double, max: 5}\n"
        "  station: {type: string, varies: true, on_fail: warn}\n  firmware: {type: int, max: 7, on_fail: halt}\n"
    )
    rows = [{"station": "s", "temp": 9.0, "humidity": 9.0, "firmware": 7 + n // 40} for n in range(41)]
    scene = scenes.staged(
        kafka, registry, tmp_path, text, lambda _: encode_avro(registry.url, topic, scenes.READING, rows)
    )
    found = cli(scene.judge(exit_code=1), "summary", "--format", "json", exit_code=1)
    assert [(each["field"], each["status"], each["records"], each["beside"]) for each in found["incidents"]] == [
        ("temp", "open", 40, None),
        ("humidity", "open", 0, found["incidents"][0]["id"]),
        ("station", "warning", 0, None),
    ]
    assert found["halts"] == [{"partition": 0, "offset": 40, "detail": "firmware is 8, expected at most 7"}]
    assert "gatekeeper resume shared.yaml" in cli(scene, "summary", exit_code=1)
    cli(scene, "report")
    assert "Partition 0 is halted at offset 40" in (tmp_path / "shared-quarantine.html").read_text()


def test_it_works_on_the_broker_that_is_built_into_the_client(tmp_path):
    cluster = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    broker = next(iter(cluster.list_topics(timeout=10).brokers.values()))
    address = f"{broker.host}:{broker.port}"
    headers = [("gatekeeper.source", b"inspected.weather/0/5"), ("gatekeeper.reason", b"not_framed")]
    for name in ("inspected.weather", "inspected.weather.quarantine", "inspected.weather.gatekeeper-state"):
        send(address, name, [Raw(b"x", headers=headers)])
    (tmp_path / "c.yaml").write_text(scenes.WEATHER)
    with LogReader(Connection({"bootstrap.servers": address}, {}), "g") as reader:
        text = summary_text(summarise(reader, load_contract(tmp_path / "c.yaml"), "g"))
    assert text.startswith("inspected.weather.quarantine (weather@1.0.0): 1 record (waiting)\n")


def test_a_topic_that_no_gate_has_guarded_is_explained(cli, weather, topic, tmp_path):
    (tmp_path / "c.yaml").write_text(scenes.WEATHER.replace("inspected.weather", topic))
    assert cli(replace(weather, contract=tmp_path / "c.yaml"), "summary", exit_code=3) == (
        f"the topic {topic}.quarantine does not exist\n"
        "  hint: `gatekeeper run` creates it; check the contract's `topic`, and which cluster this is\n"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--reason out_of_rang", "--reason 'out_of_rang' is not a reason\n  hint: did you mean out_of_range?"),
        ("--offsets 9..7", "--offsets 9..7 ends before it starts\n  hint: write 7..9"),
        ("--offsets ..", "--offsets '..' is not a range of offsets\n  hint: write 7, 7..9, 7.. or ..9"),
        ("--since 1h --until 2h", "--since 1h is not before --until 2h\n  hint: swap them, or remove one"),
        ("--key hex:0", "--key 'hex:0' is not hexadecimal\n  hint: write two digits a byte, such as hex:00ff"),
        ("--schema-id one", "--schema-id 'one' is neither a number nor a GUID"),
    ],
)
def test_a_mistaken_filter_is_explained(cli, tmp_path, words, message):
    unreached = scenes.Scene(tmp_path / "c.yaml", "", "")
    assert cli(unreached, "summary", *words.split(), exit_code=2) == f"{message}\n"
