"""What a storm does to its gates, brokers, links and registry. Each fault returns once all is whole again."""

import os
import random
import signal
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from confluent_kafka import Consumer

from tests.chaos.gates import Failure
from tests.chaos.traffic import watching_writes
from tests.servers.cluster import NODES

_WORKERS_END_WITHIN_S = 30


@dataclass(frozen=True)
class Fault:
    kind: str
    strike: Callable
    """Is given the storm."""
    quiet: bool = False
    """Nothing is sent from some time before it until it is over."""
    short_timeouts: bool = False
    """A dead gate is only waited for, so most faults of gates strike where that takes 4 s and not 20."""

    @property
    def name(self):
        return self.kind + "-quiet" * self.quiet + "-short" * self.short_timeouts


def kill_gate(storm):
    storm.gates.kill(storm.writing_gate())
    storm.gates.start()


def freeze_gate(storm):
    gate = storm.writing_gate()
    gate.signal_all(signal.SIGSTOP)
    # Longer than the session and the transaction may last, and the broker's sweep for those that have run over.
    storm.pass_time(6 if storm.gates.properties else 22)
    gate.signal_all(signal.SIGCONT)


def kill_worker(storm):
    gate, pid = storm.writing_worker()
    storm.gates.workers_struck[gate] += 1
    os.kill(pid, signal.SIGKILL)


def pause_worker(storm):
    """It wakes with its partitions gone and its transaction timed out, before its parent would have killed it."""
    _, pid = storm.writing_worker()
    os.kill(pid, signal.SIGSTOP)
    storm.pass_time(6)
    os.kill(pid, signal.SIGCONT)


def freeze_worker(storm):
    """For good, so it is over only when its parent has killed it."""
    gate, pid = storm.writing_worker()
    storm.gates.workers_struck[gate] += 1
    # A parent gives a worker longer if its predecessor has just died.
    longest_s = min(300, 15 * 2 ** gate.events()["worker_ended"]) + _WORKERS_END_WITHIN_S
    os.kill(pid, signal.SIGSTOP)
    _await(storm, lambda: pid not in gate.running_workers(), longest_s, f"{gate.name} has not killed a frozen worker")


def kill_parent(storm):
    storm.gates.kill(gate := storm.writing_gate(), parent_only=True)
    storm.gates.start()
    _await(storm, lambda: not gate.running_workers(), _WORKERS_END_WITHIN_S, f"a worker has outlived {gate.name}")


def _await(storm, condition, within_s, problem):
    deadline = time.monotonic() + within_s
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"after {within_s} s, {problem}")
        storm.pass_time(0.1)


def replace_gate(storm):
    storm.gates.stop(storm.writing_gate())
    storm.gates.start()


def add_and_remove_gate(storm):
    storm.gates.start()
    storm.settle()
    storm.gates.stop(storm.writing_gate())


def fail_registry(storm):
    storm.registry.fail(503)
    storm.feed.change_schema()
    storm.writing_gate()
    storm.pass_time(storm.random.uniform(1, 3))
    storm.registry.heal()


def kill_redrive(storm):
    """Once it has released one partition's records, and written another's. Nobody comes to end its transaction."""
    partitions = storm.random.sample(range(storm.feed.partitions), 4)
    storm.redrives.wait()
    storm.feed.send_from_new_station(partitions)
    storm.settle()
    with watching_writes(storm.cluster, storm.contracts.live.validated) as written:
        storm.redrives.start(partitions, storm.gates.properties)
        begun = set()
        # The delay leaves time between a write and its commit.
        with _links(storm, NODES, lambda proxy: proxy.delay(0.02)):
            while len(begun) < 2 and storm.redrives.busy():
                begun |= {each.partition() for each in written() if "gatekeeper.redriven" in dict(each.headers())}
            storm.redrives.kill()


def restart_broker(choose, storm, down_s=1):
    storm.writing_gate()
    storm.cluster.stop(node := choose(storm))
    storm.pass_time(down_s)
    storm.cluster.start(node)
    storm.cluster.wait_whole()


def restart_all_brokers(storm):
    storm.writing_gate()
    for node in storm.random.sample(NODES, len(NODES)):
        storm.cluster.stop(node)
        storm.cluster.start(node)
        storm.cluster.wait_whole()


def kill_broker(choose, storm):
    node = choose(storm)
    storm.writing_gate()
    storm.cluster.kill(node)
    storm.cluster.wait_dropped(node)
    storm.cluster.start(node)
    storm.cluster.wait_whole()


def freeze_broker(choose, storm):
    node = choose(storm)
    storm.writing_gate()
    storm.cluster.freeze(node)
    storm.cluster.wait_dropped(node)
    storm.pass_time(storm.random.uniform(0, 2))
    storm.cluster.thaw(node)
    storm.cluster.wait_whole()


def move_leaders(storm):
    storm.writing_gate()
    storm.cluster.elect_preferred_leaders()
    storm.cluster.wait_whole()


def add_partitions(storm):
    storm.writing_gate()
    storm.cluster.grow_topic(storm.topic, count := storm.feed.partitions + 2)
    storm.cluster.wait_whole()
    storm.feed.use_partitions(count)


