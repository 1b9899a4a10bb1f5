"""Records on their way in: one as the client delivers it, or many in a few buffers."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import methodcaller
from typing import Any, TypeAlias

import confluent_kafka
import numpy as np
import polars as pl

from gatekeeper.columns.byte_column import NULL_SIZE, ByteColumn, Numbers, sizes_of
from gatekeeper.columns.columns import KEY, PRODUCER, Columns
from gatekeeper.columns.header_column import HeaderColumn
from gatekeeper.columns.header_column import Headers as Headers
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.decoder import Decoder
from gatekeeper.formats.framing import Framed, Framing, Grouped
from gatekeeper.limits import MAX_RECORD_BYTES, MAX_WINDOW_BYTES

Message: TypeAlias = confluent_kafka.Message
"""One record as the client delivers it."""
LOG_APPEND_TIME = confluent_kafka.TIMESTAMP_LOG_APPEND_TIME
"""The type of a timestamp that the broker has put in place of the producer's."""
RecordRow = tuple[int, int, bytes | None, bytes | None, Headers | None]
"""An offset, a timestamp, a key, a value, and headers unless they cannot be read."""

_UNREADABLE: Headers = []
_BAD_NAME = (SystemError, UnicodeDecodeError)
"""How the client reports a header whose name is not UTF-8."""
_read_headers = methodcaller("headers")
"""The client returns a list though it has set that error. Python checks for this in a call from C, but no longer in a
direct call that it has made often, and the list then crashes it."""
_WITH_BAD_NAME = (b"\xff", None)
_BAD_HEADER = ReadingKind.BAD_HEADER_NAME.finding()
_OVER_LIMIT = ReadingKind.VALUE_TOO_LARGE.finding(limit=MAX_RECORD_BYTES)
_OFFSET, _TIMESTAMP, _KEY_SIZE, _VALUE_SIZE, _HEADER_COUNT = _PLACES = range(5)
_NUMBER_BYTES = 8
_ROW_BYTES = len(_PLACES) * _NUMBER_BYTES


def headers_of(message: Message) -> Headers | None:
    """None where they cannot be read."""
    try:
        found: Any = _read_headers(message)
    except _BAD_NAME:
        # The client keeps the list that it failed to finish, and touching that again crashes the interpreter.
        message.set_headers(_UNREADABLE)
        return None
    return None if found is _UNREADABLE else found or []


def header_values(name: str | None, headers: Iterable[Headers | None]) -> list[bytes | None] | None:
    """For each record, the value of its last header of this name."""
    return None if name is None else [dict(own).get(name) if own else None for own in headers]


def frame_of(value: bytes | None, headers: Headers | None, framing: Framing) -> Framed | Finding:
    if headers is None:
        return _BAD_HEADER
    if value is not None and len(value) > MAX_RECORD_BYTES:
        return _OVER_LIMIT
    return framing.read(value, headers)


