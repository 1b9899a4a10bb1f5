"""Who may move a job on, when it needs approval, and how it is stored."""

from dataclasses import replace

import pytest

from gatekeeper.console.jobs import steps
from gatekeeper.console.jobs.account import JobAccount, JobCounts
from gatekeeper.console.jobs.job import Job, JobSignature, JobState
from gatekeeper.console.jobs.request import ActionKind, ActionRequest
from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import UnusableInput
from gatekeeper.limits import MAX_NOTE_CHARS, MIN_STATE_RECORD_BYTES
from gatekeeper.quarantine.actions.seal import Horizon, PlanSeal
from gatekeeper.state.decisions import read_decisions
from gatekeeper.state.jobs import JobLog
from gatekeeper.state.topic import StateTopic
from tests.released import archive
from tests.support.compacted import Compacted

ASHA, BEN = (JobSignature(name, f"idp:{name}", True, "OpenID Connect", 1000) for name in ("asha", "ben"))
GOLDEN = (
    b'{"format":1,"state":"done","kind":"fix","parameters":{"fix":["fare = fare / 100"],"offsets":["7..9"]},'
    b'"digest":"d","horizon":{"quarantine":[40,0],"validated":[900,800]},"note":"paise","counts":{"fixed":3},'
    b'"planned":{"name":"asha","subject":"idp:asha","verified":true,"via":"OpenID Connect","time_ms":1000},'
    b'"submitted":{"name":"asha","subject":"idp:asha","verified":true,"via":"OpenID Connect","time_ms":1000},'
    b'"grounds":["changes_values"],'
    b'"approved":{"name":"ben","subject":"idp:ben","verified":true,"via":"OpenID Connect","time_ms":1000},'
    b'"started_ms":2000,"ended_ms":3000,"result":{"fixed":2,"staying":1}}'
)


def planned(kind="dismiss", texts=None, job_id="0" * 16, horizon=None, **counts):
    account = JobAccount("", JobCounts(**counts), is_empty=False)
    request = ActionRequest(ActionKind(kind), texts or {})
    return Job(
        job_id, JobState.PLANNED, request, ASHA, PlanSeal("d", horizon or Horizon()), account.counts, account=account
    )


def submit(job, by=ASHA, others=(), approve_over=100, note="why"):
    return steps.submitted(job, by, "d", note, others, approve_over)


@pytest.mark.parametrize(
    ("job", "grounds"),
    [
        (planned(dismissed=100), []),
        (planned(dismissed=101), ["count"]),
        (planned("release", released=60, superseded=41), ["count"]),
        (planned("release", released=1, staying=5000), []),
        (planned("release", {"drop-header": ("trace",)}, released=1), ["changes_values"]),
        (planned("repair", released=100), []),
        (planned("repair", fixed=1, released=100), ["changes_values", "count"]),
        (planned("fix", {"fix": ("a = 1",)}, superseded=1), ["changes_values"]),
        (planned("accept", released=100, partitions=1), []),
        (planned("accept", {"for": ("1s",)}, partitions=1), ["uncounted"]),
        (planned("accept", {"force": ("yes",)}, partitions=1), ["uncounted"]),
        (planned("accept", {"force": ("yes",)}, released=1), []),
        (planned("resume", partitions=500), []),
    ],
)
def test_approval_is_needed_for_changed_values_large_counts_and_what_cannot_be_counted(job, grounds):
    assert [*submit(job).grounds] == grounds
    assert submit(job).state is (JobState.AWAITING_APPROVAL if grounds else JobState.QUEUED)
    assert submit(job, approve_over=None).state is JobState.QUEUED


def test_small_plans_of_one_operator_add_up_over_a_day():
    earlier = submit(planned(texts={"offsets": ("..59",)}, job_id="1" * 16, dismissed=60))
    done, job = replace(earlier, state=JobState.DONE, started_ms=1), planned(dismissed=41)

    assert submit(job, others=[earlier]).grounds == submit(job, others=[done]).grounds == ("count_in_a_day",)
    assert submit(planned(dismissed=40), others=[done]).grounds == ()
    assert submit(job, BEN, [done]).grounds == ()
    assert submit(job, replace(ASHA, time_ms=1000 + steps.DAY_MS), [done]).grounds == ()
    assert submit(job, others=[steps.withdrawn(earlier, ASHA)]).grounds == ()
    assert submit(job, others=[replace(done, state=JobState.CHANGED, result=JobCounts())]).grounds == ()


