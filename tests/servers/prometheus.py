"""A real Prometheus that scrapes gates on loopback and evaluates the project's alerts, and the tools beside it."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from ruamel.yaml import YAML

from tests.servers import debian
from tests.support import web
from tests.support.child import Child, free_port

RULES = Path(__file__).resolve().parents[2] / "rules"

_PROGRAMS = ("prometheus", "promtool", "amtool")
_PACKAGES = ("prometheus", "promtool", "prometheus-alertmanager")
"""Older releases of Debian have promtool inside the first."""
_INTERVAL = "1s"
"""It is the limit on a scrape too, and a busy machine must not make a live gate look down."""


def missing_package() -> str | None:
    """Say why Prometheus can be neither found nor fetched here, if so."""
    return None if all(map(shutil.which, _PROGRAMS)) else debian.missing_package(_PACKAGES[0])


def program(name: str) -> Path:
    """The path of prometheus, promtool or amtool."""
    if all(map(shutil.which, _PROGRAMS)):
        return Path(shutil.which(name))
    return debian.unpacked(*_PACKAGES) / "usr/bin" / name


class Prometheus:
    """Serves from `scrape` to the end of its `with` block.

    It evaluates rules/alerts.yaml without the `for` clauses, so an alert fires as soon as its condition holds.
    """

    def __init__(self) -> None:
        self.port = free_port()
        self._temporary = tempfile.TemporaryDirectory(prefix="gatekeeper-prometheus-")
        self._folder = Path(self._temporary.name)
        self._child: Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._child.kill()
        self._temporary.cleanup()

    def scrape(self, *ports: int) -> Self:
        """Start on these ports, such as a gate's `port`, and return once each was tried. Earlier data is kept."""
        if self._child:
            self._child.terminate()
        self._configure(ports)
        command = [
            program("prometheus"),
            f"--config.file={self._folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={self._folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]
        self._child = Child("Prometheus", command, self._folder / "prometheus.log", cwd=self._folder)
        self._child.wait_for(lambda: web.answers_ok(self.port, "/-/ready"), 60, "Prometheus to serve")
        for port in ports:
            self.wait_for(f'up{{instance="127.0.0.1:{port}"}}')
        return self

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        """The labels and the value of each series, now."""
        found = self._ask(f"query?{urlencode({'query': expression})}")["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def wait_for(self, expression: str, timeout: float = 60.0) -> list[tuple[dict[str, str], float]]:
        return self._child.wait_for(lambda: self.query(expression), timeout, expression)

    def alerts(self, name: str | None = None) -> list[dict[str, Any]]:
        """Those that fire, or only those of one name. Each has `labels` and `annotations`."""
        found = self._ask("alerts")["alerts"]
        return [each for each in found if each["state"] == "firing" and name in (None, each["labels"]["alertname"])]

    def wait_for_alert(self, name: str, timeout: float = 60.0) -> list[dict[str, Any]]:
        return self._child.wait_for(lambda: self.alerts(name), timeout, f"{name} to fire")

    def wait_until_resolved(self, name: str, timeout: float = 60.0) -> None:
        self._child.wait_for(lambda: not self.alerts(name), timeout, f"{name} to resolve")

    def rule_errors(self) -> list[str]:
        rules = (rule for group in self._ask("rules")["groups"] for rule in group["rules"])
        return [f"{rule['name']}: {rule['lastError']}" for rule in rules if rule.get("lastError")]

    def _ask(self, path: str) -> Any:
        status, text = web.get(self.port, f"/api/v1/{path}")
        assert status == 200, f"{path}: {text}"
        return json.loads(text)["data"]

    def _configure(self, ports: tuple[int, ...]) -> None:
        rules = YAML(typ="safe").load(RULES / "alerts.yaml")
        for group in rules["groups"]:
            for rule in group["rules"]:
                rule.pop("for", None)
        settings = {
            "global": {"scrape_interval": _INTERVAL, "evaluation_interval": _INTERVAL},
            "rule_files": ["alerts.yaml"],
            "scrape_configs": [
                {"job_name": "gatekeeper", "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}]}
            ],
        }
        # JSON is YAML too.
        (self._folder / "alerts.yaml").write_text(json.dumps(rules))
        (self._folder / "prometheus.yaml").write_text(json.dumps(settings))
