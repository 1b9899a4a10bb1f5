"""Going on past a halt: the gate quarantines the record that caused it."""

from dataclasses import dataclass, replace

from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.producing import deliver
from gatekeeper.quarantine.actions.action import OperatorAction, flags
from gatekeeper.state.decisions import Actor, DecisionKind, decision_outputs


@dataclass(frozen=True)
class Resume(OperatorAction[dict[int, Halt]]):
    """Its report is the halts that it ends, by partition."""

    partition: int | None = None
    """None stands for every halted partition."""

    def plan(self, connection: Connection) -> dict[int, Halt]:
        with LogReader(connection, self.group) as reader:
            return self._halts(reader)

    def apply(self, connection: Connection, actor: Actor) -> dict[int, Halt]:
        with LogReader(connection, self.group) as reader:
            if halts := self._halts(reader):
                decision = replace(
                    self._signed(DecisionKind.RESUME, actor),
                    incidents=tuple(sorted({each for halt in halts.values() if (each := halt.violation.incident)})),
                    offsets={partition: halt.offset for partition, halt in halts.items()},
                )
                deliver(connection, decision_outputs(reader, self.contract, self.group, decision))
        return halts

    def words(self) -> tuple[str, list[str]]:
        return "resume", flags({"--partition": self.partition})

    def _halts(self, reader: LogReader) -> dict[int, Halt]:
        stored = self._gate_state(reader).checkpoints
        return {each: found.halt for each, found in stored.items() if found.halt and self.partition in (None, each)}
