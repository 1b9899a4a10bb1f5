"""Where pages hand in requests and decisions, and find every contract's plans and jobs."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from gatekeeper.clock import SYSTEM_CLOCK, Clock
from gatekeeper.console.jobs import steps
from gatekeeper.console.jobs.board import JobBoard
from gatekeeper.console.jobs.job import ID_BYTES, ApprovalGround, Job, JobSignature, JobState, JobTrouble
from gatekeeper.console.jobs.request import ActionRequest
from gatekeeper.console.jobs.runner import JobRunner, JobSettings, JobTurns, WorkAbandoned
from gatekeeper.console.jobs.work import plan_of, trouble_of
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.errors import UnusableInput, backoff_s
from gatekeeper.monitoring.logs import Logger
from gatekeeper.quarantine.actions.action import ActionProgress
from gatekeeper.quarantine.actions.seal import PlanChanged

PLANS_AT_ONCE = 2
MAX_PENDING_PLANS = 8
"""Those being made, and those that wait their turn."""
_ANSWER_S = 3.0
"""How long a request waits for its change to be stored, or for the stored jobs to be read."""
_QUICK_S = 1.0
_CLOSING_S = 10.0


class JobDesk:
    """While it is entered, it reads the stored jobs and runs those that are due."""

    def __init__(
        self,
        watches: Mapping[str, ContractWatch],
        log: Logger,
        approve_over: int | None,
        describe: bool = True,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        """With `approve_over`, some plans need a second operator. `describe` is an action's `describe_topics`."""
        self.approve_over, self._describe, self._log, self._clock = approve_over, describe, log, clock
        self._closing = threading.Event()
        self._turns, self._plan_slots = JobTurns(), threading.Semaphore(PLANS_AT_ONCE)
        self.boards: dict[str, JobBoard] = {}
        self._runners: dict[str, JobRunner] = {}
        self._planners: dict[str, threading.Thread] = {}
        self._planners_lock = threading.Lock()
        self._loaders = [self._open(watches)]

    def __enter__(self) -> Self:
        self._loaders[0].start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        with self._planners_lock:
            threads = [*self._loaders, *self._planners.values()]
        self._close([*self.boards], threads)

    def serve(self, watches: Mapping[str, ContractWatch]) -> None:
        """A contract with another watch starts as after a restart. The plans and jobs of the others go on."""
        self._close([name for name, board in self.boards.items() if watches.get(name) is not board.watch])
        self._loaders = [*filter(threading.Thread.is_alive, self._loaders), self._open(watches)]
        self._loaders[-1].start()

    def _open(self, watches: Mapping[str, ContractWatch]) -> threading.Thread:
        """Gives the thread that would read the new boards' jobs. A closed board stays, for a page that still asks."""
        new = [name for name in watches if name not in self.boards or self.boards[name].closing.is_set()]
        for name in new:
            board = JobBoard(watches[name], self._log, self._clock, threading.Event())
            settings = JobSettings(self._describe, self.approve_over)
            self._runners[name], self.boards[name] = JobRunner(board, self._turns, board.closing, settings), board
        return threading.Thread(target=self._load_all, args=(new,), name="jobs-loader", daemon=True)

    def _close(self, names: Sequence[str], threads: Sequence[threading.Thread] = ()) -> None:
        """A job that is running stops after its chunk, and stays stored as running."""
        deadline = time.monotonic() + _CLOSING_S
        for name in names:
            self.boards[name].closing.set()
            self.boards[name].stop_waiting()
        waits: list[Callable[[float], None]] = [self._runners[name].close for name in names]
        waits += [self.boards[name].close for name in names]
        for wait in (*waits, *(thread.join for thread in threads)):
            wait(max(0.0, deadline - time.monotonic()))

    def jobs(self, name: str) -> list[Job]:
        """Those that were submitted, the latest first. It never waits, and is empty until they have been read."""
        return [job for job in self.boards[name].jobs() if not job.state.is_draft]

    def unfinished(self, name: str) -> list[Job]:
        return [job for job in self.jobs(name) if job.state.is_unfinished]

    def loaded(self, name: str, timeout_s: float = _ANSWER_S) -> JobBoard:
        """A contract that someone looks at does not wait its turn to be read."""
        board = self.boards[name]
        board.wake()
        board.wait(lambda: board.is_loaded or board.trouble, timeout_s)
        self._runners[name].wake()
        return board

    def look_at(self, name: str, job_id: str) -> Job | None:
        """A job that awaits approval has no samples after a restart, so its plan is made again from its seal."""
        board = self.boards[name]
        job = board.job(job_id) or self.loaded(name).job(job_id)
        if job and job.state is JobState.AWAITING_APPROVAL and job.account is None:
            self._start_planning(board, job)
        return job

    def plan(self, name: str, request: ActionRequest, by: JobSignature, *, is_typed: bool = True) -> Job:
        """It is made in the background. The wait only saves a page of progress for a plan that is quick."""
        board = self.loaded(name, 0)
        job = Job(secrets.token_hex(ID_BYTES), JobState.PLANNING, request, by, typed=request if is_typed else None)
        try:
            job = replace(job, request=request.checked(board.watch.contract, board.watch.group))
        except UnusableInput as mistake:
            return board.put(replace(job, state=JobState.UNPLANNED, trouble=trouble_of(mistake, board.log, "")))
        with board.changed:
            under_way = (each for each in board.jobs() if each.state is JobState.PLANNING)
            job = next((each for each in under_way if _is_same_click(each, job)), job)
            if not self._start_planning(board, board.put(job)):
                busy = JobTrouble(f"the console is making {MAX_PENDING_PLANS} other plans", "try again in a moment")
                return board.put(replace(job, state=JobState.UNPLANNED, trouble=busy))
        board.wait(lambda: (now := board.job(job.id)) is None or now.state is not JobState.PLANNING, _QUICK_S)
        return job

    def plan_again(self, name: str, job: Job, by: JobSignature) -> Job:
        """The same request on the records as they are now. The form of a mistake is only for whoever typed it."""
        if job.seal is None:
            raise steps.StepTooLate("there was no plan to make again")
        return self.plan(name, job.request, by, is_typed=False)

    def grounds(self, name: str, job: Job, subject: str) -> tuple[ApprovalGround, ...]:
        """Why this operator would need approval to apply a plan now."""
        return steps.approval_grounds(job, subject, self.jobs(name), self.approve_over, self.boards[name].now_ms)

    def submit(self, name: str, job_id: str, by: JobSignature, digest: str, note: str) -> Job:
        if not self.loaded(name).is_loaded:
            hint = "nothing was done; try again when Kafka answers"
            raise steps.StepTooLate("the contract's earlier jobs have not been read yet", hint)
        return self._step(
            name, job_id, by, lambda job: steps.submitted(job, by, digest, note, self.jobs(name), self.approve_over)
        )

    def approve(self, name: str, job_id: str, by: JobSignature, digest: str) -> Job:
        return self._step(name, job_id, by, lambda job: steps.approved(job, by, digest))

    def reject(self, name: str, job_id: str, by: JobSignature, remark: str) -> Job:
        return self._step(name, job_id, by, lambda job: steps.rejected(job, by, remark))

    def withdraw(self, name: str, job_id: str, by: JobSignature) -> Job:
        return self._step(name, job_id, by, lambda job: steps.withdrawn(job, by))

    def go_on(self, name: str, job_id: str, by: JobSignature) -> Job:
        return self._step(name, job_id, by, lambda job: steps.taken_up_again(job, by.time_ms))

    def _step(self, name: str, job_id: str, by: JobSignature, step: Callable[[Job], Job]) -> Job:
        board = self.boards[name]
        with board.changed:
            if board.closing.is_set():
                raise steps.StepTooLate("the console is stopping or reloading", "nothing was done; try again")
            if (old := board.job(job_id)) is None:
                raise steps.StepTooLate("this plan is no longer kept", "make it again")
            job = board.put(step(old))
        if job.id == old.id and job.state is not old.state:
            board.log.info("job_signed", job=job.id, state=job.state.value, by=by.name, digest=job.digest)
        board.wait(lambda: board.is_saved(job.id) or board.trouble, _ANSWER_S)
        self._runners[name].wake()
        return job

    def _load_all(self, names: list[str]) -> None:
        """One contract at a time, so that it takes one client however many there are."""
        unread, rounds = names, 0
        while unread and not self._closing.wait(rounds and backoff_s(rounds, 0.5, 10)):
            unread, rounds = [name for name in unread if not (self._closing.is_set() or self._load(name))], rounds + 1

    def _load(self, name: str) -> bool:
        board = self.boards[name]
        if is_loaded := board.is_loaded or board.closing.is_set() or board.sync():
            self._runners[name].wake()
        return is_loaded

    def _start_planning(self, board: JobBoard, job: Job) -> bool:
        """Returns whether its plan is now being made."""
        with self._planners_lock:
            if job.id not in self._planners and len(self._planners) < MAX_PENDING_PLANS:
                thread = threading.Thread(target=self._make_plan, args=(board, job), name="jobs-planner", daemon=True)
                self._planners[job.id] = thread
                thread.start()
            return job.id in self._planners

    def _make_plan(self, board: JobBoard, job: Job) -> None:
        is_new = job.state is JobState.PLANNING

        def show(progress: ActionProgress | None) -> None:
            if board.closing.is_set() or not board.change(
                job.id, job.state, lambda own: replace(own, progress=progress)
            ):
                raise WorkAbandoned

        def end(state: JobState, **more: Any) -> None:
            board.change(job.id, job.state, lambda own: replace(own, state=state, progress=None, **more))

        try:
            with self._plan_slots:
                show(None)
                seal, account = plan_of(board.watch, job, self._describe, show)
            if is_new:
                end(JobState.PLANNED, seal=seal, counts=account.counts, account=account)
            else:
                end(job.state, counts=account.counts, account=account, trouble=None)
        except WorkAbandoned:
            pass
        except PlanChanged:
            end(JobState.CHANGED, ended_ms=board.now_ms)
        except BaseException as error:  # noqa: BLE001 - the page has to stop waiting, also for a panic of polars
            trouble = trouble_of(error, board.log.bind(job=job.id), "plan_failed", known=job.trouble)
            end(JobState.UNPLANNED if is_new else job.state, trouble=trouble)
        finally:
            with self._planners_lock:
                del self._planners[job.id]


def _is_same_click(one: Job, other: Job) -> bool:
    return (one.typed or one.request, one.planned.subject) == (other.typed or other.request, other.planned.subject)
