"""The keys that a partition remembers under one uniqueness rule, in about 15 bytes each."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
_FEWEST_IN_BLOCK, _MOST_IN_BLOCK = 2**11, 2**14
_SIEVE_PLACES_PER_KEY, _LARGEST_SIEVE = 64, 2**19
_CLAIMS_PER_KEY_TO_INDEX, _UNINDEXED_ONE_IN = 128, 16


class Claim(NamedTuple):
    """A validated record's hold on a key."""

    key: int
    position: int
    """How many records of the partition came before it."""
    offset: int
    clock_ms: int


_NO_CLAIMS = np.empty((len(Claim._fields), 0), np.int64)


class _Block(NamedTuple):
    """Consecutive claims, at least one. Their numbers lie close together, and are kept as rises over the least."""

    keys: Numbers
    least: Numbers
    """The position, the offset and the time, as a column."""
    rises: tuple[NDArray[Any], ...]
    last_position: int

    @classmethod
    def of(cls, table: Numbers) -> "_Block":
        least = table[1:].min(axis=1, keepdims=True)
        # A difference that overflows is right as an unsigned number, and overflows back when it is added.
        rises = (table[1:] - least).view(np.uint64)
        narrow = tuple(row.astype(np.min_scalar_type(row.max())) for row in rises)
        return cls(table[0].copy(), least, narrow, table.item(1, -1))

    def table(self, places: slice | NDArray[np.intp] = slice(None)) -> Numbers:
        table = np.array([self.keys[places], *(row[places] for row in self.rises)], np.int64)
        table[1:] += self.least
        return table

    def count_before(self, position: int) -> int:
        """`position` must not be past the last."""
        rise, rises = position - self.least.item(0), self.rises[0]
        return int(rises.searchsorted(rises.dtype.type(rise))) if rise > 0 else 0

    def after(self, count: int) -> "_Block":
        return _Block(self.keys[count:], self.least, tuple(row[count:] for row in self.rises), self.last_position)


@dataclass
class _Index:
    """The sorted first halves of the keys claimed before a position, some of which may have been forgotten since."""

    halves: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    end_position: int = 0


