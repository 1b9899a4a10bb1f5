"""Keeping a number of workers running: starting them, replacing those that die or freeze, and ending with them."""

import math
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from gatekeeper.clock import SYSTEM_CLOCK, Clock
from gatekeeper.errors import EnvironmentFailure, GatekeeperError, NeedsNewProcess, UnusableInput, backoff_s
from gatekeeper.gate.workers.messages import STOP_WITHIN_S, Ask, Begin, Farewell, Footing, Report
from gatekeeper.gate.workers.process import WorkerProcess
from gatekeeper.monitoring.logs import Logger
from gatekeeper.monitoring.merging import RunningTotals, merged
from gatekeeper.monitoring.probes import Probe
from gatekeeper.monitoring.processes import ProcessFamily
from gatekeeper.monitoring.readings import Readings

_TICK_S = 0.1
_LONGEST_TICK_S = 1.0
"""A longer gap is a parent that was frozen or starved, and no fault of a worker."""
_ASK_EVERY_S = 1.0
_ANSWER_WITHIN_S = 1.0
"""How long a scrape or a probe waits. After that it makes do with a worker's last report."""
_SILENT_AFTER_S = 5.0
_KILL_AFTER_S, _KILL_AFTER_AT_MOST_S = 15.0, 300.0
"""It doubles with each death in a row, in case the worker is only busy in a call that stops all its threads."""
_FIRST_DELAY_S, _LONGEST_DELAY_S = 0.5, 30.0
_STEADY_AFTER_S = 60.0
_UNHEALTHY_AFTER_DEATHS = 3
_GIVE_UP_AFTER_DEATHS = 5
_REMEMBER_LOST_S = 60.0
"""By then another replica has a lost worker's partitions, if no worker here does."""
_EXIT_WITHIN_S = STOP_WITHIN_S + 3

Launch = Callable[[int, Callable[[WorkerProcess, Report], None]], WorkerProcess]
"""Starts the worker of an index, with what to call for each of its reports."""


@dataclass
class _Seat:
    """An index, and whichever process has it."""

    index: int
    process: WorkerProcess | None = None
    starts: int = 0
    started_at: float = 0.0
    start_at: float = -math.inf
    deaths_in_a_row: int = 0
    last_end: str = ""
    killed_for: str | None = None
    lost: Readings | None = None
    """The last of a process that has ended, until its successor is ready."""
    lost_at: float = 0.0
    final_report: Report | None = None
    """Set once it has caught up, under `--until-end`."""

    @property
    def is_done(self) -> bool:
        return self.final_report is not None

    @property
    def answering(self) -> WorkerProcess | None:
        process = self.process
        return process if process and process.silent_s < _SILENT_AFTER_S else None


