"""The gates of one process: a thread each, started, watched and stopped together."""

import gc
import threading
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from gatekeeper.contract.model import Contract
from gatekeeper.errors import EnvironmentFailure, UnusableInput
from gatekeeper.stream.connection import Connection
from gatekeeper.stream.gate import Gate
from gatekeeper.stream.logs import Logger
from gatekeeper.stream.metrics import Metrics
from gatekeeper.stream.server import Probe
from gatekeeper.stream.settings import Settings, topics_of

STOP_WITHIN_S = 25.0
"""Long enough for a transaction to end, and inside the 30 s that orchestrators usually allow."""
_OBJECTS_BEFORE_COLLECTING = 100_000
"""More than a batch holds, so that its records are gone again before the collector looks at them."""
_STUCK_AFTER_S = 900.0
"""No call to Kafka blocks for longer than a transaction may last, and brokers allow 15 minutes."""


class Fleet:
    def __init__(self, contracts: Sequence[Contract], connection: Connection, settings: Settings, log: Logger) -> None:
        _require_distinct(contracts, connection, settings)
        self.metrics = Metrics()
        self.stop = threading.Event()
        self._make = partial(Gate, connection=connection, settings=settings, metrics=self.metrics, log=log)
        self._contracts = contracts
        self._gates: list[Gate] = []
        self._failures: list[BaseException] = []

    @property
    def halted(self) -> bool:
        return any(gate.halted for gate in self._gates)

    @property
    def probes(self) -> dict[str, Probe]:
        return {"/healthz": self._unhealthy, "/readyz": self.unready}

    def run(self) -> None:
        """Returns when every gate has ended. The failure of one stops the others, and is raised."""
        threads = []
        try:
            for contract in self._contracts:
                if not self.stop.is_set():
                    self._gates.append(gate := self._make(contract))
                    # A daemon, so that one that is stuck on a dead broker cannot keep the process alive.
                    threads.append(threading.Thread(target=self._guard, args=(gate,), name=contract.name, daemon=True))
                    threads[-1].start()
            # What start-up allocated stays for good. Left in, it makes each full collection take tens of milliseconds.
            gc.freeze()
            gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
            while any(thread.is_alive() for thread in threads) and not self.stop.is_set():
                # Not `stop.wait`: a signal handler sets the event on this thread, and would deadlock on its lock.
                time.sleep(0.1)
        finally:
            self.stop.set()
            deadline = time.monotonic() + STOP_WITHIN_S
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))
        if self._failures:
            raise self._failures[0]
        if any(thread.is_alive() for thread in threads):
            raise EnvironmentFailure(
                "Kafka did not answer in time for a clean stop; the next start goes on from the last commit"
            )

    def reload(self) -> None:
        for gate in self._gates:
            gate.reloader.asked.set()

    def _unhealthy(self) -> list[str]:
        """Only what a restart would cure. An outage or a halt is not that."""
        stuck = [each for each in self.metrics.contracts if each.busy_s() > _STUCK_AFTER_S]
        return [f"{each.name}: its loop has stood still for {each.busy_s():.0f} s" for each in stuck]

    def unready(self) -> list[str]:
        problems = ["starting"] if len(self._gates) < len(self._contracts) else []
        for each in self.metrics.contracts:
            status = each.current_status()
            if status.outage:
                problems.append(f"{each.name}: waiting: {status.outage.message}")
            elif not status.ready:
                problems.append(f"{each.name}: taking over its partitions")
        return problems + (["stopping"] if self.stop.is_set() else [])

    def _guard(self, gate: Gate) -> None:
        try:
            gate.run(self.stop)
        except BaseException as failure:  # noqa: BLE001 - raised again on the main thread
            self._failures.append(failure)
            self.stop.set()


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
