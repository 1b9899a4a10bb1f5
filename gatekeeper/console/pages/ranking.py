"""The first page's order: the contracts that need someone most come first."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from gatekeeper.console.pages.episodes import by_need, standings
from gatekeeper.console.pages.looking import notice_of
from gatekeeper.console.standing import Standing
from gatekeeper.console.watching.snapshot import QuarantineSnapshot
from gatekeeper.console.watching.status import GateCondition, GateStatus
from gatekeeper.contract.model import Contract
from gatekeeper.quarantine.inspect.summary import Problem, ProblemStatus


class Need(IntEnum):
    HALTED = 0
    NOT_RUNNING = 1
    OPEN_INCIDENT = 2
    APPROVAL = 3
    BEHIND = 4
    WAITING = 5
    UNKNOWN = 6
    WARNING = 7
    NONE = 8


@dataclass(frozen=True)
class ContractRow:
    contract: Contract
    gate: GateStatus
    snapshot: QuarantineSnapshot
    unfinished_jobs: int = 0

    @cached_property
    def waiting(self) -> int:
        return self.snapshot.summary.waiting if self.snapshot.summary else 0

    @cached_property
    def notice(self) -> str | None:
        return notice_of(self.snapshot)

    @cached_property
    def need(self) -> Need:
        summary, condition = self.snapshot.summary, self.gate.condition
        statuses = {each.status for each in summary.incidents} if summary else set()
        applies = {
            Need.HALTED: condition is GateCondition.HALTED or bool(summary and summary.halts),
            Need.NOT_RUNNING: condition is GateCondition.NOT_RUNNING,
            Need.OPEN_INCIDENT: ProblemStatus.OPEN in statuses,
            Need.APPROVAL: self.unfinished_jobs > 0,
            Need.BEHIND: condition is GateCondition.BEHIND,
            Need.WAITING: self.waiting > 0,
            Need.UNKNOWN: condition is GateCondition.UNKNOWN or self.notice is not None,
            Need.WARNING: ProblemStatus.WARNING in statuses,
        }
        return next((need for need, is_so in applies.items() if is_so), Need.NONE)

    @property
    def is_clear(self) -> bool:
        return self.need is Need.NONE

    @property
    def newest(self) -> tuple[Problem, Standing] | None:
        """The newest incident that needs someone, or else the newest."""
        incidents = self.snapshot.summary.incidents if self.snapshot.summary else ()
        standing = standings(self.snapshot, incidents)
        return next(((each, standing[each.slug]) for each in by_need(incidents, standing)), None)

    @property
    def waiting_outside(self) -> int:
        """Of records that no incident holds."""
        return sum(each.waiting for each in self.snapshot.summary.others) if self.snapshot.summary else 0


def ranked(rows: Iterable[ContractRow]) -> list[ContractRow]:
    """Of those with the same need, the one with the most records at stake comes first."""

    def at_stake(row: ContractRow) -> int:
        # A running gate's few unread records come and go, and must not shuffle the list.
        return row.waiting + (0 if row.gate.condition is GateCondition.RUNNING else row.gate.unread or 0)

    return sorted(rows, key=lambda row: (row.need, -at_stake(row), row.contract.name))
