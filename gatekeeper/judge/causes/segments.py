"""What a field's segments say against a conversion that each value alone would bear out."""

from collections.abc import Iterable

import numpy as np

from gatekeeper.judge.causes.evidence import PooledRows, spread
from gatekeeper.judge.causes.stories import UNCHANGED, Recast, SeenValues
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.windows.measure import Array

_MOST_SEGMENTS = 100
_WORSE_FIT_NATS = 1
"""For the mean record. Values that other segments fit worse by more than this are not theirs."""
_OWN_FACTOR_NATS = 3


def may_be_mislabelled(
    rows: PooledRows, segment: str, faulty: Array, seen: SeenValues, story: Recast, dividers: Iterable[Divider]
) -> bool:
    """Whether the values may be right and their segment wrong, as with yen that are labelled as dollars.

    Then they fit other segments as they are, and those lack as many records at the time. `seen` are those at `faulty`.
    """
    known, firsts, sizes = np.unique(rows.groups(segment), return_index=True, return_counts=True)
    common, few = np.argsort(-sizes, kind="stable")[:_MOST_SEGMENTS], seen.take(spread(np.arange(len(faulty)), 100))
    as_others = SeenValues(few.usual, np.tile(few.values, len(common)), known[common].repeat(len(few.values)))
    fits = np.exp(as_others.log_chance([UNCHANGED])).reshape(len(common), -1)
    fits = fits * (known[common, None] != few.groups) + 1e-300
    if (few.log_chance([story])[0] - np.log(fits.max(axis=0))).clip(-14, 14).mean() > _WORSE_FIT_NATS:
        return False
    # A sample would not keep the segments' shares.
    whole, places = rows.unsampled(), rows.places[faulty]
    groups, during = whole.groups(segment), whole.within(np.isin(whole.places, places))
    senders = _sent_alike(places, (whole.groups(one.column) for one in dividers), groups, during)
    now, usual = (np.bincount(groups[senders & when], minlength=groups.max() + 1) for when in (during, ~during))
    shares, others = (usual + 0.5) / (usual + 0.5).sum(), groups[rows.places[firsts[common]]]
    weights = fits * shares[others, None]
    returned = now - np.bincount(groups[places[senders[places]]], minlength=len(now)).astype(np.float64)
    returned[others] += senders[places].sum() * (weights / weights.sum(axis=0)).mean(axis=1)
    oddness = [(counts * np.log(np.maximum(counts, 1e-9) / shares)).sum() for counts in (now, returned)]
    # Records that are returned in fractions even out the counts, whatever the truth is.
    return bool(oddness[0] - oddness[1] > np.count_nonzero(now) * len(places) / now.sum())


def _sent_alike(faulty: Array, divisions: Iterable[Array], segments: Array, during: Array) -> Array:
    """The rows with the producer and the codes that the faulty ones share, except codes that give the segment away."""
    alike = np.ones(len(segments), bool)
    for groups in divisions:
        own = alike & (groups == np.bincount(groups[faulty]).argmax())
        if own[faulty].mean() > 0.95 and len(np.unique(segments[own & ~during])) > 1:
            alike = own
    return alike


def segments_apart(undone: SeenValues) -> Array:
    """Those that need another factor than the rest, as dinars need 1,000 where dollars need 100."""
    told = [UNCHANGED, Recast(None, 0.1), Recast(None, 10)]
    told += (Recast(None, factor, step=undone.usual.digits.step, hidden_digits=True) for factor in (1 / 3, 3))
    nats, groups = undone.log_chance(told) * (np.nan_to_num(undone.values) != 0), undone.groups
    sums = np.array([np.bincount(groups, one) for one in nats])
    # A level that has moved for all segments is no sign against any.
    shared = np.maximum(sums[0], sums[sums.sum(axis=1).argmax()])
    return np.flatnonzero(sums.max(axis=0) - shared > _OWN_FACTOR_NATS)
