"""Proof that each of the storm's checks can fail."""

import pytest
from confluent_kafka import Message

from tests.chaos.checker import Findings, Source, check, differing
from tests.chaos.faults import MIX, plan
from tests.chaos.outcome import Outcome, Recovery
from tests.chaos.traffic import Progress


def message(offset, value=b"v", partition=0, key=b"k", **added):
    headers = [(f"gatekeeper.{name}", text) for name, text in {"source": b"t/0/%d" % offset, **added}.items()]
    return Message("t", partition, offset, key, value, headers, timestamp=(1, 5))


def released(offset, origin=None, key=b"new", value=b"v"):
    return message(offset, value, key=key, redriven=b"q/0/%d" % (offset if origin is None else origin))


@pytest.mark.parametrize(
    ("validated", "damage"),
    [
        ([message(0), message(1)], {}),
        ([message(0)], {"lost": 1}),
        ([message(0), message(1), message(0)], {"duplicated": 1}),
        ([message(1), message(0)], {"reordered": 1}),
        ([message(0), message(1, b"w")], {"changed": 1}),
        ([message(0), message(1, partition=1)], {"changed": 1}),
    ],
)
def test_the_checker_counts_each_kind_of_damage(validated, damage):
    assert check(Source([message(0), message(1)]), validated, []).damage == damage


@pytest.mark.parametrize(
    ("validated", "damage"),
    [
        ([released(0)], {}),
        ([], {"forgotten": 1}),
        ([released(0), released(0)], {"released_twice": 1}),
        ([released(0), released(1, key=b"k")], {"released_wrongly": 1}),
        ([released(0, origin=7)], {"released_wrongly": 1}),
        ([released(0, value=b"w")], {"changed": 1}),
        ([released(0), message(1)], {"duplicated": 1}),
    ],
)
def test_the_checker_counts_each_misdeed_of_a_redrive(validated, damage):
    source = Source([message(0, key=b"new"), message(1)], releasable_key=b"new")
    quarantined = [message(0, key=b"new", timestamp=b"5"), message(1, timestamp=b"5")]

    assert check(source, validated, quarantined, redriven=True).damage == damage


def of_incident(value, incident=b"abc", truth=b"good", **added):
    """The first five bytes of a value are its schema's id."""
    record = message(0, b"12345" + value, incident=incident, timestamp=b"5", **added)
    record.set_headers([("truth", truth), *record.headers()])
    return record


@pytest.mark.parametrize(
    ("incident", "value", "fixed", "damage"),
    [
        (b"abc", b"good", b"load", {}),
        (b"abc", b"worse", b"load", {"repaired_wrongly": 1}),
        (b"abc", b"bad", b"", {"repaired_wrongly": 1}),
        (b"abc", b"good", b"", {"changed": 1}),
        (b"other", b"bad", b"", {"released_wrongly": 1}),
    ],
)
def test_the_checker_counts_each_misdeed_of_a_repair(incident, value, fixed, damage):
    held, release = of_incident(b"bad", incident), of_incident(value, redriven=b"q/0/0", fixed=fixed)

    assert check(Source([held]), [release], [held], redriven=True, repaired="abc").damage == damage


def test_a_storm_in_which_nothing_was_traced_or_repaired_says_so():
    held = message(0, timestamp=b"5", detail=b"load is out of place, only from x-host=pod-1")

    outcome = Outcome(live=check(Source([held]), [], [held]))

    assert outcome.untried() == ["no record was held as one station's", "no record was repaired"]


def test_a_verdict_differs_if_it_has_another_cause_or_is_missing_from_either_run():
    one = Findings(verdicts={(0, 0): None, (0, 1): ("drift", "temp", "a"), (0, 2): None})
    other = Findings(verdicts={(0, 0): None, (0, 1): ("drift", "temp", "b"), (0, 3): None})

    assert (differing(one, one), differing(one, other)) == (0, 3)


def test_output_has_not_recovered_while_any_partition_has_a_gap():
    progress = Progress()
    for place in [(0, 0), (0, 1), (1, 1)]:
        progress.saw(*place)
    assert progress.short_of({0: 2, 1: 2, 2: 1}) == {1: 0, 2: 0}

    progress.saw(1, 0)
    assert progress.short_of({0: 2, 1: 2}) == {}


def test_a_slow_recovery_fails_a_storm_that_lost_nothing():
    outcome = Outcome([Recovery("kill-leader", 29.0, 0), Recovery("kill-gate", 31.0, 0)], live=Findings(records=1))

    assert outcome.problems(recover_within_s=30) == ["output took 31.0 s after kill-gate"]


def test_a_plan_has_every_kind_of_fault_before_any_comes_twice():
    assert set(plan(seed=1, count=len(MIX))) == set(MIX)
    assert {fault: plan(seed=2, count=100).count(fault) for fault in MIX} == MIX
