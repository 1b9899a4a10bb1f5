"""Declaring a drift real: gates adopt the new level, its marks end, and the records that it held are released.

An open episode goes on holding records until its gate hears. So where gates are told anything, the seal is of the
episodes, and covers whatever they hold by then. Where none is, it is of the very records, as that of a redrive is.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from gatekeeper.errors import UnusableInput
from gatekeeper.gate.sink import COMMANDS_EVERY_S
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.producing import deliver
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.quarantine.actions.accept_choice import FieldDrift
from gatekeeper.quarantine.actions.acceptable import drifting_field
from gatekeeper.quarantine.actions.accepted_records import AcceptedRelease, release_note
from gatekeeper.quarantine.actions.action import ActionProgress, OnProgress, OperatorAction, flags, unheard
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.seal import PlanChanged, PlanSeal
from gatekeeper.quarantine.episode_names import WholeEpisode, incident_of
from gatekeeper.state.decisions import Actor, Decision, DecisionKind, decision_outputs, local_actor
from gatekeeper.state.episodes import GroupState

_ANSWER_TIMEOUT_S = COMMANDS_EVERY_S + 3
_PERIOD_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


@dataclass(frozen=True)
class AcceptReport:
    decision: Decision
    """Its `offsets` name the partitions whose gates are told. With neither those nor `episodes`, it is not stored."""
    pending: list[int]
    """Those of them whose gate has not answered. It will when it next runs."""
    release: RedriveReport | None
    seal: PlanSeal
    episodes: Sequence[WholeEpisode] = ()
    """Those that it is about."""
    shared: int = 0
    """Their records that stay, because another episode of the same incident holds them too."""
    passed_over: Sequence[WholeEpisode] = ()
    """Where an id was given: its closed episodes that were never accepted, and whose records wait."""

    @property
    def clean(self) -> bool:
        """False too where nothing was released while records of the id wait, since those were probably meant."""
        release = self.release
        missed = self.passed_over and self.decision.until_ms is None and not (release and release.released)
        return not (missed or self.shared or (release and release.remaining))


@dataclass(frozen=True)
class Accept(OperatorAction[AcceptReport]):
    incident: str | None = None
    """An id stands for its open episodes, and `ID.SUFFIX` for one, which may have closed."""
    field: str | None = None
    """Stands for the field's drift incident, which need not be open if there is a `period`."""
    period: timedelta | None = None
    undo: bool = False
    force: bool = False
    """Accept it even if it looks like a change of unit."""

    def __post_init__(self) -> None:
        if self.incident is None and self.field is None:
            hint = "give an id from `gatekeeper quarantine summary`, or --field with --for ahead of a planned event"
            raise UnusableInput("nothing to accept is named", hint)
        if self.undo and self.period is not None:
            raise UnusableInput("--undo and --for do not go together", "remove one")
        super().__post_init__()

    def plan(self, connection: Connection, on_progress: OnProgress = unheard) -> AcceptReport:
        with LogReader(connection, self.group) as reader:
            drift, decision, _ = self._prepared(reader, local_actor(), on_progress)
        return self._settled(connection, drift, decision, [*decision.offsets], None, on_progress)

    def apply(self, connection: Connection, actor: Actor, on_progress: OnProgress = unheard) -> AcceptReport:
        if not self.undo and self.period is None:
            # Releasing needs the registry, and it is better to hear that before any gate has been told.
            Registry.of(self.contract, connection, self.group)
        with LogReader(connection, self.group) as reader:
            drift, decision, is_stored = self._prepared(reader, actor, on_progress)
            if (decision.offsets or decision.episodes) and not is_stored:
                if self.seal and not decision.offsets:
                    # The release checks its records again, but only after the decision is stored.
                    self._settled(connection, drift, decision, [], None, on_progress)
                deliver(connection, decision_outputs(reader, self.contract, self.group, decision, drift.open_starts))
            pending = self._unanswered(reader, drift, decision, on_progress)
            if decision.offsets and not self.undo:
                # Its episodes went on holding records until the gates heard.
                later = self._drift(reader)
                drift = replace(later, accepts=drift.accepts) if self.seal else later
        return self._settled(connection, drift, decision, pending, actor, on_progress)

    def words(self) -> tuple[str, list[str]]:
        period = None if self.period is None else _period_text(self.period)
        own = flags({"--field": self.field, "--for": period, "--undo": self.undo, "--force": self.force})
        return "accept", [self.incident, *own] if self.incident else own

    @property
    def episode_name(self) -> str | None:
        return self.incident if self.incident and incident_of(self.incident) != self.incident else None

    def _drift(self, reader: LogReader) -> FieldDrift:
        incident = self.incident and incident_of(self.incident)
        field = drifting_field(self.contract, self.group, self._gate_state(reader), incident, self.field)
        return FieldDrift.read(reader, self.contract, self.group, field)

    def _prepared(self, reader: LogReader, actor: Actor, on_progress: OnProgress) -> tuple[FieldDrift, Decision, bool]:
        """With whether the run has stored its decision already. Raises PlanChanged for one that gates must not hear."""
        on_progress(ActionProgress("reading the quarantine"))
        stored = self._decisions(reader)[0] if self.run else None
        with self._as_shown():
            drift = self._drift(reader)
            if stored and not stored.undo and stored not in drift.accepts:
                raise PlanChanged.after(hint="the accept was undone before this run had ended; look at a new plan")
            drift = replace(drift, accepts=[each for each in drift.accepts if each.id != self.run])
            decision = stored or self._decision(reader, drift, actor)
        if self.seal and decision.offsets and not (stored and stored.undo):
            drift = replace(drift, accepts=self._accepts_shown(drift.accepts, decision, is_stored=stored is not None))
        return drift, decision, stored is not None

    def _accepts_shown(self, accepts: Sequence[Decision], decision: Decision, *, is_stored: bool) -> Sequence[Decision]:
        """Those that stood when the plan was made. They add to its release, so later ones are left out.

        A later one of the same field has overtaken the plan, unless this one was stored first.
        """
        while self._terms(decision, accepts) != self._shown:
            if not accepts or (accepts[-1].field == decision.field and not is_stored):
                raise PlanChanged.after()
            accepts = accepts[:-1]
        return accepts

    def _terms(self, decision: Decision, accepts: Sequence[Decision]) -> str:
        own = decision.field, sorted(decision.episodes.items()), sorted(decision.offsets.items())
        return self._digest(own, [each.id for each in accepts] if decision.offsets else [])

    def _unanswered(
        self, reader: LogReader, drift: FieldDrift, decision: Decision, on_progress: OnProgress
    ) -> list[int]:
        """The partitions whose gates have not heard, once they have had the time to."""
        gates, told = drift.gates, len(decision.offsets)
        deadline = time.monotonic() + _ANSWER_TIMEOUT_S
        while (pending := _pending(decision, drift, gates)) and time.monotonic() < deadline:
            on_progress(ActionProgress("waiting for the gates", told - len(pending), told))
            time.sleep(0.3)
            gates = self._gate_state(reader)
        return pending

    def _decision(self, reader: LogReader, drift: FieldDrift, actor: Actor) -> Decision:
        """Raises UnusableInput where there is nothing to accept or undo, or it should not be accepted."""
        signed = self._signed(DecisionKind.ACCEPT, actor)
        signed = replace(signed, incidents=(drift.incident,), forced=self.force, field=drift.field, undo=self.undo)
        if self.undo:
            return replace(signed, offsets=drift.to_undo(self.episode_name))
        parts = drift.to_accept(self.episode_name, timed=self.period is not None, force=self.force)
        episodes: dict[int, tuple[int, ...]] = {}
        told = dict.fromkeys(reader.partitions(self.topics.source) if self.period else (), -1)
        # An older gate obeys only the command that `offsets` gives, and it knows no subsets, so those come first.
        for part in sorted(parts, key=lambda part: (part.partition, part.subset is None, part.first_offset)):
            episodes[part.partition] = *episodes.get(part.partition, ()), part.first_offset
            if part.end is None:
                told[part.partition] = part.first_offset
        until_ms = int((actor.time + self.period).timestamp() * 1000) if self.period else None
        return replace(signed, offsets=told, episodes=episodes, until_ms=until_ms)

    def _settled(
        self,
        connection: Connection,
        drift: FieldDrift,
        decision: Decision,
        pending: list[int],
        actor: Actor | None,
        on_progress: OnProgress,
    ) -> AcceptReport:
        """Release what was held. With no `actor`, only say what would be."""
        terms = self._terms(decision, drift.accepts)
        seal = self.seal if self.seal and decision.offsets else PlanSeal(terms)
        if self.undo:
            return AcceptReport(decision, pending, None, seal)
        episodes, request, passed_over = drift.after(decision, self.episode_name)
        if request is None:
            self._require(seal.digest)
            return AcceptReport(decision, pending, None, seal, episodes, 0, passed_over)
        redrive = AcceptedRelease(
            self.contract,
            self.group,
            request,
            note=release_note(self.episode_name or drift.incident, decision.note),
            seal=None if decision.offsets else self.seal,
            describe_topics=self.describe_topics,
            accept_id=decision.id,
            accept_plan=self._shown,
            terms=terms,
        )
        release = redrive.apply(connection, actor, on_progress) if actor else redrive.plan(connection, on_progress)
        seal = seal if decision.offsets else release.seal
        return AcceptReport(decision, pending, release, seal, episodes, drift.shared(request), passed_over)


def _pending(decision: Decision, drift: FieldDrift, gates: GroupState) -> list[int]:
    due = (
        command.partition
        for command in decision.commands(drift.open_starts)
        if not (checkpoint := gates.checkpoints.get(command.partition)) or command.to_accept().is_due(checkpoint.state)
    )
    return list(dict.fromkeys(due))


def _period_text(period: timedelta) -> str:
    """As `--for` takes it, in the largest unit that loses nothing."""
    period_ms = period // timedelta(milliseconds=1)
    return next(
        f"{period_ms // size_ms}{unit}" for unit, size_ms in _PERIOD_UNITS_MS.items() if not period_ms % size_ms
    )
