"""An episode's records among the validated ones from before it, beside it and after it, as frames to weigh."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import polars as pl

from gatekeeper.columns.columns import OFFSET, RESERVED_PREFIX, Columns
from gatekeeper.findings.guesses import Renamed
from gatekeeper.findings.reasons import Action
from gatekeeper.judge.subsets import members
from gatekeeper.judge.tails import copied
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import number
from gatekeeper.quarantine.actions.records import Original, columns_of, from_message
from gatekeeper.quarantine.actions.redrive.examining import Examiner
from gatekeeper.quarantine.actions.repair.fixes import Fix, can_be_set
from gatekeeper.quarantine.actions.repair.held import LOOSE, OWN, WAITING, EpisodeRecords, QuarantineMap
from gatekeeper.quarantine.actions.repair.reframing import with_repairs
from gatekeeper.quarantine.actions.repair.sql_names import quoted_name
from gatekeeper.quarantine.actions.validated_log import ValidatedLog

TRUSTED = "__gk_trusted"
"""True for a record that a gate validated as it came, and did not mark."""
MARKED = "__gk_marked"
"""True for a record that the episode marked."""
POSITION = "__gk_position"
"""Its offset in the validated topic, if that still has it."""
PARTITION = "__gk_partition"

ENOUGH_TRUSTED = 200
"""With fewer validated records in an episode's own partitions, those of the others are used too."""
_AROUND_RECORDS, _LEAST_AROUND_RECORDS = 12_000, 1000
"""How many are read on either side of an episode: over all partitions, and at least in each."""
_MOST_BESIDE, _BLOCK_OFFSETS = 200_000, 256
"""Beside a longer episode, only some blocks of the records outside its subset are kept."""
_BEYOND_ANY_OFFSET = 2**62
_LONGEST_BYTES = 256
"""A longer value is no code, so it is kept only of the fields that are in question."""


@dataclass
class EpisodeScene:
    records: EpisodeRecords
    frames: dict[int, pl.DataFrame] = field(default_factory=dict)
    """By partition and in order: the judge's columns, and those of `records` and above where they apply."""
    renames: dict[tuple[str, str], str] = field(default_factory=dict)
    """By a field and the name that some records seem to have it under, the column that is true for those.

    In `frames` they have it under its own.
    """
    obstacle: str | None = None
    """Why some such records could not be given the field."""

    @property
    def trusted(self) -> int:
        return sum(int(rows[TRUSTED].sum()) for rows in self.frames.values() if TRUSTED in rows.columns)

    def rows(self) -> pl.DataFrame:
        """All the frames as one, in the order of their partitions, with no null in a flag."""
        flags = [OWN, WAITING, TRUSTED, MARKED, *self.renames.values(), *(each.column for each in self.records.others)]
        added = pl.DataFrame(schema={**dict.fromkeys(flags, pl.Boolean), LOOSE: pl.String, POSITION: pl.Int64})
        frames = [rows.with_columns(pl.lit(each).alias(PARTITION)) for each, rows in sorted(self.frames.items())]
        return pl.concat([*frames, added], how="diagonal").with_columns(pl.col(flags).fill_null(False))


