"""Going on past a halt: the gate quarantines the record that caused it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.producing import deliver
from gatekeeper.quarantine.actions.action import ActionProgress, OnProgress, OperatorAction, flags, unheard
from gatekeeper.quarantine.actions.seal import PlanSeal
from gatekeeper.state.decisions import Actor, Decision, DecisionKind, decision_outputs


@dataclass(frozen=True)
class ResumeReport:
    halts: Mapping[int, Halt]
    """Those that it ends, by partition. Where a run is applied again, only those that no gate has got past yet."""
    offsets: Mapping[int, int]
    """By partition, the offset of each halt of the whole run."""
    seal: PlanSeal


@dataclass(frozen=True)
class Resume(OperatorAction[ResumeReport]):
    partition: int | None = None
    """None stands for every halted partition."""

    def plan(self, connection: Connection, on_progress: OnProgress = unheard) -> ResumeReport:
        return self._run(connection, None, on_progress)

    def apply(self, connection: Connection, actor: Actor, on_progress: OnProgress = unheard) -> ResumeReport:
        return self._run(connection, actor, on_progress)

    def words(self) -> tuple[str, list[str]]:
        return "resume", flags({"--partition": self.partition})

    def _run(self, connection: Connection, actor: Actor | None, on_progress: OnProgress) -> ResumeReport:
        on_progress(ActionProgress("looking for halts"))
        with LogReader(connection, self.group) as reader:
            stored = self._gate_state(reader).checkpoints
            halts = {each: at.halt for each, at in stored.items() if at.halt and self.partition in (None, each)}
            offsets = {partition: halt.offset for partition, halt in halts.items()}
            # A command has no earlier run to look for, and no plan that another's resume could have overtaken.
            own, others = self._decisions(reader) if self.seal or self.run or not actor else (None, [])
            if own:
                left = {each: halt for each, halt in halts.items() if own.offsets.get(each) == halt.offset}
                return ResumeReport(left, own.offsets, PlanSeal(own.plan))
            seal = PlanSeal(self._digest(sorted(offsets.items()), _resumes_of(offsets, others)))
            self._require(seal.digest)
            if actor and halts:
                decision = replace(
                    self._signed(DecisionKind.RESUME, actor),
                    incidents=tuple(sorted({each for halt in halts.values() if (each := halt.violation.incident)})),
                    offsets=offsets,
                )
                deliver(connection, decision_outputs(reader, self.contract, self.group, decision))
                on_progress(ActionProgress("telling the gates", len(halts), len(halts)))
        return ResumeReport(halts, offsets, seal)


def _resumes_of(offsets: Mapping[int, int], decisions: Sequence[Decision]) -> list[str]:
    """The ids of those that ended any of these halts already, though no gate has heard yet."""
    resumes = (each for each in decisions if each.kind is DecisionKind.RESUME)
    return sorted(each.id for each in resumes if each.offsets.items() & offsets.items())
