"""One action on its way through the console, from its plan to its result, and the form in which it is stored."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from gatekeeper.console.jobs.account import JobAccount, JobCounts
from gatekeeper.console.jobs.discretion import Discretion
from gatekeeper.console.jobs.request import ActionKind, ActionRequest
from gatekeeper.contract.model import Contract
from gatekeeper.quarantine.actions.action import ActionProgress
from gatekeeper.quarantine.actions.seal import Horizon, PlanSeal
from gatekeeper.state.jobs import StoredCounts, StoredJob, StoredSignature

ID_BYTES = 8
_ID = re.compile(f"[0-9a-f]{{{2 * ID_BYTES}}}")


class JobState(StrEnum):
    """The values are stored, from AWAITING_APPROVAL on."""

    PLANNING = "planning"
    UNPLANNED = "unplanned"
    """No plan could be made."""
    PLANNED = "planned"
    AWAITING_APPROVAL = "awaiting_approval"
    QUEUED = "queued"
    RUNNING = "running"
    FAILED = "failed"
    """It may have done a part, and can be told to go on."""
    DONE = "done"
    CHANGED = "changed"
    """Its plan no longer held."""
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"
    EXPIRED = "expired"

    @property
    def is_draft(self) -> bool:
        """Nobody has asked for it to be applied, so it is not stored."""
        return self in (JobState.PLANNING, JobState.UNPLANNED, JobState.PLANNED)

    @property
    def is_unfinished(self) -> bool:
        return self in (JobState.AWAITING_APPROVAL, JobState.QUEUED, JobState.RUNNING)

    @property
    def is_final(self) -> bool:
        return not (self.is_draft or self.is_unfinished or self is JobState.FAILED)


class ApprovalGround(StrEnum):
    """Why a job needs a second operator. The values are stored."""

    CHANGES_VALUES = "changes_values"
    COUNT = "count"
    COUNT_IN_A_DAY = "count_in_a_day"
    UNCOUNTED = "uncounted"


@dataclass(frozen=True)
class JobSignature:
    """Who took one step, and when."""

    name: str
    subject: str
    verified: bool
    via: str
    time_ms: int


@dataclass(frozen=True)
class JobTrouble:
    """What stands in a job's way, in words that a page may show."""

    text: str
    hint: str | None = None
    is_mistake: bool = False
    """It lies in the request, and may quote it."""

    def for_others(self, contract: Contract) -> "JobTrouble":
        """For anyone but the operator who typed the request."""
        if self.is_mistake and Discretion(contract).is_needed:
            return JobTrouble("the request does not suit the contract or its records")
        return self


@dataclass(frozen=True)
class Job:
    id: str
    """Also the `run` of its action, so that a second attempt goes on with the first one's decision."""
    state: JobState
    request: ActionRequest
    """It has been checked, unless the job is UNPLANNED. It may hold sensitive values."""
    planned: JobSignature
    seal: PlanSeal | None = None
    counts: JobCounts | None = None
    """Those of the plan."""
    note: str = ""
    submitted: JobSignature | None = None
    grounds: tuple[ApprovalGround, ...] = ()
    approved: JobSignature | None = None
    stopped: JobSignature | None = None
    """Who rejected or withdrew it."""
    started_ms: int | None = None
    """From then on a part of it may be done."""
    ended_ms: int | None = None
    result: JobCounts | None = None
    """What it did, where that is known."""
    remark: str = ""
    """Why it failed, or was rejected."""

    # The rest is lost with the process.
    typed: ActionRequest | None = None
    """The request before it was checked, for the form to show again."""
    account: JobAccount | None = None
    """Of the plan and, once it is done, of the result."""
    progress: ActionProgress | None = None
    trouble: JobTrouble | None = None

    @property
    def digest(self) -> str:
        return self.seal.digest if self.seal else ""

    @property
    def time_ms(self) -> int:
        return (self.submitted or self.planned).time_ms

    @property
    def cleared_ms(self) -> int:
        """When it was last signed for."""
        return self.approved.time_ms if self.approved else self.time_ms

    @property
    def title(self) -> str:
        return self.request.title

    def stored(self) -> StoredJob | None:
        """None for a draft."""
        if self.seal is None or self.submitted is None:
            return None
        ends = {"quarantine": self.seal.horizon.quarantine, "validated": self.seal.horizon.validated}
        own = {
            "kind": self.request.kind.value,
            "parameters": self.request.texts,
            "digest": self.digest,
            "horizon": {topic: _dense(each) for topic, each in ends.items()},
        }
        return StoredJob.model_validate(vars(self) | own)

    @classmethod
    def restored(cls, job_id: str, stored: StoredJob) -> Self:
        """Raises ValueError for one that this release could not have stored."""
        state = JobState(stored.state)
        if state.is_draft or not _ID.fullmatch(job_id):
            raise ValueError("it is not a job")
        horizon = Horizon(*(dict(enumerate(stored.horizon.get(topic, ()))) for topic in ("quarantine", "validated")))
        return cls(
            job_id,
            state,
            ActionRequest(ActionKind(stored.kind), {name: own for name, own in stored.parameters.items() if own}),
            _signature(stored.planned),
            PlanSeal(stored.digest, horizon),
            _counts(stored.counts),
            stored.note,
            _signature(stored.submitted),
            tuple(map(ApprovalGround, stored.grounds)),
            _signature(stored.approved) if stored.approved else None,
            _signature(stored.stopped) if stored.stopped else None,
            stored.started_ms,
            stored.ended_ms,
            _counts(stored.result) if stored.result else None,
            stored.remark,
        )


def _dense(ends: Mapping[int, int]) -> list[int]:
    return [ends.get(partition, 0) for partition in range(max(ends, default=-1) + 1)]


def _signature(stored: StoredSignature) -> JobSignature:
    return JobSignature(**dict(stored))


def _counts(stored: StoredCounts) -> JobCounts:
    return JobCounts(**dict(stored))
