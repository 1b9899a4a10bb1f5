"""How long one partition of a live stream waits for more evidence on records that look faulty."""

import math
from dataclasses import dataclass

from gatekeeper.contract.document import Window
from gatekeeper.judge.verdicts import Haste, Verdicts

_WAITING_SHARE = 0.008
"""Of a partition's records, how many may wait for a doubt that comes to nothing."""
_FIRST_CREDIT_RECORDS, _MOST_CREDIT_RECORDS = 50, 1000
_RESERVE_RECORDS = 100
"""Only a grave doubt may spend this much of the credit, so that slighter ones cannot leave it without."""
_SOONEST_AGAIN_S = 0.1


@dataclass
class Patience:
    """A doubt that comes to nothing costs the records that waited, and none may wait until others have earned that."""

    awaited: int = 0
    """How many records must be pending for the judge to get further without haste."""
    _waiting: int = 0
    """How many were pending when the judge was last in doubt."""
    _asked_at: float = -math.inf
    _credit_records: float = _FIRST_CREDIT_RECORDS

    def haste(self, window: Window, pending: int, since: float, now: float) -> Haste | None:
        """For an early verdict on records that have waited since then. None where it is not due."""
        if now < self.due_at(window, pending, since):
            return None
        if now >= _deadline(window, since) or self._credit_records < 0:
            return Haste.ALL
        can_spare = self._credit_records - pending >= _RESERVE_RECORDS
        return Haste.UNLESS_IN_DOUBT if can_spare else Haste.UNLESS_IN_GRAVE_DOUBT

    def due_at(self, window: Window, pending: int, since: float) -> float:
        """When records that have waited since then are next due, if no more come."""
        if not self._waiting:
            return since + window.max_wait.total_seconds()
        again_at = self._asked_at + _pause_s(window) if pending > self._waiting else math.inf
        return min(again_at, _deadline(window, since))

    def note(self, verdicts: Verdicts, given: int, now: float) -> None:
        """What the judge made of so many records."""
        wait, incidents = (
            verdicts.wait,
            [one.incident for one in verdicts.applied] + [one.incident for one in verdicts.changes],
        )
        self.awaited = wait.records if wait else 0
        waited = verdicts.count if self._waiting and not any(one.trace for one in incidents) else 0
        self._credit_records += verdicts.count * _WAITING_SHARE - waited
        self._credit_records = min(self._credit_records, _MOST_CREDIT_RECORDS)
        if wait and wait.in_doubt:
            self._waiting, self._asked_at = given - verdicts.count, now
        else:
            self._waiting = max(0, self._waiting - verdicts.count)

    def forget(self) -> None:
        """The pending records were dropped, and will be fetched again."""
        self.awaited = self._waiting = 0


def _deadline(window: Window, since: float) -> float:
    return since + (window.max_wait + window.max_doubt).total_seconds()


def _pause_s(window: Window) -> float:
    return max(_SOONEST_AGAIN_S, window.max_wait.total_seconds())
