"""Accepting several episodes of one field: the commands that are stored, and which episodes count as accepted."""

from dataclasses import replace

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.state import Cause
from gatekeeper.judge.verdicts import Ending
from gatekeeper.state.accepted import accepted_episodes
from gatekeeper.state.decisions import Decision, DecisionKind, decision_outputs, read_decisions
from gatekeeper.state.episodes import Episode, EpisodeEnd, GroupState
from gatekeeper.state.topic import StateTopic
from tests.released import archive
from tests.support.compacted import Compacted

PRICE = "43627df0"
BOTH_OPEN = {(2, 900), (2, 950)}
NO_STATE = GroupState()


@pytest.fixture(scope="module")
def contract():
    return load_contract(archive.GOLDEN / "files" / archive.CONTRACT)


def accept(name, told=None, *others, **more):
    """Of partition 2. `told` is the offset in its command, and `others` are those of further episodes."""
    offsets, starts = {} if told is None else {2: told}, tuple(each for each in (*others, told) if (each or -1) >= 0)
    known = {"incidents": (PRICE,), "offsets": offsets, "episodes": {2: starts} if starts else {}, "field": "price"}
    return Decision(name, DecisionKind.ACCEPT, "ada", "2027-01-31T08:00:00+00:00", **known | more)


def commands_after(contract, *steps):
    """Each step is a decision, and the episodes that are open when it is made."""
    log = Compacted()
    for decision, still_open in steps:
        log.write(decision_outputs(log, contract, "g", decision, still_open))
    return [(each.kind, each.offset, each.id) for each in StateTopic(log, "state", "g").commands()]


def starts_accepted(*decisions, state=NO_STATE):
    return sorted(place.first_offset for place in accepted_episodes(state, decisions))


def test_a_second_open_episode_gets_a_command_of_another_kind_and_a_closed_one_gets_none(contract):
    log, decision = Compacted(), accept("a", 900, 400, 950)

    log.write(decision_outputs(log, contract, "g", decision, BOTH_OPEN))

    signed = b'"by":"ada","at":"2027-01-31T08:00:00+00:00"'
    rest = signed + b',"subject":"price","id":"a","until_ms":null,"undo":false,"note":""}'
    assert log.log == [
        ("g/order/accept/2/price", b'{"format":1,"kind":"accept","partition":2,"offset":900,' + rest),
        ("g/order/accept_also/2/price/950", b'{"format":1,"kind":"accept_also","partition":2,"offset":950,' + rest),
        (
            "g/decision/a",
            b'{"format":1,"kind":"accept",' + signed + b',"note":"","contract":"","incidents":["43627df0"],'
            b'"offsets":{"2":900},"forced":false,"field":"price","until_ms":null,"undo":false,'
            b'"episodes":{"2":[400,950,900]}}',
        ),
    ]
    assert read_decisions(log, contract, "g") == [decision]


def test_an_accept_that_no_gate_has_applied_outlives_that_of_another_episode(contract):
    steps = (accept("a", 900), BOTH_OPEN), (accept("b", 950), BOTH_OPEN)

    assert commands_after(contract, *steps) == [("accept", 950, "b"), ("accept_also", 900, "a")]
    assert commands_after(contract, *steps, (accept("c", 990), {(2, 990)})) == [("accept", 990, "c")]


def test_an_undo_takes_back_the_commands_that_no_gate_has_applied(contract):
    steps = (accept("a", 900, 950), BOTH_OPEN), (accept("u", -1, undo=True), BOTH_OPEN)

    assert commands_after(contract, *steps) == [("accept", -1, "u")]


def test_an_episode_is_accepted_whether_it_was_open_or_closed_until_that_is_undone():
    first, second, closed, undo = accept("a", 100), accept("b", 900), accept("c", None, 400), accept("u", -1, undo=True)

    assert starts_accepted(first, second, closed) == [100, 400, 900]
    assert starts_accepted(first, second, replace(second, id="again"), closed, undo) == [100, 400]


def test_an_accept_for_a_time_covers_the_episode_that_had_opened_when_the_gate_heard():
    marking = Episode(2, PRICE, 700, 800, Cause(Reason.DRIFT, "price"), Action.MARK, 0)
    own = replace(marking, end=EpisodeEnd(Ending.ACCEPTED, "ada", "a", 5000))
    earlier = replace(marking, first_offset=10, end=EpisodeEnd(Ending.RECOVERED))

    assert starts_accepted(accept("a", -1, until_ms=5000), state=GroupState({}, {(2, PRICE): [earlier, own]})) == [700]
