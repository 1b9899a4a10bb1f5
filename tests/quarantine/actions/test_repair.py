"""`quarantine repair` on a real broker: what it releases is what the producer meant, once."""

import random
import shlex
from dataclasses import replace

import pytest
from confluent_kafka import TopicPartition

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import UnusableInput
from gatekeeper.quarantine.actions.repair.action import RepairIncident
from gatekeeper.state.decisions import local_actor
from tests.docs.pages import ROOT
from tests.support.fares import (
    FARE_RULES,
    RIDE,
    create,
    in_paise,
    incident,
    repair,
    rides,
    send_judged,
    spoilt,
    validated_by_id,
)
from tests.support.judging import record
from tests.support.on_call import ask, connection_of, judge, rows_read, say
from tests.support.topics import Raw, headers_of, send

TRUTH = rides(900)


def counts(report):
    return [(each["fix"], each["release"], each["unsure"]) for each in report["episodes"]]


def action_for(stream):
    return RepairIncident(load_contract(stream.contract), stream.group, incident(stream)["id"])


def expire(stream, topic, offset):
    for future in stream.kafka.admin.delete_records([TopicPartition(topic, 0, offset)]).values():
        future.result()


def test_the_first_example_is_repaired_to_the_rupee_by_the_command_that_the_summary_gives(stream):
    truth = [{"city": row["city"], "fare": row["fare"]} for row in rides(2000)]
    stream.create()
    text = (ROOT / "examples/first/rides.yaml").read_text()
    stream.contract.write_text(text.replace("topic: rides", f"topic: {stream.topic}"))
    stream.send(in_paise(truth, range(1000, 2000)), record("Ride", city="string", fare="long"))
    judge(stream)
    _, *words, _, name, _, _ = shlex.split(incident(stream)["next"][1])

    shown = say(stream, " ".join(words), name)
    assert rows_read(stream) == truth[:1000]
    say(stream, " ".join(words), name, "--apply")

    assert "fare looks like paise (×100)" in shown
    assert f"0/1000  fare {truth[1000]['fare'] * 100} → {truth[1000]['fare']}\n" in shown
    assert shown.endswith("This was a dry run. Add --apply to do it.\n")
    assert rows_read(stream) == truth


def test_a_fault_in_mid_window_is_repaired_in_every_partition_once_and_accounted_for(stream):
    truth, faulty = rides(2400), range(1140, 1590)
    send_judged(create(stream, partitions=3), in_paise(truth, faulty), partitions=3)
    name = incident(stream)["id"]

    planned, applied = repair(stream, name), repair(stream, name, "--apply", "--note", "build 7")
    again = say(stream, "quarantine repair", name, "--apply")

    [episode] = planned["episodes"]
    assert (episode["fix"], episode["outside_incident"], episode["unsure"]) == (450, 60, 0)
    assert episode["onsets"] == [{"partition": each, "offset": 380} for each in range(3)]
    assert (applied["digest"], applied["episodes"]) == (planned["digest"], planned["episodes"])
    assert again == f"No record of {name} is waiting, so there is nothing to repair.\n"
    assert validated_by_id(stream) == truth
    marks = {row["id"]: headers_of(one) for row, one in zip(rows_read(stream), stream.validated(), strict=True)}
    assert sorted(at for at, own in marks.items() if own.get("gatekeeper.fixed") == "fare") == list(faulty)
    audit, summary = ask(stream, "audit"), ask(stream, "quarantine summary")
    assert (audit["clean"], audit["fixed"], audit["waiting"]) == (True, 450, 0)
    assert [each["note"] for each in summary["decisions"]] == ["build 7"]
    assert ask(stream, "quarantine escaped", name, "-o", stream.folder / "none.csv")["exported"] == 0


def test_a_repair_that_dies_halfway_is_finished_with_the_same_plan(stream):
    truth = rides(1800)
    send_judged(create(stream, partitions=2), in_paise(truth, range(600, 1200)), partitions=2)
    action = action_for(stream)
    action = replace(action, seal=action.plan(connection_of(stream)).seal, run="job-1")

    def die(progress):
        if progress.stage == "releasing records":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        action.apply(connection_of(stream), local_actor(), die)
    rest = action.apply(connection_of(stream), local_actor())

    assert (rest.release.released, rest.release.earlier.total()) == (600, 0)
    assert repair(stream, action.name)["selected"] == 0
    assert validated_by_id(stream) == truth


