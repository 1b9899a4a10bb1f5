"""Clusters that refuse some topic settings, or limit the age of a record."""

import io
import json
import os
import re
import shlex
import time
from itertools import pairwise

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.kafka.connection import connect
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.topic_settings import settings_of
from gatekeeper.kafka.topics import TopicAdmin
from gatekeeper.monitoring.logs import make_logger
from tests.servers.managed import managed_kafka
from tests.support.judging import record
from tests.support.on_call import ask, connection_of, judge, redrive, say
from tests.support.stream import LEVEL_RULES, Stream, offsets, readings, reasons
from tests.support.waiting import wait_until

BEFORE, NO_LIMIT = "message.timestamp.before.max.ms", str(2**63 - 1)
EIGHT_MIB = 8 * 2**20
DAY_MS = 86_400_000
LAST_WEEK_MS = time.time_ns() // 1_000_000 - 7 * DAY_MS
ENDS = ".validated", ".quarantine", ".gatekeeper-state"


@pytest.fixture(scope="module")
def kafka(jvm):
    with managed_kafka() as server:
        yield server


@pytest.fixture
def on(kafka, registry, gate, topic, tmp_path):
    """A stream on the service of this name."""
    return lambda service: Stream(kafka, registry, gate, f"{service}-{topic}", tmp_path)


def prepare(stream, connection=None):
    """The log of a gate's start, as far as its topics go."""
    connection, log = connection or connection_of(stream), io.StringIO()
    with LogReader(connection, stream.group) as reader:
        TopicAdmin(connection, reader, load_contract(stream.contract).topics, make_logger(log, str, True)).prepare()
    return [json.loads(line) for line in log.getvalue().splitlines()]


def refused(stream, log):
    lines = [line for line in log if line["event"] == "setting_refused" and line["effect"]]
    return {(line["topic"].removeprefix(stream.topic), line["setting"]): line.get("used") for line in lines}


def own_settings(stream, end):
    return settings_of(connection_of(stream), stream.topic + end).own


def limited_login(stream, *more):
    """The properties of a user who may run a gate, and not create or change its topics."""
    kafka, name = stream.kafka, stream.topic
    login = kafka.add_user(name, "a-password")
    kafka.allow(name, "topic", name, "read", "write", *more, prefixed=True)
    kafka.allow(name, "group", stream.group, "read")
    kafka.allow(name, "transactional_id", stream.group, "write", prefixed=True)
    return [f"{key}={value}" for key, value in login.items()]


def obey(kafka, text):
    """Do as each printed command of Kafka's tools says, and return how many there were."""
    commands = [shlex.split(line) for line in re.findall(r"kafka-(?:topics|configs)\.sh .*", text)]
    for words in commands:
        flags = dict(pairwise(words))
        name = flags["--topic"]
        if "--create" in words:
            config = dict(words[at + 1].split("=", 1) for at, word in enumerate(words) if word == "--config")
            new = NewTopic(name, int(flags["--partitions"]), int(flags.get("--replication-factor", -1)), config=config)
            kafka.admin.create_topics([new])[name].result(30)
            wait_until(lambda name=name: not kafka.admin.list_topics(name, 10).topics[name].error)
        else:
            pairs = (pair.split("=") for pair in flags["--add-config"].split(","))
            entries = [ConfigEntry(*pair, incremental_operation=AlterConfigOpType.SET) for pair in pairs]
            resource = ConfigResource("topic", name, incremental_configs=entries)
            kafka.admin.incremental_alter_configs([resource])[resource].result(30)
    return len(commands)


def test_the_policy_refuses_the_state_topic_that_the_gate_would_like(kafka):
    for name in ("cloud-a.state", "serverless-a.state"):
        asked = kafka.admin.create_topics([NewTopic(name, 1, config={"segment.bytes": str(16 * 2**20)})])
        with pytest.raises(KafkaException, match="POLICY_VIOLATION"):
            asked[name].result(30)


