"""An episode's stored form, and how a reader brings stored episodes up to the checkpoint."""

import json
from dataclasses import replace

import pytest

from gatekeeper.contract.model import Topics
from gatekeeper.findings.guesses import GuessKind, Rescaled
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.state import Cause
from gatekeeper.judge.verdicts import Ending
from gatekeeper.limits import MIN_STATE_RECORD_BYTES
from gatekeeper.state.episodes import Episode, EpisodeEnd, GroupState, encode_episode, stored_episodes
from tests.released import archive
from tests.support.compacted import Compacted

FOUND = WindowKind.FAIL_SHARE.finding(
    "fare", failing=40, total=50, limit=0.5, guess=GuessKind.OTHER_UNIT.guess(Rescaled(100.0), unit="paise")
)
ACCEPTED = Episode(
    partition=3,
    incident="0a1b2c3d",
    first_offset=200,
    next_offset=300,
    cause=Cause(Reason.FAIL_SHARE, "fare"),
    action=Action.QUARANTINE,
    position=299,
    records=98,
    last_offset=298,
    first_record_ms=1000,
    last_record_ms=2000,
    opened_ms=3000,
    updated_ms=4000,
    first_finding=FOUND,
    last_finding=WindowKind.FAIL_SHARE.finding("fare", failing=50, total=50, limit=0.5),
    end=EpisodeEnd(Ending.ACCEPTED, "ada@laptop", "c0ffee", 5000),
    is_complete=False,
)
JUST_OPENED = Episode(3, "ffffffff", 7, 7, Cause(Reason.MISSING_FIELD, "fare", "12"), Action.WARN, 6)
GOLDEN = {
    "episodes/0a1b2c3d/200": (
        b'{"format":1,"incident":"0a1b2c3d","first_offset":200,"next_offset":300,'
        b'"cause":{"reason":"fail_share","field":"fare"},"action":"quarantine","position":299,"records":98,'
        b'"last_offset":298,"first_record_ms":1000,"last_record_ms":2000,"opened_ms":3000,"updated_ms":4000,'
        b'"first_finding":{"kind":"fail_share","reason":"fail_share","field":"fare",'
        b'"guess":{"kind":"other_unit","conversion":{"factor":100.0},"figures":{"unit":"paise"}},'
        b'"figures":{"failing":40,"limit":0.5,"total":50}},'
        b'"last_finding":{"kind":"fail_share","reason":"fail_share","field":"fare",'
        b'"figures":{"failing":50,"limit":0.5,"total":50}},'
        b'"end":{"how":"accepted","by":"ada@laptop","command_id":"c0ffee","until_ms":5000},"is_complete":false}'
    ),
    "episodes/ffffffff/7": (
        b'{"format":1,"incident":"ffffffff","first_offset":7,"next_offset":7,'
        b'"cause":{"reason":"missing_field","field":"fare","writer":"12"},"action":"warn","position":6}'
    ),
}
"""Format 1, byte for byte. Never edit these: add to them."""


class TwelvePartitions(Compacted):
    def partition_count(self, topic):
        return archive.PARTITIONS


def read_back(**changes):
    value = json.dumps(json.loads(GOLDEN[ACCEPTED.key]) | changes).encode()
    return list(stored_episodes(3, {ACCEPTED.key: value}))


def loaded(*episodes):
    """The state that the release left, with these episodes beside it."""
    added = {f"{archive.GROUP}/{each.partition}/{each.key}": encode_episode(each) for each in episodes}
    topics = Topics(archive.SOURCE, archive.VALIDATED, archive.QUARANTINE, archive.STATE)
    return GroupState.load(TwelvePartitions(archive.live_state() | added), topics, archive.GROUP)


@pytest.fixture(scope="module")
def still_open():
    """An episode that is up to date with one of the release's open incidents, and that partition's checkpoint."""
    partition, checkpoint = next(each for each in loaded().checkpoints.items() if each[1].state.incidents)
    episode = Episode.of(partition, checkpoint.state.incidents[0])
    return replace(episode, next_offset=checkpoint.next_offset, records=9, last_finding=FOUND), checkpoint


