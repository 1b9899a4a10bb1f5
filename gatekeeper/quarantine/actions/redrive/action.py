"""A redrive: judging quarantined records again, with a fix if there is one, and releasing those that pass."""

from dataclasses import dataclass, field

from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.actions.action import (
    ActionProgress,
    OnProgress,
    OperatorAction,
    flags,
    selection_flags,
    unheard,
)
from gatekeeper.quarantine.actions.records import survey
from gatekeeper.quarantine.actions.redrive.examining import Examiner
from gatekeeper.quarantine.actions.redrive.passes import PartitionWork, ReleasePasses, once_finished
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.redrive.windows import WindowJudge
from gatekeeper.quarantine.actions.seal import Horizon, PlanChanged, PlanSeal, up_to
from gatekeeper.quarantine.entries import stored_spans
from gatekeeper.state.decisions import Actor, RedrivePurpose
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.ledger import Ledger
from gatekeeper.state.ledger_run import RunSoFar, Signing


@dataclass(frozen=True)
class Redrive(OperatorAction[RedriveReport]):
    """It looks only at records that were quarantined before it began, or before its seal was made."""

    request: RedriveRequest = field(default_factory=RedriveRequest)

    def plan(self, connection: Connection, on_progress: OnProgress = unheard) -> RedriveReport:
        return self._run(connection, None, on_progress)

    def apply(self, connection: Connection, actor: Actor, on_progress: OnProgress = unheard) -> RedriveReport:
        return self._run(connection, actor, on_progress)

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

    @property
    def _purpose(self) -> RedrivePurpose:
        return RedrivePurpose.FIX if self.request.fixes else RedrivePurpose.RELEASE

    def _run(self, connection: Connection, actor: Actor | None, on_progress: OnProgress) -> RedriveReport:
        run, passes, signing = self._run_id(), ReleasePasses(self, connection, on_progress), None
        if actor:
            entry = self.request.ledger_entry(self.contract, actor, self.note, run)
            signing = Signing(entry, actor, self._purpose, self._shown)
        on_progress(ActionProgress("reading the quarantine"))
        with LogReader(connection, self.group) as reader:
            if self.seal is None:
                return self._judge(connection, reader, passes, signing)
            so_far = RunSoFar.load(reader, self.topics, run, self._shown)
            try:
                with self._as_shown():
                    report = self._judge(connection, reader, passes, None, so_far.ledger_before())
                self._require(report.seal.digest)
            except PlanChanged as change:
                return once_finished(self, so_far, change)
            return passes.second(reader, signing, so_far, report) if signing else report

    def _judge(
        self,
        connection: Connection,
        reader: LogReader,
        passes: ReleasePasses,
        signing: Signing | None,
        ledger: Ledger | None = None,
    ) -> RedriveReport:
        """The first pass. Without a `ledger`, it goes by the whole of it."""
        request, topics = self.request, self.topics
        examiner = Examiner(connection, self.contract, self.group, request, may_register=signing is not None)
        spans = up_to(stored_spans(reader, topics), self.seal.horizon.quarantine if self.seal else None)
        horizon = self.seal.horizon if self.seal else Horizon.of(spans, reader.stored(topics.validated))
        with LogReader(connection, self.group) as source_reader, passes.releaser(reader, examiner, signing) as releaser:
            report, writer = releaser.report, releaser.writer
            ledger = writer.ledger if writer else ledger or Ledger.load(reader, topics)
            windows = WindowJudge(reader, source_reader, examiner, ledger)
            found = survey(
                reader,
                self.contract,
                spans,
                ledger,
                request.selects,
                dismissed=request.dismissed,
                keys=bool(report.changelog),
                on_entry=windows.note,
            )
            report.earlier, report.unselected = found.earlier, found.unselected
            if writer:
                report.add_pages(writer.so_far.pages)
                report.earlier -= writer.so_far.outcomes
            if found.indexes:
                releaser.require_partition(found.indexes[-1].partition)
            examiner.prepare(found.schema_ids)
            works = [PartitionWork(index, Examiner.examine) for index in found.indexes]
            passes.first(reader, releaser, works, horizon, windows.still_held)
        if report.drifting:
            report.mark_acceptable(GroupState.load(reader, topics, self.group))
        report.seal = PlanSeal(self._digest(passes.fates.digests), horizon)
        return report
