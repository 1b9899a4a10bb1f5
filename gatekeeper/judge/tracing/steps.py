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
from gatekeeper.judge.tracing.watches import ALL, Watch
from gatekeeper.judge.windows.measure import Array

_LAST_ROWS, _LAST_VALUES, _LEAST_APART = 160, 48, 32
_APART = math.log(1.2)


def step_alarm(
    watch: Watch, batch: BatchCells, levels: FieldLevels, rows: range, skipped: Array | None
) -> Alarm | None:
    """Where most of the last values lie apart from the level on one side, as they never did in history."""
    if not (watch.segment and watch.magnitudes):
        return None
    last = FieldRows(watch, batch, levels, rows[-_LAST_ROWS:], None if skipped is None else skipped[-_LAST_ROWS:])
    sized = np.flatnonzero(last.sized)[-_LAST_VALUES:]
    scatter = last.scatter[sized]
    for symptom, apart in ((Symptom.SOMEWHAT_SMALLER, scatter < -_APART), (Symptom.SOMEWHAT_LARGER, scatter > _APART)):
        if np.count_nonzero(apart) >= _LEAST_APART and watch.was_calm(symptom, ALL):
            suspects = len(rows) - len(last.rows) + sized[apart]
            return Alarm(1.0, suspects.item(_LEAST_APART // 2), symptom, suspects)
    return None