def test_episodes_are_written_and_read_as_the_golden_bytes():
    assert {each.key: encode_episode(each) for each in (ACCEPTED, JUST_OPENED)} == GOLDEN
    assert list(stored_episodes(3, GOLDEN | {"progress": b"{}"})) == [ACCEPTED, JUST_OPENED]


def test_an_episode_that_marks_a_subset_has_these_bytes():
    subset = Subset(SubsetSource.HEADER, "x-host", "00ff00ff00ff00ff", "pod-2")
    episode = Episode(3, "ffffffff", 7, 9, Cause(Reason.DRIFT, "fare"), Action.MARK, 8, subset=subset)
    golden = (
        b'{"format":1,"incident":"ffffffff","first_offset":7,"next_offset":9,'
        b'"cause":{"reason":"drift","field":"fare"},"action":"mark","position":8,'
        b'"subset":{"source":"header","name":"x-host","digest":"00ff00ff00ff00ff","value":"pod-2"}}'
    )

    assert encode_episode(episode) == golden
    assert list(stored_episodes(3, {episode.key: golden})) == [episode]


def test_what_a_later_release_adds_spoils_only_itself():
    assert read_back(weather={"x": 1}) == [ACCEPTED]
    assert read_back(end={"how": "timed_out"}) == [replace(ACCEPTED, end=EpisodeEnd(Ending.UNKNOWN))]
    assert read_back(first_finding={"kind": "new", "reason": "new"}) == [replace(ACCEPTED, first_finding=None)]


@pytest.mark.parametrize(
    "changes", [{"format": 2}, {"records": "many"}, {"first_offset": 201}, {"updated_ms": -(10**30)}]
)
def test_an_episode_that_cannot_be_read_is_skipped(changes):
    assert read_back(**changes) == []


def test_an_episode_fits_the_smallest_state_topic_whatever_its_findings_quote():
    long = text_only(Reason.DRIFT, "字" * 2000, "字" * 1000)
    value = encode_episode(replace(ACCEPTED, first_finding=long, last_finding=long))

    assert len(value) < MIN_STATE_RECORD_BYTES
    assert [each.records for each in stored_episodes(3, {ACCEPTED.key: value})] == [98]


def test_every_incident_that_the_release_left_open_gets_an_episode_that_says_it_is_incomplete():
    state = loaded()
    expected = [
        (partition, each.id, range(each.since_offset, checkpoint.next_offset))
        for partition, checkpoint in state.checkpoints.items()
        for each in checkpoint.state.incidents
    ]
    episodes = [each for own in state.episodes.values() for each in own]

    assert len(expected) > 5
    assert {(each.partition, each.incident, each.offsets) for each in episodes} == set(expected)
    assert {(each.end, each.is_complete) for each in episodes} == {(None, False)}


def test_an_episode_that_is_up_to_date_is_found_by_any_of_its_offsets_and_no_other(still_open):
    episode, _ = still_open
    state = loaded(episode)
    edges = episode.first_offset - 1, episode.first_offset, episode.next_offset - 1, episode.next_offset

    found = [state.episodes_within(episode.partition, episode.incident, range(at, at + 1)) for at in edges]

    assert found == [[], [episode], [episode], []]


def test_one_that_a_released_gate_went_on_with_reaches_the_checkpoint_and_drops_its_old_finding(still_open):
    episode, checkpoint = still_open
    stale = replace(episode, next_offset=episode.first_offset + 9, position=episode.position - 30)

    last = range(checkpoint.next_offset - 1, checkpoint.next_offset)

    found = loaded(stale).episodes_within(episode.partition, episode.incident, last)

    assert found == [replace(episode, last_finding=None, is_complete=False)]


def test_one_that_a_released_gate_closed_ends_in_an_unknown_way_and_claims_no_later_record(still_open):
    current, _ = still_open
    earlier = replace(current, first_offset=10, next_offset=20)

    state = loaded(earlier, current)

    assert state.episodes_within(current.partition, current.incident, range(19, current.first_offset)) == [
        replace(earlier, end=EpisodeEnd(Ending.UNKNOWN), is_complete=False)
    ]
    assert state.episodes_within(current.partition, current.incident, range(20, 21)) == []
