"""Files of messages that each have their length before them, as Java's `writeDelimitedTo` writes them."""

from collections.abc import Iterable, Iterator
from typing import IO

from gatekeeper.columns.columns import TOO_LONG, Columns, ColumnsBuilder, Expectation
from gatekeeper.formats.interface import Bodies, ParsedSchema, PreparedSchema, UnusableFile
from gatekeeper.formats.varints import as_varint
from gatekeeper.limits import MAX_RECORD_CHARS, MAX_UNENDED_CHARS

_LEAST_RECORD_BYTES = 100
"""About the memory that a record takes while it is decoded, however short it is."""
_READ_BYTES = 2**20
_LENGTH_BYTES = 5
_HINT = "copy or export it again, with each message's length before it as a varint"


def delimited(bodies: Iterable[bytes]) -> Iterator[bytes]:
    """The parts of a file that holds these bodies."""
    return (as_varint(len(body)) + body for body in bodies)


class DelimitedFile:
    """Protobuf's RecordFile. `schema` is that of one message."""

    def __init__(self, stream: IO[bytes], schema: ParsedSchema) -> None:
        self._stream = stream
        self.schema = schema

    def read(self, expectation: Expectation, chunk_bytes: int) -> Iterator[Columns]:
        writer = self.schema.prepare(expectation, "file")
        bodies: list[bytes | None] = []
        size = 0
        for body in self._bodies():
            bodies.append(body)
            size += max(_LEAST_RECORD_BYTES, len(body or b""))
            if size >= chunk_bytes:
                yield _decoded(bodies, writer, expectation)
                bodies, size = [], 0
        if bodies:
            yield _decoded(bodies, writer, expectation)

    def _bodies(self) -> Iterator[bytes | None]:
        """None stands for one that is too long, which is passed over."""
        row = offset = 0
        while head := self._stream.read(1):
            while head[-1] >= 0x80 and len(head) < _LENGTH_BYTES and (more := self._stream.read(1)):
                head += more
            size = head[0] if len(head) == 1 else sum((byte & 0x7F) << 7 * at for at, byte in enumerate(head))
            if head[-1] >= 0x80:
                raise _damaged(row, offset, "has no whole length before it")
            if size > MAX_UNENDED_CHARS:
                raise _damaged(row, offset, f"claims {size:,} bytes, and the limit is {MAX_UNENDED_CHARS:,}")
            parts, left = [], size
            while left and (part := self._stream.read(min(left, _READ_BYTES))):
                left -= len(part)
                parts += [part] if size <= MAX_RECORD_CHARS else []
            if left:
                raise _damaged(row, offset, f"claims {size:,} bytes, and only {size - left:,} follow")
            yield b"".join(parts) if size <= MAX_RECORD_CHARS else None
            row, offset = row + 1, offset + len(head) + size


def _damaged(row: int, offset: int, problem: str) -> UnusableFile:
    return UnusableFile(f"the file is cut short or damaged: row {row}, at byte {offset:,}, {problem}", _HINT)


def _decoded(bodies: list[bytes | None], writer: PreparedSchema, expectation: Expectation) -> Columns:
    batch = ColumnsBuilder(len(bodies), expectation)
    kept = {row: body for row, body in enumerate(bodies) if body is not None}
    for row in range(len(bodies)) if len(kept) < len(bodies) else ():
        if row not in kept:
            batch.faults[row].append(TOO_LONG)
    writer.decode(Bodies(list(kept), list(kept.values()), [0] * len(kept)), batch)
    return batch.columns()
