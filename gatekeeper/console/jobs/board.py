"""One contract's plans and jobs: in memory for pages, and copied to the state topic by a thread of its own.

No request waits on Kafka to change a job. A write that times out may still arrive, so a request could not truthfully
answer "nothing was stored". The change stands instead, is written until Kafka confirms it, and runs only then.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from gatekeeper.clock import Clock
from gatekeeper.console.jobs.job import Job, JobState, JobTrouble
from gatekeeper.console.jobs.steps import DAY_MS, aged
from gatekeeper.console.jobs.work import own_connection, trouble_of
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.errors import backoff_s
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.monitoring.logs import Logger
from gatekeeper.state.format import UnreadableRecord
from gatekeeper.state.jobs import JobLog, StoredJob

MAX_DRAFTS = 20
DRAFT_MS = 3_600_000
MAX_ENDED_JOBS = 50
"""Besides those of the last day, which count towards approval."""
ENDED_JOB_MS = 30 * DAY_MS


class JobBoard:
    def __init__(self, watch: ContractWatch, log: Logger, clock: Clock, closing: threading.Event) -> None:
        self.watch, self.log = watch, log.bind(contract=watch.contract.name)
        self.changed = threading.Condition()
        """Hold it to look at the jobs and change one as a single step. It is notified of every change."""
        self.is_loaded = False
        self.trouble: JobTrouble | None = None
        """Why the state topic could not be read or written, the last time that it was tried."""
        self._clock, self.closing = clock, closing
        self._jobs: dict[str, Job] = {}
        self._unsaved: dict[str, StoredJob | None] = {}
        self._written: dict[str, StoredJob] = {}
        """The last that it wrote of each job. Reading that back is no news of another console."""
        self._stored = JobLog(topics_of(watch.contract).state, watch.group)
        self._syncing = threading.Lock()
        self._saver: threading.Thread | None = None

    @property
    def now_ms(self) -> int:
        return int(self._clock.epoch_s() * 1000)

    def jobs(self) -> list[Job]:
        """The latest first, with the drafts."""
        with self.changed:
            self._age()
            return sorted(self._jobs.values(), key=lambda job: job.time_ms)[::-1]

    def job(self, job_id: str) -> Job | None:
        with self.changed:
            self._age()
            return self._jobs.get(job_id)

    def is_saved(self, job_id: str) -> bool:
        return job_id not in self._unsaved

    def put(self, job: Job) -> Job:
        with self.changed:
            old, self._jobs[job.id] = self._jobs.get(job.id), job
            if (stored := job.stored()) != (old and old.stored()):
                self._unsaved[job.id] = stored
                self.wake()
            self.changed.notify_all()
        return job

    def change(self, job_id: str, state: JobState, step: Callable[[Job], Job]) -> Job | None:
        """Only if the job is still there, and in that state."""
        with self.changed:
            job = self._jobs.get(job_id)
            return self.put(step(job)) if job and job.state is state else None

    def wait(self, until: Callable[[], object], timeout_s: float | None) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self.closing.is_set() or until(), timeout_s)

    def wake(self) -> None:
        """Have the jobs loaded and saved, if there is any of that to do. A console that is closing still saves."""
        with self.changed:
            if self._saver is None and (self._unsaved if self.closing.is_set() else self._is_behind()):
                self._saver = threading.Thread(target=self._keep_up, name="jobs-saver", daemon=True)
                self._saver.start()

    def stop_waiting(self) -> None:
        """Tell those in `wait` that the console is closing."""
        with self.changed:
            self.changed.notify_all()

    def close(self, timeout_s: float) -> None:
        if saver := self._saver:
            saver.join(timeout_s)

    def sync(self) -> bool:
        """Read what is new, and write what has changed. Returns whether Kafka let it."""
        trouble = None
        with self._syncing:
            try:
                if self._is_behind():
                    self._exchange()
            except Exception as error:  # noqa: BLE001 - if the thread ended, nothing would be stored again
                trouble = trouble_of(error, self.log, "jobs_not_synced", known=self.trouble)
        with self.changed:
            self.trouble = trouble
            self.changed.notify_all()
        return trouble is None

    def _is_behind(self) -> bool:
        return bool(self._unsaved) or not self.is_loaded

    def _keep_up(self) -> None:
        failures = 0
        while True:
            failures = 0 if self.sync() else failures + 1
            has_given_up = bool(failures) and self.closing.wait(backoff_s(failures, 0.5))
            with self.changed:
                if has_given_up or not self._is_behind():
                    self._saver = None
                    return

    def _exchange(self) -> None:
        with self._clients() as (connection, reader):
            # A first reading that stopped at an open transaction could show a withdrawn job as still queued.
            found = self._stored.changes(reader, settled=not self.is_loaded)
            self._take({job_id: stored for job_id, stored in found.items() if stored != self._written.get(job_id)})
            with self.changed:
                due = dict(self._unsaved)
            for job_id, stored in due.items():
                if stored:
                    self._written[job_id] = stored
                else:
                    self._written.pop(job_id, None)
                self._stored.write(connection, reader, job_id, stored)
                with self.changed:
                    if job_id in self._unsaved and self._unsaved[job_id] is stored:
                        del self._unsaved[job_id]
                    self.changed.notify_all()

    @contextmanager
    def _clients(self) -> Iterator[tuple[Connection, LogReader]]:
        with own_connection(self.watch) as connection, LogReader(connection, self.watch.group) as reader:
            yield connection, reader

    def _take(self, found: Mapping[str, StoredJob | UnreadableRecord]) -> None:
        jobs = [job for job_id, stored in found.items() if (job := self._restored(job_id, stored))]
        with self.changed:
            for job in jobs:
                known = self._jobs.get(job.id)
                if not self.is_loaded or (known and _overrules(job, known)):
                    self._jobs[job.id] = job
                    self._unsaved.pop(job.id, None)
            self.is_loaded = True
            self._age()
            self.changed.notify_all()

    def _restored(self, job_id: str, stored: StoredJob | UnreadableRecord) -> Job | None:
        try:
            if isinstance(stored, UnreadableRecord):
                raise ValueError(stored.cause)
            return Job.restored(job_id, stored)
        except ValueError as damage:
            self.log.warning("job_unreadable", job=job_id, cause=str(damage))
            return None

    def _age(self) -> None:
        now_ms, drafts, ended = self.now_ms, 0, 0
        for job in sorted(self._jobs.values(), key=lambda job: -job.time_ms):
            if job.state.is_unfinished:
                if (older := aged(job, now_ms)) is not job:
                    self.put(older)
            elif not job.state.is_draft:
                ended += 1
                age_ms = now_ms - max(job.cleared_ms, job.ended_ms or 0)
                if age_ms > (DAY_MS if ended > MAX_ENDED_JOBS else ENDED_JOB_MS):
                    del self._jobs[job.id]
                    self._unsaved[job.id] = None
                    self.wake()
            elif job.state is not JobState.PLANNING:
                drafts += 1
                if drafts > MAX_DRAFTS or now_ms - job.time_ms > DRAFT_MS:
                    del self._jobs[job.id]


def _overrules(theirs: Job, own: Job) -> bool:
    """Whether another console's word stands: a job that it ended must not run, nor one that it ran seem untouched."""
    if JobState.DONE in (own.state, theirs.state):
        return own.state is not JobState.DONE
    if own.state.is_final:
        return own.started_ms is None and theirs.started_ms is not None
    return theirs.state.is_final
