"""The figures that are exported for each field, whichever checks decide."""

import math
from collections.abc import Iterator

from gatekeeper.contract.profile import Baseline, Trailing, Training
from gatekeeper.judge.drift.samples import WindowSample
from gatekeeper.judge.drift.steps import usual_levels
from gatekeeper.judge.drift.summaries import at_share
from gatekeeper.judge.drift.training import mean_ratio, psi, relative_shift

Gauges = Iterator[tuple[tuple[str, str], float]]


def learned_gauges(sample: WindowSample, training: Training, baseline: Baseline) -> Gauges:
    usual = usual_levels(baseline)
    return _gauges(sample, training, relative_shift(sample.levels[1], usual[1]) if usual and sample.levels else None)


def fixed_gauges(sample: WindowSample, training: Training | None, trailing: Trailing) -> Gauges:
    usual = trailing.quantiles
    shift = relative_shift(at_share(sample.ordered, 0.5), usual[1]) if usual and sample.count else None
    return _gauges(sample, training, shift)


def _gauges(sample: WindowSample, training: Training | None, median_shift: float | None) -> Gauges:
    found = {"null_share": sample.nulls / sample.total if sample.total else None}
    if not sample.column.sensitive:
        found["median_shift"] = median_shift
        found |= {"psi": psi(sample, training), "mean_ratio": mean_ratio(sample, training)} if training else {}
    for measure, value in found.items():
        if value is not None and math.isfinite(value):
            yield (measure, sample.column.name), value
