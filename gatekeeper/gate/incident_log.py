"""What a committed batch leaves in the log and the metrics: a line per incident, never per record."""

import shlex
from collections import Counter
from collections.abc import Collection

from gatekeeper.contract.model import Contract
from gatekeeper.findings.reasons import Action
from gatekeeper.gate.batch import Batch
from gatekeeper.gate.partitions import Partition
from gatekeeper.judge.verdicts import Ending, Halt, IncidentChange, Verdicts
from gatekeeper.monitoring.logs import Logger
from gatekeeper.monitoring.metrics import ContractMetrics

_PROGRESS_EVERY_S = 60


class BatchReporter:
    def __init__(self, metrics: ContractMetrics, log: Logger, group_flag: str | None, shadow: bool) -> None:
        self._validated = self._quarantined = 0
        self._reasons: Counter[str] = Counter()
        self._metrics = metrics
        self._log = log
        self._group_flag = f" --group {shlex.quote(group_flag)}" if group_flag else ""
        self._shadow = shadow
        self._progress_at: float | None = None

    @property
    def totals(self) -> dict[str, object]:
        """The reasons are here because a shadow's only other trace, its metrics, ends with its process."""
        reasons = dict(self._reasons.most_common())
        return {"validated": self._validated, "quarantined": self._quarantined, "reasons": reasons or None}

    def committed(self, contract: Contract, batch: Batch, owned: Collection[Partition], now: float) -> None:
        """Call before the partitions take their new checkpoints."""
        steps = batch.steps
        if (judged := batch.judged_frame()) is not None:
            self._metrics.judged(contract, judged, [step.verdicts for step in steps])
        states = {partition.number: partition.checkpoint.state for partition in owned}
        announced = {incident.id for state in states.values() for incident in state.incidents}
        states |= {step.partition.number: step.checkpoint.state for step in steps}
        lasting = {incident.id for state in states.values() for incident in state.incidents}
        closings = {}
        for step in steps:
            number = step.partition.number
            self._count(contract, step.verdicts)
            for change in step.verdicts.changes:
                # One cause on several partitions is one incident: only its first opening and last closing are news.
                if change.opened and change.incident.id not in announced:
                    announced.add(change.incident.id)
                    self._incident(contract, number, change)
                elif change.ending not in (None, Ending.ACCEPTED) and change.incident.id not in lasting:
                    closings[change.incident.id] = number, change
            if step.verdicts.halt:
                self._halt(contract, number, step.verdicts.halt)
        for number, change in closings.values():
            self._incident(contract, number, change)
        self._progress_at = self._progress_at or now + _PROGRESS_EVERY_S
        if now >= self._progress_at:
            self._progress_at = None
            self._log.info("progress", **self.totals)

    def _count(self, contract: Contract, verdicts: Verdicts) -> None:
        self._quarantined += len(verdicts.quarantined_rows)
        self._validated += verdicts.count - len(verdicts.quarantined_rows)
        # A path outside the contract can follow the shape of a record, and would make names without end.
        listed = {field.name for field in contract.fields}
        for kind, rows, _ in verdicts.findings:
            if kind.action.stops:
                subject = kind.rule or (kind.field if kind.field in listed else "")
                self._reasons[f"{kind.reason} {subject}".rstrip()] += len(rows)

    def _incident(self, contract: Contract, partition: int, change: IncidentChange) -> None:
        incident, owner = change.incident, contract.owner
        log = self._log.bind(incident=incident.id, reason=str(incident.cause.reason), field=incident.cause.field)
        log = log.bind(schema_id=incident.cause.writer, partition=partition, offset=change.offset)
        if not change.opened:
            log.info("incident_closed")
            return
        stops = incident.action is not Action.WARN and not self._shadow
        (log.error if stops else log.warning)(
            "incident_opened",
            action=str(incident.action),
            detail=incident.detail,
            likely_cause=incident.likely_cause,
            team=owner.team,
            on_call=owner.on_call,
            escalation=owner.escalation,
            runbook=owner.runbook,
            next=self._command("quarantine summary", contract) if stops else None,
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
            next=f"change the contract, or run: {self._command('resume', contract)}",
        )

    def _command(self, name: str, contract: Contract) -> str:
        return f"gatekeeper {name} {shlex.quote(str(contract.path))}{self._group_flag}"