def test_a_plan_that_was_shown_is_applied_though_more_has_come_and_refused_under_another_contract(stream):
    sent = in_paise(TRUTH, range(300, 900))
    send_judged(create(stream), sent[:600])
    action = action_for(stream)
    sealed = replace(action, seal=action.plan(connection_of(stream)).seal)
    send_judged(stream, sent[600:])

    stream.rewrite(FARE_RULES.replace("5000", "6000"))
    with pytest.raises(UnusableInput, match="no longer the one that was shown"):
        replace(sealed, contract=load_contract(stream.contract)).apply(connection_of(stream), local_actor())
    assert rows_read(stream) == TRUTH[:300]
    sealed.apply(connection_of(stream), local_actor())

    assert rows_read(stream) == TRUTH[:600]


def test_each_episode_of_an_id_is_planned_by_itself_and_a_name_takes_only_one(stream):
    truth = rides(1800)
    sent = spoilt(in_paise(truth, range(400, 600)), range(1200, 1400), fare=lambda fare: -fare)
    send_judged(create(stream), sent)
    found = incident(stream)
    first, second = (each["name"] for each in found["episodes"])

    both, only_second = repair(stream, found["id"]), repair(stream, second, "--apply")

    assert [(each["episode"], each["fix"]) for each in both["episodes"]] == [(first, 200), (second, 200)]
    assert validated_by_id(stream) == truth[:400] + truth[600:]
    assert (only_second["released"], counts(repair(stream, found["id"]))) == (200, [(200, 0, 0)])
    assert "there is no incident 0123abcd" in say(stream, "quarantine repair", "0123abcd", exit_code=2)


def test_other_fields_with_the_same_fault_are_fixed_too_with_an_incident_or_with_no_rule(stream):
    draw = random.Random(1)
    temps = [round(draw.gauss(20, 2), 1) for _ in range(900)]
    truth = [
        {"id": n, "temp": temp, "feel": round(temp - 2, 1), "dew": round(temp - 9, 1), "wind": n % 9.0}
        for n, temp in enumerate(temps)
    ]
    limited, free = "{type: double, unit: celsius, min: -10, max: 45}", "{type: double}"
    create(stream, f"window: {{size: 100}}\nfields: {{temp: {limited}, feel: {limited}, dew: {free}, wind: {free}}}")
    fahrenheit = dict.fromkeys(("temp", "feel", "dew"), lambda celsius: celsius * 1.8 + 32)
    schema = record("Hour", id="long", temp="double", feel="double", dew="double", wind="double")
    send_judged(stream, spoilt(truth, range(330, 620), **fahrenheit), schema)

    repair(stream, incident(stream, "temp")["id"], "--apply")

    assert validated_by_id(stream) == [pytest.approx(row, abs=1e-9) for row in truth]


def test_of_lost_values_only_the_good_records_are_released_and_then_no_more_is_promised(stream):
    create(stream, FARE_RULES.replace("min: 0", "min: 1"))
    send_judged(stream, spoilt(TRUTH, range(330, 580), fare=lambda _: 0))
    name = incident(stream)["id"]

    repair(stream, name, "--apply", exit_code=1)
    shown = say(stream, "quarantine repair", name, exit_code=1)

    assert validated_by_id(stream) == TRUTH[:330] + TRUTH[580:]
    assert "250: the true values of fare cannot be worked out from what was sent" in shown
    assert "--apply" not in shown
    assert [line.split()[2] for line in shown.splitlines() if " gatekeeper " in line] == ["report", "dismiss"]
    assert "See why a repair left them" in say(stream, "quarantine summary", exit_code=1)


def test_a_real_change_gets_no_fix_and_the_accept_that_is_offered_releases_it(stream):
    create(stream, FARE_RULES.replace("max: 5000", "drift: {mode: fixed, median: {stop: 0.2}}"))
    sent = spoilt(TRUTH, range(500, 700), fare=lambda fare: round(fare * 0.7))
    send_judged(stream, sent)

    report = repair(stream, incident(stream)["id"], exit_code=1)
    [accept] = [shlex.split(line) for line in report["episodes"][0]["next"] if " accept " in line]
    say(stream, "accept", accept[3])

    assert (report["released"], report["episodes"][0]["causes"]) == (0, [])
    assert validated_by_id(stream) == sent


