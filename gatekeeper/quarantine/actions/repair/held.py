"""Which quarantined records an episode holds, what else holds them, and which others may have the same fault."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from gatekeeper.contract.model import Contract
from gatekeeper.findings.reasons import REASON_RANK, WINDOW_REASONS, Reason
from gatekeeper.findings.stored import is_whole
from gatekeeper.findings.subset import Subset
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.actions.records import PartitionIndex, survey
from gatekeeper.quarantine.entries import QuarantineEntry
from gatekeeper.quarantine.episode_names import EpisodeFinder, WholeEpisode
from gatekeeper.quarantine.legacy_details import window_cause
from gatekeeper.state.episodes import Episode, GroupState
from gatekeeper.state.ledger import Ledger

OWN = "__gk_own"
"""True where the episode holds the record."""
LOOSE = "__gk_loose"
"""For a record that no incident holds, the field whose rule stopped it. It is "" for a rule about whole records."""
WAITING = "__gk_waiting"
_OF_VALUES = {
    reason
    for reason, rank in REASON_RANK.items()
    if REASON_RANK[Reason.NULL_VALUE] <= rank <= REASON_RANK[Reason.LENGTH]
}
_RUN_GAP = 50
"""Loose records this close to each other are a run, which is followed however far from the episode it leads."""
_CELLS = ("offset", "kind", "time_ms", WAITING)


class Suspicion(NamedTuple):
    """What a window's incident says of the records that it holds."""

    field: str
    subset: Subset | None

    @property
    def column(self) -> str:
        """True where an incident that says this holds the record."""
        return f"__gk_held:{self.field}:{self.subset and (self.subset.name, self.subset.digest)}"


class _HeldKind(NamedTuple):
    holders: tuple[tuple[str, int | None], ...]
    loose_field: str | None
    is_cut: bool
    """Its header had no room for all its findings, so any incident that was open may hold it too."""


@dataclass(frozen=True)
class EpisodeRecords:
    episode: WholeEpisode
    others: Sequence[Suspicion]
    """Of the other incidents that hold any of its records."""
    indexes: Mapping[int, PartitionIndex]
    """By partition: its own records, and those near them that are loose or that the `others` hold.

    Their rows also have OWN, LOOSE, WAITING and the column of each of the `others`.
    """
    is_named: bool = True
    """The header of each of its own names it, and not another incident that holds the record too."""

    @property
    def own_waiting(self) -> int:
        return sum(int((index.rows[WAITING] & index.rows[OWN]).sum()) for index in self.indexes.values())

    @property
    def has_waiting(self) -> bool:
        """Of its own, or of the loose ones."""
        waiting = pl.col(WAITING) & (pl.col(OWN) | pl.col(LOOSE).is_not_null())
        return any(index.rows.select(waiting.any()).item() for index in self.indexes.values())


