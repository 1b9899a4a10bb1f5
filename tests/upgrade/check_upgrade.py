"""An upgrade, a rolling upgrade and a rollback give the verdicts of a gate that was left alone."""

from collections import Counter

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.entries import read_entries
from gatekeeper.quarantine.inspect.history import read_history
from gatekeeper.state.episodes import GroupState
from tests.released.archive import CONTRACT
from tests.servers.registry import FaultyRegistry
from tests.support.topics import Raw, read_all, send
from tests.upgrade.stage import NEW, OLD, Cast, Stage
from tests.upgrade.story import ACCEPTED, FAULTY_FIELDS, FIXED, HALTED, LEARNED, NULLS, RELEARNED, REPEATED, STUCK, acts

ACTS = acts()
ONLY_OLD, ONLY_NEW, BOTH = Cast((OLD,), OLD), Cast((NEW,), NEW), (OLD, NEW)
CASTS = {
    "upgrade": [ONLY_OLD] * 3 + [ONLY_NEW] * 4,
    "rollback": [ONLY_NEW] * 3 + [ONLY_OLD] * 4,
    # Each version has every partition to itself once, so all move both ways. Each also obeys the other's orders.
    "rolling": [
        ONLY_OLD,
        Cast(BOTH, NEW),
        Cast((NEW,), OLD),
        Cast(BOTH, OLD),
        Cast((OLD,), NEW),
        Cast(BOTH, NEW),
        Cast(BOTH, OLD),
    ],
}
ENDINGS = {
    "upgrade": {("recovered", False), ("accepted", True)},
    "rollback": {("unknown", False), ("accepted", True)},
    "rolling": {("accepted", False)},
}
"""Some ways in which episodes must have ended, each with whether today's gates judged the whole of one."""


@pytest.fixture(scope="module")
def undisturbed(kafka, tmp_path_factory):
    with FaultyRegistry() as registry:
        return Stage(kafka, registry, "undisturbed", tmp_path_factory.mktemp("undisturbed")).play([ONLY_OLD] * 7)


def differing(outcome, expected):
    """How many records of each partition got another verdict."""
    return Counter(place[0] for place, found in outcome.verdicts.items() if found != expected.verdicts[place])


def open_after(outcome, act):
    """The partitions on which one incident holds both the act's last record and the next."""
    edges = {
        each: [outcome.verdicts[each, act.judged_to[each] + step][0] for step in (-1, 0)] for each in FAULTY_FIELDS
    }
    return {each for each, (last, following) in edges.items() if last and last[2] and last == following}


def check_episodes(kafka, contract, endings):
    """The stored episodes tell the truth about the quarantine's records, whichever release judged those."""
    group = contract.topics.source
    with LogReader(Connection({"bootstrap.servers": kafka.bootstrap}, {}), group) as reader:
        state = GroupState.load(reader, contract.topics, group)
        entries = [entry for chunk in read_entries(reader, contract.topics) for entry in chunk]
    held = Counter()
    for entry in entries:
        for found in (each for each in entry.findings(contract).findings if each.incident):
            place = range(entry.source_offset, entry.source_offset + 1)
            episode = next(iter(state.episodes_within(entry.source_partition, found.incident, place)), None)
            assert episode or "gatekeeper.finding" not in entry.headers, "today's gate stores every episode"
            if episode:
                assert found.since_offset in (None, episode.first_offset)
                held[episode.partition, episode.key] += 1
    episodes = [each for own in state.episodes.values() for each in own if each.action.stops]
    for each in episodes:
        assert each.records <= held[each.partition, each.key]
        assert each.records == held[each.partition, each.key] or not each.is_complete
    assert {(each.end.how, each.is_complete) for each in episodes if each.end} >= endings
    assert all(each.end.by for each in episodes if each.end and each.end.how == "accepted")


