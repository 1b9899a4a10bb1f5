"""One field's learned checks: their readings against their limits, and how its baseline moves on with each full window.

Learning replays history through the same steps.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from gatekeeper.contract.profile import Baseline, FieldProfile, Levels, Limit, Profile, Scale
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.digests import learned_checks_digest
from gatekeeper.judge.drift.checks.catalogue import ProfiledFields, checks_of
from gatekeeper.judge.drift.checks.check import MUTED, NO_BASELINE, UNREACHABLE, Check, margin_for
from gatekeeper.judge.drift.checks.grids import CoarserGrid
from gatekeeper.judge.drift.checks.sequence import (
    RECENT_WINDOWS,
    Jump,
    LostSpread,
    NullRun,
    Step,
    distance,
    near_profile,
    off_profile,
    usual_levels,
)
from gatekeeper.judge.drift.checks.shares import FarValues, NewCodes, Nulls, TinyValues, steady_lag_ms
from gatekeeper.judge.windows.measure import FieldSample, WindowSample, quantile
from gatekeeper.judge.windows.survey import Floor, Suspects, WindowSurvey

_Kind = TypeVar("_Kind", bound=Check)
_MOST_NEW_CODES = 32
_LONGEST_CODE = 100
_LEAST_PAUSE_MS = 86_400_000
"""After a longer pause a field may resume at any level. Not after a shorter: deployments bring pauses and faults."""
_LEAST_RUN = 5
_FEW_LEFT_OUT, MOST_LEFT_OUT = 0.1, 0.5
LEVEL_CHECKS: frozenset[type[Check]] = frozenset((Step, Jump, LostSpread, FarValues, TinyValues))
"""The only ones whose readings `after_hold` needs."""
_LEAST_RAISE = 0.005
_FADE = 0.995
"""What is left, after each window, of how far the stream has gone beyond its profile."""


@dataclass(frozen=True)
class HighReading:
    """A reading above the worst that history had."""

    check: Check
    value: float
    worst: float
    limit: float
    stops: bool

    @property
    def over(self) -> bool:
        return self.value > self.limit

    @property
    def failed(self) -> bool:
        return self.stops and self.over

    @property
    def warning_level(self) -> float:
        """Above this a check warns, or keeps an incident open. Halfway to the limit."""
        return (self.worst + self.limit) / 2

    @property
    def near(self) -> bool:
        """Near the limit, or over it."""
        return self.value > self.warning_level


class LearnedChecks:
    """Prepared once. The baseline is an argument, and each step gives a new one."""

    def __init__(self, name: str, known: ProfiledFields, profile: Profile, *, hide_values: bool) -> None:
        self.hide_values = hide_values
        self.field, self.learned = known[name]
        self._margin = margin_for(profile.windows)
        self._window_ms = profile.window_ms
        limits = self.learned.limits
        self.checks: list[tuple[Check, Limit]] = [
            (check, limits[check.name])
            for check in checks_of(name, known, hide_values=hide_values)
            if check.name in limits and self._is_needed(check, limits[check.name])
            # A field whose drift is not judged this way may change freely, and its partner must not pay for that.
            if check.partner is None or known[check.partner][0].drift.mode == "learned"
        ]
        self.rule_digest = learned_checks_digest(self.field, self.learned, profile)
        self._step, self._jump = self.check(Step), self.check(Jump)
        self.column, self.is_measure = self.field.column, self._step is not None
        self._floors = [self._floor(*pair) for pair in self.checks]
        self._names = [check.name for check, _ in self.checks]
        self._read_fields = {name, *(check.partner for check, _ in self.checks if check.partner)}

    def _floor(self, check: Check, limit: Limit) -> Floor:
        """Below the warning level a reading only moves the limit, and only a full window does that."""
        warning_level = (limit.worst + check.limit(limit.worst, self._margin)) / 2
        # Half of an excess raises the limit, and a little less than that leaves room for rounding.
        raising = limit.worst + 1.99 * _LEAST_RAISE if check.adapts else warning_level
        return Floor(min(raising, warning_level), warning_level)

    def suspects(self, survey: WindowSurvey, *, of_one_sender: bool) -> Iterator[tuple[int, Suspects]]:
        """The place of each of `checks`, and the windows in which it has to be read."""
        for place, ((check, _), floor) in enumerate(zip(self.checks, self._floors, strict=True)):
            if not of_one_sender or check.holds_for_any_sender:
                yield place, check.suspects(survey.of(self.column), survey, floor)

    def _is_needed(self, check: Check, limit: Limit) -> bool:
        """What the contract's own rules decide is left to them."""
        if isinstance(check, Nulls | NullRun) and (not self.field.nullable or self.field.max_null_share is not None):
            return False
        if isinstance(check, NewCodes) and self.field.values is not None:
            return False
        return check.limit(limit.worst, self._margin) < UNREACHABLE

    def check(self, kind: type[_Kind]) -> _Kind | None:
        return next((check for check, _ in self.checks if isinstance(check, kind)), None)

    def baseline_for(self, window: WindowSample, baseline: Baseline) -> Baseline:
        """The baseline to judge this window by: without recent levels that a pause or a long hold has made stale."""
        baseline = self._resumed(window, baseline)
        if not self._step:
            return baseline
        if baseline.warming and self._ends_false_start(window, baseline):
            return changed(baseline, recent=(), edge=baseline.edge if baseline.jump else None)
        if baseline.held < RECENT_WINDOWS:
            return baseline
        sample, frozen = window.of(self.column), usual_levels(baseline)
        if not (sample.levels and frozen):
            return baseline
        # A measure goes on moving while it is held, so after a long hold its repair need not land where it left.
        scale, held = self._step.scale, baseline.held_levels
        limit = self._step.limit(self.learned.limits[self._step.name].worst, self._margin)
        gap = distance(scale, sample.levels, frozen)
        repaired = not (baseline.shifted and held) or (
            gap < distance(scale, held, frozen) / 2 and distance(scale, sample.levels, held) > limit
        )
        if repaired and gap < limit * min(1 + baseline.held / RECENT_WINDOWS, 4):
            return changed(baseline, recent=(), reach=_reach(baseline, sample, scale))
        return baseline

    def of_slice(self, window: WindowSample) -> Baseline:
        """The first baseline of a partition that has only some keys. Those may be rounded more than the others."""
        grid, sample = self.check(CoarserGrid), window.of(self.column)
        is_coarser = grid and (grid.read(sample, NO_BASELINE, window) or 0) > self.learned.limits[grid.name].worst + 8
        return Baseline(granted={CoarserGrid.name: MUTED} if is_coarser else {})

    def _resumed(self, window: WindowSample, baseline: Baseline) -> Baseline:
        baseline = after_pause(baseline, window.at_ms, self._window_ms)
        return changed(baseline, warming=True) if self._step and not baseline.recent else baseline

    def _ends_false_start(self, window: WindowSample, baseline: Baseline) -> bool:
        """Whether the window differs from the first few, and the profile suggests that those were the faulty ones."""
        levels = window.of(self.column).levels
        if not (self._step and levels and _outranks_warm_up(levels[1], baseline, self._step.scale)):
            return False
        near = {type(reading.check) for reading in self.high_readings(window, baseline) if reading.near}
        if LostSpread in near:
            # A spread that has collapsed by the profile's measure too is a fault, wherever its median lies.
            by_profile = self.high_readings(window, changed(baseline, recent=(self._step.scale.levels,)))
            return not any(isinstance(reading.check, LostSpread) and reading.over for reading in by_profile)
        return bool(near & {Step, Jump})

    def high_readings(
        self,
        window: WindowSample,
        baseline: Baseline,
        *,
        sliced: bool = False,
        of_one_sender: bool = False,
        only: Collection[str] | None = None,
        kinds: Collection[type[Check]] | None = None,
    ) -> list[HighReading]:
        """The checks that read higher than history's worst, but for some that a survey found to be of no effect.

        `sliced` is as in `DriftMemory`.
        The records `of_one_sender` get only the checks that hold whoever sends: that values are possible ones.
        What is left of a window without a trace's records is judged as a slice or as one sender, but for `only` some
        checks that are asked for by name. `kinds` merely spares the reading of any others.
        """
        checks = self.checks
        if window.leads and window.leads.checks is not None and self._read_fields.isdisjoint(window.left_out):
            places = window.leads.checks.get(self.column.name, ())
            if baseline.reach or baseline.raised or baseline.granted:
                places = self._with_moved(places, baseline)
            if not places:
                return []
            checks = [checks[place] for place in places]
        sample, found = window.of(self.column), []
        if only is not None:
            checks = [pair for pair in checks if pair[0].name in only]
        elif window.left_out and (left_out := window.left_out.get(self.field.name, 0)) > _FEW_LEFT_OUT:
            checks = [pair for pair in checks if pair[0] is not self._jump]
            sliced, of_one_sender = True, of_one_sender or left_out > MOST_LEFT_OUT
        for check, limit in checks if kinds is None else (pair for pair in checks if type(pair[0]) in kinds):
            if (sliced and check.depends_on_mix) or (of_one_sender and not check.holds_for_any_sender):
                continue
            reading = check.read(sample, baseline, window)
            if reading and reading > limit.worst:
                worst = limit.worst * 2 if sliced and check.compares_windows else limit.worst
                worst = max(worst, baseline.raised.get(check.name, 0), baseline.granted.get(check.name, 0))
                if reading > worst:
                    found.append(HighReading(check, reading, worst, check.limit(worst, self._margin), limit.stops))
        return found

    def _with_moved(self, places: Collection[int], baseline: Baseline) -> list[int]:
        """With those of the checks whose bounds the baseline has moved, since a survey goes by the profile's."""
        moved = {*baseline.raised, *baseline.granted, FarValues.name if baseline.reach else None}
        return [place for place, name in enumerate(self._names) if name in moved or place in places]

    def distance(self, one: Levels, other: Levels) -> float:
        return distance(self._step.scale, one, other) if self._step else 0

    def awaits_repair(self, window: WindowSample, baseline: Baseline) -> bool:
        """Whether the measure is still where a jump took it, even if that is within its steps."""
        if not (baseline.jump and self._jump):
            return False
        return not self._jump.undone(window.of(self.column), baseline, window)

    def finding(self, readings: Iterable[HighReading], window: WindowSample, baseline: Baseline) -> Finding:
        """That of the most telling check: a pair may be the other field's fault, and a step says more than a jump."""
        best = min(readings, key=lambda one: (bool(one.check.partner), isinstance(one.check, Jump)))
        passed = best.limit if best.over else best.warning_level
        return best.check.finding(best.value, passed, window.of(self.column), baseline)

    def slow_drift(self, baseline: Baseline) -> Finding | None:
        """What to warn of, if the baseline has followed the measure to where history never was."""
        if not self._step or len(baseline.recent) < RECENT_WINDOWS:
            return None
        usual = usual_levels(baseline)
        if usual is None or near_profile(self._step.scale, baseline, usual[1]):
            return None
        low, high = baseline.medians or self._step.scale.medians
        return WindowKind.SLOW_DRIFT.finding(self.field.name, median=usual[1], low=low, high=high)

    def after_pass(self, window: WindowSample, baseline: Baseline, readings: Collection[HighReading]) -> Baseline:
        """The baseline after a full window that passed."""
        sample = window.of(self.column)
        changes = changes_by_any_window(baseline, sample, window, smooth=self._jump is not None)
        changes |= changes_by_passed_window(baseline, sample, window, self.learned)
        if readings or baseline.raised:
            changes["raised"] = self._raised(baseline, readings)
        moved = _with(baseline, changes)
        if moved.warming and self._step and (usual := usual_levels(moved)) and len(moved.recent) >= RECENT_WINDOWS:
            # Windows that agree with each other, but not with the profile, may share a fault, so the warm-up goes on.
            moved = changed(moved, warming=off_profile(self._step.scale, moved, usual[1]) > 0)
        return self._settled(moved, sample, window) if baseline.settling else moved

    def after_hold(self, window: WindowSample, baseline: Baseline, readings: Collection[HighReading]) -> Baseline:
        """The baseline after a full window that was held. What it takes as normal stays as it was."""
        sample, baseline = window.of(self.column), self._resumed(window, baseline)
        near = {type(reading.check) for reading in readings if reading.near}
        shifted = baseline.shifted or (baseline.held < 2 and bool(near & LEVEL_CHECKS) and len(sample.counts) > 1)
        jump = baseline.jump if self.awaits_repair(window, baseline) else 0
        # A jump keeps the incident open until it is undone, unless a failed step already does so.
        if (
            self._jump
            and not baseline.held
            and Jump in near
            and not any(isinstance(one.check, Step) and one.failed for one in readings)
            # A jump that ends a false start is itself the repair.
            and not (baseline.warming and self._jump.comes_back(sample, baseline))
        ):
            jump = round(self._jump.lasting(sample, baseline), 4)
        return changed(
            baseline,
            **changes_by_any_window(baseline, sample, window, smooth=bool(self._jump)),
            held=baseline.held + 1,
            held_levels=sample.levels if self._step else None,
            shifted=shifted,
            jump=jump,
        )

    def _raised(self, baseline: Baseline, readings: Iterable[HighReading]) -> dict[str, float]:
        """A season that history did not have comes on gradually, so limits give way to it, by half of each excess."""
        limits = self.learned.limits
        faded = {name: worst * _FADE for name, worst in baseline.raised.items() if name in limits}
        faded |= {one.check.name: (one.worst + one.value) / 2 for one in readings if one.check.adapts and not one.over}
        return {
            name: float(f"{worst:.4g}") for name, worst in faded.items() if worst > limits[name].worst + _LEAST_RAISE
        }

    def _settled(self, baseline: Baseline, sample: FieldSample, window: WindowSample) -> Baseline:
        """Take what the window does as normal from now on, since an operator accepted the change."""
        if self._step and sample.levels:
            low, high = self._step.scale.medians
            median = sample.levels[1]
            room = (high - low) * (abs(median / self._step.scale.levels[1]) if self._step.scale.by_ratio else 1)
            medians = None if low <= median <= high else (median - room, median + room)
            baseline = changed(baseline, recent=(sample.levels,), medians=medians, warming=False)
        if new_codes := self.check(NewCodes):
            new = [code for code in new_codes.unknown(sample, baseline) if len(str(code)) <= _LONGEST_CODE]
            baseline = changed(baseline, codes=(*new, *baseline.codes)[:_MOST_NEW_CODES])
        near = [reading for reading in self.high_readings(window, baseline) if reading.near]
        granted = {one.check.name: worst for one in near if (worst := one.check.granted(one.value))}
        # How the field now relates to others is unknown until it is learned again.
        granted |= {check.name: MUTED for check, _ in self.checks if check.partner}
        return changed(baseline, granted=baseline.granted | granted, settling=baseline.settling - 1)


