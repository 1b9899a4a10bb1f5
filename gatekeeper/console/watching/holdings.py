"""Which of an index's records each episode holds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatekeeper.console.watching.counting import WAITING, Census
from gatekeeper.console.watching.index import Holder, Mask, Rows, by_value, merged
from gatekeeper.console.watching.indexing import Examples
from gatekeeper.quarantine.entries import Selection
from gatekeeper.quarantine.episode_names import EpisodeFinder, HeldRun, WholeEpisode, run_reach
from gatekeeper.state.episodes import Episode, GroupState


class HeldRows(NamedTuple):
    """A `HeldRun` whose first record has yet to be fetched."""

    holder: Holder
    first: tuple[int, int]
    last_offset: int
    last_ms: int
    records: int
    waiting: int


@dataclass(frozen=True, eq=False)
class EpisodeHoldings:
    census: Census

    @cached_property
    def runs(self) -> list[HeldRows]:
        index, reach, found = self.census.index, run_reach(self.census.contract), []
        for (_, holder), rows in self._held.items():
            cuts = np.empty(0, np.int64)
            if holder[1] is None:
                steps = np.diff(index.take("source_offset", rows))
                cuts = np.flatnonzero((steps < 0) | (steps > reach)) + 1
            for own in np.split(rows, cuts):
                last = int(index.take("source_offset", own).max()), index.take("time_ms", own[-1:]).item()
                found.append(
                    HeldRows(holder, index.places(own[:1])[0], *last, len(own), int(self.census.waits(own).sum()))
                )
        return found

    def episodes(self, state: GroupState, examples: Examples) -> list[WholeEpisode]:
        """`examples` has the first record of each of `runs`."""
        finder = EpisodeFinder(self.census.contract, self.census.ledger)
        for run in self.runs:
            finder.add_run(
                *run.holder, HeldRun(examples[run.first], run.last_offset, run.last_ms, run.records, run.waiting)
            )
        return finder.episodes(state)

    def rows_of(self, whole: WholeEpisode) -> Rows:
        """Those of which `whole.holds` is true."""
        rows = merged([self._rows_of_part(part) for part in whole.parts if part.action.stops])
        return rows.compress(np.diff(rows, prepend=-1) != 0)

    def selected_by(self, whole: WholeEpisode) -> Rows:
        """Those of them whose header names its incident."""
        index, rows = self.census.index, self.rows_of(whole)
        kinds = by_value(index.take("kind", rows), rows)
        return merged([own for code, own in kinds if index.kinds[code].incident == whole.incident])

    def matching(self, selection: Selection, *, waiting: bool) -> Mask:
        index = self.census.index
        found = index.matching(selection)
        if narrowed := {whole.incident for whole in selection.episodes}:
            allowed = index.of_kinds([kind.incident not in narrowed for kind in index.kinds])
            for whole in selection.episodes:
                allowed[self.selected_by(whole)] = True
            found &= allowed
        if waiting:
            found &= self.census.outcomes == WAITING
        return found

    def spans_of(self, whole: WholeEpisode) -> dict[int, range]:
        index, rows = self.census.index, self.rows_of(whole)
        ends = {each: index.take("offset", own[[0, -1]]) for each, own in by_value(index.take("partition", rows), rows)}
        return {partition: range(int(first), int(last) + 1) for partition, (first, last) in ends.items()}

    def expired(self, part: Episode) -> int:
        """Of a part that was stored before the index's records were read, so that what is missing has gone.

        The ledger does not say which episode a record was of. Where settled records of another have gone from among
        this one's, they pass for its own, so the answer is a least number.
        """
        if not part.action.stops or self._first_offsets.get(part.partition, part.next_offset) <= part.first_offset:
            return 0
        rows = self._rows_of_part(part)
        kept = np.unique(self.census.index.take("source_offset", rows))
        gone = range(
            part.first_offset, min(part.next_offset, self._first_offsets.get(part.partition, part.next_offset))
        )
        settled = self.census.ledger.settled_within(part.partition, gone)
        return max(0, part.records - int((kept < part.next_offset).sum()) - settled)

    @cached_property
    def _held(self) -> Mapping[tuple[int, Holder], Rows]:
        found: defaultdict[tuple[int, Holder], list[Rows]] = defaultdict(list)
        for partition, holders, rows in self._kinds():
            for holder in holders:
                found[partition, holder].append(rows)
        return {key: merged(parts) for key, parts in found.items()}

    @cached_property
    def _first_offsets(self) -> Mapping[int, int]:
        """By source partition, that of the earliest record in the quarantine."""
        found: dict[int, int] = {}
        for partition, _, rows in self._kinds():
            first = int(self.census.index.take("source_offset", rows).min())
            found[partition] = min(first, found.get(partition, first))
        return found

    @cached_property
    def _unplaced(self) -> Mapping[tuple[int, str], tuple[NDArray[np.int64], Rows]]:
        """By partition and incident, the records that do not name their episode, and their offsets, in that order."""
        found = {}
        for (partition, (incident, start)), rows in self._held.items():
            if start is None:
                offsets = self.census.index.take("source_offset", rows)
                order = offsets.argsort(kind="stable")
                found[partition, incident] = offsets[order], rows[order]
        return found

    def _kinds(self) -> Iterator[tuple[int, tuple[Holder, ...], Rows]]:
        for code, rows in self.census.rows_by_kind.items():
            yield self.census.index.kinds[code].source_partition, self.census.index.kinds[code].holders, rows

    def _rows_of_part(self, part: Episode) -> Rows:
        placed = self._held.get((part.partition, (part.incident, part.first_offset)))
        found = [] if placed is None else [placed]
        if unplaced := self._unplaced.get((part.partition, part.incident)):
            offsets, rows = unplaced
            found.append(
                np.sort(
                    rows[offsets.searchsorted(part.first_offset) : offsets.searchsorted(part.next_offset - 1, "right")]
                )
            )
        return merged(found)
