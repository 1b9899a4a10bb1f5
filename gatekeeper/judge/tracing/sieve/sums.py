"""Running sums that never fall below zero, of many lanes in many subsets at once.

numpy takes some forty times as long for a step of `cumsum` as for one of `add`. So each subset's rows are cut into
blocks, and all the blocks are added up side by side, one row of each at a time.
"""

import math

import numpy as np

from gatekeeper.judge.windows.measure import Array

_LONGEST_BLOCK = 32
_HIGHEST_START = 26_000
HIGHEST_BAR, NEVER = 20_000, 2**15 - 1
"""Sums have 16 bits, and a block moves one by under 5,000. So one that is cut at its start stays over any bar."""
PADDING = -1
_DROP = 2**32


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
        self.rows = np.full(len(self.subsets) * self.length, PADDING)
        """By slot."""
        self.rows[np.arange(len(rows)) + (self.last_slots + 1 - sizes.cumsum()).repeat(sizes)] = rows
        self._side_by_side = self.rows.reshape(-1, self.length).T.copy()
        self._padded = (self._side_by_side.ravel() == PADDING).nonzero()[0]

    def sums(self, evidence: Array, before: Array) -> tuple[Array, Array]:
        """By lane: the sums by place in a block and block, and each subset's last. `before` has those to start from."""
        sums = evidence.take(self._side_by_side, axis=1, mode="clip")
        sums.reshape(len(sums), -1)[:, self._padded] = 0
        steps = [*sums.swapaxes(0, 1)]
        zeros = np.zeros(steps[0].shape, np.int16)
        from_zero, totals = zeros.copy(), sums.sum(axis=1, dtype=np.int16).astype(np.int64)
        for step in steps:
            from_zero += step
            np.maximum(from_zero, zeros, out=from_zero)
        # A block ends with the greater of its sum from zero, and its total on top of what it starts with.
        ends = from_zero.astype(np.int64)
        ends[:, self._firsts] = np.maximum(ends[:, self._firsts], before + totals[:, self._firsts])
        totals[:, self._firsts] = -_DROP
        totals.cumsum(axis=1, out=totals)
        ends -= totals
        np.fmax.accumulate(ends, axis=1, out=ends)
        ends += totals
        totals[:, 1:], totals[:, self._firsts] = ends[:, :-1], before
        last = np.minimum(totals, _HIGHEST_START).astype(np.int16)
        for step in steps:
            step += last
            last = np.maximum(step, zeros, out=step)
        return sums, ends[:, self._lasts]

    def places(self, slots: Array) -> Array:
        """Where these lie in one lane's sums, once those are flat."""
        blocks, places = np.divmod(slots, self.length)
        found: Array = places * len(self.subsets) + blocks
        return found
