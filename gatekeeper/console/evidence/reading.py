"""What a page shows about one problem beyond its counts: charts of its fields, their readers, schemas and samples."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from gatekeeper.console.evidence.charts import Distribution
from gatekeeper.console.evidence.comparison import SchemaComparison, compare_schemas, readers_of
from gatekeeper.console.evidence.consumers import Readership, readership
from gatekeeper.console.evidence.course import Course, course
from gatekeeper.console.evidence.extent import ProblemExtent
from gatekeeper.console.evidence.held_sample import HeldSampler
from gatekeeper.console.evidence.stream_sample import StreamSampler
from gatekeeper.contract.model import Field
from gatekeeper.errors import EnvironmentFailure, Outage
from gatekeeper.findings.figures import Withheld
from gatekeeper.findings.reasons import REASON_RANK, Reason
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.quarantine.inspect.summary import Problem, Summary
from gatekeeper.quarantine.inspect.viewing import Audience, RecordView, RecordViewer

_MAX_FIELDS, _MAX_SCHEMAS = 4, 3


@dataclass(frozen=True)
class Evidence:
    samples: Sequence[RecordView] = ()
    distributions: Sequence[Distribution] = ()
    comparisons: Sequence[SchemaComparison] = ()
    senders: Counter[str] | None = None
    """The sampled records, by the contract's `producer`."""
    notes: Sequence[str] = ()
    course: Course | None = None
    readership: Readership | None = None
    failures: Sequence[EnvironmentFailure] = ()
    """What kept parts of it from being read. The notes say so too, without a client's own words."""
    samples_hint: str = ""
    """What the samples leave out."""
    as_of_ms: int = 0
    """Set where it is kept and shown again."""
    id_prefix: str = ""
    """For the ids of its sections, since a report has many problems on one page."""

    def as_of(self, summary: Summary) -> "Evidence":
        """With what has been decided about its samples since they were read."""
        decided = summary.ledger.entry
        samples = [
            replace(view, decision=decided(view.entry.source_partition, view.entry.source_offset))
            for view in self.samples
        ]
        return replace(self, samples=samples)


@dataclass
class _Attempts:
    notes: list[str] = field(default_factory=list)
    failures: list[EnvironmentFailure] = field(default_factory=list)

    @contextmanager
    def showing(self, what: str) -> Iterator[None]:
        """The other parts are still worth having, and a server that is away may be why someone is looking."""
        try:
            yield
        except EnvironmentFailure as error:
            self.notes.append(f"{what} cannot be shown, because {error.plain}.")
            self.failures.append(error)


class EvidenceReader:
    """Reads some thousands of records for a problem, however many it has."""

    def __init__(
        self,
        reader: LogReader,
        registry: Registry,
        summary: Summary,
        on_step: Callable[[], None] = lambda: None,
        *,
        is_report: bool = False,
    ) -> None:
        """`on_step` is called between two reads, and may raise to end them."""
        self._registry, self._contract, self._is_report = registry, summary.contract, is_report
        # An incident's page needs no sign-in, so it shows no more than a report. A record's own page has the rest.
        self._viewer = RecordViewer(summary.contract, registry, summary.ledger, Audience.REPORT)
        self._held = HeldSampler(reader, self._viewer, summary.selection, on_step)
        self._stream = StreamSampler(reader, self._viewer, on_step)

    def evidence(self, problem: Problem) -> Evidence:
        contract, tally, attempts = self._contract, problem.tally, _Attempts()
        # The reasons up to this one are failures of the bytes themselves, which leave no values to show.
        is_readable = REASON_RANK[problem.broken.reason] > REASON_RANK[Reason.TOMBSTONE]
        fields = self._drawn_fields(problem, attempts.notes) if is_readable else []
        extent, label = self._extent(problem)
        found, readers = Evidence(), list(contract.readers)
        with attempts.showing("Records and schemas"):
            readers = readers_of(contract, self._registry)
            if tally and extent:
                samples, distributions, senders, notes = self._held.sample(problem, fields, extent)
                found = Evidence(samples, distributions, senders=senders)
                attempts.notes += notes
            if tally and is_readable:
                ids = [schema_id for schema_id, _ in tally.schema_ids.most_common(_MAX_SCHEMAS)]
                found = replace(
                    found, comparisons=compare_schemas(ids, contract, self._registry, readers, problem.fields)
                )
        # A server that is away would only be waited for again.
        if fields and extent and not any(isinstance(each, Outage) for each in attempts.failures):
            with attempts.showing(f"The chart of {fields[0].name} over time"):
                drawn = course(fields[0], problem.broken.reason, self._stream.sample(fields[0], extent), label)
                found = replace(found, course=drawn)
                attempts.notes += (
                    [] if drawn else [f"The topics no longer have the records to draw {fields[0].name} from."]
                )
        hints = [
            "Only the contract's fields are shown, and any that seems renamed.",
            "Sensitive values, keys and unlisted fields are masked." * self._viewer.masking,
        ]
        return replace(
            found,
            notes=attempts.notes,
            readership=readership(contract, problem.fields, readers),
            failures=attempts.failures,
            samples_hint=" ".join(filter(None, hints)),
            id_prefix=f"{problem.slug}-" if self._is_report else "",
        )

    def _drawn_fields(self, problem: Problem, notes: list[str]) -> list[Field]:
        """Adds to `notes` why any is left out."""
        guessed = (replace(problem.finding, field=cause.field, guess=cause.guess) for cause in problem.causes)
        doubtful, drawn = self._viewer.withheld([problem.finding, *guessed]), []
        for one in (each for name in problem.fields for each in self._contract.fields if each.name == name):
            if one.column.sensitive:
                notes.append(f"{one.name} is sensitive, so its values are not drawn.")
            elif one.name in doubtful:
                notes.append(f"{one.name} may hold a sensitive field's values, so they are not drawn.")
            else:
                drawn.append(one)
        return drawn[:_MAX_FIELDS]

    def _extent(self, problem: Problem) -> tuple[ProblemExtent | None, str | None]:
        """With its subset's label. A subset whose value is withheld is not told from the rest."""
        extent = ProblemExtent.of(problem)
        if not (extent and extent.subset):
            return extent, None
        sensitive = [each.name for each in self._contract.fields if each.column.sensitive]
        subset = replace(problem.finding, subset=extent.subset).hiding(sensitive).subset
        if not subset or (sensitive and isinstance(subset.value, Withheld)):
            return replace(extent, subset=None), None
        return extent, subset.label
