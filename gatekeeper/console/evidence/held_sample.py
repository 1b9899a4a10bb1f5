"""A sample of a problem's quarantined records: a few to show, and their fields' values beside earlier ones."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from operator import attrgetter

import polars as pl

from gatekeeper.columns.columns import Columns
from gatekeeper.console.evidence.charts import Distribution, FieldSeries, distribution
from gatekeeper.console.evidence.extent import ProblemExtent
from gatekeeper.contract.model import Field
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.judge.subsets import members
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import BrokenRule, QuarantineEntry, Selection, read_entries, text_or_hex
from gatekeeper.quarantine.inspect.summary import Problem
from gatekeeper.quarantine.inspect.tally import ProblemTally
from gatekeeper.quarantine.inspect.viewing import RecordView, RecordViewer
from gatekeeper.wording import show

_SAMPLES, _MAX_PARTITIONS = 6, 4
_EARLIER_OFFSETS = 2000


class HeldSampler:
    def __init__(
        self, reader: LogReader, viewer: RecordViewer, selection: Selection, on_step: Callable[[], None]
    ) -> None:
        self._reader, self._viewer, self._selection, self._on_step = reader, viewer, selection, on_step
        self._topics = topics_of(viewer.contract)

    def sample(
        self, problem: Problem, fields: Sequence[Field], extent: ProblemExtent
    ) -> tuple[list[RecordView], list[Distribution], Counter[str], list[str]]:
        """Records, a chart for each field, who sent how many, and notes. A subset's earlier values are its own."""
        assert problem.tally
        by_rule: dict[BrokenRule, list[QuarantineEntry]] = {}
        during, senders = [], Counter[str]()
        for entries in self._sampled_records(problem, problem.tally):
            during += [_only(fields, self._viewer.columns([entry.frame for entry in entries]).frame)] if fields else []
            senders.update(self._senders(entries))
            for broken in dict.fromkeys(entry.broken for entry in entries):
                if broken in by_rule or len(by_rule) < _SAMPLES:
                    alike, kept = [each for each in entries if each.broken == broken], by_rule.setdefault(broken, [])
                    kept += alike[:: max(1, len(alike) // _SAMPLES)][: _SAMPLES - len(kept)]
        if not by_rule:
            return [], [], senders, ["Its records have expired from the quarantine, so none can be shown."]
        # The rules take turns, so that a rare one is shown too.
        chosen = list(filter(None, chain(*zip_longest(*by_rule.values()))))[:_SAMPLES]
        samples = list(self._viewer.views(sorted(chosen, key=attrgetter("source_partition", "source_offset"))))
        if not fields:
            return samples, [], senders, []
        label, before = self._earlier_values(problem.tally, fields, extent)
        drawn = [
            distribution(
                field,
                # A change begins before its first failed window, so the records before it may have faulty values too.
                FieldSeries.of(field, label, before, only_valid=True),
                FieldSeries.of(field, "Quarantined", during),
            )
            for field in fields
        ]
        notes = [] if before else ["No earlier records could be read to compare with."]
        return samples, [each for each in drawn if each], senders, notes

    def _senders(self, entries: Sequence[QuarantineEntry]) -> list[str]:
        """A field may hold a sensitive one's values by mistake, so under such a contract only a header is quoted."""
        contract = self._viewer.contract
        if header := contract.expectation.producer_header:
            values = (entry.headers.get(header) for entry in entries)
            return [f"no {header}" if each is None else text_or_hex(each) for each in values]
        if not (name := contract.producer and contract.producer.field) or contract.has_sensitive_field:
            return []
        return [*map(show, _decoded_rows(self._viewer.columns([entry.frame for entry in entries]))[name])]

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
            self._on_step()
            for entries in read_entries(
                self._reader,
                self._topics,
                self._selection,
                framing=self._viewer.contract.framing,
                spans={partition: span},
            ):
                if own := list(filter(belongs, entries)):
                    yield own

    def _earlier_values(
        self, tally: ProblemTally, fields: Sequence[Field], extent: ProblemExtent
    ) -> tuple[str, list[pl.DataFrame]]:
        """The source's records up to where the fault began. Where those are gone, the latest validated ones."""
        firsts = {partition: first for partition, (first, _) in sorted(tally.offsets.items())[:_MAX_PARTITIONS]}
        firsts |= {each: min(firsts[each], own.start) for each, own in extent.partitions.items() if each in firsts}
        subset = extent.subset
        for label, topic in (("Before", self._topics.source), ("Validated lately", self._topics.validated)):
            everyone, own = [], []
            with suppress(EnvironmentFailure):
                stops = firsts if topic == self._topics.source else self._reader.ends(topic, firsts)
                for frame in self._frames_before(topic, stops):
                    everyone.append(_only(fields, frame))
                    own += [everyone[-1].filter(members(subset, frame))] if subset else []
            if subset and any(frame.height for frame in own):
                return f"{label}, from {subset.label}", own
            if any(frame.height for frame in everyone):
                return label, everyone
        return "Before", []

    def _frames_before(self, topic: str, stops: Mapping[int, int]) -> Iterator[pl.DataFrame]:
        starts, reach = self._reader.starts(topic, stops), _EARLIER_OFFSETS // len(stops)
        ends = self._reader.ends(topic, stops)
        spans = {each: range(max(starts[each], stop - reach), min(stop, ends[each])) for each, stop in stops.items()}
        for chunk in self._reader.read(topic, spans):
            self._on_step()
            yield from map(_decoded_rows, self._viewer.placed_columns(Records.of(chunk)))


def _only(fields: Sequence[Field], frame: pl.DataFrame) -> pl.DataFrame:
    """The other fields may be large."""
    return frame.select(name for field in fields for name in (field.name, field.column.applies))


def _decoded_rows(columns: Columns) -> pl.DataFrame:
    return columns.frame.filter(~pl.int_range(pl.len()).is_in(list(columns.faults)))
