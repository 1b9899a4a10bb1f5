"""Topics for a console to show. Each has its own name and the usual group, so that one console can show several."""

import re

import polars as pl
import pytest

from gatekeeper.cli.main import main
from tests.support.fares import in_paise, rides
from tests.support.gate import GateProcess
from tests.support.on_call import ask, judge
from tests.support.stream import Stream, readings

TRUE_RIDES = rides(2400)
FROM_POD_2 = [number for number in range(1200, 2400) if number // 2 % 4 == 2]
SENT_RIDES = in_paise(TRUE_RIDES, FROM_POD_2)
HALTING_RULES = """
fields:
  id: {type: long}
  level: {type: double, max: 100, on_fail: halt}
"""


def pod_of(ride):
    return [("x-host", b"pod-%d" % (ride["id"] // 2 % 4))]


class GuardedTopic(Stream):
    def __init__(self, kafka, registry, name, folder):
        def gate(*arguments):
            return GateProcess(*arguments, bootstrap=kafka.bootstrap, registry_url=registry.url)

        super().__init__(kafka, registry, gate, f"journeys.{name}", folder)
        self.name, self.group = name, f"gatekeeper.{name}"

    def rewrite(self, rules, **readers):
        super().rewrite(rules, **readers)
        self._give_name()

    def learn_rides(self):
        """Two partitions, and four pods that send to them."""
        history = self.folder / "history.csv"
        pl.DataFrame(rides(4000)).drop("id").write_csv(history)
        self.create(partitions=2).contract.unlink()
        with pytest.raises(SystemExit, match="0"):
            main(["learn", str(history), "-o", str(self.contract), "--topic", self.topic, "--window", "150"])
        self.contract.write_text(self.contract.read_text() + "producer: {header: x-host}\n")
        self._give_name()
        return self

    def hold(self, count):
        """Of readings that are all too high, with a key each."""
        self.create().send(readings([500] * count), key=lambda row: b"meter-%d" % row["id"])
        judge(self)
        return self

    def decisions(self):
        return ask(self, "quarantine history")["decisions"]

    def _give_name(self):
        self.contract.write_text(re.sub(r"(?m)^name: .*", f"name: {self.name}", self.contract.read_text()))
