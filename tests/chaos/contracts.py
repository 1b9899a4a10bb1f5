"""The contracts that guard a storm's topic, with a profile that `gatekeeper learn` wrote."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from gatekeeper.contract.loader import load_contract
from tests.chaos.workload import NEW_STATION, POD_HEADER, RULES
from tests.support.judging import HEAD

WINDOW = 200


@dataclass(frozen=True)
class StormContract:
    name: str
    """Of its group, and the stem of its topics."""
    path: Path

    @property
    def validated(self):
        return f"{self.name}.validated"

    @property
    def quarantine(self):
        return f"{self.name}.quarantine"


class Contracts:
    """They have the same rules, and each writes topics of its own."""

    def __init__(self, source, folder, history):
        self._source, self._folder = source, folder
        self._learn(history)
        self.live = self._write("live", "live", early=True)
        """Gives early verdicts, which depend on timing. Redrives work on its quarantine."""
        self.corrected = self._write("live", "corrected", early=True, stations=[NEW_STATION])
        """What `live` should have said. Only redrives use it."""
        self.steady = self._write("steady", "steady")
        """Judges only whole windows with all their look-ahead, so no fault may change a verdict."""
        self.calm = self._write("calm", "calm", named=self.steady.name)
        """The same as `steady`, for the undisturbed run. It has that name too, since incidents' ids depend on it."""

    def _learn(self, history):
        rows = self._folder / "history.jsonl"
        rows.write_text("".join(json.dumps(row) + "\n" for row in history))
        command = [sys.executable, "-m", "gatekeeper", "learn", rows, "--window", str(WINDOW)]
        learned = subprocess.run([*command, "-o", self._folder / "learned.yaml"], capture_output=True, text=True)
        assert learned.returncode == 0, learned.stdout + learned.stderr
        models = load_contract(self._folder / "learned.yaml").profile.models
        assert models["load"].segment == "station", "without a model of it, no fault of `load` would be traced"

    def _write(self, role, file_name, early=False, stations=(), named=None):
        contract = StormContract(f"{self._source}-{role}", self._folder / f"{file_name}.yaml")
        outputs = {kind: f"{contract.name}.{kind}" for kind in ("validated", "quarantine", "state")}
        text = YAML(typ="safe").load(HEAD + RULES)
        text |= {"name": named or contract.name, "topic": {"source": self._source, **outputs}}
        text["profile"] = "learned.profile.json"
        text["window"] = {"size": WINDOW} if early else text["window"] | {"size": WINDOW}
        text["window"]["max_doubt"] = "1s"
        text["producer"] = {"header": POD_HEADER}
        text["fields"]["load"] = {"type": "long", "drift": {"by": "station"}}
        text["fields"]["id"]["drift"] = "none"
        text["fields"]["station"]["values"] += stations
        contract.path.write_text(json.dumps(text, indent=2))
        return contract
