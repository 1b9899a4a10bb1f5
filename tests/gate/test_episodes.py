"""The gate stores each episode with its records, and removes it when they are gone."""

import pytest

from gatekeeper.findings.guesses import Renamed, Rescaled
from gatekeeper.judge.verdicts import Ending
from gatekeeper.limits import MAX_CLOSED_EPISODES
from gatekeeper.state.episodes import EpisodeEnd, stored_episodes
from gatekeeper.state.topic import ACCEPT, OperatorCommand, StateTopic
from tests.support.judging import record
from tests.support.topics import Raw

RULES = "fields: {level: {type: double, min: 0, max: 100}}\nwindow: {size: 10, max_wait: 10m}"
LEVEL = record(level="double")
DAY_S = 86_400


def good(windows=1):
    return [{"level": 20.0 + 6 * n} for n in range(10)] * windows


def scaled(windows=1):
    return [{"level": 100 * row["level"]} for row in good(windows)]


def judge(guarded, rows, schema=LEVEL, **more):
    guarded.send(rows, schema, **more)
    return guarded.run()


def episode_records(guarded):
    """As they were written, by the end of their key."""
    keyed = ((each.key().decode().partition("/0/")[2], each.value()) for each in guarded.state())
    return [(key, value) for key, value in keyed if key.startswith("episodes/")]


def episodes(guarded):
    live = {key: value for key, value in dict(episode_records(guarded)).items() if value}
    return sorted(stored_episodes(0, live), key=lambda episode: episode.first_offset)


def outline(guarded):
    return [(each.offsets, each.records, each.end and each.end.how, each.is_complete) for each in episodes(guarded)]


def as_if_the_release_had_run(guarded, rows):
    """Judge these records, and leave the episodes as they were: release 711bdd5 writes none."""
    before = dict(episode_records(guarded))
    judge(guarded, rows)
    put_back = [
        Raw(before.get(key), f"{guarded.group}/0/{key}".encode(), partition=0) for key in dict(episode_records(guarded))
    ]
    guarded.append(f"{guarded.topic}.gatekeeper-state", put_back)


def expire_quarantine(in_memory, *, before=None):
    log = in_memory.kafka.logs(f"{in_memory.topic}.quarantine")[0]
    log.start = log.end if before is None else before


def test_an_episode_has_its_offsets_times_counts_findings_and_ending(guarded):
    guarded.create(RULES)
    began_ms = int(guarded.clock.epoch_s() * 1000)
    guarded.send(good() + scaled(), LEVEL, timestamp_ms=began_ms - 2000)

    judge(guarded, scaled() + good(), timestamp_ms=began_ms - 1000)

    (episode,) = episodes(guarded)
    assert outline(guarded) == [(range(10, 30), 20, Ending.RECOVERED, True)]
    assert (episode.last_offset, episode.cause.reason, episode.cause.field) == (29, "fail_share", "level")
    assert (episode.first_record_ms, episode.last_record_ms) == (began_ms - 2000, began_ms - 1000)
    assert began_ms <= episode.opened_ms <= episode.updated_ms <= guarded.clock.epoch_s() * 1000
    assert episode.first_finding.guess.conversion == Rescaled(100)
    assert {dict(each.headers())["gatekeeper.incident"].decode() for each in guarded.quarantined()} == {
        episode.incident
    }


@pytest.mark.parametrize("takes_effect", [False, True], ids=["aborted", "committed but reported as failed"])
def test_a_failed_commit_counts_no_record_twice_and_loses_none(guarded, takes_effect):
    guarded.create(RULES).send(scaled(), LEVEL)
    gate = guarded.start()
    guarded.until(lambda: gate.verdicts == 10)

    guarded.fail_next_commit(takes_effect=takes_effect)
    guarded.send(scaled(), LEVEL)
    guarded.until(lambda: gate.logs("batch_aborted"))
    assert [each.records for each in episodes(guarded)] == [len(guarded.quarantined())] == [10 + 10 * takes_effect]
    guarded.send(good(), LEVEL)

    guarded.until(guarded.validated)
    assert outline(guarded) == [(range(20), 20, Ending.RECOVERED, True)]


