"""A bounded summary of many numbers, which merges with others and still gives their quantiles."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

from gatekeeper.contract.profile import Summary

_RANKS = 64
"""No point stands for more than this fraction of the values, unless they are equal. That leaves about 130 at most."""


def summary_of(ordered: Sequence[float]) -> Summary:
    count = len(ordered)
    parts = min(count, _RANKS)
    ends = [count * part // parts for part in range(parts + 1)] if count else []
    return merged([tuple((ordered[(a + b) // 2], b - a) for a, b in pairwise(ends))])


def merged(summaries: Iterable[Summary]) -> Summary:
    points = sorted(chain.from_iterable(summaries))
    most = sum(count for _, count in points) / _RANKS
    kept: list[tuple[float, int]] = []
    for value, count in points:
        last, weight = kept[-1] if kept else (0, 0)
        if weight and value == last:
            kept[-1] = last, weight + count
        # Zero stays exact: a relative change against almost zero would be enormous.
        elif weight and weight + count <= most and value and last:
            kept[-1] = float(f"{(last * weight + value * count) / (weight + count):.6g}"), weight + count
        else:
            kept.append((value, count))
    return tuple(kept)


def at_share(ordered: Sequence[float], share: float) -> float:
    """A window's quantile, picked as `quantiles` picks it, so that a window like its baseline shows no shift."""
    return ordered[int(share * len(ordered))]


def quantiles(summaries: Iterable[Summary], shares: Sequence[float]) -> list[float]:
    """For rising shares; nothing where the summaries are empty."""
    points = sorted(chain.from_iterable(summaries))
    total = sum(count for _, count in points)
    found: list[float] = []
    passed = 0
    for value, count in points:
        passed += count
        while len(found) < len(shares) and passed > shares[len(found)] * total:
            found.append(value)
    return found
