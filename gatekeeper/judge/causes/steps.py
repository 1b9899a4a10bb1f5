"""Leaves out the validated records that lie beyond a real step in the level, such as one that was accepted."""

import numpy as np

from gatekeeper.columns.columns import NUMBERS
from gatekeeper.contract.model import Field
from gatekeeper.judge.causes.evidence import PooledRows
from gatekeeper.judge.causes.usual import knee_of
from gatekeeper.judge.windows.measure import LARGEST, Array

_BLOCK = 20
_LEAST_BLOCKS = 4
"""Between the step and the episode. A nearer one may be the fault's own edge."""
_STEP_DEVIATIONS = 4
_LEAST_STEP = 0.1
"""In logs."""


def at_its_level(field: Field, rows: PooledRows, segment: str | None) -> PooledRows:
    """The level is that of the held records' own segments."""
    if field.column.type not in NUMBERS or field.column.repeated or field.values is not None:
        return rows
    segment = segment or field.drift.by
    values, groups = np.abs(rows.numbers(field.name)), rows.groups(segment if segment and rows.has(segment) else None)
    telling = ~rows.held & (values > 0) & (values < LARGEST) & np.isin(groups, groups[rows.held])
    logs, kept = np.log(values + 1e-3 * knee_of(values[telling])), np.ones(len(rows), bool)
    centres = np.bincount(groups, np.where(telling, logs, 0)) / np.maximum(np.bincount(groups, telling), 1)
    for part in rows.slices():
        held, own = (part.start + np.flatnonzero(mask[part]) for mask in (rows.held, telling))
        if not len(held):
            continue
        own = own[: len(own) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
        means = (logs[own] - centres[groups[own]]).mean(axis=1)
        if (step := _step(means)) is None:
            continue
        # The block on its near side may have records of both levels.
        if step + _LEAST_BLOCKS < np.searchsorted(own[:, -1], held[0]):
            kept[part.start : own[step + 1, 0]] = False
        elif step - _LEAST_BLOCKS > np.searchsorted(own[:, 0], held[-1]):
            kept[own[step - 1, 0] : part.stop] = False
    return rows if kept.all() else rows.take(kept)


def _step(means: Array) -> int | None:
    """The first block of a second level. A trend or a season has no sudden edge between two flat sides."""
    if len(means) < 2 * _LEAST_BLOCKS:
        return None
    before = np.arange(1, len(means))
    step = 1 + int(((means - means.mean()).cumsum()[:-1] ** 2 / (before * before[::-1])).argmax())
    early, late = means[:step], means[step:]
    size, noise = late.mean() - early.mean(), np.append(early - early.mean(), late - late.mean()).std()
    is_sudden = (late[:3].mean() - early[-3:].mean()) * size > 0.5 * size**2
    return step if is_sudden and abs(size) > max(_STEP_DEVIATIONS * noise, _LEAST_STEP) else None
