"""`make test-cluster`: a restart in a lull, a start in an election, a silent broker, a short storm and a hang."""

from dataclasses import replace
from functools import partial

import pytest
from confluent_kafka.admin import NewTopic

from gatekeeper.errors import Outage
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.state.topic import StateTopic
from tests.chaos.faults import FAULTS, HANG, Fault, group_coordinator, restart_broker
from tests.chaos.gates import NoOutput
from tests.chaos.storm import Storm
from tests.servers.cluster import NODES
from tests.servers.proxy import Proxy
from tests.support.gate import GateProcess
from tests.support.stream import LEVEL_RULES, Stream, offsets, readings

pytestmark = pytest.mark.timeout(900)


def test_records_flow_again_after_the_group_coordinator_restarts_in_a_lull(cluster, registry, topic, tmp_path):
    restart = Fault("restart", partial(restart_broker, group_coordinator, down_s=10), quiet=True)

    outcome = Storm(cluster, registry, topic, tmp_path, seed=1, gates=1).run([restart], records=0)

    assert outcome.problems() == []
    assert len(outcome.recoveries) == 1


def test_a_gate_that_starts_during_an_election_waits_for_the_leader(cluster, registry, topic, tmp_path):
    node = cluster.transaction_coordinator()
    # With one replica, the source has no leader for as long as the test keeps that broker away.
    cluster.create(NewTopic(topic, 1, replica_assignment=[[node]]))
    stream = Stream(cluster, registry, partial(GateProcess, bootstrap=cluster.bootstrap), topic, tmp_path)
    stream.rewrite(LEVEL_RULES)
    stream.send(readings([1, 500]))

    cluster.kill(node)
    with stream.start("--until-end", registry_url=registry.url) as gate:
        try:
            gate.wait_for(lambda: gate.logs("waiting"), 60, "the wait for a leader")
            assert (gate.get("/healthz")[0], gate.get("/readyz")[0]) == (200, 503)
        finally:
            cluster.start(node)
            cluster.wait_whole()

        assert gate.wait(120) == 0, gate.output
    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0], [1])


@pytest.mark.parametrize("fault", [Proxy.swallow, Proxy.reset])
def test_the_partitions_of_a_silent_broker_are_not_taken_for_empty(cluster, topic, fault):
    cluster.create(NewTopic(topic, 3, replica_assignment=[[node] for node in NODES]))
    connection = Connection({"bootstrap.servers": cluster.proxied_bootstrap, "max.poll.interval.ms": "6000"}, {})

    with LogReader(connection, "group") as reader:
        state = StateTopic(reader, topic, "group")
        assert reader.stored(topic) == dict.fromkeys(range(3), range(0))
        fault(proxy := cluster.proxies[NODES[1]])
        try:
            for ask in (partial(reader.starts, topic), partial(reader.at_time, topic, timestamp_ms=5), state.read):
                with pytest.raises(Outage, match="did not list offsets"):
                    ask(range(3))
        finally:
            proxy.heal()


def test_a_short_storm_loses_nothing_and_changes_no_verdict(cluster, registry, topic, tmp_path):
    names = ["kill-gate-short", "freeze-gate-short", "kill-redrive-short", "replace-gate", "fail-registry"]
    names += ["kill-transaction-coordinator", "reset-all-brokers"]
    faults = [replace(FAULTS[name], short_timeouts=True) for name in names]

    outcome = Storm(cluster, registry, topic, tmp_path, seed=7, gates=2).run(faults, records=40_000)

    assert outcome.problems() == []
    assert len(outcome.recoveries) == len(faults)
    assert outcome.steady.records >= 40_000
    assert outcome.live.released > outcome.live.repaired
    assert outcome.untried() == []
    assert {"drift", "duplicate", "missing_field"} <= set(outcome.reasons)


def test_a_short_storm_on_workers_loses_nothing(cluster, registry, topic, tmp_path):
    names = ["kill-worker-short", "freeze-worker-short", "kill-parent", "kill-gate-short"]
    faults = [replace(FAULTS[name], short_timeouts=True) for name in names]

    outcome = Storm(cluster, registry, topic, tmp_path, seed=7, gates=1, workers=2).run(faults, records=20_000)

    assert outcome.problems() == []
    assert (len(outcome.recoveries), outcome.events["worker_ended"], outcome.events["worker_orphaned"]) == (4, 1, 2)


def test_a_member_that_hangs_fails_the_storm(cluster, registry, topic, tmp_path):
    outcome = Storm(cluster, registry, topic, tmp_path, seed=1, gates=1).run([HANG], records=0, hang_s=3)

    assert isinstance(outcome.failure, NoOutput)
    assert outcome.live.lost > 0
