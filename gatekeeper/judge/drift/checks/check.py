"""What every learned check is: one number per window, and a limit that follows from its worst in history."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from gatekeeper.contract.profile import Baseline
from gatekeeper.findings.finding import Finding
from gatekeeper.judge.windows.measure import FieldSample, WindowSample

BLIND = math.inf
"""The limit of a check that history has already seen at its worst."""
MUTED = 1e99
"""A worst that makes any check blind, and that JSON can hold."""
SLACK = 0.04
"""A level may be this much higher or lower at any time: recalibrating a sensor or a price list is no fault."""


def margin_for(windows: int) -> float:
    """How much wider limits are after so few windows of history."""
    return 1 + 10 / windows


def around(value: float) -> tuple[float, float]:
    """The values that pass for this one."""
    return value - SLACK * abs(value), value + SLACK * abs(value)


class Check(ABC):
    guards: ClassVar[str]
    """What it looks at, in a word or two."""
    by_mix: ClassVar[bool] = False
    """Its reading depends on which sources share the window, so it says nothing about one of them alone."""
    by_order: ClassVar[bool] = False
    """It compares the window with the ones before, and so follows an accepted change by itself."""
    adapts: ClassVar[bool] = True
    """Readings of accepted windows raise its worst."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Its key in the profile."""

    @property
    def label(self) -> str:
        """What it guards, for a report."""
        return self.guards

    @property
    def partner(self) -> str | None:
        """The other field of a pair, which may be the one at fault."""
        return None

    @abstractmethod
    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        """None where the window has too few values to tell."""

    @abstractmethod
    def limit(self, worst: float, margin: float) -> float: ...

    @abstractmethod
    def finding(self, reading: float, limit: float, sample: WindowSample, baseline: Baseline) -> Finding:
        """What was found and what was expected, given a reading over the limit."""

    def granted(self, reading: float) -> float:
        """The worst to go by once this reading has been declared normal."""
        return 0 if self.by_order else reading
