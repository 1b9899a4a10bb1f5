"""Runs `gatekeeper run` as an operator would, and watches it through its logs and its HTTP port."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from prometheus_client.parser import text_string_to_metric_families

from tests.support import web
from tests.support.child import Child, free_port

_REPOSITORY = Path(__file__).resolve().parents[2]
_METRIC_PREFIX = "kafka_gatekeeper_"


class GateProcess(Child):
    """Starts at once, and is killed at the end of its `with` block. A connection given as None gets no flag."""

    def __init__(
        self,
        *arguments: object,
        bootstrap: str | None,
        registry_url: str | None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        program: Sequence[str] = (),
    ) -> None:
        """A `program` is run in the command's place, and finds its port in the variable PORT."""
        self.port = free_port()
        self._temporary = tempfile.TemporaryDirectory(prefix="gatekeeper-gate-")
        command = [sys.executable, "-m", "gatekeeper", "run", *map(str, arguments)]
        if bootstrap is not None:
            command += ["--bootstrap-servers", bootstrap]
        if registry_url is not None:
            command += ["--schema-registry", registry_url]
        command += ["--listen", f"127.0.0.1:{self.port}"]
        # A developer's own settings must not reach the gate under test, which is this checkout's whatever `cwd` is.
        # The choice of transport does, so that the same tests can run on each.
        inherited = {key: value for key, value in os.environ.items() if not re.match("GATEKEEPER_(?!TRANSPORT$)", key)}
        environment = {**inherited, "PYTHONPATH": str(_REPOSITORY), "PYTHONUNBUFFERED": "1", **(env or {})}
        environment["PORT"] = str(self.port)
        super().__init__("the gate", program or command, Path(self._temporary.name) / "gate.log", cwd, environment)
        self._final_output: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._final_output = self.output
        self._temporary.cleanup()

    @property
    def output(self) -> str:
        """Standard output and error so far, interleaved."""
        return super().output if self._final_output is None else self._final_output

    def logs(self, event: str | None = None) -> list[dict[str, Any]]:
        """The JSON log lines so far, or only those of one event."""
        entries = []
        for line in self.output.splitlines():
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            if isinstance(entry, dict) and "event" in entry and event in (None, entry["event"]):
                entries.append(entry)
        return entries

    def get(self, path: str) -> tuple[int, str]:
        return web.get(self.port, path)

    def metric(self, name: str, /, **labels: object) -> float:
        """Sum the samples of this name, such as `records_total`, that have these labels; 0 if there are none."""
        status, text = self.get("/metrics")
        assert status == 200, f"/metrics answered {status}: {text}"
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == _METRIC_PREFIX + name
            and all(sample.labels.get(label) == str(value) for label, value in labels.items())
        )

    def wait_ready(self, timeout: float = 60.0) -> Self:
        self.wait_for(lambda: web.answers_ok(self.port, "/readyz"), timeout, "/readyz to answer 200")
        return self
