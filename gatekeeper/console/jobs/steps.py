"""Who may move a job on, and when: submitting, approving, rejecting, withdrawing, going on and expiring.

Each step gives the job as it then is. Taking a step twice gives the same job, so a double click does no harm.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from gatekeeper.console.jobs.account import JobAccount
from gatekeeper.console.jobs.job import ApprovalGround, Job, JobSignature, JobState
from gatekeeper.console.jobs.request import ActionKind
from gatekeeper.errors import GatekeeperError, UnusableInput
from gatekeeper.limits import MAX_NOTE_CHARS
from gatekeeper.state.format import encoded
from gatekeeper.state.jobs import MAX_JOB_BYTES

DAY_MS = 86_400_000
"""How long a request for approval holds, and then the approval. Plans that need none are added up over as long."""
MAX_UNFINISHED_JOBS = 20
MAX_REMARK_CHARS = 300
_LATER_BYTES = 3072
"""What is kept free in a job's record for the names and the remark that come after it is submitted."""


class StepForbidden(GatekeeperError):
    """Not by this operator."""


class StepTooLate(GatekeeperError):
    """Not for the job as it is now."""


def approval_grounds(
    job: Job, subject: str, others: Iterable[Job], approve_over: int | None, now_ms: int
) -> tuple[ApprovalGround, ...]:
    """Why the operator `subject` cannot apply this plan alone. `others` are the contract's jobs."""
    if approve_over is None or job.counts is None:
        return ()
    request, settled = job.request, job.counts.settled
    earlier = sum(_settled_alone(other, subject, now_ms) for other in others if other.id != job.id)
    is_waiver = request.has("for") or (request.has("force") and job.counts.partitions > 0)
    holds = {
        ApprovalGround.CHANGES_VALUES: job.counts.fixed or request.has("fix") or request.has("drop-header"),
        ApprovalGround.COUNT: settled > approve_over,
        # Otherwise any plan could be cut into several that are each small enough.
        ApprovalGround.COUNT_IN_A_DAY: 0 < settled <= approve_over < settled + earlier,
        ApprovalGround.UNCOUNTED: request.kind is ActionKind.ACCEPT and is_waiver,
    }
    return tuple(ground for ground, applies in holds.items() if applies)


def submitted(
    job: Job, by: JobSignature, digest: str, note: str, others: Collection[Job], approve_over: int | None
) -> Job:
    """Where the operator has the same plan under way already, from another tab, that job is returned instead."""
    _require_digest(job, digest)
    if job.submitted:
        if job.submitted.subject != by.subject:
            raise StepTooLate(f"{job.submitted.name} has submitted this plan already")
        return job
    if job.account is None or job.account.is_empty:
        raise StepTooLate("this plan would do nothing")
    note = _checked_text(note, "note", MAX_NOTE_CHARS)
    if not note:
        raise UnusableInput("the note is empty", "say why; it is kept with your name")
    unfinished = [other for other in others if other.state.is_unfinished]
    for other in unfinished:
        if (other.request, other.digest) == (job.request, digest) and _is_submitter(other, by.subject):
            return other
    if len(unfinished) >= MAX_UNFINISHED_JOBS:
        raise StepTooLate(f"this contract has {len(unfinished)} unfinished jobs", "wait for one, or withdraw one")
    grounds = approval_grounds(job, by.subject, others, approve_over, by.time_ms)
    if grounds and not (by.verified and job.planned.verified):
        raise StepForbidden("this plan needs approval, which takes verified names", "sign in, and make the plan again")
    state = JobState.AWAITING_APPROVAL if grounds else JobState.QUEUED
    return _fitting(replace(job, state=state, submitted=by, note=note, grounds=grounds), _LATER_BYTES)


def may_outgrow_limit(job: Job, approve_over: int | None) -> bool:
    """An accept of an open episode releases whatever that holds by the time it runs, and not what its plan counted."""
    tells_gates = job.request.kind is ActionKind.ACCEPT and job.counts is not None and job.counts.partitions > 0
    return approve_over is not None and tells_gates and not job.grounds


def recounted(
    job: Job, account: JobAccount, others: Iterable[Job], approve_over: int | None, now_ms: int
) -> Job | None:
    """The job as it awaits approval after all, or None if it still needs none."""
    assert job.submitted
    grown = replace(job, counts=account.counts, account=account)
    grounds = approval_grounds(grown, job.submitted.subject, others, approve_over, now_ms)
    return replace(grown, state=JobState.AWAITING_APPROVAL, grounds=grounds, started_ms=None) if grounds else None


