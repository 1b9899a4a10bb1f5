"""The frames of Protobuf, Glue and Apicurio, against bytes as their own serializers write them."""

import zlib
from uuid import UUID

import pytest

from gatekeeper.formats.framing import Framed, GlobalId, Grouped, framing_of
from gatekeeper.formats.interface import MessageChoice
from gatekeeper.formats.wire import SHORT_WIRES, BodyName, FramingName, IdKind, Wire
from gatekeeper.limits import MAX_RECORD_BYTES

ID = UUID(int=0xABCDEF)
BODY = b"\x08\x96\x01"
AVRO, PROTOBUF, JSON, GLUE, APICURIO = (SHORT_WIRES[each] for each in ("avro", "protobuf", "json", "glue", "apicurio"))
GLUE_PROTOBUF, APICURIO_PROTOBUF = (each.with_body(BodyName.PROTOBUF) for each in (GLUE, APICURIO))
APICURIO_2 = Wire(FramingName.APICURIO, id=IdKind.GLOBAL, id_bytes=8)
WIRES = (AVRO, PROTOBUF, JSON, GLUE, GLUE_PROTOBUF, APICURIO, APICURIO_2, APICURIO_PROTOBUF)
GLOBAL_7, CONTENT_7 = ([(f"apicurio.value.{kind}Id", (7).to_bytes(8))] for kind in ("global", "content"))
RIDE = [*GLOBAL_7, ("apicurio.protobuf.type", b"Ride")]


def hexed(text):
    return bytes.fromhex(text)


def at(*indexes):
    return MessageChoice(indexes=indexes)


FRAMES = {
    "the first message": (PROTOBUF, hexed("00 00000007 00") + BODY, [], 7, at(0)),
    "the first, spelt out": (PROTOBUF, hexed("00 00000007 0200") + BODY, [], 7, at(0)),
    "the second": (PROTOBUF, hexed("00 00000007 0202") + BODY, [], 7, at(1)),
    "a nested one": (PROTOBUF, hexed("00 00000007 040202") + BODY, [], 7, at(1, 1)),
    "the hundredth": (PROTOBUF, hexed("00 00000007 02c601") + BODY, [], 7, at(99)),
    "a GUID": (PROTOBUF, b"\1" + ID.bytes + b"\0" + BODY, [], ID, at(0)),
    "in a header": (PROTOBUF, BODY, [("__value_schema_id", b"\1" + ID.bytes + hexed("0202"))], ID, at(1)),
    "Glue": (GLUE, b"\3\0" + ID.bytes + BODY, [], ID, None),
    "Glue with zlib": (GLUE, b"\3\5" + ID.bytes + zlib.compress(BODY), [], ID, None),
    "Glue's index": (GLUE_PROTOBUF, b"\3\0" + ID.bytes + hexed("8101") + BODY, [], ID, MessageChoice(rank=129)),
    "Glue's, packed": (GLUE_PROTOBUF, b"\3\5" + ID.bytes + zlib.compress(b"\2" + BODY), [], ID, MessageChoice(rank=2)),
    "Apicurio 2": (APICURIO, BODY, GLOBAL_7, GlobalId(7), None),
    "Apicurio's last header": (APICURIO, BODY, [(GLOBAL_7[0][0], bytes(8)), *GLOBAL_7], GlobalId(7), None),
    "Apicurio's content": (APICURIO_2, BODY, CONTENT_7, 7, None),
    "Apicurio's 8 bytes": (APICURIO_2, hexed("00 0000000000000007") + BODY, [], GlobalId(7), None),
    "Apicurio 3": (APICURIO, hexed("00 00000007") + BODY, [], 7, None),
    "Apicurio's name": (APICURIO_PROTOBUF, b"\0\0\0\0\7\6\n\4Ride" + BODY, [], 7, MessageChoice(name="Ride")),
    "with indexes": (APICURIO_PROTOBUF, b"\0\0\0\0\7\2\2\6\n\4Ride" + BODY, [], 7, MessageChoice(name="Ride")),
    "indexes alone": (APICURIO_PROTOBUF, hexed("00 00000007 0202") + BODY, [], 7, at(1)),
    "a name in a header": (APICURIO_PROTOBUF, BODY, RIDE, GlobalId(7), MessageChoice(name="Ride")),
    "a name in both": (APICURIO_PROTOBUF, b"\6\n\4Ride" + BODY, RIDE, GlobalId(7), MessageChoice(name="Ride")),
}
each_frame = pytest.mark.parametrize(("wire", "value", "headers", "schema_id", "choice"), FRAMES.values(), ids=FRAMES)


