"""Giving the judge one partition's records, as a backlog or as they would arrive on a live stream."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gatekeeper.columns.columns import Columns
from gatekeeper.gate.patience import Patience
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.state import Incident, State
from gatekeeper.judge.verdicts import Haste, Verdicts
from gatekeeper.judge.windows.measure import Array
from gatekeeper.limits import LOOK_AHEAD_RECORDS

LIVE_STEP = 5
"""So many records arrive in each second, which is the default `max_wait`."""


@dataclass(frozen=True)
class Place:
    """All that a gate has when the records before `row` have their verdicts, and no more have arrived."""

    row: int
    state: State
    patience: Patience


@dataclass
class Served:
    held: Array
    marked: Array
    waited: Array
    """True for each row that was quarantined, that was marked, and that waited for a doubt."""
    by_field: dict[str, Array] = field(default_factory=dict)
    """True for each row that a field's rules stopped."""
    incidents: list[Incident] = field(default_factory=list)
    """Those that held records, once for each call in which they did."""
    places: list[Place] = field(default_factory=list)
    """About one for each window."""


def serve(judge: Judge, columns: Columns, start: Place, stop: int, *, live: bool) -> Served:
    """Up to the row `stop` at least."""
    served = Served(*(np.zeros(len(columns), bool) for _ in range(3)), places=[start])
    row, size = start.row, judge.contract.window.size
    for verdicts, place, waited in (_live if live else _backlog)(judge, columns, start):
        for found, rows, _ in verdicts.findings:
            served.held[row + np.array(rows)] |= found.action.stops
            if found.field and found.action.stops:
                served.by_field.setdefault(found.field, np.zeros(len(columns), bool))[row + np.array(rows)] = True
            served.marked[row + np.array(rows)] |= found.action == "mark"
        served.waited[row : row + verdicts.count] = waited
        served.incidents += [one.incident for one in verdicts.applied if one.incident.action.stops]
        row += verdicts.count
        if place and row // size > served.places[-1].row // size:
            served.places.append(place)
        if row >= stop:
            break
    return served


def _backlog(judge: Judge, columns: Columns, start: Place) -> Iterator[tuple[Verdicts, Place | None, bool]]:
    row, state, size = start.row, start.state, judge.contract.window.size
    while row < len(columns):
        end = row + size + LOOK_AHEAD_RECORDS
        haste = Haste.ALL if end >= len(columns) else Haste.NONE
        verdicts, state = judge.judge(columns.slice(row, end), state, haste=haste)
        row += verdicts.count
        yield verdicts, Place(row, state, start.patience), False


def _live(judge: Judge, columns: Columns, start: Place) -> Iterator[tuple[Verdicts, Place | None, bool]]:
    row, state, patience, window = start.row, start.state, replace(start.patience), judge.contract.window
    arrived, asked = row, row
    while row < len(columns):
        arrived += LIVE_STEP
        now, since = arrived / LIVE_STEP, (row - (row - start.row) % LIVE_STEP) / LIVE_STEP
        given = min(arrived, len(columns)) - row
        if haste := patience.haste(window, given, since, now):
            verdicts, after = judge.judge(columns.slice(row, arrived), state, haste=haste)
            patience.note(verdicts, given, now)
            waited, asked, row, state = row < asked, arrived, row + verdicts.count, after
            yield verdicts, Place(row, state, replace(patience)) if row == arrived else None, waited