def check_history(kafka, contract, outcome):
    """It has each command of the story, whichever release was given it, and accounts for every released record."""
    group = contract.topics.source
    with LogReader(Connection({"bootstrap.servers": kafka.bootstrap}, {}), group) as reader:
        found = read_history(reader, contract, group)
    given = Counter(command[0] for act in ACTS for command in act.commands)
    assert Counter(each.kind for each in found if not each.outcomes) == {
        kind: given[kind] for kind in ("accept", "resume")
    }
    assert sum(sum(each.outcomes.values()) for each in found) == len(outcome.releases)
    assert {(each.verified, each.via) for each in found} == {(False, ""), (False, "command line")}


def test_the_story_has_every_kind_of_state_at_work(undisturbed):
    causes = {(place[0], *why[:2]) for place, (why,) in undisturbed.verdicts.items() if why}

    assert causes >= {
        *((each, "drift", FAULTY_FIELDS[each]) for each in (LEARNED, FIXED, ACCEPTED, RELEARNED)),
        (STUCK, "stuck", "signal"),
        (NULLS, "null_share", "battery"),
        (REPEATED, "duplicate", "id"),
        (HALTED, "not_allowed", "mode"),
    }
    passing = [undisturbed.verdicts[ACCEPTED, act.judged_to[ACCEPTED] - 1] == [None] for act in ACTS]
    assert passing == [False, False, True, True, False, True, True]
    assert {place[0] for place in undisturbed.releases} == {ACCEPTED, RELEARNED, STUCK}


@pytest.mark.parametrize("name", CASTS)
def test_the_verdicts_are_those_of_a_run_with_no_upgrade(name, undisturbed, kafka, registry, topic, tmp_path):
    casts = CASTS[name]

    outcome = Stage(kafka, registry, topic, tmp_path).play(casts)

    sent = sum(len(act.records) for act in ACTS)
    assert Counter(map(len, outcome.verdicts.values())) == {1: sent}
    assert differing(outcome, undisturbed) == {}
    assert sorted(outcome.releases) == sorted(set(undisturbed.releases))
    check_episodes(kafka, load_contract(tmp_path / CONTRACT), ENDINGS[name])
    old, new = (
        {(one["id"], one["status"], one["records"]) for one in outcome.summaries[each]["incidents"]} for each in BOTH
    )
    assert old == new != set()
    check_history(kafka, load_contract(tmp_path / CONTRACT), outcome)
    # Today's audit finds each copy once, in order and byte for byte. So does the release's, except that it takes
    # gatekeeper.finding for a header that the producer never sent. docs/deployment.md warns of that.
    assert (outcome.audits[NEW]["clean"], outcome.audits[NEW]["records"]) == (True, sent)
    counted = {
        name: outcome.audits[OLD][name] for name in ("records", "lost", "doubled", "reordered", "stray", "changed")
    }
    assert counted == dict.fromkeys(counted, 0) | {"records": sent, "changed": outcome.with_finding}
    assert all(each["detail"].endswith("differs in: headers") for each in outcome.audits[OLD]["findings"])
    assert [{each for each, count in judged.items() if count} for judged in outcome.judged] == [
        set(cast.gates) for cast in casts
    ]
    hand_overs = [
        act for act, cast, following in zip(ACTS, casts, casts[1:], strict=False) if cast.gates != following.gates
    ]
    assert hand_overs
    assert all(open_after(outcome, act) >= {LEARNED, FIXED, STUCK, NULLS} for act in hand_overs)


def test_an_upgrade_that_loses_baselines_and_keys_is_caught(undisturbed, kafka, registry, topic, tmp_path):
    def forget():
        state = f"{topic}.gatekeeper-state"
        places = {(message.key(), message.partition()) for message in read_all(kafka.bootstrap, state)}
        lost = [Raw(None, key, (), at) for key, at in places if key.endswith(b"/baselines") or b"/claims/" in key]
        send(kafka.bootstrap, state, lost)

    outcome = Stage(kafka, registry, topic, tmp_path).play(CASTS["upgrade"][:4], forget)

    assert differing(outcome, undisturbed).keys() >= {ACCEPTED, RELEARNED, REPEATED}
