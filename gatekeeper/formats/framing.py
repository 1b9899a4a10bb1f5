"""Finds the schema id of each Kafka value, and where its body starts."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import GuessKind
from gatekeeper.findings.record_kinds import ReadingKind

SchemaId = int | UUID
SCHEMA_ID_HEADER = "__value_schema_id"

TOMBSTONE = ReadingKind.TOMBSTONE.finding()
_IDS_DISAGREE = ReadingKind.ID_HEADERS_DISAGREE.finding(header=SCHEMA_ID_HEADER)
_BAD_ID = ReadingKind.BAD_ID_HEADER.finding(header=SCHEMA_ID_HEADER)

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
    """The values of a batch, grouped by their frames."""

    values: Sequence[Any]
    rows: Mapping[tuple[SchemaId, int], Sequence[int]]
    """The rows, in ascending order, of each schema id and start of the body."""
    faults: Mapping[int, Finding]

    @classmethod
    def of(cls, frames: Sequence[Framed | Finding]) -> "Grouped":
        values = [frame.value if isinstance(frame, Framed) else None for frame in frames]
        return _grouped(values, {}, enumerate(frames))

    @property
    def schema_ids(self) -> list[SchemaId]:
        return list(dict.fromkeys(schema_id for schema_id, _ in self.rows))


class Framing(ABC):
    """One way in which producers attach a schema id to a body."""

    prefix_bytes: int
    """The length of its usual frame. The values of a batch that share one are grouped without being read singly."""

    @abstractmethod
    def read(self, value: bytes | None, headers: Iterable[tuple[str, bytes | None]] = ()) -> Framed | Finding: ...

    @abstractmethod
    def id_in(self, prefix: bytes) -> SchemaId | None:
        """The id in the first `prefix_bytes` of a value, or None unless they are a whole frame."""

    def group(self, values: Sequence[bytes | None], framed: Mapping[int, Framed | Finding]) -> Grouped:
        """`framed` has the rows that the caller has read already, which must include any with an id in a header."""
        size = self.prefix_bytes
        prefixes = [value and value[:size] for value in values]
        for row in framed:
            prefixes[row] = None
        shared: dict[tuple[SchemaId, int], Sequence[int]] = {}
        singly: list[int] = []
        for prefix, rows in _rows_by(prefixes).items():
            if prefix and (schema_id := self.id_in(prefix)) is not None:
                shared[schema_id, size] = rows
            else:
                singly += rows
        return _grouped(values, shared, ((row, framed.get(row) or self.read(values[row])) for row in sorted(singly)))


class ConfluentFraming(Framing):
    """A 0 and a 4-byte id, or a 1 and a 16-byte GUID: before the body, or in a header, which outranks a prefix."""

    prefix_bytes = _CLASSIC_BYTES

    def read(self, value: bytes | None, headers: Iterable[tuple[str, bytes | None]] = ()) -> Framed | Finding:
        if value is None:
            return TOMBSTONE
        if headers and (ids := [text for name, text in headers if name == SCHEMA_ID_HEADER and text is not None]):
            header = ids[0]
            if any(other != header for other in ids):
                # Java takes the last and Python the first, so two consumers would read two different records.
                return _IDS_DISAGREE
            if not header or len(header) != _ID_BYTES.get(header[0]):
                return _BAD_ID
            return Framed(_schema_id(header), value, 0)
        start = _ID_BYTES.get(value[0]) if value else None
        if start is None or len(value) < start:
            return _without_id(value)
        return Framed(_schema_id(value), value, start)

    def id_in(self, prefix: bytes) -> SchemaId | None:
        return _schema_id(prefix) if prefix[0] == 0 and len(prefix) == _CLASSIC_BYTES else None

    def prefix_for(self, schema_id: int) -> bytes:
        return b"\0" + schema_id.to_bytes(4)


CONFLUENT = ConfluentFraming()


def _grouped(
    values: Sequence[bytes | None],
    shared: Mapping[tuple[SchemaId, int], Sequence[int]],
    frames: Iterable[tuple[int, Framed | Finding]],
) -> Grouped:
    """Joins rows that are grouped already with others that were read one at a time."""
    others, faults = defaultdict(list), {}
    for row, frame in frames:
        if isinstance(frame, Finding):
            faults[row] = frame
        else:
            others[frame.schema_id, frame.body_start].append(row)
    joined = {head: sorted([*shared.get(head, ()), *rows]) for head, rows in others.items()}
    return Grouped(values, {**shared, **joined}, faults)


def _rows_by(prefixes: list[bytes | None]) -> Mapping[bytes | None, Sequence[int]]:
    if prefixes and prefixes.count(prefixes[0]) == len(prefixes):
        return {prefixes[0]: range(len(prefixes))}
    rows = defaultdict(list)
    for row, prefix in enumerate(prefixes):
        rows[prefix].append(row)
    return rows


def _schema_id(prefix: bytes) -> SchemaId:
    return UUID(bytes=prefix[1:17]) if prefix[0] else int.from_bytes(prefix[1:5])


def _without_id(value: bytes) -> Finding:
    if not value:
        return _too_short(0)
    for prefixes, name in _LOOKALIKES:
        if value.startswith(prefixes):
            return _unframed(GuessKind.OTHER_FORMAT, name)
    text = value[:200].removeprefix(b"\xef\xbb\xbf").strip()
    if len(value) < 5 and text not in (b"{}", b"[]"):
        return _too_short(len(value))
    if text.startswith((b"{", b"[")):
        return _unframed(GuessKind.OTHER_FORMAT, "JSON")
    if text.isascii() and all(word.decode().isprintable() for word in text.split()):
        return _unframed(GuessKind.OTHER_FORMAT, "plain text")
    return _unframed(GuessKind.BINARY, "Avro written without a registry serializer")


# Records that share one finding are judged and worded together.
@cache
def _too_short(size: int) -> Finding:
    return ReadingKind.NO_SCHEMA_ID.finding(empty=not size, size=size or None)


@cache
def _unframed(kind: GuessKind, name: str) -> Finding:
    return ReadingKind.NO_SCHEMA_ID.finding(guess=kind.guess(format=name))
