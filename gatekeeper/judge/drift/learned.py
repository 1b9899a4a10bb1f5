"""One field's learned checks: their readings against their limits, and how its baseline moves on with each full window.

Learning replays history through the same steps.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from gatekeeper.contract.profile import Baseline, FieldProfile, Limit, Profile, Scale
from gatekeeper.findings.finding import Finding
from gatekeeper.judge.digests import learned_checks_digest
from gatekeeper.judge.drift.checks.catalogue import Known, checks_of
from gatekeeper.judge.drift.checks.check import BLIND, MUTED, Check, margin_for
from gatekeeper.judge.drift.checks.sequence import (
    RECENT_WINDOWS,
    Jump,
    NullRun,
    Spread,
    StepCheck,
    distance,
    near_profile,
    off_profile,
    slow_drift,
    trailing_nulls,
    trailing_run,
    usual_levels,
)
from gatekeeper.judge.drift.checks.shares import Far, NewCodes, Nulls, Tiny, steady_lag_ms
from gatekeeper.judge.windows.measure import FieldSample, WindowSample, quantile

_Kind = TypeVar("_Kind", bound=Check)
_MOST_NEW_CODES = 32
_LONGEST_CODE = 100
_LEAST_GAP_MS = 86_400_000
"""A shorter pause is no excuse for a step: faults come with deployments, and so do pauses."""
_LEAST_RUN = 5
FADE = 0.995
"""What is left, after each window, of how far the stream has gone beyond its profile."""


@dataclass(frozen=True)
class FailedCheck:
    """A reading above the worst that history had."""

    check: Check
    reading: float
    worst: float
    limit: float
    stops: bool

    @property
    def over(self) -> bool:
        return self.reading > self.limit

    @property
    def failed(self) -> bool:
        return self.stops and self.reading > self.limit

    @property
    def warning_level(self) -> float:
        """Past this a check warns, and under it, it lets go."""
        return (self.worst + self.limit) / 2

    @property
    def near(self) -> bool:
        return self.reading > self.warning_level


class LearnedChecks:
    def __init__(self, name: str, known: Known, profile: Profile, *, discreet: bool) -> None:
        self.discreet = discreet
        self.field, self.learned = known[name]
        self._margin = margin_for(profile.windows)
        self._window_ms = profile.window_ms
        limits = self.learned.limits
        self.guards: list[tuple[Check, Limit]] = [
            (check, limits[check.name])
            for check in checks_of(name, known, discreet=discreet)
            if check.name in limits and self._is_needed(check, limits[check.name])
            # A field whose drift is not judged this way may change freely, and its partner must not pay for that.
            if check.partner is None or known[check.partner][0].drift.mode == "learned"
        ]
        self.rule_digest = learned_checks_digest(self.field, self.learned, profile)
        self._step, self._jump = self.check(StepCheck), self.check(Jump)

    def _is_needed(self, check: Check, limit: Limit) -> bool:
        """What the contract's own rules decide is left to them."""
        if isinstance(check, Nulls | NullRun) and (not self.field.nullable or self.field.max_null_share is not None):
            return False
        if isinstance(check, NewCodes) and self.field.values is not None:
            return False
        return check.limit(limit.worst, self._margin) < BLIND

    def check(self, kind: type[_Kind]) -> _Kind | None:
        return next((check for check, _ in self.guards if isinstance(check, kind)), None)

    def baseline_for(self, window: FieldSample, baseline: Baseline) -> Baseline:
        """The baseline, less whatever has gone stale."""
        baseline = self._resumed(window, baseline)
        if baseline.warming and self._ends_false_start(window, baseline):
            return baseline.but(recent=(), edge=baseline.edge if baseline.jump else None)
        if baseline.held < RECENT_WINDOWS:
            return baseline
        sample, frozen = window.of(self.field.column), usual_levels(baseline)
        if not (self._step and sample.levels and frozen):
            return baseline
        # A measure goes on moving while it is held, so after a long hold its repair need not land where it left.
        scale, held = self._step.scale, baseline.held_levels
        limit = self._step.limit(self.learned.limits[self._step.name].worst, self._margin)
        gap = distance(scale, sample.levels, frozen)
        repaired = not (baseline.shifted and held) or (
            gap < distance(scale, held, frozen) / 2 and distance(scale, sample.levels, held) > limit
        )
        if repaired and gap < limit * min(1 + baseline.held / RECENT_WINDOWS, 4):
            return baseline.but(recent=(), reach=reach(baseline, sample, scale))
        return baseline

    def _resumed(self, window: FieldSample, baseline: Baseline) -> Baseline:
        baseline = after_gap(baseline, window.at_ms, self._window_ms)
        return baseline.but(warming=True) if self._step and not baseline.recent else baseline

    def _ends_false_start(self, window: FieldSample, baseline: Baseline) -> bool:
        """Whether the window breaks with a warm-up that is as likely to be the odd one. Nothing has vouched for it."""
        levels = window.of(self.field.column).levels
        if not (self._step and levels and outranks_warm_up(levels[1], baseline, self._step.scale)):
            return False
        near = {type(finding.check) for finding in self.findings(window, baseline) if finding.near}
        if Spread in near:
            # A spread that has collapsed by the profile's measure too is a fault, wherever its median lies.
            by_profile = self.findings(window, baseline.but(recent=(self._step.scale.levels,)))
            return not any(isinstance(finding.check, Spread) and finding.over for finding in by_profile)
        return bool(near & {StepCheck, Jump})

    def findings(
        self, window: FieldSample, baseline: Baseline, *, sliced: bool = False, of_one_source: bool = False
    ) -> list[FailedCheck]:
        """`sliced` says that the window has only some of the sources whose mix the profile describes.

        The records `of_one_source` are asked only what holds for any: that their values are possible ones.
        """
        sample, found = window.of(self.field.column), []
        for check, limit in self.guards:
            if (sliced and check.by_mix) or (of_one_source and (check.by_mix or check.by_order or check.partner)):
                continue
            reading = check.read(sample, baseline, window)
            if reading and reading > limit.worst:
                worst = limit.worst * 2 if sliced and check.by_order else limit.worst
                worst = max(worst, baseline.raised.get(check.name, 0), baseline.granted.get(check.name, 0))
                if reading > worst:
                    found.append(FailedCheck(check, reading, worst, check.limit(worst, self._margin), limit.stops))
        return found

    def awaits_repair(self, window: FieldSample, baseline: Baseline) -> bool:
        """Whether the measure is still where a jump took it, even if that is within its steps."""
        if not (baseline.jump and self._jump):
            return False
        return not self._jump.undone(window.of(self.field.column), baseline, window)

    def finding(self, findings: Iterable[FailedCheck], window: FieldSample, baseline: Baseline) -> Finding:
        """That of the most telling check: a pair may be the other field's fault, and a step says more than a jump."""
        best = min(findings, key=lambda one: (bool(one.check.partner), isinstance(one.check, Jump)))
        passed = best.limit if best.over else best.warning_level
        return best.check.finding(best.reading, passed, window.of(self.field.column), baseline)

    def slow_drift(self, baseline: Baseline) -> Finding | None:
        return slow_drift(self.field.name, self._step.scale, baseline) if self._step else None

    def accepting(self, window: FieldSample, baseline: Baseline, findings: Collection[FailedCheck]) -> Baseline:
        """The baseline after a full window that passed."""
        sample = window.of(self.field.column)
        changes = passed_by(baseline, sample, window, smooth=bool(self._jump))
        changes |= taken_in(baseline, sample, window, self.learned)
        if findings or baseline.raised:
            changes["raised"] = self._raised(baseline, findings)
        moved = baseline.but(**changes)
        if moved.warming and self._step:
            moved = moved.but(warming=is_unproven(moved, self._step.scale))
        return self._settled(moved, sample, window) if baseline.settling else moved

    def holding(self, window: FieldSample, baseline: Baseline, findings: Collection[FailedCheck]) -> Baseline:
        """The baseline after a full window that was held. What it takes as normal stays as it was."""
        sample, baseline = window.of(self.field.column), self._resumed(window, baseline)
        near = {type(finding.check) for finding in findings if finding.near}
        shifted = baseline.shifted or (
            baseline.held < 2 and bool(near & {StepCheck, Jump, Spread, Far, Tiny}) and len(sample.counts) > 1
        )
        jump = baseline.jump if self.awaits_repair(window, baseline) else 0
        # A step that fails holds the field by itself, and knows better when to let go.
        if (
            self._jump
            and not baseline.held
            and Jump in near
            and not any(isinstance(f.check, StepCheck) and f.failed for f in findings)
            # A jump that ends a false start is itself the repair.
            and not (baseline.warming and self._jump.comes_back(sample, baseline))
        ):
            jump = round(self._jump.lasting(sample, baseline), 4)
        return baseline.but(
            **passed_by(baseline, sample, window, smooth=bool(self._jump)),
            held=baseline.held + 1,
            held_levels=sample.levels if self._step else None,
            shifted=shifted,
            jump=jump,
        )

    def _raised(self, baseline: Baseline, findings: Iterable[FailedCheck]) -> dict[str, float]:
        """A season that history did not have comes on gradually, so limits give way to it, by half of each excess."""
        limits = self.learned.limits
        faded = {name: worst * FADE for name, worst in baseline.raised.items() if name in limits}
        faded |= {
            one.check.name: (one.worst + one.reading) / 2 for one in findings if one.check.adapts and not one.over
        }
        return {name: float(f"{worst:.4g}") for name, worst in faded.items() if worst > limits[name].worst + 0.005}

    def _settled(self, baseline: Baseline, sample: WindowSample, window: FieldSample) -> Baseline:
        """Make the window's behaviour normal for good."""
        if self._step and sample.levels:
            low, high = self._step.scale.medians
            median = sample.levels[1]
            room = (high - low) * (abs(median / self._step.scale.levels[1]) if self._step.scale.by_ratio else 1)
            medians = None if low <= median <= high else (median - room, median + room)
            baseline = baseline.but(recent=(sample.levels,), medians=medians, warming=False)
        if new_codes := self.check(NewCodes):
            new = [code for code in new_codes.unknown(sample, baseline) if len(str(code)) <= _LONGEST_CODE]
            baseline = baseline.but(codes=(*new, *baseline.codes)[:_MOST_NEW_CODES])
        near = [finding for finding in self.findings(window, baseline) if finding.near]
        granted = {one.check.name: worst for one in near if (worst := one.check.granted(one.reading))}
        # How the field now relates to others is unknown until it is learned again.
        granted |= {check.name: MUTED for check, _ in self.guards if check.partner}
        return baseline.but(granted=baseline.granted | granted, settling=baseline.settling - 1)