def test_clean_batches_and_restarts_write_no_episode(in_memory):
    judge(in_memory.create(RULES), scaled() + good())
    written = [each.offset() for each in in_memory.state() if b"/episodes/" in each.key()]

    judge(in_memory, good(3))

    assert [each.offset() for each in in_memory.state() if b"/episodes/" in each.key()] == written != []


def test_a_restart_in_mid_incident_goes_on_with_the_episode_and_its_finding(in_memory):
    judge(in_memory.create(RULES), scaled())
    (opened,) = episodes(in_memory)

    # Too few fail to give a new finding, and too many to close it.
    judge(in_memory, scaled()[:4] + good()[4:])

    assert outline(in_memory) == [(range(20), 20, None, True)]
    assert episodes(in_memory)[0].opened_ms == opened.opened_ms
    assert b'"conversion":{"factor":100' in dict(in_memory.quarantined()[-1].headers())["gatekeeper.finding"]


def test_a_fault_that_returns_is_a_new_episode_of_the_same_incident(in_memory):
    judge(in_memory.create(RULES), scaled() + good() + scaled(2))

    assert outline(in_memory) == [(range(10), 10, Ending.RECOVERED, True), (range(20, 40), 20, None, True)]
    assert len({each.incident for each in episodes(in_memory)}) == 1


def test_an_episode_of_a_writers_schema_ends_when_that_is_no_longer_sent(in_memory):
    in_memory.create(RULES).send(good(), LEVEL)
    in_memory.send([{"levels": 1.0}] * 10, record(levels="double"))

    judge(in_memory, good())

    (episode,) = episodes(in_memory)
    assert (episode.first_offset, episode.last_offset, episode.end) == (10, 19, EpisodeEnd(Ending.SCHEMA_GONE))
    assert (episode.cause.writer, episode.first_finding.guess.conversion) == ("2", Renamed("levels"))


def test_a_changed_rule_ends_its_episode(in_memory):
    judge(in_memory.create(RULES), scaled())
    in_memory.rewrite(RULES.replace("100", "10000"))

    judge(in_memory, scaled())

    assert outline(in_memory) == [(range(10), 10, Ending.RULE_CHANGED, True)]


@pytest.mark.parametrize("until_ms", [None, 1_900_000_000_000])
def test_an_accepted_episode_says_by_whom_and_for_how_long(in_memory, until_ms):
    in_memory.create("fields: {level: {type: double, drift: {mode: fixed}}}\nwindow: {size: 100}")
    gate = judge(in_memory, good(60) + scaled(10))
    command = OperatorCommand(ACCEPT, 0, 600, "ada", "2027-01-01T00:00:00Z", "level", "c0ffee", until_ms)
    output = StateTopic(gate.cluster.reader, f"{in_memory.topic}.gatekeeper-state", in_memory.group).output_for(command)
    in_memory.append(output.topic, [Raw(output.value, output.key, partition=0)])

    in_memory.run()

    assert [(each.offsets, each.end) for each in episodes(in_memory)] == [
        (range(600, 700), EpisodeEnd(Ending.ACCEPTED, "ada", "c0ffee", until_ms))
    ]


def test_a_shadow_stores_no_episode(in_memory):
    judge(in_memory.create(RULES), good())
    in_memory.send(scaled() + good(), LEVEL)

    shadow = in_memory.run(shadow=True)

    assert shadow.logs("incident_opened")
    assert episode_records(in_memory) == []


def test_an_episode_that_a_released_gate_opened_is_rebuilt_and_says_that_it_is_incomplete(in_memory):
    judge(in_memory.create(RULES), good())
    as_if_the_release_had_run(in_memory, scaled())

    judge(in_memory, scaled() + good())

    assert outline(in_memory) == [(range(10, 30), 10, Ending.RECOVERED, False)]
    assert (episodes(in_memory)[0].opened_ms, episodes(in_memory)[0].first_record_ms) == (None, None)


def test_an_episode_that_a_released_gate_went_on_with_says_that_it_is_incomplete(in_memory):
    judge(in_memory.create(RULES), scaled())
    as_if_the_release_had_run(in_memory, scaled())

    judge(in_memory, scaled())

    assert outline(in_memory) == [(range(30), 20, None, False)]


