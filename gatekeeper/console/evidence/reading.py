"""What a page shows about one problem: sample records, and its fields' values before it and during it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest
from operator import attrgetter

import polars as pl

from gatekeeper.columns.columns import Columns
from gatekeeper.console.evidence.charts import Distribution, FieldSeries, distribution
from gatekeeper.console.evidence.comparison import SchemaComparison, compare_schemas
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.findings.reasons import REASON_RANK, Reason
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.http import RegistryError
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import BrokenRule, QuarantineEntry, read_entries
from gatekeeper.quarantine.inspect.summary import Problem, Summary
from gatekeeper.quarantine.inspect.tally import ProblemTally
from gatekeeper.quarantine.inspect.viewing import Audience, RecordView, RecordViewer

_SAMPLES = 6
_MAX_FIELDS, _MAX_SCHEMAS, _MAX_PARTITIONS = 4, 3, 4
_EARLIER_OFFSETS = 2000


@dataclass(frozen=True)
class Evidence:
    samples: Sequence[RecordView] = ()
    distributions: Sequence[Distribution] = ()
    comparisons: Sequence[SchemaComparison] = ()
    notes: Sequence[str] = ()


class EvidenceReader:
    """Reads a few thousand records for a problem, however many it has."""

    def __init__(self, reader: LogReader, registry: Registry, summary: Summary) -> None:
        self._reader = reader
        self._registry = registry
        self._summary = summary
        self._topics = topics_of(summary.contract)
        self._viewer = RecordViewer(summary.contract, registry, summary.ledger, Audience.PAGE)

    def evidence(self, problem: Problem) -> Evidence:
        try:
            return self._gather(problem, problem.tally) if problem.tally else Evidence()
        except RegistryError as error:
            # The counts are still worth having, and a registry that is away may be why someone is looking.
            return Evidence(notes=[f"Records and schemas cannot be shown, because {error.message}."])

    def _gather(self, problem: Problem, tally: ProblemTally) -> Evidence:
        contract = self._summary.contract
        # The reasons up to this one are failures of the bytes themselves, which leave no values to show.
        readable = REASON_RANK[problem.broken.reason] > REASON_RANK[Reason.TOMBSTONE]
        fields = [field for name in problem.fields for field in contract.fields if field.name == name and readable]
        notes = [f"{each.name} is sensitive, so its values are not drawn." for each in fields if each.column.sensitive]
        fields = [field for field in fields if not field.column.sensitive][:_MAX_FIELDS]
        by_rule: dict[BrokenRule, list[QuarantineEntry]] = {}
        during = []
        for entries in self._sampled_records(problem, tally):
            during += [self._viewer.columns([entry.frame for entry in entries]).frame] if fields else []
            for broken in dict.fromkeys(entry.broken for entry in entries):
                if broken in by_rule or len(by_rule) < _SAMPLES:
                    alike, kept = [each for each in entries if each.broken == broken], by_rule.setdefault(broken, [])
                    kept += alike[:: max(1, len(alike) // _SAMPLES)][: _SAMPLES - len(kept)]
        # The rules take turns, so that a rare one is shown too.
        chosen = list(filter(None, chain(*zip_longest(*by_rule.values()))))[:_SAMPLES]
        samples = list(self._viewer.views(sorted(chosen, key=attrgetter("source_partition", "source_offset"))))
        label, before = self._earlier_values(tally) if during else ("", [])
        drawn = [
            distribution(
                field,
                # A change begins before its first failed window, so the records before it may have faulty values too.
                FieldSeries.of(field, label, before, only_valid=True),
                FieldSeries.of(field, "Quarantined", during),
            )
            for field in (fields if during else ())
        ]
        if during and not before:
            notes.append("No earlier records could be read to compare with.")
        schema_ids = [schema_id for schema_id, _ in tally.schema_ids.most_common(_MAX_SCHEMAS)]
        comparisons = compare_schemas(schema_ids, contract, self._registry, problem.fields) if readable else []
        return Evidence(samples, [each for each in drawn if each], comparisons, notes)

    def _sampled_records(self, problem: Problem, tally: ProblemTally) -> Iterator[list[QuarantineEntry]]:
        def belongs(entry: QuarantineEntry) -> bool:
            if problem.incident:
                return entry.incident == problem.incident and tally.first_ms <= entry.time_ms <= tally.last_ms
            return not entry.incident and entry.broken in tally.rules

        spans: list[tuple[int, range]] = []
        for partition, start, stop, _ in tally.sample_spans:
            # Transaction markers may lie between spans that are otherwise neighbours.
            adjoins = bool(spans) and spans[-1][0] == partition and start <= spans[-1][1].stop + 2
            if adjoins:
                spans[-1] = partition, range(spans[-1][1].start, max(stop, spans[-1][1].stop))
            else:
                spans.append((partition, range(start, stop)))
        for partition, span in spans:
            for entries in read_entries(
                self._reader,
                self._topics,
                self._summary.selection,
                framing=self._summary.contract.framing,
                spans={partition: span},
            ):
                if own := list(filter(belongs, entries)):
                    yield own

    def _earlier_values(self, tally: ProblemTally) -> tuple[str, list[pl.DataFrame]]:
        """The source's records up to the first one stopped. Where those are gone, the latest validated ones."""
        firsts = {partition: first for partition, (first, _) in sorted(tally.offsets.items())[:_MAX_PARTITIONS]}
        with suppress(EnvironmentFailure):
            if frames := self._frames_before(self._topics.source, firsts):
                return "Before", frames
        with suppress(EnvironmentFailure):
            ends = self._reader.ends(self._topics.validated, firsts)
            return "Validated lately", self._frames_before(self._topics.validated, ends)
        return "Before", []

    def _frames_before(self, topic: str, stops: Mapping[int, int]) -> list[pl.DataFrame]:
        starts, reach = self._reader.starts(topic, stops), _EARLIER_OFFSETS // len(stops)
        ends = self._reader.ends(topic, stops)
        spans = {each: range(max(starts[each], stop - reach), min(stop, ends[each])) for each, stop in stops.items()}
        framing = self._summary.contract.framing
        parts = (part for chunk in self._reader.read(topic, spans) for part in Records.of(chunk).in_parts(framing))
        frames = [_decoded_rows(self._viewer.columns([*part.frames(framing)])) for part in parts]
        return [frame for frame in frames if frame.height]


def _decoded_rows(columns: Columns) -> pl.DataFrame:
    return columns.frame.filter(~pl.int_range(pl.len()).is_in(list(columns.faults)))
