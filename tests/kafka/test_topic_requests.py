"""Agreeing on a topic's settings with clusters that one test broker cannot imitate."""

import io
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from gatekeeper.contract.model import Topics
from gatekeeper.errors import Outage
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.topic_settings import NO_LIMIT, TopicSettings
from gatekeeper.kafka.topic_specs import output_requests, timestamps_advice
from gatekeeper.kafka.topics import TopicAdmin
from gatekeeper.monitoring.logs import make_logger

TOPICS = Topics("t", "t.validated", "t.quarantine", "t.state")
DIFFERENCE = "message.timestamp.difference.max.ms"


def agreed(request, allows):
    return request.negotiated(lambda specs: [allows(spec) for spec in specs])


@pytest.mark.parametrize("replicas", [-1, 3])
def test_a_fixed_replication_factor_is_found_and_costs_no_setting(replicas):
    for request in output_requests(TOPICS, 6, 2):
        spec = agreed(request, lambda spec: spec.replicas == replicas)

        assert (spec.replicas, spec.config) == (replicas, request.best.config)


def test_of_two_settings_that_are_refused_only_together_the_first_is_kept():
    state = output_requests(TOPICS, 1, 1)[2]

    spec = agreed(state, lambda spec: not {"segment.ms", "segment.bytes"} <= spec.config.keys())

    assert spec.config == {"cleanup.policy": "compact", "segment.ms": "3600000"}


def test_a_changelog_stays_compacted_and_a_quarantine_never_is():
    requests = output_requests(TOPICS, 1, 1, TopicSettings(own={"cleanup.policy": "compact"}))

    assert [agreed(each, lambda spec: "cleanup.policy" not in spec.config) for each in requests] == [None] * 3


def test_an_old_broker_is_asked_for_the_limit_that_it_knows():
    old = TopicSettings({DIFFERENCE: "3600000"})

    config = output_requests(TOPICS, 1, 1, old)[0].best.config

    assert {key: value for key, value in config.items() if key.endswith(".max.ms")} == {DIFFERENCE: NO_LIMIT}
    assert timestamps_advice("t", old).endswith(f"--add-config {DIFFERENCE}={NO_LIMIT}")


class Cluster(LogReader):
    """Stands for both the admin client and the reader. Its source has three replicas, and two brokers are up."""

    def __init__(self, connection, creating, describing=None):
        super().__init__(connection, "group")
        self._creating, self._describing = creating, describing
        self.requests = []

    def create_topics(self, topics, **_):
        self.requests.append([each.topic for each in topics])
        return {each.topic: self._answer(self._creating, None) for each in topics}

    def describe_configs(self, resources, **_):
        return {each: self._answer(self._describing, {}) for each in resources}

    def list_topics(self, *_):
        return SimpleNamespace(brokers=[1, 2])

    def partitions(self, _):
        return range(1)

    def partition_count(self, _):
        return None

    def replica_count(self, _):
        return 3

    def _answer(self, code, result):
        future = Future()
        if code is None:
            future.set_result(result)
        elif code != "silence":
            future.set_exception(KafkaException(KafkaError(code)))
        return future


@pytest.mark.parametrize(
    ("creating", "describing"),
    [
        (KafkaError.NOT_CONTROLLER, None),
        (KafkaError.REQUEST_TIMED_OUT, None),
        (KafkaError.THROTTLING_QUOTA_EXCEEDED, None),
        (KafkaError.INVALID_REPLICATION_FACTOR, None),
        pytest.param("silence", None, id="the client never answers"),
        pytest.param(None, None, id="made but not listed"),
        pytest.param(None, KafkaError._TIMED_OUT, id="the source's settings time out"),
    ],
)
def test_a_failure_that_will_pass_is_an_outage_and_gives_up_no_setting(creating, describing):
    connection = Connection({"max.poll.interval.ms": "300"}, {})
    cluster = Cluster(connection, creating, describing)
    connection.new_admin = lambda: cluster

    with cluster, pytest.raises(Outage):
        TopicAdmin(connection, cluster, TOPICS, make_logger(io.StringIO(), str, True)).prepare()

    assert cluster.requests == ([] if describing else [["t.validated", "t.quarantine", "t.state"]])
