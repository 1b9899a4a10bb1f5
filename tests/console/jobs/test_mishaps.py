"""Jobs that meet a fault, a reload or a second console at the worst moment, on a real broker."""

import time
from datetime import datetime

from gatekeeper.kafka.transaction import Transactions
from gatekeeper.kafka.transport import Aborted, Refused
from tests.console.jobs.test_lasting import spoilt
from tests.support.on_call import rows_read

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
