"""Format 1 of the pages in which a partition's unique keys are stored."""

import re
import struct
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatekeeper.judge.records.claims import Claims, Numbers
from gatekeeper.state.format import STATE_FORMAT, UnreadableRecord, require_format

CLAIMS = "claims"
CLAIMS_KEY = re.compile(rf"{CLAIMS}/([^/]+)/[0-9]+")
"""The end of a page's key, with its rule and its number."""
PAGE_POSITIONS = 128
"""A page has the claims of this many records. A batch rewrites one page and adds its own, whatever the horizon."""
_PAGE_HEAD = struct.Struct("<3q3B")
"""The first claim's position, offset and time, and the bytes that each later claim's step in them takes."""
_FORMAT_BYTE = bytes([STATE_FORMAT])
_WIDTHS = (1, 2, 4, 8)
_WIDTH_BY_BITS = [next(width for width in _WIDTHS if bits < 8 * width) for bits in range(64)]


def claim_changes(
    old: Mapping[str, Claims], new: Mapping[str, Claims], old_seen: int
) -> list[tuple[str, bytes | None]]:
    """The pages that differ: the end of each key, and its value or a tombstone."""
    return [
        (f"{CLAIMS}/{name}/{page}", value)
        for name in sorted({*old, *new})
        for page, value in _page_changes(old.get(name) or Claims(), new.get(name) or Claims(), old_seen)
    ]


def claims_in(records: Mapping[str, bytes]) -> dict[str, Claims]:
    """By rule, from a partition's records by the end of their key. Raises UnreadableRecord."""
    pages: dict[str, dict[str, bytes]] = {}
    for key, value in records.items():
        if match := CLAIMS_KEY.fullmatch(key):
            require_format(key, value[0] if value else None)
            pages.setdefault(match[1], {})[key] = value[1:]
    return {name: claims_from(own) for name, own in pages.items()}


def _page_changes(old: Claims, new: Claims, old_seen: int) -> Iterator[tuple[int, bytes | None]]:
    """Claims only ever leave at the front and join at the back, so only those two ends are looked at."""
    front = _page_start(new.first_position) if new else 2**63 - 1
    if old and old.first_position < front:
        expired = old.table(end=front)[1] // PAGE_POSITIONS
        yield from ((page, None) for page in expired[_page_starts(expired)].tolist())
    back = new.table(_page_start(old_seen))
    known = back[1].searchsorted(old_seen)
    # The page that was last stays as it is unless it has gained a claim.
    if known == back.shape[1] or back.item(1, known) >= _page_start(old_seen) + PAGE_POSITIONS:
        back = back[:, known:]
    if back.shape[1] < len(new) and new.expired_to > max(old.expired_to, front):
        # A clock that is set back would find an expired claim alive again, so none may stay in the first page.
        yield from _pages(new.table(end=front + PAGE_POSITIONS))
    if back.size:
        yield from _pages(back)


def claims_from(pages: Mapping[str, bytes]) -> Claims:
    """From one rule's pages, by their keys, each without its format byte."""
    tables = sorted(map(_read_page, pages, pages.values()), key=lambda table: table.item(1, 0))
    return Claims().followed_by(np.hstack(tables))


def _page_start(position: int) -> int:
    return position // PAGE_POSITIONS * PAGE_POSITIONS


def _page_starts(pages: Numbers) -> list[int]:
    return [0, *((pages[1:] != pages[:-1]).nonzero()[0] + 1).tolist()]


def _pages(table: Numbers) -> Iterator[tuple[int, bytes]]:
    steps = table[1:, 1:] - table[1:, :-1]
    # A negative step takes as many bits as its complement.
    widths = [_WIDTH_BY_BITS[most.bit_length()] for most in (steps ^ steps >> 63).max(axis=1, initial=0).tolist()]
    keys = table[0].astype("<i8", copy=False).tobytes()
    positions, offsets, times = (steps[row].astype(f"<i{width}").tobytes() for row, width in enumerate(widths))
    position_bytes, offset_bytes, time_bytes = widths
    starts = _page_starts(table[1] // PAGE_POSITIONS)
    for (start, end), firsts in zip(pairwise([*starts, table.shape[1]]), table[1:, starts].T.tolist(), strict=True):
        parts = (
            _FORMAT_BYTE,
            _PAGE_HEAD.pack(*firsts, *widths),
            keys[8 * start : 8 * end],
            positions[position_bytes * start : position_bytes * (end - 1)],
            offsets[offset_bytes * start : offset_bytes * (end - 1)],
            times[time_bytes * start : time_bytes * (end - 1)],
        )
        yield firsts[0] // PAGE_POSITIONS, b"".join(parts)


def _read_page(key: str, page: bytes) -> Numbers:
    if len(page) < _PAGE_HEAD.size:
        raise UnreadableRecord(key, "it is cut short")
    head = _PAGE_HEAD.unpack_from(page)
    firsts, widths = head[:3], head[3:]
    later, rest = divmod(len(page) - _PAGE_HEAD.size - 8, 8 + sum(widths))
    if rest or later < 0 or not {*widths} <= {*_WIDTHS}:
        raise UnreadableRecord(key, "its length does not match its head")
    columns: list[NDArray[Any]] = [np.frombuffer(page, "<i8", later + 1, _PAGE_HEAD.size)]
    place = _PAGE_HEAD.size + columns[0].nbytes
    for first, width in zip(firsts, widths, strict=True):
        columns.append(np.append(np.int64(first), np.frombuffer(page, f"<i{width}", later, place)).cumsum())
        place += later * width
    return np.array(columns, np.int64)
