"""The simplest relation that explains the values in which serving differs from training."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from gatekeeper.judge.records.value_rules import shown
from gatekeeper.wording import counted, duration

_EXPLAINED_SHARE = 0.9
"""The share of the differing values that a relation must explain."""
_SLACK = 0.01
"""How far a value may lie from a relation, as a share of its difference."""
_FEWEST_POINTS = 3
"""Fewer prove nothing: any two points lie on a line."""


@dataclass(frozen=True)
class SkewCause:
    text: str
    ratio: float | None = None
    """Set where serving is a multiple of training."""


def likely_cause(training: pl.Series, serving: pl.Series, sensitive: bool) -> SkewCause:
    """Every pair of values differs. For a sensitive field it tells a ratio, but no constant or offset."""
    if training.dtype != serving.dtype:
        return SkewCause(f"training has {_kind(training.dtype)} and serving has {_kind(serving.dtype)}")
    for absent, values, other in (("serving", serving, "training"), ("training", training, "serving")):
        if _mostly(values.is_null()):
            return SkewCause(f"{absent} is null where {other} has a value")
    both = training.is_not_null() & serving.is_not_null()
    first, second = training.filter(both), serving.filter(both)
    for side, values, others in (("serving", second, first), ("training", first, second)):
        if values.n_unique() == 1 and others.n_unique() >= _FEWEST_POINTS:
            return SkewCause(f"{side} is always {'the same' if sensitive else shown(values[:1], False)[0]} there")
    found = None
    if first.dtype.is_numeric():
        found = _of_numbers(first.cast(pl.Float64), second.cast(pl.Float64), sensitive)
    elif first.dtype.is_temporal():
        found = _of_times(first, second)
    elif first.dtype == pl.String:
        found = _of_texts(first, second)
    return found or SkewCause("the values differ")


def _of_numbers(training: pl.Series, serving: pl.Series, sensitive: bool) -> SkewCause | None:
    finite = training.is_finite() & serving.is_finite()
    if not _mostly(finite):
        return SkewCause("one side is NaN or infinite") if _mostly(~finite) else None
    first, second = training.filter(finite), serving.filter(finite)
    if _mostly(first == second):
        # Whole numbers that differ only beyond the digits of a float.
        return None
    for side, rounded, exact in (("serving", second, first), ("training", first, second)):
        for places in range(7) if len(first) >= _FEWEST_POINTS else ():
            if _mostly((rounded - exact.round(places)).abs() <= 1e-12):
                return SkewCause(
                    f"{side} is rounded to {counted(places, 'decimal place') if places else 'whole numbers'}"
                )
        if len(first) >= _FEWEST_POINTS and _mostly(rounded == exact.floor()):
            return SkewCause(f"{side} is rounded down to whole numbers")
    gaps, ratios = second - first, (second / first).filter(first != 0)
    offset, ratio = _median(gaps), _median(ratios)
    # A small offset on large numbers also looks like a ratio near 1, so each is held to the size of the difference.
    slack = gaps.abs() * _SLACK
    scaled = ratio != 0 and _mostly((second - first * ratio).abs() <= slack)
    shifted = len(first) > 1 and _mostly((gaps - offset).abs() <= slack / 100)
    if shifted and not sensitive and not (scaled and first.n_unique() == 1):
        return SkewCause(f"serving is training {_signed(offset)}")
    if scaled:
        return SkewCause(_ratio_text(ratio), ratio)
    if first.n_unique() >= _FEWEST_POINTS and not sensitive:
        slope = _median(((second - _mean(second)) / (first - _mean(first))).fill_nan(None))
        start = _mean(second) - slope * _mean(first)
        if _mostly((second - first * slope - start).abs() <= slack):
            return SkewCause(f"serving is {_number(slope)}× training {_signed(start)}")
    if ratio and abs(ratio - 1) > 0.1 and _mostly((ratios / ratio - 1).abs() <= min(0.25, abs(ratio - 1) / 2)):
        return SkewCause(_ratio_text(float(f"{ratio:.3g}"), "about "), ratio)
    if sensitive:
        return None
    return SkewCause(f"the values differ by {_number(_median(gaps.abs()))} at the median, with no one ratio")


def _of_times(training: pl.Series, serving: pl.Series) -> SkewCause | None:
    gaps = serving - training
    if not len(gaps) or not isinstance(usual := gaps.sort()[len(gaps) // 2], timedelta) or not _mostly(gaps == usual):
        return None
    if abs(usual) < timedelta(milliseconds=1):
        return SkewCause("they differ by less than a millisecond")
    return SkewCause(f"serving is {duration(abs(usual))} {'after' if usual > timedelta() else 'before'} training")


def _of_texts(training: pl.Series, serving: pl.Series) -> SkewCause | None:
    if _mostly(training.str.strip_chars().str.to_lowercase() == serving.str.strip_chars().str.to_lowercase()):
        return SkewCause("they differ only in case or in the spaces around them")
    return None


def _ratio_text(ratio: float, about: str = "") -> str:
    """1/12 says more than 0.08333."""
    inverse = 1 / ratio
    if inverse >= 1.9 and abs(inverse - round(inverse)) < inverse * 0.005:
        return f"serving is {about}1/{round(inverse):,} of training"
    return f"serving is {about}{_number(ratio, 4 if abs(ratio - 1) > 0.01 else 8)}× training"


def _mostly(holds: pl.Series) -> bool:
    return len(holds) > 0 and holds.sum() >= _EXPLAINED_SHARE * len(holds)


def _median(values: pl.Series) -> float:
    return median if isinstance(median := values.median(), float) else 0.0


def _mean(values: pl.Series) -> float:
    return mean if isinstance(mean := values.mean(), float) else 0.0


def _number(value: float, digits: int = 4) -> str:
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def _signed(value: float) -> str:
    return f"{'+' if value >= 0 else '-'} {_number(abs(value), 6)}"


def _kind(dtype: pl.DataType) -> str:
    return "numbers" if dtype.is_numeric() else "text" if dtype == pl.String else dtype.base_type().__name__.lower()
