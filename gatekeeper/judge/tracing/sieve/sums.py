"""Running sums that never fall below zero, of many lanes in many subsets at once.

numpy takes some forty times as long for a step of `cumsum` as for one of `add`. So each subset's rows are cut into
blocks, and all the blocks are added up side by side, one row of each at a time. It takes as long to move 64 bits as 16,
so lanes go in **packs** of four.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gatekeeper.judge.windows.measure import Array

PACK = 4
PADDING = -1
_LONGEST_BLOCK = 32
_HIGHEST_START = 26_000
HIGHEST_BAR, NEVER = 20_000, 2**15 - 1
"""Sums have 16 bits, and a block moves one by under 5,000. So one that is cut at its start stays over any bar."""
_DROP = 2**32


def packed(lanes: Sequence[Array] | Array, length: int) -> Array:
    """Rows of 16 bits as a quarter as many of 64. Zeros fill the last pack."""
    packs = np.zeros((-(-len(lanes) // PACK), length, PACK), np.int16)
    for number, lane in enumerate(lanes):
        packs[number // PACK, :, number % PACK] = lane
    return packs.view(np.int64)[:, :, 0]


def unpacked(packs: Array) -> Array:
    """By lane. The packs may be given as they are, or viewed as 16 bits."""
    return packs.view(np.int16).reshape(len(packs), -1, PACK).swapaxes(1, 2).reshape(len(packs) * PACK, -1)


class Blocks:
    """Subsets of rows, laid end to end. Each is padded to whole blocks, and a **slot** is a place among them all."""

    def __init__(self, rows: Array, sizes: Array) -> None:
        """`rows` has those of one subset after another."""
        self.length = max(1, min(_LONGEST_BLOCK, len(rows) // len(sizes) // 2, math.isqrt(len(rows)) // 2))
        counts = -(-sizes // self.length)
        self._lasts = counts.cumsum() - 1
        self._firsts = self._lasts - counts + 1
        self.subsets = np.arange(len(sizes)).repeat(counts)
        """By block."""
        self.first_slots = self._firsts * self.length
        self.last_slots = self.first_slots + sizes - 1
        runs = np.array([sizes, counts * self.length - sizes]).T.ravel()
        self.rows = np.full(len(self.subsets) * self.length, PADDING)
        """By slot."""
        self.rows[np.tile([True, False], len(sizes)).repeat(runs)] = rows
        self._side_by_side = self.rows.reshape(-1, self.length).T.copy()
        self._padded = (self._side_by_side.ravel() == PADDING).nonzero()[0]

    def sums(self, evidence: Array, before: Array) -> "BlockSums":
        """`evidence` is by pack and row. `before` has the sums to start from, by lane and subset."""
        packs = evidence.take(self._side_by_side, axis=1, mode="clip")
        packs.reshape(len(packs), -1)[:, self._padded] = 0
        sums = packs.view(np.int16)
        steps = [*sums.swapaxes(0, 1)]
        zeros, from_zero = np.zeros((2, *steps[0].shape), np.int16)
        for step in steps:
            from_zero += step
            np.maximum(from_zero, zeros, out=from_zero)
        ends = self._ends(unpacked(from_zero), unpacked(sums.sum(axis=1, dtype=np.int16)), before)
        starts = np.empty_like(ends)
        starts[:, 1:], starts[:, self._firsts] = ends[:, :-1], before
        starts = starts.clip(max=np.int64(_HIGHEST_START)).reshape(len(packs), PACK, -1).swapaxes(1, 2)
        last = starts.astype(np.int16, order="C").reshape(zeros.shape)
        for step in steps:
            step += last
            last = np.maximum(step, zeros, out=step)
        return BlockSums(packs.reshape(len(packs), -1), unpacked(sums.max(axis=1)), ends.take(self._lasts, axis=1))

    def places(self, slots: Array) -> Array:
        """Where these lie in `BlockSums.packs`."""
        blocks, places = np.divmod(slots, self.length)
        found: Array = places * len(self.subsets) + blocks
        return found

    def _ends(self, from_zero: Array, totals: Array, before: Array) -> Array:
        """A block ends with the greater of its sum from zero, and its total on top of what it starts with."""
        ends, totals = from_zero.astype(np.int64), totals.astype(np.int64)
        ends[:, self._firsts] = np.maximum(ends.take(self._firsts, axis=1), before + totals.take(self._firsts, axis=1))
        totals[:, self._firsts] = -_DROP
        totals.cumsum(axis=1, out=totals)
        ends -= totals
        np.fmax.accumulate(ends, axis=1, out=ends)
        ends += totals
        return ends


class BlockSums(NamedTuple):
    packs: Array
    """By pack and place."""
    peaks: Array
    """By lane and block."""
    after: Array
    """Each subset's last sum, by lane and subset."""

    def at(self, places: Array) -> Array:
        """By lane."""
        return unpacked(self.packs.take(places, axis=1))

    def of(self, lanes: Array, places: Array) -> Array:
        found: Array = self.packs.view(np.int16)[lanes // PACK, places * PACK + lanes % PACK]
        return found