@dataclass(frozen=True)
class Records:
    """Consecutive records, end to end in four buffers. The compiled transport fills them too, in consume.c.

    Numbers have 64 bits, in the machine's order, and a size is NULL_SIZE for null. No number says where anything
    starts, so records are joined by joining their buffers.
    """

    table: bytes = b""
    """For each record: its offset, its timestamp, the sizes of its key and its value, and how many headers it has."""
    bodies: bytes = b""
    """Each key, and then its value."""
    header_sizes: bytes = b""
    """Of each header's name and value."""
    header_parts: bytes = b""
    """Each name, and then its value."""

    @classmethod
    def of(cls, messages: Iterable[Message]) -> "Records":
        return cls.of_rows((number(m.offset()), m.timestamp()[1], m.key(), m.value(), headers_of(m)) for m in messages)

    @classmethod
    def of_rows(cls, rows: Iterable[RecordRow]) -> "Records":
        table: list[int] = []
        bodies: list[bytes | None] = []
        parts: list[bytes | None] = []
        for offset, timestamp_ms, key, value, headers in rows:
            key_size, value_size = NULL_SIZE if key is None else len(key), NULL_SIZE if value is None else len(value)
            table += offset, timestamp_ms, key_size, value_size, 1 if headers is None else len(headers)
            bodies += key, value
            if headers is None:
                parts += _WITH_BAD_NAME
            for name, text in headers or ():
                parts += name.encode(), text
        sizes = sizes_of(parts).tobytes()
        return cls(array("q", table).tobytes(), b"".join(filter(None, bodies)), sizes, b"".join(filter(None, parts)))

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> "Records":
        if len(parts) == 1:
            return parts[0]
        buffers = ((each.table, each.bodies, each.header_sizes, each.header_parts) for each in parts)
        return cls(*map(b"".join, zip(*buffers, strict=True)))

    def __len__(self) -> int:
        return len(self.table) // _ROW_BYTES

    def __getitem__(self, rows: slice) -> "Records":
        """A copy, so that a few records do not keep the buffers of many."""
        start, stop, _ = rows.indices(len(self))
        if stop - start >= len(self) or start >= stop:
            return self if start < stop else Records()
        firsts, parts = self.headers.firsts, self.headers.parts
        first, last = firsts[start], firsts[stop] if stop < len(self) else len(parts) // 2
        return Records(
            self.table[start * _ROW_BYTES : stop * _ROW_BYTES],
            _between(self._bodies, 2 * start, 2 * stop),
            self.header_sizes[2 * first * _NUMBER_BYTES : 2 * last * _NUMBER_BYTES],
            _between(parts, 2 * first, 2 * last),
        )

    @property
    def offsets(self) -> Sequence[int]:
        """Its items are Python's own numbers, and numpy reads it in place."""
        return memoryview(self.table).cast("q")[_OFFSET :: len(_PLACES)]

    @property
    def timestamps_ms(self) -> Sequence[int]:
        return memoryview(self.table).cast("q")[_TIMESTAMP :: len(_PLACES)]

    @property
    def keys(self) -> ByteColumn:
        return self._bodies[::2]

    @property
    def values(self) -> ByteColumn:
        return self._bodies[1::2]

    @cached_property
    def headers(self) -> HeaderColumn:
        parts = ByteColumn.packed(self.header_parts, np.frombuffer(self.header_sizes, np.int64))
        return HeaderColumn.packed(parts, self._table[:, _HEADER_COUNT])

    def rows(self) -> Iterator[RecordRow]:
        return zip(self.offsets, self.timestamps_ms, self.keys, self.values, self.headers, strict=True)

    def size_bytes(self, framing: Framing) -> int:
        """With what their bodies will unpack to."""
        unpacked = int(framing.unpacked_sizes(self.values).sum()) if framing.may_be_packed and self else 0
        return len(self.bodies) + len(self.header_parts) + unpacked

    def sizes_bytes(self, framing: Framing) -> Numbers:
        own: Numbers = np.maximum(self._table[:, _KEY_SIZE : _VALUE_SIZE + 1], 0).sum(axis=1)
        return own + self.headers.sizes_bytes() + framing.unpacked_sizes(self.values)

    def frame(self, row: int, framing: Framing) -> Framed | Finding:
        return frame_of(self._bodies[2 * row + 1], self.headers[row], framing)

    def frames(self, framing: Framing) -> Iterator[Framed | Finding]:
        return (frame_of(value, own, framing) for value, own in zip(self.values, self.headers, strict=True))

    def in_parts(self, framing: Framing) -> Iterator["Records"]:
        """Cut so that each part's bodies can be unpacked together."""
        totals, first = framing.unpacked_sizes(self.values).cumsum(), 0
        while first < len(self):
            last = int(totals.searchsorted(MAX_WINDOW_BYTES + (totals[first - 1] if first else 0), "right"))
            yield self[first : last + 1]
            first = last + 1

    def grouped(self, framing: Framing, refused: Mapping[int, Finding] | None = None) -> Grouped:
        """`refused` gives, by row, the faults that only a broker could find."""
        values = self.values
        faults = dict.fromkeys(np.flatnonzero(values.sizes > MAX_RECORD_BYTES).tolist(), _OVER_LIMIT)
        faults |= dict.fromkeys(self.headers.unreadable_rows.tolist(), _BAD_HEADER)
        return framing.group(values, {**faults, **(refused or {})}, self.headers)

    def columns(self, decoder: Decoder, grouped: Grouped) -> Columns:
        header, stamps_ms = decoder.expectation.producer_header, self._table[:, _TIMESTAMP]
        unknown = np.flatnonzero(stamps_ms < 0)
        return decoder.decode_grouped(grouped).placed(
            pl.Series(self._table[:, _OFFSET].copy()),
            pl.Series(stamps_ms.copy()).scatter(unknown, None) if len(unknown) else pl.Series(stamps_ms.copy()),
            self.keys.series(KEY),
            None if header is None else self.headers.last_values(header).series(PRODUCER),
        )

    @cached_property
    def _table(self) -> Numbers:
        return np.frombuffer(self.table, np.int64).reshape(-1, len(_PLACES))

    @cached_property
    def _bodies(self) -> ByteColumn:
        return ByteColumn.packed(self.bodies, self._table[:, _KEY_SIZE : _VALUE_SIZE + 1].ravel())


def _between(packed: ByteColumn, start: int, stop: int) -> bytes:
    """The bytes of those items."""
    return (
        packed.data[packed.starts[start] : packed.starts[stop] if stop < len(packed) else None] if start < stop else b""
    )


def by_partition(chunks: Iterable[list[Message]]) -> Iterator[tuple[int, Records]]:
    """Each run of one partition's messages, with that partition."""
    for chunk in chunks:
        for partition, messages in groupby(chunk, Message.partition):
            yield number(partition), Records.of(messages)


def number(value: int | None) -> int:
    """A consumed message always has a partition and an offset, though the client's types allow None."""
    assert value is not None
    return value
