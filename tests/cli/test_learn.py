"""`gatekeeper learn`, from a file and from a topic."""

import json
from pathlib import Path

import polars as pl
import pytest

from gatekeeper.cli.main import main
from gatekeeper.contract.loader import load_contract
from tests.judge.drift.stations import readings
from tests.support.judging import record
from tests.support.topics import send_avro

REPORT = """\
Learned from 2,000 records: 40 windows of 50, each of up to 8h 20m.

at        time      guards nulls, stuck values, time zone
seq       counter   guards nulls, stuck values, zeros, sign
station   code      guards nulls, new codes, code shares, swapped codes
                    blind to stuck values for under 75 records, stuck at 'north' for under 75 records
temp      measure   guards nulls, stuck values, conversions, zeros, range, steps, jumps, spread
humidity  measure   guards nulls, all null, stuck values, conversions, zeros, sign, range, steps, tiny values,
                      spread

Backtest: fitted to the first two thirds of history, and tried on the last 667 records.
  Learned checks would have stopped 0 (0%).
  For comparison, `drift: fixed` would have stopped 100 (15%), most for humidity (15%).

Wrote stations.yaml and stations.profile.json.
Next: gatekeeper check stations.yaml FILE, or gatekeeper run stations.yaml --shadow
"""
CONTRACT = """\
# Written by `gatekeeper learn`, and yours to edit: `gatekeeper learn --update` keeps what you write.
# Drift is judged by the profile. Add `min`, `max` or `values` for what must hold in every record,
# and `unit` for better guesses at a cause.
name: stations
version: 1.0.0
owner: {team: unassigned}  # who is paged when records are stopped
topic: stations  # the topic to guard
event_time: at
window: {size: 50, max_doubt: 10s}
profile: stations.profile.json
# A change is held until someone accepts it. With the next line, one that has no known cause is forwarded with
# a mark after that time. A real change then costs no outage, but a moderate fault gets through too.
# drift: {max_hold: 30m}
fields:
  at:       {type: timestamp}               # time
  seq:      {type: long}                    # counter
  station:  {type: string}                  # code, seen 'north', 'south', 'east', 'west'
  temp:     {type: double}                  # measure, seen 6.7 to 24.1
  humidity: {type: double, nullable: true}  # measure, seen 0.3 to 0.9
"""
LEARN = ("learn", "past.csv", "-o", "stations.yaml")


def rows(first=0, count=2000, *more):
    return readings().slice(first, count).select("at", "seq", "station", "temp", "humidity", *more)


@pytest.fixture
def gatekeeper(tmp_path, monkeypatch, capsys):
    """Call it with arguments, for the exit code and everything printed. History is in past.csv."""
    monkeypatch.chdir(tmp_path)
    rows().write_csv("past.csv")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_it_writes_a_contract_and_says_what_that_guards(gatekeeper):
    assert gatekeeper(*LEARN) == (0, REPORT)
    assert Path("stations.yaml").read_text() == CONTRACT


def test_the_contract_is_usable_unedited(gatekeeper):
    gatekeeper(*LEARN)
    rows(2000, 500).write_csv("good.csv")
    rows(2000, 500).with_columns((pl.col("temp") * 1.8 + 32).round(1)).write_csv("bad.csv")

    assert gatekeeper("lint", "stations.yaml")[0] == 0
    assert gatekeeper("check", "stations.yaml", "good.csv")[0] == 0
    code, text = gatekeeper("check", "stations.yaml", "bad.csv")
    assert code == 1
    assert "500 quarantined" in text
    assert "(since row 0); likely cause: temp looks like Fahrenheit (×1.8 + 32)" in text


