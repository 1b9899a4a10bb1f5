"""A contender that does other work than the gate fails the benchmark."""

import re

import pytest

from benchmarks.loop.outputs import Place, WrongRecords, compare

LABELS = ["0100", "001"]
FINISHED = {0: 4, 1: 3}
BAD = [(0, 1), (1, 2)]
GOOD = [(0, 0), (0, 2), (0, 3), (1, 0), (1, 1)]


@pytest.mark.parametrize(
    ("stops", "quarantined", "validated"), [("bad", BAD, GOOD), ("none", [], BAD + GOOD), ("all", BAD + GOOD, [])]
)
def test_the_right_records_pass(stops: str, quarantined: list[Place], validated: list[Place]) -> None:
    compare(quarantined, LABELS, FINISHED, stops, stopped=True)
    compare(validated, LABELS, FINISHED, stops, stopped=False)


@pytest.mark.parametrize(
    ("found", "stopped", "problem"),
    [
        ([(0, 1)], True, "the quarantine topic has records 1 missing, first at (1, 2)"),
        ([(0, 1), (1, 1)], True, "1 that do not belong, first at (1, 1); 1 missing, first at (1, 2)"),
        ([*BAD, (0, 1)], True, "1 repeated, first at (0, 1)"),
        (GOOD + BAD, False, "the validated topic has records 2 that do not belong, first at (0, 1)"),
        ([], False, "5 missing"),
    ],
)
def test_any_difference_fails(found: list[Place], stopped: bool, problem: str) -> None:
    with pytest.raises(WrongRecords, match=re.escape(problem)):
        compare(found, LABELS, FINISHED, "bad", stopped)


def test_one_that_was_ended_early_answers_for_what_it_committed() -> None:
    compare([(0, 1)], LABELS, {0: 2}, "bad", stopped=True)

    with pytest.raises(WrongRecords, match="1 missing"):
        compare([(1, 2)], LABELS, {0: 2}, "bad", stopped=True)
