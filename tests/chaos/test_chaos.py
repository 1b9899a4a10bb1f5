"""A short storm, and proof that the checker can fail."""

import pytest
from confluent_kafka import Message

from tests.chaos.checker import check
from tests.chaos.storm import Storm


def test_one_round_of_every_fault_changes_no_verdict(kafka, registry, topic, tmp_path):
    outcome = Storm(kafka, registry, topic, tmp_path, seed=7).run(records=40_000, faults=10)

    assert outcome.findings.records == 40_000
    assert outcome.findings.clean, outcome.findings
    assert (outcome.verdicts_that_differ, outcome.unexpected_exits) == (0, [])
    assert {"fail_share", "duplicate", "missing_field"} <= {why[0] for why in outcome.findings.verdicts.values() if why}


def message(offset, value=b"v", partition=0):
    return Message("t", partition, offset, b"k", value, [("gatekeeper.source", b"t/0/%d" % offset)], timestamp=(1, 5))


@pytest.mark.parametrize(
    ("validated", "expected"),
    [
        ([message(0), message(1)], (0, 0, 0, 0)),
        ([message(0)], (1, 0, 0, 0)),
        ([message(0), message(1), message(0)], (0, 1, 0, 0)),
        ([message(1), message(0)], (0, 0, 1, 0)),
        ([message(0), message(1, b"w")], (0, 0, 0, 1)),
        ([message(0), message(1, partition=1)], (0, 0, 0, 1)),
    ],
)
def test_the_checker_counts_each_kind_of_damage(validated, expected):
    found = check([message(0), message(1)], validated, [])

    assert (found.lost, found.duplicated, found.reordered, found.changed) == expected