def test_it_finds_the_producer_and_the_segments_and_an_update_only_suggests_them(gatekeeper):
    price = pl.col("flow") * pl.col("station").replace_strict({"north": 1, "south": 80}, default=9)
    pod = pl.format("pod-{}", pl.col("seq") % 3)
    readings()[:1000].select("station", price=price, pod=pod).write_csv("past.csv")
    written = "name: s\nversion: 1\nowner: {team: t}\nprofile: s.json\nwindow: {size: 50}\n"
    written += "fields: {station: string, price: double, pod: string}\n"
    Path("s.yaml").write_text(written)

    text, updated = gatekeeper(*LEARN)[1], gatekeeper("learn", "past.csv", "-o", "s.yaml", "--update")[1]

    contract = load_contract(Path("stations.yaml"))
    assert (contract.producer.field, [field.drift.by for field in contract.fields]) == ("pod", [None, "station", None])
    assert "by the field pod, of which 3 values were seen.\nEach station has its own normal for price.\n" in text
    assert "  producer: {field: pod}\n  window: {max_doubt: 10s}\n  drift: {by: station} on price\n" in updated
    assert Path("s.yaml").read_text() == written
    Path("s.yaml").write_text(written.replace("price: double", "price: {type: double, drift: {by: pod}}"))
    assert "stale_profile: the profile was not fitted with price by pod" in gatekeeper("lint", "s.yaml")[1]
    gatekeeper("learn", "past.csv", "-o", "s.yaml", "--update")
    assert "stale_profile" not in gatekeeper("lint", "s.yaml")[1]


def test_a_number_since_1970_can_be_the_event_time(gatekeeper):
    rows(0, 300).with_columns(pl.col("at").dt.epoch("ms")).write_csv("past.csv")

    gatekeeper(*LEARN, "--event-time", "at")

    assert load_contract(Path("stations.yaml")).event_time.epoch == "millis"


def test_a_timestamp_without_dashes_or_colons_is_learned_as_one(gatekeeper):
    rows(0, 300).write_csv("past.csv", datetime_format="%Y%m%dT%H%M%SZ")

    gatekeeper(*LEARN)

    assert load_contract(Path("stations.yaml")).event_time.name == "at"


def test_the_same_history_gives_the_same_profile(gatekeeper):
    gatekeeper(*LEARN)
    first = Path("stations.profile.json").read_text()

    gatekeeper(*LEARN, "--update")

    assert Path("stations.profile.json").read_text() == first


def test_json_has_the_coverage_and_both_backtests(gatekeeper):
    report = json.loads(gatekeeper(*LEARN, "--window", "100", "--format", "json")[1])

    assert (report["records"], report["window"], report["event_time"]) == (2000, 100, "at")
    assert [field["role"] for field in report["fields"]] == ["time", "counter", "code", "measure", "measure"]
    assert report["backtest"]["learned"]["quarantined"] == 0 < report["backtest"]["fixed"]["quarantined"]


@pytest.mark.slow
def test_an_update_keeps_what_people_wrote_and_adds_only_what_is_new(gatekeeper):
    gatekeeper(*LEARN)
    lines = [line for line in Path("stations.yaml").read_text().splitlines(keepends=True) if " seq:" not in line]
    written = "".join(lines).replace("unassigned", "weather") + "\n# Agreed in March.\nx-ticket:   'W-1'\n"
    Path("stations.yaml").write_text(written)
    rows(0, 3000, "load").write_csv("past.csv")

    code, text = gatekeeper(*LEARN, "--update", "--window", "100")

    loads = rows(0, 3000, "load")["load"]
    added = f"  load: {{type: long, optional: true}}  # measure, seen {loads.min()} to {loads.max():,}\n"
    expected = written.replace("size: 50", "size: 100").replace("\n# Agreed", added + "\n# Agreed")
    assert (code, Path("stations.yaml").read_text()) == (0, expected)
    assert "not guarded: seq." in text
    assert load_contract(Path("stations.yaml")).profile.records == 3000


@pytest.mark.parametrize(
    "written",
    [
        "name: s\r\nversion: 1\r\nowner: {team: t}\r\nfields:\r\n  temp:\r\n    type: double # in °C",
        "{name: s, version: 1, owner: {team: t}, window: {}, fields: {temp: double}}",
        "name: s\nversion: 1\nx-t: &t double\nowner: {team: t}\nwindow:\n  max_wait: 2s\nfields:\n  temp: *t\n",
        "name: s\nversion: 1\nowner: {team: t}\nfields: {temp: double}\ndescription: |\n  Two\n  lines.\n",
        "name: s\nversion: 1\nowner: {team: t}\nprofile: lost.json\nfields: {temp: {type: double, drift: learned}}\n",
    ],
    ids=range(5),
)
def test_an_update_gives_a_profile_to_a_contract_that_people_wrote(gatekeeper, written):
    Path("stations.yaml").write_bytes(written.encode())

    assert gatekeeper(*LEARN, "--update", "--window", "80")[0] == 0

    contract, text = load_contract(Path("stations.yaml")), iter(Path("stations.yaml").read_bytes().decode())
    assert (list(contract.profile.fields), contract.window.size) == (["temp"], 80)
    assert all(character in text for character in written), "only insertions"


