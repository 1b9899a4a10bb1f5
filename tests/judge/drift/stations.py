"""A made-up stream of weather stations, learned once, and served with whatever change a test makes."""

import math
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import polars as pl

from gatekeeper.columns.columns import ANY_RECORD, OFFSET, RECORD, WRITER, Columns, ColumnSpec, FieldType
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.profile import profile_text
from gatekeeper.findings.stored import StoredFinding
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.verdicts import Haste
from gatekeeper.learn.learner import LearnRequest, learn
from gatekeeper.state.checkpoint import Checkpoint, from_records
from gatekeeper.state.checkpoint import changes as stored_changes
from tests.support.judging import Outcome

SIZE = 100
HISTORY = 6000
START = datetime(2026, 1, 1, tzinfo=UTC)
_TYPES = {pl.Int64: "long", pl.Float64: "double", pl.String: "string", pl.Boolean: "boolean", pl.Datetime: "timestamp"}


@cache
def readings():
    rng, rows, weather = random.Random(7), [], 0.0
    for number in range(HISTORY + 40 * SIZE):
        weather += rng.gauss(0, 0.3) - weather / 100
        temp = round(14 + 5 * math.sin(number / 15) + weather + rng.gauss(0, 0.2), 1)
        station = rng.choices(["north", "south", "east", "west"], [55, 25, 15, 5])[0]
        rows.append(
            {
                "at": START + timedelta(minutes=10 * number),
                "seq": 1000 + number,
                "station": station,
                "region": "hills" if station in ("north", "east") else "plain",
                "temp": temp,
                "feels": round(1.1 * temp - 2 + rng.gauss(0, 0.3), 1),
                "humidity": None if rng.random() < 0.03 else round(rng.uniform(0.3, 0.9), 2),
                "load": round(rng.lognormvariate(5, 0.6)),
                "flow": rng.lognormvariate(1, 0.3),
            }
        )
    return pl.DataFrame(rows)


def served(first=0, windows=4, **changes):
    """Windows of what follows history, with expressions in place of some columns."""
    rows = readings().slice(HISTORY + first * SIZE, int(windows * SIZE))
    return rows.with_columns(value.cast(rows[name].dtype).alias(name) for name, value in changes.items())


def specs(rows):
    return [ColumnSpec(name, (name,), FieldType(_TYPES[dtype.base_type()])) for name, dtype in rows.schema.items()]


def columns_of(rows, contract, first=0, keys=None, timestamps=None, writers=None):
    found = rows.with_columns(
        pl.lit(ANY_RECORD).alias(RECORD),
        pl.Series(WRITER, writers or [None] * rows.height, pl.String),
        *(pl.lit(True).alias(spec.applies) for spec in contract.expectation.columns),
    )
    return Columns.complete(found, contract.expectation, {}).placed(range(first, first + rows.height), timestamps, keys)


def learned_from(rows, **request):
    request = LearnRequest(Path("stations.yaml"), specs(rows), **{"window_size": SIZE, **request})
    return learn(request, lambda contract: [(0, columns_of(rows, contract))])


@cache
def learned_once():
    return learned_from(readings()[:HISTORY])


class Gate:
    """A judge and one partition's state. Keywords are more keys for a field, and `more` for the contract."""

    def __init__(self, folder, more="", learned=None, partition=0, models=True, **rules):
        """Without `models`, the profile is as the first release wrote them."""
        learned = learned or learned_once()
        lines = learned.text.splitlines()
        for name, keys in rules.items():
            lines = [line.replace("}", f", {keys}}}", 1) if line.startswith(f"  {name}:") else line for line in lines]
        profile = learned.profile if models else replace(learned.profile, models={})
        (folder / "stations.yaml").write_text("\n".join([*lines, more]))
        (folder / "stations.profile.json").write_text(profile_text(profile))
        self.contract = load_contract(folder / "stations.yaml")
        self.judge = Judge(self.contract)
        self.state = self.judge.first_state(partition)
        self.gauges = {}

    def send(self, rows, step=None, haste=Haste.ALL, **placing):
        """Without haste, the last rows may get no verdict."""
        columns = columns_of(rows, self.contract, self.state.seen, **placing)
        found, changes, halt = [], [], None
        for start in range(0, len(columns), step or len(columns)):
            verdicts, self.state = self.judge.judge(
                columns.slice(start, start + (step or len(columns))), self.state, haste=haste
            )
            found += [list(verdicts.violations.get(row, ())) for row in range(verdicts.count)]
            changes += verdicts.changes
            self.gauges, halt = verdicts.gauges() if verdicts.gauges else {}, verdicts.halt
        return Outcome(found, changes, halt)

    def stored(self):
        """The records of the state topic."""
        return dict(stored_changes(None, Checkpoint(self.state.seen, self.state)))

    def restart(self, rows):
        """As a new owner of the partition has it: the state from its records, and the tail from `rows`, sent last."""
        first = self.state.tail.rows[OFFSET][0]
        findings = {one.key: StoredFinding.of(one.finding).finding() for one in self.state.incidents}
        state = from_records(self.stored()).state.with_findings(findings)
        self.judge = Judge(self.contract)
        self.state = self.judge.with_tail(
            state, columns_of(rows.tail(self.state.tail.rows.height), self.contract, first), ()
        )

    def stopping(self):
        """The open incidents that hold records, by field."""
        return {one.cause.field: one for one in self.state.incidents if one.action.stops}
