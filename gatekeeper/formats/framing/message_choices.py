"""How a frame says which of a .proto file's messages the body is. Each framing has its own way."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gatekeeper.columns.byte_column import ByteColumn, Numbers
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.interface import MessageChoice
from gatekeeper.formats.varints import as_varint
from gatekeeper.limits import MAX_NAME_CHARS, MAX_SCHEMA_DEPTH

Chosen = tuple[MessageChoice, int]
"""A choice, and where the body after it starts."""
ChoiceReader = Callable[[bytes, int], Chosen | None]
BAD_CHOICE = ReadingKind.BAD_MESSAGE_INDEX.finding()
FIRST_MESSAGE = MessageChoice(indexes=(0,))
_NAME_TAG = 0x0A
_VARINT_BYTES = 5
_SCANNED_BYTES = 32


def read_indexes(data: bytes, start: int) -> Chosen | None:
    """Confluent's: a count and then a path, as zigzag numbers. A count of 0 stands for the first message."""
    if data[start : start + 1] == b"\0":
        return FIRST_MESSAGE, start + 1
    found = _varint(data, start)
    if found is None or found[0] & 1 or found[0] > 2 * MAX_SCHEMA_DEPTH:
        return None
    indexes, (doubled, at) = [], found
    for _ in range(doubled // 2):
        if (found := _varint(data, at)) is None or found[0] & 1:
            return None
        indexes.append(found[0] // 2)
        at = found[1]
    return MessageChoice(indexes=tuple(indexes) or (0,)), at


def index_bytes(first_bytes: Numbers) -> Numbers:
    """How long the indexes that start with each of these bytes are, if none of their numbers is large."""
    counts: Numbers = np.maximum(first_bytes, 0) // 2
    return 1 + counts


def write_indexes(choice: MessageChoice) -> bytes:
    indexes = choice.indexes or (0,)
    return b"\0" if indexes == (0,) else b"".join(as_varint(2 * each) for each in (len(indexes), *indexes))


def read_rank(data: bytes, start: int) -> Chosen | None:
    """Glue's: one plain number."""
    found = _varint(data, start)
    return found and (MessageChoice(rank=found[0]), found[1])


def write_rank(choice: MessageChoice) -> bytes:
    return as_varint(choice.rank or 0)


def read_name(data: bytes, start: int) -> Chosen | None:
    """Apicurio's: a message with its length before it, whose one field is the name."""
    outer = _varint(data, start)
    if outer is None or data[outer[1] : outer[1] + 1] != bytes([_NAME_TAG]):
        return None
    inner, end = _varint(data, outer[1] + 1), sum(outer)
    if inner is None or sum(inner) != end or end > len(data):
        return None
    choice = named(data[inner[1] : end])
    return choice and (choice, end)


def starts_with_name(values: ByteColumn) -> NDArray[np.bool_]:
    """Where `read_name` is likely to find a short one."""
    size = values.byte_at(0)
    likely: NDArray[np.bool_] = (size < 0x80) & (values.byte_at(1) == _NAME_TAG) & (values.byte_at(2) == size - 2)
    return likely


def surely_nameless(values: ByteColumn) -> NDArray[np.bool_]:
    """Where `read_name` finds none: neither at the start, nor after what `read_indexes` finds there."""
    scanned = values.byte_at(np.arange(_SCANNED_BYTES)[:, None])
    ended = (scanned < 0x80).cumsum(axis=0, dtype=np.uint8)
    nameless: NDArray[np.bool_] = scanned[0] < 0x80
    for numbers_before in (0, index_bytes(scanned[0])):
        size_at, tag_at = (ended < numbers_before).sum(axis=0), (ended <= numbers_before).sum(axis=0) + 1
        outer, inner = values.byte_at(size_at + np.sign(numbers_before)), values.byte_at(tag_at + 1)
        sizes_differ = (outer < 0x80) & (inner < 0x80) & (inner != outer - 2)
        nameless &= (tag_at <= _SCANNED_BYTES) & ((values.byte_at(tag_at) != _NAME_TAG) | sizes_differ)
    return nameless


def write_name(choice: MessageChoice) -> bytes:
    name = (choice.name or "").rpartition(".")[2].encode()
    inner = bytes([_NAME_TAG]) + as_varint(len(name)) + name
    return as_varint(len(inner)) + inner


def named(name: bytes) -> MessageChoice | None:
    return _named(name) if len(name) <= MAX_NAME_CHARS else None


@lru_cache(256)
def _named(name: bytes) -> MessageChoice | None:
    text = name.decode(errors="replace")
    return MessageChoice(name=text) if name.isascii() and all(map(str.isidentifier, text.split("."))) else None


def _varint(data: bytes, start: int) -> tuple[int, int] | None:
    number = 0
    for place, byte in enumerate(data[start : start + _VARINT_BYTES]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, start + place + 1
    return None
