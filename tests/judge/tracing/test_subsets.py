"""A fault in one producer or segment is held alone, from its first record to its last, and is named."""

import polars as pl
import pytest

from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.verdicts import Ending
from gatekeeper.limits import MAX_MOVED_SEGMENTS
from tests.judge.tracing.tills import ROW, changed_rows, clean, episodes, learned_once, spoiled, till_gate

col = pl.col
POD_2 = col("host") == "pod-2"
CENTS = {"price": (col("price") * 100).round(2)}


def test_learning_finds_the_segment_and_clean_records_all_pass(tmp_path):
    outcome = till_gate(tmp_path).send(clean())

    assert learned_once().profile.models["price"].segment == "currency"
    assert (outcome.quarantined, outcome.changes) == ([], [])


@pytest.mark.parametrize(
    "fault",
    [
        CENTS,
        {"price": col("price") / 100},
        {"price": (col("price") * 12).round(2)},
        {"price": -col("price")},
        {"price": pl.lit(0)},
        {"price": pl.lit(None)},
    ],
    ids=["×100", "÷100", "×12", "sign", "zero", "null"],
)
@pytest.mark.parametrize(
    ("where", "label"), [(True, None), (POD_2, "host=pod-2"), (col("currency") == "PLN", "currency=PLN")], ids=str
)
def test_exactly_the_faulty_records_are_held_in_one_episode(tmp_path, fault, where, label):
    rows = spoiled(clean(1200), 337, 781, where, **fault)

    outcome = till_gate(tmp_path).send(rows)

    assert outcome.quarantined == changed_rows(rows)
    assert episodes(outcome) == [("price", label, "quarantine")]
    opened, closed = outcome.changes
    assert (opened.offset, closed.ending) == (outcome.quarantined[0], Ending.RECOVERED)


def test_the_finding_says_who_sent_what(tmp_path):
    outcome = till_gate(tmp_path).send(spoiled(clean(900), 337, 900, POD_2, **CENTS))

    first = outcome.quarantined[0]
    assert outcome.details(first)[0].endswith(
        f"only from host=pod-2 (since offset {first}); likely cause: price looks like its usual values ×100"
    )


def test_a_store_with_a_hundredth_of_the_traffic_has_one_incident_for_as_long_as_its_fault(tmp_path):
    rows, gate = spoiled(clean(), 1000, 6000, col("store") == "store-0", **CENTS), till_gate(tmp_path)

    outcome = gate.send(rows)

    assert 40 < len(changed_rows(rows)) < 70
    assert outcome.quarantined == changed_rows(rows)
    assert episodes(outcome) == [("price", "store=store-0", "quarantine")]
    assert list(gate.stopping()) == ["price"]


def test_an_open_incident_hides_no_other_on_its_field(tmp_path):
    rows = spoiled(clean(3000), 210, 3000, POD_2, price=pl.lit(0))
    rows = spoiled(rows, 1450, 2500, (col("store") == "store-0") & ~POD_2, **CENTS)

    outcome = till_gate(tmp_path).send(rows)

    assert outcome.quarantined == changed_rows(rows)
    assert [label for _, label, _ in episodes(outcome)] == ["host=pod-2", "store=store-0"]


@pytest.mark.parametrize("pods", [["pod-1", "pod-3"], ["pod-0", "pod-1", "pod-4"]])
def test_each_pod_of_a_rollout_is_named(tmp_path, pods):
    rows = spoiled(clean(1200), 337, 900, col("host").is_in(pods), **CENTS)

    outcome = till_gate(tmp_path).send(rows)

    assert outcome.quarantined == changed_rows(rows)
    assert sorted(label for _, label, _ in episodes(outcome)) == [f"host={pod}" for pod in pods]


def test_a_new_producer_is_faulty_from_its_first_record(tmp_path):
    rows = spoiled(clean(1200), 337, 1200, POD_2, host=pl.lit("pod-2b"), **CENTS)

    outcome = till_gate(tmp_path, host="drift: none").send(rows)

    assert outcome.quarantined == changed_rows(rows)
    assert episodes(outcome) == [("price", "host=pod-2b", "quarantine")]


def test_a_new_currency_is_no_fault_and_is_guarded_once_it_is_known(tmp_path):
    yen = spoiled(clean(3000), 300, 3000, (ROW % 20 == 0), currency=pl.lit("JPY"), price=col("weight") * 30)
    rows = spoiled(yen.with_columns(col("price").fill_null(12000)), 2000, 3000, ROW % 20 == 0, **CENTS)

    assert till_gate(tmp_path).send(rows).quarantined == list(range(2000, 3000, 20))


def test_a_fault_that_returns_is_a_new_episode(tmp_path):
    rows = spoiled(spoiled(clean(1500), 210, 480, POD_2, **CENTS), 700, 1000, POD_2, **CENTS)

    outcome = till_gate(tmp_path).send(rows)

    assert outcome.quarantined == changed_rows(rows)
    assert episodes(outcome) == [("price", "host=pod-2", "quarantine")] * 2


def test_the_incident_of_a_producer_that_was_stopped_ends(tmp_path):
    rows, gate = spoiled(clean(2500), 210, 600, POD_2, **CENTS), till_gate(tmp_path, host="drift: none")

    gate.send(rows.filter((ROW < 600) | ~POD_2))

    assert gate.state.incidents == ()


def test_scattered_faulty_records_with_nothing_to_mark_them_are_held_by_their_values(tmp_path):
    rows = spoiled(clean(1200), 337, 900, ROW.hash(1) % 4 == 0, **CENTS)

    outcome = till_gate(tmp_path).send(rows)

    assert outcome.quarantined == changed_rows(rows)
    assert episodes(outcome) == [("price", None, "quarantine")]


@pytest.mark.parametrize("count", [1, 2])
def test_an_outlier_or_two_open_no_incident(tmp_path, count):
    assert till_gate(tmp_path).send(spoiled(clean(900), 337, 337 + count, **CENTS)).changes == []


def test_a_subset_that_breaks_a_stated_rule_is_held_whole_without_a_profile(tmp_path):
    gate = till_gate(tmp_path, "drift: none", weight="max: 1000")
    rows = spoiled(clean(1200), 337, 900, POD_2, weight=col("weight") * 3)

    outcome = gate.send(rows)

    lucky = [row for row in outcome.quarantined if outcome.violations[row][0].reason is Reason.FAIL_SHARE]
    assert episodes(outcome) == [("weight", "host=pod-2", "quarantine")]
    assert len(lucky) > 20
    assert set(rows[lucky]["host"]) == {"pod-2"}
    assert len(set(changed_rows(rows)) - set(outcome.quarantined)) <= 3


def test_a_sensitive_producer_is_traced_but_never_shown(tmp_path):
    gate, rows = till_gate(tmp_path, host="sensitive: true"), spoiled(clean(900), 337, 900, POD_2, **CENTS)

    outcome = gate.send(rows)

    assert outcome.quarantined == changed_rows(rows)
    assert episodes(outcome) == [("price", "one value of host", "quarantine")]
    assert "pod-2" not in repr((outcome, gate.stored()))


def test_state_stays_bounded_however_many_segments_come(tmp_path):
    gate = till_gate(tmp_path, currency="drift: none")

    gate.send(clean().with_columns(currency=(ROW // 10).cast(pl.String)))

    assert len(gate.state.tracing.levels["price"].segments) == MAX_MOVED_SEGMENTS
    assert len(gate.stored()["tracing"]) < 8000
