"""Jobs that meet a fault, a reload or a second console at the worst moment, on a real broker."""

import json
import threading
import time
from datetime import datetime

from confluent_kafka import KafkaError, KafkaException

from gatekeeper.console.jobs import runner
from gatekeeper.errors import Outage
from gatekeeper.kafka.producing import deliver
from gatekeeper.kafka.transaction import Transactions
from gatekeeper.kafka.transport import Aborted, Refused
from tests.console.jobs.test_actions import DRIFTING, RISEN, USUAL
from tests.console.jobs.test_lasting import spoilt
from tests.support.on_call import judge, rows_read
from tests.support.stream import readings

HOUR_S = 3600


def test_a_job_whose_writes_fail_waits_for_ten_minutes_and_is_dated_when_it_takes_effect(stream, office, monkeypatch):
    """Reading works all the while, so every attempt gets through the check of its plan."""
    spoilt(stream)
    console, commit = office(), Transactions.commit
    plan = console.person("asha").plan("fix", fix="level = 1")

    def abort(*_):
        raise Aborted("broker-7 is away")

    def refuse_the_first(transactions, outputs, *rest):
        if sum(each.source is not None for each in outputs) == 4:
            raise Refused(outputs[0], "Broker: broker-7 failed to validate record")
        commit(transactions, outputs, *rest)

    monkeypatch.setattr(Transactions, "commit", abort)
    waiting = plan.send("apply", note="why").once(lambda page: page["trouble"])
    assert waiting.state == "running"
    console.later_s = HOUR_S
    failed = waiting.ended()
    assert failed.state == "failed"

    monkeypatch.setattr(Transactions, "commit", refuse_the_first)
    done = failed.send("retry").ended()

    assert len(rows_read(stream)) == 3
    assert f"{stream.topic}.validated refuses it" in done["staying"]
    assert [page for page in plan.person.seen if "broker-7" in page] == []
    [decision] = console.decisions()
    assert datetime.fromisoformat(decision.at).timestamp() > time.time() + HOUR_S / 2


def test_an_accept_that_gates_have_been_told_of_is_finished_and_not_sent_to_approval(stream, office, monkeypatch):
    stream.create(DRIFTING).send(readings(USUAL + RISEN))
    judge(stream)

    def deliver_late_and_unconfirmed(connection, outputs):
        stream.send(readings(RISEN, 160))
        judge(stream)
        deliver(connection, outputs)
        raise Outage("kafka", "Kafka did not take every record")

    monkeypatch.setattr("gatekeeper.quarantine.actions.accept.deliver", deliver_late_and_unconfirmed)
    monkeypatch.setattr("gatekeeper.quarantine.actions.accept._ANSWER_TIMEOUT_S", 0)

    done = office(approve_over=50).person("asha").plan("accept", field="level").applied()

    assert (done.state, done["differs"]) == ("done", "The plan was for 40 records, and the job settled 80.")


def test_a_job_that_another_console_has_done_cannot_be_rejected(stream, office):
    spoilt(stream)
    first = office(approve_over=0)
    waiting = first.person("asha").plan("dismiss").send("apply", note="junk")
    second = office(approve_over=0)
    stale = waiting.reloaded(second.person("chen")).once(lambda page: "approve" in page.forms)
    waiting.reloaded(first.person("ben")).send("approve").ended()
    first.stop()

    assert stale.send("reject", remark="keep them").state == "done"
    assert json.loads(second.stored()[waiting.job_id])["state"] == "done"


def test_a_reload_waits_for_a_job_that_was_slow_to_stop_and_loses_no_step(stream, office, monkeypatch):
    spoilt(stream)
    console, result_of = office(), runner.result_of
    asha, has_begun, may_end, inside = console.person("asha"), threading.Event(), threading.Event(), []
    slow, queued = (asha.plan("dismiss", offsets=own) for own in ("..1", "2.."))

    def slowly(*arguments):
        inside.append(arguments[1].id)
        has_begun.set()
        may_end.wait(60)
        return result_of(*arguments)

    monkeypatch.setattr(runner, "result_of", slowly)
    monkeypatch.setattr("gatekeeper.console.jobs.desk._CLOSING_S", 0)
    slow.send("apply", note="why")
    has_begun.wait(60)
    queued = queued.send("apply", note="why")
    console.desk.serve({})
    asha = console.person("asha")
    try:
        # The old app answers a request that came in just before the reload.
        late = queued.send("withdraw")
        assert (late.status, late.state) == (409, "queued")
        console.reload()
        assert queued.reloaded(asha).once_not().send("withdraw").state == "withdrawn"
        assert inside == [slow.job_id]
    finally:
        may_end.set()
    assert slow.reloaded(asha).ended().state == "done"


def test_a_job_ends_though_a_client_fails_while_its_part_is_counted(stream, office, monkeypatch):
    spoilt(stream)
    asha = office().person("asha")
    first, overtaken = (asha.plan("dismiss", offsets=own) for own in ("..1", "1..2"))

    def fail(*_, **__):
        raise KafkaException(KafkaError(KafkaError._FATAL))

    monkeypatch.setattr("gatekeeper.console.jobs.work.read_decisions", fail)

    assert [each.applied().state for each in (first, overtaken)] == ["done", "plan changed"]
