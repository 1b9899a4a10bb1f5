"""Single values that are too little for the screen, but are how a fault begins. Live, they are worth a wait."""

import numpy as np

from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.chances import NEW_CODE, ZERO, Symptom
from gatekeeper.judge.tracing.codes import may_be_respelt
from gatekeeper.judge.tracing.effects import FieldRows
from gatekeeper.judge.tracing.watches import Watch
from gatekeeper.judge.windows.measure import Array

_RECORDS_AFTER_ZERO = 10
"""By then a fault has given a second one, and the screen takes over."""


def has_first_sign(field: FieldRows, own: slice) -> bool:
    """Among the rows of a span, which `own` picks."""
    return _has_first_zero(field, own) or _has_respelt_code(field, own)


def possible_signs(batch: BatchCells, watch: Watch) -> Array | None:
    """The only rows of a batch that can be one."""
    sign = ZERO if _never_was_zero(watch) else NEW_CODE if Symptom.NEW_CODE in watch.tables.symptoms else None
    return None if sign is None or batch.of(watch).is_plain else (batch.of(watch).unmoved == sign).nonzero()[0]


def _never_was_zero(watch: Watch) -> bool:
    return not watch.model.zero_share and Symptom.ZERO in watch.tables.symptoms


def _has_first_zero(field: FieldRows, own: slice) -> bool:
    if not _never_was_zero(field.watch):
        return False
    zeros = np.flatnonzero(field.cells == ZERO)
    return bool(len(zeros) and own.start <= zeros[0] < own.stop and len(field.rows) - zeros[0] <= _RECORDS_AFTER_ZERO)


def _has_respelt_code(field: FieldRows, own: slice) -> bool:
    new = own.start + np.flatnonzero(field.cells[own] == NEW_CODE)
    if not len(new) or Symptom.NEW_CODE not in field.watch.tables.symptoms:
        return False
    groups = field.batch.groups(field.watch.name)
    codes = groups.by_row[field.rows.start : field.rows.stop]
    return may_be_respelt(groups, codes, codes.item(new[0]))
