"""confluent-kafka's own client, serializer and deserializer work against the loopback registry."""

import json
import uuid
from contextlib import ExitStack

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.serialization import MessageField, SerializationContext

from gatekeeper.demo.registry import LoopbackRegistry


def record(name, **fields):
    return json.dumps({"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]})


PLACE = record("Place", city="string")
RIDE = record("Ride", pickup="Place")
SHILLONG = {"city": "Shillong"}


@pytest.fixture
def loopback():
    with LoopbackRegistry() as server:
        yield server


@pytest.fixture
def client(loopback):
    """Makes clients. Each has an empty cache, so that its answers come from the server."""
    with ExitStack() as made:
        yield lambda: made.enter_context(SchemaRegistryClient({"url": loopback.url, "timeout": 10}))


def context():
    return SerializationContext("rides", MessageField.VALUE, [])


def test_a_record_with_its_id_in_front_is_read_back(loopback, client):
    value = AvroSerializer(client(), PLACE)(SHILLONG, context())

    assert value[:5] == b"\0" + loopback.register("rides-value", PLACE).id.to_bytes(4)
    assert AvroDeserializer(client())(value, context()) == SHILLONG


def test_a_record_with_its_guid_in_a_header_is_read_back(loopback, client):
    sent = context()
    value = AvroSerializer(client(), PLACE, conf={"schema.id.serializer": header_schema_id_serializer})(SHILLONG, sent)

    guid = uuid.UUID(loopback.register("rides-value", PLACE).guid)
    assert sent.headers == [("__value_schema_id", b"\1" + guid.bytes)]
    assert AvroDeserializer(client())(value, sent) == SHILLONG


def test_a_reader_follows_references(loopback, client):
    place = loopback.register("places/shared", PLACE)
    ride = Schema(RIDE, "AVRO", [SchemaReference("Place", "places/shared", place.version)])

    value = AvroSerializer(client(), ride)({"pickup": SHILLONG}, context())

    assert AvroDeserializer(client())(value, context()) == {"pickup": SHILLONG}


@pytest.mark.parametrize("use_latest", [False, True])
def test_a_producer_that_may_not_register_finds_its_schema(loopback, client, use_latest):
    loopback.register("rides-value", record("Place"))
    latest = loopback.register("rides-value", PLACE)
    settings = {"auto.register.schemas": False, "use.latest.version": use_latest}

    value = AvroSerializer(client(), PLACE, conf=settings)(SHILLONG, context())

    assert int.from_bytes(value[1:5]) == latest.id


def test_a_schema_has_one_id_under_every_subject_however_it_is_spaced(loopback, client):
    loopback.register("b", '"string"')
    first = loopback.register("a", PLACE)
    second = loopback.register("b", json.dumps(json.loads(PLACE), indent=2))

    assert (second.id, second.guid, second.version) == (first.id, first.guid, 2)
    assert loopback.register("a", PLACE) == first
    assert client().get_subjects() == ["a", "b"]
    assert client().get_versions("b") == [1, 2]
    assert {(use.subject, use.version) for use in client().get_schema_versions(first.id)} == {
        ("a", 1),
        ("b", 2),
    }


def test_another_format_keeps_its_type(loopback, client):
    registered = loopback.register("a", 'syntax = "proto3"; message Place {}', schema_type="PROTOBUF")

    assert client().get_schema(registered.id).schema_type == "PROTOBUF"


@pytest.mark.parametrize(
    ("ask", "status", "code"),
    [
        (lambda c: c.get_latest_version("absent"), 404, 40401),
        (lambda c: c.lookup_schema("absent", Schema(PLACE)), 404, 40401),
        (lambda c: c.get_version("places", 2), 404, 40402),
        (lambda c: c.get_schema(0), 404, 40403),
        (lambda c: c.get_schema(2), 404, 40403),
        (lambda c: c.get_schema_by_guid(str(uuid.UUID(int=0))), 404, 40403),
        (lambda c: c.lookup_schema("places", Schema('"string"')), 404, 40403),
        (lambda c: c.register_schema("places", Schema("{")), 422, 42201),
        (lambda c: c.register_schema("a", Schema(RIDE, "AVRO", [SchemaReference("Place", "absent", 1)])), 422, 42201),
        (lambda c: c.get_version("places", 0), 422, 42202),
    ],
)
def test_a_refusal_has_confluents_code(loopback, client, ask, status, code):
    loopback.register("places", PLACE)

    with pytest.raises(SchemaRegistryError) as refusal:
        ask(client())

    assert (refusal.value.http_status_code, refusal.value.error_code) == (status, code)
