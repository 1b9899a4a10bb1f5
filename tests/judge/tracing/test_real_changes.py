"""A real change is marked rather than held for ever, never passes in silence, and stays accepted."""

from functools import cache

import polars as pl
import pytest

from gatekeeper.judge.incidents.acceptance import AcceptCommand
from gatekeeper.judge.judge import PartitionInput
from gatekeeper.judge.verdicts import Ending
from gatekeeper.learn.loosening import loosened_limits
from tests.judge.drift.stations import SIZE, Gate, columns_of, learned_from, served
from tests.judge.tracing.tills import (
    HISTORY,
    ROW,
    changed_rows,
    clean,
    episodes,
    lines,
    marked_rows,
    spoiled,
    till_gate,
)

col = pl.col
SALE = {"weight": col("weight") * 0.57}
CENTS = {"price": (col("price") * 100).round(2)}
POD_2 = col("host") == "pod-2"
FILLED = clean().with_columns(col("weight").fill_null(400))
FOR_TEN_MINUTES = "drift: {max_hold: 10m}"


def accept(gate, incident, undo=False):
    command = AcceptCommand(f"{undo}", incident.cause.field, incident.since_offset, from_ms=0, undo=undo)
    [(_, gate.state)] = gate.judge.judge_batch(None, [PartitionInput(0, gate.state, accepts=[command])], 0)


def listed_price(power):
    """Prices that scatter less, as those of a list do."""
    usual = col("price").median().over("currency")
    return usual * (col("price") / usual) ** power


@cache
def steady_prices(power=0.25):
    """The lines to serve, and what is learned from those before."""
    steady = lines().with_columns(price=listed_price(power).round(2))
    return steady[HISTORY:], learned_from(steady[:HISTORY])


def test_on_fail_mark_marks_exactly_the_faulty_records(tmp_path):
    rows = spoiled(clean(1200), 337, 781, POD_2, **CENTS)

    outcome = till_gate(tmp_path, "drift: {on_fail: mark}").send(rows)

    assert (outcome.quarantined, marked_rows(outcome)) == ([], changed_rows(rows))


@pytest.mark.parametrize("models", [True, False])
def test_after_max_hold_a_sale_is_marked_until_it_is_accepted(tmp_path, models):
    gate, rows = till_gate(tmp_path, FOR_TEN_MINUTES, models=models), spoiled(FILLED, 300, 6000, **SALE)

    outcome = gate.send(rows[:3000])

    assert (outcome.quarantined, marked_rows(outcome)) == (list(range(300, 900)), list(range(900, 3000)))
    assert [change.ending for change in outcome.changes if change.ending] == [Ending.MARKED]
    [marking] = gate.state.incidents
    assert marking.finding.guess is None
    accept(gate, marking)
    assert not any(gate.send(rows[3000:4000]).violations)


@pytest.mark.parametrize("models", [True, False])
@pytest.mark.parametrize("step", [None, 7], ids=["backlog", "live"])
def test_undoing_the_accept_of_a_marked_sale_brings_back_the_level_from_before_it(tmp_path, models, step):
    gate, rows = till_gate(tmp_path, FOR_TEN_MINUTES, models=models), spoiled(FILLED, 300, 2400, **SALE)
    gate.send(rows[:1800])
    [marking] = gate.state.incidents
    accept(gate, marking)
    gate.send(rows[1800:2400])

    accept(gate, marking, undo=True)
    afterwards = gate.send(rows[2400:3000], step)

    # An early verdict's window still has the sale's records, and only a trace can tell about where those end.
    assert not any(afterwards.violations[0 if not step else step if models else SIZE :])


@pytest.mark.parametrize("models", [True, False])
@pytest.mark.parametrize("fault", [CENTS, {"price": pl.lit(0)}, {"price": -col("price")}], ids=["×100", "0", "sign"])
def test_max_hold_never_lets_a_gross_fault_through(tmp_path, models, fault):
    outcome = till_gate(tmp_path, FOR_TEN_MINUTES, models=models).send(spoiled(clean(2000), 300, 2000, **fault))

    assert outcome.quarantined == list(range(300, 2000))


