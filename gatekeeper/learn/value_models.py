"""Fitting each field's model of single values: its segments, their centres, and which subsets are screened."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from gatekeeper.contract.model import Field
from gatekeeper.contract.profile import FieldProfile, Profile, Role
from gatekeeper.contract.value_models import Magnitudes, ValueModel, WorstEvidence
from gatekeeper.findings.subset import SubsetSource
from gatekeeper.judge.subsets import Divider, value_digest
from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.effects import has_more_decimals, previous_rows
from gatekeeper.judge.tracing.groups import Groups
from gatekeeper.judge.tracing.watches import ALL, SOME, is_plain, stated_dividers, view_of, watches_of
from gatekeeper.judge.windows.measure import LARGEST, Array
from gatekeeper.learn.history import VALUE, History
from gatekeeper.learn.model_replay import SAMPLE_VALUES, replayed
from gatekeeper.learn.personal import names_people
from gatekeeper.learn.roles import Purpose
from gatekeeper.limits import MAX_SEGMENTS

_ENOUGH_RECORDS = 300
_MOST_DIVIDERS = 6
"""Fields whose subsets are screened, beside those that the contract names. Each costs time in every window."""
_MOST_CANDIDATES = 16
_SEGMENT_GAIN = 0.9
"""A segment is worth having if it leaves no more than this of the scatter."""
_SEGMENT_VALUES = 5


def value_models(history: History, profile: Profile, purposes: Mapping[str, Purpose]) -> dict[str, ValueModel]:
    contract = history.contract
    if history.sound.height < _ENOUGH_RECORDS:
        return {}
    batches = [BatchCells(frame.rechunk()) for frame in history.frames]
    plain = [field for field in contract.fields if is_plain(field)]
    candidates = [field.name for field in plain if _can_segment(field, purposes[field.name], history)]
    sample = BatchCells(history.sound.tail(SAMPLE_VALUES).rechunk())
    models = {
        field.name: _described(field, profile.fields[field.name], history, sample, candidates[:_MOST_CANDIDATES])
        for field in plain
    }
    segments = [model.segment for model in models.values() if model.segment]
    codes = [name for name in candidates if purposes[name].role is Role.CODE]
    chosen = sorted(codes, key=lambda name: -segments.count(name))[:_MOST_DIVIDERS]
    for field in plain:
        dividers = [*stated_dividers(contract, field), *(Divider(SubsetSource.FIELD, name) for name in chosen)]
        views = [ALL, SOME, *(view_of(divider) for divider in dividers if divider.name != field.name)]
        models[field.name] = models[field.name].model_copy(update={"worst": dict.fromkeys(views, WorstEvidence())})
    learned = {"mode": "learned", "on_fail": "warn"}
    fields = tuple(replace(field, drift=field.drift.model_copy(update=learned)) for field in plain)
    watches = watches_of(replace(contract, fields=fields, profile=replace(profile, models=models)))
    return {watch.name: replayed(watch, batches, contract.window.size) for watch in watches if watch.learned}


def _can_segment(field: Field, purpose: Purpose, history: History) -> bool:
    is_code = purpose.closed and not purpose.slow and not field.column.sensitive
    values = history.sound[field.name].drop_nulls()
    # A finding names its subset, so people are never one unless the contract says so.
    return is_code and values.n_unique() > 1 and not names_people(field.column, values)


def _described(
    field: Field, learned: FieldProfile, history: History, sample: BatchCells, candidates: Sequence[str]
) -> ValueModel:
    """Without its scatter and its worst evidence, which take a replay."""
    model = ValueModel(null_share=learned.training.null_share)
    if field.column.sensitive:
        return model
    values = history.values(field.column)[VALUE].drop_nulls()
    if (learned.role is Role.CODE and values.dtype != pl.Boolean) or _is_whole_calendar(learned, values):
        return model.model_copy(update={"codes": tuple(sorted(map(value_digest, values.unique())))})
    if learned.role is not Role.MEASURE or learned.scale is None:
        return model
    segment = field.drift.by or _best_segment(sample, field.name, candidates)
    logarithms, sized = _logarithms(history.sound[field.name])
    if not len(logarithms):
        return model
    centre, centres = float(logarithms.mean()), {}
    if segment:
        groups = Groups(history.sound[segment].filter(sized))
        counts = np.bincount(groups.by_row, minlength=groups.count)
        means = np.bincount(groups.by_row, logarithms, groups.count) / np.maximum(counts, 1)
        # The mean of a few values is drawn towards the others', by as much as chance accounts for its distance.
        within = np.mean(np.square(logarithms - means[groups.by_row]))
        between = max(1e-9, logarithms.var() - within * (1 + groups.count / len(logarithms)))
        means = centre + (means - centre) * counts / (counts + within / between + 1e-9)
        known = sorted(zip(-counts, groups.digests, means.round(3).tolist(), strict=True))[:MAX_SEGMENTS]
        centres = dict(sorted((digest, mean) for count, digest, mean in known if -count >= _SEGMENT_VALUES))
    tick = learned.grid and 10.0**-learned.grid.decimals
    is_rounded = bool(tick and has_more_decimals(values.cast(pl.Float64).to_numpy(), tick).mean() < 0.02)
    magnitudes = Magnitudes(
        centre=round(centre, 3),
        centres=centres,
        step=1,
        by_difference=learned.scale.crosses_zero,
        is_rounded=is_rounded,
    )
    zero_share = round(int((values == 0).sum()) / len(values), 6)
    return model.model_copy(update={"zero_share": zero_share, "segment": segment, "magnitudes": magnitudes})


def _is_whole_calendar(learned: FieldProfile, values: pl.Series) -> bool:
    """Whether history has the names of all the seasons, days or months."""
    is_words = learned.role is Role.CALENDAR and values.dtype == pl.String and not values.str.contains(r"\d").any()
    names = set(values.str.to_lowercase().unique()) if is_words else set()
    return is_words and bool(learned.known_codes or len(names) == 12 or {"spring", "summer", "winter"} < names)


def _logarithms(column: pl.Series) -> tuple[Array, Array]:
    """Of the values that have one, and true for those."""
    sizes = np.abs(column.cast(pl.Float64).to_numpy())
    sized = (sizes > 1 / LARGEST) & (sizes < LARGEST)
    return np.log(sizes[sized]), sized


def _best_segment(sample: BatchCells, name: str, candidates: Sequence[str]) -> str | None:
    """The one that best predicts a value, by its centre or by its last value.

    Centres are fitted to every other short run of values, and tried on the rest.
    """
    logarithms, sized = _logarithms(sample.frame[name])
    if len(logarithms) < _ENOUGH_RECORDS:
        return None
    # Without the stream's level, or a code that goes with the seasons would pass for a segment.
    blocks = np.arange(len(logarithms)) // _ENOUGH_RECORDS
    scatter = logarithms - (np.bincount(blocks, logarithms) / np.bincount(blocks))[blocks]
    tried = np.arange(len(scatter)) // 7 % 2 == 1
    left = {}
    for other in candidates:
        groups, count = sample.groups(other).by_row[sized], sample.groups(other).count
        centres = np.bincount(groups[~tried], scatter[~tried], count) / (np.bincount(groups[~tried], None, count) + 1)
        steps = logarithms - logarithms[previous_rows(np.ones(len(groups), bool), groups)]
        left[other] = min(np.abs(scatter[tried] - centres[groups[tried]]).mean(), np.abs(steps).mean())
    best = min(left, key=left.__getitem__, default=None)
    without = min(np.abs(scatter[tried]).mean(), np.abs(np.diff(logarithms)).mean())
    return best if best and left[best] < _SEGMENT_GAIN * without else None
