"""The likeliest story of some records: which effect, on which subset, from which record to which."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gatekeeper.findings.subset import Subset
from gatekeeper.judge.tracing.chances import if_scattered
from gatekeeper.judge.tracing.effects import FieldRows, Gains
from gatekeeper.judge.tracing.traces import Damage, Effect
from gatekeeper.judge.windows.measure import Array

SUBSET_COST, _SCATTERED_COST, _END_COST = 4.0, 4.0, 5.0
"""In nats, what a story pays for being less simple than a fault in all records that is still going on."""
_SURELY_CLEAN = -4.0
_NEARLY_AS_LIKELY, _MOST_EARLIER = 3.0, 20
_CAN_SCATTER = Damage.RESCALED, Damage.NULL, Damage.ZERO


class FaultStory(NamedTuple):
    gain: float
    """How much likelier it makes the records, in nats."""
    effect: Effect
    subset: Subset | None
    scattered: bool
    faulty: Array
    """The rows that have the fault."""
    is_over: bool
    jump: float
    """The evidence in the steps to the first of them."""
    gain_by_sizes: float
    """Without regard to steps."""
    typical: float
    """The median evidence in one of its records."""

    @property
    def best_gain(self) -> float:
        """A scattered fault is judged without steps, so that is how another must be compared with it."""
        return self.gain if self.scattered else max(self.gain, self.gain_by_sizes)


def edge_gains(gains: Gains, before: Array, members: Array, *, scattered: bool) -> tuple[Array, Array]:
    """For each row and for after the last: what a fault gains by starting there, and what it loses by ending there."""
    if scattered:
        each = _from_each(if_scattered(gains.alone) * members)
        return each, each.copy()
    linked = (before >= 0).nonzero()[0]
    # For each row, the one whose value before it is. A row that has none gets a last column of zeros.
    following = np.full(len(before), len(before))
    following[before.take(linked)] = linked
    follows = (before >= 0) & members.take(before)
    starts, after = gains.first * members, gains.after * follows
    inside = np.where(members, np.where(follows, gains.both, gains.first), after)
    ends, steps = inside - after, np.zeros((2, len(inside), len(before) + 1))
    steps[0, :, :-1], steps[1, :, :-1] = inside - starts, after
    steps = steps.take(following, axis=2)
    return _from_each(starts + steps[0]), _from_each(ends + steps[1])


def touched(gains: Gains, members: Array, *, scattered: bool) -> Array:
    """True for the rows that the fault changed, if it was going on then."""
    changed: Array = gains.changed & members
    return changed & (gains.alone > _SURELY_CLEAN) if scattered else changed


def best_story(
    field: FieldRows, effects: Sequence[Effect], subsets: Sequence[Subset | None], within: range
) -> FaultStory | None:
    """Among those that reach into some rows. If that is one row, they must explain it."""
    if not effects:
        return None
    all_gains = field.gains(effects)
    explains = all_gains.changed[:, within[0]] & (all_gains.alone[:, within[0]] > 0)
    costs = np.where(explains | (len(within) > 1), 0, np.inf)
    scattered_costs = costs + [_SCATTERED_COST if one.damage in _CAN_SCATTER else np.inf for one in effects]
    members = [field.batch.members(subset, field.rows) for subset in subsets]

    def best(costs: Array, *, scattered: bool) -> FaultStory | None:
        possible = np.isfinite(costs).nonzero()[0]
        found, costs, gains = None, costs[possible], Gains(*(kind.take(possible, axis=0) for kind in all_gains))
        for subset, own in zip(subsets, members, strict=True) if len(possible) else ():
            starts, ends = edge_gains(gains, field.before, own, scattered=scattered)
            ends[:, :-1] += _END_COST
            totals, end_rows = _best_stretches(starts, ends, within[-1], within[0] + 1)
            totals -= costs + SUBSET_COST * (subset is not None)
            which = int(totals.round(3).argmax())
            if not totals[which] > (found.gain + 1e-3 if found else 0):
                continue
            effect, of_effect = effects[possible[which]], Gains(*(kind[which] for kind in gains))
            end = end_rows.item(which)
            first = int(starts[which, :end].argmax())
            if not effect.is_gross:
                # Where a moderate fault starts is seldom sharp, and a good record that is held can still be released.
                is_likely = starts[which, : first + 1] > starts[which, first] - _NEARLY_AS_LIKELY
                first = max(first - _MOST_EARLIER, int(is_likely.argmax()))
            faulty = first + np.flatnonzero(touched(of_effect, own, scattered=scattered)[first:end])
            if scattered and not _stand_apart(of_effect, own, slice(first, end)):
                continue
            if len(faulty):
                alone = float((of_effect.alone * own)[first:end].sum()) - SUBSET_COST - _END_COST
                jump = float((of_effect.first - of_effect.both)[faulty[field.before[faulty] < faulty[0]]].sum())
                found = FaultStory(
                    totals.item(which),
                    effect,
                    subset,
                    scattered,
                    faulty,
                    end < len(own),
                    jump,
                    alone,
                    float(np.median(of_effect.alone[faulty])),
                )
        return found

    steady, scattered = best(costs, scattered=False), best(scattered_costs, scattered=True)
    if scattered and (not steady or scattered.gain > steady.best_gain + _SCATTERED_COST):
        return scattered
    return steady


def _stand_apart(gains: Gains, members: Array, rows: slice) -> bool:
    """Whether the values alone tell most of the faulty records from the clean."""
    evidence = gains.alone[rows][(gains.changed & members)[rows]]
    return 4 * int(np.count_nonzero((evidence > _SURELY_CLEAN) & (evidence < 1))) <= len(evidence)


def _from_each(gains: Array) -> Array:
    """The sum from each row to the last, and 0 for after that."""
    sums = np.zeros((len(gains), gains.shape[1] + 1))
    gains[:, ::-1].cumsum(axis=1, out=sums[:, -2::-1])
    return sums


def _best_stretches(starts: Array, ends: Array, last_start: int, first_end: int) -> tuple[Array, Array]:
    """For each effect the best total, with the row after its last. Starts after `last_start` are ruled out."""
    starts[:, last_start + 1 :] = -np.inf
    totals = np.maximum.accumulate(starts, axis=1)[:, first_end - 1 : -1] - ends[:, first_end:]
    return totals.max(axis=1), first_end + totals.argmax(axis=1)