def test_max_hold_goes_by_the_timestamps_of_the_records(tmp_path):
    rows, sent_ms = spoiled(FILLED[:2000], 300, 2000, **SALE), [500 * row for row in range(2000)]

    outcome = till_gate(tmp_path, FOR_TEN_MINUTES, at="drift: none").send(rows, timestamps=sent_ms)

    assert outcome.quarantined == list(range(300, 1500))


@pytest.mark.parametrize("models", [True, False])
def test_the_end_of_a_sale_ends_its_marks_and_is_not_held(tmp_path, models):
    gate = till_gate(tmp_path, FOR_TEN_MINUTES, models=models)

    outcome = gate.send(spoiled(FILLED[:3500], 300, 2050, **SALE))

    assert outcome.quarantined == list(range(300, 900))
    assert 2000 <= marked_rows(outcome)[-1] + 1 <= 2100
    assert gate.state.incidents == ()


@pytest.mark.parametrize("models", [True, False])
@pytest.mark.parametrize("factor", [0.62, 0.66, 0.7, 0.73])
def test_a_lasting_change_is_held_or_marked_to_its_last_record(tmp_path, models, factor):
    gate = Gate(tmp_path, models=models)

    outcome = gate.send(served(windows=20, flow=col("flow") * pl.when(ROW >= 3 * SIZE).then(factor).otherwise(1)))

    seen = sorted({*outcome.quarantined, *marked_rows(outcome)})
    assert seen == list(range(seen[0], 20 * SIZE))
    assert [one.cause.field for one in gate.state.incidents] == ["flow"]


def test_a_step_that_the_mix_of_segments_hides_from_windows_is_held(tmp_path):
    rows = spoiled(clean(1200), 337, 900, price=(col("price") * 0.55).round(2))

    held = till_gate(tmp_path).send(rows).quarantined

    assert till_gate(tmp_path, models=False).send(rows).quarantined == []
    assert len({*held} ^ {*changed_rows(rows)}) < 10


def test_a_slight_step_in_every_segment_is_marked_and_a_gross_fault_within_it_is_held(tmp_path):
    steady, learned = steady_prices()
    sale = spoiled(steady[:3000], 337, 3000, price=(col("price") * 0.7).round(2))
    rows, gate = spoiled(sale, 2030, 2500, POD_2, **CENTS), Gate(tmp_path, learned=learned)

    outcome = gate.send(rows)

    assert outcome.quarantined == (rows["price"] != sale["price"]).arg_true().to_list()
    assert len({*range(337, 3000)} ^ {*marked_rows(outcome), *outcome.quarantined}) < 30
    assert [(one.action, one.finding.guess) for one in gate.state.incidents] == [("mark", None)]


@pytest.mark.parametrize("factor", [0.74, 1.36])
@pytest.mark.parametrize("onset", [610, 680])
def test_a_slight_step_is_marked_before_the_level_can_follow_it(tmp_path, factor, onset):
    steady, learned = steady_prices(0.5)
    rows = spoiled(steady[:2000], onset, 2000, price=(col("price") * factor).round(2))

    outcome = Gate(tmp_path, learned=learned).send(rows)

    assert outcome.quarantined == []
    assert set(range(onset + SIZE, 2000)) <= set(marked_rows(outcome)) <= set(range(onset - 10, 2000))


def test_a_slight_step_that_history_had_every_season_is_not_marked(tmp_path):
    season = pl.when(ROW % 1500 < 1400).then(1).otherwise(0.75)
    rows = lines().with_columns(price=(season * listed_price(0.7)).round(2))
    gate = Gate(tmp_path, learned=learned_from(rows[:HISTORY]))

    outcome = gate.send(rows[HISTORY:], 50)

    assert (outcome.quarantined, marked_rows(outcome)) == ([], [])
    lost = loosened_limits(gate.contract, steady_prices(0.5)[1].profile, gate.contract.profile)
    assert "slight steps in all segments" in {one.check for one in lost}


