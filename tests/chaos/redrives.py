"""Redrives that release the new station's records, and repairs of faulty loads, during a storm, one at a time."""

import sys
import time
from collections import Counter
from functools import partial

from tests.chaos.gates import Failure
from tests.chaos.workload import NEW_STATION_KEY
from tests.support.child import Child

_ENDS_WITHIN_S = {"redrive": 300, "repair": 1200}
"""The last repair weighs every episode of the storm that still has a record waiting."""
_GAVE_UP = 3
"""The exit code of a command that Kafka or the registry failed, and that may be run again."""
_LEFT_SOME = 1
"""A repair leaves the records that it is unsure of, and those that break a rule as well."""


class Redrives:
    def __init__(self, cluster, registry, contract, folder):
        self.endings = Counter()
        self._flags = [contract.path, "--apply", "--group", contract.name]
        self._flags += ["--bootstrap-servers", cluster.proxied_bootstrap, "--schema-registry", registry.url]
        self._folder = folder
        self._child, self._kind, self._name, self._began = None, None, None, 0.0

    def busy(self):
        """Raises Failure for one that has hung, crashed or left a record behind."""
        if self._child is None:
            return False
        if self._child.running:
            if time.monotonic() - self._began > (limit_s := _ENDS_WITHIN_S[self._kind]):
                raise Failure(f"{self._name} still runs after {limit_s} s")
            return True
        child, self._child = self._child, None
        allowed = (0, _GAVE_UP, _LEFT_SOME) if self._kind == "repair" else (0, _GAVE_UP)
        if (code := child.wait()) not in allowed or "Traceback" in child.output:
            raise Failure(f"{self._name} exited with code {code}:\n{child.output[-1500:]}")
        self.endings[f"{self._kind} {'gave up' if code == _GAVE_UP else 'finished'}"] += 1
        return False

    def start(self, partitions=(), properties=()):
        """Of all partitions, where none is named."""
        places = (f"--partition={each}" for each in partitions)
        self._run("redrive", ["--force", "--key", NEW_STATION_KEY.decode(), *places], properties)

    def repair(self, name, properties=()):
        self._run("repair", [name], properties)

    def _run(self, kind, words, properties):
        self.wait()
        self._kind, self._name, self._began = kind, f"{kind}-{self.endings.total() + 1}", time.monotonic()
        command = [sys.executable, "-m", "gatekeeper", "quarantine", kind, *self._flags, *words]
        command += (f"-X{pair}" for pair in properties)
        self._child = Child(self._name, command, self._folder / f"{self._name}.log")

    def wait(self):
        while self.busy():
            time.sleep(0.05)

    def kill(self):
        if self.busy():
            self._child.kill()
            self._child = None
            self.endings[f"{self._kind} killed"] += 1

    def close(self):
        if self._child:
            self._child.kill()

    def release_the_rest(self, incident):
        self.wait()
        if incident:
            self._finish(partial(self.repair, incident))
        self._finish(self.start)

    def _finish(self, start):
        """With nothing in its way, a command has no reason to give up."""
        start()
        finished = self.endings[ending := f"{self._kind} finished"]
        self.wait()
        if self.endings[ending] == finished:
            raise Failure(f"{self._name} gave up on a cluster that was whole")
