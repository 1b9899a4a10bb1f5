"""Sends a workload through several gates, strikes one fault after another, and times the recovery from each."""

import random
import time
from contextlib import ExitStack, closing

from tests.chaos.checker import Source, check, differing, validated_by_one_only
from tests.chaos.contracts import WINDOW, Contracts
from tests.chaos.gates import SHORT_TIMEOUTS, Failure, Gate, Gates, NoOutput, run_command
from tests.chaos.outcome import Outcome, Recovery
from tests.chaos.redrives import Redrives
from tests.chaos.traffic import LONGEST_LOOK_AHEAD, Feed, Tail, watching_writes
from tests.chaos.workload import NEW_STATION_KEY, Workload
from tests.support.topics import read_each

PARTITIONS = 12
GATES = 3
MOST_WORKERS = PARTITIONS // (GATES + 1)
"""Each must have a partition to show that it works, also while a gate is added."""
HANG_S = 120
_LULL_S = 2
_SMALLEST_BURST = 1000
_REDRIVE_EVERY = 5
_REPAIR_EVERY = 7
_MORE_EVIDENCE_AFTER_S = 0.5


class Storm:
    """Without `transactions` the gates write plainly and run one contract, which is the checker's control."""

    def __init__(
        self, cluster, registry, topic, folder, seed, *, gates=GATES, workers=1, transactions=True, say=lambda _: None
    ):
        self.cluster, self.registry, self.topic = cluster, registry, topic
        self.random = random.Random(seed)
        self.resources = ExitStack()
        self._workload = Workload(seed, PARTITIONS, registry, topic, drifts=True, new_station_share=0.003)
        self.contracts = Contracts(topic, folder, self._workload.history(60 * WINDOW))
        self._guarded = [self.contracts.live, self.contracts.steady][: 1 + transactions]
        self.gates = Gates(cluster, registry, self._guarded, folder, transactions, workers)
        self.redrives = Redrives(cluster, registry, self.contracts.corrected, folder)
        self._folder, self._gate_count, self._transactions, self._say = folder, gates, transactions, say
        self._outcome = Outcome()
        self._owners, self._burst = {}, 0

    def run(self, faults, records, hang_s=HANG_S):
        """At least `records` are sent. A hang is output that has not come `hang_s` after a fault was over."""
        self.cluster.create_topic(self.topic, PARTITIONS)
        with self.resources as resources:
            self.feed = resources.enter_context(closing(Feed(self.cluster.bootstrap, self.topic, self._workload)))
            self._tail = resources.enter_context(closing(Tail(self.cluster, self._guarded)))
            resources.callback(self.gates.close)
            resources.callback(self.redrives.close)
            try:
                for number, fault in enumerate(faults, start=1):
                    self._use_gates(SHORT_TIMEOUTS if fault.short_timeouts else ())
                    self._burst = max(_SMALLEST_BURST, records * number // len(faults) - self.feed.sent.total())
                    self._strike(number, fault, hang_s)
                self._finish(records)
            except Failure as failure:
                self._outcome.failure = failure
        self._outcome.events, self._outcome.redrives = self.gates.events(), self.redrives.endings
        self._check()
        return self._outcome

    def writing_gate(self):
        """Send a burst, and return the moment that a gate has written some of it, since its commit is yet to come."""
        return self.random.choice(self.gates.running) if self.feed.quiet else self._owners[self._written_partition()]

    def writing_worker(self):
        """The same, with the id of the process that wrote."""
        self.gates.events()
        gate = self._owners[partition := self._written_partition()]
        return gate, gate.workers[gate.restored_by[self.contracts.live.name, partition]]

    def _written_partition(self):
        with watching_writes(self.cluster, self.contracts.live.validated) as written:
            self.feed.send(self._burst)
            written()
            deadline = time.monotonic() + 2
            while not (messages := written()) and time.monotonic() < deadline:
                pass
        return messages[-1].partition() if messages else 0

    def pass_time(self, seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self.gates.require_alive()
            time.sleep(0.05)

    def settle(self):
        """Prove that every gate has partitions and works on them, so that no later fault can cure a hang unseen."""
        deadline = time.monotonic() + HANG_S
        while not (owners := self.gates.owners(self.feed.partitions)):
            if time.monotonic() > deadline:
                raise Failure(f"a hang: after {HANG_S} s the gates have not all taken their share of the partitions")
            self.pass_time(0.2)
        self._owners = owners
        self._await_output(HANG_S)
        self.gates.require_no_worker_lost()

    def _use_gates(self, properties):
        if self.gates.running and self.gates.properties == properties:
            return
        self.gates.stop(*self.gates.running)
        self.gates.properties = properties
        for _ in range(self._gate_count):
            self.gates.start()
        self.settle()

    def _strike(self, number, fault, hang_s):
        began, replaced = time.monotonic(), self.gates.events()["clients_replaced"]
        self.feed.quiet = fault.quiet
        if fault.quiet:
            self.pass_time(_LULL_S)
        elif self._transactions and not self.redrives.busy():
            if number % _REDRIVE_EVERY == 0:
                self.redrives.start([self.random.randrange(PARTITIONS)], self.gates.properties)
            elif number % _REPAIR_EVERY == 0 and (episode := self.gates.last_closed_episode(self._tail.load_incident)):
                # The plan for all episodes outlasts many faults, so that none would strike as it writes.
                self.redrives.repair(episode, self.gates.properties)
        try:
            fault.strike(self)
            lasted_s, recovery_s = time.monotonic() - began, self._await_output(hang_s)
            self.settle()
        except Failure as failure:
            raise type(failure)(f"fault {number}, {fault.name}: {failure}") from None
        replaced = self.gates.events()["clients_replaced"] - replaced
        self._outcome.recoveries.append(Recovery(fault.name, recovery_s, replaced))
        self._say(
            f"{time.strftime('%T')} {number:>4} {fault.name:<33} lasted {lasted_s:4.1f} s, output {recovery_s:4.1f} s"
            f" later, {replaced} clients replaced, {self.feed.sent.total():,} records"
        )

    def _await_output(self, hang_s):
        """The seconds until records that are sent now to every partition have come out, and all before them."""
        began = time.monotonic()
        ends = self.feed.probe()
        while missing := self._tail.missing(ends):
            self.gates.require_alive()
            if time.monotonic() - began > _MORE_EVIDENCE_AFTER_S:
                waiting = {partition: ends[partition] for short in missing.values() for partition in short}
                self.feed.send_beyond(waiting, LONGEST_LOOK_AHEAD)
            if time.monotonic() - began > hang_s:
                raise NoOutput(f"a hang: after {hang_s} s, these partitions' offsets have not come out: {missing}")
        return time.monotonic() - began

    def _finish(self, records):
        self.feed.quiet = True
        self.feed.send(max(0, records - self.feed.sent.total()))
        self.settle()
        if doubled := self.feed.recount():
            self._say(f"the storm's own producer wrote {doubled:,} records twice; each copy counts as a source record")
        self.settle()
        self.gates.stop(*self.gates.running)
        self.gates.require_no_worker_lost()
        if self._transactions:
            self._judge_the_rest()
            self.redrives.release_the_rest(self._tail.load_incident)

    def _judge_the_rest(self):
        """The last records were only evidence so far. They get their verdicts as the undisturbed run's do."""
        command = run_command(self._guarded, self.cluster.bootstrap, self.registry.url)
        command += [f"--workers={self.gates.workers}"]
        self.resources.callback((last := Gate("last", [*command, "--until-end"], self._folder)).kill)
        if code := last.wait(HANG_S):
            raise Failure(f"the last gate exited with code {code}:\n{last.output[-1500:]}")

    def _check(self):
        self._say(f"{time.strftime('%T')} checking {self.feed.sent.total():,} records")
        outcome, contracts = self._outcome, self.contracts
        complete = self._transactions and not outcome.failure
        with ExitStack() as stack:
            if complete:
                command = run_command([contracts.calm], self.cluster.bootstrap, self.registry.url, contracts.calm.name)
                stack.callback((undisturbed := Gate("undisturbed", [*command, "--until-end"], self._folder)).kill)
            source = Source(self._read(self.topic), NEW_STATION_KEY)
            read, sent = len(source.digests), self.feed.sent.total()
            assert read == sent or outcome.failure, f"{read:,} records were read from the source, and {sent:,} sent"
            outcome.live = self._findings(source, contracts.live, redriven=self._transactions)
            if complete:
                outcome.steady = self._findings(source, contracts.steady)
                assert undisturbed.wait(900) == 0, undisturbed.output[-3000:]
                outcome.verdicts_that_differ = differing(outcome.steady, self._findings(source, contracts.calm))
                outcome.early_verdicts_that_differ = validated_by_one_only(outcome.steady, outcome.live)
                outputs = contracts.live.validated, contracts.live.quarantine
                written = sum(1 for topic in outputs for _ in self._read(topic, committed=False))
                outcome.rolled_back = written - outcome.live.messages

    def _findings(self, source, contract, redriven=False):
        repaired = self._tail.load_incident if redriven else None
        return check(source, self._read(contract.validated), self._read(contract.quarantine), redriven, repaired)

    def _read(self, topic, committed=True):
        return read_each(self.cluster.bootstrap, topic, committed=committed, timeout=600)
