"""Judging quarantined records again, and releasing those that pass to the validated topic, each once."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from gatekeeper.contract.model import Contract
from gatekeeper.errors import EnvironmentFailure, Outage
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.formats.framing import Framed
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.judge.incidents.acceptance import drift_incident
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Headers, Output
from gatekeeper.kafka.settings import topics_of
from gatekeeper.kafka.topic_settings import CLEANUP, TopicSettings, settings_of
from gatekeeper.kafka.topic_specs import timestamps_advice
from gatekeeper.kafka.transport import Refused
from gatekeeper.quarantine.actions.action import OperatorAction, flags, selection_flags
from gatekeeper.quarantine.actions.redrive.examining import Candidate, Examiner, Standing
from gatekeeper.quarantine.actions.redrive.originals import load
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.redrive.survey import PartitionIndex, survey
from gatekeeper.quarantine.actions.redrive.validated import Validated
from gatekeeper.quarantine.actions.redrive.windows import WindowJudge
from gatekeeper.quarantine.actions.repair.target_schemas import RepairRegistry
from gatekeeper.quarantine.entries import stored_spans
from gatekeeper.state.commands import checkpoints
from gatekeeper.state.decisions import Actor
from gatekeeper.state.ledger import Ledger, Outcome, Place
from gatekeeper.state.ledger_writer import LedgerWriter
from gatekeeper.wording import bounded

Progress = Callable[[RedriveReport], None]


def _ignore(_: RedriveReport) -> None:
    pass


@dataclass(frozen=True)
class Redrive(OperatorAction[RedriveReport]):
    """It looks only at records that were quarantined before it began."""

    request: RedriveRequest = field(default_factory=RedriveRequest)
    describe_topics: bool = True
    """Turn it off for a broker that answers no admin call."""

    def plan(self, connection: Connection, on_progress: Progress = _ignore) -> RedriveReport:
        return _redrive(self, connection, None, on_progress)

    def apply(self, connection: Connection, actor: Actor, on_progress: Progress = _ignore) -> RedriveReport:
        return _redrive(self, connection, actor, on_progress)

    def words(self) -> tuple[str, list[str]]:
        request = self.request
        own = flags(
            {
                "--where": request.where,
                "--fix": [fix.text for fix in request.fixes],
                "--drop-header": sorted(request.dropped_headers),
                "--dismissed": request.dismissed,
                "--force": request.force,
            }
        )
        return "quarantine redrive", [*selection_flags(request.selection), *own]


def _redrive(action: Redrive, connection: Connection, actor: Actor | None, on_progress: Progress) -> RedriveReport:
    contract, group, request, describe_topics = action.contract, action.group, action.request, action.describe_topics
    topics = topics_of(contract)
    registry = RepairRegistry(connection, contract, group, may_register=actor is not None)
    examiner = Examiner(CompiledContract(contract, registry, may_halt=False), registry, request)
    with ExitStack() as stack:
        reader = stack.enter_context(LogReader(connection, group))
        spans = stored_spans(reader, topics)
        partitions = reader.partitions(topics.validated)
        settings = _settings(connection, topics.validated) if describe_topics else TopicSettings({CLEANUP: "delete"})
        compacted = settings.retention.compacted if CLEANUP in settings.values else None
        report = RedriveReport(actor is not None, topics.validated, changelog=contract.changelog or compacted)
        writer = None
        if actor:
            writer = stack.enter_context(LedgerWriter(connection, reader, contract, actor, settings.batch_bytes))
        ledger = writer.ledger if writer else Ledger.load(reader, topics)
        size, keys = contract.window.size, bool(report.changelog)
        found = survey(reader, topics, spans, ledger, request.selects, size, dismissed=request.dismissed, keys=keys)
        report.earlier, report.unselected = found.earlier, found.unselected
        if found.shelves and found.shelves[-1].partition not in partitions:
            raise EnvironmentFailure(
                f"{topics.validated} has no partition {found.shelves[-1].partition}, and a record keeps its partition",
                "give it as many partitions as the source has",
            )
        registry.fetch_all(found.schema_ids)
        examiner.repairer.check(found.schema_ids)
        windows = WindowJudge((reader, stack.enter_context(LogReader(connection, group))), examiner, ledger, request)
        run = _Run(
            reader,
            registry,
            examiner,
            windows,
            writer,
            request,
            action.note,
            report,
            settings,
            time.time_ns() // 1_000_000,
        )
        for shelf in found.shelves:
            for _ in run.release(shelf):
                on_progress(report)
        _mark_acceptable(report, reader, contract, group)
    return report


def _mark_acceptable(report: RedriveReport, reader: LogReader, contract: Contract, group: str) -> None:
    drifts = {name: cause for (reason, name), cause in report.failing.items() if reason is Reason.DRIFT and name}
    topics = topics_of(contract)
    has_state = drifts and reader.partition_count(topics.state) and reader.partition_count(topics.source)
    states = checkpoints(reader, contract, group) if has_state else {}
    for name, cause in drifts.items():
        cause.acceptable = any(
            (incident := drift_incident(states[partition].state, name)) and incident.since_offset <= last
            for partition, (_, last) in cause.records.offsets.items()
            if partition in states
        )


@dataclass(frozen=True)
class _Run:
    reader: LogReader
    registry: RepairRegistry
    examiner: Examiner
    windows: WindowJudge
    writer: LedgerWriter | None
    request: RedriveRequest
    note: str
    report: RedriveReport
    settings: TopicSettings
    """Of the validated topic."""
    began_ms: int

    def release(self, shelf: PartitionIndex) -> Iterator[None]:
        """Settle one partition's records in their order, a transaction at a time."""
        rulebook, partition, report = self.examiner.rulebook, shelf.partition, self.report
        holds = self.windows.holds(shelf)
        chunks = self._examined(shelf) if rulebook.contract.unique_rules else ()
        claims = {claim for chunk in chunks for candidate in chunk for claim in candidate.claims}
        validated = Validated(self.reader, rulebook, shelf, claims, settled=self.writer is not None)
        for chunk in self._examined(shelf):
            validated.catch_up()
            passed, superseded = [], []
            for one in chunk:
                if one.standing is Standing.UNSELECTED:
                    report.unselected += 1
                elif one.standing is Standing.SPARED:
                    report.spared.add(partition, one)
                elif violation := one.stop or holds.get(one.record.offset):
                    report.fail(partition, one, violation)
                elif validated.supersedes(one.record):
                    superseded.append(one)
                elif violation := validated.duplicate(one):
                    report.fail(partition, one, violation)
                else:
                    validated.claim(one.record, one.claims)
                    passed.append(one)
            for one in self._commit(self.writer, partition, passed, superseded) if self.writer else passed:
                (report.fixed if one.fixed else report.redriven).add(partition, one)
                report.past_retention += self.settings.retention.has_passed(one.record.timestamp_ms, self.began_ms)
                if one.fixed and one.was_clean:
                    report.fixed_clean.add(partition, one)
            for one in superseded:
                report.superseded.add(partition, one)
            yield

    def _examined(self, shelf: PartitionIndex) -> Iterator[list[Candidate]]:
        topics = topics_of(self.examiner.rulebook.contract)
        return map(self.examiner.examine, load(self.reader, topics, shelf, shelf.index.filter("wanted")))

    def _commit(
        self, writer: LedgerWriter, partition: int, passed: Sequence[Candidate], superseded: Sequence[Candidate]
    ) -> list[Candidate]:
        """Returns those that were released, which are all but any that the validated topic refuses."""
        like = self.request.manner(self.examiner.rulebook.contract, self.note)
        pending = {one.record.offset: (one, self._output(partition, one)) for one in passed}
        while True:
            places: defaultdict[Outcome, list[Place]] = defaultdict(list)
            places[Outcome.SUPERSEDED] = [(partition, one.record.offset) for one in superseded]
            for offset, (one, _) in pending.items():
                places[Outcome.FIXED if one.fixed else Outcome.REDRIVEN].append((partition, offset))
            entered = [*superseded, *(one for one, _ in pending.values())]
            incidents = {incident for one in entered if one.record.entry and (incident := one.record.entry.incident)}
            try:
                writer.commit([output for _, output in pending.values()], places, like, incidents)
                return [one for one, _ in pending.values()]
            except Refused as refusal:
                if refusal.for_timestamp:
                    topic = refusal.output.topic
                    problem = f"{topic} refuses a record's timestamp, so the rest stay in quarantine: {refusal}"
                    raise EnvironmentFailure(problem, timestamps_advice(topic, self.settings)) from None
                kind = HandlingKind.RELEASE_REFUSED_FOR_SIZE if refusal.too_large else HandlingKind.RELEASE_REFUSED
                violation = kind.finding(topic=refusal.output.topic, problem=str(refusal))
                offset = next(offset for offset, (_, output) in pending.items() if output is refusal.output)
                self.report.fail(partition, pending.pop(offset)[0], violation)

    def _output(self, partition: int, candidate: Candidate) -> Output:
        record, rulebook = candidate.record, self.examiner.rulebook
        topics, value = topics_of(rulebook.contract), record.value
        assert record.entry
        added: Headers = [
            (gate_headers.SOURCE, f"{topics.source}/{partition}/{record.offset}"),
            (gate_headers.REDRIVEN, record.entry.place),
        ]
        changed = {
            gate_headers.FIXED: [change.spec.name for change in candidate.changes if candidate.fixed],
            gate_headers.DEFAULTED: [v.field for v in candidate.violations if v.action is Action.DEFAULT and v.field],
        }
        for name, fields in changed.items():
            if fields:
                added.append((name, bounded(",".join(dict.fromkeys(fields)), gate_headers.MAX_DETAIL_BYTES)))
        if isinstance(record.frame, Framed):
            self.registry.mirror.register_if_mirrored(record.frame.schema_id)
            if defaulted := changed[gate_headers.DEFAULTED]:
                value = rulebook.decoder.with_defaults(record.frame, dict.fromkeys(defaulted))
        # A record that is fetched from the source may bring the headers of an earlier verdict.
        replaced = {*gate_headers.VERDICT_HEADERS, *dict(added), *self.request.dropped_headers}
        headers = gate_headers.merged(record.headers, added, replaced)
        timestamp_ms = -1 if record.timestamp_ms is None else record.timestamp_ms
        return Output(topics.validated, value, record.key, partition, timestamp_ms, headers, (partition, record.offset))


def _settings(connection: Connection, topic: str) -> TopicSettings:
    """Empty where they are not told."""
    try:
        return settings_of(connection, topic)
    except Outage:
        return TopicSettings()
