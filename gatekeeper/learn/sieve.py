"""Leaving out of a topic's history what a gate found fault with, so that a fault never becomes normal."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from gatekeeper.columns.columns import OFFSET, Columns
from gatekeeper.errors import UnusableInput
from gatekeeper.learn.offsets import Offsets

_LEAST_GAP = 10
"""With this many records missing, those on either side are no neighbours, and no step is measured between them."""
_ENOUGH_WINDOWS = 30


class Omission(StrEnum):
    """Why a record is left out. The values are keys of the report."""

    QUARANTINED = "quarantined"
    MARKED = "marked"
    UNJUDGED = "unjudged"
    """It has no verdict yet, and an incident is open."""
    BESIDE_INCIDENT = "beside_incident"
    """It was validated during an incident or next to one, which is where faulty records escape."""


@dataclass(frozen=True)
class Judged:
    """What gates made of one partition's records. What was accepted or released unchanged is only in `vouched`."""

    quarantined: Offsets = field(default_factory=Offsets)
    marked: Offsets = field(default_factory=Offsets)
    unjudged: Offsets = field(default_factory=Offsets)
    incidents: Offsets = field(default_factory=Offsets)
    """The records that window rules held or marked, and those from a fault's onset on."""
    meanwhile: Offsets = field(default_factory=Offsets)
    """The records that came while any partition had an incident. A rare subset's fault is missed in some."""
    vouched: Offsets = field(default_factory=Offsets)
    resumes_at: Offsets = field(default_factory=Offsets)
    """In a validated topic, the records that did not follow the one before in the source."""

    @property
    def suspect(self) -> Offsets:
        return self.quarantined | self.marked | self.unjudged


class Sieve:
    """Sifts one reading of history, and counts what it leaves out."""

    def __init__(self, judged: Mapping[int, Judged], spans: Mapping[int, range], window_size: int | None) -> None:
        """`spans` are the offsets that history has. The size is that of the gate's windows, if it is known."""
        self.left_out = Counter[str](dict.fromkeys(Omission, 0))
        self._omissions: dict[int, dict[Omission, Offsets]] = {}
        self._breaks: dict[int, Offsets] = {}
        for partition, own in judged.items():
            span = spans[partition]
            beside = _beside(own, span, window_size or min(1000, max(50, len(span) // 40)))
            self._omissions[partition] = dict(
                zip(Omission, (own.quarantined, own.marked, own.unjudged, beside), strict=True)
            )
            self._breaks[partition] = (own.suspect | beside).runs(_LEAST_GAP) | own.resumes_at

    def sift(self, partition: int, columns: Columns) -> Iterator[tuple[int, Columns]]:
        """The records that stay, in parts. Those with the same number follow each other."""
        if partition not in self._omissions:
            yield 0, columns
            return
        offsets, kept = columns.frame[OFFSET].to_numpy(), np.ones(len(columns), bool)
        for omission, own in self._omissions[partition].items():
            found = kept & own.has(offsets)
            self.left_out[omission] += int(found.sum())
            kept &= ~found
        places = kept.cumsum() - 1
        faults = {int(places[row]): found for row, found in columns.faults.items() if kept[row]}
        columns = Columns(columns.frame.filter(kept), faults)
        parts = self._breaks[partition].starts.searchsorted(offsets[kept], "right")
        for part, start, count in zip(*np.unique(parts, return_index=True, return_counts=True), strict=True):
            yield int(part), columns.slice(int(start), int(start + count))


def nothing_left() -> UnusableInput:
    hint = "give --since and --until a time when the stream was good, or accept the change if it is real"
    return UnusableInput("a gate held, marked or has yet to judge every record of history", hint)


def _beside(judged: Judged, span: range, window: int) -> Offsets:
    """All of each incident and a window on either side; or less, down to its edges, where too little would be left."""
    whole = judged.incidents.widened(window)
    usable = Offsets.spanning(span) - judged.suspect
    enough = min(usable.count // 2, _ENOUGH_WINDOWS * window)
    choices = (
        whole | judged.meanwhile.widened(window),
        whole,
        whole - whole.widened(-2 * window),
        whole.widened(-window * 3 // 4) - whole.widened(-window * 5 // 4),
    )
    return next((one for one in choices if (usable - one).count >= enough), choices[-1]) - judged.vouched