def after_gap(baseline: Baseline, at_ms: int | None, window_ms: int) -> Baseline:
    """Without its recent levels, if the window does not follow on from them in time."""
    if baseline.at_ms is None or baseline.held:
        return baseline
    usual_ms = max(baseline.elapsed_ms, window_ms)
    if at_ms is not None and -max(usual_ms, 1) < at_ms - baseline.at_ms <= max(4 * usual_ms, _LEAST_GAP_MS):
        return baseline
    return baseline.but(recent=(), edge=None)


def is_unproven(baseline: Baseline, scale: Scale) -> bool:
    """Whether a warm-up goes on. Windows that agree with each other, but not with the profile, may share a fault."""
    usual = usual_levels(baseline)
    return usual is None or len(baseline.recent) < RECENT_WINDOWS or off_profile(scale, baseline, usual[1]) > 0


def outranks_warm_up(median: float, baseline: Baseline, scale: Scale) -> bool:
    """Whether the profile speaks for a window with this median at least as much as for the warm-up."""
    usual = usual_levels(baseline)
    if usual is None or off_profile(scale, baseline, median) > off_profile(scale, baseline, usual[1]) / 2:
        return False
    # A measure may have outgrown its profile, and then a fault that divides it also brings it closer.
    return len(baseline.recent) < RECENT_WINDOWS or near_profile(scale, baseline, median)


