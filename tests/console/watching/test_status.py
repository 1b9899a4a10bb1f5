"""The rule that tells a gate's status from looks at its source and its group, with no broker."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from gatekeeper.console.watching.backlog import STALE_MS, SourceLook, UnreadBacklog, UnreadSample
from gatekeeper.console.watching.status import GateCondition, GateSigns, status_of
from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.judge.state import State
from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka.extents import TopicExtent
from gatekeeper.kafka.groups import Membership
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.episodes import GroupState
from tests.support.judging import write_contract

RUNNING, BEHIND, HALTED, NOT_RUNNING, UNKNOWN = GateCondition
NOON_MS = 1_767_268_800_000
GATE, NOBODY = Membership(1, True, {"t": frozenset({0})}), Membership()
STATE = GroupState({0: Checkpoint(0, State())})
HALT = GroupState({0: Checkpoint(5, State(), halt=Halt(5, text_only(Reason.RULE, "")))})


@pytest.fixture(scope="module")
def status(tmp_path_factory):
    """Takes a (position, end) for each second, and adds the wait that it goes by. A record may wait for 1 + 2 + 5 s."""
    text = "topic: t\nwindow: {max_wait: 1s, max_doubt: 2s}\nfields: {x: {type: long}}"
    contract = load_contract(write_contract(tmp_path_factory.mktemp("contract"), text))

    def of(*seconds, members=GATE, state=STATE, sample=None, later_ms=0, start=0, **signs):
        look = None
        for second, (position, end) in enumerate(seconds):
            committed = {} if position is None else {0: position}
            now = SourceLook(NOON_MS + 1000 * second, TopicExtent({0: range(start, end)}, "id"), members, committed)
            look = now.after(look, state or GroupState())
        found = GateSigns(look.as_of_ms, look, state=state, samples={0: sample} if sample else {}, **signs)
        waited_ms = state and UnreadBacklog.of(look, state, found.samples).waited_ms
        return SimpleNamespace(**vars(status_of(contract, "g", found, look.as_of_ms + later_ms)), waited_ms=waited_ms)

    return of


def figures(status):
    return status.condition, status.unread, status.waited_ms


def test_a_record_may_wait_as_long_as_the_contract_allows_and_no_longer(status):
    assert figures(status((5, 5), *[(5, 9)] * 9)) == (RUNNING, 4, 8000)
    assert figures(late := status((1, 1), (5, 5), *[(5, 9)] * 10)) == (BEHIND, 4, 9000)
    assert late.why == (
        "Up to 4 records lie unread in t, the oldest for 9s. Nothing is moving: the gate may have died, or be waiting"
        " for the registry or a topic. Its log says which."
    )


def test_a_gate_that_always_has_a_little_to_read_is_running_and_one_that_loses_ground_is_behind(status):
    assert figures(status((0, 0), *[(100 * n, 100 * n + 150) for n in range(99)])) == (RUNNING, 150, 1000)
    slow = status(*[(50 * n, 100 * n) for n in range(21)])
    assert (figures(slow), slow.why.endswith("The gate is moving on.")) == ((BEHIND, 1000, 9000), True)


def test_the_wait_of_the_oldest_record_is_known_however_long_the_gate_is_dead(status):
    assert figures(status(*[(0, n) for n in range(500)], members=NOBODY)) == (NOT_RUNNING, 499, 498_000)


def test_records_from_before_the_first_look_are_of_unknown_age_until_one_is_read(status):
    assert status((5, 9)).condition is UNKNOWN
    assert "for at least 9s" in status(*[(5, 9)] * 10).why
    assert figures(status((5, 9), sample=UnreadSample(range(5, 9), 4, 5, NOON_MS - 500))) == (RUNNING, 4, 500)
    assert figures(status((5, 9), sample=UnreadSample(range(5, 9), 4, 5, NOON_MS - 60_000))) == (BEHIND, 4, 60_000)


@pytest.mark.parametrize("stamp_ms", [-1, NOON_MS + 86_400_000])
def test_a_timestamp_that_cannot_be_true_vouches_for_nothing(status, stamp_ms):
    assert status((5, 9), sample=UnreadSample(range(5, 9), 4, 5, stamp_ms)).condition is UNKNOWN


def test_a_backdated_record_that_was_seen_to_arrive_is_not_late(status):
    assert figures(status((5, 5), (5, 9), sample=UnreadSample(range(5, 9), 4, 5, 0))) == (RUNNING, 4, 0)


def test_markers_and_aborted_records_are_no_lag(status):
    only_markers = UnreadSample(range(5, 9))

    assert figures(status(*[(5, 9)] * 60, sample=only_markers)) == (RUNNING, 0, 0)
    assert figures(status(*[(5, 9)] * 60, (5, 10), sample=only_markers)) == (RUNNING, 1, 0)


def test_records_that_the_source_has_lost_are_not_unread(status):
    assert status((5, 90), start=80, members=NOBODY).unread == 10


def test_a_group_that_was_moved_back_has_records_of_unknown_age(status):
    assert figures(status((9, 9), (2, 9))) == (UNKNOWN, 7, 0)


def test_without_offsets_the_checkpoint_counts_unless_it_is_of_a_topic_that_was_deleted(status):
    def unread(topic_id):
        return status(
            (None, 9), members=NOBODY, state=GroupState({0: Checkpoint(7, State(), topic_id=topic_id)})
        ).unread

    assert (unread("id"), unread(None), unread("former")) == (2, 2, 9)


def test_a_halt_shows_until_the_group_has_passed_it_but_does_not_hide_a_dead_gate(status):
    assert (status((5, 9), state=HALT).condition, status((9, 9), state=HALT).condition) == (HALTED, RUNNING)
    dead = status((5, 9), state=HALT, members=NOBODY)
    assert (dead.condition, "partition 0 is halted" in dead.why) == (NOT_RUNNING, True)


@pytest.mark.parametrize(
    ("changes", "condition", "words"),
    [
        ({"members": NOBODY}, NOT_RUNNING, "No gate of the group g is reading."),
        ({"members": replace(GATE, owned={"other": frozenset({0})})}, NOT_RUNNING, "No gate"),
        ({"members": Membership(2, False)}, UNKNOWN, "partition 0 is without a gate just now"),
        ({"members": NOBODY, "state": GroupState()}, UNKNOWN, "Is --group right?"),
        ({"state": GroupState()}, UNKNOWN, "has members, but none has stored"),
        ({"state": None}, UNKNOWN, "still reading"),
        ({"later_ms": STALE_MS + 1000}, UNKNOWN, "The last answer from Kafka is 11s old."),
        ({"failure": "the broker is away"}, UNKNOWN, "The broker is away."),
        ({"members": None}, UNKNOWN, "does not say who is in the group"),
        ({"members": None, "is_up": False}, NOT_RUNNING, "No gate"),
        ({"members": None, "is_up": True}, RUNNING, "nothing in t is overdue"),
        ({}, RUNNING, "Every partition of t is being read, by 1 gate"),
    ],
)
def test_with_nothing_unread_it_is_running_only_where_a_gate_is_known_to_be_there(status, changes, condition, words):
    found = status((9, 9), **changes)

    assert (found.condition, words in found.why) == (condition, True), found.why


def test_a_group_beyond_the_end_is_not_running_but_one_that_has_just_read_further_is(status):
    assert (status((12, 9), (15, 12)).condition, status((12, 9), (12, 9)).condition) == (RUNNING, UNKNOWN)


def test_where_members_cannot_be_seen_progress_vouches_for_a_while(status):
    def condition(idle_s):
        return status((5, 5), *[(9, 9)] * (1 + idle_s), members=None).condition

    assert (condition(10), condition(11)) == (RUNNING, UNKNOWN)