def approved(job: Job, by: JobSignature, digest: str) -> Job:
    _require_digest(job, digest)
    if why := why_not_approver(job, by.subject, verified=by.verified):
        raise StepForbidden(why)
    if job.approved:
        return job
    _require_state(job, JobState.AWAITING_APPROVAL)
    return _fitting(replace(job, state=JobState.QUEUED, approved=by, trouble=None))


def why_not_approver(job: Job, subject: str, *, verified: bool) -> str | None:
    if not verified:
        return "only an operator whose name is verified may approve"
    if is_own(job, subject):
        return "a plan is approved by an operator who neither made nor submitted it"
    if job.submitted and not (job.planned.verified and job.submitted.verified):
        return "the name of whoever made or submitted this plan is not verified"
    return None


def is_own(job: Job, subject: str) -> bool:
    return job.planned.subject == subject or _is_submitter(job, subject)


def rejected(job: Job, by: JobSignature, remark: str) -> Job:
    if job.state is JobState.REJECTED:
        return job
    _require_state(job, JobState.AWAITING_APPROVAL)
    remark = _checked_text(remark, "reason", MAX_REMARK_CHARS)
    return _fitting(replace(job, state=JobState.REJECTED, stopped=by, ended_ms=by.time_ms, remark=remark, trouble=None))


def withdrawn(job: Job, by: JobSignature) -> Job:
    """Any operator may, since holding a job back harms no record, and whoever submitted it may have gone to bed."""
    if job.state is JobState.WITHDRAWN:
        return job
    _require_state(job, JobState.AWAITING_APPROVAL, JobState.QUEUED)
    return _fitting(replace(job, state=JobState.WITHDRAWN, stopped=by, ended_ms=by.time_ms, trouble=None))


def taken_up_again(job: Job, now_ms: int) -> Job:
    """It goes on under the names that it has."""
    if job.state in (JobState.QUEUED, JobState.RUNNING, JobState.DONE):
        return job
    _require_state(job, JobState.FAILED)
    if not may_go_on(job, now_ms):
        raise StepTooLate("this job was signed for more than a day ago", "make a new plan for what is left")
    return replace(job, state=JobState.QUEUED, ended_ms=None, remark="", trouble=None)


def may_go_on(job: Job, now_ms: int) -> bool:
    return job.state is JobState.FAILED and now_ms < job.cleared_ms + DAY_MS


def aged(job: Job, now_ms: int) -> Job:
    """What has begun is finished however late, since half of it may be done."""
    has_waited = job.state.is_unfinished and job.started_ms is None and now_ms >= job.cleared_ms + DAY_MS
    return replace(job, state=JobState.EXPIRED, ended_ms=job.cleared_ms + DAY_MS, trouble=None) if has_waited else job


def _settled_alone(job: Job, subject: str, now_ms: int) -> int:
    counts = job.result or job.counts
    may_have_acted = job.state.is_unfinished or job.started_ms is not None
    is_counted = may_have_acted and not job.grounds and now_ms < job.time_ms + DAY_MS and _is_submitter(job, subject)
    return counts.settled if counts and is_counted else 0


def _is_submitter(job: Job, subject: str) -> bool:
    return job.submitted is not None and job.submitted.subject == subject


def _require_digest(job: Job, digest: str) -> None:
    if not job.digest or digest != job.digest:
        raise StepTooLate("the form was not for this plan, so nothing was done", "look at the plan again")


def _require_state(job: Job, *states: JobState) -> None:
    if job.state not in states:
        raise StepTooLate("the job has moved on since that page was shown, so nothing was changed")


def _checked_text(text: str, what: str, most_chars: int) -> str:
    if len(text := text.replace("\r\n", "\n").strip()) > most_chars:
        raise UnusableInput(f"the {what} has {len(text):,} characters", f"keep to {most_chars:,}, and link to the rest")
    return text


def _fitting(job: Job, spare_bytes: int = 0) -> Job:
    if (stored := job.stored()) and (size := len(encoded(stored)) + spare_bytes) > MAX_JOB_BYTES:
        raise UnusableInput(
            f"the job takes {size:,} bytes to store, over the limit of {MAX_JOB_BYTES:,}",
            "shorten the note, the SQL or the list of keys, or run the command instead",
        )
    return job
