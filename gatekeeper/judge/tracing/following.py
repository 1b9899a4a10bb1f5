"""Following a traced fault through further records, to find which of them have it and where it ends."""

from dataclasses import dataclass, replace

import numpy as np

from gatekeeper.judge.tracing.effects import FieldRows
from gatekeeper.judge.tracing.fitting import edge_gains, touched
from gatekeeper.judge.tracing.traces import Damage, Trace
from gatekeeper.judge.windows.measure import Array
from gatekeeper.limits import LOOK_BACK_RECORDS

_ENDED = 14.0
"""The evidence at which a fault has ended."""
_RULES_KEPT = 45.0
"""The same where nothing but broken rules shows it, and some faulty values keep them by luck."""
_PROBABLY_ENDED = 5.0
"""From here on later records pass, though the incident stays open."""
_MAY_HAVE_ENDED = 1.5
_IN_A_PASSING_ROW = -5.0
_MODERATE_SIZES = 0.3
_MISSED_TURNS = 15
_HOLDS_CLEAN_VALUES = Damage.RESCALED, Damage.ROUNDED, Damage.BROKEN_RULES


@dataclass(frozen=True)
class Followed:
    trace: Trace
    """With its end, if that is certain and does not lie after the span."""
    faulty: Array
    """True for the rows that have the fault."""
    members: Array
    may_have_ended: bool = False
    """Within the span, so that later records could change its verdicts."""
    lets_through: bool = False
    """Its rows were seen to have no other fault."""


def recalled(trace: Trace, field: FieldRows, offsets: Array) -> Followed:
    """One whose end is known."""
    members = field.batch.members(trace.subset, field.rows)
    inside = (offsets >= trace.onset_offset) & (offsets < trace.end_offset)
    return Followed(
        trace, touched(field.gains([trace.effect]), members, scattered=trace.scattered)[0] & inside, members
    )


def follow(trace: Trace, field: FieldRows, offsets: Array, span: slice, passing: Array) -> Followed:
    """`offsets` are those of the field's rows, and `span` is the part of them that is to get verdicts.

    `passing` rows have only a change that is let through, so they show the end of a gross fault as clean ones do.
    """
    # A field's own movement is as large as a moderate fault, so sizes say less about when one has ended.
    gains = field.gains([trace.effect], 1 if trace.effect.is_gross else _MODERATE_SIZES)
    for evidence in (gains.alone, gains.both, gains.first) if trace.effect.is_gross else ():
        evidence[:, passing] = _IN_A_PASSING_ROW
    members = field.batch.members(trace.subset, field.rows)
    since = members & (offsets >= trace.onset_offset)
    faulty = touched(gains, since, scattered=trace.scattered)[0]
    starts, ends = (own[0] for own in edge_gains(gains, field.before, since, scattered=trace.scattered))
    ends = -ends[:-1]
    ends[: offsets.searchsorted(trace.onset_offset, "right")] = -np.inf
    # The evidence, at each row, that the fault has ended by then, even if it comes back with the next.
    ended = np.maximum.accumulate(ends) + starts[1:]
    enough = _RULES_KEPT if trace.effect.damage is Damage.BROKEN_RULES else _ENDED
    certain = span.start + np.flatnonzero(ended[span.start :] > enough)
    known_at = len(ended) - 1
    if len(certain):
        # The first evidence of an end may come a few records before it, so it is placed where there is most.
        rest = ended[certain[0] :]
        known_at = certain.item(0) + int(rest[: np.append(rest < enough / 2, True).argmax()].argmax())
    end = int(ends[: known_at + 1].round(3).argmax())
    if len(certain):
        faulty[end:] = False
        return Followed(replace(trace, end_offset=offsets.item(end)) if end < span.stop else trace, faulty, members)
    if trace.scattered or trace.effect.damage not in _HOLDS_CLEAN_VALUES:
        return Followed(trace, faulty, members)
    is_unsure = bool(ended[-1] > _MAY_HAVE_ENDED and faulty[max(end, span.start) : span.stop].any())
    if ended[-1] > _PROBABLY_ENDED and enough == _ENDED:
        faulty[end:] = False
    return Followed(trace, faulty, members, is_unsure)


def with_members(trace: Trace, positions: Array) -> Trace:
    """After its subset has had records at these positions."""
    if not len(positions):
        return trace
    first = trace.positions[0] if trace.members else positions.item(0)
    return replace(trace, members=trace.members + len(positions), positions=(first, positions.item(-1)))


def has_gone(trace: Trace, position: int, window_size: int) -> bool:
    """Whether its subset has missed many of its usual turns, as a pod does that was stopped."""
    first, last = trace.positions
    turn = (last - first) / (trace.members - 1) if trace.members > 1 else LOOK_BACK_RECORDS / 3
    return position - last > max(window_size, LOOK_BACK_RECORDS, _MISSED_TURNS * turn)
