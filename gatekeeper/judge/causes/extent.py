"""Which records a fault touched, from the evidence of each: between which edges, and of which subset.

A record by itself often says little, as when a delay of 3 minutes may have been one of -3. Its neighbours and the
other records of its producer decide then.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from gatekeeper.judge.causes.evidence import PooledRows
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.windows.measure import Array

_EXCEPTION_NATS = 9
"""Against one good record among the faulty ones, and against one faulty record away from them."""
_ALL = 1 - math.exp(-_EXCEPTION_NATS)
_SHARES = (_ALL, 0.9, 0.6, 0.25, 0.05)
"""How many of the records between the edges a fault may touch, where nothing marks them."""
_MIXED_NATS, _DIVIDED_NATS, _EDGE_NATS = 2, 5, 8
"""Against such a fault, against one of a subset, and against an edge at any one record."""
_WALL = 1e6


@dataclass(frozen=True)
class Reach:
    """How a fault picks among the records between its edges."""

    share: float = _ALL
    divider: Divider | None = None


@dataclass(frozen=True, eq=False)
class Located:
    odds: Array
    """For each row, the log odds that the fault was at work on it."""
    during: Array
    """True between the edges."""
    exposed: Array
    """True for those of them that are of a faulty subset, or for all if there is none."""
    members: Array | None = None
    """True for the rows of the faulty subset, if there is just one."""


def _diluted(evidence: Array, share: float | Array) -> Array:
    found: Array = np.log1p(share * np.expm1(evidence))
    return found


def _gains(evidence: Array, rows: PooledRows) -> Array:
    """Along the last axis, the evidence of the best stretch of its partition that ends at each row."""
    starts = np.diff(rows.partition, prepend=-1) != 0
    sums = evidence.cumsum(axis=-1) - _WALL * starts.cumsum()
    gains: Array = sums - np.minimum.accumulate(np.minimum(sums, sums - evidence), axis=-1)
    return gains


def _total(evidence: Array, rows: PooledRows) -> Array:
    """The sum over partitions of the best stretch of each."""
    starts = [one.start for one in rows.slices()]
    total: Array = np.maximum.reduceat(_gains(evidence, rows), starts, axis=-1).sum(axis=-1)
    return total


def support(evidence: Array, rows: PooledRows) -> tuple[Array, list[Reach]]:
    """For each story, which is a row of `evidence`: its evidence in all, at the share that suits it best."""
    shares = np.array(_SHARES)[:, None, None]
    totals = _total(_diluted(evidence, shares), rows) - _MIXED_NATS * (shares[:, 0] < _ALL)
    return totals.max(axis=0), [Reach(_SHARES[best]) for best in totals.argmax(axis=0)]


def best_reach(evidence: Array, rows: PooledRows, dividers: Sequence[Divider]) -> Reach:
    (best,), (reach,) = support(evidence[None], rows)
    during = _edges(_diluted(evidence, reach.share), rows) > 0
    for share in (_ALL, 0.3):
        own = _diluted(evidence, share)
        for divider in dividers:
            groups = rows.groups(divider.column)
            odds, cost = _odds_of_groups(own, groups, during)
            total = _total(own * (odds > 0)[groups], rows) - cost - _DIVIDED_NATS - _MIXED_NATS * (share < _ALL)
            if total > best and 3 * len(odds) <= len(rows):
                best, reach = total, Reach(share, divider)
    return reach


def _odds_of_groups(evidence: Array, groups: Array, during: Array) -> tuple[Array, float]:
    """The log odds that each group has the fault, and the cost in nats of saying which do."""
    sums = np.bincount(groups, evidence * during)
    present = np.count_nonzero(np.bincount(groups, during))
    faulty = np.count_nonzero(sums > 3)
    share = (faulty + 0.5) / (present + 1)
    return sums + math.log(share / (1 - share)), -faulty * math.log(share) - (present - faulty) * math.log(1 - share)


def locate(evidence: Array, rows: PooledRows, reach: Reach, segments: Array | None = None) -> Located:
    whole, members = _diluted(evidence, reach.share), None
    if reach.divider is None:
        edges, chosen = _edges(whole, rows), np.full(len(rows), np.inf)
    else:
        groups = rows.groups(reach.divider.column)
        edges = _edges(_diluted(evidence, 0.25), rows)
        for _ in range(2):
            odds = _odds_of_groups(whole, groups, edges > 0)[0]
            # Some groups always look so, as birds that are never weighed do.
            is_usual = (np.bincount(groups, whole * (edges <= 0)) > 0) & (np.bincount(groups, rows.held) == 0)
            odds[is_usual] = -_EXCEPTION_NATS
            chosen = odds[groups]
            edges = _edges(whole * (chosen > 0), rows)
        members = chosen > 0 if np.count_nonzero(odds > 0) == 1 else None
    exposed = np.minimum(edges, chosen)
    alone = evidence + math.log(reach.share / (1 - reach.share))
    if segments is not None:
        by_segment = np.bincount(segments, whole * (exposed > 0))[segments]
        alone = np.where(by_segment < -_EXCEPTION_NATS, np.minimum(alone, 0), alone)
    odds = np.maximum(np.minimum(exposed, alone), evidence - _EXCEPTION_NATS)
    return Located(odds, edges > 0, exposed > 0, members)


def _edges(evidence: Array, rows: PooledRows) -> Array:
    """For each row, by how much the best account that has it between edges beats the best that has it outside."""
    margins, gains = np.empty(len(rows)), _gains(evidence, rows)
    for part in rows.slices():
        own, held = evidence[part], rows.held[part]
        # A partition that had records held probably has the fault, however little they show it.
        cost = min(max(1, gains[part].max() / 2 - 3.5), _EDGE_NATS) if held.any() else _EDGE_NATS
        forward = _leads(own, cost, 0 if held[0] else -cost)
        margins[part] = forward + _leads(own[::-1], cost, 0 if held[-1] else -cost)[::-1] - own
    return margins


def _leads(evidence: Array, cost: float, first: float) -> Array:
    def step(lead: float, nats: float) -> float:
        return nats + (cost if lead > cost else -cost if lead < -cost else lead)

    return np.fromiter(accumulate(evidence.tolist(), step, initial=first), np.float64, len(evidence) + 1)[1:]
