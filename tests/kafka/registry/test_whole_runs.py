"""The real gate and commands on a real broker, before registries with habits of their own."""

import json
import random
import uuid

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient

from gatekeeper.cli.main import main
from gatekeeper.contract.loader import load_contract
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.mirror import SubjectMirror
from tests.servers.registry_profiles import CONFLUENT, KARAPACE, REDPANDA, ImitatedRegistry
from tests.support.encryption import CIPHERTEXT, encrypting, tagged
from tests.support.judging import body, framed, record
from tests.support.registries import Log, forward, lookups, poll_until, settled
from tests.support.stream import READING, offsets, readings, reasons
from tests.support.topics import headers_of

BODY = body(READING, readings([1])[0])


@pytest.fixture
def registry(request):
    with ImitatedRegistry(request.param) as server:
        yield server


def on(profile):
    return pytest.mark.parametrize("registry", [profile], ids=[profile.name], indirect=True)


@on(KARAPACE)
def test_a_stray_first_record_on_a_topic_with_no_subject_gets_its_verdict_once_good_ones_follow(stream, registry):
    stream.create()
    stream.send_raw([framed(999_999, BODY)])
    process = stream.start()
    process.wait_for(lambda: process.logs("waiting"), what="the wait to begin")

    stream.send_raw([framed(registry.register("shop.Reading", READING).id, BODY)] * 2)

    process.wait_for(lambda: process.metric("records_total") == 3, 60, "three verdicts")
    assert (reasons(stream.quarantined()), offsets(stream.validated())) == (["unknown_schema"], [1, 2])
    assert "no usable schema with id 999999" in stream.command("quarantine", "list")


@on(REDPANDA)
def test_an_id_that_another_teams_registry_happens_to_have_does_not_vouch_for_it(stream, registry):
    stream.create()
    theirs = registry.register("theirs-value", record("Theirs", flag="boolean")).id
    stream.send_raw([framed(theirs, BODY), *[framed(77, BODY)] * 5])
    connection = Connection({"bootstrap.servers": stream.kafka.bootstrap}, {"url": registry.url})

    left = settled(Registry(connection, stream.topic, stream.group), [theirs, 77])

    assert "probably not the one that this topic's producers use" in left[77].message


@on(REDPANDA)
def test_one_bare_body_gets_its_verdict_where_the_topic_shows_that_nobody_uses_the_registry(stream, registry):
    stream.create()
    stream.send_raw([framed(2**30 + number, BODY) for number in range(250)])
    connection = Connection({"bootstrap.servers": stream.kafka.bootstrap}, {"url": registry.url})

    assert Registry(connection, stream.topic, stream.group).lookup(2**30).reason == "unknown_schema"


@on(REDPANDA)
def test_thousands_of_bare_bodies_cost_few_lookups_and_no_good_record(stream, registry):
    stream.create()
    rng, good = random.Random(3), framed(registry.register(f"{stream.topic}-value", READING).id, BODY)
    bare = [body(READING, {"id": 0, "level": rng.random()}) for _ in range(8000)]
    stream.send_raw([*bare[:4000], good, b"\x01" + bytes(range(39)), *bare[4000:], good])
    registry.hang(0.02)

    process = stream.run()

    details = [headers_of(message)["gatekeeper.detail"] for message in stream.quarantined()]
    assert (len(details), offsets(stream.validated())) == (8001, [4000, 8002])
    assert all("registry serializer" in detail for detail in details)
    assert len(process.logs("many_unknown_ids")) == 1
    assert lookups(registry) < 200


@on(CONFLUENT)
def test_ciphertext_is_forwarded_as_it_is_and_neither_fixed_nor_learned(stream, registry, tmp_path):
    user = tagged(record("User", email="string", age="int"), "email")
    stream.create(
        "fields: {email: {type: string, pattern: '@', on_fail: default, default: a@b}, age: {type: int, max: 120}}"
    )
    schema_id = registry.register(f":.eu:{stream.topic}-value", user, ruleSet=encrypting("PII")).id
    sent = [framed(schema_id, body(user, {"email": CIPHERTEXT, "age": age})) for age in (300, *range(100))]
    stream.send_raw(sent)

    process = stream.run()
    refusal = stream.command("quarantine", "redrive", "--fix", "email = 'a@b'", "--fix", "age = 30", exit_code=2)
    learned = tmp_path / "learned.yaml"
    servers = ["--bootstrap-servers", stream.kafka.bootstrap, "--schema-registry", registry.url]
    with pytest.raises(SystemExit, match="0"):
        main(["learn", "--topic", stream.topic, "-o", str(learned), *servers])

    assert [message.value() for message in stream.validated()] == sent[1:]
    assert [line["fields"] for line in process.logs("fields_encrypted")] == ["User.email"]
    assert registry.ids_under(f":.eu:{stream.topic}.validated-value") == [schema_id]
    assert "email is encrypted" in refusal
    assert [field.name for field in load_contract(learned).fields] == ["age"]


@pytest.fixture
def theirs(apicurio):
    with SchemaRegistryClient({"url": apicurio.url}) as client:
        yield client


def test_the_real_apicurio_resolves_references_rules_out_a_flood_and_keeps_a_mirror(apicurio, theirs, topic):
    source, mirrored = f"{topic}-value", f"{topic}.validated-value"
    theirs.register_schema(f"{topic}.point", Schema(json.dumps(record("Point", lat="double")), "AVRO"))
    to_point = [SchemaReference("Point", f"{topic}.point", 1)]
    trip = theirs.register_schema(f"{topic}.trip", Schema(json.dumps(record("Trip", start="Point")), "AVRO", to_point))
    first = theirs.register_schema(source, Schema(json.dumps(record(a="int")), "AVRO"))
    theirs.set_compatibility(source, "FORWARD")
    second = theirs.register_schema(source, Schema(json.dumps(record(a="int", b="int")), "AVRO"))
    client, log = Registry(Connection({}, {"url": apicurio.url, "timeout": "60"}), topic), Log()
    mirror, flood = SubjectMirror(client, log.logger), range(2**30, 2**30 + 2000)

    assert settled(client, [*flood, uuid.uuid4(), trip, first, second]) == {}
    forward(mirror, client, second)
    forward(mirror, client, first)
    poll_until(mirror, lambda: mirrored in theirs.get_subjects() and len(theirs.get_versions(mirrored)) == 2)

    assert client.lookup(trip).field(("start",)).children == ("lat",)
    assert [theirs.get_version(mirrored, number).schema_id for number in (1, 2)] == [first, second]
    assert (client.mode(mirrored), mirror.unregistered) == ("FORWARD", 0)
