"""A slight step in all the segments of a measure, as in a sale.

Each value gives so little evidence of it that the level would often catch up before the screen fires.
"""

import math

import numpy as np

from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.chances import Symptom
from gatekeeper.judge.tracing.effects import FieldRows
from gatekeeper.judge.tracing.screen import Alarm
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.tracing.watches import Watch
from gatekeeper.judge.windows.measure import Array

_LAST_ROWS, _LAST_VALUES, _LEAST_APART = 160, 48, 32
_APART = math.log(1.2)
LEAST_LEAD = _LEAST_APART - (_LAST_VALUES - _LEAST_APART)
"""What `leads` add up to over the values that raise an alarm."""


def is_watched(watch: Watch) -> bool:
    return bool(watch.segment and watch.magnitudes and watch.magnitudes.is_steady)


def leads(scatter: Array, sized: Array, level: float, slack: float) -> Array:
    """For each side, 1 where a value may lie apart from a level within `slack` of this, and otherwise -1."""
    is_apart = np.array([scatter < level + slack - _APART, scatter > level - slack + _APART])
    found: Array = (is_apart * np.int16(2) - 1) * sized
    return found


def is_steady(scatter: Array) -> bool:
    """Whether a partition's history, less its levels, never came half of the way to an alarm."""
    in_a_row = np.ones(_LAST_VALUES, np.int64)
    sides = _sides(scatter).values() if len(scatter) else ()
    return all(np.convolve(apart, in_a_row).max() <= _LEAST_APART // 2 for apart in sides)


def step_alarm(
    watch: Watch, batch: BatchCells, levels: FieldLevels, rows: range, skipped: Array | None
) -> Alarm | None:
    """Where most of the last values lie apart from the level on one side."""
    if not is_watched(watch):
        return None
    last = FieldRows(watch, batch, levels, rows[-_LAST_ROWS:], None if skipped is None else skipped[-_LAST_ROWS:])
    sized = np.flatnonzero(last.sized)[-_LAST_VALUES:]
    for symptom, apart in _sides(last.scatter[sized]).items():
        if np.count_nonzero(apart) >= _LEAST_APART and symptom in watch.tables.symptoms:
            suspects = len(rows) - len(last.rows) + sized[apart]
            return Alarm(1.0, suspects.item(_LEAST_APART // 2), symptom, suspects)
    return None


def _sides(scatter: Array) -> dict[Symptom, Array]:
    return {Symptom.SOMEWHAT_SMALLER: scatter < -_APART, Symptom.SOMEWHAT_LARGER: scatter > _APART}