@pytest.mark.parametrize("goes_on", [False, True], ids=["ended", "goes on"])
@pytest.mark.parametrize("step", [None, 25], ids=["backlog", "live"])
def test_after_an_undo_only_the_records_that_still_have_the_change_are_held(tmp_path, goes_on, step):
    (steady, learned), undone_at = steady_prices(), 16 * SIZE - 5
    rows = spoiled(steady, 300, 6000 if goes_on else undone_at, price=(col("price") * 0.55).round(2))
    gate = Gate(tmp_path, learned=learned)
    gate.send(rows[:800])
    [held] = gate.state.incidents
    accept(gate, held)
    assert not any(gate.send(rows[800:undone_at]).violations)

    accept(gate, held, undo=True)
    gate.restart(rows[:undone_at])
    afterwards = gate.send(rows.slice(undone_at, 500), step)

    assert afterwards.quarantined == list(range(500 * goes_on))
    assert episodes(afterwards) == [("price", None, "quarantine")] * goes_on


@pytest.mark.parametrize("goes_on", [False, True], ids=["ended", "goes on"])
def test_after_a_timed_accept_only_the_records_that_still_have_the_change_are_held(tmp_path, goes_on):
    (steady, learned), ends_at = steady_prices(), 16 * SIZE - 5
    rows = spoiled(steady, 300, 6000 if goes_on else ends_at, price=(col("price") * 0.55).round(2))
    gate = Gate(tmp_path, learned=learned)
    gate.send(rows[:800])
    command = AcceptCommand("for a time", "price", offset=0, from_ms=0, until_ms=1000)

    def held_at(now_ms, first, stop):
        given = PartitionInput(stop - first, gate.state, first, accepts=[command])
        columns = columns_of(rows[first:stop], gate.contract, first)
        [(verdicts, gate.state)] = gate.judge.judge_batch(columns, [given], now_ms)
        return verdicts.quarantined_rows

    assert held_at(999, 800, ends_at) == set()
    assert held_at(1000, ends_at, ends_at + 500) == set(range(500 * goes_on))


def test_a_gross_fault_is_held_while_a_sale_is_marked(tmp_path):
    rows = spoiled(spoiled(clean(3000), 300, 3000, **SALE), 2030, 2500, POD_2, weight=col("weight") * 100)

    outcome = till_gate(tmp_path, FOR_TEN_MINUTES).send(rows)

    assert [row for row in outcome.quarantined if row >= 900] == (
        rows["weight"] > 10 * clean(3000)["weight"]
    ).arg_true().to_list()


def test_accepting_one_subset_leaves_the_other_held_and_the_first_guarded(tmp_path):
    gate, pod_4 = till_gate(tmp_path), col("host") == "pod-4"
    rows = spoiled(spoiled(clean(4000), 300, 4000, POD_2, **CENTS), 520, 4000, pod_4, price=pl.lit(0))
    rows = spoiled(rows, 3000, 4000, POD_2, **CENTS)
    gate.send(rows[:1000])

    accept(gate, next(one for one in gate.state.incidents if one.finding.subset.label == "host=pod-2"))
    later, worse = gate.send(rows[1000:3000]), gate.send(rows[3000:])

    assert later.quarantined == (rows[1000:3000]["host"] == "pod-4").arg_true().to_list()
    assert worse.quarantined == rows[3000:]["host"].is_in(["pod-2", "pod-4"]).arg_true().to_list()


def test_a_new_code_beside_the_old_ones_is_marked_and_one_in_their_place_is_held(tmp_path):
    joins = spoiled(
        clean(1200), 400, 1200, ROW % 4 == 0, currency=pl.lit("CHF"), price=col("weight").fill_null(400) / 50
    )
    replaces = spoiled(clean(1200), 400, 1200, col("currency") == "PLN", currency=pl.lit("zloty"))

    joined, replaced = (till_gate(tmp_path).send(rows) for rows in (joins, replaces))

    assert (joined.quarantined, marked_rows(joined)) == ([], changed_rows(joins))
    assert replaced.quarantined == changed_rows(replaces)
    assert episodes(replaced) == [("currency", None, "quarantine")]