def test_a_refused_value_gives_way_to_the_next_best_and_the_rest_are_kept(on):
    stream = on("cloud").create(config={"flush.ms": 1000, "retention.ms": DAY_MS, "min.insync.replicas": 3})

    log = prepare(stream)

    assert refused(stream, log) == {
        (".validated", "flush.ms"): None,
        **{(end, "min.insync.replicas"): None for end in ENDS},
        (".gatekeeper-state", "segment.ms"): "14400000",
        (".gatekeeper-state", "segment.bytes"): "52428800",
    }
    validated, quarantine, state = (own_settings(stream, end) for end in ENDS)
    assert (validated["retention.ms"], validated[BEFORE]) == (str(DAY_MS), NO_LIMIT)
    assert (quarantine["cleanup.policy"], quarantine["retention.ms"]) == ("delete", str(30 * DAY_MS))
    assert state == {"cleanup.policy": "compact", "segment.ms": "14400000", "segment.bytes": "52428800"}


def test_a_gate_runs_where_segments_and_more_room_are_refused(on):
    source = {"max.message.bytes": EIGHT_MIB, "cleanup.policy": "compact", "segment.ms": 600_000}
    stream = on("serverless").create(config=source)
    stream.send(readings([1, 500, 2]), key=b"k")

    process = stream.run()

    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0, 2], [1])
    assert refused(stream, process.logs())[".quarantine", "max.message.bytes"] == str(EIGHT_MIB)
    assert own_settings(stream, ".validated")["cleanup.policy"] == "compact"
    assert own_settings(stream, ".gatekeeper-state") == {"cleanup.policy": "compact"}


def test_with_no_room_for_headers_a_record_near_the_limit_still_gets_a_verdict(on):
    stream = on("tight").create(config={"max.message.bytes": 200_000})
    for level, size in ((1, 199_900), (-1, 199_900), (1, 9)):
        stream.send(
            [{"level": level, "id": 0, "data": os.urandom(size)}], record(id="long", level="double", data="bytes")
        )

    judge(stream)

    assert own_settings(stream, ".quarantine")["min.insync.replicas"] == "2"
    assert (offsets(stream.validated()), reasons(stream.quarantined())) == ([2], ["too_large"] * 2)


def test_a_state_topic_is_never_made_without_compaction(on):
    stream = on("uncompacted").create()

    with pytest.raises(EnvironmentFailure, match=r"only 1 partition and cleanup\.policy=compact") as failure:
        prepare(stream)

    assert type(failure.value) is EnvironmentFailure
    assert "kafka-topics.sh" not in str(failure.value)
    assert f"{stream.topic}.gatekeeper-state" not in stream.kafka.admin.list_topics(timeout=10).topics


@pytest.mark.parametrize("service", ["cloud", "serverless"])
def test_the_plans_commands_work_and_it_says_what_is_refused(on, service):
    stream = on(service).create(config={"max.message.bytes": EIGHT_MIB, "flush.ms": 1000})

    plan = say(stream, "run --plan")

    assert f"refuses segment.bytes=16777216 on {stream.topic}.gatekeeper-state, so state is compacted later" in plan
    assert obey(stream.kafka, plan) == 3
    assert "topic_created" not in [line["event"] for line in prepare(stream)]


@pytest.mark.parametrize("service", ["cloud", "serverless"])
def test_the_commands_of_a_gate_that_may_not_create_topics_work(on, service):
    stream = on(service).create(config={"max.message.bytes": EIGHT_MIB, "flush.ms": 1000})
    connection = connect(None, None, None, limited_login(stream, "describe_configs"))

    with pytest.raises(EnvironmentFailure, match=r"better with .* --config segment\.bytes=16777216") as failure:
        prepare(stream, connection)

    assert obey(stream.kafka, str(failure.value)) == 3
    prepare(stream, connection)
    assert own_settings(stream, ".quarantine")["retention.ms"] == str(30 * DAY_MS)


