"""The keys that validated records have claimed under one rule, oldest first."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
_SIEVE_PLACES_PER_KEY, _LARGEST_SIEVE = 64, 2**19
_FIRST_STEP = 1024


class Claim(NamedTuple):
    key: int
    position: int
    offset: int
    clock_ms: int


@dataclass
class _Store:
    """A row for each field of a claim. What lies before `used` never changes, so many states can share it."""

    table: Numbers = field(default_factory=lambda: np.empty((len(Claim._fields), 0), np.int64))
    used: int = 0


@dataclass(frozen=True, eq=False)
class Claims:
    """A value, though adding to it seldom copies it."""

    _store: _Store = field(default_factory=_Store)
    _start: int = 0
    _end: int = 0
    expired_to: int = 0
    """The position before which claims were forgotten for their age. It is not stored: those claims are gone."""

    def __len__(self) -> int:
        return self._end - self._start

    @property
    def table(self) -> Numbers:
        """The keys, the positions, the offsets and the times."""
        return self._store.table[:, self._start : self._end]

    @property
    def positions(self) -> Numbers:
        return self._store.table[1, self._start : self._end]

    def rows(self) -> list[Claim]:
        return [*map(Claim._make, self.table.T.tolist())]

    def since(self, position: int) -> "Claims":
        return self.after(int(self.positions.searchsorted(position)))

    def after(self, count: int) -> "Claims":
        return Claims(self._store, self._start + count, self._end, self.expired_to)

    def from_time(self, time_ms: int) -> "Claims":
        """Only a leading stretch is forgotten, so that a store can drop its oldest pieces whole."""
        times_ms, count, step = self.table[3], 0, _FIRST_STEP
        # It looks no further than it forgets, since every window asks and there may be a million.
        while count < len(times_ms) and not (live := times_ms[count : count + step] >= time_ms).any():
            count, step = count + step, step * 2
        count = count + int(live.argmax()) if count < len(times_ms) else len(times_ms)
        return replace(self.after(count), expired_to=self.positions.item(count - 1) + 1) if count else self

    def followed_by(self, later: Numbers) -> "Claims":
        store, start, end, count = self._store, self._start, self._end, later.shape[1]
        if not count:
            return self
        if end != store.used or end + count > store.table.shape[1]:
            store = _Store(np.empty((len(later), (len(self) + count) * 5 // 4), np.int64))
            start, end = 0, len(self)
            store.table[:, :end] = self.table
        store.table[:, end : end + count], store.used = later, end + count
        return Claims(store, start, end + count, self.expired_to)

    def on(self, keys: Numbers) -> list[Claim]:
        """Those on any of these keys, which are sorted."""
        # A sieve of the keys' last bits lets few others through, and costs a fraction of an exact search.
        mask = 2 ** min(len(keys) * _SIEVE_PLACES_PER_KEY, _LARGEST_SIEVE).bit_length() - 1
        sieve, table = np.zeros(mask + 1, np.bool_), self.table
        sieve[keys & mask] = True
        near = sieve.take(table[0] & mask).nonzero()[0]
        claimed = table[0][near]
        found = near[keys.take(keys.searchsorted(claimed), mode="clip") == claimed]
        return [*map(Claim._make, table[:, found].T.tolist())]
