"""A batch's values are grouped by their frames as if each were read, and without reading each."""

from copy import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.formats.framing import FRAME_HEADERS, Grouped, framing_of
from gatekeeper.kafka.records import Records
from tests.formats.test_other_framings import APICURIO_PROTOBUF, AVRO, BODY, FRAMES, ID, JSON, RIDE, WIRES
from tests.support.judging import examples

_STARTS = [b"", b"{", b"[", b"\0\0\0\0\7", bytes(8), *(value.removesuffix(BODY) for _, value, *_ in FRAMES.values())]
_PIECES = st.sampled_from([b"\0", b"\2", b"\x08", b"\n", b"\x80", b"\6\n\4Ride", b"\x86\0\n\4Ride", b"\x08\0\0\0\0"])
_ENDS = st.lists(_PIECES | st.binary(max_size=2), max_size=3).map(b"".join)
_ODD_HEADERS = st.lists(
    st.tuples(st.sampled_from([*sorted(FRAME_HEADERS), "x"]), st.sampled_from([None, b"", bytes(8)]))
)
_HEADERS = st.sampled_from([headers for _, _, headers, *_ in FRAMES.values()]) | _ODD_HEADERS
_ALIKE = st.builds(
    lambda start, ends, headers: [(None if end is None else start + end, headers) for end in ends],
    st.sampled_from(_STARTS),
    st.lists(st.none() | _ENDS, max_size=6),
    _HEADERS,
)
USUAL = {name: case[:3] for name, case in FRAMES.items()} | {
    "Avro": (AVRO, b"\0\0\0\0\7" + BODY, []),
    "Avro's id in a header": (AVRO, BODY, [("__value_schema_id", b"\1" + ID.bytes)]),
    "plain JSON": (JSON, b"{}", []),
    "a name in a header, and a string first": (APICURIO_PROTOBUF, b"\n\4Ride", RIDE),
}
READ_SINGLY = {"the hundredth", "Glue with zlib", "Glue's index", "Glue's, packed", "with indexes"}
"""Compressed bodies, numbers of several bytes, and an order that no serializer writes."""


def _plain(grouped):
    rows = [(head, list(own)) for head, own in grouped.rows.items()]
    return rows, grouped.faults, [grouped.values[row] for _, own in rows for row in own]


def grouped_together(framing, records):
    return _plain(Records.of_rows((0, 0, None, value, headers) for value, headers in records).grouped(framing))


def grouped_singly(framing, records):
    return _plain(Grouped.of([framing.read(value, headers) for value, headers in records]))


@pytest.mark.parametrize("wire", WIRES, ids=lambda wire: wire.text)
@examples(60)
@given(parts=st.lists(_ALIKE, max_size=4), chance=st.randoms())
def test_a_batch_is_grouped_as_its_values_are_read_one_by_one(wire, parts, chance):
    records = [record for part in parts for record in part]
    chance.shuffle(records)

    assert grouped_together(framing_of(wire), records) == grouped_singly(framing_of(wire), records)


@pytest.mark.parametrize("name", sorted(USUAL.keys() - READ_SINGLY))
def test_a_frame_that_many_records_share_is_read_once(name):
    wire, value, headers = USUAL[name]
    records = [(value + b"%d" % number, [("trace", b"%d" % number), *headers]) for number in range(100)]
    framing, reads = copy(framing_of(wire)), []
    framing.read = lambda *record: reads.append(record) or framing_of(wire).read(*record)

    assert grouped_together(framing, records) == grouped_singly(framing_of(wire), records)
    assert len(reads) <= 1
