"""A repair: working out what an incident's records should have been, and releasing those that the data settles."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from gatekeeper.errors import UnusableInput
from gatekeeper.judge.digests import digest
from gatekeeper.kafka.connection import Connection
from gatekeeper.quarantine.actions.action import OperatorAction
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.repair.carrying_out import carry_out
from gatekeeper.quarantine.actions.repair.held import WAITING
from gatekeeper.quarantine.actions.repair.inquiry import Horizon, Inquiry
from gatekeeper.quarantine.actions.repair.plan import EpisodePlan, plan_for
from gatekeeper.state.decisions import Actor
from gatekeeper.state.ledger import REPAIR_RUN, LedgerEntry, Outcome

_OnProgress = Callable[[str], None]


@dataclass(frozen=True)
class PlanSeal:
    """All that it takes to make a plan again, and to know it for the same."""

    digest: str
    horizon: Horizon


@dataclass(frozen=True)
class RepairReport:
    plans: Sequence[EpisodePlan]
    """Of the episodes that have records waiting, the earliest first."""
    seal: PlanSeal
    release: RedriveReport


@dataclass(frozen=True)
class RepairIncident(OperatorAction[RepairReport]):
    name: str
    """An episode's, or an id for each of its episodes."""
    seal: PlanSeal | None = None
    """That of a plan which was shown. Later records are then left alone, and any other plan is refused."""
    describe_topics: bool = True
    """Turn it off for a broker that answers no admin call."""

    def plan(self, connection: Connection, on_progress: _OnProgress = lambda _: None) -> RepairReport:
        return self._run(connection, None, on_progress)

    def apply(self, connection: Connection, actor: Actor, on_progress: _OnProgress = lambda _: None) -> RepairReport:
        return self._run(connection, actor, on_progress)

    def words(self) -> tuple[str, list[str]]:
        return "quarantine repair", [self.name]

    def _run(self, connection: Connection, actor: Actor | None, on_progress: _OnProgress) -> RepairReport:
        horizon = self.seal.horizon if self.seal else None
        with closing(Inquiry(connection, self.contract, self.group, horizon)) as inquiry:
            plans: list[EpisodePlan] = []
            for episode in inquiry.episodes(self.name):
                records = inquiry.quarantine.records_of(episode)
                if records.has_waiting:
                    on_progress(f"planning {episode.name}")
                    plan = plan_for(self.contract, inquiry.scene(records), plans)
                    plans += [plan] if plan.fates[WAITING].any() else []
            seal = PlanSeal(digest(self.contract.snapshot.digest, [each.digest for each in plans]), inquiry.horizon)
            if self.seal and plans and seal.digest != self.seal.digest:
                raise UnusableInput(
                    f"the plan for {self.name} is no longer the one that was shown, so nothing was done",
                    "the contract or the records have changed since; look at the new plan",
                )
            entry = self._ledger_entry(actor, plans) if actor else None
            release = carry_out(connection, inquiry, plans, entry, self.describe_topics, on_progress)
        return RepairReport(plans, seal, release)

    def _ledger_entry(self, actor: Actor, plans: Sequence[EpisodePlan]) -> LedgerEntry:
        """It is `exact`, since the plan tells the faulty records from the good ones."""
        fixes = tuple(dict.fromkeys(f"undo: {one.sentence}" for plan in plans for one in plan.causes if one.fixed))
        signed = LedgerEntry(Outcome.REDRIVEN, actor.name, actor.at, self.note.strip(), self.contract.label)
        return replace(signed, fixes=fixes, exact=True, run=REPAIR_RUN + secrets.token_hex(8))
