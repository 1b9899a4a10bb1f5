"""Writes the golden files, by running the commands of a release on real Kafka.

    git worktree add ../released 711bdd5
    python -m tests.released.generate ../released

Times, host names and random ids differ from run to run. The files stand for what users have, so never write them
again to make a test pass.
"""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition

from tests.released import archive
from tests.released import meters as m
from tests.released.archive import CONTRACT, GOLDEN, GROUP, PARTITIONS, QUARANTINE, SOURCE, STATE, VALIDATED
from tests.released.contracts import made_up_contract
from tests.released.meters import always, at, repeats, times
from tests.servers.kafka import KafkaServer
from tests.servers.registry import FaultyRegistry
from tests.support.topics import Raw, read_all, send

_SCHEMAS = [(f"{SOURCE}-value", json.dumps(schema)) for schema in (m.SCHEMA, m.WITHOUT_LEVEL)]
# No command excuses a stated rule, though the release stores one that is. So its own code is asked to.
_EXCUSE = f"""
import sys
from dataclasses import replace
from pathlib import Path
from gatekeeper.contract.loader import load_contract
from gatekeeper.judge.judge import Judge
from gatekeeper.stream.connection import connect
from gatekeeper.stream.log_reader import LogReader
from gatekeeper.stream.orders import checkpoints, deliver
from gatekeeper.stream.state_topic import StateTopic

contract, connection = load_contract(Path({CONTRACT!r})), connect(*sys.argv[1:], None, [])
with LogReader(connection, {GROUP!r}) as reader:
    old = checkpoints(reader, contract, {GROUP!r})[{m.EXCUSED}]
    [incident] = [each for each in old.state.incidents if each.cause.reason == "stuck"]
    new = replace(old, state=Judge(contract).accept(old.state, incident.id))
    deliver(connection, StateTopic(reader, {STATE!r}, {GROUP!r}).outputs({m.EXCUSED}, old, new, ()))
"""


