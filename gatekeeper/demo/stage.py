"""What the demo runs on: librdkafka's built-in broker, a loopback registry, a producer, and the real gate."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

from gatekeeper.contract.model import Contract
from gatekeeper.demo.hours import SCHEMA_FILE, Hour, encoded
from gatekeeper.demo.learning import learned_contract
from gatekeeper.demo.registry import LoopbackRegistry
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.gate.runner import GateRunner
from gatekeeper.http_server import serving
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.outputs import Output
from gatekeeper.kafka.producing import PlainProducer, built_in_broker
from gatekeeper.kafka.run_settings import Settings, topics_of
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.monitoring.probes import probes_app
from gatekeeper.monitoring.readings import PREFIX

CONTRACT_FILE = Path(__file__).with_name("bike_hours.yaml")
PODS = ("pod-1", "pod-2", "pod-3", "pod-4")
POD_HEADER = "x-host"
_TIMEOUT_S = 120


class PodRecord(NamedTuple):
    pod: str
    value: bytes


@dataclass
class Stage:
    contract: Contract
    connection: Connection
    metrics_url: str
    _registry: LoopbackRegistry
    _producer: PlainProducer
    _runner: GateRunner
    _gate_ended: Future[None]
    _sent: int = 0

    def encode(self, schema: dict[str, Any], hours: Iterable[Hour]) -> list[bytes]:
        registered = self._registry.register(f"{topics_of(self.contract).source}-value", json.dumps(schema))
        return list(encoded(hours, schema, registered.id))

    def send(self, records: Sequence[PodRecord]) -> range:
        """Gives their offsets, once each has its verdict."""
        first, topic = self._sent, topics_of(self.contract).source
        for pod, value in records:
            self._producer.send(Output(topic, value, None, 0, headers=[(POD_HEADER, pod.encode())]))
        self._producer.flush()
        self._sent += len(records)
        deadline = time.monotonic() + _TIMEOUT_S
        while self._judged() < self._sent:
            if self._gate_ended.done() or time.monotonic() > deadline:
                cause = self._gate_ended.exception() if self._gate_ended.done() else "; ".join(self._runner.unready())
                raise EnvironmentFailure(f"the demo's gate gave no verdicts: {cause}")
            time.sleep(0.02)
        return range(first, self._sent)

    def gate_is_up(self) -> bool:
        """The broker cannot say who is in a group, so the console has to be told."""
        return not self._gate_ended.done() and not self._runner.unready()

    def _judged(self) -> int:
        def count(verdict: str) -> int:
            labels = {"contract": self.contract.name, "verdict": verdict}
            return int(self._runner.metrics.registry.get_sample_value(f"{PREFIX}records_total", labels) or 0)

        return count("validated") + count("quarantined")


@contextmanager
def open_stage(history: Sequence[Hour]) -> Iterator[Stage]:
    """The gate starts with a profile that is learned from `history`."""
    with ExitStack() as stack:
        # A copy, so that whoever keeps the demo running can edit it and watch the gate reload.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gatekeeper-demo-")))
        shutil.copy(SCHEMA_FILE, folder)
        contract = learned_contract(Path(shutil.copy(CONTRACT_FILE, folder)), history)
        registry = stack.enter_context(LoopbackRegistry())
        broker = stack.enter_context(built_in_broker(vars(topics_of(contract)).values()))
        # With the newer protocol a member joins this broker at once, and not after three seconds.
        kafka = {"bootstrap.servers": broker, "group.protocol": "consumer"}
        connection = Connection(kafka, {"url": registry.url})
        producer = PlainProducer(connection, topics_of(contract).source, _TIMEOUT_S, {})
        runner = GateRunner(
            [contract], connection, Settings(manage_topics=False), make_logger(StringIO(), str, as_json=True)
        )
        port = stack.enter_context(serving(probes_app(runner.metrics.registry, runner.probes), "127.0.0.1", 0))
        ended = stack.enter_context(ThreadPoolExecutor(1)).submit(runner.run)
        stack.callback(runner.stop.set)
        yield Stage(contract, connection, f"http://127.0.0.1:{port}/metrics", registry, producer, runner, ended)