@dataclass(frozen=True, eq=False)
class Claims:
    """The claims under one rule, oldest first. It is immutable, and shares its blocks with those that follow from it.

    A table of claims has a row for each field of `Claim`.
    """

    _blocks: tuple[_Block, ...] = ()
    _newest: Numbers = field(default_factory=lambda: _NO_CLAIMS)
    """The table of those that are still too few for a block."""
    _in_blocks: int = 0
    _index: _Index = field(default_factory=_Index)
    """Filled in on demand. Each value has its own, since a batch that is judged again may claim other keys."""
    expired_to: int = 0
    """The position before which claims were forgotten for their age. It is not stored: those claims are gone."""

    def __len__(self) -> int:
        return self._in_blocks + len(self._newest.T)

    @property
    def first_position(self) -> int:
        """There must be a claim."""
        if not self._blocks:
            return self._newest.item(1, 0)
        return self._blocks[0].least.item(0) + int(self._blocks[0].rises[0][0])

    def table(self, start: int = 0, end: int = 2**63 - 1) -> Numbers:
        """Of the claims from one position to before another."""
        parts = []
        for block in self._blocks[self._blocks_before(start) :]:
            if end <= block.last_position:
                parts.append(block.table(slice(block.count_before(start), block.count_before(end))))
                break
            parts.append(block.table(slice(block.count_before(start), None)))
        else:
            positions = self._newest[1]
            parts.append(self._newest[:, positions.searchsorted(start) : positions.searchsorted(end)])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def rows(self) -> list[Claim]:
        return as_claims(self.table())

    def since(self, position: int) -> "Claims":
        if not self or position <= self.first_position:
            return self
        gone = self._blocks_before(position)
        if gone == len(self._blocks):
            return self._with((), self._newest[:, self._newest[1].searchsorted(position) :], 0)
        first = self._blocks[gone]
        count = first.count_before(position)
        left = self._in_blocks - count - sum(len(block.keys) for block in self._blocks[:gone])
        return self._with((first.after(count), *self._blocks[gone + 1 :]), self._newest, left)

    def from_time(self, time_ms: int) -> "Claims":
        """Without the claims before the first that is this recent, so that the oldest stored pages drop out whole."""
        end = None
        for positions, times_ms in self._positions_and_times():
            live = times_ms >= time_ms
            count = int(live.argmax()) if live.any() else len(live)
            end = positions.item(count - 1) + 1 if count else end
            if count < len(live):
                break
        return self if end is None else replace(self.since(end), expired_to=end)

    def followed_by(self, later: Numbers) -> "Claims":
        if not later.shape[1]:
            return self
        newest = np.concatenate([self._newest, later], axis=1)
        if (count := newest.shape[1]) < _FEWEST_IN_BLOCK:
            return self._with(self._blocks, newest, self._in_blocks)
        blocks = map(_Block.of, np.array_split(newest, -(-count // _MOST_IN_BLOCK), axis=1))
        return self._with((*self._blocks, *blocks), _NO_CLAIMS, self._in_blocks + count)

    def of_keys(self, keys: Numbers) -> list[Claim]:
        """The claims on any of these keys, which must be sorted. The oldest comes first."""
        if not self or not len(keys):
            return []
        blocks = self._blocks[self._blocks_without(keys) :]
        # A sieve of the keys' last bits lets few others through, and costs a fraction of an exact search.
        mask = 2 ** min(len(keys) * _SIEVE_PLACES_PER_KEY, _LARGEST_SIEVE).bit_length() - 1
        sieve = np.zeros(mask + 1, np.bool_)
        sieve[keys & mask] = True
        tables = [block.table(places) for block in blocks if len(places := _sifted(block.keys, sieve, keys))]
        if len(places := _sifted(self._newest[0], sieve, keys)):
            tables.append(self._newest[:, places])
        return [claim for table in tables for claim in as_claims(table)]

    def _blocks_without(self, keys: Numbers) -> int:
        """How many of the first blocks surely have none of these keys.

        It lets a few new records cost by their own number, and not by the horizon. Many records share the cost of
        reading every claim, and would match some half by chance, so they get no index.
        """
        if not len(keys) * _CLAIMS_PER_KEY_TO_INDEX < self._in_blocks < 2**31 // len(keys):
            return 0
        index = self._index
        unindexed = sum(len(block.keys) for block in self._blocks[self._blocks_before(index.end_position) :])
        if unindexed * _UNINDEXED_ONE_IN > self._in_blocks:
            index.halves = np.concatenate([_first_halves(block.keys) for block in self._blocks])
            index.halves.sort()
            index.end_position = self._blocks[-1].last_position + 1
        return 0 if _are_among(_first_halves(keys), index.halves).any() else self._blocks_before(index.end_position)

    def _blocks_before(self, position: int) -> int:
        return bisect_left(self._blocks, position, key=attrgetter("last_position"))

    def _positions_and_times(self) -> Iterator[Numbers]:
        yield from (block.table()[1::2] for block in self._blocks)
        yield self._newest[1::2]

    def _with(self, blocks: tuple[_Block, ...], newest: Numbers, in_blocks: int) -> "Claims":
        return Claims(blocks, newest, in_blocks, _Index(self._index.halves, self._index.end_position), self.expired_to)


def as_claims(table: Numbers) -> list[Claim]:
    return [*map(Claim._make, table.T.tolist())]


def _sifted(claimed: Numbers, sieve: NDArray[np.bool_], keys: Numbers) -> NDArray[np.intp]:
    """The places of those that are among the keys."""
    near = sieve.take(claimed & (len(sieve) - 1)).nonzero()[0]
    return near[_are_among(claimed[near], keys)] if len(near) else near


def _first_halves(keys: Numbers) -> NDArray[np.int32]:
    return (keys >> 32).astype(np.int32)


def _are_among(numbers: NDArray[Any], ascending: NDArray[Any]) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = ascending.take(ascending.searchsorted(numbers), mode="clip") == numbers
    return found