def spoil_links(spoil, seconds, storm, everywhere=False):
    nodes = NODES if everywhere else [storm.random.choice([leader, group_coordinator, transaction_coordinator])(storm)]
    storm.writing_gate()
    with _links(storm, nodes, spoil):
        storm.pass_time(seconds)


def hang(storm):
    """The control: what a hung gate is to its group, a member that keeps its partitions and does nothing with them."""
    settings = {"bootstrap.servers": storm.cluster.bootstrap, "group.id": storm.contracts.live.name, "log_level": 0}
    member = Consumer(settings | {"partition.assignment.strategy": "cooperative-sticky", "enable.auto.commit": False})
    storm.resources.callback(member.close)
    member.subscribe([storm.topic])
    deadline = time.monotonic() + 120
    while not member.assignment():
        assert time.monotonic() < deadline, "the member that should hang got no partitions"
        member.poll(0.1)


def leader(storm):
    """Of a partition that the gates read or write."""
    topic = storm.random.choice([storm.topic, storm.contracts.live.validated, f"{storm.contracts.live.name}.state"])
    return storm.random.choice(list(storm.cluster.leaders(topic).values()))


def group_coordinator(storm):
    return storm.cluster.group_coordinator()


def transaction_coordinator(storm):
    return storm.cluster.transaction_coordinator()


@contextmanager
def _links(storm, nodes, spoil):
    for node in nodes:
        spoil(storm.cluster.proxies[node])
    try:
        yield
    finally:
        for node in nodes:
            storm.cluster.proxies[node].heal()


_reset = partial(spoil_links, lambda proxy: proxy.reset())
_swallow = partial(spoil_links, lambda proxy: proxy.swallow())

MIX = {
    Fault("kill-gate", kill_gate, short_timeouts=True): 14,
    Fault("freeze-gate", freeze_gate, short_timeouts=True): 5,
    Fault("kill-redrive", kill_redrive, short_timeouts=True): 3,
    Fault("kill-gate", kill_gate): 1,
    Fault("freeze-gate", freeze_gate): 1,
    Fault("kill-redrive", kill_redrive): 1,
    Fault("replace-gate", replace_gate): 5,
    Fault("add-gate", add_and_remove_gate): 4,
    Fault("fail-registry", fail_registry): 5,
    Fault("rolling-restart", restart_all_brokers): 1,
    Fault("rolling-restart", restart_all_brokers, quiet=True): 1,
    Fault("restart-group-coordinator", partial(restart_broker, group_coordinator)): 3,
    Fault("restart-group-coordinator", partial(restart_broker, group_coordinator), quiet=True): 2,
    Fault("restart-transaction-coordinator", partial(restart_broker, transaction_coordinator)): 3,
    Fault("kill-leader", partial(kill_broker, leader)): 3,
    Fault("kill-group-coordinator", partial(kill_broker, group_coordinator)): 3,
    Fault("kill-transaction-coordinator", partial(kill_broker, transaction_coordinator)): 3,
    Fault("freeze-leader", partial(freeze_broker, leader)): 3,
    Fault("freeze-group-coordinator", partial(freeze_broker, group_coordinator)): 3,
    Fault("freeze-transaction-coordinator", partial(freeze_broker, transaction_coordinator)): 3,
    Fault("move-leaders", move_leaders): 8,
    Fault("add-partitions", add_partitions): 2,
    Fault("reset-one-broker", partial(_reset, 2)): 5,
    Fault("reset-all-brokers", partial(_reset, 1, everywhere=True)): 4,
    # Past the transaction timeout.
    Fault("long-outage", partial(_reset, 22, everywhere=True)): 1,
    Fault("swallow-one-broker", partial(_swallow, 3)): 3,
    Fault("swallow-all-brokers", partial(_swallow, 3, everywhere=True)): 2,
    Fault("delay-all-brokers", partial(spoil_links, lambda proxy: proxy.delay(0.3), 3, everywhere=True)): 5,
    # Past the time that a gate gives one call, so that requests arrive after it has given them up.
    Fault("hold-one-broker", partial(spoil_links, lambda proxy: proxy.delay(7), 7)): 3,
}
"""How many of each there are in 100 faults."""
OF_WORKERS = {
    Fault("kill-worker", kill_worker, short_timeouts=True): 8,
    Fault("freeze-worker", pause_worker, short_timeouts=True): 4,
    Fault("kill-worker", kill_worker): 2,
    Fault("freeze-worker", freeze_worker): 1,
    Fault("kill-parent", kill_parent): 2,
}
"""What is added to the mix where the gates have several workers."""
FAULTS = {fault.name: fault for fault in MIX | OF_WORKERS}
HANG = Fault("hang", hang, short_timeouts=True)


def plan(seed, count, workers=1):
    """Every kind before any comes twice. Those with short timeouts are first, so that the gates change only once."""
    chance, mix = random.Random(seed), MIX | OF_WORKERS if workers > 1 else MIX
    repeats = [fault for fault, times in mix.items() for _ in range(times - 1)]
    faults = []
    while len(faults) < count:
        faults += chance.sample(list(mix), len(mix)) + chance.sample(repeats, len(repeats))
    return sorted(chance.sample(faults[:count], count), key=lambda fault: not fault.short_timeouts)
