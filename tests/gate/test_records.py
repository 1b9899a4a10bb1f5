"""What becomes of single records: their bytes, their place, and the headers that the gate adds."""

import json
import os
import time
from dataclasses import replace

from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference

from tests.support.judging import body, framed, record
from tests.support.protocol import send_with_header_name
from tests.support.stream import READING, offsets, readings, reasons
from tests.support.topics import Raw, headers_of, read_avro

BLOB = record("Blob", id="long", level="double", data="bytes")


def blob(size, level=1.0):
    return {"id": 0, "level": level, "data": os.urandom(size)}


def test_a_validated_record_is_the_original_with_its_source_added(stream):
    stream.create()
    headers = [("a", b"1"), ("gatekeeper.source", b"forged"), ("a", b"2"), ("n", None), ("e", b"")]
    (sent,) = stream.send(readings([5]), key=b"plain string", timestamp=1_700_000_000_123, headers=headers)

    stream.run()

    (got,) = stream.validated()
    assert (got.key(), got.value(), got.timestamp()[1]) == (b"plain string", sent.value, 1_700_000_000_123)
    source = f"{stream.topic}/0/0".encode()
    assert got.headers() == [("a", b"1"), ("a", b"2"), ("n", None), ("e", b""), ("gatekeeper.source", source)]


def test_a_quarantined_record_says_why_and_is_stamped_now(stream):
    stream.create()
    stale = [("trace", b"t1"), ("gatekeeper.incident", b"old"), ("gatekeeper.reason", b"old")]
    (sent,) = stream.send([{"id": 1, "level": 250.5}], key=b"k", timestamp=1_600_000_000_000, headers=stale)
    began_ms = time.time() * 1000

    stream.run()

    (got,) = stream.quarantined()
    assert (got.key(), got.value()) == (b"k", sent.value)
    assert got.timestamp()[1] >= began_ms
    assert [(name, value.decode()) for name, value in got.headers()] == [
        ("trace", "t1"),
        ("gatekeeper.source", f"{stream.topic}/0/0"),
        ("gatekeeper.reason", "out_of_range"),
        ("gatekeeper.field", "level"),
        ("gatekeeper.contract", "test@1.0.0"),
        ("gatekeeper.timestamp", "1600000000000"),
        ("gatekeeper.detail", "level is 250.5, expected 0 to 100"),
        (
            "gatekeeper.finding",
            '{"v":1,"findings":[{"kind":"out_of_range","reason":"out_of_range","field":"level",'
            '"figures":{"range":[0.0,100.0],"value":250.5}}]}',
        ),
    ]


def test_values_that_are_not_registry_avro_cost_only_themselves(stream, registry):
    stream.create(reader=READING, rules="reader_schemas: [reader.avsc]\nfields: {level: double}")
    (good,) = stream.encode(readings([1]))
    protobuf = registry.register("other-value", "{}", schema_type="PROTOBUF")
    bare = body(READING, {"id": 0, "level": 2.0})
    stream.send_raw(
        [
            None,
            b"",
            b'{"a":1}',
            b"\x07\x08\x09",
            bare,
            good.value + b"\0",
            framed(999_999, bare),
            framed(protobuf.id, bare),
            good,
        ]
    )

    stream.run()

    assert [(offset, m.value()) for offset, m in zip([0, 8], stream.validated(), strict=True)] == [
        (0, None),
        (8, good.value),
    ]
    quarantined = stream.quarantined()
    assert reasons(quarantined) == ["not_framed"] * 4 + ["undecodable", "unknown_schema", "unsupported_format"]
    assert quarantined[0].value() == b""
    assert "looks like JSON" in headers_of(quarantined[1])["gatekeeper.detail"]


def test_an_id_in_the_header_is_used_and_kept(stream):
    stream.create()
    sent = stream.send(readings([0, 500]), id_in_header=True)

    stream.run()

    for message, original in zip([*stream.validated(), *stream.quarantined()], sent, strict=True):
        assert message.headers()[0] == original.headers[0]
    assert read_avro(stream.kafka.bootstrap, stream.registry.url, f"{stream.topic}.validated") == readings([0])


def test_references_are_followed_through_other_subjects_and_fetched_once(stream, registry):
    stream.create("fields: {trip.start.lat: {type: double, max: 90}}")
    registry.register("point", json.dumps(record("Point", lat="double")))
    to_point = {"name": "Point", "subject": "point", "version": 1}
    registry.register("trip", json.dumps(record("Trip", start="Point")), [to_point])
    references = [SchemaReference("Trip", "trip", 1), SchemaReference("Point", "point", 1)]
    for name in ("Ride", "Tour"):
        schema = Schema(json.dumps(record(name, trip="Trip")), "AVRO", references[:1])
        stream.send([{"trip": {"start": {"lat": lat}}} for lat in (25.5, 91.0)], schema)
    registry.requests.clear()

    stream.run()

    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0, 2], [1, 3])
    assert sum(path.startswith("/subjects/point/") for _, path in registry.requests) == 1


def test_every_record_keeps_its_partition_whatever_placed_it(stream):
    stream.create(partitions=4)
    producer = Producer({"bootstrap.servers": stream.kafka.bootstrap, "partitioner": "murmur2_random"})
    placed = {}
    for index, raw in enumerate(stream.encode(readings([1, 101] * 50))):
        producer.produce(
            stream.topic, raw.value, f"key-{index}", on_delivery=lambda _, m: placed.update({m.key(): m.partition()})
        )
    producer.flush()

    stream.run()

    assert {m.key(): m.partition() for m in [*stream.validated(), *stream.quarantined()]} == placed
    assert set(placed.values()) == {0, 1, 2, 3}


