"""Sets of a partition's offsets, kept as ranges, so that a billion consecutive ones cost no more than two."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gatekeeper.judge.windows.measure import Array


@dataclass(frozen=True, eq=False)
class Offsets:
    edges: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """Where its ranges start and stop, in turn. No two of them touch."""

    @classmethod
    def between(cls, starts: Sequence[int] | Array, stops: Sequence[int] | Array) -> Self:
        """Of ranges in any order, which may overlap or be empty."""
        ranges = np.array([starts, stops], np.int64)
        ranges = ranges[:, ranges[0] < ranges[1]]
        first, last = ranges[:, ranges[0].argsort()]
        reached = np.maximum.accumulate(last)
        apart = np.flatnonzero(first[1:] > reached[:-1])
        return cls(np.sort(np.concatenate([first[:1], first[apart + 1], reached[apart], reached[-1:]])))

    @classmethod
    def of(cls, offsets: Sequence[int]) -> Self:
        return cls.between(offsets, np.array(offsets, np.int64) + 1)

    @classmethod
    def spanning(cls, *spans: range) -> Self:
        return cls.between([span.start for span in spans], [span.stop for span in spans])

    @classmethod
    def union(cls, parts: Iterable["Offsets"]) -> Self:
        edges = np.concatenate([cls().edges, *(part.edges for part in parts)])
        return cls.between(edges[::2], edges[1::2])

    @property
    def starts(self) -> Array:
        return self.edges[::2]

    @property
    def stops(self) -> Array:
        return self.edges[1::2]

    @property
    def count(self) -> int:
        return int((self.stops - self.starts).sum())

    @property
    def extent(self) -> range:
        """From its first offset to its last."""
        return range(self.edges[0], self.edges[-1]) if self else range(0)

    def __bool__(self) -> bool:
        return len(self.edges) > 0

    def __contains__(self, offset: int) -> bool:
        return bool(self.edges.searchsorted(offset, "right") % 2)

    def has(self, offsets: Sequence[int] | Array) -> Array:
        found: Array = self.edges.searchsorted(offsets, "right") % 2 == 1
        return found

    def __or__(self, other: "Offsets") -> "Offsets":
        return Offsets.union([self, other])

    def __and__(self, other: "Offsets") -> "Offsets":
        return self - (self - other)

    def __sub__(self, other: "Offsets") -> "Offsets":
        points = np.union1d(self.edges, other.edges)
        inside = self.has(points) & ~other.has(points)
        return Offsets(points[np.diff(inside, prepend=False)])

    def widened(self, by: int) -> "Offsets":
        """Each range at both ends. A negative number narrows them."""
        return Offsets.between(self.starts - by, self.stops + by)

    def runs(self, least: int) -> "Offsets":
        """Its ranges of at least that many offsets."""
        return Offsets(self.edges[np.repeat(self.stops - self.starts >= least, 2)])
