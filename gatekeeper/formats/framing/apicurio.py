"""Apicurio's framings, in versions 2 and 3."""

from typing import NamedTuple

import numpy as np

from gatekeeper.columns.byte_column import NULL_SIZE, ByteColumn
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.framing.frames import (
    CONTENT_ID_HEADER,
    ENCODING_HEADER,
    GLOBAL_ID_HEADER,
    MESSAGE_TYPE_HEADER,
    TOMBSTONE,
    Framed,
    Framing,
    GlobalId,
    Head,
    Headers,
    SchemaId,
)
from gatekeeper.formats.framing.lookalikes import foreign
from gatekeeper.formats.framing.message_choices import (
    FIRST_MESSAGE,
    index_bytes,
    named,
    read_indexes,
    read_name,
    starts_with_name,
    surely_nameless,
    write_indexes,
    write_name,
)
from gatekeeper.formats.interface import MessageChoice
from gatekeeper.formats.wire import BodyName, IdKind, Wire

_HEADER_ID_BYTES = 8
_BAD_IDS = {name: ReadingKind.BAD_ID_HEADER.finding(header=name) for name in (GLOBAL_ID_HEADER, CONTENT_ID_HEADER)}
_LOWEST_TAG = b"\x08"


class _MessageMarks(NamedTuple):
    """What stands before a Protobuf body, to say which message it is."""

    name: MessageChoice | None
    indexes: MessageChoice | None
    name_is_first: bool
    end: int

    def written(self, choice: MessageChoice) -> bytes:
        """The same marks, for another message."""
        name, indexes = write_name(choice) if self.name else b"", write_indexes(choice) if self.indexes else b""
        return name + indexes if self.name_is_first else indexes + name


def _marks(value: bytes, start: int) -> _MessageMarks:
    name = read_name(value, start)
    after = name[1] if name else start
    indexes = read_indexes(value, after)
    if not name and indexes and (late := read_name(value, indexes[1])):
        return _MessageMarks(late[0], indexes[0], False, late[1])
    # A count of up to three is no field's tag. A larger one cannot be told from the start of a body.
    if indexes and value[after : after + 1] < _LOWEST_TAG:
        return _MessageMarks(name[0] if name else None, indexes[0], True, indexes[1])
    return _MessageMarks(name[0] if name else None, None, True, after)


def _short_name(choice: MessageChoice) -> str:
    return (choice.name or "").rpartition(".")[2]


