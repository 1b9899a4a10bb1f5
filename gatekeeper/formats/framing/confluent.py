"""Confluent's framing."""

from uuid import UUID

import numpy as np

from gatekeeper.columns.byte_column import ByteColumn
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.framing.frames import SCHEMA_ID_HEADER, TOMBSTONE, Framed, Framing, Headers, SchemaId
from gatekeeper.formats.framing.lookalikes import framing_seen, other_framing, without_id
from gatekeeper.formats.framing.message_choices import BAD_CHOICE, index_bytes, read_indexes, write_indexes
from gatekeeper.formats.interface import MessageChoice
from gatekeeper.formats.wire import DEFAULT_WIRE, BodyName, FramingName, Wire

_IDS_DISAGREE = ReadingKind.ID_HEADERS_DISAGREE.finding(header=SCHEMA_ID_HEADER)
_BAD_ID = ReadingKind.BAD_ID_HEADER.finding(header=SCHEMA_ID_HEADER)
_CLASSIC_BYTES = 5
_ID_BYTES = {0: _CLASSIC_BYTES, 1: 17}


class ConfluentFraming(Framing):
    """A 0 and a 4-byte id, or a 1 and a 16-byte GUID: before the body, or in a header, which outranks a prefix.

    For Protobuf the message's indexes follow the id, wherever that is. Where they cannot be read the frame has no
    choice, and it is left to the schema to say whether the record is damaged or of another format.
    """

    def __init__(self, wire: Wire = DEFAULT_WIRE) -> None:
        self._wire = wire
        self._has_indexes = wire.body is BodyName.PROTOBUF
        self.prefix_bytes = _CLASSIC_BYTES + self._has_indexes

    def read(self, value: bytes | None, headers: Headers | None = None) -> Framed | Finding:
        if value is None:
            return TOMBSTONE
        if headers and (ids := [text for name, text in headers if name == SCHEMA_ID_HEADER and text is not None]):
            # Java takes the last and Python the first, so two consumers would read two different records.
            return self._by_header(value, ids[0]) if ids.count(ids[0]) == len(ids) else _IDS_DISAGREE
        if headers and value[:5] != bytes(5) and framing_seen(value, headers) is FramingName.APICURIO:
            return other_framing(FramingName.APICURIO, self._wire)
        start = _ID_BYTES.get(value[0]) if value else None
        if start is None or len(value) < start:
            return without_id(value, self._wire.body)
        choice, end = (self._has_indexes and read_indexes(value, start)) or (None, start)
        return Framed(_schema_id(value), value, end, choice)

    def _by_header(self, value: bytes, header: bytes) -> Framed | Finding:
        start = _ID_BYTES.get(header[0]) if header else None
        if start is None or len(header) < start:
            return _BAD_ID
        choice, end = read_indexes(header, start) or (None, start)
        if end < len(header):
            return BAD_CHOICE if self._has_indexes else _BAD_ID
        return Framed(_schema_id(header), value, 0, choice)

    def prefixes(self, values: ByteColumn, headers: Headers) -> ByteColumn:
        if any(name == SCHEMA_ID_HEADER and text is not None for name, text in headers):
            return values.first_bytes(0)
        sizes = np.where(values.byte_at(0) == 1, _ID_BYTES[1], _ID_BYTES[0])
        return values.first_bytes(sizes + index_bytes(values.byte_at(sizes)) if self._has_indexes else sizes)

    def write(self, schema_id: SchemaId | None, choice: MessageChoice | None, body: bytes) -> bytes:
        assert schema_id is not None
        start = b"\0" + schema_id.to_bytes(4) if isinstance(schema_id, int) else b"\1" + schema_id.bytes
        return start + (write_indexes(choice) if choice else b"") + body

    def rewrite(
        self, old: Framed, headers: Headers, schema_id: SchemaId | None, choice: MessageChoice | None, body: bytes
    ) -> tuple[bytes, Headers]:
        if old.body_start:
            return self.write(schema_id, choice, body), headers
        new_id = self.write(schema_id, choice, b"")
        return body, [(name, new_id if name == SCHEMA_ID_HEADER else text) for name, text in headers]


CONFLUENT = ConfluentFraming()


def _schema_id(prefix: bytes) -> SchemaId:
    return UUID(bytes=prefix[1:17]) if prefix[0] else int.from_bytes(prefix[1:5])
