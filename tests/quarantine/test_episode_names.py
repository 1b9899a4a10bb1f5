"""From stored episodes and quarantined records to whole episodes and their names, with no broker."""

from dataclasses import replace

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.judge.state import Cause
from gatekeeper.judge.verdicts import Ending
from gatekeeper.quarantine.actions.accepted_records import AcceptedRecords
from gatekeeper.quarantine.actions.action import selection_flags
from gatekeeper.quarantine.episode_names import NEAR_MS, EpisodeFinder, checked_name, joined, named
from gatekeeper.state.episodes import Episode, EpisodeEnd, GroupState
from gatekeeper.state.ledger import Ledger
from tests.support.finding_header import encode_header
from tests.support.judging import write_contract
from tests.support.scenes import START_MS, entry

DRIFT = Cause(Reason.DRIFT, "fare")
POD_1, POD_2 = (Subset(SubsetSource.HEADER, "x-host", f"d{n}", f"pod-{n}") for n in (1, 2))
CLOSED = EpisodeEnd(Ending.RECOVERED)


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    text = "topic: t\nwindow: {size: 10}\nfields: {fare: {type: long}}"
    return load_contract(write_contract(tmp_path_factory.mktemp("contract"), text))


def part(partition, first, stop, subset=None, action=Action.QUARANTINE, incident="0a0b0c0d", after_ms=0):
    """A record comes each second, in every partition."""
    first_ms, last_ms = (START_MS + after_ms + 1000 * offset for offset in (first, stop - 1))
    known = {"first_record_ms": first_ms, "last_record_ms": last_ms, "opened_ms": first_ms}
    return Episode(partition, incident, first, stop, DRIFT, action, 0, end=CLOSED, subset=subset, **known)


def finding(since, subset=None, incident="0a0b0c0d", action=Action.QUARANTINE):
    found = text_only(Reason.DRIFT, "fare has moved", "fare", incident=incident)
    return replace(found, since_offset=since, subset=subset, action=action)


def held(offset, *findings, partition=0, by_the_release=False):
    texts = {"detail": findings[0].detail} if by_the_release else {"finding": encode_header(findings).decode()}
    time_ms = START_MS + 1000 * offset
    return entry(offset, time_ms, Reason.DRIFT, partition, field="fare", incident=findings[0].incident, **texts)


def found_in(contract, entries, stored=()):
    finder = EpisodeFinder(contract, Ledger())
    finder.add(entries)
    return finder.episodes(GroupState({}, {(0, "0a0b0c0d"): stored}))


def places(wholes):
    return [[(each.partition, each.first_offset) for each in whole.parts] for whole in wholes]


def test_a_name_is_the_same_in_every_release_and_whether_or_not_the_value_is_shown():
    assert part(3, 1200, 1300).name == "0a0b0c0d.5d1ccd"
    assert part(3, 1200, 9000, POD_2).name == part(3, 1200, 1300, POD_2.hidden()).name == "0a0b0c0d.36c98b"


def test_any_partitions_name_selects_the_whole_episode():
    parts = [part(0, 10, 50), part(1, 20, 60), part(2, 60, 70, after_ms=NEAR_MS - 2000)]

    wholes = joined([*parts, part(3, 70, 80, after_ms=2 * NEAR_MS)])

    assert places(wholes) == [[(0, 10), (1, 20), (2, 60)], [(3, 70)]]
    assert [named(each.name, wholes) for each in parts] == [wholes[:1]] * 3
    assert named("0a0b0c0d", wholes) == wholes


def test_a_whole_keeps_its_name_when_a_partition_that_lags_turns_out_to_have_had_the_fault_first():
    first, lagging = part(1, 20, 60), replace(part(0, 10, 50), opened_ms=START_MS + 10**6)

    assert [each.name for each in joined([lagging, first])] == [first.name]


def test_a_fault_that_returns_is_a_new_episode_unless_it_never_left_another_partition():
    twice = [part(0, 10, 20), part(0, 30, 40)]

    assert places(joined([*twice, part(1, 12, 22), part(1, 31, 41)])) == [[(0, 10), (1, 12)], [(0, 30), (1, 31)]]
    assert places(joined([*twice, part(1, 12, 41)])) == [[(0, 10), (1, 12), (0, 30)]]