def test_an_episode_that_a_released_gate_closed_is_closed_even_by_an_idle_gate(in_memory):
    judge(in_memory.create(RULES), scaled())
    as_if_the_release_had_run(in_memory, scaled() + good() + scaled())

    in_memory.run()

    assert outline(in_memory) == [(range(10), 10, Ending.UNKNOWN, False), (range(30, 40), 0, None, False)]


def test_records_that_are_judged_again_after_a_rewind_leave_their_old_episodes(guarded):
    judge(guarded.create(RULES), scaled() + good() + scaled(2) + good() + scaled())
    guarded.rewrite(RULES.replace("100", "10000"))
    guarded.move_group(30)

    guarded.run()

    assert outline(guarded) == [
        (range(10), 10, Ending.RECOVERED, True),
        (range(20, 30), 20, Ending.OFFSETS_RESET, False),
    ]


def test_skipping_ahead_ends_an_open_episode(in_memory):
    judge(in_memory.create(RULES), scaled())
    in_memory.send(scaled(), LEVEL)
    in_memory.move_group(20)

    in_memory.run()

    assert outline(in_memory) == [(range(10), 10, Ending.OFFSETS_RESET, True)]


def test_a_source_that_was_made_anew_keeps_no_episode_of_the_old_one(in_memory):
    judge(in_memory.create(RULES), scaled() + good())
    state = f"{in_memory.topic}.gatekeeper-state"
    progress = next(each for each in in_memory.state() if each.key().endswith(b"/progress"))
    in_memory.append(
        state, [Raw(progress.value().replace(b"the-only-one", b"a-deleted-one"), progress.key(), partition=0)]
    )
    in_memory.move_group(15)

    in_memory.run()

    assert episodes(in_memory) == []


def test_an_idle_gate_removes_each_closed_episode_once_its_records_have_expired_and_no_sooner(in_memory):
    in_memory.create(RULES)
    for rows in (scaled() + good(), scaled() + good(), scaled() + good() + scaled()):
        judge(in_memory, rows)
        in_memory.skip(10 * DAY_S)
    gate = in_memory.start()

    def first_offsets_a_year_later():
        in_memory.skip(365 * DAY_S)
        in_memory.turn(5)
        return [each.first_offset for each in episodes(in_memory)]

    assert first_offsets_a_year_later() == [0, 20, 40, 60]
    expire_quarantine(in_memory, before=in_memory.quarantined()[19].offset())
    assert first_offsets_a_year_later() == [20, 40, 60]
    expire_quarantine(in_memory)
    assert first_offsets_a_year_later() == [60]
    assert gate.verdicts == 0


def test_a_real_broker_tells_when_an_episodes_records_are_gone(on_kafka):
    judge(on_kafka.create(RULES), scaled() + good())
    on_kafka.skip(DAY_S)
    on_kafka.run()
    assert len(episodes(on_kafka)) == 1

    on_kafka.delete_records_before(-1, f"{on_kafka.topic}.quarantine")
    on_kafka.run()

    assert [value for _, value in episode_records(on_kafka)][-1] is None


def test_an_episode_that_only_warned_is_kept_for_thirty_days(in_memory):
    judge(in_memory.create(RULES.replace("100", "100, on_fail: warn")), scaled() + good())

    in_memory.skip(29 * DAY_S)
    in_memory.run()
    assert [(each.action, each.records) for each in episodes(in_memory)] == [("warn", 10)]
    in_memory.skip(2 * DAY_S)
    in_memory.run()
    assert episodes(in_memory) == []


@pytest.mark.slow
def test_an_incident_that_flaps_loses_its_own_oldest_episodes_and_no_others(in_memory):
    in_memory.create(RULES).send([{"levels": 1.0}] * 10, record(levels="double"))
    judge(in_memory, good() + (scaled() + good()) * (MAX_CLOSED_EPISODES - 10))

    judge(in_memory, (scaled() + good()) * 14)

    renamed, *flaps = episodes(in_memory)
    assert renamed.cause.reason == "missing_field"
    assert [each.first_offset for each in flaps] == [20 + 20 * n for n in range(5, MAX_CLOSED_EPISODES + 4)]
