"""A partition's state as stored records: what comes back, and what it costs to write."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.contract.profile import Baseline
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.judge.state import Baselines, Cause, DriftMemory, Scope
from gatekeeper.state.checkpoint import Checkpoint, changes, from_records
from gatekeeper.state.claim_pages import PAGE_POSITIONS
from tests.support.judging import Bench, write_contract
from tests.support.stream import READING, readings

RULES = "fields: {id: {type: long, unique: {within: %d}}, level: {type: double, max: 100}}\nwindow: {size: 10}"

FORMAT_1 = {
    "progress": (
        b'{"format":1,"next_offset":42,"state":{"seen":40,"incidents":[{"id":"4772c9bb","cause":{"reason":"fail_share",'
        b'"field":"level","writer":null},"action":"quarantine","since_offset":31,"detail":"d","rule_digest":"r",'
        b'"last_position":39,"scope":{"key_digest":"k","writer":"7"},"passes":1,"likely_cause":null,"advisory":false,'
        b'"checks":[]}],"clock_floor_ms":5},"traffic":{"since_ms":1,"last_record_ms":9,"period_ms":1000,'
        b'"counts":{"3":4}},"halt":{"offset":42,"violation":["out_of_range","halt","too high","level",null,null]},'
        b'"streak":3,"contract_digest":"c","tail_offset":32,"tail_duplicates":[33]}'
    ),
    "baselines": b'{"format":1,"baselines":{"drift":{"learned":{"level":{"edge":1.5}}},"excused":{"a":"b"}}}',
    "claims/name/0": bytes.fromhex(
        "01 0200000000000000 0300000000000000 0500000000000000 010102 ffffffffffffffff 0700000000000000 01 02 00ff"
    ),
}


class Store:
    """A compacted topic in memory."""

    def __init__(self, bench):
        self.bench, self.records, self.checkpoint = bench, {}, None

    def judge(self, rows):
        """Returns the bytes written."""
        self.bench.run(READING, rows)
        new = Checkpoint(self.bench.state.seen, self.bench.state).with_state(self.bench.state)
        written = dict(changes(self.checkpoint, new))
        self.records = {key: value for key, value in (self.records | written).items() if value is not None}
        self.checkpoint = new
        return sum(len(key) + len(value or b"") for key, value in written.items())


def test_state_stored_in_format_1_opens_whole():
    checkpoint = from_records(FORMAT_1)

    (incident,) = checkpoint.state.incidents
    assert (checkpoint.next_offset, checkpoint.state.seen, checkpoint.state.clock_floor_ms) == (42, 40, 5)
    assert (incident.cause, incident.scope, incident.passes) == (Cause("fail_share", "level"), Scope("k", "7"), 1)
    assert (checkpoint.halt.offset, checkpoint.halt.violation.field, checkpoint.state.streak) == (42, "level", 3)
    assert (checkpoint.tail_offset, checkpoint.tail_duplicates, checkpoint.traffic.counts) == (32, (33,), {3: 4})
    assert checkpoint.state.baselines == Baselines(DriftMemory(learned={"level": Baseline(edge=1.5)}), {"a": "b"})
    assert checkpoint.state.claims["name"].rows() == [(-1, 2, 3, 5), (7, 3, 5, -251)]


def test_stored_keys_still_match_the_keys_of_new_records(tmp_path):
    bench = Bench(write_contract(tmp_path, RULES % 100))

    bench.run(READING, readings([1], first_id=12345))

    assert {name: [claim.key for claim in claims.rows()] for name, claims in bench.state.claims.items()} == {
        "2d744d21379ea706": [-918565076881156735]
    }


@pytest.mark.parametrize(
    "damage",
    [{"progress": b"{"}, {"progress": b'{"format":1}'}, {"claims/name/0": b"\x01\x04"}, {"claims/name/0": b"\x02"}],
)
def test_state_that_cannot_be_read_is_refused_and_not_ignored(damage):
    with pytest.raises(EnvironmentFailure, match="state topic"):
        from_records(FORMAT_1 | damage)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 400), st.sampled_from([1, 1, 500])), min_size=1, max_size=150),
        min_size=1,
        max_size=6,
    )
)
def test_what_is_written_batch_by_batch_adds_up_to_the_state(batches):
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Bench(write_contract(Path(folder), RULES % 100)))
    for batch in batches:
        store.judge([{"id": key, "level": float(level)} for key, level in batch])

    restored, expected = from_records(store.records), store.checkpoint

    state = restored.state.with_findings({one.key: one.finding for one in expected.state.incidents})
    assert replace(state, claims={}) == replace(expected.state, claims={}, tail=None)
    assert replace(restored, state=None) == replace(expected, state=None)
    for name, claims in expected.state.claims.items():
        found = restored.state.claims[name].rows() if name in restored.state.claims else []
        # A page is dropped whole, so a few keys from beyond the horizon come back with it, and are never matched.
        assert found[len(found) - len(claims) :] == claims.rows()
        assert len(found) - len(claims) < PAGE_POSITIONS


def test_the_cost_of_a_batch_does_not_grow_with_the_horizon_and_the_store_is_bounded(tmp_path):
    costs, sizes = {}, {}
    for horizon in (640, 64_000):
        store = Store(Bench(write_contract(tmp_path, RULES % horizon)))
        store.judge(readings([1] * 6400))
        costs[horizon] = store.judge(readings([1] * 640, first_id=6400))
        sizes[horizon] = len(store.records)

    assert costs[64_000] <= costs[640] < 640 * 16
    assert sizes == {640: 1 + 5, 64_000: 1 + 55}
