"""One field's values in stretches of the stream around a problem, each with its record's verdict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import polars as pl

from gatekeeper.columns.columns import OFFSET, RECORD, TIMESTAMP_MS, Columns
from gatekeeper.console.evidence.charts import ABSENT, as_numbers, categories
from gatekeeper.console.evidence.extent import PartitionExtent, ProblemExtent, stretches, with_margins
from gatekeeper.console.evidence.outputs import OutputLog, messages_in
from gatekeeper.contract.model import Field
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.records.value_rules import cleaned, value_rules
from gatekeeper.judge.subsets import members
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Message, Records, headers_of, number
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.inspect.viewing import RecordViewer

STRETCHES = 36
_STRETCH_RECORDS, _MOST_PARTITIONS = 60, 3
_STRETCH_BYTES = 2**20
_MOST_ELEMENTS = 4
MISTYPED = "of another type"


class SampledVerdict(StrEnum):
    """The values are classes of the style sheet."""

    VALIDATED = "good"
    HELD = "bad"
    HELD_APART = "apart"
    """Before or after the problem, or outside its subset."""
    UNKNOWN = "unjudged"


SAMPLE_SCHEMA: Mapping[str, Any] = {
    "partition": pl.Int32,
    "offset": pl.Int64,
    "time_ms": pl.Int64,
    "verdict": pl.String,
    "member": pl.Boolean,
    "breaks": pl.Boolean,
    "number": pl.Float64,
    "category": pl.String,
}
"""A row for each value. `member` is about the extent's subset, and `breaks` about the field's own rules."""


@dataclass(frozen=True)
class StreamSample:
    rows: pl.DataFrame
    extent: ProblemExtent
    partitions: int = 1
    """How many the source has."""
    from_outputs: bool = False
    """The source has lost some of these records."""


@dataclass(frozen=True)
class _SampledPartition:
    number: int
    source: range
    judged_stop: int
    held: OutputLog
    validated: OutputLog
    sure_from: int
    """From here to `judged_stop`, the source has every record, and one that is not in quarantine was validated."""
    oldest: int


class StreamSampler:
    """Reads some thousands of records, however long the problem lasted."""

    def __init__(self, reader: LogReader, viewer: RecordViewer, on_step: Callable[[], None] = lambda: None) -> None:
        """`on_step` is called before each stretch, and may raise to end the reading."""
        self._reader, self._viewer, self._on_step = reader, viewer, on_step
        self._topics = topics_of(viewer.contract)

    def sample(self, field: Field, extent: ProblemExtent) -> StreamSample:
        reader, topics = self._reader, self._topics
        count = max(reader.partition_count(topics.source) or 0, max(extent.partitions) + 1)
        own = [*extent.partitions][:_MOST_PARTITIONS]
        # A producer may have a partition to itself, and then the rest of the stream is in the others.
        others = [each for each in range(count) if each not in extent.partitions][:1] if extent.subset else []
        chosen = [*own[: _MOST_PARTITIONS - len(others)], *others]
        # First, so that the output topics already have whatever these offsets say has been judged.
        judged = self._judged(chosen)
        stored = [reader.stored(topic) for topic in (topics.source, topics.quarantine, topics.validated)]
        frames, from_outputs = [pl.DataFrame(schema=SAMPLE_SCHEMA)], False
        for each in chosen:
            partition = self._partition(each, judged.get(each, 0), extent.partitions.get(each), *stored)
            for stretch in self._stretches(partition, extent, _STRETCH_RECORDS * _MOST_PARTITIONS // len(chosen)):
                self._on_step()
                records, verdicts = self._read(partition, stretch)
                from_outputs |= bool(records.offsets) and records.offsets[0] < partition.source.start
                for columns in self._viewer.placed_columns(records):
                    frames.append(field_rows(field, columns, each, verdicts, extent))
        return StreamSample(pl.concat(frames), extent, count, from_outputs)

    def _judged(self, partitions: Sequence[int]) -> Mapping[int, int]:
        """The reader has the gate's group. It may be denied the offsets, and the episode's own then have to do."""
        with suppress(EnvironmentFailure):
            return self._reader.committed(self._topics.source, partitions)
        return {}

    def _partition(
        self,
        partition: int,
        judged_stop: int,
        own: PartitionExtent | None,
        sources: Mapping[int, range],
        quarantines: Mapping[int, range],
        validateds: Mapping[int, range],
    ) -> _SampledPartition:
        reader, topics, source = self._reader, self._topics, sources.get(partition, range(0))
        judged_stop = max(judged_stop, own.last + 1 if own else 0)
        place, known = f"{topics.source}/{partition}", range(max(source.stop, judged_stop))
        home = partition % max(1, len(quarantines))
        held = OutputLog(reader, topics.quarantine, home, quarantines.get(home, range(0)), place, known)
        passed = OutputLog(reader, topics.validated, partition, validateds.get(partition, range(0)), place, known)
        first_held, first_passed = (
            known.stop if first is None else first for first in (held.first_offset(), passed.first_offset())
        )
        # A gate may have started in the middle of its source, and an expired quarantine says nothing of its past.
        judged_start = 0 if passed.stored.start else min(first_held, first_passed)
        sure_from = max(source.start, judged_start, first_held if held.stored.start else 0)
        oldest = min(source.start if source else known.stop, first_held, first_passed)
        return _SampledPartition(partition, source, judged_stop, held, passed, sure_from, oldest)

    def _stretches(self, partition: _SampledPartition, extent: ProblemExtent, length: int) -> list[range]:
        if own := extent.partitions.get(partition.number):
            core = range(own.start, own.last + 1)
        elif extent.first_ms is not None and extent.last_ms is not None and partition.source:
            # Kafka takes a negative time for a request of another kind.
            start, stop = (
                self._reader.at_time(self._topics.source, [partition.number], max(0, time_ms))[partition.number]
                for time_ms in (extent.first_ms, extent.last_ms + 1)
            )
            core = range(start, max(start, stop))
        else:
            return []
        stored = range(partition.oldest, max(partition.source.stop, partition.judged_stop))
        span = with_margins(core, stored, self._viewer.contract.window.size, to_the_end=extent.is_open)
        return stretches(span, STRETCHES, length, (own.start, own.first, own.last) if own else ())

    def _read(self, partition: _SampledPartition, stretch: range) -> tuple[Records, dict[int, SampledVerdict]]:
        messages = dict(self._from_source(partition, stretch))
        stretch = stretch[: max(messages) + 1 - stretch.start] if messages else stretch
        held = partition.held.between(stretch)
        is_sure = held is not None and partition.sure_from <= stretch.start and stretch.stop <= partition.judged_stop
        passed = {} if is_sure else partition.validated.between(stretch) or {}
        verdicts = dict.fromkeys(messages, SampledVerdict.VALIDATED if is_sure else SampledVerdict.UNKNOWN)
        verdicts |= dict.fromkeys(passed, SampledVerdict.VALIDATED) | dict.fromkeys(held or (), SampledVerdict.HELD)
        lost = {offset: one for offset, one in (passed | (held or {})).items() if offset not in messages}
        in_order = sorted((messages | lost).items(), key=lambda each: each[0])
        rows = (
            (
                offset,
                _produced_ms(one) if offset in lost else one.timestamp()[1],
                one.key(),
                one.value(),
                headers_of(one),
            )
            for offset, one in in_order
        )
        return Records.of_rows(rows), verdicts

    def _from_source(self, partition: _SampledPartition, stretch: range) -> Iterator[tuple[int, Message]]:
        offsets = range(max(stretch.start, partition.source.start), min(stretch.stop, partition.source.stop))
        left_bytes = _STRETCH_BYTES
        with closing(messages_in(self._reader, self._topics.source, partition.number, offsets)) as messages:
            for message in messages:
                yield number(message.offset()), message
                if (left_bytes := left_bytes - len(message)) < 0:
                    return


def _produced_ms(message: Message) -> int:
    """A quarantined record's own timestamp is when it was stopped."""
    digits = dict(headers_of(message) or ()).get(gate_headers.TIMESTAMP) or b""
    return int(digits) if digits.isdigit() and len(digits) < 19 else message.timestamp()[1]