def passed_by(baseline: Baseline, sample: WindowSample, window: FieldSample, *, smooth: bool) -> dict[str, Any]:
    """What any window changes, failed or not: where the stream stands, but nothing that says what is normal."""
    at_ms = window.at_ms
    run = trailing_run(sample.repeats, baseline.run) if sample.count else baseline.run
    return {
        "run": run if run >= _LEAST_RUN else 0,
        "null_run": trailing_nulls(sample, baseline.null_run),
        "edge": sample.blocks.item(-1) if smooth and len(sample.blocks) else None,
        "at_ms": at_ms,
        "elapsed_ms": 0 if at_ms is None or baseline.at_ms is None else max(0, at_ms - baseline.at_ms),
    }


def taken_in(baseline: Baseline, sample: WindowSample, window: FieldSample, learned: FieldProfile) -> dict[str, Any]:
    """What an accepted window changes besides."""
    changes: dict[str, Any] = {"held": 0, "held_levels": None, "shifted": False, "jump": 0}
    if sample.column.sensitive:
        return changes
    if learned.scale and sample.levels:
        kept = () if baseline.held >= RECENT_WINDOWS else baseline.recent[1 - RECENT_WINDOWS :]
        changes |= {"recent": (*kept, sample.levels), "reach": reach(baseline, sample, learned.scale)}
    elif learned.kind == "instant" and not sample.column.repeated and window.sent_ms.max() >= 0:
        changes["lag_ms"] = steady_lag_ms(sample, window)
    return changes


def reach(baseline: Baseline, sample: WindowSample, scale: Scale) -> tuple[float, float] | None:
    """Stretched by the bulk of a window and not by its outliers, or a trickle of bad values would open the fence."""
    low, high = quantile(sample.nonzero, 0.05), quantile(sample.nonzero, 0.95)
    if baseline.reach:
        low = min(low, scale.low + (baseline.reach[0] - scale.low) * FADE)
        high = max(high, scale.high + (baseline.reach[1] - scale.high) * FADE)
    if low > scale.low - scale.span / 100 and high < scale.high + scale.span / 100:
        return None
    return float(f"{min(low, scale.low):.8g}"), float(f"{max(high, scale.high):.8g}")
