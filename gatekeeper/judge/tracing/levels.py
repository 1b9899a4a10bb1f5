"""How a measure's level, and that of each of its segments, follow the records that pass."""

from dataclasses import replace

import numpy as np

from gatekeeper.judge.tracing.cells import NO_GROUP, FieldCells
from gatekeeper.judge.tracing.chances import ZERO
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.windows.measure import Array
from gatekeeper.limits import MAX_MOVED_SEGMENTS

_HALF_WAY_VALUES = 200
"""So many values move the level half of the way to them."""
_FARTHEST_PULL = 3.0
_SEGMENT_VALUES = 5
_SEGMENT_MOVE = 0.6
"""A segment keeps to its centre until its values lie nearly twice as far up or down, which few ever do."""


def moved_on(levels: FieldLevels, cells: FieldCells, rows: range, new: int, usable: Array | None) -> FieldLevels:
    """After a full window, which is the last `new` of the rows. `usable` is false for those that have a fault."""
    own, scatter = cells.read(levels, rows)
    assert scatter is not None
    counted = own < ZERO if usable is None else (own < ZERO) & usable
    pulls = (scatter - levels.level).clip(-_FARTHEST_PULL, _FARTHEST_PULL) * counted
    level = levels.level + float(pulls[-new:].sum()) / (np.count_nonzero(counted[-new:]) + _HALF_WAY_VALUES)
    if levels.resting and counted[-new:].any():
        level = np.median(scatter[-new:][counted[-new:]])
    if not cells.segments:
        return FieldLevels(levels.model_digest, round(float(level), 3), {}, levels.resting)
    groups, count = cells.segments.by_row[rows.start : rows.stop], cells.segments.count
    sized = cells.is_sized[rows.start : rows.stop] & (True if usable is None else usable)
    values, known = np.bincount(groups, sized, count), np.bincount(groups, counted, count)
    # Four times what chance gives a mean of so many values, and beside the other segments.
    pull, spread = np.bincount(groups, pulls, count), np.abs(pulls).sum() / max(1, known.sum())
    apart = np.abs(pull - known * pull.sum() / max(1, known.sum())) > _SEGMENT_MOVE * known + 4 * spread * known**0.5
    moves: dict[str, float] = {}
    for group in np.flatnonzero((values >= _SEGMENT_VALUES) & (apart | (known == 0))).tolist():
        if group != NO_GROUP:
            sizes, others = (
                cells.scatter[rows.start : rows.stop][(groups == group) & sized],
                counted & (groups != group),
            )
            beside = np.median(scatter[others]) if others.sum() >= _SEGMENT_VALUES else level
            moves[cells.segments.digests[group]] = float(np.median(sizes) - beside)
    return _with_moves(replace(levels, level=round(float(level), 3)), moves)


def _with_moves(levels: FieldLevels, moves: dict[str, float]) -> FieldLevels:
    """Past the limit, the segment that moved longest ago is forgotten."""
    if not moves:
        return levels
    kept = [item for item in levels.segments.items() if item[0] not in moves]
    kept += [(digest, round(move, 2)) for digest, move in sorted(moves.items())]
    return replace(levels, segments=dict(kept[-MAX_MOVED_SEGMENTS:]))
