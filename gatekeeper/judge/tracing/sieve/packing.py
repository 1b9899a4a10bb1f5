"""The lanes of all a contract's fields side by side, and their evidence gathered into packs."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
import polars as pl

from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.screen import FieldScreen
from gatekeeper.judge.tracing.sieve.lanes import LIMIT, FieldLanes
from gatekeeper.judge.tracing.sieve.sums import NEVER, PACK, packed
from gatekeeper.judge.windows.measure import Array

_IDLE = -1
"""The lane that fills a pack."""


class SieveLanes:
    """All of a contract's lanes, numbered, with their bars. Prepared once."""

    def __init__(self, screens: Mapping[str, FieldScreen]) -> None:
        self.fields = {name: FieldLanes(screen) for name, screen in screens.items()}
        self.owners = [name for name, own in self.fields.items() for _ in range(own.count)]
        firsts = accumulate((own.count for own in self.fields.values()), initial=0)
        self.first_lanes = dict(zip(self.fields, firsts, strict=False))
        self.families: dict[tuple[Divider, ...], list[str]] = {}
        """The fields that are summed together, by the dividers that any of them has."""
        for name, screen in sorted(screens.items(), key=lambda item: -len(item[1].dividers)):
            dividers = next((own for own in self.families if {*own}.issuperset(screen.dividers)), screen.dividers)
            self.families.setdefault(dividers, []).append(name)
        every = dict.fromkeys([None, *(one for own in self.families for one in own)])
        self.views = {divider: number for number, divider in enumerate(every)}
        idle = np.full((LIMIT + 1, 1), NEVER, np.int16)
        self.bars = np.dstack([np.hstack([*(own.bars(one) for own in self.fields.values()), idle]) for one in every])
        """By bar, lane and view. The last lane is _IDLE."""
        watches = [screen.watch for screen in screens.values()]
        segments = (watch.segment for watch in watches)
        self._grouped = {one.column for one in (*every, *segments) if one}
        self._grouped |= {watch.name for watch in watches if watch.model.codes}
        self._with_nulls = self._grouped | {watch.name for watch in watches if watch.learned and not watch.magnitudes}
        self.is_by_subset: list[bool] = (self.bars[LIMIT, :, 1:] < NEVER).sum(axis=1).astype(bool).tolist()

    def cells(self, frame: pl.DataFrame) -> BatchCells:
        return BatchCells(frame, self._grouped, self._with_nulls)


class LanePacking:
    """Collects evidence into packs. Those that are summed in subsets too are kept apart from the rest."""

    def __init__(self, is_by_subset: Sequence[bool], length: int) -> None:
        self._is_by_subset, self._length = is_by_subset, length
        self._packs: dict[bool, dict[int, Array]] = {True: {}, False: {}}
        self._loose: dict[bool, dict[int, Array]] = {True: {}, False: {}}
        self.size = 0

    def add_pack(self, first_lane: int, evidence: Array) -> None:
        self._packs[self._is_by_subset[first_lane]][first_lane] = evidence
        self.size += PACK * self._length

    def add_lane(self, lane: int, evidence: Array) -> None:
        self._loose[self._is_by_subset[lane]][lane] = evidence
        self.size += self._length

    def done(self) -> tuple[Array, Array, int]:
        """The lanes' numbers, their evidence by pack and row, and how many of the first packs are for subsets too."""
        lanes: list[int] = []
        evidence: list[Array] = []
        counts = []
        for packs, loose in zip(self._packs.values(), self._loose.values(), strict=True):
            lanes += [first + lane for first in packs for lane in range(PACK)]
            lanes += [*loose, *[_IDLE] * (-len(loose) % PACK)]
            evidence += [*packs.values(), *packed([*loose.values()], self._length)]
            counts.append(len(evidence))
        return np.array(lanes), np.array(evidence), counts[0]
