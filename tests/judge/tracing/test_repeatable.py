"""Traces give a backlog the same verdicts whatever the polls and restarts, and cope with what older gates leave."""

import gc
import json
import random
from collections import Counter

import polars as pl
import pytest

from gatekeeper.errors import EnvironmentFailure
from gatekeeper.judge.verdicts import Haste
from gatekeeper.state.checkpoint import Checkpoint, changes, from_records
from tests.judge.tracing.tills import clean, episodes, spoiled, till_gate

col = pl.col
POD_2 = col("host") == "pod-2"
CENTS = {"price": (col("price") * 100).round(2)}


def eventful():
    rows = spoiled(clean(4000), 197, 830, POD_2, **CENTS)
    rows = spoiled(rows, 495, 2400, (col("store") == "store-0") & ~POD_2, price=-col("price"))
    rows = spoiled(rows, 1099, 1350, weight=pl.lit(None))
    rows = spoiled(rows, 1700, 3300, weight=col("weight") * 0.55)
    return spoiled(rows, 2990, 3500, col("currency") == "HUF", currency=pl.lit("huf"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_backlog_gets_the_same_verdicts_however_it_is_polled_and_restarted(tmp_path, seed):
    whole, cut = (till_gate(tmp_path, "drift: {max_hold: 10m}") for _ in range(2))
    rows, rng = eventful(), random.Random(seed)
    expected, violations, found, end = whole.send(rows), [], [], 0

    while cut.state.seen < rows.height:
        end += rng.choice([1, 30, 100, 333])
        outcome = cut.send(rows[cut.state.seen : end], haste=Haste.NONE if end < rows.height else Haste.ALL)
        violations, found = violations + outcome.violations, found + outcome.changes
        if cut.state.seen and rng.random() < 0.7:
            cut.restart(rows[: cut.state.seen])

    assert {action for _, _, action in episodes(expected)} == {"quarantine", "mark"}
    assert len(episodes(expected)) >= 6
    assert (violations, found) == (expected.violations, expected.changes)
    assert cut.stored() == whole.stored()


def test_a_window_whose_last_record_looks_faulty_waits_for_later_ones(tmp_path):
    gate, rows = till_gate(tmp_path), spoiled(clean(900), 299, 900, col("store") == clean(900)["store"][299], **CENTS)

    waiting = gate.send(rows[:330], haste=Haste.NONE)

    assert len(waiting.violations) == 200


@pytest.fixture
def in_mid_incident(tmp_path):
    gate = till_gate(tmp_path, "drift: {max_hold: 10m}")
    gate.send(spoiled(spoiled(clean(1500), 200, 1500, weight=col("weight") * 0.55), 1200, 1500, POD_2, **CENTS))
    assert sorted(one.action.value for one in gate.state.incidents) == ["mark", "quarantine"]
    return gate


def test_what_an_older_gate_reads_has_no_trace_and_no_mark(in_mid_incident):
    assert json.loads(in_mid_incident.stored()["progress"])["state"]["incidents"] == []


def test_after_an_older_gate_has_moved_on_a_trace_is_dropped_and_marks_stay(in_mid_incident):
    records = in_mid_incident.stored()
    moved_on = json.dumps(json.loads(records["progress"]) | {"next_offset": 1700}).encode()

    state = from_records(records | {"progress": moved_on}).state

    assert [one.action.value for one in state.incidents] == ["mark"]
    assert state.tracing == in_mid_incident.state.tracing


def test_the_record_is_deleted_once_the_contract_traces_nothing(in_mid_incident):
    state = in_mid_incident.state

    written = dict(changes(Checkpoint(1500, state), Checkpoint(1600, in_mid_incident.judge.first_state())))

    assert written["tracing"] is None


def test_format_1_of_the_record_opens_and_is_written_again_byte_for_byte(in_mid_incident):
    stored = (
        b'{"format":1,"next_offset":1500,"levels":{"price":{"model_digest":"ab","level":0.25,"segments":{"cd":1.5}}},'
        b'"incidents":[{"id":"0a1b2c3d","cause":{"reason":"drift","field":"price"},"action":"quarantine",'
        b'"since_offset":1203,"finding":{"kind":"traced_zeros","reason":"drift","field":"price","figures":{"count":9}},'
        b'"rule_digest":"ef.ab","last_position":1499,"since_ms":7,"trace":{"field":"price","effect":{"damage":"zero"},'
        b'"subset":{"source":"header","name":"x-host","digest":"12","value":"pod-2"},"onset_offset":1201,'
        b'"fitted_to":9,"members":60,"positions":[1203,1499]}}]}'
    )

    checkpoint = from_records(in_mid_incident.stored() | {"tracing": stored})

    [incident] = checkpoint.state.incidents
    assert (incident.trace.subset.label, incident.detail) == (
        "x-host=pod-2",
        "price is 0 in 9 values, far more than usual",
    )
    assert dict(changes(None, checkpoint))["tracing"] == stored


@pytest.mark.parametrize("damage", [b"{", b'{"format":2}', b'{"format":1,"past":[{"field":"price"}]}'])
def test_a_damaged_record_is_refused_and_not_ignored(in_mid_incident, damage):
    with pytest.raises(EnvironmentFailure, match="tracing"):
        from_records(in_mid_incident.stored() | {"tracing": damage})


def test_a_batch_is_freed_without_the_collector_which_a_gate_seldom_runs(tmp_path):
    rows = spoiled(clean(1500), 337, 781, pl.col("host") == "pod-2", price=pl.col("price") * 100)
    gate = till_gate(tmp_path)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert gate.send(rows, step=500).quarantined
        gc.collect()
        in_cycles = Counter(type(one).__name__ for one in gc.garbage if type(one).__module__.startswith("gatekeeper"))
    finally:
        gc.set_debug(0)
        gc.garbage.clear()

    assert in_cycles == {}
