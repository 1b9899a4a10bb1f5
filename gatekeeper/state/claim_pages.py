"""A uniqueness rule's claims as pages of bytes, and back. docs/delivery.md describes the format."""

import struct
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatekeeper.judge.records.claims import Claims, Numbers
from gatekeeper.state.format import UnreadableRecord

PAGE_POSITIONS = 128
"""A page has the claims of this many records. A batch rewrites one page and adds its own, whatever the horizon."""
_HEAD = struct.Struct("<3q3B")
"""The first claim's position, offset and time, and the bytes that each later claim's step in them takes."""
_WIDTHS = (1, 2, 4, 8)


def page_changes(old: Claims, new: Claims, old_seen: int) -> Iterator[tuple[int, bytes | None]]:
    """Claims only ever leave at the front and join at the back, so only those two ends are looked at."""
    kept = old.since(_page_start(new)) if new else Claims()
    if len(kept) < len(old):
        expired = old.positions[: len(old) - len(kept)] // PAGE_POSITIONS
        yield from ((page, None) for page in expired[_page_starts(expired)].tolist())
    fresh = new.since(old_seen)
    rewritten = new.since(_page_start(fresh)) if fresh else Claims()
    if len(rewritten) < len(new) and new.expired_to > max(old.expired_to, _page_start(new)):
        # A clock that is set back would find an expired claim alive again, so none may stay in the first page.
        later = new.since(_page_start(new) + PAGE_POSITIONS)
        yield from _pages(new.table[:, : len(new) - len(later)])
    if rewritten:
        yield from _pages(rewritten.table)


def claims_from(pages: Mapping[str, bytes]) -> Claims:
    """From one rule's pages, by their keys."""
    tables = sorted(map(_read, pages, pages.values()), key=lambda table: table.item(1, 0))
    return Claims().followed_by(np.hstack(tables))


def _page_start(claims: Claims) -> int:
    return claims.positions.item(0) // PAGE_POSITIONS * PAGE_POSITIONS


def _page_starts(pages: Numbers) -> list[int]:
    return [0, *((pages[1:] != pages[:-1]).nonzero()[0] + 1).tolist()]


def _pages(table: Numbers) -> Iterator[tuple[int, bytes]]:
    keys, numbers, pages = table[0].astype("<i8", copy=False), table[1:], table[1] // PAGE_POSITIONS
    steps = [*map(_narrowed, numbers[:, 1:] - numbers[:, :-1])]
    starts, widths = _page_starts(pages), [column.itemsize for column in steps]
    for (start, end), firsts in zip(pairwise([*starts, len(keys)]), numbers[:, starts].T.tolist(), strict=True):
        later = [column[start : end - 1].data for column in steps]
        yield pages.item(start), b"".join([_HEAD.pack(*firsts, *widths), keys[start:end].data, *later])


def _narrowed(steps: Numbers) -> NDArray[Any]:
    low, high = int(steps.min(initial=0)), int(steps.max(initial=0))
    return steps.astype(f"<i{next(width for width in _WIDTHS if max(~low, high) < 2 ** (8 * width - 1))}")


def _read(key: str, page: bytes) -> Numbers:
    if len(page) < _HEAD.size:
        raise UnreadableRecord(key, "it is cut short")
    head = _HEAD.unpack_from(page)
    firsts, widths = head[:3], head[3:]
    later, rest = divmod(len(page) - _HEAD.size - 8, 8 + sum(widths))
    if rest or later < 0 or not {*widths} <= {*_WIDTHS}:
        raise UnreadableRecord(key, "its length does not match its head")
    columns: list[NDArray[Any]] = [np.frombuffer(page, "<i8", later + 1, _HEAD.size)]
    place = _HEAD.size + columns[0].nbytes
    for first, width in zip(firsts, widths, strict=True):
        columns.append(np.append(np.int64(first), np.frombuffer(page, f"<i{width}", later, place)).cumsum())
        place += later * width
    return np.array(columns, np.int64)
