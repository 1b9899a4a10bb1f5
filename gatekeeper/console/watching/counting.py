"""A summary's counts, worked out from the index and the ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatekeeper.console.watching.index import Mask, RecordIndex, Rows, by_value, merged
from gatekeeper.console.watching.indexing import Examples
from gatekeeper.contract.model import Contract
from gatekeeper.findings.reasons import WINDOW_REASONS
from gatekeeper.formats.framing import SchemaId
from gatekeeper.quarantine.entries import BrokenRule
from gatekeeper.quarantine.inspect.tally import (
    MAX_RECURRENCES,
    RECURRENCE_GAP_MS,
    SPAN_OFFSETS,
    SPAN_RECORDS,
    LikelyCause,
    OffsetSpan,
    ProblemTally,
    QuarantineTally,
    Timeline,
    bucket_width_ms,
    commonest,
    sampled_spans,
    shown_findings,
)
from gatekeeper.state.ledger import Ledger, Outcome

WAITING = -1
_OUTCOMES = list(Outcome)


class CountedStretch(NamedTuple):
    """Records that are counted as one kind, with no long gap between them."""

    incident: str | None
    broken: BrokenRule
    rows: Rows
    example: tuple[int, int]
    """Where the earliest that waits, or else the earliest, is in the quarantine topic."""


@dataclass(frozen=True, eq=False)
class Census:
    """An index, and what the ledger says of each of its records."""

    contract: Contract
    index: RecordIndex
    ledger: Ledger

    @cached_property
    def rows_by_kind(self) -> dict[int, Rows]:
        rows = self.index.rows
        return dict(by_value(self.index.take("kind", rows), rows))

    @cached_property
    def outcomes(self) -> NDArray[np.int8]:
        """For each record, a place in `Outcome`, or WAITING."""
        found = np.full(len(self.index), WAITING, np.int8)
        table = np.array([*(_OUTCOMES.index(entry.outcome) for entry in self.ledger.entries), WAITING], np.int8)
        for kind, rows in self.rows_by_kind.items() if self.ledger.entries else ():
            partition, offsets = self.index.kinds[kind].source_partition, self.index.take("source_offset", rows)
            found[rows] = table[self.ledger.numbers(partition, offsets)]
        return found

    def waits(self, rows: Rows) -> Mask:
        return np.equal(self.outcomes[rows], WAITING)

    def stretches(self, rows: Rows | None = None) -> list[CountedStretch]:
        """Of these records, or of all."""
        kinds = self.rows_by_kind.items() if rows is None else by_value(self.index.take("kind", rows), rows)
        limited = QuarantineTally(self.contract, self.ledger)
        alike: defaultdict[tuple[str | None, BrokenRule], list[Rows]] = defaultdict(list)
        for code, own in kinds:
            alike[limited.kind_of(self.index.kinds[code].incident, self.index.kinds[code].broken)].append(own)
        return [
            CountedStretch(incident, broken, stretch, self._example(stretch))
            for (incident, broken), parts in alike.items()
            for stretch in (self._split_at_gaps(merged(parts)) if incident else [merged(parts)])
        ]

    def tally(self, stretches: Sequence[CountedStretch], examples: Examples, foreign: int) -> QuarantineTally:
        counts = QuarantineTally(self.contract, self.ledger)
        counts.add_foreign(foreign)
        for stretch in stretches:
            counts.add_counted(self._count(stretch, examples))
        return counts

    @cached_property
    def _partition_of_kind(self) -> NDArray[np.int32]:
        return np.array([kind.source_partition for kind in self.index.kinds], np.int32)

    def _source_partitions(self, rows: Rows) -> NDArray[np.int32]:
        return np.take(self._partition_of_kind, self.index.take("kind", rows))

    def _split_at_gaps(self, rows: Rows) -> list[Rows]:
        times_ms = self.index.take("time_ms", rows)
        if int(times_ms.max()) - int(times_ms.min()) <= RECURRENCE_GAP_MS:
            return [rows]
        in_order = np.sort(times_ms)
        starts_ms = in_order[1:][in_order[1:] - RECURRENCE_GAP_MS > in_order[:-1]][-MAX_RECURRENCES:]
        return [own for _, own in by_value(starts_ms.searchsorted(times_ms, "right"), rows)]

    def _example(self, rows: Rows) -> tuple[int, int]:
        waits = self.waits(rows)
        rows = rows[waits] if waits.any() else rows
        times_ms = self.index.take("time_ms", rows)
        rows = rows[times_ms == times_ms.min()]
        first = np.lexsort((self.index.take("source_offset", rows), self._source_partitions(rows)))[:1]
        return self.index.places(rows[first])[0]

    def _count(self, stretch: CountedStretch, examples: Examples) -> ProblemTally:
        index, rows, example = self.index, stretch.rows, examples[stretch.example]
        times_ms = index.take("time_ms", rows)
        first_ms, last_ms = int(times_ms.min()), int(times_ms.max())
        width_ms, held = bucket_width_ms(first_ms, last_ms, 0), stretch.broken.reason in WINDOW_REASONS
        times_ms //= width_ms
        timeline = Timeline(width_ms, {(bucket, held): count for bucket, count in _counted(times_ms)})
        offsets = {}
        for partition, own in by_value(self._source_partitions(rows), rows):
            found = index.take("source_offset", own)
            offsets[partition] = int(found.min()), int(found.max())
        schema_ids: Counter[SchemaId] = Counter()
        for code, count in _counted(index.take("schema", rows)):
            if (schema_id := index.schema_ids[code]) is not None:
                schema_ids[schema_id] = count
        causes: Counter[LikelyCause] = Counter()
        holding: Counter[str] = Counter()
        for code, count in _counted(index.take("guesses", rows)):
            causes.update(dict.fromkeys(index.guesses[code].causes, count))
            holding.update(dict.fromkeys(index.guesses[code].incidents, count))
        return ProblemTally(
            stretch.incident,
            Counter({stretch.broken: len(rows)}),
            Counter({_OUTCOMES[code]: count for code, count in _counted(self.outcomes[rows]) if code != WAITING}),
            first_ms,
            last_ms,
            offsets,
            commonest(schema_ids),
            commonest(causes),
            commonest(holding),
            shown_findings(example, self.contract),
            (example.time_ms, example.source_partition, example.source_offset),
            timeline,
            sampled_spans([*self._spans(rows)]),
        )

    def _spans(self, rows: Rows) -> Iterator[OffsetSpan]:
        partitions, offsets = self.index.take("partition", rows), self.index.take("offset", rows)
        is_first = np.ones(len(rows), np.bool_)
        is_first[1:] = (partitions[1:] != partitions[:-1]) | (np.diff(offsets // SPAN_OFFSETS) != 0)
        is_first[::SPAN_RECORDS] = True
        starts = np.flatnonzero(is_first)
        stops = np.append(starts[1:], len(rows))
        columns = partitions[starts], offsets[starts], offsets[stops - 1] + 1, stops - starts
        return map(OffsetSpan, *(each.tolist() for each in columns))


def _counted(values: NDArray[np.integer]) -> Iterator[tuple[int, int]]:
    """Each value with its count. The values lie close together."""
    least = int(values.min())
    counts = np.bincount(values - least)
    return ((least + each, int(counts[each])) for each in np.flatnonzero(counts).tolist())