class Release:
    def __init__(self, checkout, folder, kafka, registry):
        self.checkout, self.folder, self.kafka, self.registry = checkout, folder, kafka, registry

    def python(self, *words):
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(self.checkout), "LOGNAME": "operator"}
        done = subprocess.run(
            [sys.executable, *words], cwd=self.folder, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode in (0, 1), done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def __call__(self, *words):
        connection = ["--bootstrap-servers", self.kafka.bootstrap, "--schema-registry", self.registry.url]
        flags = {"run": ["--listen", "127.0.0.1:0"], "resume": []}.get(words[0], ["--format", "json"])
        done = self.python("-m", "gatekeeper", *words, CONTRACT, *connection, *flags)
        sys.stdout.write(f"{' '.join(words)}: exit {done.returncode}\n")
        return done.returncode, json.loads(done.stdout) if "json" in flags else None

    def judge(self, *batches):
        send(self.kafka.bootstrap, SOURCE, [record for batch in batches for record in batch])
        self("run", "--until-end")


def learn_and_publish(release):
    (release.folder / CONTRACT).write_text(m.CONTRACT)
    (release.folder / "meter.avsc").write_text(json.dumps(m.SCHEMA) + "\n")
    rows = m.Meters().rows(0, 4000)
    history = release.folder / "history.csv"
    with history.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(
            row | {"at": datetime.fromtimestamp(row["at"] / 1000 - 20_000, UTC).isoformat()} for row in rows
        )
    release.python("-m", "gatekeeper", "learn", history.name, "--update", "-o", CONTRACT).check_returncode()
    history.unlink()
    release.python("-m", "gatekeeper", "publish", CONTRACT, "--catalog", "catalog").check_returncode()


def live_through(release, meters):
    records, north, stuck = meters.records, always(station="north"), always(signal=7.0)
    risen = times(2.9, "temp", "feels", "price", "rate")
    release.judge(
        *(records(each, 4) for each in range(PARTITIONS)),
        records(m.ACCEPTED, 2, risen),
        records(m.RESUMED, 1, at(20, mode="test")),
        records(m.REDRIVEN, 1, stuck, m.four_keys),
        records(m.REDRIVEN, 1, m.four_keys),
        records(m.REDRIVEN, 1, stuck),
        records(m.REDRIVEN, 1, at(3, level=700.0), at(4, level=800.0), at(9, bytes=b"{}"), at(12, tip=5000)),
    )
    for field in ("temp", "feels", "price", "rate"):
        release("accept", "--field", field, "--force", "--note", "new tariff")
    release("accept", "--field", "flow", "--for", "366d", "--note", "a long festival")
    release("accept", "--field", "toll", "--for", "366d")
    release("accept", "--field", "load", "--for", "1s")
    release("resume")
    release.judge(records(m.ACCEPTED, 3, risen), records(m.TIMED, 2, times(3, "flow", "toll")))
    release("accept", "--field", "rate", "--undo")

    redrive = ("quarantine", "redrive", "--partition", str(m.REDRIVEN), "--apply")
    release(*redrive, "--reason", "stuck", "--force", "--note", "the signal was steady")
    release(*redrive, "--offsets", "353..354", "--fix", "level = level / 10")
    release("quarantine", "dismiss", "--reason", "not_framed", "--note", "a load test", "--apply")

    release.judge(
        records(m.CLEAN, 4, at(7, tip=-1), at(8, phone="none")),
        records(m.CLEAN, 0.6, repeats((5, "id", 390), (6, "id", 2)), lambda row, n: north() if 10 <= n < 13 else {}),
        records(m.DRIFTING, 2, times(100, "price"), lambda row, _: {"temp": round(row["temp"] * 1.8 + 32, 1)}),
        records(m.ACCEPTED, 1, times(2.9, "temp", "feels", "price")),
        records(m.STATED, 2, stuck, always(battery=None), times(10, "level")),
        records(m.ONE_KEY, 2, m.one_bad_key),
        records(m.WRITER, 1, m.two_writers),
        records(m.HALTED, 1, at(30, mode="test")),
        records(m.RESUMED, 1, at(10, mode="off")),
        records(m.EXCUSED, 1, stuck),
        records(m.ORDERED, 2, times(2, "load")),
    )
    release.python("-c", _EXCUSE, release.kafka.bootstrap, release.registry.url).check_returncode()
    # No gate runs after these, so the next one finds them waiting.
    release("resume", "--partition", str(m.RESUMED))
    release("accept", "--field", "load", "--force")

    now_ms = time.time_ns() // 1_000_000
    return [
        *records(m.CLEAN, 1.4, repeats((1, "id", 399), (2, "id", 200), (3, "id", 20), (4, "phone", 411))),
        *records(m.CLEAN, 3, repeats((140, "phone", 410))),
        *records(m.DRIFTING, 1, times(100, "price"), lambda row, _: {"temp": round(row["temp"] * 1.8 + 32, 1)}),
        *records(m.ACCEPTED, 2, times(2.9, "temp", "feels", "price")),
        *records(m.ACCEPTED, 1, risen),
        # Sent while the acceptance lasts, so that they get the same verdicts in any later year.
        *(replace(each, timestamp=now_ms) for each in records(m.TIMED, 2, times(9, "flow", "toll"))),
        *records(m.STATED, 1, stuck, always(battery=None), times(10, "level")),
        *records(m.STATED, 2),
        *records(m.ONE_KEY, 1, m.one_bad_key),
        *records(m.ONE_KEY, 1),
        *records(m.WRITER, 1, m.two_writers),
        *records(m.WRITER, 2),
        *records(m.HALTED, 1),
        *records(m.RESUMED, 1),
        *records(m.REDRIVEN, 1, times(100, "price")),
        *records(m.EXCUSED, 2, stuck),
        *records(m.EXCUSED, 1),
        *records(m.EXCUSED, 1, stuck),
        *records(m.ORDERED, 3, times(2, "load")),
    ]


def stored_on(kafka, following):
    topics = (SOURCE, VALIDATED, QUARANTINE, STATE)
    with closing(Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": GROUP})) as consumer:
        offsets = consumer.committed([TopicPartition(SOURCE, each) for each in range(PARTITIONS)], 30)
        partitions = {topic: len(consumer.list_topics(topic, 30).topics[topic].partitions) for topic in topics}
    return {
        "schemas": _SCHEMAS,
        "partitions": partitions,
        "offsets": [each.offset for each in offsets],
        "topics": {
            topic: [
                archive.packed(Raw(one.value(), one.key(), one.headers() or (), one.partition(), one.timestamp()[1]))
                for one in read_all(kafka.bootstrap, topic)
            ]
            for topic in topics
        },
        "following": [archive.packed(record) for record in following],
    }


def write_digests(checkout, count=200):
    cases = [made_up_contract(random.Random(seed)) for seed in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases.json").write_text(json.dumps(cases))
        done = Release(checkout, folder, None, None).python(
            Path(__file__).with_name("release_digests.py"), "cases.json"
        )
    archive.write("digests", [pair for pair in zip(cases, json.loads(done.stdout), strict=True) if pair[1]])


def main(checkout):
    write_digests(checkout)
    files = GOLDEN / "files"
    shutil.rmtree(files, ignore_errors=True)
    files.mkdir(parents=True)
    with KafkaServer() as kafka, FaultyRegistry() as registry:
        release = Release(checkout, files, kafka, registry)
        learn_and_publish(release)
        kafka.create_topic(SOURCE, PARTITIONS, archive.FOR_EVER)
        for subject, text in _SCHEMAS:
            registry.register(subject, text)
        archive.write("stored", stored_on(kafka, live_through(release, m.Meters())))
    with KafkaServer() as kafka, FaultyRegistry() as registry, tempfile.TemporaryDirectory() as folder:
        archive.install(kafka, registry, folder)
        archive.write("afterwards", archive.go_on(kafka, Release(checkout, Path(folder), kafka, registry)))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
