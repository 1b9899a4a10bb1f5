"""The likely cause of a field's drift, from the learned checks that failed and the values themselves."""

from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np

from gatekeeper.contract.profile import Baseline, Levels
from gatekeeper.findings.guesses import Guess, GuessKind, Swapped
from gatekeeper.judge import conversions, guesses
from gatekeeper.judge.conversions import LEFT_OF_GAP, SIGN_FLIP, gap, gaps
from gatekeeper.judge.drift.checks.grids import CoarserGrid, ConvertedValues
from gatekeeper.judge.drift.checks.sequence import NullRun, Run, TailSide, usual_levels
from gatekeeper.judge.drift.checks.shares import FarValues, NewCodes, Nulls, OddHours, ZoneShift
from gatekeeper.judge.drift.learned import HighReading, LearnedChecks
from gatekeeper.judge.windows.measure import FieldSample, WindowSample, levels_of

_FEW_VALUES = 8
_LATEST_VALUES = 5
_EVIDENCE_TO_GUESS = 10
"""Less evidence of a grid than would fail a window is enough for a guess."""
_ROUNDING = 1e-9


class Diagnosis:
    """Guesses for any field of one window. Those that explain most are tried first."""

    def __init__(self, window: WindowSample, fields: Mapping[str, tuple[LearnedChecks, Baseline]]) -> None:
        self._window = window
        self._fields = fields

    def guess(self, name: str, readings: Collection[HighReading]) -> Guess | None:
        checks, baseline = self._fields[name]
        field, sample = checks.field, self._window.of(checks.field.column)
        near = {type(reading.check): reading.check for reading in readings if reading.near}
        if Nulls in near or NullRun in near:
            return guesses.of_nulls(sample)
        if isinstance(zone := near.get(ZoneShift), ZoneShift) and (shift := zone.shift(sample, baseline, self._window)):
            if shift[0] > 0:
                return GuessKind.TIME_SHIFTED.guess(ahead_ms=shift[0])
            return GuessKind.TIME_SHIFTED.guess(behind_ms=-shift[0])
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
        if rest and not field.column.sensitive and (exact := conversions.exact_fit(field, rest, commonest)):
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
        grids = [one for one in coarser.evidence(sample) if one[0] > _EVIDENCE_TO_GUESS] if coarser else []
        grids.sort(key=lambda one: -one[0])
        if field.column.sensitive or not (scale and usual):
            if not grids:
                return None
            likeliest = grids[0][1].conversion
            return GuessKind.ROUNDED_OR_RESCALED.guess(rescaling=(likeliest.factor, likeliest.offset))
        parts = _levels_of_parts(sample, FarValues(scale).fence(baseline))
        best = conversions.best_fit(field, parts, usual, scale.by_ratio)
        # An early verdict may have seen only the first few records of a fault.
        is_early = not self._window.full and bool(sample.nonzero)
        latest = [_newest(sample, count) for count in (2 * _LATEST_VALUES, _LATEST_VALUES)] if is_early else []
        best = best or conversions.best_fit(field, latest, usual, scale.by_ratio)
        if swap and (best is None or swap[0] < best[0]):
            return GuessKind.SWAPPED.guess(Swapped(swap[1]))
        if grids and parts:
            among = [spacing.conversion for weight, spacing in grids if weight > grids[0][0] / 3]
            newest = parts[1] if grids[0][0] < sample.count / 4 and len(parts) > 1 else parts[0]
            newest = latest[-1] if latest and grids[0][0] < 3 * _EVIDENCE_TO_GUESS else newest
            if conversion := conversions.nearest_fit(field, among, newest, usual, scale.by_ratio):
                return guesses.converted(field, conversion)
        # Round values may have lost digits, or may be in a unit in which the sensor's own steps are round.
        if grids and not (best and (best[1].any_unit or best[1].offset)):
            return GuessKind.ROUNDED.guess()
        return guesses.converted(field, best[1]) if best else guesses.of_constant(sample, checks.hide_values)

    @cached_property
    def _swaps(self) -> "SwapFinder":
        now, usual = {}, {}
        for other, (checks, baseline) in self._fields.items():
            if (before := _usual(checks, baseline)) and (levels := self._window.of(checks.field.column).levels):
                now[other], usual[other] = levels, before
        return SwapFinder(now, usual)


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
        own, to_mine = gaps(self._all_now, self._all_usual, by_ratio), gaps(self._all_now, usual, by_ratio)
        before = gap(self._now[name], self._usual[name], by_ratio) + own
        after = gaps(now, self._all_usual, by_ratio) + to_mine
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
