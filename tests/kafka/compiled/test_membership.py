"""A member of the group gets each record once through rebalances, pauses and seeks, and can always be closed."""

import gc
import threading
import time
import uuid
import weakref
from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from confluent_kafka import TopicPartition

from gatekeeper.errors import Outage
from gatekeeper.kafka.deadlines import Abandoned, WatchedConnection
from tests.support.topics import Raw, send
from tests.support.transports import TRANSPORTS, OnTransport, in_background, on_both, source_of

PARTITIONS, RECORDS = range(4), 2000
QUICK = {"heartbeat.interval.ms": "100"}
PROTOCOLS = {
    "cooperative": QUICK,
    "eager": {**QUICK, "partition.assignment.strategy": "range"},
    "consumer": {"group.protocol": "consumer"},
}


def row(partition, offset):
    """As Records gives it."""
    key, headers = None if offset % 3 else b"k" * (offset % 2), [("n", None), ("h", b"%d" % offset)][: offset % 3]
    return offset, offset + 1, key, b"%d/%d" % (partition, offset), headers


@pytest.fixture(scope="module")
def filled(compiled, kafka):
    topic = f"filled-{uuid.uuid4().hex[:12]}"
    kafka.create_topic(topic, len(PARTITIONS), {"retention.ms": -1})
    rows = ((partition, row(partition, offset)) for partition in PARTITIONS for offset in range(RECORDS))
    send(kafka.bootstrap, topic, (Raw(value, key, own, n, stamp_ms) for n, (_, stamp_ms, key, value, own) in rows))
    return topic


class Member:
    """Takes few records at a time, so that many more have always been fetched when something changes."""

    def __init__(self, connection, topic, group):
        self.next_offsets, self.read, self.seeks = {}, Counter(), 0
        self.source = source_of(connection, topic, group, self._rebalanced)
        self._chance = Random(0)

    def step(self):
        chance, owned = self._chance, self.next_offsets
        paused = {each for each in self.source.flowing if owned[each] == RECORDS or chance.random() < 0.02}
        # A seek can lose a race with a rebalance. As in a gate, the next step makes it again.
        with suppress(Outage):
            self.source.flow({each: offset for each, offset in owned.items() if each not in paused})
        for partition in paused:
            owned[partition] = chance.choice([owned[partition] % RECORDS, chance.randrange(RECORDS)])
            self.seeks += 1
        for fetch in self.source.poll(0.005, 20):
            assert fetch.partition in self.source.flowing
            first = owned[fetch.partition]
            owned[fetch.partition] += len(fetch.records)
            assert [*fetch.records.rows()] == [row(fetch.partition, n) for n in range(first, owned[fetch.partition])]
            assert fetch.end_offset is None or fetch.end_offset == owned[fetch.partition] == RECORDS
            self.read[fetch.partition] += len(fetch.records)
        time.sleep(0.002)

    def has_read_its_share(self, members):
        owned = self.next_offsets
        return len(owned) * members == len(PARTITIONS) and all(self.read[each] >= 100 for each in owned)

    def _rebalanced(self, partitions, assigned):
        self.read.clear()
        for partition in partitions:
            if assigned:
                self.next_offsets[partition] = self._chance.randrange(RECORDS)
            else:
                del self.next_offsets[partition]


def share_out(*members):
    deadline = time.monotonic() + 90
    while not all(each.has_read_its_share(len(members)) and each.seeks >= 3 for each in members):
        assert time.monotonic() < deadline, [(each.next_offsets, each.read) for each in members]
        for each in members:
            each.step()
    return sorted(partition for each in members for partition in each.next_offsets)


def poll_until(source, next_offsets, wanted):
    """The first fetch that is wanted."""
    for _ in range(3000):
        if found := [*filter(wanted, source.poll(0.02, 10))]:
            return found[0]
        source.flow(next_offsets if source.joined else {})
    raise TimeoutError


