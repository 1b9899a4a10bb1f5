"""Telling when a gate gets nowhere although Kafka answers and no call blocks, as when a client keeps a dead link."""

from collections.abc import Iterable
from dataclasses import dataclass

from gatekeeper.errors import Outage, Stalled, backoff_s
from gatekeeper.monitoring.logs import Logger

_REMIND_EVERY_S = 60.0
_ABORTS_BEFORE_OUTAGE = 4
"""A rebalance aborts a batch or two, which is no news."""


class Waiting:
    def __init__(self, log: Logger) -> None:
        self.outage: Outage | None = None
        self.paused = False
        """Whether fetching should stop. Aborts are only cured by a commit, which needs records."""
        self._log = log
        self._failures = self._aborts = 0
        self._retry_at = self._remind_at = 0.0

    def over(self, now: float) -> bool:
        return now >= self._retry_at

    def note(self, outage: Outage, now: float) -> None:
        if self.outage is None or self.outage.service != outage.service or now >= self._remind_at:
            self._log.warning("waiting", service=outage.service, error=outage.message, hint=outage.hint)
            self._remind_at = now + _REMIND_EVERY_S
        self.outage = outage

    def failed(self, outage: Outage, now: float) -> None:
        self.note(outage, now)
        self.paused = True
        self._failures += 1
        self._retry_at = now + backoff_s(max(self._failures, self._aborts))

    def aborted(self, cause: str, now: float) -> None:
        self._aborts += 1
        if self._aborts >= _ABORTS_BEFORE_OUTAGE:
            raise Outage("kafka", f"{self._aborts} transactions in a row were aborted: {cause}")
        self._log.warning("batch_aborted", error=cause)
        self._retry_at = now + backoff_s(self._aborts)

    def succeeded(self, *, for_good: bool = True) -> None:
        """It is not `for_good` while the gate has yet to take over its partitions, which may fail in the same way."""
        self.paused, self._failures = False, 0
        if self.outage and for_good and self._aborts < _ABORTS_BEFORE_OUTAGE:
            self._log.info("wait_over", service=self.outage.service)
            self.outage = None

    def forget(self) -> None:
        """The wait has ended in something worse."""
        self.outage = None

    def forget_aborts(self) -> None:
        """After a commit, or when there is nothing left to commit."""
        self._aborts = 0


_LONGEST_STEP_S = 6.0
"""A longer gap between two looks is a process that was frozen, and says nothing about Kafka."""


@dataclass(frozen=True)
class Standstill:
    what: str
    place: int = 0
    """Anything that changes when things move."""
    usual_s: float = 0.0
    """How long it can last with nothing wrong."""


class ProgressWatch:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._lasted_s: dict[Standstill, float] = {}
        self._looked_at: float | None = None

    def look(self, standstills: Iterable[Standstill], now: float) -> None:
        """Raises Stalled for one that has been there at every look for too long."""
        step_s = 0.0 if self._looked_at is None else min(now - self._looked_at, _LONGEST_STEP_S)
        self._looked_at = now
        self._lasted_s = {each: self._lasted_s.get(each, -step_s) + step_s for each in standstills}
        for each, lasted_s in self._lasted_s.items():
            if lasted_s > max(self._timeout_s, each.usual_s):
                raise Stalled(f"{each.what} for {lasted_s:.0f} s, although Kafka answers")
