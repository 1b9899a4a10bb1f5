"""Which schema a Kafka value was written with, and where its Avro body starts."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from gatekeeper.avro.columns import Fault
from gatekeeper.reasons import Reason

SchemaId = int | UUID
SCHEMA_ID_HEADER = "__value_schema_id"

TOMBSTONE = Fault(Reason.TOMBSTONE, "the value is null (a tombstone), and the contract says `tombstones: quarantine`")
BARE_AVRO = Fault(
    Reason.NOT_FRAMED, "the value has no schema id; it looks like Avro written without a registry serializer"
)

_ID_BYTES = {0: 5, 1: 17}
_LOOKALIKES = (
    ((b"Obj\x01",), "an Avro file"),
    ((b"\xc3\x01",), "Avro's single-object encoding"),
    ((b"\x03\x00", b"\x03\x05"), "an AWS Glue frame"),
    ((b"\x1f\x8b",), "gzip"),
)


class Framed(NamedTuple):
    schema_id: SchemaId
    value: bytes
    body_start: int


def read_frame(value: bytes | None, id_headers: Sequence[bytes] = ()) -> Framed | Fault:
    """Split a value. `id_headers` are the non-null values of its SCHEMA_ID_HEADER, which outrank a prefix."""
    if value is None:
        return TOMBSTONE
    if id_headers:
        header = id_headers[0]
        if any(other != header for other in id_headers):
            # Java takes the last and Python the first, so two consumers would read two different records.
            return Fault(Reason.NOT_FRAMED, f"the record has several {SCHEMA_ID_HEADER} headers that disagree")
        if not header or len(header) != _ID_BYTES.get(header[0]):
            return Fault(Reason.NOT_FRAMED, f"the {SCHEMA_ID_HEADER} header holds neither a schema id nor a GUID")
        return Framed(_schema_id(header), value, 0)
    start = _ID_BYTES.get(value[0]) if value else None
    if start is None or len(value) < start:
        return Fault(Reason.NOT_FRAMED, f"the value has no schema id; {_guess(value)}")
    return Framed(_schema_id(value), value, start)


def _schema_id(prefix: bytes) -> SchemaId:
    return UUID(bytes=prefix[1:17]) if prefix[0] else int.from_bytes(prefix[1:5])


def _guess(value: bytes) -> str:
    if not value:
        return "it is empty"
    for prefixes, name in _LOOKALIKES:
        if value.startswith(prefixes):
            return f"it looks like {name}"
    text = value[:200].removeprefix(b"\xef\xbb\xbf").strip()
    if len(value) < 5 and text not in (b"{}", b"[]"):
        return f"at {len(value)} bytes it is too short to hold one"
    if text.startswith((b"{", b"[")):
        return "it looks like JSON"
    if text.isascii() and all(word.decode().isprintable() for word in text.split()):
        return "it looks like plain text"
    return "it may be Avro written without a registry serializer, or another binary format"
