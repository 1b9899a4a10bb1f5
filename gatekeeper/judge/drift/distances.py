"""How far a window's values lie from those of training, or from an earlier level."""

import math
from bisect import bisect_right
from operator import sub

from gatekeeper.contract.profile import Training
from gatekeeper.judge.windows.measure import FieldSample


def bin_counts(sample: FieldSample, training: Training) -> list[int]:
    """Every value has a bin: the outer ones are open, and codes have one for all others."""
    if training.codes:
        counts = [sample.counts.get(code, 0) for code in training.codes]
        return [*counts, sample.count - sum(counts)]
    ends = [*(bisect_right(sample.ordered, edge) for edge in training.edges), sample.count]
    return list(map(sub, ends, [0, *ends]))


def psi(sample: FieldSample, training: Training) -> float | None:
    """The population stability index. Half a value is added to each bin on both sides, so it is always finite."""
    if not training.shares or not sample.count:
        return None
    count = sample.count
    found = [seen + 0.5 for seen in bin_counts(sample, training)]
    expected = [share * count + 0.5 for share in training.shares]
    return sum((a - b) * math.log(a / b) for a, b in zip(found, expected, strict=True)) / sum(found)


def mean_ratio(sample: FieldSample, training: Training) -> float | None:
    return sample.mean / training.mean if training.mean and sample.count else None


def relative_shift(now: float, before: float) -> float | None:
    """None against zero, of which nothing is a percentage."""
    return (now - before) / abs(before) if before else None
