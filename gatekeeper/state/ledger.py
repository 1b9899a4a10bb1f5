"""What became of quarantined records, and who decided it, as kept in the state topic.

Records are named by their place in the source, so one that was quarantined twice is still released once.
"""

import json
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import accumulate, pairwise
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from gatekeeper.contract.model import Topics
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.outputs import Output
from gatekeeper.state.format import encoded
from gatekeeper.state.operator_records import parsed, read_operator_records
from gatekeeper.state.topic import OPERATORS_PARTITION
from gatekeeper.stored_model import Stored

Place = tuple[int, int]
"""A partition of the source topic, and an offset in it."""

REPAIR_RUN = "repair-"
"""How the `run` of a repair begins. The format has no other room to tell one from a redrive."""
_FEWEST_PLACES = 64
"""A page with no more than this is not split, since that would hardly make it smaller."""


class Outcome(StrEnum):
    REDRIVEN = "redriven"
    FIXED = "fixed"
    DISMISSED = "dismissed"
    SUPERSEDED = "superseded"
    """Skipped, because a later record of its key had been validated."""


@dataclass(frozen=True)
class LedgerEntry:
    """What one command did to some records."""

    outcome: Outcome
    by: str
    at: str
    """ISO 8601, in UTC."""
    note: str = ""
    contract: str = ""
    """`name@version`."""
    fixes: tuple[str, ...] = ()
    exact: bool = False
    """The command said exactly which records were bad, and so that the rest of their windows were not."""
    offsets: tuple[int, ...] = ()
    """The first and the last source offset of an exact command that selected by offsets alone."""
    partitions: tuple[int, ...] = ()
    """The partitions that `offsets` apply to. Empty stands for all."""
    forced: bool = False
    """Window rules were not applied."""
    run: str = ""
    """Tells apart commands that are alike in all else."""
    count: int = field(default=0, compare=False)

    def covers(self, partition: int, offset: int) -> bool:
        """Whether its range of offsets has a record, even one that an earlier command had dealt with."""
        inside = len(self.offsets) == 2 and self.offsets[0] <= offset <= self.offsets[1]
        return inside and (not self.partitions or partition in self.partitions)


def _checked_steps(steps: list[int]) -> list[int]:
    if len(steps) % 2 or sum(steps) >= 2**63:
        raise ValueError("these are no ranges of offsets")
    return steps


class StoredLedgerPage(Stored):
    """Format 1 of one record of the ledger. An outcome that is not known is an error, as it may stand for a release."""

    outcome: Outcome
    by: str
    at: str
    note: str
    contract: str
    fixes: tuple[str, ...]
    exact: bool
    offsets: tuple[int, ...]
    partitions: tuple[int, ...]
    forced: bool
    run: str
    steps: dict[int, Annotated[list[Annotated[int, Field(ge=0)]], AfterValidator(_checked_steps)]]
    """By partition, how far it is from 0 to the start of the first range, from there to its stop, and so on."""

    def edges(self) -> dict[int, list[int]]:
        """By partition, where its ranges of offsets start and stop, in turn."""
        return {partition: list(accumulate(own)) for partition, own in self.steps.items()}


class Ledger:
    def __init__(self, pages: Iterable[StoredLedgerPage] = ()) -> None:
        numbers: dict[LedgerEntry, int] = {}
        counts: defaultdict[int, int] = defaultdict(int)
        # A dismissal is the only outcome that another can follow, so dismissals are kept apart and asked last.
        layers: defaultdict[tuple[int, bool], _Ranges] = defaultdict(_Ranges)
        for page in pages:
            entry = LedgerEntry(**{name: value for name, value in page if name != "steps"})
            number = numbers.setdefault(entry, len(numbers))
            for partition, edges in page.edges().items():
                layers[partition, entry.outcome is Outcome.DISMISSED].extend(edges, number)
                counts[number] += sum(edges[1::2]) - sum(edges[::2])
        self.entries: list[LedgerEntry] = [replace(entry, count=counts[number]) for entry, number in numbers.items()]
        """Oldest first."""
        self._ranges: dict[int, list[_Ranges]] = {}
        for (partition, _), ranges in sorted(layers.items()):
            self._ranges.setdefault(partition, []).append(ranges.in_order())

    @classmethod
    def load(cls, reader: LogReader, topics: Topics, *, settled: bool = False) -> Self:
        """Where an open transaction hides the end, `settled` raises Outage; without it, what is visible will do."""
        models = {ledger_prefix(topics): StoredLedgerPage}
        records = read_operator_records(reader, topics.state, models, settled=settled)
        return cls(page for _, page in parsed(records, topics.state, models))

    def entry(self, source_partition: int, source_offset: int) -> LedgerEntry | None:
        """None for a record that is still waiting."""
        for ranges in self._ranges.get(source_partition, ()):
            index = bisect_right(ranges.starts, source_offset) - 1
            if index >= 0 and source_offset < ranges.stops[index]:
                return self.entries[ranges.numbers[index]]
        return None

    def numbers(self, source_partition: int, source_offsets: NDArray[np.int64]) -> NDArray[np.int32]:
        """For many records at once, the place of each one's entry in `entries`, or -1 if it is still waiting."""
        found = np.full(len(source_offsets), -1, np.int32)
        for ranges in reversed(self._ranges.get(source_partition, ())):
            if ranges.starts:
                index = np.asarray(ranges.starts).searchsorted(source_offsets, "right") - 1
                is_inside = (index >= 0) & (source_offsets < np.asarray(ranges.stops)[index])
                found[is_inside] = np.asarray(ranges.numbers)[index[is_inside]]
        return found

    def settled_within(self, source_partition: int, offsets: range) -> int:
        """How many of these records have an entry."""
        count, reached = 0, offsets.start
        layers = self._ranges.get(source_partition, ())
        for start, stop in sorted(each for ranges in layers for each in ranges.reaching_into(offsets)):
            count += max(0, min(stop, offsets.stop) - max(start, reached))
            reached = max(reached, stop)
        return count


