"""What every learned check is: one number per window, and a limit that follows from its worst in history."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from gatekeeper.contract.profile import Baseline
from gatekeeper.findings.finding import Finding
from gatekeeper.judge.windows.measure import FieldSample, WindowSample
from gatekeeper.judge.windows.survey import FieldWindows, Floor, Suspects, WindowSurvey

NO_BASELINE = Baseline()
UNREACHABLE = math.inf
"""The limit of a check that can never fail, since history already had what it looks for."""
MUTED = 1e99
"""A worst reading that puts any check's limit out of reach. Unlike infinity, JSON can hold it."""
SLACK = 0.04
"""A level may be this much higher or lower at any time: recalibrating a sensor or a price list is no fault."""


def margin_for(windows: int) -> float:
    """How much wider limits are after so few windows of history."""
    return 1 + 10 / windows


def around(value: float) -> tuple[float, float]:
    """The values that pass for this one."""
    return value - SLACK * abs(value), value + SLACK * abs(value)


class Check(ABC):
    depends_on_mix: ClassVar[bool] = False
    """Its reading depends on which senders share the window, so it says nothing about one of them alone."""
    compares_windows: ClassVar[bool] = False
    """It compares the window with the ones before, and so follows an accepted change by itself."""
    adapts: ClassVar[bool] = True
    """Whether its limit gives way to high readings in windows that pass."""
    only_warns: ClassVar[bool] = False
    """What it finds is as often a real change as a fault."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Its key in the profile."""

    @property
    def label(self) -> str:
        """What it looks for, in a word or two, for the report of `learn`."""
        return self.name

    @property
    def partner(self) -> str | None:
        """The other field of a pair, which may be the one at fault."""
        return None

    @property
    def holds_for_any_sender(self) -> bool:
        """Whether it only asks that values be possible ones."""
        return not (self.depends_on_mix or self.compares_windows or self.partner)

    @abstractmethod
    def read(self, sample: FieldSample, baseline: Baseline, window: WindowSample) -> float | None:
        """Measure the window: the higher, the more unusual. None where it has too few values to tell."""

    def suspects(self, windows: FieldWindows, survey: WindowSurvey, floor: Floor) -> Suspects:
        """The windows that may read above the floor, whatever their baselines. No other is read."""
        return survey.all

    @abstractmethod
    def limit(self, worst: float, margin: float) -> float:
        """The highest reading that passes, given the worst in history and `margin_for` its length."""

    @abstractmethod
    def finding(self, reading: float, limit: float, sample: FieldSample, baseline: Baseline) -> Finding:
        """What was found and what was expected, given a reading over the limit."""

    def granted(self, reading: float) -> float:
        """The worst reading to go by once an operator has accepted this one."""
        return 0 if self.compares_windows else reading