class QuarantineMap:
    """Reads the quarantine once, and keeps a few numbers for each record."""

    def __init__(
        self, reader: LogReader, contract: Contract, group: str, spans: Mapping[int, range], ledger: Ledger
    ) -> None:
        self._contract, topics = contract, topics_of(contract)
        self._fields = {field.name for field in contract.fields}
        self._ledger = ledger
        self._finder = EpisodeFinder(contract, Ledger())
        self._kinds: defaultdict[int, dict[_HeldKind, int]] = defaultdict(dict)
        self._cells: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        found = survey(reader, contract, spans, Ledger(), lambda _: True, on_entry=self._note)
        self.indexes = {index.partition: self._with_cells(index) for index in found.indexes}
        """Of every record, whether it waits or not, so that a plan is the same after a part of it has been applied."""
        self.episodes = self._finder.episodes(GroupState.load(reader, topics, group))
        self._parts: defaultdict[int, dict[tuple[str, int], Episode]] = defaultdict(dict)
        for part in (part for episode in self.episodes for part in episode.parts if part.action.stops):
            self._parts[part.partition][part.incident, part.first_offset] = part

    def records_of(self, episode: WholeEpisode) -> EpisodeRecords:
        own = self._own(episode)
        others = dict.fromkeys(each for partition, rows in own.items() for each in self._suspicions(partition, rows))
        others.pop(Suspicion(episode.cause.field or "", episode.subset), None)
        if not own:
            return EpisodeRecords(episode, [], {})
        fields = {"", episode.cause.field or "", *(each.field for each in others)}
        times_ms = pl.concat(own.values())["time_ms"]
        indexes = {}
        for partition, index in self.indexes.items():
            loose = self._loose(partition, index.rows, fields)
            # In a partition where no window failed, the fault's records are told by when they were produced.
            anchors = own.get(partition, loose.filter(pl.col("time_ms").is_between(times_ms.min(), times_ms.max())))
            if anchors.height:
                near = index.within(self._reach(anchors["offset"], loose["offset"]))
                indexes[partition] = self._marked(near, episode, [*others], loose)
        present = {(partition, number) for partition, rows in own.items() for number in rows["kind"].unique()}
        kinds = (kind for each in own for kind, number in self._kinds[each].items() if (each, number) in present)
        return EpisodeRecords(
            episode, [*others], indexes, all(kind.holders[0][0] == episode.incident for kind in kinds)
        )

    def _note(self, entry: QuarantineEntry) -> None:
        self._finder.add([entry])
        holders, header, loose_field = tuple(entry.holders), entry.finding_header, None
        if holders and not header:
            # The first release named a record's other incidents only in words.
            found = (each for each in entry.findings(self._contract).findings if each.since_offset is not None)
            holders = tuple(
                dict.fromkeys([*holders, *((one.incident, one.since_offset) for one in found if one.incident)])
            )
        elif not holders and entry.reason is Reason.RULE:
            loose_field = ""
        elif not holders and entry.reason in _OF_VALUES and entry.field in self._fields:
            loose_field = entry.field
        partition, offset = entry.source_partition, entry.source_offset
        kinds = self._kinds[partition]
        kind = kinds.setdefault(_HeldKind(holders, loose_field, not is_whole(header) if header else False), len(kinds))
        self._cells[partition].extend((offset, kind, entry.time_ms, self._ledger.entry(partition, offset) is None))

    def _with_cells(self, index: PartitionIndex) -> PartitionIndex:
        cells = pl.Series(self._cells.pop(index.partition), dtype=pl.Int64)
        table = pl.DataFrame({name: cells.gather_every(len(_CELLS), place) for place, name in enumerate(_CELLS)})
        table = table.filter(pl.col("offset").is_first_distinct()).with_columns(pl.col(WAITING).cast(pl.Boolean))
        return replace(index, rows=index.rows.join(table, "offset", maintain_order="left"))

    def _own(self, episode: WholeEpisode) -> dict[int, pl.DataFrame]:
        found: dict[int, pl.DataFrame] = {}
        for partition in sorted({part.partition for part in episode.parts} & self.indexes.keys()):
            rows = self.indexes[partition].rows.filter(self._held_by(partition, episode.parts))
            found |= {partition: rows} if rows.height else {}
        return found

    def _held_by(self, partition: int, parts: Iterable[Episode]) -> pl.Expr:
        held = [pl.lit(False)]
        for part in (each for each in parts if each.partition == partition and each.action.stops):
            kinds = self._kinds[partition].items()
            named = [at for kind, at in kinds if (part.incident, part.first_offset) in kind.holders]
            unplaced = [at for kind, at in kinds if (part.incident, None) in kind.holders]
            within = pl.col("offset").is_between(part.first_offset, part.next_offset, closed="left")
            held += [_of_kinds(named), _of_kinds(unplaced) & within]
        return pl.any_horizontal(held)

    def _suspicions(self, partition: int, rows: pl.DataFrame) -> dict[Suspicion, list[int]]:
        """Each with the kinds of these records that it is about."""
        present, parts = set(rows["kind"].unique()), self._parts[partition]
        first, last = rows["offset"][0], rows["offset"][-1]
        open_then = [key for key, part in parts.items() if part.first_offset <= last and first < part.next_offset]
        found: defaultdict[Suspicion, list[int]] = defaultdict(list)
        for kind, number in self._kinds[partition].items():
            for incident, start in (*kind.holders, *open_then * kind.is_cut) if number in present else ():
                part = None if start is None else parts.get((incident, start))
                cause = window_cause(incident, self._contract)
                if cause and cause.field and cause.reason in WINDOW_REASONS:
                    found[Suspicion(cause.field, part.subset if part else None)].append(number)
        return dict(sorted(found.items(), key=lambda item: item[0].column))

    def _loose(self, partition: int, rows: pl.DataFrame, fields: Collection[str]) -> pl.DataFrame:
        names = {at: kind.loose_field for kind, at in self._kinds[partition].items() if kind.loose_field in fields}
        name = pl.col("kind").replace_strict(names, default=None, return_dtype=pl.String)
        return rows.filter(_of_kinds([*names])).select("offset", "time_ms", name.alias(LOOSE))

    def _reach(self, anchors: pl.Series, loose: pl.Series) -> range:
        """A fault that begins late in a window fails the next one. Transaction markers can double its offsets."""
        window = 2 * self._contract.window.size
        first, last = anchors[0] - window, anchors[-1] + window
        for offset in loose[: loose.search_sorted(first)].reverse():
            if offset < first - _RUN_GAP:
                break
            first = offset
        for offset in loose[loose.search_sorted(last) :]:
            if offset > last + _RUN_GAP:
                break
            last = offset
        return range(max(0, first), last + 1)

    def _marked(
        self, near: PartitionIndex, episode: WholeEpisode, others: Sequence[Suspicion], loose: pl.DataFrame
    ) -> PartitionIndex:
        kinds = self._suspicions(near.partition, near.rows)
        masks = {each.column: _of_kinds(kinds.get(each, [])) for each in others}
        masks[OWN] = self._held_by(near.partition, episode.parts)
        rows = near.rows.with_columns(**masks).join(loose.drop("time_ms"), "offset", "left", maintain_order="left")
        return replace(near, rows=rows.filter(pl.any_horizontal(*masks.values()) | pl.col(LOOSE).is_not_null()))


def _of_kinds(numbers: Sequence[int]) -> pl.Expr:
    return pl.col("kind").is_in(pl.Series(numbers, dtype=pl.Int64).implode())
