"""Sends a workload through several gates while it kills, freezes and restarts them, their broker and their registry."""

import random
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec

from tests.chaos.checker import Findings, check_topics
from tests.chaos.workload import RULES, Workload
from tests.support import faulty_gate
from tests.support.child import Child
from tests.support.judging import HEAD
from tests.support.topics import read_all, send

GATES = 3
PARTITIONS = 12
PROPERTIES = ["session.timeout.ms=3000", "transaction.timeout.ms=4000"]
FREEZE_S = 7
"""Longer than both timeouts, and the broker's sweep for transactions that have run over."""
FAULTS = ["kill", "freeze", "leave", "registry", "kill", "join", "broker", "freeze", "kill", "registry"]
"""Each round of ten has these, in a random order."""


@dataclass
class Outcome:
    findings: Findings
    faults: Counter
    aborted_records: int
    """Written and then rolled back: proof that faults struck in mid-transaction."""
    unexpected_exits: list
    verdicts_that_differ: int | None


class Storm:
    def __init__(self, kafka, registry, topic, folder, seed, transactions=True):
        self._kafka, self._schemas, self._topic, self._folder = kafka, registry, topic, folder
        self._random = random.Random(seed)
        self._workload = Workload(seed, PARTITIONS, registry, topic)
        self._transactions = transactions
        self._contract = self._write_contract("storm")
        self._gates, self._ending, self._timers = [], [], []
        self._frozen = set()
        self._started = 0
        self._unexpected = []

    def run(self, records, faults, say=lambda _: None):
        self._kafka.create_topic(self._topic, PARTITIONS)
        backlog = records // 4
        burst = -((backlog - records) // faults)
        self._send(backlog)
        plan = [fault for _ in range(0, faults, len(FAULTS)) for fault in self._random.sample(FAULTS, len(FAULTS))][
            :faults
        ]
        try:
            self._pass(0)
            self._gates[0].wait_for(lambda: "partitions_restored" in self._gates[0].output, 120, "the first gate")
            for number, fault in enumerate(plan, start=1):
                self._send(burst)
                self._await_open_transaction()
                getattr(self, f"_{fault}")()
                say(f"{number:>4} {fault}")
                self._pass(self._random.uniform(1, 2.5))
            while self._timers:
                self._pass(0.5)
            for gate in self._gates:
                gate.terminate(60)
        finally:
            for gate in self._gates + self._ending:
                gate.kill()
        return self._outcome(Counter(plan))

    def _outcome(self, faults):
        bootstrap, outputs = (
            self._kafka.bootstrap,
            [f"{self._topic}.storm.{name}" for name in ("validated", "quarantine")],
        )
        self._run_to_end(self._contract)
        findings = check_topics(bootstrap, self._topic, *outputs)
        written = sum(len(read_all(bootstrap, topic, committed=False, timeout=600)) for topic in outputs)
        differ = None
        if self._transactions:
            self._run_to_end(self._write_contract("calm"))
            calm = check_topics(bootstrap, self._topic, *(name.replace(".storm.", ".calm.") for name in outputs))
            differ = (
                sum(findings.verdicts.get(place, "lost") != verdict for place, verdict in calm.verdicts.items())
                + calm.lost
            )
        aborted = written - findings.records + findings.lost - findings.duplicated
        return Outcome(findings, faults, aborted, self._unexpected, differ)

    def _kill(self):
        self._take().kill()

    def _leave(self):
        self._ending.append(gate := self._take())
        gate.signal(signal.SIGTERM)

    def _join(self):
        self._gates.append(self._start(self._contract))
        self._later(6, self._leave)

    def _freeze(self):
        gate = self._pick()
        gate.signal(signal.SIGSTOP)
        self._frozen.add(gate)
        self._later(FREEZE_S, lambda: (gate.signal(signal.SIGCONT), self._frozen.discard(gate)))

    def _broker(self):
        # Not a kill: a lone broker that is recovering may skip a transaction's markers, and leave it open for ever.
        self._kafka.restart()

    def _registry(self):
        self._workload.evolve()
        self._schemas.fail(503)
        self._later(self._random.uniform(3, 6), self._schemas.heal)

    def _pick(self):
        """A gate that is at work, where there is one."""
        while not (awake := [gate for gate in self._gates if gate not in self._frozen]):
            self._pass(0.5)
        return self._random.choice([gate for gate in awake if "partitions_restored" in gate.output] or awake)

    def _take(self):
        self._gates.remove(gate := self._pick())
        return gate

    def _later(self, seconds, action):
        self._timers.append((time.monotonic() + seconds, action))

    def _pass(self, seconds):
        """Let time go by, as a supervisor that keeps three gates alive."""
        until = time.monotonic() + seconds
        while True:
            while due := next((timer for timer in self._timers if timer[0] <= time.monotonic()), None):
                self._timers.remove(due)
                due[1]()
            for gate in [gate for gate in self._gates if not gate.running]:
                self._gates.remove(gate)
                # A gate that starts during an outage gives up, by design. One that is running must outlast it.
                if '"started"' in gate.output or "Traceback" in gate.output:
                    self._unexpected.append(gate.output[-1500:])
                gate.kill()
            self._gates += [self._start(self._contract) for _ in range(GATES - len(self._gates))]
            if time.monotonic() >= until:
                return
            time.sleep(0.1)

    def _await_open_transaction(self):
        """Return the moment that any gate has written something, since its commit is then still to come."""
        places = [TopicPartition(f"{self._topic}.storm.validated", each) for each in range(PARTITIONS)]
        request = {place: OffsetSpec.latest() for place in places}

        def written():
            asked = self._kafka.admin.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED)
            return sum(future.result().offset for future in asked.values() if not future.exception())

        deadline, before = time.monotonic() + 1.5, written()
        while time.monotonic() < deadline and written() == before:
            time.sleep(0.003)

    def _send(self, count):
        for sent in range(0, count, 50_000):
            send(self._kafka.bootstrap, self._topic, self._workload.records(min(50_000, count - sent)))

    def _write_contract(self, name):
        outputs = {kind: f"{self._topic}.{name}.{kind}" for kind in ("validated", "quarantine", "state")}
        path = self._folder / f"{name}.yaml"
        path.write_text(f"{HEAD}topic: { {'source': self._topic, **outputs} }\n{RULES}")
        return path

    def _start(self, contract, until_end=False):
        group, bootstrap, url = f"{self._topic}.{contract.stem}", self._kafka.bootstrap, self._schemas.url
        if self._transactions:
            command = [sys.executable, "-m", "gatekeeper", "run", contract, "--group", group, "--listen", "127.0.0.1:0"]
            command += ["--bootstrap-servers", bootstrap, "--schema-registry", url]
            command += ["--until-end"] if until_end else [f"-X{pair}" for pair in PROPERTIES]
        else:
            command = faulty_gate.command(
                "no-transactions", contract, group, bootstrap, url, *PROPERTIES, *["--follow"] * (not until_end)
            )
        self._started += 1
        return Child("a gate", command, self._folder / f"gate-{self._started}.log")

    def _run_to_end(self, contract):
        gate = self._start(contract, until_end=True)
        try:
            assert gate.wait(900) == 0, gate.output[-3000:]
        finally:
            gate.kill()
