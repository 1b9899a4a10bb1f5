"""Replays history through one field's model, for its scatter, its steps and its worst evidence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gatekeeper.contract.value_models import BINS, BinCounts, Magnitudes, ValueModel, WorstEvidence
from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.chances import ZERO, Chances, bins_of
from gatekeeper.judge.tracing.effects import previous_rows, size_density, step_density
from gatekeeper.judge.tracing.levels import moved_on
from gatekeeper.judge.tracing.screen import FieldScreen
from gatekeeper.judge.tracing.steps import is_steady
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.tracing.watches import Watch
from gatekeeper.judge.windows.measure import Array
from gatekeeper.limits import LOOK_BACK_RECORDS

SAMPLE_VALUES = 40_000
_LEAST_WINDOW = 150
_MOST_OWN = 12
_NOTABLE = 8.0
"""Less evidence than this raises no limit, and is not stored."""


def replayed(watch: Watch, batches: Sequence[BatchCells], size: int) -> ValueModel:
    windows = [list(_windows(watch, batch, max(size, _LEAST_WINDOW))) for batch in batches]
    if watch.magnitudes:
        magnitudes = _with_scatter(watch, batches, windows)
        watch = replace(watch, model=watch.model.model_copy(update={"magnitudes": magnitudes}))
    screen = FieldScreen(watch, 1, {}, max(size, _LEAST_WINDOW))
    worst: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for batch, own in zip(batches, windows, strict=True):
        last = -LOOK_BACK_RECORDS
        for span, levels in () if batch.of(watch).is_plain else own:
            if span.start >= last + LOOK_BACK_RECORDS // 2:
                last, stop = span.start, min(batch.frame.height, span.stop + LOOK_BACK_RECORDS)
                for run in screen.runs(batch, levels, range(max(0, span.start - LOOK_BACK_RECORDS), stop), None):
                    if (peak := round(float(run.sums.max()))) > _NOTABLE:
                        by_subset = worst[run.view, run.symptom.value]
                        by_subset[run.subset or ""] = max(peak, by_subset.get(run.subset or "", 0))
    return watch.model.model_copy(update={"worst": {view: _summed_up(view, worst) for view in watch.model.worst}})


def _windows(watch: Watch, batch: BatchCells, size: int) -> Iterator[tuple[range, FieldLevels]]:
    """Each with the levels that it would be judged by. Those of the first are its own."""
    levels, cells, height = FieldLevels(""), batch.of(watch), batch.frame.height
    for _ in range(5 if watch.magnitudes else 0):
        levels = moved_on(levels, cells, range(min(height, LOOK_BACK_RECORDS)), LOOK_BACK_RECORDS, None)
    for start in range(0, height, size):
        span = range(start, min(height, start + size))
        yield span, levels
        if watch.magnitudes:
            levels = moved_on(levels, cells, range(max(0, start - LOOK_BACK_RECORDS), span.stop), len(span), None)


def _with_scatter(
    watch: Watch, batches: Sequence[BatchCells], windows: Sequence[Sequence[tuple[range, FieldLevels]]]
) -> Magnitudes:
    assert watch.magnitudes
    parts = []
    for batch, own in zip(batches, windows, strict=True):
        cells = batch.of(watch)
        read = [(*cells.read(levels, span), levels.level) for span, levels in own]
        sized = np.concatenate([found < ZERO for found, _, _ in read])
        scatter = np.concatenate([found - level for _, found, level in read if found is not None])
        before = previous_rows(sized, cells.segments.by_row if cells.segments else None)
        earlier = np.where(before >= 0, cells.numbers[before], np.nan)
        parts.append(np.array([scatter, cells.numbers, earlier])[:, sized])
    scatter, values, earlier = np.hstack(parts)
    positive, negative = (_histogram(scatter[own]) for own in (values > 0, values < 0))
    level = round(float(np.median([own[-1][1].level for own in windows])), 3)
    steady = watch.segment is not None and all(is_steady(part[0]) for part in parts)
    magnitudes = watch.magnitudes.model_copy(
        update={"positive": positive, "negative": negative, "level": level, "is_steady": steady}
    )
    paired = np.flatnonzero(~np.isnan(earlier))[-SAMPLE_VALUES:]
    return _with_steps(magnitudes, scatter[paired], values[paired], earlier[paired]) if len(paired) else magnitudes


def _histogram(scatter: Array) -> BinCounts:
    counts = np.bincount(bins_of(scatter), minlength=BINS)
    used = np.flatnonzero(counts)
    return BinCounts(first=used[0], counts=counts[used[0] : used[-1] + 1].tolist()) if len(used) else BinCounts()


def _with_steps(magnitudes: Magnitudes, scatter: Array, values: Array, earlier: Array) -> Magnitudes:
    """How many values follow the one before is found by expectation-maximisation."""
    steps = np.abs(values - earlier if magnitudes.by_difference else np.log(np.abs(values / earlier)))
    # A value that repeats itself says nothing of how far the next that differs will be.
    step = max(1e-6, float(np.median(steps[steps > 0]))) if steps.any() else 0.01
    magnitudes = magnitudes.model_copy(update={"step": float(f"{step:.3g}")})
    near, anywhere = (
        step_density(magnitudes, values, earlier),
        size_density(Chances(magnitudes).by_bin, scatter, values),
    )
    follows = 0.5
    for _ in range(30):
        follows = float(np.mean(follows * near / (follows * near + (1 - follows) * anywhere)))
    return magnitudes.model_copy(update={"follows": round(min(follows, 0.998), 3)})


def _summed_up(view: str, worst: Mapping[tuple[str, str], Mapping[str, float]]) -> WorstEvidence:
    """Subsets that stand out get limits of their own, so that they do not blind the screen to the others."""
    usual, own = {}, defaultdict[str, dict[str, float]](dict)
    for (of_view, symptom), by_subset in sorted(worst.items()):
        if of_view == view:
            ranked = sorted(by_subset.items(), key=lambda item: (-item[1], item[0]))
            # What several subsets have done, the next may do.
            usual[symptom] = ranked[min(_MOST_OWN, len(ranked) // 3)][1] if len(ranked) > 1 or "" in by_subset else 0
            for subset, evidence in ranked:
                if evidence > usual[symptom]:
                    own[subset][symptom] = evidence
    return WorstEvidence(usual=usual, own=dict(sorted(own.items())))