def changed(baseline: Baseline, **changes: object) -> Baseline:
    return _with(baseline, changes)


def _with(baseline: Baseline, changes: dict[str, Any]) -> Baseline:
    """`dataclasses.replace` at a tenth of the cost, since every window moves the baseline of every field."""
    moved = object.__new__(Baseline)
    object.__setattr__(moved, "__dict__", baseline.__dict__ | changes)
    return moved


def after_pause(baseline: Baseline, at_ms: int | None, window_ms: int) -> Baseline:
    """Without its recent levels, if the window does not follow on from them in time."""
    if baseline.at_ms is None or baseline.held:
        return baseline
    if at_ms is not None and 0 <= at_ms - baseline.at_ms <= _LEAST_PAUSE_MS:
        return baseline
    usual_ms = max(baseline.elapsed_ms, window_ms)
    if at_ms is not None and -max(usual_ms, 1) < at_ms - baseline.at_ms <= max(4 * usual_ms, _LEAST_PAUSE_MS):
        return baseline
    return changed(baseline, recent=(), edge=None)


def _outranks_warm_up(median: float, baseline: Baseline, scale: Scale) -> bool:
    """Whether the profile speaks for a window with this median at least as much as for the warm-up."""
    usual = usual_levels(baseline)
    if usual is None or off_profile(scale, baseline, median) > off_profile(scale, baseline, usual[1]) / 2:
        return False
    # A measure may have outgrown its profile, and then a fault that divides it also brings it closer.
    return len(baseline.recent) < RECENT_WINDOWS or near_profile(scale, baseline, median)


