"""Runs one contract's jobs, one after another, each until it ends."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.console.jobs import steps
from gatekeeper.console.jobs.board import JobBoard
from gatekeeper.console.jobs.job import Job, JobState, JobTrouble
from gatekeeper.console.jobs.work import done_by, done_so_far, plan_of, result_of, trouble_of
from gatekeeper.errors import Outage, backoff_s
from gatekeeper.monitoring.logs import Logger
from gatekeeper.quarantine.actions.action import ActionProgress, OnProgress
from gatekeeper.quarantine.actions.seal import PlanChanged
from gatekeeper.wording import bounded

JOBS_AT_ONCE = 2
"""Of all contracts together, since a job's memory grows with its records."""
OUTAGE_MS = 600_000
"""How long a job waits for Kafka or the registry. Then it fails, so that it does not hold up the others for ever."""


class WorkAbandoned(Exception):
    """Stops an action between two chunks, as the console closes or the job has moved on. It stays as it is stored."""


class JobSettings(NamedTuple):
    describe: bool
    approve_over: int | None


class JobTurns:
    """It outlasts a reload of the contracts, since an action that is reading may take longer than that to stop."""

    def __init__(self) -> None:
        self._slots = threading.Semaphore(JOBS_AT_ONCE)
        self._contracts: dict[str, threading.Lock] = {}

    @contextmanager
    def of(self, name: str) -> Iterator[None]:
        with self._contracts.setdefault(name, threading.Lock()), self._slots:
            yield


class JobRunner:
    def __init__(self, board: JobBoard, turns: JobTurns, closing: threading.Event, settings: JobSettings) -> None:
        self._board, self._turns, self._closing, self._settings = board, turns, closing, settings
        self._thread: threading.Thread | None = None

    def wake(self) -> None:
        with self._board.changed:
            if self._thread is None and self._next():
                self._thread = threading.Thread(target=self._run_all, name="jobs-runner", daemon=True)
                self._thread.start()

    def close(self, timeout_s: float) -> None:
        if thread := self._thread:
            thread.join(timeout_s)

    def _next(self) -> Job | None:
        """One that was cut short comes first, and then the one that has been ready longest."""
        due = (job for job in reversed(self._board.jobs()) if job.state in (JobState.RUNNING, JobState.QUEUED))
        job = min(due, key=lambda job: (job.state is JobState.QUEUED, job.cleared_ms), default=None)
        return None if self._closing.is_set() else job

    def _run_all(self) -> None:
        while True:
            with self._board.changed:
                if (job := self._next()) is None:
                    self._thread = None
                    return
            # Until Kafka has it, it stays queued, and can be withdrawn.
            if self._once_saved(job.id, job.state):
                with self._turns.of(self._board.watch.contract.name):
                    self._run(job)

    def _once_saved(self, job_id: str, state: JobState) -> Job | None:
        """None if the job has left that state meanwhile, or the console is closing."""
        board = self._board

        def current() -> Job | None:
            return job if (job := board.job(job_id)) and job.state is state else None

        board.wait(lambda: board.is_saved(job_id) or not current(), None)
        return None if self._closing.is_set() else current()

    def _run(self, job: Job) -> None:
        board, log = self._board, self._board.log.bind(job=job.id)

        def begun(own: Job) -> Job:
            started_ms = board.now_ms if own.started_ms is None else own.started_ms
            return replace(own, state=JobState.RUNNING, started_ms=started_ms)

        is_begun = not self._closing.is_set() and board.change(job.id, job.state, begun)
        if not (is_begun and (running := self._once_saved(job.id, JobState.RUNNING))):
            return
        log.info("job_started", kind=job.request.kind.value, again=job.started_ms is not None)
        with suppress(WorkAbandoned):
            after = self._until_over(running, log)
            ended_ms = None if after.state.is_unfinished else board.now_ms
            board.watch.refresh()
            board.change(job.id, JobState.RUNNING, lambda _: replace(after, ended_ms=ended_ms))
            log.info("job_ended", state=after.state.value, records=after.result and after.result.settled)

    def _until_over(self, job: Job, log: Logger) -> Job:
        board = self._board
        failures, since_ms, trouble = 0, 0, None
        furthest: dict[tuple[str, int | None], int] = {}

        def show(progress: ActionProgress | None, trouble: JobTrouble | None) -> None:
            def shown(own: Job) -> Job:
                return replace(own, progress=progress or own.progress, trouble=trouble)

            if self._closing.is_set() or not board.change(job.id, JobState.RUNNING, shown):
                raise WorkAbandoned

        def on_progress(progress: ActionProgress) -> None:
            """Only getting further than any earlier attempt ends an outage: reads may work while writes fail."""
            nonlocal trouble
            if progress.done > furthest.get(stage := (progress.stage, progress.total), 0):
                furthest[stage], trouble = progress.done, None
            show(progress, trouble)

        while True:
            try:
                return self._attempt(job, on_progress)
            except WorkAbandoned:
                raise
            except PlanChanged:
                return replace(job, state=JobState.CHANGED, result=done_so_far(board.watch, job))
            except BaseException as error:  # noqa: BLE001 - the job has to end, and a panic of polars is no Exception
                failures, since_ms = (failures + 1, since_ms) if trouble else (1, board.now_ms)
                trouble = trouble_of(error, log, "job_interrupted", known=trouble).for_others(board.watch.contract)
                is_outage = isinstance(error, Outage) and not error.shut_out
            show(None, trouble)
            if not is_outage or board.now_ms - since_ms >= OUTAGE_MS:
                remark = bounded(trouble.text, steps.MAX_REMARK_CHARS).decode()
                return replace(job, state=JobState.FAILED, remark=remark, trouble=trouble)
            if self._closing.wait(backoff_s(failures, 0.5)):
                raise WorkAbandoned

    def _attempt(self, job: Job, on_progress: OnProgress) -> Job:
        board, (describe, approve_over) = self._board, self._settings
        if steps.may_outgrow_limit(job, approve_over):
            _, account = plan_of(board.watch, job, describe, on_progress)
            grown = steps.recounted(job, account, board.jobs(), approve_over, board.now_ms)
            # Once an earlier attempt has told the gates, there is nothing left for an approver to refuse.
            if grown and not done_by(board.watch, job).partitions:
                return grown
        account = result_of(board.watch, job, describe, on_progress, board.now_ms)
        return replace(job, state=JobState.DONE, result=account.counts, account=account)