def test_the_accept_that_is_offered_releases_a_change_that_only_the_gate_took_for_one_of_unit(stream):
    create(stream, FARE_RULES.replace("max: 5000", "drift: {mode: fixed, median: {stop: 0.2}}"))
    # The last window looks like paise, and the episode as a whole does not.
    sent = spoilt(in_paise(TRUTH, range(500, 700)), range(500, 600), fare=lambda fare: fare // 100 * 37)
    send_judged(stream, sent)

    report = repair(stream, incident(stream)["id"], exit_code=1)
    [accept] = [shlex.split(line) for line in report["episodes"][0]["next"] if " accept " in line]

    assert "is a change of unit" in say(stream, "accept", accept[3], exit_code=2)
    say(stream, "accept", accept[3], accept[4])
    assert validated_by_id(stream) == sent


def test_a_renamed_field_is_taken_only_if_its_values_are_the_fields_own(stream):
    changes = {
        "fare_amount": lambda fare: fare,
        "fare_paise": lambda fare: fare * 100,
        "fare_class": lambda fare: fare % 3,
    }
    create(stream).send(TRUTH[:600], RIDE)
    for start, (name, change) in zip(range(600, 900, 100), changes.items(), strict=True):
        renamed = [row | {name: change(row["fare"])} for row in TRUTH[start : start + 100]]
        stream.send(renamed, record("Ride", id="long", city="string", **{name: "long"}))
    judge(stream)
    found = sorted(ask(stream, "quarantine summary", exit_code=1)["incidents"], key=lambda each: each["schema_ids"])

    for each, exit_code in zip(found, (0, 0, 1), strict=True):
        repair(stream, each["id"], "--apply", exit_code=exit_code)

    assert rows_read(stream, RIDE) == TRUTH[:800]


def test_record_rules_unique_keys_and_later_records_of_a_key_still_count(stream):
    create(stream, "changelog: true\n" + FARE_RULES + "  code: {type: long, unique: true}")
    sent = [row | {"code": row["id"]} for row in in_paise(TRUTH, range(300, 500))]
    sent[310]["city"], sent[320]["code"] = "Atlantis", 700
    schema = record("Ride", id="long", city="string", fare="long", code="long")
    send_judged(stream, sent, schema, key=lambda row: b"%d" % (330 if row["id"] == 800 else row["id"]))

    report = repair(stream, incident(stream)["id"], "--apply", exit_code=1)

    assert {each["reason"]: each["count"] for each in report["failing"]} == {"not_allowed": 1, "duplicate": 1}
    assert report["superseded"]["count"] == 1
    assert set(range(900)) - {row["id"] for row in rows_read(stream)} == {310, 320, 330}


def test_a_sensitive_field_is_repaired_and_none_of_its_values_is_shown_or_kept(stream):
    truth = [row | {"fare": 4000 + row["fare"]} for row in TRUTH]
    create(stream, FARE_RULES.replace("max: 5000", "max: 9000, sensitive: true"))
    send_judged(stream, in_paise(truth, range(300, 500)))
    name = incident(stream)["id"]

    shown = say(stream, "quarantine repair", name) + say(
        stream, "quarantine repair", name, "--apply", "--format", "json"
    )

    assert validated_by_id(stream) == truth
    shown = shown.replace(stream.topic, "").replace(",", "") + str([each.value() for each in stream.state()][-2:])
    assert not any(f" {row['fare']}" in shown or f'"{row["fare"]}' in shown for row in truth)


def test_either_topic_may_have_lost_the_records_to_compare_with_but_not_both(stream):
    send_judged(create(stream), in_paise(TRUTH, range(600, 900)))
    name = incident(stream)["id"]

    expire(stream, f"{stream.topic}.validated", -1)
    by_the_source = repair(stream, name)
    expire(stream, stream.topic, -1)
    by_neither = say(stream, "quarantine repair", name, "--apply", exit_code=1)
    send_judged(stream, TRUTH[:300])
    repair(stream, name, "--apply")

    assert counts(by_the_source) == [(300, 0, 0)]
    assert "300: there are too few validated records to compare fare with" in by_neither
    assert rows_read(stream) == TRUTH[:300] + TRUTH[600:]


def test_records_of_the_first_release_are_repaired_with_no_state_unless_another_field_is_unsettled(stream):
    create(stream, FARE_RULES + "  tip: {type: long, max: 500}")
    truth = [row | {"tip": 20 + row["id"] * 7 % 30} for row in TRUTH]
    sent = spoilt(in_paise(truth, range(330, 620)), range(330, 620), tip=lambda tip: tip * 12 + 1000)
    sent[330:500] = spoilt(sent, range(330, 500), tip=lambda tip: (tip - 1000) // 12)[330:500]
    send_judged(stream, sent, record("Ride", id="long", city="string", fare="long", tip="long"))
    name, held, quarantine = incident(stream)["id"], stream.quarantined(), f"{stream.topic}.quarantine"
    expire(stream, quarantine, -1)
    without_findings = ([each for each in one.headers() if each[0] != "gatekeeper.finding"] for one in held)
    send(
        stream.kafka.bootstrap, quarantine, map(lambda one, own: Raw(one.value(), headers=own), held, without_findings)
    )
    stream.group = "one-that-stored-no-episodes"

    report = repair(stream, name, "--apply", exit_code=1)

    assert [each["field"] for each in report["episodes"][0]["doubts"]] == ["tip"]
    assert validated_by_id(stream) == truth[:500] + truth[620:]
