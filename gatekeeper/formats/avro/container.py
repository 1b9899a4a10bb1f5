"""Reads an Avro container file block by block, through the decoder that the gate uses."""

import bz2
import lzma
import mmap
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import IO, Any

import cramjam
import fastavro

from gatekeeper.columns.columns import TOO_LONG, Columns, Expectation
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.avro.decode.decoder import AFTER_CORRUPT_RECORD, SchemaDecoder
from gatekeeper.formats.avro.format import parse_avro
from gatekeeper.formats.interface import InvalidSchema, UnusableFile
from gatekeeper.limits import MAX_BLOCK_BYTES, MAX_EMPTY_RECORDS, MAX_RECORD_CHARS
from gatekeeper.wording import listing, show

_MAGIC = b"Obj\x01"
_SYNC_BYTES = 16
_LEAST_RECORD_BYTES = 100
"""About the memory that a record takes while it is decoded, however short it is."""
_NOT_UNPACKED = ReadingKind.DAMAGED_BLOCK.finding()
_RUN_BYTES = 4_000_000
"""A larger block is decoded in runs of about this size."""
_RUN_RECORDS = _RUN_BYTES // _LEAST_RECORD_BYTES
_AGAIN = "copy or export it again"
_DAMAGE = (ValueError, EOFError, OSError, zlib.error, lzma.LZMAError, cramjam.DecompressionError)
_UNTOUCHED = bytes.fromhex("9e3779b97f4a7c15f39cc0605cedc834")


class ContainerFile:
    """Avro's RecordFile."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise UnusableFile("this is not an Avro container file", "leave out --input-format")
        metadata = self._read_value({"type": "map", "values": "bytes"}, "its header")
        self._sync = stream.read(_SYNC_BYTES)
        if len(self._sync) < _SYNC_BYTES:
            raise UnusableFile("the file is cut short or damaged in its header", _AGAIN)
        codec = metadata.get("avro.codec", b"null").decode(errors="replace")
        if codec not in _CODECS:
            hint = f"write it with one of {listing(list(_CODECS))}"
            raise UnusableFile(f"it is compressed with {show(codec)}, which is not one of Avro's codecs", hint)
        self._unpack = _CODECS[codec]
        try:
            self.schema = parse_avro(metadata.get("avro.schema", b"").decode(errors="replace"))
        except InvalidSchema as error:
            raise UnusableFile(f"the schema in its header is unusable: {error}", _AGAIN) from None

    def read(self, expectation: Expectation, chunk_bytes: int) -> Iterator[Columns]:
        writer = self.schema.prepare(expectation, "file")
        blocks: list[tuple[int, bytes | Finding]] = []
        size = 0
        for count, data in (run for block in self._blocks() for run in _runs(writer, *block)):
            blocks.append((count, data))
            size += max(count * _LEAST_RECORD_BYTES, 0 if isinstance(data, Finding) else len(data))
            if size >= chunk_bytes:
                yield writer.read_blocks(blocks)
                blocks, size = [], 0
        if blocks:
            yield writer.read_blocks(blocks)

    def _blocks(self) -> Iterator[tuple[int, bytes | Finding]]:
        """Each block's count of records, and its bytes unless they are damaged."""
        row = 0
        while self._stream.peek(1):  # type: ignore[attr-defined]
            place = f"the block that starts at row {row}"
            count, size = self._read_value("long", place), self._read_value("long", place)
            data = self._block(size, place)
            # A block that holds bytes and claims no record has lost its count.
            if self._stream.read(_SYNC_BYTES) != self._sync or count < bool(data):
                raise UnusableFile(f"the file is cut short or damaged in {place}", _AGAIN)
            if count > max(MAX_EMPTY_RECORDS, len(data or b"")):
                problem = f"it claims more records than bytes, and more than the limit of {MAX_EMPTY_RECORDS:,}"
                raise UnusableFile(f"the file is cut short or damaged in {place}: {problem}", _AGAIN)
            if count:
                yield count, _NOT_UNPACKED if data is None else data
            row += count

    def _block(self, size: int, place: str) -> bytes | None:
        try:
            if size > MAX_BLOCK_BYTES:
                raise _BlockTooLarge
            packed = self._stream.read(max(0, size))
            with suppress(*_DAMAGE):
                return self._unpack(packed)
        except _BlockTooLarge:
            problem = f"{place} is damaged, or holds more than the limit of {MAX_BLOCK_BYTES:,} bytes"
            raise UnusableFile(problem, "write the file again, with fewer records in each block") from None
        return None

    def _read_value(self, schema: Any, place: str) -> Any:
        try:
            return fastavro.schemaless_reader(self._stream, schema, None)
        except Exception:  # noqa: BLE001 - corrupt bytes raise half a dozen unrelated types
            raise UnusableFile(f"the file is cut short or damaged in {place}", _AGAIN) from None