WRITERS = {"csv": pl.DataFrame.write_csv, "jsonl": pl.DataFrame.write_ndjson, "parquet": pl.DataFrame.write_parquet}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_column_of_unknown_type_is_left_out_until_it_has_values(gatekeeper, suffix):
    past, empty = f"past.{suffix}", rows(0, 300).with_columns(coupon=None)
    learn, filled = ("learn", past, "-o", "stations.yaml"), empty.with_columns(coupon=pl.col("seq") % 7)
    WRITERS[suffix](empty, past)
    filled.write_parquet("typed.parquet")

    for flags in ((), ("--update",)):
        assert "no value to tell their type by: coupon." in gatekeeper(*learn, *flags)[1]
        assert "coupon" not in Path("stations.yaml").read_text()
    assert gatekeeper("check", "stations.yaml", "typed.parquet")[0] == 0

    WRITERS[suffix](filled, past)
    assert "new in history: coupon." in gatekeeper(*learn, "--update")[1]
    assert "coupon: {type: long, optional: true}" in Path("stations.yaml").read_text()


def test_a_column_with_a_declared_type_needs_no_values(gatekeeper):
    rows(0, 300).with_columns(coupon=pl.lit(None, pl.String)).write_parquet("past.parquet")

    assert "Left out" not in gatekeeper("learn", "past.parquet", "-o", "stations.yaml")[1]
    assert "{type: string, nullable: true}" in Path("stations.yaml").read_text()


def test_a_field_that_was_taken_out_does_not_return_after_a_spell_of_nulls(gatekeeper):
    gatekeeper(*LEARN)
    written = "".join(line for line in CONTRACT.splitlines(keepends=True) if " seq:" not in line)
    Path("stations.yaml").write_text(written)

    for history in (rows(0, 300).with_columns(seq=None), rows(0, 300)):
        history.write_csv("past.csv")
        assert gatekeeper(*LEARN, "--update")[0] == 0

    assert Path("stations.yaml").read_text() == written


def test_a_column_without_values_cannot_be_the_event_time(gatekeeper):
    rows(0, 300).with_columns(at=None).write_csv("past.csv")

    code, text = gatekeeper(*LEARN, "--event-time", "at")

    assert code == 2
    assert "at has no value in history" in text


def test_parity_compares_a_column_of_unknown_type(gatekeeper):
    Path("a.csv").write_text("id,coupon\n1,\n2,\n")
    Path("b.csv").write_text("id,coupon\n1,\n2,5\n")

    assert gatekeeper("parity", "a.csv", "a.csv", "--key", "id")[0] == 0
    for sides in (("a.csv", "b.csv"), ("b.csv", "a.csv")):
        code, text = gatekeeper("parity", *sides, "--key", "id")
        assert code == 1
        assert "coupon" in text


