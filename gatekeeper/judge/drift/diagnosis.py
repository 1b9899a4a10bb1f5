"""The likely cause of a field's drift, from the checks that failed and the values themselves."""

from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np

from gatekeeper.contract.model import Field
from gatekeeper.contract.profile import Baseline, Levels, Trailing, kind_of
from gatekeeper.findings.guesses import Guess, GuessKind, Swapped
from gatekeeper.judge import guesses
from gatekeeper.judge.conversions import (
    LEFT_OF_GAP,
    RATIO_WEIGHTS,
    SIGN_FLIP,
    best_conversion,
    exact_conversion,
    gap,
    nearest_conversion,
)
from gatekeeper.judge.drift.checks.grids import CoarserGrid, ConvertedValues
from gatekeeper.judge.drift.checks.sequence import NullRun, Run, TailSide, usual_levels
from gatekeeper.judge.drift.checks.shares import FarValues, NewCodes, Nulls, OddHours, ZoneShift
from gatekeeper.judge.drift.fixed import FixedChecks, FixedReading
from gatekeeper.judge.drift.learned import HighReading, LearnedChecks
from gatekeeper.judge.guesses import quotable
from gatekeeper.judge.windows.measure import Array, FieldSample, WindowSample, levels_of, quantile

_FEW_VALUES = 8
_LATEST_VALUES = 5
_EVIDENCE_TO_GUESS = 10
"""Less evidence of a grid than would fail a window is enough for a guess."""
_ROUNDING = 1e-9


class Diagnosis:
    """For learned checks. The guesses that explain most are tried first."""

    def __init__(self, window: WindowSample, fields: Mapping[str, tuple[LearnedChecks, Baseline]]) -> None:
        self._window = window
        self._fields = fields

    def guess(self, name: str, readings: Collection[HighReading]) -> Guess | None:
        checks, baseline = self._fields[name]
        field, sample = checks.field, self._window.of(checks.field.column)
        near = {type(reading.check): reading.check for reading in readings if reading.near}
        if Nulls in near or NullRun in near:
            return _nulls_guess(sample)
        if isinstance(zone := near.get(ZoneShift), ZoneShift) and (shift := zone.shift(sample, baseline, self._window)):
            return (
                GuessKind.TIME_SHIFTED.guess(ahead_ms=shift[0])
                if shift[0] > 0
                else GuessKind.TIME_SHIFTED.guess(behind_ms=-shift[0])
            )
        if OddHours in near:
            return GuessKind.OTHER_TIME_ZONE.guess()
        new_codes = checks.check(NewCodes)
        unknown = new_codes.unknown(sample, baseline) if new_codes and NewCodes in near else []
        run = near.get(Run)
        stuck = guesses.stuck(run.value(sample)) if isinstance(run, Run) and not unknown else None
        if field.column.sensitive and stuck:
            return stuck
        if TailSide in near:
            return guesses.converted(field, SIGN_FLIP)
        if checks.learned.codes:
            return stuck or guesses.recoded(sample, checks.learned.training, unknown, hide_values=checks.hide_values)
        if checks.learned.kind != "number" or not sample.count:
            return stuck
        # The value that a measure rests at makes long runs in any unit.
        rest, commonest = checks.learned.usual, sample.commonest_first()[0]
        if rest and not field.column.sensitive and (exact := exact_conversion(field, rest, commonest)):
            return guesses.converted(field, exact)
        if stuck and len(set(sample.present[-2 * _FEW_VALUES :])) == 1 and not _is_off_scale(checks, baseline, sample):
            return stuck
        return self._of_number(checks, baseline, sample) or stuck

    def _of_number(self, checks: LearnedChecks, baseline: Baseline, sample: FieldSample) -> Guess | None:
        field, scale, usual = checks.field, checks.learned.scale, _usual(checks, baseline)
        swap = self._swaps.partner(field.name, scale.by_ratio) if scale and usual and sample.levels else None
        translated, coarser = checks.check(ConvertedValues), checks.check(CoarserGrid)
        evidence, conversion = translated.evidence(sample) if translated else (0, None)
        if conversion and evidence > _EVIDENCE_TO_GUESS:
            return guesses.converted(field, conversion)
        grids = (
            sorted((one for one in coarser.evidence(sample) if one[0] > _EVIDENCE_TO_GUESS), key=lambda one: -one[0])
            if coarser
            else []
        )
        if field.column.sensitive or not (scale and usual):
            if not grids:
                return None
            likeliest = grids[0][1].conversion
            return GuessKind.ROUNDED_OR_RESCALED.guess(rescaling=(likeliest.factor, likeliest.offset))
        parts = _levels_of_parts(sample, FarValues(scale).fence(baseline))
        best = best_conversion(field, parts, usual, scale.by_ratio)
        # An early verdict may have seen only the first few records of a fault.
        latest = (
            []
            if self._window.full
            else [_newest(sample, count) for count in (2 * _LATEST_VALUES, _LATEST_VALUES) if sample.nonzero]
        )
        best = best or best_conversion(field, latest, usual, scale.by_ratio)
        if swap and (best is None or swap[0] < best[0]):
            return GuessKind.SWAPPED.guess(Swapped(swap[1]))
        if grids and parts:
            among = [spacing.conversion for weight, spacing in grids if weight > grids[0][0] / 3]
            newest = parts[1] if grids[0][0] < sample.count / 4 and len(parts) > 1 else parts[0]
            newest = latest[-1] if latest and grids[0][0] < 3 * _EVIDENCE_TO_GUESS else newest
            if conversion := nearest_conversion(field, among, newest, usual, scale.by_ratio):
                return guesses.converted(field, conversion)
        # Round values may have lost digits, or may be in a unit in which the sensor's own steps are round.
        if grids and not (best and (best[1].any_unit or best[1].offset)):
            return GuessKind.ROUNDED.guess()
        return guesses.converted(field, best[1]) if best else _constant_guess(field, sample, checks.hide_values)

    @cached_property
    def _swaps(self) -> "SwapFinder":
        now, usual = {}, {}
        for other, (checks, baseline) in self._fields.items():
            if (before := _usual(checks, baseline)) and (levels := self._window.of(checks.field.column).levels):
                now[other], usual[other] = levels, before
        return SwapFinder(now, usual)


