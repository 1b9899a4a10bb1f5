"""What the parent does about each way in which a worker can end or fall silent, on a clock of the test's own."""

import errno
import io
import json
import signal
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from gatekeeper.clock import Clock
from gatekeeper.errors import EnvironmentFailure, NeedsNewProcess, UnusableInput
from gatekeeper.gate.workers.messages import Farewell, Footing, Report
from gatekeeper.gate.workers.pool import WorkerPool
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.monitoring.readings import PREFIX, ContractReadings, Readings

FOOTING = Footing({0: 7}, {}, "cluster", "topic", frozenset(), has_run=True)


class FakeWorker:
    """It does at once what it is told, unless it `is_frozen` or `is_deaf` to SIGTERM."""

    def __init__(self, index, on_report, may_begin, now):
        self.pid, self.started_at, self._on_report, self._may_begin = 1000 + index, now, on_report, may_begin
        self.report, self.farewell, self.asked_at, self.silent_s = Report(), None, None, 0.0
        self.was_told_to_begin = self.was_told_of_stuck = self.is_frozen = self.is_deaf = self.is_forgotten = False
        self.state, self.code, self.signals, self.begun_with, self.last_ask = Report(), None, [], None, None
        self._index = index

    def begin(self, begin):
        self.was_told_to_begin, self.begun_with = True, begin
        if self._may_begin():
            values = {("lag_records", (str(self._index),)): 5.0, ("records_total", ("validated",)): 10.0}
            readings = Readings({"rides": ContractReadings(values)})
            self.state = Report(readings, (), (), True, (Path("rides.yaml"),), {"rides": FOOTING})

    def ask(self, ask, now):
        self.asked_at = now if self.asked_at is None else self.asked_at
        if not self.is_frozen and self.code is None:
            self.last_ask = ask
            self.was_told_of_stuck |= any(ask.stuck_elsewhere.values())
            self._on_report(self, self.state)

    def count_silence(self, elapsed_s):
        self.silent_s += elapsed_s if self.asked_at is not None else 0

    def send_signal(self, number):
        self.signals.append(number)
        if number == signal.SIGKILL:
            self.code = -number
        elif number == signal.SIGTERM and not self.is_deaf:
            self.end(was_told_to_stop=True)

    def end(self, **farewell):
        self.code, self.farewell = 0, Farewell(**farewell)

    def exit_code(self):
        return self.code


class Parent:
    def __init__(self, count=2, *, until_end=False, may_begin=True):
        self.now, self.may_begin, self.has_room, self.is_over = 0.0, may_begin, True, False
        self.lives = {index: [] for index in range(count)}
        self._log = io.StringIO()
        clock = Clock(lambda: self.now, lambda: self.now, self._sleep)
        self.pool = WorkerPool(count, self._launch, make_logger(self._log, str, True), until_end=until_end, clock=clock)
        self.pass_time(2)

    def __getitem__(self, index):
        return self.lives[index][-1]

    def pass_time(self, seconds):
        until = self.now + seconds
        while self.now < until and not self.is_over:
            self.now += 0.25
            self.is_over = not self.pool.tick(self.now, 0.25)

    def kill(self, index):
        """And wait for its successor, if one comes."""
        worker = self[index]
        worker.send_signal(signal.SIGKILL)
        while self[index] is worker and not self.is_over:
            self.pass_time(0.25)

    def finish(self):
        self.pool.run()

    def logs(self, event):
        return [line for line in map(json.loads, self._log.getvalue().splitlines()) if line["event"] == event]

    def probes(self):
        return [probe() for probe in self.pool.probes.values()]

    def metric(self, name):
        return [
            str(each.value) for family in self.pool.collect() for each in family.samples if each.name == PREFIX + name
        ]

    def _sleep(self, seconds):
        self.now += seconds
        assert self.now < 1000, "the command does not end"

    def _launch(self, index, on_report):
        if not self.has_room:
            raise OSError(errno.ENOMEM, "Cannot allocate memory")
        self.lives[index].append(FakeWorker(index, on_report, lambda: self.may_begin, self.now))
        return self[index]


