"""What a user has at hand: the commands, and a consumer of the topics."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import fastavro
from confluent_kafka import ConsumerGroupTopicPartitions, Message
from confluent_kafka.admin import AdminClient

from benchmarks.events.traffic import SCHEMA, TOPIC, Line, Place
from tests.support.gate import GateProcess
from tests.support.topics import headers_of, read_each

_PARSED_SCHEMA = fastavro.parse_schema(SCHEMA)
_FRAME_BYTES = 5
_GROUP = f"gatekeeper.{TOPIC}"


@dataclass(frozen=True)
class Received:
    line: Line
    is_marked: bool
    is_released: bool


class Desk:
    """Each command and its output are added to `commands.log` in the folder."""

    def __init__(self, bootstrap: str, registry_url: str, folder: Path) -> None:
        self.folder, self.contract = folder, folder / f"{TOPIC}.yaml"
        self._bootstrap, self._registry_url = bootstrap, registry_url
        self._admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 2})
        self._next_offsets: dict[str, dict[int, int]] = {}
        self._source: dict[Place, Line] = {}
        self._validated: dict[Place, Received] = {}

    def start_gate(self) -> GateProcess:
        return GateProcess(self.contract, bootstrap=self._bootstrap, registry_url=self._registry_url)

    def command(self, *words: object) -> dict[str, Any]:
        """Its JSON, and its code as `exit`. It raises unless that is 0 or 1, which both mean that it ran."""
        own = {name: value for name, value in os.environ.items() if not name.startswith("GATEKEEPER_")}
        servers = {"GATEKEEPER_BOOTSTRAP_SERVERS": self._bootstrap, "GATEKEEPER_SCHEMA_REGISTRY": self._registry_url}
        line = [*map(str, words), "--format", "json"]
        done = subprocess.run(
            [sys.executable, "-m", "gatekeeper", *line], env=own | servers, capture_output=True, text=True, timeout=300
        )
        said = f"$ gatekeeper {' '.join(line)}\n{done.stdout}{done.stderr}exit {done.returncode}\n\n"
        with (self.folder / "commands.log").open("a") as log:
            log.write(said)
        if done.returncode not in (0, 1):
            raise ChildProcessError(said)
        return json.loads(done.stdout) | {"exit": done.returncode}

    def committed(self) -> dict[int, int]:
        """By partition, the offset after the gate's last verdict."""
        (answer,) = self._admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(_GROUP)]).values()
        return {each.partition: each.offset for each in answer.result(60).topic_partitions}

    def quarantined_headers(self) -> list[dict[str, str]]:
        return [headers_of(message) for message in read_each(self._bootstrap, f"{TOPIC}.quarantine")]

    def source(self) -> dict[Place, Line]:
        for message in self._unread(TOPIC):
            self._source[message.partition(), message.offset()] = _decoded(message.value())
        return dict(self._source)

    def validated(self) -> dict[Place, Received]:
        for message in self._unread(f"{TOPIC}.validated"):
            headers = headers_of(message)
            _, partition, offset = headers["gatekeeper.source"].split("/")
            flags = "gatekeeper.suspect" in headers, "gatekeeper.redriven" in headers
            self._validated[int(partition), int(offset)] = Received(_decoded(message.value()), *flags)
        return dict(self._validated)

    def _unread(self, topic: str) -> Iterator[Message]:
        next_offsets = self._next_offsets.setdefault(topic, {})
        for message in read_each(self._bootstrap, topic, starts=next_offsets):
            next_offsets[message.partition()] = message.offset() + 1
            yield message


def _decoded(value: bytes) -> Line:
    return fastavro.schemaless_reader(BytesIO(value[_FRAME_BYTES:]), _PARSED_SCHEMA)
