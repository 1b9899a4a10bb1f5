"""Runs Helm on the chart, apart from any cluster or settings that the machine has."""

import json
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "helm"
CONTRACT = (ROOT / "examples/first/rides.yaml").read_text()
LEAST = {
    "image": {"repository": "registry.example.com/kafka-gatekeeper"},
    "kafka": {"bootstrapServers": "kafka:9092", "schemaRegistry": "http://registry:8081"},
    "contracts": {"files": {"rides.yaml": CONTRACT}},
}
EXISTING = {"contracts": {"files": None, "existingConfigMap": "mine"}}


def documents(text):
    return [each for each in YAML(typ="safe").load_all(text) if each]


(EVERYTHING,) = documents(Path(__file__).with_name("everything.yaml").read_text())
(SIGNED_IN,) = documents(Path(__file__).with_name("signed-in.yaml").read_text())


def one(objects, kind, suffix=""):
    (found,) = (each for each in objects if each["kind"] == kind and each["metadata"]["name"].endswith(suffix))
    return found


def template_of(objects, kind="StatefulSet"):
    return one(objects, kind)["spec"]["template"]


class Helm:
    def __init__(self, program, home):
        self._program = program
        self._home = home

    def run(self, *arguments, values=()):
        """Each of `values` overrides those before it, as a further values file does."""
        command = [self._program, *arguments]
        for number, each in enumerate(values):
            (file := self._home / f"values-{number}.json").write_text(json.dumps(each))
            command += ["--values", file]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, env={"HOME": str(self._home)})

    def render(self, *values, chart=CHART, release="rides", namespace="streams"):
        done = self.run("template", release, chart, "--namespace", namespace, values=[LEAST, *values])
        assert done.returncode == 0, done.stderr
        return documents(done.stdout)
