"""Writes a gate's topics by hand, so that a test can put in them what no working gate would."""

import json
from dataclasses import replace

from confluent_kafka import Producer, TopicPartition

from gatekeeper.cli.main import main
from gatekeeper.contract.loader import load_contract
from gatekeeper.judge.state import State
from gatekeeper.state.checkpoint import Checkpoint, changes
from gatekeeper.state.ledger import LedgerEntry, ledger_output
from tests.support.judging import write_contract
from tests.support.topics import Raw, read_all, send
from tests.support.waiting import wait_until

FIRST_MS = 1_700_000_000_000
"""2023-11-14T22:13:20Z. Records follow at one an hour."""
HOUR_MS = 3_600_000


class Books:
    def __init__(self, bootstrap, topic, folder, capsys, kafka=None):
        self.bootstrap, self.kafka, self.folder, self._capsys = bootstrap, kafka, folder, capsys
        self.contract = write_contract(folder, f"topic: {topic}\nfields: {{level: double}}\n")
        self.topics = load_contract(self.contract).topics
        self.group = f"{topic}.group"

    def create(self, partitions=1, **configs):
        """Keywords are `source`, `validated` and `quarantine`, each with that topic's settings."""
        for role, name in vars(self.topics).items():
            self.kafka.create_topic(name, partitions, configs.get(role))
        return self

    def original(self, offset, partition=0, **changed):
        headers = [("trace", b"%d" % offset), ("trace", None)]
        record = Raw(b"value %d" % offset, b"key %d" % offset, headers, partition, FIRST_MS + offset * HOUR_MS)
        return replace(record, **changed)

    def copy(self, offset, of=0, /, marks=(), **changed):
        """The copy of an offset of the partition `of`."""
        record = self.original(offset, **{"partition": of, **changed})
        added = {"source": f"{self.topics.source}/{of}/{offset}", **dict(marks)}
        return replace(record, headers=[*record.headers, *((f"gatekeeper.{n}", v.encode()) for n, v in added.items())])

    def held(self, offset, of=0, /, reason="rule", **changed):
        marks = {"reason": reason, "timestamp": str(FIRST_MS + offset * HOUR_MS)}
        return self.copy(offset, of, marks, **{"timestamp": None, **changed})

    def released(self, offset, marks=(), **changed):
        return self.copy(offset, 0, {"redriven": f"{self.topics.quarantine}/0/0", **dict(marks)}, **changed)

    def write(self, source=(), validated=(), quarantine=()):
        """A number stands for that offset of partition 0, as it should be."""
        for topic, records, make in (
            (self.topics.source, source, self.original),
            (self.topics.validated, validated, self.copy),
            (self.topics.quarantine, quarantine, self.held),
        ):
            if records:
                send(self.bootstrap, topic, [make(each) if isinstance(each, int) else each for each in records])

    def transact(self, topic, aborted, committed):
        """Two transactions, each of which leaves a marker."""
        producer = Producer({"bootstrap.servers": self.bootstrap, "transactional.id": self.group, "log_level": 0})
        producer.init_transactions(30)
        producer.list_topics(topic, 30)
        for records, end in ((aborted, producer.abort_transaction), (committed, producer.commit_transaction)):
            producer.begin_transaction()
            for record in records:
                producer.produce(topic, **vars(record))
            producer.flush()
            end()
        wait_until(lambda: len(read_all(self.bootstrap, topic)) >= len(committed))

    def judged_to(self, offset, partition=0, seen=None):
        checkpoint = Checkpoint(offset, State(offset if seen is None else seen))
        records = [
            Raw(value, f"{self.group}/{partition}/{key}".encode(), partition=partition)
            for key, value in changes(None, checkpoint)
        ]
        send(self.bootstrap, self.topics.state, records)

    def settle(self, outcome, *offsets):
        entry = LedgerEntry(outcome, "someone", "2023-11-15T00:00:00Z", run=str(offsets))
        output = ledger_output(self.topics, entry, 0, [(0, offset) for offset in offsets])
        send(self.bootstrap, output.topic, [Raw(output.value, output.key, partition=output.partition)])

    def expire(self, topic, before):
        [deleted] = self.kafka.admin.delete_records([TopicPartition(topic, 0, before)]).values()
        deleted.result(30)

    def command(self, name, *flags, exit_code=0):
        line = [name, self.contract, "--group", self.group, "--bootstrap-servers", self.bootstrap, *flags]
        try:
            main(list(map(str, line)))
        except SystemExit as ending:
            code = ending.code
        printed = self._capsys.readouterr()
        assert code == exit_code, printed.out + printed.err
        return (printed.out + printed.err).replace(self.topics.source, "rides")

    def report(self, name, *flags, exit_code=0):
        return json.loads(self.command(name, *flags, "--format", "json", exit_code=exit_code))
