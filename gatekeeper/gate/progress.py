"""Telling when a gate gets nowhere although Kafka answers and no call blocks, as when a client keeps a dead link."""

from collections.abc import Iterable
from dataclasses import dataclass

from gatekeeper.errors import Stalled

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
