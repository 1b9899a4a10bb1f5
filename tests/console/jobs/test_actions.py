"""Each action through the console's forms, on a real broker: its plan, its job, and what it leaves in the topics."""

import re
import shlex

from tests.console.jobs.office import HOME
from tests.support.fares import create, in_paise, incident, rides, send_judged, spoilt, validated_by_id
from tests.support.judging import record
from tests.support.on_call import judge, rows_read, say
from tests.support.scenes import MARKUP, SECRET
from tests.support.stream import offsets, readings

TRUTH = rides(600)
DRIFTING = """
window: {size: 40}
fields:
  id: {type: long, min: 0, on_fail: halt}
  level: {type: double, drift: {mode: fixed}}
"""
USUAL = [100 + number * 7 % 40 for number in range(120)]
RISEN = [2.9 * level for level in USUAL[:40]]
PRIVATE = """
fields:
  id: {type: long, min: 0, on_fail: halt}
  city: {type: string, values: [Tura]}
  phone: {type: string, pattern: '^[+][0-9]+$', sensitive: true}
"""


def test_a_repair_shows_its_plan_and_one_job_applies_it_however_often_it_is_sent(stream, office):
    send_judged(create(stream), spoilt(in_paise(TRUTH, range(330, 470)), [340], city=lambda _: "Paris"))
    console, name = office(), incident(stream)["id"]
    asha, topic = console.person("asha"), f"{stream.topic}.validated"

    plan, second_tab = asha.plan("repair", incident=name), asha.plan("repair", incident=name)

    held = len(stream.quarantined())
    assert plan["h1"].startswith(f"{held - 1} records will be released to {topic}, 139 of them fixed, and 1 will")
    assert plan["figures"] == f"To fix and release 139 To release as they are {held - 140} To stay in quarantine 1"
    assert "city is 'Paris'" in plan["staying"]
    assert "fare looks like paise" in plan["causes"]
    assert f"0/330 fare {TRUTH[330]['fare'] * 100} → {TRUTH[330]['fare']}" in plan["samples"]
    assert "out of order" in plan["cautions"]
    assert f"quarantine repair {stream.contract} {name}" in plan["command"]
    assert (console.stored(), console.decisions()) == ({}, [])

    unsigned, other_plan = plan.send("apply", note=" "), plan.send("apply", note="why", digest="0" * 64)
    assert (unsigned.status, other_plan.status, plan.reloaded().state) == (422, 409, "plan")
    assert "the note is empty" in unsigned["refusal"]
    assert plan.reloaded(console.person("vik", "support")).forms == {}
    assert console.person("vik", "support").post(*plan.forms["apply"], note="why").status == 403

    answers = [page.send("apply", note=f"pod 2 {MARKUP}") for page in (plan, plan, second_tab)]
    done = answers[0].ended()

    assert answers[1].job_id == plan.job_id
    assert answers[2].job_id == plan.job_id or answers[2].ended().state == "plan changed"
    assert (done.state, validated_by_id(stream)) == ("done", TRUTH[:340] + TRUTH[341:])
    assert done["h1"].startswith(f"{held - 1} records were released")
    assert (MARKUP in done["record"], "img" in done.tags) == (True, False)
    assert f'href="/test/{name}"' in done.html
    [decision] = console.decisions()
    assert (decision.by, decision.verified, decision.via) == ("asha", True, "proxy")
    assert (decision.note, decision.plan) == (f"pod 2 {MARKUP}", plan["digest"])
    assert "img" not in asha.open(HOME).tags
    again = asha.plan("repair", incident=name)
    assert (again["h1"], "apply" in again.forms) == ("Nothing can be released, and 1 will stay in quarantine.", False)
    assert asha.post(f"{again.path}/apply", digest=again["digest"], note="why").status == 409
    rest = done.send(None).once_not("planning")
    assert f"incident {name}." in rest["asked"]
    assert rest.applied()["h1"] == "1 record was dismissed."


def test_a_mistake_comes_back_on_its_form_and_a_fix_a_release_and_a_dismissal_do_what_they_showed(stream, office):
    stream.create().send(readings([1, 500, 600, 700, 800, 900]))
    judge(stream)
    asha = office().person("asha")

    for typed, complaint in [
        ({"fix": "level = levle\t/ 10\r\nid = id"}, "the SQL uses levle"),
        ({"fix": "</textarea><b>"}, "is not FIELD = SQL"),
        ({"fix": "level = 1", "offsets": '"9..1'}, "is not a range of offsets"),
        ({"fix": "level = 1", "incident": "0a1b2c3d.000000"}, "0a1b2c3d.000000"),
    ]:
        form = asha.plan("fix", **typed)
        kept = {name: form.forms["ask"][1][name] for name in typed}
        assert complaint in form["trouble"]
        assert kept == {name: text.replace("\r", "") for name, text in typed.items()}

    plan = asha.plan("fix", fix="level = level / 6", offsets="1..3", since="2h")
    assert plan["figures"] == "To fix and release 2 To stay in quarantine 1"
    assert "1 still out_of_range on level" in plan["staying"]
    words = shlex.split(plan["pre"])
    assert words[words.index("--since") + 1].endswith("Z")
    assert "Would release 2 of 3" in say(stream, "quarantine redrive", *words[4:], exit_code=1)
    done = plan.applied()
    assert re.search("/test/records[?]offsets=1..3&amp;since=[^&]+&amp;waiting=1", done.html)
    assert [row["level"] for row in rows_read(stream)] == [1, 500 / 6, 100]

    hopeless = asha.plan("release")
    assert (hopeless["h1"], hopeless.forms) == ("Nothing can be released, and 3 will stay in quarantine.", {})
    dismissal = asha.plan("dismiss", offsets="4..")
    stream.send(readings([999], 6))
    judge(stream)
    assert dismissal.applied()["h1"] == "2 records were dismissed."

    stream.rewrite("fields: {id: {type: long}, level: {type: double}}")
    assert office().person("ben").plan("release").applied()["figures"].startswith("Released as they are 2")
    assert offsets(stream.validated()) == [0, 1, 2, 3, 6]


