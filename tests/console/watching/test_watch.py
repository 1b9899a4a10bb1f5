"""The console's counts and searches follow the quarantine, and say so when they cannot."""

import pytest
from confluent_kafka import TopicPartition

from gatekeeper.errors import Outage
from gatekeeper.kafka.producing import deliver
from gatekeeper.quarantine.entries import EVERYTHING, Selection
from gatekeeper.quarantine.episode_names import read_episodes
from gatekeeper.quarantine.inspect.summary import summarise
from gatekeeper.quarantine.inspect.summary_output import summary_json
from gatekeeper.state.ledger import LedgerEntry, Outcome, ledger_output
from tests.console.watching.looking import fresh, watching
from tests.support import scenes
from tests.support.stream import LEVEL_RULES, readings
from tests.support.topics import Raw, send, wait_until


def contract_of(folder, source, name="weather"):
    file = folder / f"{name}.yaml"
    file.write_text(scenes.WEATHER.replace("name: weather", f"name: {name}").replace("inspected.weather", source))
    return file


def quarantined(source, *offsets, key=None):
    headers = [[("gatekeeper.source", f"{source}/0/{n}".encode()), ("gatekeeper.reason", b"rule")] for n in offsets]
    return [Raw(b"x", key, each, partition=0) for each in headers]


def counts(watch):
    summary = fresh(watch).summary
    return summary.records, summary.waiting


def settle(watch, run, *offsets):
    entry = LedgerEntry(Outcome.REDRIVEN, "", "", run=run)
    deliver(watch.connection, [ledger_output(watch.contract.topics, entry, 0, [(0, each) for each in offsets])])


def expire(kafka, topic, before):
    for answer in kafka.admin.delete_records([TopicPartition(topic, 0, before)]).values():
        answer.result(30)


def source_offsets(entries):
    return [entry.source_offset for entry in entries]


def test_its_summaries_and_episodes_are_those_of_the_commands(weather):
    with watching(weather.bootstrap, weather.contract) as [watch], watch.reader() as reader:
        snapshot = fresh(watch)

        assert summary_json(snapshot.summary) == summary_json(summarise(reader, watch.contract, watch.group))
        episodes = read_episodes(reader, watch.contract, watch.group, {each.incident for each in snapshot.episodes})
        assert len(episodes) >= 3
        assert [each.parts for each in snapshot.episodes] == [each.parts for each in episodes]
        assert [each.waiting for each in snapshot.episodes] == [each.waiting for each in episodes]
        for whole in snapshot.episodes:
            expected = summarise(reader, watch.contract, watch.group, whole.selection())
            assert summary_json(snapshot.of_episode(whole)) == summary_json(expected)
            assert snapshot.expired(whole) == 0


def test_it_finds_records_a_page_at_a_time_and_exports_them_in_order(weather):
    odd = Selection(keys=frozenset({b"s1"}), first_offset=199, last_offset=210)
    with watching(weather.bootstrap, weather.contract) as [watch]:
        fresh(watch)

        page = watch.search(odd, waiting=False, start=1, limit=3)
        assert (source_offsets(page.entries), page.total) == ([207, 205, 203], 5)
        assert source_offsets(watch.search(odd, waiting=True, start=0, limit=9).entries) == [209, 207, 205]
        assert watch.search(odd, waiting=False, start=10**30, limit=9).entries == []
        assert watch.record(0, 170).message.value() == b'{"temp": 3}'
        assert watch.record(0, 1) is watch.record(10**30, 10**30) is None
        exported = [entry for chunk in watch.entries(EVERYTHING, waiting=True) for entry in chunk]
        assert source_offsets(exported) == sorted({*source_offsets(exported)})
        assert len(exported) == fresh(watch).summary.waiting


def test_it_follows_records_decisions_expiry_and_a_topic_that_is_made_anew(kafka, topic, tmp_path):
    with watching(kafka.bootstrap, contract_of(tmp_path, topic)) as [watch]:
        topics = watch.contract.topics
        assert (fresh(watch).summary, fresh(watch).failure) == (None, f"the topic {topic}.quarantine does not exist")
        with pytest.raises(Outage, match="does not exist"):
            watch.record(0, 0)

        kafka.create_topic(topics.quarantine)
        kafka.create_topic(topics.state)
        assert counts(watch) == (0, 0)
        send(kafka.bootstrap, topics.quarantine, quarantined(topic, 0, 1, 2, key=b"first"))
        wait_until(lambda: watch.snapshot().summary.records == 3, what="a reading that nobody asked for")
        send(kafka.bootstrap, topics.quarantine, [Raw(b"stray"), *quarantined(topic, 1, 3, key=b"again")])
        assert counts(watch) == counts(watch) == (5, 5)
        assert watch.record(0, 1).key == b"first"

        settle(watch, "a", 0, 1)
        assert counts(watch) == (5, 2)
        assert (fresh(watch).summary.others[0].tally.example_at[2], len(fresh(watch).summary.notes)) == (2, 1)
        expire(kafka, topics.quarantine, 4)
        assert (counts(watch), fresh(watch).summary.notes, watch.record(0, 1).key) == ((2, 1), [], b"again")

        kafka.admin.delete_topics([topics.quarantine])[topics.quarantine].result(30)
        wait_until(lambda: topics.quarantine not in kafka.admin.list_topics(timeout=5).topics)
        kafka.create_topic(topics.quarantine)
        send(kafka.bootstrap, topics.quarantine, quarantined(topic, *range(10, 20)))
        wait_until(lambda: counts(watch) == (10, 10), what="the new topic's records")
        assert source_offsets(watch.search(EVERYTHING, waiting=True, start=8, limit=9).entries) == [11, 10]


def test_contracts_that_share_their_topics_see_only_their_own_records(kafka, topic, tmp_path):
    shared = f"quarantine: {topic}.all, state: {topic}.state"
    files = [contract_of(tmp_path, f"{{source: {topic}.{name}, {shared}}}", name) for name in "ab"]
    kafka.create_topic(f"{topic}.all")
    kafka.create_topic(f"{topic}.state")
    send(kafka.bootstrap, f"{topic}.all", [*quarantined(f"{topic}.a", 0, 1), *quarantined(f"{topic}.b", 0, 1, 2)])

    with watching(kafka.bootstrap, *files) as [a, b]:
        settle(b, "b", 0)

        assert (counts(a), counts(b)) == ((2, 2), (3, 2))
        assert fresh(a).summary.notes == [
            f"Left out: 3 of the records in {topic}.all, which no gate of {topic}.a wrote."
        ]
        assert a.record(0, 2) is None


def test_an_episode_outlasts_its_records_and_counts_those_that_were_never_settled(stream):
    stream.create(LEVEL_RULES + "window: {size: 20}")
    stream.send(readings([50] * 20 + [500] * 40 + [50] * 40))
    stream.run()

    with watching(stream.kafka.bootstrap, stream.contract, group=stream.group) as [watch]:

        def episode():
            snapshot = fresh(watch)
            [whole] = snapshot.episodes
            return whole.waiting, snapshot.expired(whole), snapshot.of_episode(whole).records, snapshot.spans_of(whole)

        assert episode() == (40, 0, 40, {0: range(40)})
        settle(watch, "a", *range(25, 35))
        expire(stream.kafka, watch.contract.topics.quarantine, 10)
        assert episode() == (25, 5, 30, {0: range(10, 40)})
        expire(stream.kafka, watch.contract.topics.quarantine, -1)
        assert episode() == (0, 30, 0, {})
        assert fresh(watch).summary.records == 0