class WorkerPool(Collector):
    """All its decisions are made in `tick`, on the main thread. Other threads only take reports, and read."""

    def __init__(
        self, count: int, launch: Launch, log: Logger, *, until_end: bool, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self.halted = False
        self.registry = CollectorRegistry()
        self._launch, self._log, self._until_end, self._clock = launch, log, until_end, clock
        self._seats = [_Seat(index) for index in range(count)]
        self._heard = threading.Condition()
        self._totals = RunningTotals()
        self._footings: dict[str, Footing] = {}
        self._have_run: set[str] = set()
        self._has_begun = self._is_stop_asked = self._is_reload_asked = False
        self._failure: GatekeeperError | None = None
        self._stopping_s: float | None = None
        self._ask_at = -math.inf
        self.registry.register(ProcessFamily(lambda: [each.pid for each in self._processes()]))
        self.registry.register(self)

    @property
    def probes(self) -> dict[str, Probe]:
        return {"/healthz": self._unhealthy, "/readyz": self._unready}

    def stop(self) -> None:
        """Like `reload` and `kill`, it takes no lock, so a signal handler may call it."""
        self._is_stop_asked = True

    def reload(self) -> None:
        self._is_reload_asked = True

    def kill(self) -> None:
        for each in self._processes():
            each.send_signal(signal.SIGKILL)

    def run(self) -> None:
        """Until every worker has ended. Raises the first failure that no new worker would cure."""
        ticked_at = self._clock.monotonic_s()
        try:
            while self.tick(now := self._clock.monotonic_s(), min(now - ticked_at, _LONGEST_TICK_S)):
                ticked_at = now
                self._clock.sleep(_TICK_S)
        finally:
            self.kill()
        if self._failure:
            raise self._failure

    def tick(self, now: float, elapsed_s: float) -> bool:
        """Whether there is more to do. `elapsed_s` leaves out any time for which this process was frozen."""
        for seat in self._seats:
            self._watch(seat, now, elapsed_s)
        if self._is_stop_asked or self._failure or all(seat.is_done for seat in self._seats):
            self._wind_down(elapsed_s)
            if not self._processes():
                self._log_totals()
                return False
        else:
            self._pass_on_reload()
            for seat in self._seats:
                self._fill(seat, now)
        if now >= self._ask_at or not self._has_begun:
            self._ask_at = now + _ASK_EVERY_S
            self._ask_all(now)
        return True

    def collect(self) -> Iterable[Metric]:
        self._refresh()
        with self._heard:
            live, lost = [], [seat.lost for seat in self._seats if seat.lost]
            for seat in self._seats:
                if process := seat.answering:
                    live.append(process.report)
                elif (process := seat.process) and not seat.lost:
                    lost.append(process.report.readings)
            own = {
                "workers": len(self._seats),
                "workers_running": sum(each.has_begun for each in live),
                "worker_replacements_total": sum(max(0, seat.starts - 1) for seat in self._seats),
            }
            readings = merged([each.readings for each in live], lost, self._totals, own)
        return readings.families()

    def _unready(self) -> list[str]:
        problems = self._problems(lambda report: report.unready, lambda _: True)
        return ["stopping"] if self._is_stop_asked or self._stopping_s is not None else problems

    def _unhealthy(self) -> list[str]:
        """One death is not among them: it is being cured, and a restart would cost the other workers their work."""
        return self._problems(
            lambda report: report.unhealthy, lambda seat: seat.deaths_in_a_row >= _UNHEALTHY_AFTER_DEATHS
        )

    def _problems(self, of_report: Callable[[Report], Iterable[str]], is_missed: Callable[[_Seat], bool]) -> list[str]:
        self._refresh()
        problems = []
        for seat in (each for each in self._seats if not each.is_done):
            process = seat.process
            if process and not seat.answering:
                own = [f"has not answered for {process.silent_s:.0f} s"]
            elif seat.last_end and not (process and process.report.has_begun) and is_missed(seat):
                own = [f"is being replaced: {seat.last_end}"]
            else:
                own = list(of_report(process.report if process else Report()))
            problems += [f"worker {seat.index}: {each}" for each in own]
        return problems

    def _processes(self) -> list[WorkerProcess]:
        return [process for seat in self._seats if (process := seat.process)]

    def _refresh(self) -> None:
        """Has the workers report now. One that is late with an earlier answer is not waited for again."""
        now = self._clock.monotonic_s()
        self._ask_all(now)
        with self._heard:
            asked = [(each, at) for each in self._processes() if (at := each.asked_at) is not None]
            prompt = [(each, at) for each, at in asked if now - at < _ANSWER_WITHIN_S]
            self._heard.wait_for(lambda: all(each.asked_at != at for each, at in prompt), _ANSWER_WITHIN_S)

    def _ask_all(self, now: float) -> None:
        with self._heard:
            reports = {
                seat.index: process.report if (process := seat.process) else seat.final_report for seat in self._seats
            }
            for seat in self._seats:
                if process := seat.process:
                    process.ask(Ask(_stuck_in(each for at, each in reports.items() if each and at != seat.index)), now)

    def _take_report(self, process: WorkerProcess, report: Report) -> None:
        with self._heard:
            if process.is_forgotten:
                return
            self._totals.note(process, report.readings)
            if report.has_begun:
                # A contract that has left its folder begins anew if it is put back.
                kept = report.readings.contracts
                self._footings = {name: each for name, each in self._footings.items() if name in kept}
            self._footings |= report.footings
            self._have_run |= report.footings.keys()
            self._has_begun |= report.has_begun
            process.report, process.asked_at, process.silent_s = report, None, 0.0
            self._heard.notify_all()

    def _fill(self, seat: _Seat, now: float) -> None:
        if not seat.process and not seat.is_done and now >= seat.start_at:
            try:
                seat.process = self._launch(seat.index, self._take_report)
            except OSError as error:
                self._replace(seat, f"it could not be started: {error.strerror or error}", now)
                return
            seat.starts, seat.started_at, seat.killed_for = seat.starts + 1, now, None
            self._log.info("worker_started", worker=seat.index, pid=seat.process.pid)
        # The first goes ahead alone. So a mistake is said once, one worker makes the topics, and all start from the
        # same offsets. The others load their libraries meanwhile.
        if seat.process and not seat.process.was_told_to_begin and (self._has_begun or seat.index == 0):
            with self._heard:
                files = next((each.report.files for each in self._processes() if each.report.has_begun), None)
                seat.process.begin(Begin(dict(self._footings), files))

    def _watch(self, seat: _Seat, now: float, elapsed_s: float) -> None:
        process = seat.process
        if now - seat.lost_at > _REMEMBER_LOST_S or (process and not process.report.unready):
            seat.lost = None
        if process is None:
            return
        if (code := process.exit_code()) is not None:
            with self._heard:
                seat.process = None
                if not seat.lost and process.report.readings.contracts:
                    seat.lost, seat.lost_at = process.report.readings, now
                self._totals.forget(process)
                process.is_forgotten = True
            self._ended(seat, process, code, now)
            return
        with self._heard:
            process.count_silence(elapsed_s)
        if process.report.has_begun and now - seat.started_at > _STEADY_AFTER_S:
            seat.deaths_in_a_row = 0
        if process.silent_s > backoff_s(seat.deaths_in_a_row + 1, _KILL_AFTER_S, _KILL_AFTER_AT_MOST_S):
            seat.killed_for = seat.killed_for or f"it did not answer for {process.silent_s:.0f} s, and was killed"
            process.send_signal(signal.SIGKILL)

    def _ended(self, seat: _Seat, process: WorkerProcess, code: int, now: float) -> None:
        farewell = process.farewell
        self.halted |= bool(farewell and farewell.halted and (self._is_ending or not farewell.was_told_to_stop))
        if self._is_ending:
            if farewell:
                self._failure = self._failure or farewell.failure
            elif code != -signal.SIGTERM:
                self._log.error("worker_ended", worker=seat.index, cause=seat.killed_for or _cause_of(code))
        elif farewell is None:
            self._replace(seat, seat.killed_for or _cause_of(code), now)
        elif farewell.was_told_to_stop:
            self._replace(seat, "it was told to stop", now)
        elif farewell.failure and self._may_be_cured(seat, farewell):
            self._replace(seat, str(farewell.failure).partition("\n")[0], now)
        elif farewell.failure:
            self._failure = farewell.failure
        else:
            seat.final_report, seat.lost = process.report, None
            # It has seen the whole group catch up, unless it took another's word for a partition that is stuck.
            self._is_stop_asked |= not process.was_told_of_stuck

    @property
    def _is_ending(self) -> bool:
        return self._is_stop_asked or self._failure is not None

    def _may_be_cured(self, seat: _Seat, farewell: Farewell) -> bool:
        """Workers that run keep their contract when its file is spoilt. They should not end with one that cannot."""
        others_run = any(each.report.has_begun for each in self._processes())
        cannot_load = isinstance(farewell.failure, UnusableInput) and seat.starts > 1
        return isinstance(farewell.failure, NeedsNewProcess) or (cannot_load and others_run and not self._until_end)

    def _replace(self, seat: _Seat, cause: str, now: float) -> None:
        seat.deaths_in_a_row += 1
        seat.last_end = cause
        # Nobody watches the probes of a single pass, and one that never began has no work to keep going.
        if seat.deaths_in_a_row >= _GIVE_UP_AFTER_DEATHS and (self._until_end or not self._has_begun):
            self._failure = EnvironmentFailure(
                f"worker {seat.index} has ended {seat.deaths_in_a_row} times in a row, so the command stops",
                "look for its last lines in the log, and see whether the machine is out of memory",
                cause=cause,
            )
            return
        delay_s = backoff_s(seat.deaths_in_a_row, _FIRST_DELAY_S, _LONGEST_DELAY_S)
        seat.start_at = now + delay_s
        self._log.error("worker_ended", worker=seat.index, cause=cause, replaced_in_s=delay_s)

    def _pass_on_reload(self) -> None:
        if self._is_reload_asked:
            self._is_reload_asked = False
            for seat in self._seats:
                seat.start_at = -math.inf
                if seat.process:
                    seat.process.send_signal(signal.SIGHUP)

    def _wind_down(self, elapsed_s: float) -> None:
        if self._stopping_s is None:
            self._stopping_s = 0.0
            for each in self._processes():
                each.send_signal(signal.SIGTERM)
                # One that was stopped by a signal would not hear that.
                each.send_signal(signal.SIGCONT)
        self._stopping_s += elapsed_s
        if self._stopping_s > _EXIT_WITHIN_S and self._processes():
            late = EnvironmentFailure("a worker did not stop in time; the next start goes on from the last commit")
            self._failure = self._failure or late
            self.kill()

    def _log_totals(self) -> None:
        """One line for each contract that has run, as a single process gives."""
        for name in sorted(self._have_run) if self._until_end or not self._failure else ():
            self._log.info("stopped", contract=name, **self._totals.of(name).totals)


def _stuck_in(reports: Iterable[Report]) -> dict[str, frozenset[int]]:
    found: defaultdict[str, frozenset[int]] = defaultdict(frozenset)
    for report in reports:
        for name, partitions in report.stuck.items():
            found[name] |= partitions
    return dict(found)


def _cause_of(code: int) -> str:
    if code >= 0:
        return f"it exited with code {code}"
    hint = ", perhaps for lack of memory" if -code == signal.SIGKILL else ""
    return f"it was ended by signal {-code} ({signal.strsignal(-code)}){hint}"