def ledger_output(topics: Topics, entry: LedgerEntry, page: int, places: Iterable[Place]) -> Output:
    """The record that enters some places. `page` counts the records of one run, so that compaction keeps them all."""
    edges: defaultdict[int, list[int]] = defaultdict(list)
    for partition, offset in sorted(set(places)):
        own = edges[partition]
        if own and own[-1] == offset:
            own[-1] += 1
        else:
            own += [offset, offset + 1]
    steps = {partition: [b - a for a, b in pairwise([0, *own])] for partition, own in edges.items()}
    stored = StoredLedgerPage.model_validate({**vars(entry), "steps": steps})
    key = f"{ledger_prefix(topics)}{entry.run}/{entry.outcome}/{page}"
    return Output(topics.state, encoded(stored), key.encode(), OPERATORS_PARTITION)


def ledger_outputs(
    topics: Topics, entry: LedgerEntry, first_page: int, places: Sequence[Place], most_bytes: int
) -> list[Output]:
    """As many pages as it takes for each to fit. The list of fixes is only for people, and is cut to half a page."""
    entry = replace(entry, fixes=_fitting(entry.fixes, most_bytes // 2))
    outputs: list[Output] = []
    waiting = [sorted(places)]
    while waiting:
        own = waiting.pop()
        output = ledger_output(topics, entry, first_page + len(outputs), own)
        if len(output.value or b"") > most_bytes and len(own) > _FEWEST_PLACES:
            waiting += own[len(own) // 2 :], own[: len(own) // 2]
        else:
            outputs.append(output)
    return outputs


def _fitting(fixes: tuple[str, ...], most_bytes: int) -> tuple[str, ...]:
    kept = bisect_right(list(accumulate(len(json.dumps(fix)) + 1 for fix in fixes)), most_bytes)
    return fixes if kept == len(fixes) else (*fixes[:kept], f"… and {len(fixes) - kept:,} more")


class _Ranges:
    """Ranges of one partition's offsets, each with the number of its entry, in 20 bytes apiece."""

    def __init__(self) -> None:
        self.starts, self.stops, self.numbers = array("q"), array("q"), array("i")

    def extend(self, edges: Sequence[int], number: int) -> None:
        self.starts.extend(edges[::2])
        self.stops.extend(edges[1::2])
        self.numbers.extend([number] * (len(edges) // 2))

    def reaching_into(self, offsets: range) -> Iterable[tuple[int, int]]:
        own = slice(bisect_right(self.stops, offsets.start), bisect_right(self.starts, offsets.stop - 1))
        return zip(self.starts[own], self.stops[own], strict=True)

    def in_order(self) -> "_Ranges":
        """Sorted, and with no overlap, which a search relies on."""
        if all(stop <= start for stop, start in zip(self.stops, self.starts[1:], strict=False)):
            return self
        ordered, reached = _Ranges(), 0
        for index in sorted(range(len(self.starts)), key=self.starts.__getitem__):
            if self.stops[index] > reached:
                ordered.extend((max(reached, self.starts[index]), self.stops[index]), self.numbers[index])
                reached = self.stops[index]
        return ordered


def ledger_prefix(topics: Topics) -> str:
    """The keys of a gate start with its group, which is never empty and has no slash."""
    return f"/ledger/{topics.source}/{topics.validated}/"
