"""One partition's drift baselines while a batch is judged, and the window rule that each field's checks make up."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from gatekeeper.contract.profile import Baseline, Levels, Trailing
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.digests import drift_rule_digest
from gatekeeper.judge.drift.checks.sequence import usual_levels
from gatekeeper.judge.drift.learned import MOST_LEFT_OUT, changed
from gatekeeper.judge.drift.rules import DriftChecks, WindowDrift
from gatekeeper.judge.state import DriftMemory, Scope
from gatekeeper.judge.tracing.traces import GROSS_FACTOR
from gatekeeper.judge.windows.measure import WindowSample
from gatekeeper.judge.windows.rules import Assessment, WindowRule

_MOST_SETTLING = 2


class PartitionDrift:
    """One partition's baselines while a batch is judged."""

    def __init__(self, drift: DriftChecks, kept: DriftMemory | None) -> None:
        self._drift = drift
        self.kept = kept
        """As it was given until a window is full, so that an early verdict changes nothing that is stored."""
        self._memory = drift.recall(kept)
        self._windows: dict[WindowSample, WindowDrift] = {}
        """The window that is being judged, whole and without the records of traces."""

    def rule(self, name: str) -> "DriftRule":
        checks = self._drift.checks[name]
        return DriftRule(checks.field, checks.rule_digest, self)

    def of(self, window: WindowSample) -> WindowDrift:
        if window not in self._windows:
            self._windows[window] = WindowDrift(self._drift, self._memory, window)
        return self._windows[window]

    def gauges(self, window: WindowSample) -> Callable[[], Mapping[tuple[str, str], float]]:
        """Left for the caller to work out, since the figures of most windows are never used."""
        drift, memory, known = self._drift, self._memory, self._windows.get(window)
        return known.gauges if known else lambda: WindowDrift(drift, memory, window).gauges()

    def move_on(self, window: WindowSample, rest: WindowSample, held: Collection[str | None]) -> None:
        """After a full window. The `rest` is without the records of traces, and enters the baselines if it is most."""
        memory = self.of(rest).next_baselines(held)
        if traced := [
            name for name, share in rest.left_out.items() if share > MOST_LEFT_OUT and name in memory.learned
        ]:
            frozen = {name: self.of(window).held_baseline(name) for name in traced}
            memory = replace(memory, learned=memory.learned | frozen)
        self._keep(memory)

    @property
    def resting(self) -> list[str]:
        """The fields whose changes are accepted for a time."""
        return [name for name, baseline in self._memory.learned.items() if baseline.settling > _MOST_SETTLING]

    def levels_around(self, name: str) -> tuple[Levels | None, Levels | None]:
        """Those of a measure before it was held, and while it was."""
        baseline = self._memory.learned.get(name) or Baseline()
        return usual_levels(baseline), baseline.held_levels

    def is_gross(self, name: str) -> bool:
        """Whether the held windows differ from the baseline by a gross factor, or in sign."""
        before, after = self.levels_around(name)
        return bool(before and after and before[1] and not 1 / GROSS_FACTOR < after[1] / before[1] < GROSS_FACTOR)

    def settle(self, name: str) -> None:
        self._keep(settling(self._memory, name))

    def warm_up(self, name: str) -> None:
        """Forget the recent levels, which are of another mix of records than is to come."""
        if baseline := self._memory.learned.get(name):
            learned = self._memory.learned | {name: changed(baseline, recent=(), edge=None)}
            self._keep(replace(self._memory, learned=learned))

    def _keep(self, memory: DriftMemory) -> None:
        self.kept = self._memory = memory
        self._windows = {}


@dataclass(frozen=True)
class DriftRule(WindowRule):
    """All of one field's drift checks are one rule, so that one change is one incident."""

    checks_digest: str
    partition: PartitionDrift
    reason = Reason.DRIFT

    @property
    def action(self) -> Action:
        return self.field.drift.on_fail

    @property
    def rule_digest(self) -> str:
        return drift_rule_digest(self.checks_digest, self.action)

    def assess(self, window: WindowSample, held: Scope | None) -> Assessment:
        return self.partition.of(window).assess(self.field.name, held)


def settling(memory: DriftMemory, field: str) -> DriftMemory:
    """Take the field's next window as normal, or two if the change is so new that the next may have it in part."""
    if learned := memory.learned.get(field):
        learned = replace(learned, settling=1 if learned.held > 1 else _MOST_SETTLING)
        return replace(memory, learned=memory.learned | {field: learned})
    if fixed := memory.fixed.get(field):
        return replace(memory, fixed=memory.fixed | {field: Trailing(settling=1 if fixed.held > 1 else _MOST_SETTLING)})
    return memory