def test_a_default_is_put_in_under_the_same_schema_id_and_marked(stream):
    stream.create("fields: {level: {type: double, max: 100, on_fail: default, default: 7}}")
    sent = stream.send(readings([1, 500]))

    stream.run()

    first, second = stream.validated()
    assert "gatekeeper.defaulted" not in headers_of(first)
    assert (headers_of(second)["gatekeeper.defaulted"], second.value()[:5]) == ("level", sent[1].value[:5])
    assert read_avro(stream.kafka.bootstrap, stream.registry.url, f"{stream.topic}.validated") == readings([1, 7])


def test_a_failing_record_just_under_the_size_limit_is_quarantined_whole(stream):
    stream.create(config={"max.message.bytes": 200_000})
    sent = stream.send([blob(199_900, level=-1.0), blob(199_900)], BLOB)

    stream.run()

    assert [m.value() for m in [*stream.quarantined(), *stream.validated()]] == [raw.value for raw in sent]


def test_a_record_that_no_output_topic_takes_leaves_a_pointer_and_the_rest_go_on(stream):
    stream.create()
    stream.kafka.create_topic(f"{stream.topic}.validated", 1, {"max.message.bytes": 20_000})
    stream.kafka.create_topic(f"{stream.topic}.quarantine", 1, {"max.message.bytes": 60_000})
    sent = stream.send([blob(9000), blob(40_000), blob(9000), blob(90_000), blob(90_000, -1.0), blob(9000)], BLOB)

    stream.run()

    assert offsets(stream.validated()) == [0, 2, 5]
    quarantined = stream.quarantined()
    assert (offsets(quarantined), reasons(quarantined)) == ([1, 3, 4], ["too_large"] * 3)
    assert [message.value() for message in quarantined] == [sent[1].value, b"", b""]
    assert f"stays only at {stream.topic}/0/4; level is -1" in headers_of(quarantined[2])["gatekeeper.detail"]


def test_a_record_that_fits_only_when_compressed_is_forwarded(stream):
    stream.create(config={"max.message.bytes": 100_000})
    (raw,) = stream.encode([{"id": 0, "level": 1.0, "data": bytes(2_000_000)}], BLOB)
    producer = Producer(
        {"bootstrap.servers": stream.kafka.bootstrap, "compression.type": "gzip", "message.max.bytes": 2**22}
    )
    producer.produce(stream.topic, raw.value)
    producer.flush()

    stream.run()

    assert [message.value() for message in stream.validated()] == [raw.value]


def test_a_batch_that_the_broker_refuses_is_narrowed_to_the_records_at_fault(stream):
    stream.create()
    stream.kafka.create_topic(f"{stream.topic}.validated", 1, {"cleanup.policy": "compact"})
    stream.send_raw(
        [
            replace(raw, key=None if i in (3, 17) else b"%d" % i)
            for i, raw in enumerate(stream.encode(readings([1] * 30)))
        ]
    )

    stream.run()

    assert offsets(stream.validated()) == [offset for offset in range(30) if offset not in (3, 17)]
    assert offsets(stream.quarantined()) == [3, 17]
    assert f"{stream.topic}.validated refuses the record" in headers_of(stream.quarantined()[0])["gatekeeper.detail"]


def test_many_records_that_are_refused_for_one_cause_are_found_together(stream):
    stream.create()
    stream.kafka.create_topic(f"{stream.topic}.validated", 1, {"cleanup.policy": "compact"})
    stream.send(readings([1] * 3000), key=lambda row: None if row["id"] % 2 else b"%d" % row["id"])

    process = stream.run()

    assert (offsets(stream.validated()), len(stream.quarantined())) == (list(range(0, 3000, 2)), 1500)
    assert len(process.logs("record_refused")) == 1


def test_a_header_name_that_is_not_text_costs_one_record_however_often_it_is_read(stream, registry):
    stream.create()
    first, second = stream.encode(readings([1, 2]))
    send_with_header_name(stream.kafka.bootstrap, stream.topic, first.value, b"\xff\xfe")
    stream.send_raw([second])
    registry.fail(503, only=lambda _, path: path.startswith("/schemas/"))
    process = stream.start()

    process.wait_for(lambda: process.logs("waiting") and process.metric("registry_errors_total") >= 2)
    registry.heal()

    stream.await_verdicts(process, 2)
    assert (reasons(stream.quarantined()), offsets(stream.validated())) == (["undecodable"], [1])


def test_the_detail_is_cut_to_a_bounded_size(stream):
    names = [f"field_with_a_long_name_{index}" for index in range(200)]
    stream.create("fields:\n" + "".join(f"  {name}: {{type: string, values: [a]}}\n" for name in names))
    stream.send([dict.fromkeys(names, "ü" * 500)], record(**dict.fromkeys(names, "string")))

    stream.run()

    detail = dict(stream.quarantined()[0].headers())["gatekeeper.detail"]
    assert 2000 < len(detail) <= 2048
    assert detail.decode().endswith("…")


def test_a_value_over_the_gates_own_limit_is_not_decoded(stream):
    stream.create(config={"max.message.bytes": 20 * 2**20})
    stream.send_raw([Raw(framed(1, bytes(17 * 2**20))), *stream.encode(readings([1]))])

    stream.run()

    assert (reasons(stream.quarantined()), offsets(stream.validated())) == (["too_large"], [1])
