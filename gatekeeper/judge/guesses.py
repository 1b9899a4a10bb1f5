"""Guesses at why a field changed, worded as guesses."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal

from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.profile import Levels, Training
from gatekeeper.findings.figures import Figure, Withheld, quoted
from gatekeeper.findings.guesses import Guess, GuessKind, Rescaled
from gatekeeper.judge.conversions import CONVERSIONS, KNOWN_UNITS, SIGN_FLIP, TEMPERATURE_WORDS, Conversion, words_of
from gatekeeper.judge.windows.measure import WindowSample
from gatekeeper.wording import nearest

LEFT_OF_GAP = 0.4
"""A guess is offered if undoing it leaves at most this much of the distance to the usual values."""
RATIO_WEIGHTS = (0.1, 0.4, 0.5)
"""Of the three levels. The low end is what rounding spoils first."""


def is_discreet(contract: Contract) -> bool:
    """Whether findings must not quote text that neither the contract nor its profile has.

    Producers swap fields, so if any field is sensitive, its values can turn up in all of them.
    """
    return any(field.column.sensitive for field in contract.fields)


def quotable(value: object, discreet: bool) -> Figure:
    """The value that an ordinary field is stuck at, unless it is text that might be another field's."""
    return Withheld.MAYBE_SENSITIVE if discreet and isinstance(value, str | bytes) and value else quoted(value)


def stuck(value: Figure) -> Guess:
    return GuessKind.STUCK.guess(value=value, like_default=_is_like_default(value))


def _is_like_default(value: Figure) -> bool:
    """Zero or empty text. A negative zero is the result of arithmetic."""
    if isinstance(value, int | float):
        return value is not False and value == 0 and math.copysign(1, value) > 0
    return value in ("", quoted(Decimal(0)))


def converted(field: Field, conversion: Conversion) -> Guess:
    rescaled = Rescaled(conversion.factor, conversion.offset)
    if conversion is SIGN_FLIP:
        return GuessKind.SIGN_FLIPPED.guess(rescaled)
    names = conversion.becomes or {}
    unit = next(iter(names.values())) if conversion.offset else names.get(_unit(field))
    return GuessKind.OTHER_UNIT.guess(rescaled, unit=unit) if unit else GuessKind.RESCALED.guess(rescaled)


def best_conversion(
    field: Field, parts: Iterable[Levels], usual: Levels, by_ratio: bool
) -> tuple[float, Conversion] | None:
    """The conversion that, undone, brings the window or a part of it nearest to the usual levels; and how near."""
    found = []
    for number, levels in enumerate(parts):
        before = gap(levels, usual, by_ratio)
        for conversion, doubt in _plausible(field):
            low, middle, high = sorted(map(conversion.undo, levels))
            after = gap((low, middle, high), usual, by_ratio)
            if after < LEFT_OF_GAP * before:
                # A part is a worse witness than the whole, and one that hardly moved is none.
                found.append((after + doubt + 0.1 * bool(number) + after / before, conversion))
    return min(found, key=lambda one: one[0], default=None)


def nearest_conversion(
    field: Field, among: Collection[Conversion], now: Levels, usual: Levels, by_ratio: bool
) -> Conversion | None:
    """Of conversions that other evidence points to, the best fit, if it is a better one than none at all."""
    found = []
    for conversion, doubt in _plausible(field):
        if conversion in among:
            low, middle, high = sorted(map(conversion.undo, now))
            found.append((gap((low, middle, high), usual, by_ratio), doubt, conversion))
    after, _, best = min(found, key=lambda one: one[0] + one[1], default=(math.inf, 0, None))
    return best if best and (after < gap(now, usual, by_ratio) or best.factor % 10) else None


def exact_conversion(field: Field, before: float, now: float) -> Conversion | None:
    """The conversion that turns one known value into another."""
    fitting = [one for one in _plausible(field) if math.isclose(one[0].undo(now), before, rel_tol=1e-3)]
    return min(fitting, key=lambda one: one[1])[0] if fitting else None


