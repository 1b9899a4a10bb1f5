"""A repair: working out what an incident's records should have been, and releasing those that the data settles."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.actions.action import ActionProgress, OnProgress, OperatorAction, unheard
from gatekeeper.quarantine.actions.redrive.passes import ReleasePasses, once_finished
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.repair.carrying_out import carry_out
from gatekeeper.quarantine.actions.repair.held import WAITING
from gatekeeper.quarantine.actions.repair.inquiry import Inquiry
from gatekeeper.quarantine.actions.repair.plan import EpisodePlan, plan_for
from gatekeeper.quarantine.actions.seal import PlanChanged, PlanSeal
from gatekeeper.state.decisions import Actor, RedrivePurpose
from gatekeeper.state.ledger import REPAIR_RUN, LedgerEntry, Outcome
from gatekeeper.state.ledger_run import RunSoFar, Signing


@dataclass(frozen=True)
class RepairReport:
    plans: Sequence[EpisodePlan]
    """Of the episodes that have records waiting, the earliest first."""
    release: RedriveReport

    @property
    def seal(self) -> PlanSeal:
        return self.release.seal


@dataclass(frozen=True)
class RepairIncident(OperatorAction[RepairReport]):
    """The id of its decision is its `run` after REPAIR_RUN."""

    name: str
    """An episode's, or an id for each of its episodes."""

    def plan(self, connection: Connection, on_progress: OnProgress = unheard) -> RepairReport:
        return self._run(connection, None, on_progress)

    def apply(self, connection: Connection, actor: Actor, on_progress: OnProgress = unheard) -> RepairReport:
        return self._run(connection, actor, on_progress)

    def words(self) -> tuple[str, list[str]]:
        return "quarantine repair", [self.name]

    def _run(self, connection: Connection, actor: Actor | None, on_progress: OnProgress) -> RepairReport:
        run, passes = REPAIR_RUN + self._run_id(), ReleasePasses(self, connection, on_progress)
        on_progress(ActionProgress("reading the quarantine"))
        if self.seal is None:
            with closing(Inquiry(connection, self.contract, self.group)) as inquiry:
                plans = self._plans(inquiry, on_progress)
                return self._first_pass(inquiry, plans, passes, self._signing(actor, plans, run))
        with LogReader(connection, self.group) as reader:
            so_far = RunSoFar.load(reader, self.topics, run, self._shown)
        with ExitStack() as stack:
            try:
                with self._as_shown():
                    inquiry = Inquiry(connection, self.contract, self.group, self.seal.horizon, so_far.ledger_before())
                    stack.callback(inquiry.close)
                    report = self._first_pass(inquiry, self._plans(inquiry, on_progress), passes, None)
                self._require(report.seal.digest)
            except PlanChanged as change:
                return RepairReport([], once_finished(self, so_far, change))
            if signing := self._signing(actor, report.plans, run):
                return replace(report, release=passes.second(inquiry.reader, signing, so_far, report.release))
        return report

    def _plans(self, inquiry: Inquiry, on_progress: OnProgress) -> list[EpisodePlan]:
        plans: list[EpisodePlan] = []
        for episode in inquiry.episodes(self.name):
            records = inquiry.quarantine.records_of(episode)
            if records.has_waiting:
                on_progress(ActionProgress(f"planning {episode.name}"))
                plan = plan_for(self.contract, inquiry.scene(records), plans)
                plans += [plan] if plan.fates[WAITING].any() else []
        return plans

    def _first_pass(
        self, inquiry: Inquiry, plans: Sequence[EpisodePlan], passes: ReleasePasses, signing: Signing | None
    ) -> RepairReport:
        release = carry_out(inquiry, plans, passes, signing)
        release.seal = PlanSeal(self._digest(passes.fates.digests), inquiry.horizon)
        return RepairReport(plans, release)

    def _signing(self, actor: Actor | None, plans: Sequence[EpisodePlan], run: str) -> Signing | None:
        """It is `exact`, since the plan tells the faulty records from the good ones."""
        if actor is None:
            return None
        fixes = tuple(
            dict.fromkeys(f"for the cause: {one.sentence}" for plan in plans for one in plan.causes if one.fixed)
        )
        signed = LedgerEntry(Outcome.REDRIVEN, actor.name, actor.at, self.note.strip(), self.contract.label)
        return Signing(replace(signed, fixes=fixes, exact=True, run=run), actor, RedrivePurpose.REPAIR, self._shown)