@each_frame
def test_a_frame_gives_its_id_its_message_and_its_body(wire, value, headers, schema_id, choice):
    frame = framing_of(wire).read(value, headers)

    assert (frame.schema_id, frame.choice, frame.value[frame.body_start :]) == (schema_id, choice, BODY)


@each_frame
def test_a_record_under_another_schema_keeps_the_form_of_its_frame(wire, value, headers, schema_id, choice):
    framing, headers = framing_of(wire), [("trace", b"t"), *headers]
    other_id = UUID(int=9) if isinstance(schema_id, UUID) else type(schema_id)(9)
    other = choice and MessageChoice((2, 1), 5, "shop.Order")

    new_value, new_headers = framing.rewrite(framing.read(value, headers), headers, other_id, other, b"\x10\x01")

    frame = framing.read(new_value, new_headers)
    assert (frame.schema_id, frame.value[frame.body_start :]) == (other_id, b"\x10\x01")
    assert frame.choice in ((at(2, 1), MessageChoice(rank=5), MessageChoice(name="Order")) if choice else (None,))
    assert ({*dict(new_headers)}, new_value.startswith(b"\3\5")) == ({*dict(headers)}, value.startswith(b"\3\5"))


def test_a_global_id_is_never_taken_for_the_content_id_of_the_same_number():
    frames = [framing_of(APICURIO).read(BODY, headers) for headers in (GLOBAL_7, CONTENT_7, GLOBAL_7)]

    assert [list(rows) for _, rows in Grouped.of(frames).rows_by_id] == [[0, 2], [1]]


@pytest.mark.parametrize(
    ("wire", "value", "headers", "reason", "words"),
    [
        (GLUE, b"\3\5" + ID.bytes + b"not zlib", [], "undecodable", "zlib"),
        (GLUE, b"\3\5" + ID.bytes + zlib.compress(BODY)[:-2], [], "undecodable", "zlib"),
        (GLUE, b"\3\5" + ID.bytes + zlib.compress(BODY) + b"x", [], "undecodable", "zlib"),
        (GLUE, b"\3\7" + ID.bytes + BODY, [], "not_framed", "no schema id"),
        (GLUE, b"\0\0\0\0\7" + BODY, [], "unsupported_format", "in Confluent's framing"),
        (GLUE, b'{"a": 1}', [], "unsupported_format", "`wire: json`"),
        (JSON, b'\0\0\0\0\7{"a": 1}', [], "unsupported_format", "in Confluent's framing"),
        (JSON, b"\3\0" + ID.bytes + BODY, [], "unsupported_format", "in AWS Glue's framing"),
        (AVRO, BODY, GLOBAL_7, "unsupported_format", "in Apicurio's framing"),
        (AVRO, b"\0\x9a\x01\x04ab", GLOBAL_7, "unsupported_format", "in Apicurio's framing"),
        (APICURIO, BODY, [("apicurio.value.globalId", b"7")], "not_framed", "apicurio.value.globalId"),
        (APICURIO, b"{}", [*GLOBAL_7, ("apicurio.value.encoding", b"JSON")], "unsupported_format", "JSON encoding"),
        (PROTOBUF, BODY, [("__value_schema_id", b"\1" + ID.bytes + b"\1")], "undecodable", "which of its schema's"),
    ],
)
def test_a_value_that_the_framing_cannot_read_is_told_why(wire, value, headers, reason, words):
    found = framing_of(wire).read(value, headers)

    assert (found.reason, words in found.detail) == (reason, True)


@pytest.mark.parametrize("indexes", ["01", "0201", "06 02", "ffffffffff", ""])
def test_an_index_that_is_negative_or_cut_short_chooses_no_message(indexes):
    assert framing_of(PROTOBUF).read(hexed(f"00 00000007 {indexes}")).choice is None


def test_a_header_that_a_stream_processor_copied_does_not_outrank_confluents_frame():
    assert framing_of(AVRO).read(b"\0\0\0\0\x09" + BODY, GLOBAL_7).schema_id == 9


def test_a_body_may_unpack_to_the_limit_and_no_further_and_counts_as_that_large():
    within, past = (b"\3\5" + ID.bytes + zlib.compress(bytes(MAX_RECORD_BYTES + more)) for more in (0, 1))
    framing = framing_of(GLUE)

    assert (type(framing.read(within)), framing.read(past).reason) == (Framed, "too_large")
    assert framing.unpacked_sizes([within, past, None, b"\3\0" + ID.bytes]).tolist() == [MAX_RECORD_BYTES, 0, 0, 0]
