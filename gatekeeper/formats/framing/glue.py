"""AWS Glue's framing."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from uuid import UUID

from gatekeeper.columns.byte_column import ByteColumn, Numbers
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.framing.frames import TOMBSTONE, Framed, Framing, Headers, SchemaId
from gatekeeper.formats.framing.lookalikes import GLUE_BYTES, GLUE_STARTS, foreign
from gatekeeper.formats.framing.message_choices import read_rank, write_rank
from gatekeeper.formats.interface import MessageChoice
from gatekeeper.formats.wire import BodyName, Wire
from gatekeeper.limits import MAX_RECORD_BYTES

_PLAIN, _COMPRESSED = GLUE_STARTS
_TOO_LARGE = ReadingKind.UNPACKS_TOO_LARGE.finding(limit=MAX_RECORD_BYTES)
_DAMAGED = ReadingKind.MALFORMED_TEXT.finding(problem="the compressed body is not one whole zlib stream")


class GlueFraming(Framing):
    """A 3, then a 0 or for zlib a 5, and the UUID of a schema's version. Protobuf's one index is part of the body."""

    may_be_packed = True

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._has_rank = wire.body is BodyName.PROTOBUF
        self.prefix_bytes = GLUE_BYTES + self._has_rank

    def read(self, value: bytes | None, headers: Headers | None = None) -> Framed | Finding:
        if value is None:
            return TOMBSTONE
        if len(value) < GLUE_BYTES or not value.startswith(GLUE_STARTS):
            return foreign(value, headers, self._wire)
        if value.startswith(_COMPRESSED):
            body = _inflated(value)
            if isinstance(body, Finding):
                return body
            value = value[:GLUE_BYTES] + body
        choice, start = (self._has_rank and read_rank(value, GLUE_BYTES)) or (None, GLUE_BYTES)
        return Framed(_version_id(value[2:GLUE_BYTES]), value, start, choice)

    def write(self, schema_id: SchemaId | None, choice: MessageChoice | None, body: bytes) -> bytes:
        assert isinstance(schema_id, UUID)
        return _PLAIN + schema_id.bytes + (write_rank(choice) if choice else b"") + body

    def rewrite(
        self, old: Framed, headers: Headers, schema_id: SchemaId | None, choice: MessageChoice | None, body: bytes
    ) -> tuple[bytes, Headers]:
        return self.packed(old.value[:2] + self.write(schema_id, choice, body)[2:]), headers

    def packed(self, value: bytes) -> bytes:
        return value[:GLUE_BYTES] + zlib.compress(value[GLUE_BYTES:]) if value.startswith(_COMPRESSED) else value

    def unpacked_sizes(self, values: Sequence[bytes | None]) -> Numbers:
        column, sizes = ByteColumn.of(values), super().unpacked_sizes(values)
        rows = column.first_bytes(len(_COMPRESSED)).rows_equal_to(_COMPRESSED)
        sizes[rows] = [len(body) if isinstance(body, bytes) else 0 for body in map(_inflated, column[rows])]
        return sizes


@lru_cache(256)
def _version_id(data: bytes) -> UUID:
    return UUID(bytes=data)


def _inflated(value: bytes) -> bytes | Finding:
    stream = zlib.decompressobj()
    try:
        body = stream.decompress(value[GLUE_BYTES:], MAX_RECORD_BYTES + 1)
    except zlib.error:
        return _DAMAGED
    return _TOO_LARGE if len(body) > MAX_RECORD_BYTES else body if stream.eof and not stream.unused_data else _DAMAGED
