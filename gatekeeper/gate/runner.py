"""The contracts of one process: started side by side, watched, added, removed and stopped together."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from gatekeeper.clock import SYSTEM_CLOCK, Clock
from gatekeeper.contract.model import Contract
from gatekeeper.errors import EnvironmentFailure, Outage, UnusableInput
from gatekeeper.gate.context import GateContext
from gatekeeper.gate.folders import FolderWatch
from gatekeeper.gate.supervisor import Supervisor
from gatekeeper.gate.workers.messages import STOP_WITHIN_S, Ask, Footing, Report
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.run_settings import Settings, topics_of
from gatekeeper.monitoring.logs import Logger
from gatekeeper.monitoring.metrics import Metrics
from gatekeeper.monitoring.probes import Probe

_TICK_S = 0.1
_LONGEST_TICK_S = 1.0
"""A longer gap is a process that was frozen or starved, and no fault of a client."""
_STUCK_AFTER_S = 900.0
"""After this long in one turn a gate is unhealthy. It catches what no deadline covers, such as a team's own check."""


class GateRunner:
    def __init__(
        self,
        contracts: Sequence[Contract],
        connection: Connection,
        settings: Settings,
        log: Logger,
        paths: Sequence[Path] = (),
        clock: Clock = SYSTEM_CLOCK,
        footings: Mapping[str, Footing] | None = None,
    ) -> None:
        """`paths` are the files and folders that the contracts came from. What changes there is followed.

        A worker is given the `footings` of the contracts that its command has run so far.
        """
        _require_distinct(contracts, connection, settings)
        self.metrics = Metrics()
        self.stop = threading.Event()
        self._connection = connection
        self._settings = settings
        self._log = log
        self._clock = clock
        self._renewal_failure: str | None = None
        self._has_begun = self._is_stop_asked = False
        # These are replaced whole, since the server's threads read them.
        self._supervisors = [self._supervise(contract) for contract in contracts]
        for each in self._supervisors:
            if footing := (footings or {}).get(each.contract.name):
                each.origins.adopt(footing)
                each.has_run = footing.has_run
        self._leaving: list[Supervisor] = []
        self._first_tries = list(self._supervisors)
        """Those that the process began with and that have yet to start. A wrong input of theirs ends the process."""
        self._folders = FolderWatch(paths, log) if paths and not settings.until_end else None

    @property
    def halted(self) -> bool:
        return any(each.metrics.status.halted for each in self._supervisors)

    @property
    def probes(self) -> dict[str, Probe]:
        return {"/healthz": self._unhealthy, "/readyz": self.unready}

    def run(self) -> None:
        """Until `stop` is set or every gate has ended. The failure of one contract is raised only if none can run."""
        ticked_at = self._clock.monotonic_s()
        try:
            while not (self._is_stop_asked or self.stop.is_set()):
                now = self._clock.monotonic_s()
                self._tick(now, min(now - ticked_at, _LONGEST_TICK_S))
                if self._settings.until_end and all(each.finished for each in self._supervisors):
                    break
                ticked_at = now
                # Not `stop.wait`: a signal handler may set the event on this thread, and would deadlock on its lock.
                self._clock.sleep(_TICK_S)
        finally:
            stopped = self._stop_all()
        if not stopped:
            raise EnvironmentFailure(
                "Kafka did not answer in time for a clean stop; the next start goes on from the last commit"
            )

    def ask_to_stop(self) -> None:
        """For a signal's handler. Setting `stop` there would deadlock, if the run were setting it just then."""
        self._is_stop_asked = True

    def reload(self) -> None:
        for each in self._supervisors:
            each.reload()

    def report(self, ask: Ask) -> Report:
        """For a worker's parent. Like the probes, it is called on another thread."""
        supervisors, footings, stuck = self._supervisors, {}, {}
        for each in supervisors:
            name, finish = each.contract.name, each.origins.finish
            stuck[name], finish.stuck_elsewhere = finish.stuck_here, ask.stuck_elsewhere.get(name, frozenset())
            if footing := each.origins.footing(has_run=each.has_run):
                footings[name] = footing
        have_tried = all(each.has_opened or each.failed_starts for each in supervisors)
        self._has_begun |= have_tried and (not supervisors or any(each.has_opened for each in supervisors))
        problems = tuple(self._unhealthy()), tuple(self.unready())
        files = tuple(each.contract.path for each in supervisors)
        return Report(self.metrics.readings(), *problems, self._has_begun, files, footings, stuck)

    def unready(self) -> list[str]:
        problems = [f"{each.name}: {problem}" for each in self.metrics.contracts if (problem := each.unready())]
        problems += [f"{file}: not started: {error}" for file, error in self.metrics.unusable_files.items()]
        problems += [] if self._supervisors else ["no contract is left to run"]
        return problems + (["stopping"] if self._is_stop_asked or self.stop.is_set() else [])

    def _unhealthy(self) -> list[str]:
        """Only what a restart would cure. An outage or a halt is not that."""
        problems = []
        for each in self.metrics.contracts:
            if each.stall and not each.status.outage:
                problems.append(f"{each.name}: stalled: {each.stall}")
            elif each.busy_s() > _STUCK_AFTER_S:
                problems.append(f"{each.name}: its loop has stood still for {each.busy_s():.0f} s")
        return problems

    def _report_renewals(self) -> None:
        """Credentials that are still good can leave the better part of an hour in which to mend their source."""
        failure = self._connection.renewal_failure()
        if failure and not self._renewal_failure:
            self._log.warning("credentials_not_renewed", error=failure)
        elif self._renewal_failure and not failure:
            self._log.info("credentials_renewed")
        self._renewal_failure = failure

    def _tick(self, now: float, elapsed_s: float) -> None:
        self._report_renewals()
        for each in (*self._supervisors, *self._leaving):
            each.tick(now, elapsed_s)
        for each in self._first_tries:
            if isinstance(each.failure, UnusableInput):
                raise each.failure
        self._first_tries = [each for each in self._first_tries if not each.has_run and _only_waits(each)]
        failures = [each.failure for each in self._supervisors if each.failure]
        is_changing = self._folders is not None and self._folders.is_changing
        if failures and not is_changing and all(each.failure or each.finished for each in self._supervisors):
            raise failures[0]
        for each in [each for each in self._leaving if each.finished]:
            self._leaving.remove(each)
            self.metrics.contracts = [one for one in self.metrics.contracts if one is not each.metrics]
        # A file that was renamed is started only once its old gate has gone.
        if self._folders and not self._leaving:
            self._follow(self._folders, now)

    def _follow(self, folders: FolderWatch, now: float) -> None:
        by_file = {each.contract.path: each for each in self._supervisors}
        stuck = {file for file, each in by_file.items() if each.failure or (each.failed_starts and not each.has_run)}
        if (changes := folders.poll([each.contract for each in self._supervisors], stuck, now)) is None:
            return
        gone, found = changes
        for file in gone:
            self._log.info("contract_removed", contract=by_file[file].contract.name, file=str(file))
            by_file[file].stop()
            self._leaving.append(by_file[file])
        self._supervisors = [each for each in self._supervisors if each not in self._leaving]
        for contract in found:
            try:
                others = [each.contract for each in self._supervisors]
                _require_distinct([*others, contract], self._connection, self._settings)
                self._supervisors = [*self._supervisors, self._supervise(contract)]
                self._log.info("contract_added", contract=contract.name, file=str(contract.path))
            except UnusableInput as error:
                folders.refuse(contract.path, error, now)
        self.metrics.unusable_files = folders.unusable

    def _supervise(self, contract: Contract) -> Supervisor:
        for found in contract.unenforced:
            self._log.warning("not_enforced", place=f"{found.file}:{found.line}", problem=found.message)
        return Supervisor(GateContext(contract, self._settings, self.metrics, self._clock, self._log), self._connection)

    def _stop_all(self) -> bool:
        """Whether all gates ended in time."""
        self.stop.set()
        deadline, running = self._clock.monotonic_s() + STOP_WITHIN_S, [*self._supervisors, *self._leaving]
        for each in running:
            each.stop()
        return all(each.join(deadline - self._clock.monotonic_s()) for each in running)


def _only_waits(supervisor: Supervisor) -> bool:
    return supervisor.failure is None or isinstance(supervisor.failure, Outage)


def _require_distinct(contracts: Sequence[Contract], connection: Connection, settings: Settings) -> None:
    """Gates that shared any of these would take each other's partitions, fence each other or write twice."""
    topics = [topics_of(contract) for contract in contracts]
    stated_id = connection.kafka.get("transactional.id")
    names = {
        ("are named", "give each contract its own name"): [contract.name for contract in contracts],
        ("would share the group", "put {name} in --group"): [settings.group_of(contract) for contract in contracts],
        ("would share the transactional.id", "put {name} in it"): [
            stated_id.replace("{name}", contract.name) for contract in contracts if stated_id
        ],
        ("would write to", "name their topics apart, under `topic:`"): [
            name for each in topics for name in (each.validated, each.quarantine) if not settings.shadow
        ],
    }
    for (clash, hint), values in names.items():
        for value, count in Counter(values).items():
            if count > 1:
                raise UnusableInput(f"{count} contracts {clash} {value}", hint)