class ApicurioFraming(Framing):
    """An id in a header, as version 2 writes by default, or else a 0 and an id of the wire's width and kind.

    Protobuf's message is named before the body or, beside an id in a header, in a header too. Version 3 may write
    both, and Confluent's indexes as well or instead. Its serializer puts them after the name, and its deserializer
    looks for them before it. A record that names no message is of the first.
    """

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._is_protobuf = wire.body is BodyName.PROTOBUF
        self.prefix_bytes = 1 + wire.id_bytes
        self._as_json = ReadingKind.WRONG_WIRE.finding(found="in Avro's JSON encoding", expected=wire.words)

    def read(self, value: bytes | None, headers: Headers | None = None) -> Framed | Finding:
        if value is None:
            return TOMBSTONE
        last = dict(headers or ())
        if self._wire.body is BodyName.AVRO and last.get(ENCODING_HEADER) == b"JSON":
            return self._as_json
        for name, kind in ((GLOBAL_ID_HEADER, GlobalId), (CONTENT_ID_HEADER, int)):
            if (text := last.get(name)) is not None:
                if len(text) != _HEADER_ID_BYTES:
                    return _BAD_IDS[name]
                return self._beside_header(kind(int.from_bytes(text)), value, last.get(MESSAGE_TYPE_HEADER))
        if len(value) < self.prefix_bytes or value[0]:
            return foreign(value, headers, self._wire)
        number, start = int.from_bytes(value[1 : self.prefix_bytes]), self.prefix_bytes
        schema_id = GlobalId(number) if self._wire.id is IdKind.GLOBAL else number
        if not self._is_protobuf:
            return Framed(schema_id, value, start)
        marks = _marks(value, start)
        return Framed(schema_id, value, marks.end, marks.name or marks.indexes or FIRST_MESSAGE)

    def _beside_header(self, schema_id: int, value: bytes, type_name: bytes | None) -> Framed:
        if not self._is_protobuf:
            return Framed(schema_id, value, 0)
        marks = _marks(value, 0)
        if not type_name:
            return Framed(schema_id, value, marks.end, marks.name or marks.indexes or FIRST_MESSAGE)
        stated = named(type_name)
        # A body's first bytes are taken for a name only where they spell the header's.
        return Framed(schema_id, value, marks.end if marks.name in (None, stated) else 0, stated)

    def prefixes(self, values: ByteColumn, headers: Headers) -> ByteColumn:
        """For Protobuf, they end with the indexes, or else with the body's first byte, which shows there are none."""
        start = self._id_end(headers)
        if not self._is_protobuf:
            return values.first_bytes(start)
        rest = values.from_byte(start)
        is_known = starts_with_name(rest)
        name_bytes = np.where(is_known, 1 + rest.byte_at(0), 0)
        is_known[~is_known] = surely_nameless(rest[np.flatnonzero(~is_known)])
        following = rest.byte_at(name_bytes)
        sizes = start + name_bytes + np.where(following < _LOWEST_TAG[0], index_bytes(following), 1)
        return values.first_bytes(np.where(is_known, sizes, NULL_SIZE))

    def head_in(self, prefix: bytes, headers: Headers) -> Head | None:
        if not self._is_protobuf:
            return super().head_in(prefix, headers)
        start = self._id_end(headers)
        marks, frame = _marks(prefix, start), self.read(prefix, headers)
        is_whole = marks.end == len(prefix) - (not marks.indexes) and (marks.indexes or prefix[-1:] >= _LOWEST_TAG)
        is_as_guessed = bool(marks.name) == starts_with_name(ByteColumn.of([prefix[start:]]))[0]
        return frame.head if isinstance(frame, Framed) and is_whole and is_as_guessed else None

    def _id_end(self, headers: Headers) -> int:
        last = dict(headers)
        return 0 if any(last.get(name) is not None for name in _BAD_IDS) else self.prefix_bytes

    def write(self, schema_id: SchemaId | None, choice: MessageChoice | None, body: bytes) -> bytes:
        return self._prefix(schema_id) + (write_name(choice) if choice else b"") + body

    def rewrite(
        self, old: Framed, headers: Headers, schema_id: SchemaId | None, choice: MessageChoice | None, body: bytes
    ) -> tuple[bytes, Headers]:
        assert isinstance(schema_id, int)
        # Clients differ on whether a map counts in the indexes, so those of the producer are kept where they can be.
        if schema_id == old.schema_id and choice and old.choice == MessageChoice(name=_short_name(choice)):
            return old.value[: old.body_start] + body, headers
        if any(name in _BAD_IDS and text is not None for name, text in headers):
            own = GLOBAL_ID_HEADER if isinstance(schema_id, GlobalId) else CONTENT_ID_HEADER
            texts = {own: schema_id.to_bytes(_HEADER_ID_BYTES)}
            texts |= {MESSAGE_TYPE_HEADER: _short_name(choice).encode()} if choice and choice.name else {}
            kept = [(name, text) for name, text in headers if name not in _BAD_IDS and name not in texts]
            marks = _marks(old.value, 0).written(choice) if choice and old.body_start else b""
            return marks + body, [*kept, *texts.items()]
        marks = _marks(old.value, self.prefix_bytes).written(choice) if choice else b""
        if choice and not marks and choice.indexes != FIRST_MESSAGE.indexes:
            marks = write_name(choice)
        return self._prefix(schema_id) + marks + body, headers

    def _prefix(self, schema_id: SchemaId | None) -> bytes:
        assert isinstance(schema_id, int)
        return b"\0" + schema_id.to_bytes(self._wire.id_bytes)