def field_rows(
    field: Field, columns: Columns, partition: int, verdicts: Mapping[int, SampledVerdict], extent: ProblemExtent
) -> pl.DataFrame:
    """In SAMPLE_SCHEMA. Records that the field is not about, such as tombstones, are left out."""
    spec, frame = field.column, columns.frame.with_columns(cleaned(field))
    mistyped = [
        row
        for row, faults in columns.faults.items()
        if any(each.reason is Reason.WRONG_TYPE and each.field == field.name for each in faults)
    ]
    rows = frame.select(
        pl.col(RECORD).is_not_null().alias("kept")
        if spec.record is None
        else pl.col(RECORD).eq_missing(spec.record).alias("kept"),
        partition=pl.lit(partition, pl.Int32),
        offset=OFFSET,
        time_ms=TIMESTAMP_MS,
        verdict=pl.Series([verdicts[offset].value for offset in frame[OFFSET]], dtype=pl.String),
        member=members(extent.subset, frame) if extent.subset else pl.lit(False),
        breaks=pl.any_horizontal(False, *(rule.failing() for rule in value_rules(field))),
        lack=pl.when(pl.int_range(pl.len()).is_in(mistyped))
        .then(pl.lit(MISTYPED))
        .when(~pl.col(spec.applies))
        .then(pl.lit(ABSENT)),
        value=pl.col(spec.name).list.head(_MOST_ELEMENTS) if spec.repeated else pl.col(spec.name),
    ).filter("kept")
    if spec.repeated:
        rows = rows.filter((pl.col("value").list.len() > 0) | pl.col("lack").is_not_null()).explode("value")
    category = pl.coalesce("lack", pl.Series(categories(field, rows["value"]), dtype=pl.String))
    return rows.with_columns(number=as_numbers(field, rows["value"]), category=category).select(*SAMPLE_SCHEMA)
