"""The chance of each kind of value in a field, and the evidence that it gives of each kind of gross fault.

A value falls in one cell: a bin of its size and sign, or zero, null, a known or a new code. So evidence is a table.
"""

import math
from enum import StrEnum

import numpy as np

from gatekeeper.contract.value_models import BIN_WIDTH, BINS, BinCounts, Magnitudes, ValueModel
from gatekeeper.judge.windows.measure import Array

ZERO, NULL, NEW_CODE, ORDINARY, UNPLACED, NOTHING = range(2 * BINS, 2 * BINS + 6)
"""The cells after the bins of positive and of negative values.

UNPLACED is a size in a segment of which nothing is known, and NOTHING is no evidence either way.
"""
CELLS = NOTHING + 1
MOST_FOR = 8.0
"""The most evidence that one value gives of a fault, so that a lone outlier raises no alarm."""
_MOST_AGAINST = 5.0
_MOST_FOR_MISSING = 2.0
"""Nulls and zeros come in spells, so each says little."""
_LEAST_CHANCE = 1e-7
_FAR_CHANCE = 2e-5
SCATTERED_SHARE = 0.3


class Symptom(StrEnum):
    """What the screen looks for. The values are stored in profiles."""

    NULL = "null"
    ZERO = "zero"
    NEW_CODE = "new code"
    BROKEN_RULES = "broken rules"
    ROUNDED = "rounded"
    SIGN = "sign"
    LARGER = "larger"
    SMALLER = "smaller"
    FAR_LARGER = "far larger"
    FAR_SMALLER = "far smaller"
    FAR_OUT = "far out"
    SOMEWHAT_LARGER = "somewhat larger"
    SOMEWHAT_SMALLER = "somewhat smaller"


MODERATE = Symptom.SOMEWHAT_LARGER, Symptom.SOMEWHAT_SMALLER
_FACTORS = {
    MODERATE: (1.6, 2.2, 2.5, 2.8, 3.3, 4, 6),
    (Symptom.LARGER, Symptom.SMALLER): (8, 10, 12, 12, 15, 20, 24, 30),
    (Symptom.FAR_LARGER, Symptom.FAR_SMALLER): (40, 60, 100, 100, 100, 100, 300, 1000, 1000, 3600, 1e6),
}
"""A factor is listed as often as it is likely."""


def bins_of(logarithms: Array) -> Array:
    places = logarithms * (1 / BIN_WIDTH)
    places += BINS / 2
    found: Array = places.clip(0, BINS - 1).astype(np.int16)
    return found


class Chances:
    """Of one measure's values that are neither zero nor null: a row of bins for each sign."""

    def __init__(self, magnitudes: Magnitudes) -> None:
        counts = np.array([_dense(magnitudes.positive), _dense(magnitudes.negative)])
        total = max(1.0, counts.sum())
        # A history of n values may well lack what comes once in n, and that lies near what it has.
        blurs = (0.88, 0.5), (0.12, 1.2), (3 / total, 4.0)
        chances = np.sum([weight * _blurred(counts, reach) for weight, reach in blurs], axis=0) / total + _LEAST_CHANCE
        self.by_bin: Array = chances / chances.sum()
        self._clean: dict[int, Array] = {}

    def at(self, level_bins: int) -> Array:
        """With the stream at this level."""
        return _shifted(self.by_bin, level_bins)

    def clean(self, level_bins: int) -> Array:
        """The same or as in history, whichever is likelier, so that a return to normal is never a fault."""
        # All levels beyond the bins give the same.
        level_bins = max(-BINS, min(level_bins, BINS))
        if level_bins not in self._clean:
            self._clean[level_bins] = np.maximum(self.at(level_bins), self.by_bin)
        return self._clean[level_bins]

    def share_below(self, logarithms: Array) -> Array:
        """Of the values, given as their scatter."""
        below: Array = self.by_bin.sum(axis=0).cumsum()[bins_of(logarithms)]
        return below


