"""One guarded topic on the real broker: its contract, its producer, its gates and what they wrote."""

import json
import subprocess
import sys

from tests.support.judging import record, write_contract
from tests.support.topics import encode_avro, headers_of, read_all, send, send_avro

READING = record("Reading", id="long", level="double")
LEVEL_RULES = """
fields:
  id: {type: long}
  level: {type: double, min: 0, max: 100}
"""


def readings(levels, first_id=0):
    return [{"id": first_id + index, "level": float(level)} for index, level in enumerate(levels)]


def source_offset(message):
    return int(headers_of(message)["gatekeeper.source"].rpartition("/")[2])


def offsets(messages):
    return [source_offset(message) for message in messages]


def reasons(messages):
    return [headers_of(message)["gatekeeper.reason"] for message in messages]


class Stream:
    def __init__(self, kafka, registry, gate, topic, folder):
        self.kafka, self.registry, self.topic, self.folder = kafka, registry, topic, folder
        self.group = f"{topic}.group"
        self.contract = folder / "contract.yaml"
        self._gate = gate

    def create(self, rules=LEVEL_RULES, partitions=1, config=None, **readers):
        self.kafka.create_topic(self.topic, partitions, config)
        self.rewrite(rules, **readers)
        return self

    def rewrite(self, rules, **readers):
        write_contract(self.folder, rules, **readers)
        self.contract.write_text(f"topic: {self.topic}\n{self.contract.read_text()}")

    def encode(self, rows, schema=READING, **options):
        return encode_avro(self.registry.url, self.topic, schema, rows, **options)

    def send(self, rows, schema=READING, **options):
        return send_avro(self.kafka.bootstrap, self.registry.url, self.topic, schema, rows, **options)

    def send_raw(self, records):
        send(self.kafka.bootstrap, self.topic, records)

    def start(self, *flags, **options):
        return self._gate(self.contract, "--group", self.group, *flags, **options)

    def run(self, *flags, exit_code=0, **options):
        """A gate that runs until it has caught up."""
        process = self.start("--until-end", *flags, **options)
        assert process.wait(120) == exit_code, process.output
        return process

    def validated(self):
        return read_all(self.kafka.bootstrap, f"{self.topic}.validated")

    def quarantined(self):
        return read_all(self.kafka.bootstrap, f"{self.topic}.quarantine")

    def state(self):
        return read_all(self.kafka.bootstrap, f"{self.topic}.gatekeeper-state")

    def await_verdicts(self, process, count, timeout=60):
        process.wait_ready()
        process.wait_for(lambda: process.metric("records_total") >= count, timeout, f"{count} verdicts")

    def command(self, *words, exit_code=0, connect=True):
        """Another command on this contract. `words` are the command's name and then its flags."""
        line = [sys.executable, "-m", "gatekeeper", *map(str, words), str(self.contract), "--group", self.group]
        line += ["--bootstrap-servers", self.kafka.bootstrap, "--schema-registry", self.registry.url] if connect else []
        done = subprocess.run(line, capture_output=True, text=True, timeout=120)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def report(self, *words, exit_code=0):
        return json.loads(self.command(*words, "--format", "json", exit_code=exit_code))