def fixed_guess(
    checks: FixedChecks, trailing: Trailing, window: WindowSample, failed: Collection[FixedReading]
) -> Guess | None:
    field, sample, training = checks.field, window.of(checks.field.column), checks.training(trailing)
    if any(reading.check == "null_ratio" for reading in failed):
        return _nulls_guess(sample)
    if stuck := _constant_guess(field, sample, checks.hide_values):
        return stuck
    if training and training.codes:
        others = sum(sample.counts.values()) - sum(sample.counts.get(code, 0) for code in training.codes)
        grown = others / sample.count > 2 * training.shares[-1] + 0.1
        new = [code for code in sample.commonest_first() if grown and code not in training.codes]
        return guesses.recoded(sample, training, new, hide_values=checks.hide_values)
    if not trailing.quantiles:
        return None
    low, middle, high = (quantile(sample.ordered, share) for share in (0.05, 0.5, 0.95))
    by_ratio = 0 < 3 * trailing.quantiles[0] < trailing.quantiles[1] < trailing.quantiles[2] / 2
    best = best_conversion(field, [(low, middle, high)], trailing.quantiles, by_ratio)
    return guesses.converted(field, best[1]) if best else None


def _nulls_guess(sample: FieldSample) -> Guess:
    return (GuessKind.PARTLY_LOST if sample.count else GuessKind.NOT_FILLED_IN).guess()


def _constant_guess(field: Field, sample: FieldSample, hide_values: bool) -> Guess | None:
    plain = kind_of(field.column) in ("number", "text", "flag") and not field.column.sensitive
    if not plain or len(sample.counts) != 1:
        return None
    return guesses.stuck(quotable(sample.value(0), hide_values))


def _is_off_scale(checks: LearnedChecks, baseline: Baseline, sample: FieldSample) -> bool:
    """Whether the values vary, but have become too small for the field's decimals to show much of it."""
    usual = _usual(checks, baseline)
    return bool(usual and sample.levels and len(sample.counts) > 1 and abs(sample.levels[2]) < abs(usual[0]) / 5)