def changes_by_any_window(
    baseline: Baseline, sample: FieldSample, window: WindowSample, *, smooth: bool
) -> dict[str, Any]:
    """What a window changes in the baseline even if it failed: where the stream stands, but not what is normal."""
    at_ms, run = window.at_ms, sample.trailing_run(baseline.run)
    return {
        "run": run if run >= _LEAST_RUN else 0,
        "null_run": sample.trailing_nulls(baseline.null_run),
        "edge": sample.blocks.item(-1) if smooth and len(sample.blocks) else None,
        "at_ms": at_ms,
        "elapsed_ms": 0 if at_ms is None or baseline.at_ms is None else max(0, at_ms - baseline.at_ms),
    }


def changes_by_passed_window(
    baseline: Baseline, sample: FieldSample, window: WindowSample, learned: FieldProfile
) -> dict[str, Any]:
    """What a window that passed changes besides."""
    changes: dict[str, Any] = {"held": 0, "held_levels": None, "shifted": False, "jump": 0}
    if sample.column.sensitive:
        return changes
    if learned.scale and sample.levels:
        kept = () if baseline.held >= RECENT_WINDOWS else baseline.recent[1 - RECENT_WINDOWS :]
        changes |= {"recent": (*kept, sample.levels), "reach": _reach(baseline, sample, learned.scale)}
    elif learned.kind == "instant" and not sample.column.repeated and window.has_timestamps:
        changes["lag_ms"] = steady_lag_ms(sample, window)
    return changes


def _reach(baseline: Baseline, sample: FieldSample, scale: Scale) -> tuple[float, float] | None:
    """How far passed windows have gone beyond the profile. Outliers do not count, or bad values would widen it."""
    nonzero = sample.nonzero
    low, high = quantile(nonzero, 0.05), quantile(nonzero, 0.95)
    if baseline.reach:
        low = min(low, scale.low + (baseline.reach[0] - scale.low) * _FADE)
        high = max(high, scale.high + (baseline.reach[1] - scale.high) * _FADE)
    if low > scale.low - scale.span / 100 and high < scale.high + scale.span / 100:
        return None
    return float(f"{min(low, scale.low):.8g}"), float(f"{max(high, scale.high):.8g}")