def _runs(writer: SchemaDecoder, count: int, data: bytes | Finding) -> Iterator[tuple[int, bytes | Finding]]:
    """Splits a block into smaller ones of whole records. Some writers put a whole table into one."""
    at = 0
    while count and isinstance(data, bytes):
        if count <= _RUN_RECORDS and len(data) - at <= _RUN_BYTES:
            yield count, data[at:]
            return
        found, size = _first_bodies(writer, data, at, min(count, _RUN_RECORDS))
        if not found:
            # It is corrupt, and nothing after it can be found.
            yield 1, data[at:]
            count, data = count - 1, AFTER_CORRUPT_RECORD
        else:
            # The block's last record answers for any bytes that are left over.
            end = len(data) if found == count else at + size
            yield found, TOO_LONG if size > MAX_RECORD_CHARS else data[at:end]
            count, at = count - found, end
    for start in range(0, count, _RUN_RECORDS):
        yield min(_RUN_RECORDS, count - start), data


def _first_bodies(writer: SchemaDecoder, data: bytes, start: int, count: int) -> tuple[int, int]:
    """As many whole bodies as a chunk holds, or else one that is longer, and their size."""
    found, size = writer.whole_bodies(data[start : start + _RUN_BYTES], count)
    room = _RUN_BYTES
    while not found and start + room < len(data):
        room *= 4
        found, size = writer.whole_bodies(data[start : start + room], 1)
    return found, size


class _BlockTooLarge(Exception):
    """The block unpacks to more than the limit."""


def _within_limit(data: bytes) -> bytes:
    if len(data) > MAX_BLOCK_BYTES:
        raise _BlockTooLarge
    return data


def _deflate(packed: bytes) -> bytes:
    unpacker = zlib.decompressobj(-zlib.MAX_WBITS)
    data = _within_limit(unpacker.decompress(packed, MAX_BLOCK_BYTES + 1))
    if not unpacker.eof:
        raise EOFError
    return data


def _snappy(packed: bytes) -> bytes:
    size = cramjam.snappy.decompress_raw_len(packed[:-4])
    # Snappy makes at most 64 bytes of 3, so a larger claim is damage.
    if size > 22 * len(packed):
        raise ValueError("the length is impossible")
    if size > MAX_BLOCK_BYTES:
        raise _BlockTooLarge
    data = bytes(cramjam.snappy.decompress_raw(packed[:-4]))
    if zlib.crc32(data) != int.from_bytes(packed[-4:]):
        raise ValueError("the checksum differs")
    return data


def _zstandard(packed: bytes) -> bytes:
    # Only the pages that are written take memory. cramjam has one error for damage and for a full buffer.
    with mmap.mmap(-1, MAX_BLOCK_BYTES + len(_UNTOUCHED)) as room:
        room[MAX_BLOCK_BYTES:] = _UNTOUCHED
        try:
            return _within_limit(room[: cramjam.zstd.decompress_into(packed, room)])
        except cramjam.DecompressionError:
            if room[MAX_BLOCK_BYTES:] != _UNTOUCHED:
                raise _BlockTooLarge from None
            raise


def _streamed(opener: Callable[[BytesIO], Any], packed: bytes) -> bytes:
    with opener(BytesIO(packed)) as stream:
        return _within_limit(stream.read(MAX_BLOCK_BYTES + 1))


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": _deflate,
    "snappy": _snappy,
    "zstandard": _zstandard,
    "bzip2": partial(_streamed, bz2.open),
    "xz": partial(_streamed, lzma.open),
}
"""None of them unpacks more than MAX_BLOCK_BYTES."""
