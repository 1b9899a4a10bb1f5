"""Playing the story with a given cast of versions, and noting who did what."""

import json
import shutil
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

from confluent_kafka import Consumer, TopicPartition

from tests.released import archive
from tests.released.meters import SCHEMA
from tests.support.gate import GateProcess
from tests.support.release import TODAY, released_tree
from tests.support.topics import Raw, headers_of, read_all, send
from tests.support.waiting import wait_until
from tests.surface.facts import Program
from tests.upgrade.story import PARTITIONS, RESUME, acts

OLD, NEW = "released", "today"


@dataclass(frozen=True)
class Cast:
    """Who runs one act."""

    gates: tuple
    commands: str


@dataclass
class Outcome:
    verdicts: dict = field(default_factory=dict)
    """By source partition and offset, one entry for each verdict: None, or the reason, field and incident."""
    releases: list = field(default_factory=list)
    judged: list = field(default_factory=list)
    """For each act, how many records each version judged."""
    with_finding: int = 0
    """How many records were quarantined with the header gatekeeper.finding."""
    audits: dict = field(default_factory=dict)
    summaries: dict = field(default_factory=dict)


class Stage:
    def __init__(self, kafka, registry, topic, folder):
        self._kafka, self._registry, self.topic, self._folder = kafka, registry, topic, folder
        self._gates = {}
        # The contract and the profile that the release itself wrote.
        shutil.copytree(archive.GOLDEN / "files", folder, dirs_exist_ok=True)
        contract = folder / archive.CONTRACT
        contract.write_text(contract.read_text().replace(archive.SOURCE, topic))
        assert registry.register(f"{topic}-value", json.dumps(SCHEMA)).id == 1
        kafka.create_topic(topic, len(PARTITIONS))

    def play(self, casts, between=lambda: None, story=acts):
        """`between` is called whenever no gate runs, after one has."""
        outcome, bootstrap = Outcome(), self._kafka.bootstrap
        with ExitStack() as stack:
            trees = {OLD: released_tree(), NEW: TODAY}
            programs = {name: stack.enter_context(Program(tree, self._folder)) for name, tree in trees.items()}
            offsets = stack.enter_context(closing(Consumer({"bootstrap.servers": bootstrap, "group.id": self.topic})))
            for cast, act in zip(casts, story(), strict=False):
                self._hand_over(cast.gates, programs, stack, between)
                if RESUME in act.commands:
                    # A new owner finds a halt again by judging its record, and until then has none to resume.
                    wait_until(self._halted, 60, "the halt")
                self._store_jobs()
                before = self._counts()
                for command in act.commands:
                    answer = self._command(programs[cast.commands], *command)
                    assert answer.get("resumed") != [], "no partition was halted"
                    assert not answer.get("pending"), "no gate obeyed the order"
                send(bootstrap, self.topic, act.records)
                self._await_rest(offsets, act.judged_to)
                outcome.judged.append({name: count - before[name] for name, count in self._counts().items()})
            self._hand_over((), programs, stack, lambda: None)
            outcome.audits = {name: self._command(program, "audit") for name, program in programs.items()}
            outcome.summaries = {name: self._command(each, "quarantine summary") for name, each in programs.items()}
        for end in ("validated", "quarantine"):
            for headers in map(headers_of, read_all(bootstrap, f"{self.topic}.{end}")):
                place = tuple(map(int, headers["gatekeeper.source"].split("/")[1:]))
                why = tuple(headers.get(f"gatekeeper.{name}") for name in ("reason", "field", "incident"))
                if "gatekeeper.redriven" in headers:
                    outcome.releases.append(place)
                else:
                    outcome.verdicts.setdefault(place, []).append(why if end == "quarantine" else None)
                    outcome.with_finding += "gatekeeper.finding" in headers
        return outcome

    def _hand_over(self, wanted, programs, stack, between):
        leaving = self._gates.keys() - set(wanted)
        for name in leaving:
            gate = self._gates.pop(name)
            assert gate.terminate() == 0, gate.output
        if leaving and not self._gates:
            between()
        for name in set(wanted) - self._gates.keys():
            reach = {"bootstrap": self._kafka.bootstrap, "registry_url": self._registry.url}
            where = {"env": programs[name].environment, "cwd": self._folder}
            self._gates[name] = stack.enter_context(
                GateProcess(archive.CONTRACT, "--group", self.topic, **reach, **where)
            )
        for gate in self._gates.values():
            share = len(PARTITIONS) // len(wanted)
            gate.wait_ready().wait_for(lambda g=gate, n=share: g.metric("assigned_partitions") == n, 60, "its share")
            gate.wait_ready()

    def _store_jobs(self):
        """One of a console's jobs and the deletion of another, which both releases' gates and commands must skip."""
        jobs = [
            Raw(b'{"format":1,"state":"queued"}', b"%s/job/%d" % (self.topic.encode(), n), partition=0) for n in (0, 1)
        ]
        send(self._kafka.bootstrap, f"{self.topic}.gatekeeper-state", [jobs[0], replace(jobs[1], value=None)])

    def _halted(self):
        return any(gate.metric("halted_partitions") for gate in self._gates.values())

    def _counts(self):
        return {name: gate.metric("records_total") for name, gate in self._gates.items()}

    def _await_rest(self, consumer, judged_to):
        places = [TopicPartition(self.topic, each) for each in PARTITIONS]

        def at_rest():
            assert all(gate.running for gate in self._gates.values()), [each.output for each in self._gates.values()]
            return {each.partition: each.offset for each in consumer.committed(places, 30)} == judged_to

        wait_until(at_rest, 90, f"the group to reach {judged_to}")

    def _command(self, program, name, *flags):
        reach = "--bootstrap-servers", self._kafka.bootstrap, "--schema-registry", self._registry.url
        words = *name.split(), archive.CONTRACT, *flags, "--group", self.topic, *reach, "--format", "json"
        code, printed, complaints = program.ask("command", *map(str, words))
        assert code in (0, 1), f"{name}: {complaints}"
        return json.loads(printed)
