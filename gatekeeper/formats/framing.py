"""Which schema a Kafka value was written with, and where its Avro body starts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from gatekeeper.columns.columns import Fault
from gatekeeper.findings.reasons import Reason

SchemaId = int | UUID
SCHEMA_ID_HEADER = "__value_schema_id"

TOMBSTONE = Fault(Reason.TOMBSTONE, "the value is null (a tombstone), and the contract says `tombstones: quarantine`")
BARE_AVRO = Fault(
    Reason.NOT_FRAMED, "the value has no schema id; it looks like Avro written without a registry serializer"
)

_CLASSIC_BYTES = 5
_ID_BYTES = {0: _CLASSIC_BYTES, 1: 17}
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


class Grouped(NamedTuple):
    """Many values, sorted by their frames."""

    values: Sequence[Any]
    rows: Mapping[tuple[SchemaId, int], Sequence[int]]
    """By schema id and the start of the body, ascending."""
    faults: Mapping[int, Fault]

    @property
    def schema_ids(self) -> list[SchemaId]:
        return list(dict.fromkeys(schema_id for schema_id, _ in self.rows))


def group_frames(frames: Sequence[Framed | Fault]) -> Grouped:
    values = [frame.value if isinstance(frame, Framed) else None for frame in frames]
    return group_values(values, dict(enumerate(frames)))


def group_values(values: Sequence[bytes | None], framed: Mapping[int, Framed | Fault]) -> Grouped:
    """As `read_frame` would, but for the rows that are `framed` already. Each prefix is read only once."""
    prefixes = [value and value[:_CLASSIC_BYTES] for value in values]
    for row in framed:
        prefixes[row] = None
    rows: defaultdict[tuple[SchemaId, int], Sequence[int]] = defaultdict(list)
    singly: list[int] = []
    for prefix, its_rows in _rows_by(prefixes).items():
        if prefix and prefix[0] == 0 and len(prefix) == _CLASSIC_BYTES:
            rows[_schema_id(prefix), _CLASSIC_BYTES] = its_rows
        else:
            singly += its_rows
    others, faults = defaultdict(list), {}
    for row in sorted(singly):
        frame = framed.get(row) or read_frame(values[row])
        if isinstance(frame, Fault):
            faults[row] = frame
        else:
            others[frame.schema_id, frame.body_start].append(row)
    rows |= {head: sorted([*rows[head], *its_rows]) for head, its_rows in others.items()}
    return Grouped(values, rows, faults)


def _rows_by(prefixes: list[bytes | None]) -> Mapping[bytes | None, Sequence[int]]:
    if prefixes and prefixes.count(prefixes[0]) == len(prefixes):
        return {prefixes[0]: range(len(prefixes))}
    rows = defaultdict(list)
    for row, prefix in enumerate(prefixes):
        rows[prefix].append(row)
    return rows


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