def test_nested_and_repeated_fields_are_learned(gatekeeper):
    records = [
        {"pickup": {"lat": row["temp"]}, "stops": [{"load": row["load"]}] * (row["seq"] % 3), "tags": [row["station"]]}
        for row in readings()[:1500].to_dicts()
    ]
    Path("past.jsonl").write_text("".join(json.dumps(one) + "\n" for one in records[:1200]))
    Path("bad.jsonl").write_text("".join(json.dumps(one | {"stops": [{"load": 0}]}) + "\n" for one in records[1200:]))

    assert gatekeeper("learn", "past.jsonl", "-o", "rides.yaml")[0] == 0
    assert gatekeeper("check", "rides.yaml", "past.jsonl")[0] == 0
    assert "stops[].load looks stuck at 0" in gatekeeper("check", "rides.yaml", "bad.jsonl")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("learn", "-o", "a.yaml"), "there is no history to learn from"),
        (("learn", "gone.csv", "-o", "a.yaml"), "gone.csv"),
        (("learn", "empty.csv", "-o", "a.yaml"), "no record"),
        (("learn", "past.csv", "-o", "past.csv"), "learn would overwrite past.csv"),
        (("learn", "past.csv", "-o", "empty.csv"), "empty.csv exists"),
        (("learn", "past.csv", "-o", "gone/a.yaml"), "cannot be written"),
        (("learn", "past.csv", "-o", "a.yaml", "--update"), "a.yaml cannot be read"),
        (("learn", "past.csv", "-o", "a.yaml", "--event-time", "att"), "did you mean at?"),
        (("learn", "past.csv", "-o", "a.yaml", "--event-time", "temp"), "temp is double"),
        (("learn", "past.csv", "-o", "a.yaml", "--since", "2h"), "--since and --until are for a topic"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(gatekeeper, arguments, message):
    Path("empty.csv").write_text("a,b\n")

    code, text = gatekeeper(*arguments)

    assert (code, sorted(path.name for path in Path().iterdir())) == (2, ["empty.csv", "past.csv"])
    assert message in text


def test_a_topic_is_learned_by_partition(gatekeeper, kafka, registry, topic):
    kafka.create_topic(topic, partitions=2)
    history = readings()[:3000].select("station", "load").to_dicts()
    schema = record(station="string", load="int")
    send_avro(
        kafka.bootstrap, registry.url, topic, schema, history, partition=lambda row: int(row["station"] == "north")
    )
    servers = "--bootstrap-servers", kafka.bootstrap, "--schema-registry", registry.url

    code, text = gatekeeper("learn", "--topic", topic, "-o", "t.yaml", *servers)

    contract = load_contract(Path("t.yaml"))
    assert (code, contract.topics.source, contract.profile.records) == (0, topic, 3000)
    assert sorted(contract.profile.baselines) == [0, 1]
    assert "Learned checks would have stopped 0 (0%)." in text


def test_history_from_before_a_field_was_added_is_not_left_out_in_silence(gatekeeper, kafka, registry, topic):
    kafka.create_topic(topic)
    send_avro(kafka.bootstrap, registry.url, topic, record(a="int"), [{"a": n} for n in range(30)])
    send_avro(kafka.bootstrap, registry.url, topic, record(a="int", b="int"), [{"a": n, "b": n} for n in range(10)])
    servers = "--bootstrap-servers", kafka.bootstrap, "--schema-registry", registry.url
    learn, contract = ("learn", "--topic", topic, "-o", "t.yaml", *servers), Path("t.yaml")

    text = gatekeeper(*learn)[1]

    assert "cannot read them: 30 records.\n  The first: b is not in the writer's schema\n" in text
    assert "give b `optional: true` and --update" in text
    contract.write_text(contract.read_text().replace("b: {type: int", "b: {optional: true, type: int"))
    code, text = gatekeeper(*learn, "--update")
    assert (code, "cannot read" in text) == (0, False)


def test_a_topics_history_can_be_cut_to_a_good_stretch_of_time(gatekeeper, kafka, registry, topic):
    kafka.create_topic(topic)
    good = [{"hour": hour, "load": hour % 7} for hour in range(24, 48)]
    history = [{"hour": 23, "old": 1}], good, [{"hour": 48, "renamed": 1}]
    for part in history:
        schema = record(**dict.fromkeys(part[0], "int"))
        send_avro(kafka.bootstrap, registry.url, topic, schema, part, timestamp=lambda row: row["hour"] * 3_600_000)
    learn = "learn", "--topic", topic, "--bootstrap-servers", kafka.bootstrap, "--schema-registry", registry.url

    assert gatekeeper(*learn, "-o", "t.yaml", "--since", "1970-01-02", "--until", "1970-01-03")[0] == 0

    contract = load_contract(Path("t.yaml"))
    assert ([field.name for field in contract.fields], contract.profile.records) == (["hour", "load"], len(good))
    code, text = gatekeeper(*learn, "-o", "u.yaml", "--since", "1971-01-01")
    assert (code, text.splitlines()[0]) == (2, f"{topic} has no record in that time")
