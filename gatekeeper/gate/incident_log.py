"""The log's lines about incidents and halts: one for each cause, and never one for each record."""

import shlex
from collections.abc import Collection, Sequence

from gatekeeper.contract.model import Contract
from gatekeeper.findings.repairs import is_repairable
from gatekeeper.gate.batch import PartitionStep
from gatekeeper.gate.partitions import Partition
from gatekeeper.judge.state import Incident
from gatekeeper.judge.verdicts import Ending, Halt, IncidentChange
from gatekeeper.kafka.run_settings import Settings
from gatekeeper.monitoring.logs import Logger
from gatekeeper.state.episodes import Episode


class IncidentLog:
    def __init__(self, settings: Settings, log: Logger) -> None:
        self._log = log
        self._group_flag = f" --group {shlex.quote(settings.group)}" if settings.group else ""
        self._shadow = settings.shadow
        self._names: dict[tuple[object, ...], str] = {}
        """Each partition's part of an episode has a name. The closing line repeats that of the opening one."""

    def write(self, contract: Contract, steps: Sequence[PartitionStep], owned: Collection[Partition]) -> None:
        """Call it once the steps are committed, and before the partitions take their new checkpoints."""
        states = {partition.number: partition.checkpoint.state for partition in owned}
        announced = {(_story(incident), incident.action) for state in states.values() for incident in state.incidents}
        states |= {step.partition.number: step.checkpoint.state for step in steps}
        lasting = {_story(incident) for state in states.values() for incident in state.incidents}
        closings = {}
        for step in steps:
            number = step.partition.number
            for change in step.verdicts.changes:
                # One cause on several partitions is one incident: only its first opening and last closing are news.
                # So is a change of its action, as when a hold gives way to marks.
                story = _story(change.incident)
                if change.opened and (story, change.incident.action) not in announced:
                    announced.add((story, change.incident.action))
                    self._incident(contract, number, change)
                elif change.ending not in (None, Ending.ACCEPTED) and story not in lasting:
                    closings[story] = number, change
            if step.verdicts.halt:
                self._halt(contract, number, step.verdicts.halt)
        for number, change in closings.values():
            self._incident(contract, number, change)
        self._names = {story: name for story, name in self._names.items() if story in lasting}

    def _incident(self, contract: Contract, partition: int, change: IncidentChange) -> None:
        incident, owner = change.incident, contract.owner
        log = self._log.bind(incident=incident.id, reason=str(incident.cause.reason), field=incident.cause.field)
        log = log.bind(schema_id=incident.cause.writer, partition=partition, offset=change.offset)
        subset, name = incident.finding.subset, Episode.of(partition, incident).name
        log = log.bind(episode=name, sent_by=subset and subset.label)
        if not change.opened:
            log.info("incident_closed", episode=self._names.get(_story(incident), name))
            return
        self._names[_story(incident)] = name
        stops = incident.action.stops and not self._shadow
        words = ("quarantine repair", name) if is_repairable(incident.finding) else ("quarantine summary",)
        (log.error if stops else log.warning)(
            "incident_opened",
            action=str(incident.action),
            detail=incident.detail,
            likely_cause=incident.likely_cause,
            team=owner.team,
            on_call=owner.on_call,
            escalation=owner.escalation,
            runbook=owner.runbook,
            next=self._command(contract, *words) if stops else None,
        )

    def _halt(self, contract: Contract, partition: int, halt: Halt) -> None:
        self._log.error(
            "partition_halted",
            partition=partition,
            offset=halt.offset,
            reason=str(halt.violation.reason),
            field=halt.violation.field,
            rule=halt.violation.rule,
            detail=halt.violation.detail,
            team=contract.owner.team,
            on_call=contract.owner.on_call,
            next=f"change the contract, or run: {self._command(contract, 'resume')}",
        )

    def _command(self, contract: Contract, name: str, *arguments: str) -> str:
        return f"gatekeeper {name} {shlex.join([str(contract.path), *arguments])}{self._group_flag}"


def _story(incident: Incident) -> tuple[object, ...]:
    """A second subset's fault is news, though it has the same id."""
    return incident.id, incident.finding.subset
