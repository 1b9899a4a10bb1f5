"""Following a state topic and taking turns, on a log in memory."""

import threading
import time
from contextlib import contextmanager
from io import StringIO

import pytest
from confluent_kafka import Message

from gatekeeper.console.watching.lanes import ChoreLane
from gatekeeper.console.watching.state_following import StateFollower
from gatekeeper.errors import EnvironmentFailure, Outage
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.state import Cause, State
from gatekeeper.kafka.extents import TopicExtent
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.state.checkpoint import Checkpoint, changes
from gatekeeper.state.episodes import Episode, encode_episode
from tests.support.waiting import wait_until

EPISODE = Episode(0, "0000000a", 3, 5, Cause(Reason.DRIFT, "x"), Action.QUARANTINE, 4)


class OneLog:
    """A topic of one partition, its reader, and the pool that lends that."""

    def __init__(self):
        self.records, self.offsets_read, self.topic_id, self.fails_at = [], [], "first", None

    def write(self, key, value):
        self.records.append(Message("state", 0, len(self.records), key.encode(), value))

    def checkpoint(self, group, next_offset):
        for key, value in changes(None, Checkpoint(next_offset, State())):
            self.write(f"{group}/0/{key}", value)

    @contextmanager
    def borrow(self, group):
        yield self

    def extent(self, topic, describe):
        return TopicExtent({0: range(len(self.records))}, self.topic_id)

    def read(self, topic, spans):
        for offset in spans[0]:
            if offset == self.fails_at:
                raise Outage("kafka", "the broker is away")
            self.offsets_read.append(offset)
            yield [self.records[offset]]


@pytest.fixture
def log():
    return OneLog()


@pytest.fixture
def read(log):
    follower = StateFollower("state", ["a", "b"], log, describe=True)

    def caught_up():
        list(follower.catch_up(time.monotonic()))
        return follower.reading

    return caught_up


def test_each_record_is_read_once_though_the_broker_goes_away_halfway(log, read):
    log.checkpoint("a", 1)
    read()
    log.write("/ledger/page", b"{}")
    log.checkpoint("a", 2)
    log.fails_at = 2
    with pytest.raises(Outage):
        read()
    log.fails_at = None

    assert (read().of("a").checkpoints[0].next_offset, len(read().operators.messages)) == (2, 1)
    assert log.offsets_read == [0, 1, 2]


def test_claims_and_baselines_are_not_decoded_and_a_deleted_episode_goes(log, read):
    log.checkpoint("a", 9)
    log.write("a/0/claims/id/0", b"damaged")
    log.write("a/0/baselines", b"damaged")
    log.write(f"a/0/{EPISODE.key}", encode_episode(EPISODE))
    assert ([*read().of("a").episodes], read().operators.messages) == ([(0, EPISODE.incident)], ())

    log.write(f"a/0/{EPISODE.key}", None)
    assert read().of("a").episodes == {}


def test_one_groups_damaged_state_spoils_no_others_and_is_over_when_it_is_replaced(log, read):
    log.write("a/0/progress", b"damaged")
    log.checkpoint("b", 7)
    with pytest.raises(EnvironmentFailure, match="a/0/progress in the state topic state cannot be read"):
        read().of("a")
    assert read().of("b").checkpoints[0].next_offset == 7

    log.checkpoint("a", 1)
    assert read().of("a").checkpoints[0].next_offset == 1


@pytest.mark.parametrize(("topic_id", "records"), [("second", 3), ("first", 1)])
def test_a_topic_with_another_id_or_an_earlier_end_is_read_afresh(log, read, topic_id, records):
    log.checkpoint("a", 1)
    log.checkpoint("a", 2)
    read()
    log.records, log.topic_id = [], topic_id
    for _ in range(records):
        log.checkpoint("b", 5)

    assert (read().of("a").checkpoints, read().of("b").checkpoints[0].next_offset) == ({}, 5)


def test_neither_an_endless_chore_nor_a_broken_one_keeps_another_from_its_turn():
    output, done = StringIO(), threading.Event()
    lane = ChoreLane("test", 1, make_logger(output, str, True))

    def endless():
        while True:
            yield

    def broken():
        yield
        raise ZeroDivisionError

    def brief():
        done.set()
        yield

    for chore in (endless, broken, brief):
        lane.ask(chore)
    lane.start()
    try:
        assert done.wait(30)
        wait_until(lambda: "ZeroDivisionError" in output.getvalue())
        done.clear()
        lane.ask(brief)
        assert done.wait(30)
    finally:
        lane.stop()
        lane.join()
