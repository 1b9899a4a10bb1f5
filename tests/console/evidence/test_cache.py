"""A page never waits long for its evidence, and asking often does not mean reading often."""

import io
import threading

import pytest

from gatekeeper.console.evidence.cache import Pace, Reading, Refresher
from gatekeeper.errors import Outage
from gatekeeper.monitoring.logs import make_logger


class Shelf:
    """One thread, so that a reading has ended when a later one has."""

    def __init__(self):
        self.now, self.reads, self.takes_s, self.error, self.logged = 0, 0, 0, None, io.StringIO()
        log = make_logger(self.logged, str, as_json=True)
        self.refresher = Refresher("test", 1, Pace(5, 60), log, lambda: self.now)

    def read(self):
        self.reads += 1
        self.now += self.takes_s
        if self.error:
            raise self.error
        return Reading(self.reads)

    def at(self, now, stamp=0, is_open=False):
        """What a page gets once the reading that it may have started is over."""
        self.now = now
        self.refresher.latest("key", stamp, self.read, 10, is_open=is_open)
        self.refresher.latest(object(), 0, Reading, 10, is_open=False)
        return self.refresher.latest("key", stamp, self.read, 10, is_open=is_open)


@pytest.fixture
def shelf():
    made = Shelf()
    yield made
    made.refresher.close()


@pytest.mark.parametrize(
    ("asked", "values"),
    [({}, [1, 1, 1, 2]), ({"is_open": True}, [1, 2, 3, 3]), ({"stamp": 1}, [1, 2, 2, 2])],
    ids=["settled", "open", "changed"],
)
def test_a_value_is_read_again_at_the_pace_of_its_episode(shelf, asked, values):
    shelf.at(0)

    assert [shelf.at(now, **asked).value for now in (4, 5, 59, 60)] == values


def test_a_slow_reading_is_followed_by_a_longer_rest(shelf):
    shelf.takes_s = 10

    assert [shelf.at(now, is_open=True).value for now in (0, 49, 50)] == [1, 1, 2]


def test_while_a_reading_hangs_pages_get_nothing_at_first_and_later_the_last_value(shelf):
    gates, started = [threading.Event(), threading.Event()], []

    def hanging():
        started.append(True)
        gates[len(started) - 1].wait(60)
        return Reading(len(started))

    def ask(timeout_s):
        return shelf.refresher.latest("key", 0, hanging, timeout_s, is_open=True)

    first = [ask(0.01) for _ in range(3)]
    gates[0].set()
    ask(10)
    shelf.now = 9
    later = [ask(60) for _ in range(3)]
    gates[1].set()

    assert (first, later, shelf.at(9)) == ([None] * 3, [Reading(1)] * 3, Reading(2))


def test_a_failure_keeps_the_last_value_and_gives_the_clients_words_only_to_the_log(shelf):
    shelf.at(0)
    shelf.error = Outage("kafka", "Kafka did not answer", cause="broker-7.internal timed out")
    failed = [shelf.at(now) for now in (60, 65)]
    shelf.error = None

    assert failed == [Reading(1, "Kafka did not answer", is_old=True)] * 2
    assert "broker-7.internal" in shelf.logged.getvalue()
    assert shelf.at(70) == Reading(4)


def test_a_bug_in_a_reading_is_logged_and_does_not_leave_the_page_waiting(shelf):
    shelf.error = KeyError("fare")

    assert shelf.at(0) == Reading(None, "the console failed, and its log says how")
    assert "KeyError" in shelf.logged.getvalue()


def test_of_many_keys_that_wait_only_the_latest_are_read(shelf):
    gate, read = threading.Event(), []
    shelf.refresher.latest("first", 0, lambda: Reading(gate.wait(60)), 0, is_open=False)
    for key in range(500):
        shelf.refresher.latest(key, 0, lambda key=key: Reading(read.append(key)), 0, is_open=False)
    gate.set()
    shelf.refresher.latest(499, 0, Reading, 10, is_open=False)

    assert read[-32:] == [*range(468, 500)]
    assert len(read) <= 33


def test_closing_ends_a_reading_at_its_next_step(shelf):
    started = threading.Event()

    def long():
        for _ in range(3000):
            started.set()
            shelf.refresher.check_open()
            threading.Event().wait(0.01)
        return Reading("whole")

    shelf.refresher.latest("key", 0, long, 0, is_open=False)
    started.wait(10)
    shelf.refresher.close()

    assert shelf.refresher.latest("key", 0, long, 0, is_open=False) is None
