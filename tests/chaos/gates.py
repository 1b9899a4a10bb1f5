"""The storm's gates. Only one that the storm itself ended is ever replaced."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress

from confluent_kafka import ConsumerGroupState, KafkaException

from tests.support import faulty_gate
from tests.support.child import Child
from tests.support.workers import is_running

SHORT_TIMEOUTS = ("session.timeout.ms=3000", "transaction.timeout.ms=4000")
_STOP_WITHIN_S = 60
TRANSPORTS = ("python", "compiled")


class Failure(Exception):
    """Something did not recover by itself, so the storm cannot go on."""


class NoOutput(Failure):
    """Records that were sent have not come out."""


class Gate(Child):
    def __init__(self, name, command, folder):
        self.name = name
        self.closed_episodes = {}
        """By incident, the time and the name of the last one among the events that were counted."""
        self.workers = {}
        """By index, the process that had it last, among the events that were counted."""
        self.restored_by = {}
        """By contract and partition, the worker that took it over last."""
        self._events, self._lines_counted = Counter(), 0
        super().__init__(name, command, folder / f"{name}.log", env=os.environ | {"PYTHONFAULTHANDLER": "1"})

    def events(self):
        *whole_lines, _ = self.output.split("\n")
        for line in whole_lines[self._lines_counted :]:
            with suppress(ValueError, KeyError, TypeError):
                logged = json.loads(line)
                self._events[logged["event"]] += 1
                if logged["event"] == "incident_closed":
                    self.closed_episodes[logged["incident"]] = logged["timestamp"], logged["episode"]
                elif logged["event"] == "worker_started":
                    self.workers[logged["worker"]] = logged["pid"]
                elif logged["event"] == "partitions_restored":
                    self.restored_by |= {(logged["contract"], each): logged["worker"] for each in logged["partitions"]}
        self._lines_counted = len(whole_lines)
        return self._events

    def signal_all(self, number):
        """The command and its workers, as when their machine stops. It leads a process group of its own."""
        if self.running:
            os.killpg(self.pid, number)

    def running_workers(self):
        self.events()
        return [pid for pid in self.workers.values() if is_running(pid)]


class Gates:
    """Every gate runs all of `contracts`, and reaches the brokers through their proxies."""

    def __init__(self, cluster, registry, contracts, folder, transactions, workers=1):
        self.running = []
        self.workers = workers if transactions else 1
        self.workers_struck = Counter()
        """By gate, how many of its workers the storm has ended, or has had the gate end."""
        self.properties = ()
        """For gates that start from now on."""
        self._cluster, self._registry, self._contracts, self._folder = cluster, registry, contracts, folder
        self._transactions = transactions
        self._all = []

    def start(self):
        name = f"gate-{len(self._all) + 1}"
        properties = [*self.properties, f"client.id={name}"]
        bootstrap, url = self._cluster.proxied_bootstrap, self._registry.url
        if self._transactions:
            command = [*run_command(self._contracts, bootstrap, url), *(f"-X{pair}" for pair in properties)]
            command += [f"--workers={self.workers}"]
        else:
            [only] = self._contracts
            command = faulty_gate.command(
                "no-transactions", only.path, only.name, bootstrap, url, *properties, "--follow"
            )
        self._all.append(gate := Gate(name, command, self._folder))
        self.running.append(gate)

    def kill(self, gate, *, parent_only=False):
        self.require_alive()
        self.running.remove(gate)
        if not parent_only:
            gate.signal_all(signal.SIGKILL)
        gate.kill()

    def stop(self, *gates):
        """As an orchestrator would. Each must exit 0."""
        self.require_alive()
        for gate in gates:
            gate.signal(signal.SIGTERM)
        for gate in gates:
            try:
                code = gate.wait(_STOP_WITHIN_S)
            except TimeoutError:
                raise Failure(f"{gate.name} still runs {_STOP_WITHIN_S} s after SIGTERM") from None
            self.running.remove(gate)
            if code != 0:
                raise Failure(f"{gate.name} answered SIGTERM with exit code {code}:\n{gate.output[-1500:]}")

    def require_alive(self):
        for gate in self.running:
            if not gate.running:
                raise Failure(f"{gate.name} exited by itself with code {gate.wait()}:\n{gate.output[-1500:]}")

    def require_no_worker_lost(self):
        """A gate replaces a worker that ends by itself, which would hide the crash or the hang."""
        for gate in self._all:
            if gate.events()["worker_ended"] > self.workers_struck[gate]:
                ends = [line for line in gate.output.splitlines() if '"worker_ended"' in line]
                raise Failure(f"a worker of {gate.name} ended by itself:\n" + "\n".join(ends))

    def owners(self, partitions):
        """The gate that has each partition of the first contract. None until every worker has some in every group.

        A gate that has dropped out of a group is not missed in the output, since the others do its work.
        """
        by_name, admin = {gate.name: gate for gate in self.running}, self._cluster.new_admin()
        asked = admin.describe_consumer_groups([contract.name for contract in self._contracts], request_timeout=5)
        found = []
        for contract in self._contracts:
            try:
                group = asked[contract.name].result()
            except KafkaException:
                return None
            owners = {
                place.partition: by_name.get(member.client_id)
                for member in group.members
                for place in member.assignment.topic_partitions
            }
            shared = len(owners) == partitions and set(owners.values()) == set(self.running)
            working = Counter(member.client_id for member in group.members if member.assignment.topic_partitions)
            if group.state != ConsumerGroupState.STABLE or not shared or set(working.values()) != {self.workers}:
                return None
            found.append(owners)
        return found[0]

    def events(self):
        """How often each event was logged, by any gate so far."""
        return sum((gate.events() for gate in self._all), Counter())

    def last_closed_episode(self, incident):
        """Its name, or None."""
        self.events()
        closed = [gate.closed_episodes[incident] for gate in self._all if incident in gate.closed_episodes]
        return max(closed)[1] if closed else None

    def close(self):
        """A gate that is left over has failed or seen a failure, so it ends its log with the stack of each thread."""
        for gate in self._all:
            gate.signal_all(signal.SIGABRT)
            with suppress(TimeoutError):
                gate.wait(3)
            gate.kill()


def use_transport(asked):
    """For every process that is started from now on. Gives what they say of it, and raises if that is another."""
    if asked:
        os.environ["GATEKEEPER_TRANSPORT"] = asked
    version = subprocess.run([sys.executable, "-m", "gatekeeper", "--version"], capture_output=True, text=True)
    return transport_in(version.stdout + version.stderr, asked)


def transport_in(version, asked):
    said = next((line for line in version.splitlines() if line.startswith("Kafka transport:")), "")
    if asked and said.lower().split()[2:3] != [asked]:
        raise Failure(f"the gates would not use the {asked} transport. `gatekeeper --version` says:\n{version}")
    return said


def run_command(contracts, bootstrap, registry_url, group="{name}"):
    command = [sys.executable, "-m", "gatekeeper", "run", *(contract.path for contract in contracts)]
    command += ["--group", group, "--listen", "127.0.0.1:0", "--wait"]
    return [*command, "--bootstrap-servers", bootstrap, "--schema-registry", registry_url]