def test_of_two_operators_the_later_is_told_that_the_plan_has_changed_and_can_make_it_again(stream, office):
    stream.create().send(readings([500, 600, 700]))
    judge(stream)
    console = office()
    fix = console.person("asha").plan("fix", fix="level = level / 10", offsets="0..1")
    dismissal = console.person("ben").plan("dismiss")

    first, second = fix.send("apply", note="mine"), dismissal.send("apply", note="mine too")
    refused = second.ended()

    assert (first.ended().state, refused.state) == ("done", "plan changed")
    assert "Nothing was done." in refused["ended"]
    assert [each.by for each in console.decisions()] == ["asha"]
    assert refused.send("again").once_not("planning")["h1"] == "1 record will be dismissed."


def test_an_accept_that_has_outgrown_the_limit_goes_to_approval_and_a_halt_is_resumed(stream, office):
    stream.create(DRIFTING).send(readings(USUAL + RISEN))
    judge(stream)
    console = office(approve_over=50)
    asha, ben = console.person("asha"), console.person("ben")

    assert "cannot be counted yet" in asha.plan("accept", field="level", **{"for": "4d"})["apply"]
    assert "is not a duration" in asha.plan("accept", field="level", **{"for": "soon"})["trouble"]
    plan = asha.plan("accept", field="level")
    assert plan["h1"].startswith("The new level of level will be normal. 40 records will be released unchanged")
    assert "Apply this plan" in plan["apply"]
    stream.send(readings(RISEN, 160))
    judge(stream)

    waiting = plan.applied("a new tariff")
    assert (waiting.state, console.decisions()) == ("awaits approval", [])
    assert waiting["figures"].startswith("To release as they are 80")
    gate = stream.start().wait_ready()
    done = waiting.reloaded(ben).send("approve").ended()
    assert done["h1"].startswith("The new level of level is now normal. 80 records were released")
    assert {(each.by, each.approved_by) for each in console.decisions()} == {("asha", "ben")}

    assert asha.plan("resume").forms == {}
    stream.send(readings([290], first_id=-1))
    gate.wait_for(lambda: gate.metric("halted_partitions"))
    plan = asha.plan("resume")
    assert "at offset 200 of partition 0" in plan["taken"]
    assert plan.applied().state == "done"
    gate.wait_for(lambda: offsets(stream.quarantined())[-1] == 200)


def test_no_sensitive_value_reaches_a_browser_but_that_of_whoever_typed_it_into_a_form(stream, office):
    schema = record("Ride", id="long", city="string", phone="string", note="string")
    rows = [{"id": n, "city": "Shillong", "phone": f"+{SECRET}", "note": f"call {SECRET}"} for n in range(2)]
    stream.create(PRIVATE).send(rows, schema, key=SECRET.encode(), headers=[("caller", SECRET.encode())])
    judge(stream)
    console = office(approve_over=0)
    asha, ben = console.person("asha"), console.person("ben")

    for source in ("note", "phone"):
        assert "still not_allowed on city" in asha.plan("fix", fix=f"city = {source}")["staying"]
    plan = asha.plan(
        "fix",
        fix=f"city = 'Tura' -- {SECRET}\nphone = '+9{SECRET}'",
        where=f"note = 'call {SECRET}' and length(phone) < {SECRET}",
        key=SECRET,
        header=f"caller={SECRET}",
    )
    assert "fix city = 'Tura' fix phone = '<masked>'" in plan["asked"]
    assert "where note = '<masked>' and length(phone) < <masked>" in plan["asked"]
    waiting = plan.send("apply", note="wrong city")
    console.restart()
    shown = waiting.reloaded(later_ben := console.person("ben")).once(lambda page: "approve" in page.forms)
    assert shown.send("approve").ended()["figures"].startswith("Fixed and released 2")
    assert {row["phone"] for row in rows_read(stream)} == {f"+9{SECRET}"}
    assert [page for each in (asha, ben, later_ben) for page in each.seen if SECRET in page] == []

    mistake = console.person("asha").plan("fix", fix=f"phone '{SECRET}'")
    assert SECRET in mistake["trouble"]
    assert SECRET not in mistake.reloaded(later_ben).html
    assert SECRET not in str(console.log)


def test_a_renamed_field_and_a_halt_are_masked_once_the_contract_has_a_sensitive_field(stream, office):
    rules = "window: {size: 100}\nfields:\n  fare: {type: long}\n  pin: {type: long, max: 9, on_fail: halt}\n"
    rows = [{"fare": 7_770_000 + row["fare"], "fare_amount": 7_770_000 + row["fare"], "pin": 1} for row in TRUTH[:400]]
    stream.create(rules).send(rows[:300], usual := record("Ride", fare="long", pin="long"))
    stream.send(rows[300:], record("Ride", fare_amount="long", pin="long"))
    stream.send([{"fare": 7_770_000, "pin": int(SECRET)}], usual)
    judge(stream)
    stream.rewrite(rules.replace("max: 9", "max: 9, sensitive: true"))
    asha = office().person("asha")

    repair, resume = asha.plan("repair", incident=incident(stream)["id"]), asha.plan("resume")

    assert "fare is sent as fare_amount" in repair["causes"]
    assert "0/300 fare missing → a sensitive value" in repair["samples"]
    assert "pin is a sensitive value" in resume["taken"]
    assert not re.search(f"7,?770|{SECRET}", repair["plan"] + resume["plan"])