def reading(connection, topic):
    """A member that leaves most of what it has fetched in its queue."""
    source = source_of(connection, topic, uuid.uuid4().hex)
    poll_until(source, dict.fromkeys(PARTITIONS, 0), lambda fetch: fetch.records)
    return source


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_record_is_skipped_repeated_or_of_a_lost_partition_as_members_come_and_go(kafka, filled, protocol):
    def shares(transport):
        connection, group = OnTransport(transport, kafka.bootstrap, PROTOCOLS[protocol]), uuid.uuid4().hex
        first, second = Member(connection, filled, group), Member(connection, filled, group)
        found = [share_out(first), share_out(first, second)]
        second.source.close()
        found.append(share_out(first))
        first.source.close()
        return found

    assert on_both(shares) == [[*PARTITIONS]] * 3


def test_a_member_closes_with_records_in_its_queue_and_then_refuses_to_poll(kafka, filled):
    def closing(transport):
        source = reading(OnTransport(transport, kafka.bootstrap), filled)
        source.close()
        source.close()
        with pytest.raises(RuntimeError) as refused:
            source.poll(0, 1)
        return str(refused.value)

    assert on_both(closing) == "Consumer closed"


def test_a_member_that_is_given_up_while_it_polls_is_closed_by_another_thread(kafka, filled):
    def successor_gets_records(transport):
        plain, group, polling = OnTransport(transport, kafka.bootstrap, QUICK), uuid.uuid4().hex, threading.Event()
        # Its session outlasts the wait for its successor, so only leaving frees its partitions.
        watched = WatchedConnection(OnTransport(transport, kafka.bootstrap, {**QUICK, "session.timeout.ms": "200000"}))
        source = source_of(watched, filled, group)

        def poll_on():
            poll_until(source, {0: RECORDS}, lambda fetch: fetch.end_offset)
            polling.set()
            with pytest.raises(Abandoned):
                poll_until(source, {0: RECORDS}, lambda _: False)

        ended = in_background(poll_on)
        assert polling.wait(60)
        watched.abandon()
        ended()
        successor = Member(plain, filled, group)
        owned = share_out(successor)
        successor.source.close()
        for thread in threading.enumerate():
            if thread.name == "closing":
                thread.join()
        return owned

    assert on_both(successor_gets_records) == [*PARTITIONS]


def test_a_member_closes_after_its_rebalance_callback_has_raised(kafka, filled):
    def refuse(_, assigned):
        if assigned:
            raise LookupError("no room")

    def closing(transport):
        source = source_of(OnTransport(transport, kafka.bootstrap), filled, uuid.uuid4().hex, refuse)
        with pytest.raises(LookupError) as raised:
            poll_until(source, {}, lambda _: False)
        source.close()
        return str(raised.value)

    assert on_both(closing) == "no room"


def test_a_member_whose_offset_has_left_the_log_is_told_and_rejoins_with_a_new_consumer(kafka, filled):
    def rejoining(transport):
        changes = []
        connection = OnTransport(transport, kafka.bootstrap)
        source = source_of(connection, filled, uuid.uuid4().hex, lambda _, assigned: changes.append(assigned))
        lost = poll_until(source, {0: 10 * RECORDS, 1: 0}, lambda fetch: fetch.out_of_range)
        source.flow({})
        again = poll_until(source, {0: 7}, lambda fetch: fetch.records)
        source.close()
        return lost.partition, next(again.records.rows()), changes

    assert on_both(rejoining) == (0, row(0, 7), [True, False, True, False])


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_a_member_that_is_never_closed_can_be_collected(kafka, filled, in_a_cycle):
    def collected(transport):
        connection = OnTransport(transport, kafka.bootstrap)
        if in_a_cycle:
            # Its callbacks lead back to the source.
            return weakref.ref(reading(connection, filled)._consumer)
        consumer = connection.consumer({}, {"group.id": "never-joined"})
        places = [TopicPartition(filled, each, 0) for each in PARTITIONS]
        consumer.expect(places)
        consumer.assign(places)
        assert consumer.consume_runs(60, 1)
        return weakref.ref(consumer)

    for transport in TRANSPORTS:
        gone = in_background(collected, transport)()
        in_background(gc.collect)()
        assert gone() is None