@pytest.mark.parametrize(("action", "start"), [(Action.MARK, 20), (Action.MARK, 19), (Action.WARN, 20)])
def test_what_follows_a_hold_goes_with_it_and_does_not_join_it_to_a_later_hold(action, start):
    parts = [part(0, 10, 20), part(0, start, 9000, action=action), part(1, 5000, 5100)]

    assert places(joined(parts)) == [[(0, 10), (0, start)], [(1, 5000)]]


@pytest.mark.parametrize(("ending", "episodes"), [(Ending.RULE_CHANGED, 1), (Ending.ACCEPTED, 2)])
def test_a_hold_that_opens_where_another_closes_is_a_new_episode_only_if_the_first_was_over(ending, episodes):
    assert len(joined([replace(part(0, 10, 20), end=EpisodeEnd(ending)), part(0, 20, 30)])) == episodes


def test_episodes_that_interleave_in_a_partition_each_have_their_own_records(contract):
    entries = [held(at, finding(11, POD_2) if at % 2 else finding(10, POD_1)) for at in range(10, 20)]

    one, two = found_in(contract, entries)

    assert (one.name, two.name) == (part(0, 10, 19, POD_1).name, part(0, 11, 20, POD_2).name)
    assert [each.source_offset for each in entries if two.selection().matches(each)] == [11, 13, 15, 17, 19]
    assert (one.waiting, one.subset, one.is_open) == (5, POD_1, False)
    assert selection_flags(two.selection()) == ["--incident", two.name]


def test_an_episode_holds_a_record_that_goes_by_another_id_and_a_warning_holds_none(contract):
    record = held(12, finding(10), finding(5, incident="11111111"), finding(0, None, "22222222", Action.WARN))

    wholes = found_in(contract, [record])

    assert {each.incident: each.holds(record) for each in wholes} == {"0a0b0c0d": True, "11111111": True}


def test_an_accept_leaves_a_record_that_another_subsets_episode_holds_too(contract):
    one, two = finding(10, POD_1), finding(11, POD_2)
    entries = [held(10, one), held(11, two), held(12, one, two), held(13, one)]
    first, second = (each.parts for each in found_in(contract, entries))

    def released(own, accepted):
        return [each.source_offset for each in filter(AcceptedRecords.of(own, accepted).selects, entries)]

    assert released(first, first) == [10, 13]
    assert 12 in released(second, first + second)


def test_the_first_releases_records_give_the_names_that_stored_episodes_would(contract):
    incident = DRIFT.incident_id(contract.name)
    entries = [held(at, finding(at // 10 * 10, incident=incident), by_the_release=True) for at in (10, 11, 50)]

    wholes = found_in(contract, entries)

    assert [each.name for each in wholes] == [part(0, at, at + 1, incident=incident).name for at in (10, 50)]
    assert [[whole.holds(each) for each in entries] for whole in wholes] == [[True, True, False], [False, False, True]]
    assert wholes[0].cause == DRIFT


def test_records_that_name_no_start_go_by_the_stored_offsets_or_else_by_their_gaps(contract):
    entries = [held(at, finding(None)) for at in (10, 15, 100, 130)]

    wholes = found_in(contract, entries, [part(0, 90, 140)])

    assert places(wholes) == [[(0, 10)], [(0, 90)]]
    assert [each.waiting for each in wholes] == [sum(map(each.holds, entries)) for each in wholes] == [2, 2]


def test_a_mistyped_name_is_refused_with_the_names_that_there_are():
    wholes = joined([part(0, 10, 20)])

    with pytest.raises(UnusableInput, match=r"there is no episode 0a0b0c0d\.000000") as refusal:
        named("0a0b0c0d.000000", wholes)
    with pytest.raises(UnusableInput, match="nor any other of the incident 0a0b0c0e"):
        named("0a0b0c0e.000000", wholes)

    assert wholes[0].name in refusal.value.hint


@pytest.mark.parametrize("text", ["0a0b0c0d.", "0a0b0c0d.12", "0a0b0c0d.12345g", ".123456", "0a0b0c0d.123456\n"])
def test_what_cannot_be_a_name_is_refused_at_once(text):
    with pytest.raises(UnusableInput, match="is not an incident's id"):
        checked_name(text)