def test_approval_goes_by_subjects_and_takes_verified_names_on_both_sides():
    waiting, claimed = submit(planned(dismissed=101)), replace(BEN, verified=False)

    assert steps.approved(waiting, replace(BEN, name="asha"), "d").state is JobState.QUEUED
    for approver in (replace(ASHA, name="asha after her wedding"), claimed):
        with pytest.raises(steps.StepForbidden):
            steps.approved(waiting, approver, "d")
    with pytest.raises(steps.StepForbidden):
        submit(planned(dismissed=101), claimed)
    with pytest.raises(steps.StepForbidden):
        submit(replace(planned(dismissed=101), planned=claimed))


def test_a_second_tab_finds_the_first_job_and_a_second_operator_is_told_of_it():
    first = submit(planned(dismissed=1))

    assert submit(planned(job_id="1" * 16, dismissed=1), others=[first]) is first
    with pytest.raises(steps.StepTooLate, match="asha has submitted this plan already"):
        submit(first, BEN)
    with pytest.raises(steps.StepTooLate, match="20 unfinished jobs"):
        submit(planned(job_id="1" * 16, dismissed=1), BEN, [first] * steps.MAX_UNFINISHED_JOBS)


def test_an_approval_lapses_after_a_day_unless_the_job_has_begun():
    cleared = steps.approved(submit(planned(dismissed=101)), replace(BEN, time_ms=5000), "d")
    late_ms, failed = 5000 + steps.DAY_MS, replace(cleared, state=JobState.FAILED, started_ms=6000)

    assert [steps.aged(cleared, each).state for each in (late_ms - 1, late_ms)] == ["queued", "expired"]
    assert steps.aged(replace(failed, state=JobState.RUNNING), late_ms).state is JobState.RUNNING
    assert steps.taken_up_again(failed, late_ms - 1).state is JobState.QUEUED
    with pytest.raises(steps.StepTooLate, match="more than a day ago"):
        steps.taken_up_again(failed, late_ms)


def test_a_job_is_stored_as_these_bytes_and_read_from_them():
    texts = {"fix": ("fare = fare / 100",), "offsets": ("7..9",)}
    job = planned("fix", texts, horizon=Horizon({0: 40, 1: 0}, {0: 900, 1: 800}), fixed=3)
    job = replace(steps.approved(submit(job, note="paise"), BEN, "d"), state=JobState.DONE, account=None)
    job = replace(job, started_ms=2000, ended_ms=3000, result=JobCounts(fixed=2, staying=1))
    topic, log = Compacted({f"g/job/{job.id}": GOLDEN, f"g/job/{'1' * 16}": None, "h/job/2": GOLDEN}), JobLog("s", "g")

    assert log.output(job.id, job.stored())[:4] == ("s", GOLDEN, b"g/job/0000000000000000", 0)
    assert [Job.restored(*each) for each in log.changes(topic, settled=True).items()] == [job]
    assert log.changes(topic, settled=True) == {}


def test_gates_and_the_history_pass_over_a_job():
    contract = load_contract(archive.GOLDEN / "files" / archive.CONTRACT)

    def seen(records):
        state = StateTopic(Compacted(records), archive.STATE, archive.GROUP)
        return (
            state.read(range(archive.PARTITIONS)),
            state.commands(),
            read_decisions(Compacted(records), contract, archive.GROUP),
        )

    assert seen(archive.live_state() | {f"{archive.GROUP}/job/{'0' * 16}": GOLDEN}) == seen(archive.live_state())


def test_the_largest_job_fits_the_smallest_state_topic_and_a_larger_one_is_refused():
    ends = dict.fromkeys(range(400), 9_999_999_999)
    wide = submit(planned(horizon=Horizon(ends, ends), dismissed=101), note="n" * MAX_NOTE_CHARS)
    rejected = steps.rejected(wide, BEN, "ब" * steps.MAX_REMARK_CHARS)

    output = JobLog("s", "g" * 255).output(wide.id, rejected.stored())
    assert len(output.key) + len(output.value) < MIN_STATE_RECORD_BYTES
    with pytest.raises(UnusableInput, match="over the limit of 15,360"):
        submit(planned(texts={"key": ("k" * 13_000,)}, dismissed=1))
    with pytest.raises(UnusableInput, match="the note has 1,001 characters"):
        submit(planned(dismissed=1), note="n" * 1001)
