"""How a measure's level, and that of each of its segments, follow the records that pass."""

from dataclasses import replace

import numpy as np

from gatekeeper.judge.tracing.cells import FieldCells
from gatekeeper.judge.tracing.chances import ZERO
from gatekeeper.judge.tracing.groups import NO_GROUP
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.windows.measure import Array
from gatekeeper.limits import MAX_MOVED_SEGMENTS

HALF_WAY_VALUES = 200
"""So many values move the level half of the way to them."""
FARTHEST_PULL = 3.0
SEGMENT_VALUES = 5
SEGMENT_MOVE = 0.6
"""A segment keeps to its centre until its values lie nearly twice as far up or down, which few ever do."""


def moved_on(levels: FieldLevels, cells: FieldCells, rows: range, new: int, usable: Array | None) -> FieldLevels:
    """After a full window, which is the last `new` of the rows. `usable` is false for those that have a fault."""
    if not cells.segments:
        rows, usable = rows[-new:], None if usable is None else usable[-new:]
    own, scatter = cells.read(levels, rows)
    assert scatter is not None
    counted = own < ZERO if usable is None else (own < ZERO) & usable
    pulls = (scatter - levels.level).clip(-FARTHEST_PULL, FARTHEST_PULL)
    if (count := np.count_nonzero(counted)) < len(own):
        pulls *= counted
    new_count = int(count if len(own) <= new else np.count_nonzero(counted[-new:]))
    level = levels.level + float(np.add.reduce(pulls[-new:])) / (new_count + HALF_WAY_VALUES)
    if levels.resting and new_count:
        level = float(np.median(scatter[-new:][counted[-new:]]))
    if not cells.segments:
        return FieldLevels(levels.model_digest, round(float(level), 3), {}, levels.resting)
    groups = cells.segments.by_row[rows.start : rows.stop].astype(np.intp)
    sized = cells.is_sized[rows.start : rows.stop]
    sized = sized if usable is None else sized & usable
    moves: dict[str, float] = {}
    for group in _moved_segments(groups, cells.segments.count, sized, counted, pulls):
        sizes, others = cells.scatter[rows.start : rows.stop][(groups == group) & sized], counted & (groups != group)
        beside = np.median(scatter[others]) if others.sum() >= SEGMENT_VALUES else level
        moves[cells.segments.digests[group]] = float(np.median(sizes) - beside)
    return _with_moves(FieldLevels(levels.model_digest, round(float(level), 3), levels.segments, levels.resting), moves)


def _moved_segments(groups: Array, count: int, sized: Array, counted: Array, pulls: Array) -> list[int]:
    """Those with enough values that lie apart from the other segments', or of which none could be placed."""
    in_all = np.count_nonzero(counted)
    known, pull = np.bincount(groups, counted, count), np.bincount(groups, pulls, count)
    away, least = np.abs(pull - known * np.add.reduce(pull) / max(1, in_all)), SEGMENT_MOVE * known
    if not np.count_nonzero(away > least) and np.count_nonzero(sized) - in_all < SEGMENT_VALUES:
        return []
    # Four times what chance gives a mean of so many values.
    apart = away > least + 4 * (np.abs(pulls).sum() / max(1, in_all)) * known**0.5
    has_moved = (np.bincount(groups, sized, count) >= SEGMENT_VALUES) & (apart | (known == 0))
    return [group for group in has_moved.nonzero()[0].tolist() if group != NO_GROUP]


def _with_moves(levels: FieldLevels, moves: dict[str, float]) -> FieldLevels:
    """Past the limit, the segment that moved longest ago is forgotten."""
    if not moves:
        return levels
    kept = [item for item in levels.segments.items() if item[0] not in moves]
    kept += [(digest, round(move, 2)) for digest, move in sorted(moves.items())]
    return replace(levels, segments=dict(kept[-MAX_MOVED_SEGMENTS:]))
