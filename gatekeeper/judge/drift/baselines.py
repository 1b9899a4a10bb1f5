"""How a field's baseline moves on with each full window. Learning replays history through the same steps."""

from typing import Any

from gatekeeper.contract.profile import Baseline, FieldProfile, Scale
from gatekeeper.judge.drift.clocks import steady_lag_ms
from gatekeeper.judge.drift.runs import trailing_nulls, trailing_run
from gatekeeper.judge.drift.samples import FieldSample, WindowSample, quantile
from gatekeeper.judge.drift.steps import RECENT_WINDOWS, near_profile, off_profile, usual_levels

_LEAST_GAP_MS = 86_400_000
"""A shorter pause is no excuse for a step: faults come with deployments, and so do pauses."""
_LEAST_RUN = 5
FADE = 0.995
"""What is left, after each window, of how far the stream has gone beyond its profile."""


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
