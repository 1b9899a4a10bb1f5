"""What drift checks remember: the same whatever the restarts, small, and open to `accept`."""

from copy import deepcopy
from dataclasses import replace

import polars as pl
import pytest

from gatekeeper.judge.verdicts import Haste
from tests.judge.drift.stations import HISTORY, SIZE, Gate, learned_from, readings, served

col = pl.col
MODES = ["drift: learned", "drift: {mode: fixed, psi: none}"]


def eventful():
    return pl.concat(
        [
            served(0, 3),
            served(3, 4, load=col("load") * 100, humidity=pl.lit(None)),
            served(7, 2, temp=col("temp") + 9),
            served(9, 3, flow=pl.lit(2.5)),
            served(12, 3),
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("windows", [1, 4])
def test_a_backlog_gets_the_same_verdicts_however_it_is_cut_and_restored(tmp_path, mode, windows):
    whole, cut = Gate(tmp_path, mode), Gate(tmp_path, mode)
    expected, violations, changes = whole.send(eventful()), [], []

    for end in range(windows * SIZE, eventful().height + windows * SIZE, windows * SIZE):
        outcome = cut.send(eventful()[cut.state.seen : end], haste=Haste.NONE if end < eventful().height else Haste.ALL)
        violations, changes = violations + outcome.violations, changes + outcome.changes
        if cut.state.seen:
            cut.restart(eventful()[: cut.state.seen])

    assert expected.quarantined
    assert (violations, changes) == (expected.violations, expected.changes)
    assert (cut.state.baselines, cut.state.incidents) == (whole.state.baselines, whole.state.incidents)


@pytest.mark.parametrize("mode", MODES)
def test_an_early_verdict_changes_no_baseline(tmp_path, mode):
    gate = Gate(tmp_path, mode)
    gate.send(served(windows=2))
    before = gate.state.baselines

    gate.send(served(first=2, windows=0.9, load=col("load") * 100), step=30)

    assert gate.state.baselines == before


@pytest.mark.parametrize(("mode", "most_bytes"), [(MODES[0], 3000), (MODES[1], 70_000)])
def test_baselines_stay_small(tmp_path, mode, most_bytes):
    gate = Gate(tmp_path, mode)
    gate.send(served(windows=40))

    assert len(gate.stored()["baselines"]) < most_bytes


@pytest.mark.slow
def test_another_profile_ends_incidents_and_drops_baselines(tmp_path):
    old = Gate(tmp_path)
    old.send(served(flow=col("flow") * 100))
    history = readings()[HISTORY // 2 : HISTORY].with_columns(col("flow") * 100)
    new = Gate(tmp_path, learned=learned_from(history))
    new.state = replace(old.state)

    assert old.stopping()
    assert new.send(served(first=4, flow=col("flow") * 100)).quarantined == []


@pytest.mark.parametrize("mode", ["drift: learned", "drift: {mode: fixed, psi: 1, median: 1}"])
@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("load", col("load") * 100),
        ("flow", col("flow") / 100),
        ("flow", pl.lit(0)),
        ("humidity", pl.lit(None)),
        ("station", col("station").replace("north", "NORTH")),
    ],
)
def test_an_accepted_change_stays_accepted_and_the_field_stays_guarded(tmp_path, mode, field, change):
    gate = Gate(tmp_path, mode, temp="drift: none", feels="drift: none")
    gate.send(served(**{field: change}))

    gate.state = gate.judge.accept(gate.state, gate.stopping()[field].id)

    assert gate.stopping() == {}
    assert gate.send(served(first=4, windows=12, **{field: change})).quarantined == []
    assert gate.send(served(first=16, **{field: change} | {"load": col("load") * 100_000})).quarantined


def test_an_accepted_change_does_not_pass_to_a_related_field(tmp_path):
    gate, warmer = Gate(tmp_path), col("temp") + 12
    gate.send(served(temp=warmer))

    gate.state = gate.judge.accept(gate.state, gate.stopping()["temp"].id)

    assert gate.send(served(first=4, windows=8, temp=warmer)).quarantined == []
    assert Gate(tmp_path, temp="drift: none").send(served(temp=warmer)).quarantined == []


def test_an_accepted_stated_rule_rests_until_a_window_meets_it_again(tmp_path):
    gate = Gate(tmp_path, flow="varies: true")
    gate.send(served(flow=pl.lit(3)))

    gate.state = gate.judge.accept(gate.state, gate.stopping()["flow"].id)

    assert gate.send(served(first=4, flow=pl.lit(3))).quarantined == []
    assert gate.send(served(first=8)).quarantined == []
    assert gate.send(served(first=12, flow=pl.lit(3))).reasons[0] == "stuck"


@pytest.mark.parametrize("mode", ["drift: learned", "drift: fixed"])
def test_judging_leaves_the_baselines_that_it_was_given_intact(tmp_path, mode):
    gate = Gate(tmp_path, mode)
    gate.send(served(windows=1))
    given, before = gate.state.baselines, deepcopy(gate.state.baselines)

    gate.send(pl.concat([served(first=1, windows=1), served(first=2, windows=1, load=col("load") * 100)]))

    assert given == before != gate.state.baselines


def test_accepting_an_incident_that_is_not_open_changes_nothing(tmp_path):
    gate = Gate(tmp_path)

    assert gate.judge.accept(gate.state, "0123abcd") is gate.state