class SceneReader:
    def __init__(
        self, reader: LogReader, examiner: Examiner, quarantine: QuarantineMap, validated: Mapping[int, range]
    ) -> None:
        """It reads no more of the validated topic than these spans. The examiner must not write to the registry."""
        self._reader, self._examiner, self._quarantine, self._validated = reader, examiner, quarantine, validated
        self._topics, self._contract = examiner.topics, examiner.contract
        self._settable = {each.name for each in self._contract.fields if can_be_set(each.column)}

    def read(self, records: EpisodeRecords, *, marks: bool) -> EpisodeScene:
        """Of the partitions in which it holds records. Those that it `marks` may be many, and are read on request."""
        scene = EpisodeScene(records)
        ends: defaultdict[int, list[int]] = defaultdict(list)
        for partition, index in records.indexes.items():
            ends[partition] += index.offsets[0], index.offsets[-1]
        parts = records.episode.parts
        for part in (each for each in parts if each.action.stops or (marks and each.action is Action.MARK)):
            onset = part.first_finding and part.first_finding.onset_offset
            ends[part.partition] += part.first_offset, part.last_offset or part.first_offset, onset or part.first_offset
        for partition, own in sorted(ends.items()):
            begin = self._position_of(partition, min(own))
            self._add(scene, partition, range(min(own), max(own) + 1), begin, len(ends))
        return scene

    def widen(self, scene: EpisodeScene) -> None:
        """Add what the other partitions validated at the time."""
        parts = [part for part in scene.records.episode.parts if part.action.stops]
        times_ms = [each for part in parts for each in (part.first_record_ms, part.last_record_ms) if each is not None]
        rest = [partition for partition, span in self._validated.items() if span and partition not in scene.frames]
        if not rest or not times_ms:
            return
        # Kafka takes a negative time for a request of another kind.
        edges = [
            self._reader.at_time(self._topics.validated, rest, max(0, ms)) for ms in (min(times_ms), max(times_ms))
        ]
        for partition in rest:
            log, stored = self._log(partition)
            found = [log.first_in(range(edge[partition], stored.stop)) for edge in edges]
            first, last = (each[1] if each else _BEYOND_ANY_OFFSET for each in found)
            begin = found[0][0] if found[0] else self._position_of(partition, first)
            self._add(scene, partition, range(first, max(first, last) + 1), begin, len(self._validated))

    def _log(self, partition: int) -> tuple[ValidatedLog, range]:
        """With the positions that may be read."""
        return ValidatedLog(self._reader, self._topics, partition), self._validated.get(partition, range(0))

    def _add(self, scene: EpisodeScene, partition: int, offsets: range, begin: int, partitions: int) -> None:
        """`begin` is the position of the first validated record from those offsets on."""
        around = max(_LEAST_AROUND_RECORDS, _AROUND_RECORDS // partitions)
        passed = list(self._passed(scene, partition, offsets, begin, around))
        oldest = passed[0][OFFSET][0] if passed and passed[0].height else offsets.stop
        if oldest >= offsets.start and self._validated.get(partition, range(0)).start:
            passed += self._from_source(scene, partition, range(offsets.start - around, min(oldest, offsets.stop)))
        frames = [*self._held(scene, partition), *passed]
        if any(frame.height for frame in frames):
            rows = pl.concat(frames, how="diagonal").filter(pl.col(OFFSET).is_first_distinct()).sort(OFFSET)
            scene.frames[partition] = rows

    def _held(self, scene: EpisodeScene, partition: int) -> Iterator[pl.DataFrame]:
        index = scene.records.indexes.get(partition)
        if index is None:
            return
        for records in index.load(self._reader, self._contract):
            columns, renamed = self._renamed(scene, records)
            own = index.within(range(records[0].offset, records[-1].offset + 1)).rows
            own = own.select(pl.col("offset").alias(OFFSET), pl.selectors.starts_with(RESERVED_PREFIX))
            yield self._frame(scene, columns).hstack(renamed).join(own, OFFSET, maintain_order="left")

    def _renamed(self, scene: EpisodeScene, records: Sequence[Original]) -> tuple[Columns, list[pl.Series]]:
        """The records with every guess at a new name tried out, and a mask for each guess."""
        columns = columns_of(records, self._examiner.decoder)
        rows_by_guesses: defaultdict[tuple[tuple[str, str], ...], list[int]] = defaultdict(list)
        for row, faults in sorted(columns.faults.items()):
            changes = ((each.field, each.guess.conversion) for each in faults if each.guess and each.field)
            if own := {name: new.to for name, new in changes if isinstance(new, Renamed) and name in self._settable}:
                rows_by_guesses[tuple(own.items())].append(row)
        if not rows_by_guesses:
            return columns, []
        fixes = {tuple(Fix(name, quoted_name(to)) for name, to in own): rows for own, rows in rows_by_guesses.items()}
        repairs = self._examiner.repairs(records, fixes, {})
        masks: defaultdict[str, list[bool]] = defaultdict(lambda: [False] * len(records))
        for guesses, rows in rows_by_guesses.items():
            for guess in guesses:
                mask = masks[scene.renames.setdefault(guess, f"__gk_renamed:{len(scene.renames)}")]
                for row in rows:
                    mask[row] = row in repairs and not repairs[row].fault
        scene.obstacle = scene.obstacle or next((each.fault.detail for each in repairs.values() if each.fault), None)
        renamed = columns_of(with_repairs(records, repairs, self._examiner.decoder.framing), self._examiner.decoder)
        return renamed, [pl.Series(name, mask) for name, mask in masks.items()]

    def _passed(
        self, scene: EpisodeScene, partition: int, offsets: range, begin: int, around: int
    ) -> Iterator[pl.DataFrame]:
        """What is read depends only on the records, so a redrive between two readings changes nothing."""
        log, stored = self._log(partition)
        subset, stride, after = scene.records.episode.subset, -(-len(offsets) // _MOST_BESIDE), 0
        with closing(log.forwarded(range(max(stored.start, begin - around), stored.stop))) as chunks:
            for chunk in chunks:
                kept = []
                for offset, message in chunk:
                    after += offset >= offsets.stop
                    kept += [
                        (from_message(message, self._examiner.decoder.framing, offset=offset), number(message.offset()))
                    ] * (after <= around)
                rows = self._validated_rows(scene, partition, kept) if kept else None
                if rows is not None and subset and stride > 1:
                    is_beside = rows[OFFSET].is_between(offsets.start, offsets.stop)
                    rows = rows.filter(
                        ~is_beside | members(subset, rows) | (rows[OFFSET] // _BLOCK_OFFSETS % stride == 0)
                    )
                    rows = copied(rows)
                yield from () if rows is None else [rows]
                if after >= around:
                    return

    def _position_of(self, partition: int, offset: int) -> int:
        """That of the first record from this offset on or, where there is none yet, just after the last before it."""
        log, stored = self._log(partition)
        position = log.position_before(offset, stored)
        with closing(log.forwarded(range(position, stored.stop))) as chunks:
            for own, message in (each for chunk in chunks for each in chunk):
                if own >= offset:
                    break
                position = number(message.offset()) + 1
        return position

    def _validated_rows(
        self, scene: EpisodeScene, partition: int, records: Sequence[tuple[Original, int]]
    ) -> pl.DataFrame:
        episode = scene.records.episode
        rows = self._frame(scene, columns_of([record for record, _ in records], self._examiner.decoder))
        headers = [dict(record.headers) for record, _ in records]
        trusted = [gate_headers.SUSPECT not in own and gate_headers.DEFAULTED not in own for own in headers]
        named = pl.Series([episode.incident.encode() in (own.get(gate_headers.SUSPECT) or b"") for own in headers])
        marking = [part.offsets for part in episode.parts if part.partition == partition and not part.action.stops]
        marked = named & _within(rows[OFFSET], marking)
        marked &= members(episode.subset, rows) if episode.subset else True
        positions = pl.Series(POSITION, [position for _, position in records], pl.Int64)
        return rows.hstack([pl.Series(TRUSTED, trusted), marked.alias(MARKED), positions])

    def _from_source(self, scene: EpisodeScene, partition: int, offsets: range) -> Iterator[pl.DataFrame]:
        """For where the validated topic has expired. It leaves out whatever a gate may have stopped or marked."""
        stored = self._reader.stored(self._topics.source).get(partition, range(0))
        span = range(max(offsets.start, stored.start), min(offsets.stop, stored.stop))
        parts = (part for episode in self._quarantine.episodes for part in episode.parts)
        doubtful = [part.offsets for part in parts if part.partition == partition and part.action is not Action.WARN]
        stopped = self._quarantine.indexes.get(partition)
        for chunk in self._reader.read(self._topics.source, {partition: span}):
            rows = self._frame(
                scene,
                columns_of(
                    [*(from_message(one, self._examiner.decoder.framing) for one in chunk)], self._examiner.decoder
                ),
            )
            rows = rows.filter(~_within(rows[OFFSET], doubtful))
            rows = rows.filter(~rows[OFFSET].is_in(stopped.within(span).offsets.implode())) if stopped else rows
            yield rows.with_columns(pl.lit(True).alias(TRUSTED))

    def _frame(self, scene: EpisodeScene, columns: Columns) -> pl.DataFrame:
        """Without the large values that play no part."""
        rows = self._examiner.record_rules.examine(columns).frame
        wanted = {scene.records.episode.cause.field, *(each.field for each in scene.records.others)}
        wanted |= {name for name, _ in scene.renames}
        return copied(pl.DataFrame([each if each.name in wanted else _lightened(each) for each in rows]))


def _lightened(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return column.clear(len(column))
    if column.dtype not in (pl.String, pl.Binary):
        return column
    is_short = column.cast(pl.Binary).bin.size() <= _LONGEST_BYTES
    return column if is_short.all() else column.zip_with(is_short, column.clear(len(column)))


def _within(offsets: pl.Series, spans: Collection[range]) -> pl.Series:
    found = pl.repeat(False, len(offsets), eager=True)
    for span in spans:
        found |= offsets.is_between(span.start, span.stop, closed="left")
    return found
