"""Jobs that wait for approval, or meet a restart, an outage or damage, on a real broker."""

import io
import json

from gatekeeper.console.jobs.job import JobState
from gatekeeper.console.jobs.work import trouble_of
from gatekeeper.errors import Outage
from gatekeeper.monitoring.logs import make_logger
from tests.console.jobs.office import HOME
from tests.support.on_call import judge, rows_read
from tests.support.stream import readings
from tests.support.topics import Raw, send
from tests.support.waiting import wait_until

DAY_S = 86_400
PARTITIONS = 8


def spoilt(stream, count=4, partitions=1):
    stream.create(partitions=partitions)
    for partition in range(partitions):
        stream.send(readings([500] * count, partition * count), partition=partition)
    judge(stream)


def test_a_plan_waits_over_a_restart_for_a_second_operator_who_approves_its_digest(stream, office):
    spoilt(stream)
    console = office(approve_over=100)
    plan = console.person("asha").plan("fix", fix="level = level / 10")
    assert "since it changes records" in plan["apply"]
    waiting = plan.reloaded(console.person("ben")).send("apply", note="a slipped digit")
    assert json.loads(console.stored()[plan.job_id])["state"] == "awaiting_approval"

    console.restart()
    shown = waiting.reloaded(console.person("chen")).once(lambda page: "approve" in page.forms)

    assert [job.id for job in console.desk.unfinished("test")] == [plan.job_id]
    assert (shown["samples"], shown["digest"]) == (plan["samples"], plan["digest"])
    assert "a slipped digit" in shown["approval"]
    for name, group in (("asha", "oncall"), ("Ben", "oncall"), ("vik", "support")):
        person = console.person(name, group)
        assert "approve" not in shown.reloaded(person).forms
        assert person.post(*shown.forms["approve"]).status == 403
    assert shown.send("approve", digest="0" * 64).status == 409
    assert rows_read(stream) == []

    shown.send("approve")
    assert shown.send("approve").ended().state == "done"
    assert [row["level"] for row in rows_read(stream)] == [50] * 4
    assert [(each.by, each.approved_by) for each in console.decisions()] == [("ben", "chen")]


def test_a_job_that_is_rejected_withdrawn_expired_or_ended_by_another_console_never_runs(stream, office):
    spoilt(stream)
    console = office(approve_over=0)
    asha, ben = console.person("asha"), console.person("ben")
    first, second, third, fourth = (asha.plan("dismiss", offsets=str(n)).send("apply", note="junk") for n in range(4))
    forms = [each.reloaded(ben) for each in (first, second, third, fourth)]

    assert "finance needs them" in forms[0].send("reject", remark="finance needs them")["ended"]
    assert second.send("withdraw").state == "withdrawn"
    other = office(approve_over=0)
    assert third.reloaded(other.person("asha")).send("withdraw").state == "withdrawn"
    assert forms[2].send("approve").ended().state == "withdrawn"
    console.later_s = DAY_S
    assert [each.send("approve").status for each in forms] == [409] * 4
    assert fourth.reloaded().state == "expired"
    assert console.decisions() == []

    wait_until(lambda: json.loads(console.stored()[fourth.job_id])["state"] == "expired")
    console.later_s = 32 * DAY_S
    assert console.desk.jobs("test") == []
    wait_until(lambda: not console.stored())


def test_a_job_that_a_restart_cuts_short_goes_on_by_itself_beside_damaged_records(stream, office):
    spoilt(stream, 3, PARTITIONS)
    console = office()
    plan = console.person("asha").plan("fix", fix="level = level / 10")
    board = console.board

    def has_released_some():
        progress = board.job(plan.job_id).progress
        return progress and progress.stage == "releasing records" and progress.done

    plan.send("apply", note="a slipped digit")
    board.wait(has_released_some, 60)
    console.stop()

    stored = json.loads(console.stored()[plan.job_id])
    assert (stored["state"], 0 < len(rows_read(stream)) < 3 * PARTITIONS) == ("running", True)
    damaged = [b"{", json.dumps(stored | {"format": 2}).encode(), json.dumps(stored | {"kind": "melt"}).encode()]
    records = [
        Raw(value, f"{stream.group}/job/{number:016}".encode(), partition=0) for number, value in enumerate(damaged)
    ]
    send(stream.kafka.bootstrap, f"{stream.topic}.gatekeeper-state", records)
    console.start()
    wait_until(lambda: [job.state for job in console.desk.jobs("test")] == [JobState.DONE])

    assert sorted(row["id"] for row in rows_read(stream)) == list(range(3 * PARTITIONS))
    assert [(each.by, each.note) for each in console.decisions()] == [("asha", "a slipped digit")]
    assert sum(line["event"] == "job_unreadable" for line in console.log) == len(damaged)
    console.restart()
    done = plan.reloaded(console.person("ben"))
    assert (done.state, done["figures"]) == ("done", "Fixed and released 24 Left in quarantine 0")
    assert console.person("ben").open(f"{HOME}/{'f' * 16}").status == 404


def test_a_job_waits_out_an_outage_and_after_a_long_one_can_be_told_to_go_on(stream, office):
    spoilt(stream)
    console = office()
    asha = console.person("asha")
    first, second = (asha.plan("fix", fix="level = 1", offsets=own) for own in ("..1", "2.."))

    stream.registry.fail(503)
    waiting = first.send("apply", note="why").once(lambda page: page["trouble"])
    queued = second.send("apply", note="why")
    assert (waiting.state, queued.state) == ("running", "queued")
    assert "Waiting, and trying again" in waiting["trouble"]
    console.later_s = 3600
    failed = waiting.ended()
    queued.once(lambda page: page["trouble"])
    stream.registry.heal()

    assert (failed.state, queued.ended().state) == ("failed", "done")
    assert failed.send("retry").ended().state == "done"
    assert sorted(row["id"] for row in rows_read(stream)) == [0, 1, 2, 3]
    assert "the registry answered 503" in failed["trouble"]


def test_a_clients_own_words_go_to_the_log_and_not_to_a_page():
    printed = io.StringIO()
    errors = Outage("kafka", "Kafka did not answer", cause="broker-7:9092 refused"), KeyError("broker-8")

    troubles = [trouble_of(error, make_logger(printed, str, as_json=True), "event") for error in errors]

    assert troubles[0].text == "Kafka did not answer"
    assert "broker" not in str(troubles)
    assert ("broker-7" in printed.getvalue(), "broker-8" in printed.getvalue()) == (True, True)
