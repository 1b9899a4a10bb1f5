"""The survey is only a shortcut: with it and without it, the judge says and remembers the same."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.columns.columns import EACH, SOUND, ColumnSpec, FieldType
from gatekeeper.contract.profile import Baseline, Grid, Scale
from gatekeeper.judge.drift.checks import grids, sequence, shares
from gatekeeper.judge.judge import Judge, PartitionInput
from gatekeeper.judge.windows.measure import BatchValues, WindowSample
from gatekeeper.judge.windows.survey import Floor, WindowSurvey
from tests.judge.drift.stations import SIZE, Gate, columns_of, served
from tests.support.judging import examples

SCALE = Scale(1, 40, (3, 10, 30), 39, 2, (8, 12), by_ratio=False, crosses_zero=False)
OF_ANY = [shares.Nulls(), sequence.NullRun(), sequence.Run(None, of_usual=False)]
OF_NUMBERS = [
    *(shares.Zeros(), shares.Sign(negative=True), shares.Sign(negative=False), shares.Stirring()),
    *(shares.FarValues(SCALE), shares.TinyValues(SCALE), shares.OffCalendar(0, 12)),
    *(
        grids.CoarserGrid(Grid(0)),
        grids.CoarserGrid(Grid(1)),
        grids.ConvertedValues(Grid(0, values=(*range(0, 40, 5),))),
    ),
    *(sequence.Run(3.0, of_usual=False), sequence.Run(3.0, of_usual=True)),
]
OF_CODES = [
    *(shares.EmptyText(), shares.NewCodes(("a", "b")), shares.CodeShare("b"), shares.CodeShare("never")),
    *(shares.CodesSwapped((("a", 0.6), ("b", 0.3), ("c", 0.1))), sequence.Run("a", of_usual=False)),
]


def number(rng, kind):
    whole = rng.randint(1, 40)
    value = [whole, 3, 0, -whole, round(whole * 2.2046), whole * 10, whole / 100, whole * 10**12][kind]
    return rng.choice([value] * 30 + [math.nan, 1e300])


def stretches(rng, is_text):
    """Values in spells, each of its own kind."""
    values = []
    while len(values) < 150:
        kind, nulls, length = rng.randrange(8), rng.choice([0, 0, 0.3, 0.9, 1]), rng.choice([1, 7, 12, 45])
        codes = rng.choice([["a"], ["b"], [*"aaaaaabbbc"], [*"bbbbbbaaac"], ["a", "", "new"]])
        values += [
            None if rng.random() < nulls else rng.choice(codes) if is_text else float(number(rng, kind))
            for _ in range(length)
        ]
    return values


@examples(120)
@given(rng=st.randoms(use_true_random=True), is_text=st.booleans(), repeated=st.booleans())
def test_every_window_that_reads_above_a_floor_is_a_suspect(rng, is_text, repeated):
    spec = ColumnSpec("v", ("v", EACH) if repeated else ("v",), FieldType.STRING if is_text else FieldType.DOUBLE)
    values = stretches(rng, is_text)
    rows = [values[at : at + rng.randint(0, 2)] for at in range(len(values))] if repeated else values
    sound = [rng.random() < 0.97 for _ in rows]
    frame = pl.DataFrame({"v": pl.Series(rows, dtype=spec.dtype), spec.applies: [True] * len(rows), SOUND: sound})
    batch = BatchValues(frame, None, 40)
    ends = sorted(rng.sample(range(40, len(rows) + 1), 5))
    windows = [WindowSample(batch, end - 40, end, full=rng.random() < 0.5) for end in ends]
    survey = WindowSurvey(batch, ends, [window.full for window in windows])
    baseline = Baseline(run=rng.choice([0, 50]), null_run=rng.choice([0, 50]))

    for check in OF_ANY + (OF_CODES if is_text else OF_NUMBERS):
        readings = np.array([check.read(window.of(spec), baseline, window) or 0 for window in windows])
        for floor in {0, *(0.999 * readings).tolist()}:
            suspects = check.suspects(survey.of(spec), survey, Floor(floor, floor))
            assert {*np.flatnonzero(readings > floor).tolist()} <= {*suspects}, check


def spoiled(rng):
    rows, place = served(windows=12), pl.int_range(pl.len())
    for _ in range(rng.randint(1, 4)):
        name, first = rng.choice(rows.columns[1:]), rng.randrange(rows.height)
        old = pl.col(name)
        changes = [pl.lit(None), old.gather(pl.repeat(first, pl.len())), old.shift(7)]
        changes += [old + "x"] if rows[name].dtype == pl.String else [old * 100, old * 2.2046, -old, old * 0, old / 50]
        chosen = place.is_between(first, first + rng.choice([2, 8, 40, 300])) & (place % rng.choice([1, 1, 9]) == 0)
        rows = rows.with_columns(
            pl.when(chosen).then(rng.choice(changes).cast(rows[name].dtype)).otherwise(old).alias(name)
        )
    return rows


class NoSurvey(Judge):
    def __init__(self, contract):
        super().__init__(contract)
        self.rule_book.survey = lambda *_: {}


@pytest.mark.slow
@examples(25)
@given(rng=st.randoms(use_true_random=True))
def test_verdicts_and_states_are_those_of_reading_every_window_in_full(tmp_path, rng):
    rules = {"humidity": "max_null_share: 0.2", "temp": "varies: true, max: 60"}
    contract, rows = Gate(tmp_path, models=rng.random() < 0.3, **rules).contract, spoiled(rng)
    writers = rng.choices(["1", "2"], [rng.choice([0, 1, 9]), 1], k=rows.height)
    columns, judges = columns_of(rows, contract, writers=writers), (Judge(contract), NoSurvey(contract))
    states = [judge.first_state() for judge in judges]

    while (seen := states[0].seen) < len(columns):
        new = columns.slice(seen, seen + rng.choice([7, 60, 4 * SIZE]))
        found = [
            judge.judge_batch(new, [PartitionInput(len(new), state)], 0)[0]
            for judge, state in zip(judges, states, strict=True)
        ]
        states = [state for _, state in found]
        short, long = ((one.violations, one.changes, replace(state, tail=None)) for one, state in found)
        assert short == long


def test_a_quiet_window_leaves_only_the_checks_that_need_its_baseline(tmp_path):
    gate = Gate(tmp_path, humidity="max_null_share: 0.2", temp="varies: true, max: 60")
    frame = gate.judge.record_rules.examine(columns_of(served(), gate.contract)).frame

    leads = gate.judge.rule_book.survey(BatchValues(frame, None, SIZE), [(SIZE, True), (SIZE + 30, False)])[SIZE + 30]

    learned = gate.judge.drift.learned
    names = {learned[field].checks[place][0].name for field, places in leads.checks.items() for place in places}
    assert not leads.rules
    assert {"step"} <= names <= {"step", "spread", "jump", "time zone", "grid"}
