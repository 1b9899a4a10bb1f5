"""The ledger as a value: what it is told, it answers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.contract.model import Topics
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.state.ledger import Ledger, LedgerEntry, Outcome, ledger_output

TOPICS = Topics("rides", "rides.validated", "rides.quarantine", "rides.state")


class StoredRecords:
    """A state topic of one partition, as far as a ledger reads it."""

    def __init__(self, outputs):
        self.messages = [Stored(output) for output in outputs]

    def partition_count(self, topic):
        return 1

    def ends(self, topic, partitions, stable):
        return {0: len(self.messages)}

    def read(self, topic, spans):
        yield self.messages


class Stored:
    def __init__(self, output):
        self.key, self.value = (lambda: output.key), (lambda: output.value)


def entry(outcome, run="r"):
    return LedgerEntry(outcome, "someone@somewhere", "2026-01-31T08:00:00+00:00", "why", run=run)


def loaded(*outputs):
    return Ledger.load(StoredRecords(outputs), TOPICS)


@given(st.dictionaries(st.tuples(st.integers(0, 2), st.integers(0, 40)), st.sampled_from(Outcome)), st.integers(1, 9))
def test_every_place_has_the_outcome_that_it_was_given_and_no_other_place_has_one(outcomes, page_size):
    places = list(outcomes)
    pages = [
        ledger_output(TOPICS, entry(outcome), start, own)
        for start in range(0, len(places), page_size)
        for outcome in Outcome
        if (own := [place for place in places[start : start + page_size] if outcomes[place] is outcome])
    ]

    ledger = loaded(*pages)

    found = {(p, o): one.outcome for p in range(4) for o in range(-1, 43) if (one := ledger.entry(p, o))}
    assert found == outcomes
    assert sum(one.count for one in ledger.entries) == len(outcomes)
    assert len({page.key for page in pages}) == len(pages)


def test_a_release_outranks_an_earlier_dismissal():
    ledger = loaded(
        ledger_output(TOPICS, entry(Outcome.DISMISSED, "first"), 0, [(0, offset) for offset in range(5)]),
        ledger_output(TOPICS, entry(Outcome.FIXED, "second"), 0, [(0, 2)]),
    )

    assert [ledger.entry(0, offset).outcome for offset in (1, 2, 3)] == ["dismissed", "fixed", "dismissed"]


def test_consecutive_offsets_take_the_room_of_one():
    assert len(ledger_output(TOPICS, entry(Outcome.REDRIVEN), 0, [(0, n) for n in range(100_000)]).value) < 300


def test_another_validated_topic_has_a_ledger_of_its_own():
    other = Topics("rides", "rides.strict", "rides.strict.quarantine", "rides.state")

    assert loaded(ledger_output(other, entry(Outcome.REDRIVEN), 0, [(0, 1)])).entries == []


@pytest.mark.parametrize("value", [b"junk", b'{"format":1}', b'{"format":99}'])
def test_a_page_that_cannot_be_read_stops_the_command(value):
    page = ledger_output(TOPICS, entry(Outcome.REDRIVEN), 0, [(0, 1)])._replace(value=value)

    with pytest.raises(EnvironmentFailure):
        loaded(page)