def gap(now: Levels, usual: Levels, by_ratio: bool) -> float:
    if by_ratio and usual[0] > 0:
        weighted = zip(RATIO_WEIGHTS, now, usual, strict=True)
        return sum(weight * (abs(math.log(a) - math.log(b)) if a > 0 else 10) for weight, a, b in weighted)
    spread, usual_spread = now[2] - now[0], usual[2] - usual[0]
    moved = sum(abs(a - b) for a, b in zip(now, usual, strict=True)) / 3
    shape = abs(math.log(spread) - math.log(usual_spread)) / 2 if spread and usual_spread else 0
    return math.log1p(moved / (usual_spread + abs(usual[1]) / 20 or 1)) + shape


def range_conversion(field: Field, ordered: Sequence[float]) -> Conversion | None:
    """With no profile: the conversion that, undone, puts failing values back between the field's bounds."""
    low = -math.inf if field.min is None else float(field.min)
    high = math.inf if field.max is None else float(field.max)
    if len(ordered) < 3 or ordered[0] == ordered[-1]:
        return None
    ends = ordered[len(ordered) // 50], ordered[-1 - len(ordered) // 50]
    found = []
    for conversion, doubt in _plausible(field):
        least, most = sorted(map(conversion.undo, ends))
        slack = 1e-9 * max(abs(least), abs(most))
        if low - slack <= least and most <= high + slack:
            # Dividing by enough brings anything into range, so a guess must leave the values a fair part of it.
            used = (most - least) / (high - low) if math.inf > high - low > 0 else None
            if used is not None or doubt < 0 or (conversion is SIGN_FLIP and low == 0):
                found.append((5 * doubt + abs(math.log(max(used or 0.4, 1e-9) / 0.4)), conversion))
    score, best = min(found, key=lambda one: one[0], default=(math.inf, None))
    return best if score < 3 else None


def renamed(new: Sequence[object], gone: Sequence[object], missed: object = None, *, discreet: bool) -> Guess:
    """`new` has the commonest first. `gone` are the known codes that the window lacks, `missed` one it should have."""
    by_text = {str(code): code for code in gone}
    old = by_text.get(nearest(str(new[0]), by_text) or "", missed)
    if discreet and old is None:
        return GuessKind.CODE_GAINED.guess(count=len(new))
    if discreet:
        return GuessKind.CODE_REPLACED.guess(count=len(new), old=quoted(old))
    if old is None:
        return GuessKind.CODE_GAINED.guess(new=quoted(new[0]))
    return GuessKind.CODE_RENAMED.guess(old=quoted(old), new=quoted(new[0]))


def recoded(sample: WindowSample, training: Training, new_codes: Sequence[object], *, discreet: bool) -> Guess | None:
    """A code that took another's place, or two that changed places."""
    if not sample.count or not training.codes:
        return None
    usual = dict(zip(training.codes, training.shares, strict=False))
    moves = {code: sample.counts.get(code, 0) / sample.count - share for code, share in usual.items()}
    lost, gained = min(moves, key=moves.__getitem__), max(moves, key=moves.__getitem__)
    if new_codes:
        gone = [code for code in usual if code not in sample.counts]
        return renamed(new_codes, gone, lost if moves[lost] < -0.1 and lost in gone else None, discreet=discreet)
    if usual[lost] > usual[gained] and min(moves[gained], -moves[lost]) > (usual[lost] - usual[gained]) / 2:
        return GuessKind.CODES_SWAPPED.guess(lost=quoted(lost), gained=quoted(gained))
    return None


def _unit(field: Field) -> str:
    """The stated unit, or one that ends the field's name, as in distance_km."""
    if field.unit:
        return field.unit.strip().lower().removeprefix("degrees ")
    words = words_of(field.name)
    return words[-1] if len(words) > 1 and words[-1] in KNOWN_UNITS - {"in", "min", "s", "b", "d", "share"} else ""


def _plausible(field: Field) -> Iterator[tuple[Conversion, float]]:
    """Each with how much worse a fit it counts as, since some mistakes are commoner than others."""
    unit = _unit(field)
    is_temperature = not TEMPERATURE_WORDS.isdisjoint(words_of(field.name))
    for conversion in CONVERSIONS:
        if unit in (conversion.becomes or ()):
            yield conversion, -0.3
        elif conversion.any_unit:
            yield conversion, 0 if abs(conversion.factor) in (1, 100, 0.01) else 0.1
        elif field.unit and unit in KNOWN_UNITS:
            continue
        elif conversion.offset:
            yield conversion, -0.2 if is_temperature else 0.5
        else:
            yield conversion, 0.15 if conversion.common else 0.7