class EvidenceTables:
    """For one field, a row of evidence by cell for each symptom."""

    def __init__(self, model: ValueModel, symptoms: list[Symptom], half_tick: float | None) -> None:
        """A value below `half_tick` may be rounded to zero."""
        self.symptoms = symptoms
        self._model = model
        self._half_tick = half_tick
        self.chances = Chances(model.magnitudes) if model.magnitudes else None

    def at(self, level_bins: int) -> Array:
        table = np.zeros((len(self.symptoms), CELLS), np.float32)
        for row, symptom in zip(table, self.symptoms, strict=True):
            if symptom is Symptom.NULL:
                row[:NOTHING], row[NULL] = -_MOST_AGAINST, evidence_of_missing(self._model.null_share)
            elif symptom is Symptom.ZERO:
                row[:ZERO], row[ZERO] = -_MOST_AGAINST, evidence_of_zero(self._model.zero_share)
                row[[ORDINARY, UNPLACED]] = -_MOST_AGAINST
            elif symptom is Symptom.NEW_CODE:
                row[ORDINARY], row[NEW_CODE] = -0.05, 3
            else:
                row[:ZERO], row[ZERO] = self._of_sizes(symptom, level_bins)
                row[ORDINARY] = -row[ZERO]
        return table

    def _of_sizes(self, symptom: Symptom, level_bins: int) -> tuple[Array, float]:
        """The evidence in each bin, and in a zero."""
        assert self.chances
        assert self._model.magnitudes
        clean, now = self.chances.clean(level_bins), self.chances.at(level_bins)
        if symptom is Symptom.FAR_OUT:
            return np.where(clean < _FAR_CHANCE, MOST_FOR / 2, -_MOST_AGAINST).ravel(), 0
        faulty, in_zero = now[::-1], 0.0
        if symptom is not Symptom.SIGN:
            pair = next(pair for pair in _FACTORS if symptom in pair)
            shifts = np.log(_FACTORS[pair]) * (1 if symptom is pair[0] else -1)
            faulty = np.mean([_shifted(now, round(shift / BIN_WIDTH)) for shift in shifts], axis=0)
            counts_zeros = Symptom.ZERO in self.symptoms and not self._model.magnitudes.by_difference
            if self._half_tick and symptom is pair[1] and counts_zeros:
                size = self._model.magnitudes.centre + level_bins * BIN_WIDTH
                lost = self.chances.share_below(math.log(self._half_tick) - size - shifts).mean()
                in_zero = float(evidence_of_lost(self._model.zero_share, lost))
        return np.log(faulty / clean).clip(-_MOST_AGAINST, MOST_FOR).ravel(), in_zero


def without(cells: Array, skipped: Array | None) -> Array:
    """A value whose fault is traced is no evidence of another, but it still shows that values are not all missing."""
    return cells if skipped is None else np.where(skipped, np.where(cells == NULL, NOTHING, ORDINARY), cells)


def evidence_of_missing(usual_share: float) -> float:
    """In a null or a zero, that all values are so."""
    return min(_MOST_FOR_MISSING, -math.log(max(usual_share, 1e-9)))


def evidence_of_zero(usual_share: float) -> float:
    """Twice as much in a measure that never was zero."""
    return evidence_of_missing(usual_share) * (1 + (usual_share == 0))


def evidence_of_lost(zero_share: float, lost: Array) -> Array:
    """In a zero, that a division rounds this share of the other values to zero."""
    evidence: Array = np.minimum(np.log1p(lost * (1 - zero_share) / max(zero_share, 1e-3)), _MOST_FOR_MISSING)
    return evidence


def if_scattered(evidence: Array, share: float = SCATTERED_SHARE) -> Array:
    """The evidence that only this share of the records has the fault."""
    thinned: Array = np.log1p(share * np.expm1(evidence))
    return thinned


def _dense(histogram: BinCounts) -> Array:
    counts = np.zeros(2 * BINS)
    counts[histogram.first : histogram.first + len(histogram.counts)] = histogram.counts
    return counts[:BINS]


def _blurred(counts: Array, reach_bins: float) -> Array:
    kernel = np.exp(-np.abs(np.arange(-40, 41)) / reach_bins)
    return np.array([np.convolve(row, kernel / kernel.sum(), "same") for row in counts])


def _shifted(chances: Array, bins: int) -> Array:
    return chances.take(np.arange(-bins, BINS - bins), axis=1, mode="clip")