def test_the_others_begin_only_after_the_first_and_from_where_it_did():
    parent = Parent(may_begin=False)
    assert [parent[0].was_told_to_begin, parent[1].was_told_to_begin] == [True, False]
    assert parent.probes() == [[], ["worker 0: starting", "worker 1: starting"]]

    parent.may_begin = True
    parent.kill(0)
    parent.pass_time(2)

    assert (parent[1].begun_with.footings, parent[1].begun_with.files) == ({"rides": FOOTING}, (Path("rides.yaml"),))
    assert parent.probes() == [[], []]


def test_a_dead_worker_is_missed_by_readiness_alone_and_its_partition_is_unknown():
    parent = Parent()

    parent[1].send_signal(signal.SIGKILL)
    parent.pass_time(0.25)

    cause = "it was ended by signal 9 (Killed), perhaps for lack of memory"
    assert parent.probes() == [[], [f"worker 1: is being replaced: {cause}"]]
    assert (parent.metric("lag_records"), parent.metric("workers_running")) == (["5.0", "nan"], ["1"])
    parent.pass_time(2)
    assert (parent.probes(), parent.metric("lag_records")) == ([[], []], ["5.0", "5.0"])
    assert (parent.metric("records_total"), parent.metric("worker_replacements_total")) == (["30.0"], ["1"])
    assert [(line["worker"], line["cause"]) for line in parent.logs("worker_ended")] == [(1, cause)]


def test_a_dead_workers_report_that_comes_late_is_not_counted_again():
    parent = Parent()
    dead = parent[1]
    parent.kill(1)
    parent.pass_time(2)

    dead._on_report(dead, dead.state)

    assert parent.metric("records_total") == ["30.0"]


def test_the_delay_doubles_up_to_a_limit_until_a_worker_has_run_for_a_while():
    parent = Parent()

    for _ in range(8):
        parent.kill(1)
    parent.pass_time(61)
    parent.kill(1)

    delays_s = [line["replaced_in_s"] for line in parent.logs("worker_ended")]
    assert delays_s == [0.5, 1, 2, 4, 8, 16, 30, 30, 0.5]
    gaps_s = [later.started_at - earlier.started_at for earlier, later in pairwise(parent.lives[1])]
    assert all(gap_s >= delay_s for gap_s, delay_s in zip(gaps_s, delays_s, strict=True))
    assert len(parent.lives[0]) == 1


def test_a_worker_that_keeps_dying_fails_liveness_until_one_runs():
    parent = Parent()
    parent.may_begin = False

    parent.kill(1)
    parent.kill(1)
    assert parent.probes()[0] == []
    parent.kill(1)
    assert parent.probes()[0][0].startswith("worker 1: is being replaced")

    parent.may_begin = True
    parent.kill(1)
    assert parent.probes() == [[], []]


def test_a_lost_partition_is_left_to_other_replicas_in_the_end():
    parent = Parent()
    parent.may_begin = False
    parent.kill(1)

    parent.pass_time(61)

    assert parent.metric("lag_records") == ["5.0"]


def test_a_frozen_worker_fails_both_probes_and_is_killed_and_its_successor_gets_longer():
    parent = Parent()

    parent[0].is_frozen = True
    parent.pass_time(8)
    assert parent.probes() == [[f"worker 0: has not answered for {parent[0].silent_s:.0f} s"]] * 2
    assert sorted(parent.metric("lag_records")) == ["5.0", "nan"]
    parent.pass_time(10)
    parent[0].is_frozen = True
    parent.pass_time(35)

    assert [line["cause"] for line in parent.logs("worker_ended")] == [
        f"it did not answer for {seconds} s, and was killed" for seconds in (15, 30)
    ]


def test_a_workers_own_problems_fail_the_probes_under_its_index():
    parent = Parent()

    parent[1].state = replace(parent[1].state, unhealthy=("rides: stalled",), unready=("rides: waiting",))

    assert parent.probes() == [["worker 1: rides: stalled"], ["worker 1: rides: waiting"]]