def backlog(stream, validated=None):
    """Records from last week, in a source that takes them, and perhaps a validated topic with these settings."""
    stream.create(LEVEL_RULES + "window: {max_wait: 0}", config={BEFORE: 30 * DAY_MS})
    stream.send(readings([1, 2, 500, 3]), timestamp=LAST_WEEK_MS)
    if validated is not None:
        stream.kafka.create_topic(f"{stream.topic}.validated", 1, validated)
    return stream


def assert_validated_with_their_timestamps(stream):
    assert [message.timestamp()[1] for message in stream.validated()] == [LAST_WEEK_MS] * 3
    assert reasons(stream.quarantined()) == ["out_of_range"]


@pytest.mark.parametrize("validated", [None, {}], ids=["made by the gate", "made before"])
def test_a_backlog_older_than_the_broker_allows_is_validated(stream, validated):
    judge(backlog(stream, validated))

    assert_validated_with_their_timestamps(stream)


@pytest.mark.parametrize("validated", [{}, {BEFORE: DAY_MS}], ids=["it may not", "someone has set the limit"])
def test_a_gate_that_cannot_lift_the_limit_says_how_and_waits(stream, validated):
    backlog(stream, validated)
    stream.kafka.create_topic(f"{stream.topic}.quarantine")
    stream.kafka.create_topic(f"{stream.topic}.gatekeeper-state", 1, {"cleanup.policy": "compact"})
    login = limited_login(stream, *["alter_configs"] * bool(validated))
    process = stream.start(*(word for each in login for word in ("-X", each)), bootstrap=None)

    waiting = process.wait_for(lambda: [line for line in process.logs("waiting") if "hint" in line], 60, "the wait")

    assert process.metric("records_total") == 0
    assert obey(stream.kafka, waiting[0]["hint"]) == 1
    stream.await_verdicts(process, 4)
    assert_validated_with_their_timestamps(stream)


def test_a_limit_that_returns_under_a_running_gate_is_lifted_again(stream):
    process = backlog(stream).start()
    stream.await_verdicts(process, 4)
    entry = ConfigEntry(BEFORE, None, incremental_operation=AlterConfigOpType.DELETE)
    resource = ConfigResource("topic", f"{stream.topic}.validated", incremental_configs=[entry])
    stream.kafka.admin.incremental_alter_configs([resource])[resource].result(30)
    wait_until(lambda: BEFORE not in own_settings(stream, ".validated"))

    stream.send(readings([4]), timestamp=LAST_WEEK_MS)

    stream.await_verdicts(process, 5)
    assert offsets(stream.validated()) == [0, 1, 3, 4]
    assert process.logs("timestamp_limits_lifted")[0]["settings"] == [BEFORE]


def test_a_redrive_says_how_to_lift_the_limit_and_warns_of_retention(stream):
    judge(backlog(stream))
    stream.rewrite("fields: {level: double}")
    change = f"kafka-configs.sh --alter --topic {stream.topic}.validated --add-config"
    obey(stream.kafka, f"{change} {BEFORE}={DAY_MS},retention.ms={6 * DAY_MS}")
    wait_until(lambda: own_settings(stream, ".validated")[BEFORE] == str(DAY_MS))

    refusal = say(stream, "quarantine redrive", "--apply", exit_code=3)

    assert "Older than the retention of" in say(stream, "quarantine redrive")
    assert obey(stream.kafka, refusal) == 1
    wait_until(lambda: own_settings(stream, ".validated")[BEFORE] == NO_LIMIT)
    done = redrive(stream, "--apply")
    assert (done["released"], done["past_retention"]) == (1, 1)
    assert ask(stream, "quarantine summary")["waiting"] == 0
    assert "expire at once" in next(line["problem"] for line in prepare(stream) if line["event"] == "topic_unsuitable")
