"""A record that is too large for the state topic, cut into pieces and put together again.

The record's own key then holds a stand-in: little or no state, in the usual shape, and a pointer to the pieces. Release
711bdd5 reads the stand-in, and drops the pointer as soon as it has newer state to write under that key. Pieces that
nothing points to are never read, so they cannot be mixed with what came after them.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from typing import TypeVar

from cramjam import lz4
from xxhash import xxh3_64_hexdigest

from gatekeeper.errors import EnvironmentFailure
from gatekeeper.limits import MAX_RECORD_BYTES, MAX_STATE_BYTES
from gatekeeper.state.format import STATE_FORMAT, Divisible, StoredPieces, UnreadableRecord, decoded, encoded

PIECES = "pieces/"
_Model = TypeVar("_Model", bound=Divisible)
_HEAD = struct.Struct("<Bq")
"""The format, and the source offset at which the record was written."""
_LZ4_BLOCK_BYTES = 2**16
_PIECE_KEY = re.compile(rf"{PIECES}([a-z]+)/[0-9]+")


def owner_of(key: str) -> str | None:
    """The key of the record that this is a piece of, if it is a piece."""
    return match[1] if (match := _PIECE_KEY.fullmatch(key)) else None


def fits_compressed(whole: bytes, most_bytes: int) -> bool:
    """A broker's limit applies after lz4. What it takes whole stays whole, so that release 711bdd5 can read it."""
    if len(whole) > MAX_RECORD_BYTES:
        return False
    blocks = (whole[start : start + _LZ4_BLOCK_BYTES] for start in range(0, len(whole), _LZ4_BLOCK_BYTES))
    # `most_bytes` leaves a tenth of the limit for other records, and so large a one is sent alone.
    return sum(len(lz4.compress_block(block)) for block in blocks) <= most_bytes * 10 // 9


def in_pieces(key: str, whole: bytes, stand_in: Divisible, offset: int, most_bytes: int) -> Iterator[tuple[str, bytes]]:
    if len(whole) > MAX_STATE_BYTES:
        raise EnvironmentFailure(
            f"a partition's `{key}` state takes {len(whole):,} bytes, over the limit of {MAX_STATE_BYTES:,}",
            "nothing was lost; give fewer fields `drift: {mode: fixed}`, which takes the most room",
        )
    size = most_bytes - _HEAD.size
    starts = range(0, len(whole), size)
    for number, start in enumerate(starts):
        yield f"{PIECES}{key}/{number}", _HEAD.pack(STATE_FORMAT, offset) + whole[start : start + size]
    pointer = StoredPieces(offset=offset, count=len(starts), checksum=xxh3_64_hexdigest(whole))
    yield key, encoded(stand_in, pieces=pointer.model_dump())


def whole_record(model: type[_Model], key: str, records: Mapping[str, bytes]) -> _Model:
    record = decoded(model, key, records[key])
    if (pointer := record.pieces) is None:
        return record
    parts = []
    for number in range(pointer.count):
        name = f"{PIECES}{key}/{number}"
        if name not in records:
            raise UnreadableRecord(name, f"it is missing, and `{key}` has {pointer.count} pieces")
        parts.append(records[name])
    whole = b"".join(part[_HEAD.size :] for part in parts)
    if xxh3_64_hexdigest(whole) != pointer.checksum:
        raise UnreadableRecord(key, f"its pieces are not those that were written at offset {pointer.offset}")
    return decoded(model, key, whole)
