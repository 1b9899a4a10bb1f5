"""Trials and clean runs as the figures of the table."""

import math
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, field
from typing import cast

from benchmarks.detection.faults import GROSS, HARMLESS, MODERATE
from benchmarks.detection.trials import CleanRun, Trial


@dataclass
class Scores:
    """Of one kind of check, served one way, on some streams."""

    clean: dict[str, CleanRun] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    late_onsets: list[Trial] = field(default_factory=list)

    def quarantined(self) -> str:
        runs = self.clean.values()
        return _share(sum(run.quarantined for run in runs), sum(run.records for run in runs), digits=2)

    def worst(self) -> str:
        name, run = max(self.clean.items(), key=lambda one: one[1].quarantined / one[1].records)
        return _share(run.quarantined, run.records, digits=2) + f" ({name})" * bool(run.quarantined)

    def caught(self, group: str) -> str:
        return _rate(trial.caught for trial in self._of(group))

    def leaked(self, group: str = GROSS) -> str:
        return _share(sum(trial.leaked for trial in self._of(group)), sum(trial.faulty for trial in self._of(group)))

    def harmless_stopped(self) -> str:
        return _rate(trial.ever_caught for trial in self._of(HARMLESS))

    def named(self) -> str:
        return _rate(_is_named(trial) for trial in self.trials if trial.fault.conversion and trial.ever_caught)

    def recovered(self) -> str:
        return _rate(trial.recovered for trial in self._of(GROSS, MODERATE) if trial.recovered is not None)

    def caught_late(self) -> str:
        return _rate(trial.caught for trial in self.late_onsets)

    def _of(self, *groups: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.fault.group in groups]


Figure = Callable[[Scores], str]


def _is_named(trial: Trial) -> bool:
    """Within a thousandth, since ×1.609344 is the right guess for ×1.609."""
    guess, right = trial.guess, trial.fault.conversion
    if not (guess and right and guess.is_change_of_unit):
        return False
    named = astuple(guess.conversion) if guess.conversion else cast(tuple[float, float], guess.figures["rescaling"])
    return all(math.isclose(a, b, rel_tol=1e-3) for a, b in zip(named, astuple(right), strict=True))


def _rate(outcomes: Iterable[bool]) -> str:
    listed = list(outcomes)
    return f"{_share(sum(listed), len(listed))} of {len(listed):,}" if listed else ""


def _share(part: float, whole: int, digits: int = 1) -> str:
    return f"{part / whole:.{digits}%}" if whole else ""
