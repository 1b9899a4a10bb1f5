"""Starting and stopping a gate, and the flags that shape a run."""

import json
import signal

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import ConfigResource
from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.support.child import free_port
from tests.support.stream import LEVEL_RULES, READING, Stream, offsets, readings, reasons
from tests.support.topics import headers_of, read_avro, send_avro


def settings_of(kafka, topic):
    resource = ConfigResource("topic", topic)
    return {name: entry.value for name, entry in kafka.admin.describe_configs([resource])[resource].result().items()}


def topics_like(stream):
    found = stream.kafka.admin.list_topics(timeout=10).topics
    return {
        name.removeprefix(stream.topic): len(topic.partitions) for name, topic in found.items() if stream.topic in name
    }


def committed(stream, group=None):
    with Consumer({"bootstrap.servers": stream.kafka.bootstrap, "group.id": group or stream.group}) as consumer:
        return consumer.committed([TopicPartition(stream.topic, 0)], 10)[0].offset


def test_missing_output_topics_are_created_to_suit_the_source(stream, kafka):
    stream.create(partitions=3, config={"cleanup.policy": "compact", "retention.ms": 5_000_000})

    stream.run()

    assert topics_like(stream) == {"": 3, ".validated": 3, ".quarantine": 3, ".gatekeeper-state": 3}
    source, validated, quarantine, state = (
        settings_of(kafka, stream.topic + suffix) for suffix in ("", ".validated", ".quarantine", ".gatekeeper-state")
    )
    assert (validated["cleanup.policy"], validated["retention.ms"]) == ("compact", "5000000")
    assert (quarantine["cleanup.policy"], quarantine["retention.ms"]) == ("delete", str(30 * 86_400_000))
    assert int(quarantine["max.message.bytes"]) > int(source["max.message.bytes"]) + 4096
    assert state["cleanup.policy"] == "compact"


def test_unsuitable_topics_are_all_reported_with_the_commands_that_mend_them(stream, kafka):
    stream.create(partitions=3)
    kafka.create_topic(f"{stream.topic}.validated", 2)
    kafka.create_topic(f"{stream.topic}.quarantine", 3, {"cleanup.policy": "compact"})

    output = stream.run(exit_code=3).output

    assert f"--alter --topic {stream.topic}.validated --partitions 3" in output
    assert f"--topic {stream.topic}.quarantine --add-config cleanup.policy=delete" in output


def test_a_source_that_does_not_exist_stops_the_start(stream):
    stream.rewrite(LEVEL_RULES)

    assert f"the topic {stream.topic} does not exist" in stream.run(exit_code=3).output
    assert topics_like(stream) == {}


def test_a_wrong_address_stops_the_start_and_names_the_service(stream):
    stream.create()
    nowhere = f"127.0.0.1:{free_port()}"

    no_registry = stream.run(exit_code=3, registry_url=f"http://{nowhere}").output
    no_kafka = stream.run("-X", "max.poll.interval.ms=3000", exit_code=3, bootstrap=nowhere).output

    assert "the registry cannot be reached" in no_registry
    assert "Kafka did not answer" in no_kafka
    assert "Connection refused" in no_kafka
    assert "Traceback" not in no_registry + no_kafka


def test_the_plan_lists_what_a_run_needs_and_writes_nothing(stream, registry):
    stream.create(partitions=2)

    (plan,) = stream.report("run", "--plan")["plans"]

    assert [(t["name"].removeprefix(stream.topic), t["partitions"], t["exists"]) for t in plan["topics"]] == [
        (".validated", 2, False),
        (".quarantine", 2, False),
        (".gatekeeper-state", 2, False),
    ]
    assert [subject["name"] for subject in plan["subjects"]] == [
        f"{stream.topic}-value",
        f"{stream.topic}.validated-value",
    ]
    assert topics_like(stream) == {"": 2}
    assert {method for method, _ in registry.requests} == {"GET"}
    assert f"write on transactional_id prefixed {stream.group}." in stream.command("run", "--plan", connect=False)


def test_start_at_a_time_begins_with_the_first_record_from_then(stream):
    stream.create()
    stream.send(readings([1, 2, 3]), timestamp=lambda row: 1_767_225_600_000 + (row["id"] - 1) * 1000)

    stream.run(env={"GATEKEEPER_START": "2026-01-01T00:00:00Z"})

    assert offsets(stream.validated()) == [1, 2]


def test_sigterm_leaves_unjudged_records_for_the_next_run(stream):
    stream.create(LEVEL_RULES + "window: {size: 10, max_wait: 1h}")
    stream.send(readings(range(25)))
    process = stream.start()
    stream.await_verdicts(process, 20)

    process.signal(signal.SIGTERM)

    assert process.wait() == 0
    assert (offsets(stream.validated()), committed(stream)) == (list(range(20)), 20)
    stream.run()
    assert offsets(stream.validated()) == list(range(25))


def test_one_process_guards_a_folder_of_contracts(kafka, registry, gate, topic, tmp_path):
    streams = []
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        streams.append(each := Stream(kafka, registry, gate, f"{topic}-{name}", tmp_path / name).create())
        each.contract.write_text(each.contract.read_text().replace("name: test", f"name: {topic}-{name}"))
        each.send(readings([1, 500]))

    assert gate(tmp_path, "--until-end").wait() == 0
    shared_group = gate(tmp_path, "--group", "one")

    assert [(offsets(each.validated()), offsets(each.quarantined())) for each in streams] == [([0], [1])] * 2
    assert committed(streams[0], f"gatekeeper.{topic}-first") == 2
    assert shared_group.wait() == 2
    assert "2 contracts would share the group one" in shared_group.output


def test_an_incident_is_one_line_with_its_owner_however_many_records_and_partitions(stream):
    stream.create(LEVEL_RULES + "window: {size: 20}", partitions=3)
    stream.send(readings([500] * 120), partition=lambda row: row["id"] % 3)
    process = stream.start()
    stream.await_verdicts(process, 120)

    stream.send(readings([5] * 60), partition=lambda row: row["id"] % 3)
    stream.await_verdicts(process, 180)

    assert process.terminate() == 0
    (opened,) = process.logs("incident_opened")
    assert (opened["field"], opened["reason"], opened["team"]) == ("level", "fail_share", "testers")
    assert (
        opened["next"] == f"gatekeeper quarantine repair {stream.contract} {opened['episode']} --group {stream.group}"
    )
    assert [line["incident"] for line in process.logs("incident_closed")] == [opened["incident"]]
    assert {headers_of(message)["gatekeeper.incident"] for message in stream.quarantined()} == {opened["incident"]}
    assert len([json.loads(line) for line in process.output.splitlines()]) < 15


def test_it_works_with_a_real_registry(stream, apicurio, kafka):
    stream.create()
    send_avro(kafka.bootstrap, apicurio.url, stream.topic, READING, readings([1, 500]))
    stream.send_raw([b"\x01" + bytes(range(30)), b"\x00\xff\xff\xff\xff\x00", b"\x00\x00\x0f\x42\x3f\x00"])

    process = stream.run(registry_url=apicurio.url)

    assert read_avro(kafka.bootstrap, apicurio.url, f"{stream.topic}.validated") == readings([1])
    assert reasons(stream.quarantined()) == ["out_of_range"] + ["unknown_schema"] * 3
    assert process.logs("schema_not_registered") == []
    with SchemaRegistryClient({"url": apicurio.url}) as client:
        assert client.get_versions(f"{stream.topic}.validated-value") == [1]