def _usual(checks: LearnedChecks, baseline: Baseline) -> Levels | None:
    scale = checks.learned.scale
    if scale is None or checks.field.column.sensitive:
        return None
    return usual_levels(baseline) or scale.levels


def _newest(sample: FieldSample, count: int) -> Levels:
    return levels_of(sorted(list(filter(None, sample.present))[-count:]))


def _levels_of_parts(sample: FieldSample, fence: tuple[float, float]) -> list[Levels]:
    """The whole window; its end, where a fault began late; and its far values, where only some records have it."""
    values = list(filter(None, sample.present))
    far = [value for value in values if not fence[0] <= value <= fence[1]]
    parts = [values, values[-max(2 * _FEW_VALUES, len(values) // 5) :], far if len(far) < len(values) / 2 else []]
    return [levels_of(sorted(part)) for part in parts if len(part) >= _FEW_VALUES and min(part) < max(part)]


class SwapFinder:
    """Finds the field that another has changed places with, from their levels now and usually.

    Every failing field is compared with all others, so arrays shortlist them. `gap` itself then decides, which keeps
    the answer the same on processors whose vector logarithms differ in the last digit.
    """

    def __init__(self, now: Mapping[str, Levels], usual: Mapping[str, Levels]) -> None:
        self._now, self._usual = now, usual
        # Of fields with the very same levels, the first by name would win.
        self._names = list({(*now[name], *usual[name]): name for name in sorted(now, reverse=True)}.values())
        self._all_now = np.array([now[name] for name in self._names], np.float64).T
        self._all_usual = np.array([usual[name] for name in self._names], np.float64).T

    def partner(self, name: str, by_ratio: bool) -> tuple[float, str] | None:
        """The field that has this one's usual levels, while this one has its; and how near."""
        now, usual = (np.array(levels[name], np.float64)[:, None] for levels in (self._now, self._usual))
        own, to_mine = _gaps(self._all_now, self._all_usual, by_ratio), _gaps(self._all_now, usual, by_ratio)
        before = gap(self._now[name], self._usual[name], by_ratio) + own
        after = _gaps(now, self._all_usual, by_ratio) + to_mine
        likely = np.flatnonzero((own + _ROUNDING > 2 * to_mine) & (after < LEFT_OF_GAP * before + _ROUNDING))
        found: list[tuple[float, str]] = []
        for place in likely[after[likely].argsort()]:
            if found and after[place] / 2 > found[0][0] + _ROUNDING:
                break
            if (nearness := self._nearness(name, self._names[place], by_ratio)) is not None:
                found.append((nearness, self._names[place]))
        return min(found, default=None)

    def _nearness(self, name: str, other: str, by_ratio: bool) -> float | None:
        now, usual = self._now, self._usual
        own, to_mine = gap(now[other], usual[other], by_ratio), gap(now[other], usual[name], by_ratio)
        before = gap(now[name], usual[name], by_ratio) + own
        after = gap(now[name], usual[other], by_ratio) + to_mine
        return after / 2 if own > 2 * to_mine and after < LEFT_OF_GAP * before else None


def _gaps(now: Array, usual: Array, by_ratio: bool) -> Array:
    """`gap`, for levels that are the columns of two arrays."""
    with np.errstate(all="ignore"):
        spread, usual_spread = now[2] - now[0], usual[2] - usual[0]
        scale = usual_spread + np.abs(usual[1]) / 20
        shape = np.where((spread != 0) & (usual_spread != 0), np.abs(np.log(spread) - np.log(usual_spread)) / 2, 0)
        gaps: Array = np.log1p(np.abs(now - usual).mean(axis=0) / np.where(scale == 0, 1, scale)) + shape
        if not by_ratio:
            return gaps
        apart = np.where(now > 0, np.abs(np.log(now) - np.log(usual)), 10)
        return np.where(usual[0] > 0, np.average(apart, axis=0, weights=RATIO_WEIGHTS), gaps)
