"""An Avro container file, block by block, through the decoder that the gate uses."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import fastavro

from gatekeeper.columns.columns import Columns, Expectation, Fault
from gatekeeper.files.avro_codecs import CODECS, DAMAGE, BlockTooLarge
from gatekeeper.files.options import CHUNK_BYTES
from gatekeeper.files.record_size import TOO_LONG
from gatekeeper.files.source import InputFile
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.avro.schema import InvalidSchema, Schema, parse_schema
from gatekeeper.formats.avro.writer import LOST, SchemaDecoder
from gatekeeper.limits import MAX_BLOCK_BYTES, MAX_EMPTY_RECORDS, MAX_RECORD_CHARS
from gatekeeper.wording import listing, show

_MAGIC = b"Obj\x01"
_SYNC_BYTES = 16
_LEAST_RECORD_BYTES = 100
"""About the memory that a record takes while it is decoded, however short it is."""
_NOT_UNPACKED = Fault(Reason.UNDECODABLE, "the record is in a block of the file that cannot be unpacked")
_RUN_RECORDS = CHUNK_BYTES // _LEAST_RECORD_BYTES
_AGAIN = "copy or export it again"


def avro_schema(source: InputFile) -> Schema:
    with source.binary() as stream:
        return _Container(source, stream).schema


def read_avro(source: InputFile, expectation: Expectation) -> Iterator[Columns]:
    with source.binary() as stream:
        container = _Container(source, stream)
        writer = SchemaDecoder(container.schema, "file", expectation)
        blocks: list[tuple[int, bytes | Fault]] = []
        size, most = 0, source.options.chunk_bytes_for(len(expectation.columns))
        for count, data in (run for block in container.blocks() for run in _runs(writer, *block)):
            blocks.append((count, data))
            size += max(count * _LEAST_RECORD_BYTES, 0 if isinstance(data, Fault) else len(data))
            if size >= most:
                yield writer.read_blocks(blocks)
                blocks, size = [], 0
        if blocks:
            yield writer.read_blocks(blocks)


def _runs(writer: SchemaDecoder, count: int, data: bytes | Fault) -> Iterator[tuple[int, bytes | Fault]]:
    """A block as smaller ones of whole records. Some writers put a whole table into one."""
    at = 0
    while count and isinstance(data, bytes):
        if count <= _RUN_RECORDS and len(data) - at <= CHUNK_BYTES:
            yield count, data[at:]
            return
        found, size = _first_bodies(writer, data, at, min(count, _RUN_RECORDS))
        if not found:
            # It is corrupt, and nothing after it can be found.
            yield 1, data[at:]
            count, data = count - 1, LOST
        else:
            # The block's last record answers for any bytes that are left over.
            end = len(data) if found == count else at + size
            yield found, TOO_LONG if size > MAX_RECORD_CHARS else data[at:end]
            count, at = count - found, end
    for start in range(0, count, _RUN_RECORDS):
        yield min(_RUN_RECORDS, count - start), data


def _first_bodies(writer: SchemaDecoder, data: bytes, start: int, count: int) -> tuple[int, int]:
    """As many whole bodies as a chunk holds, or else one that is longer, and their size."""
    found, size = writer.whole_bodies(data[start : start + CHUNK_BYTES], count)
    room = CHUNK_BYTES
    while not found and start + room < len(data):
        room *= 4
        found, size = writer.whole_bodies(data[start : start + room], 1)
    return found, size


class _Container:
    def __init__(self, source: InputFile, stream: IO[bytes]) -> None:
        self._source = source
        self._stream = stream
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise source.unusable("this is not an Avro container file", "leave out --input-format")
        metadata = self._read({"type": "map", "values": "bytes"}, "its header")
        self._sync = stream.read(_SYNC_BYTES)
        if len(self._sync) < _SYNC_BYTES:
            raise source.unusable("the file is cut short or damaged in its header", _AGAIN)
        codec = metadata.get("avro.codec", b"null").decode(errors="replace")
        if codec not in CODECS:
            hint = f"write it with one of {listing(list(CODECS))}"
            raise source.unusable(f"it is compressed with {show(codec)}, which is not one of Avro's codecs", hint)
        self._unpack = CODECS[codec]
        try:
            self.schema = parse_schema(metadata.get("avro.schema", b"").decode(errors="replace"))
        except InvalidSchema as error:
            raise source.unusable(f"the schema in its header is unusable: {error}", _AGAIN) from None

    def blocks(self) -> Iterator[tuple[int, bytes | Fault]]:
        """Each block's count of records, and its bytes unless they are damaged."""
        row = 0
        while self._stream.peek(1):  # type: ignore[attr-defined]
            place = f"the block that starts at row {row}"
            count, size = self._read("long", place), self._read("long", place)
            data = self._block(size, place)
            # A block that holds bytes and claims no record has lost its count.
            if self._stream.read(_SYNC_BYTES) != self._sync or count < bool(data):
                raise self._source.unusable(f"the file is cut short or damaged in {place}", _AGAIN)
            if count > max(MAX_EMPTY_RECORDS, len(data or b"")):
                problem = f"it claims more records than bytes, and more than the limit of {MAX_EMPTY_RECORDS:,}"
                raise self._source.unusable(f"the file is cut short or damaged in {place}: {problem}", _AGAIN)
            if count:
                yield count, _NOT_UNPACKED if data is None else data
            row += count

    def _block(self, size: int, place: str) -> bytes | None:
        try:
            if size > MAX_BLOCK_BYTES:
                raise BlockTooLarge
            packed = self._stream.read(max(0, size))
            with suppress(*DAMAGE):
                return self._unpack(packed)
        except BlockTooLarge:
            problem = f"{place} is damaged, or holds more than the limit of {MAX_BLOCK_BYTES:,} bytes"
            raise self._source.unusable(problem, "write the file again, with fewer records in each block") from None
        return None

    def _read(self, schema: Any, place: str) -> Any:
        try:
            return fastavro.schemaless_reader(self._stream, schema, None)
        except Exception:  # noqa: BLE001 - corrupt bytes raise half a dozen unrelated types
            raise self._source.unusable(f"the file is cut short or damaged in {place}", _AGAIN) from None