@pytest.mark.parametrize("farewell", [{"was_told_to_stop": True}, {"failure": NeedsNewProcess("it is blocked")}])
@pytest.mark.parametrize("until_end", [False, True])
def test_a_worker_that_a_new_process_would_cure_is_replaced(farewell, until_end):
    parent = Parent(until_end=until_end)

    parent[0].end(**farewell)
    parent.pass_time(2)

    assert ([len(each) for each in parent.lives.values()], parent.is_over) == ([2, 1], False)


@pytest.mark.parametrize("failure", [EnvironmentFailure("it was fenced"), UnusableInput("a wrong reader")])
def test_any_other_failure_ends_the_command(failure):
    parent = Parent()

    parent[1].end(failure=failure)

    with pytest.raises(type(failure), match=str(failure)):
        parent.finish()
    assert (parent[0].signals[0], len(parent.logs("worker_started"))) == (signal.SIGTERM, 2)


def test_a_replacement_that_cannot_load_is_tried_again_only_while_another_runs():
    parent, spoilt = Parent(), UnusableInput("rides.yaml is spoilt")
    parent.may_begin = False
    parent.kill(1)

    parent[1].end(failure=spoilt)
    parent.pass_time(2)
    assert len(parent.lives[1]) == 3
    parent.kill(0)
    assert parent[0].begun_with.files is None
    parent[0].end(failure=spoilt)

    with pytest.raises(UnusableInput):
        parent.finish()


@pytest.mark.parametrize("options", [{"until_end": True}, {"may_begin": False}])
def test_deaths_in_a_row_end_a_single_pass_and_a_command_that_never_began(options):
    parent = Parent(**options)

    for _ in range(5):
        parent.kill(0)

    with pytest.raises(EnvironmentFailure, match=r"worker 0 has ended 5 times in a row.*signal 9"):
        parent.finish()


def test_a_machine_without_room_for_a_process_is_asked_again():
    parent = Parent()
    parent.has_room = False
    parent[1].send_signal(signal.SIGKILL)

    parent.pass_time(1.5)
    assert parent.probes()[1] == ["worker 1: is being replaced: it could not be started: Cannot allocate memory"]
    parent.has_room = True
    parent.pass_time(3)

    assert (parent.probes(), parent.metric("worker_replacements_total")) == ([[], []], ["1"])


def test_sighup_reaches_each_worker_and_ends_a_delay():
    parent = Parent()
    for _ in range(6):
        parent.kill(1)
    parent[1].send_signal(signal.SIGKILL)
    parent.pass_time(1)

    parent.pool.reload()
    parent.pass_time(0.25)

    assert (parent[0].signals, len(parent.lives[1])) == ([signal.SIGHUP], 8)


def test_a_worker_that_does_not_stop_is_killed_and_fails_the_command():
    parent = Parent()
    parent[1].is_deaf = True

    parent.pool.stop()
    parent.pass_time(26)
    assert (parent.probes()[1], parent[1].code) == (["stopping"], None)

    with pytest.raises(EnvironmentFailure, match="did not stop in time"):
        parent.finish()


def test_a_single_pass_ends_with_the_first_worker_that_has_seen_the_group_catch_up():
    parent = Parent(until_end=True)

    parent[1].end()
    parent.finish()

    assert not parent.pool.halted
    assert [(line["contract"], line["validated"]) for line in parent.logs("stopped")] == [("rides", 20)]


def test_a_worker_that_took_anothers_word_for_a_halt_leaves_the_verdict_to_that_one():
    parent = Parent(until_end=True)
    parent[0].state = replace(parent[0].state, stuck={"rides": frozenset({0})})
    parent.pass_time(2)
    assert [parent[index].last_ask.stuck_elsewhere for index in (0, 1)] == [{}, {"rides": {0}}]

    parent[1].end()
    parent.kill(0)
    assert not parent.is_over
    parent[0].end(halted=True)
    parent.finish()

    assert parent.pool.halted
    assert len(parent.lives[1]) == 1
