"""Serving a stream clean, and again from some of its windows with a fault."""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from benchmarks.detection.faults import HARMLESS, Fault, applied, faults_of
from benchmarks.detection.gates import WINDOW, Gate
from gatekeeper.columns.columns import Columns
from gatekeeper.findings.guesses import Guess
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.state import Incident, State

LIVE_STEP = 5
FAULT_WINDOWS = 4


@dataclass(frozen=True)
class Served:
    stops: dict[int, set[str | None]]
    """For each quarantined row, the fields that stopped it."""
    incidents: list[Incident]
    state: State


def serve(judge: Judge, columns: Columns, state: State, live: bool) -> Served:
    stops, incidents, step = {}, [], LIVE_STEP if live else len(columns)
    for start in range(0, len(columns), step):
        verdicts, state = judge.judge(columns.slice(start, start + step), state)
        for row, found in verdicts.violations.items():
            if found[0].action.stops:
                stops[start + row] = {violation.field for violation in found if violation.action.stops}
        incidents += [change.incident for change in verdicts.changes if change.opened and change.incident.action.stops]
    return Served(stops, incidents, state)


@dataclass(frozen=True)
class CleanRun:
    records: int
    quarantined: float
    incidents: list[Incident]
    states: dict[tuple[int, int], State]
    """Before each window, by partition and row."""
    stopped: set[tuple[int, int]]
    """The windows in which a record was stopped."""


def clean_run(gate: Gate) -> CleanRun:
    judge, quarantined, incidents, states, stopped = Judge(gate.contract), 0, [], {}, set()
    for partition, columns in gate.served.items():
        state = judge.first_state(partition)
        for start in range(0, len(columns), WINDOW):
            states[partition, start] = state
            served = serve(judge, columns.slice(start, start + WINDOW), state, live=False)
            state, quarantined = served.state, quarantined + len(served.stops)
            incidents += served.incidents
            if served.stops:
                stopped.add((partition, start))
    return CleanRun(sum(map(len, gate.served.values())), quarantined, incidents, states, stopped)


def live_run(gate: Gate, backlog: CleanRun, windows: int, seed: int) -> CleanRun:
    """An estimate from every window in or after which the backlog had a stop, and from a sample of the others.

    Each starts from the backlog's state, whose baselines are those of a live stream: only full windows change them.
    """
    judge, stopped = Judge(gate.contract), set(backlog.stopped)
    troubled = [(p, start) for p, start in backlog.states if {(p, start), (p, start - WINDOW)} & backlog.stopped]
    others = sorted(backlog.states.keys() - set(troubled))
    sample = random.Random(seed).sample(others, min(windows, len(others)))
    quarantined = 0.0
    for places, weight in ((troubled, 1.0), (sample, len(others) / max(1, len(sample)))):
        for partition, start in places:
            columns = gate.served[partition].slice(start, start + WINDOW)
            if stops := serve(judge, columns, backlog.states[partition, start], live=True).stops:
                quarantined += weight * len(stops)
                stopped.add((partition, start))
    return replace(backlog, quarantined=quarantined, stopped=stopped)


@dataclass(frozen=True)
class Trial:
    stream: str
    fault: Fault
    caught: bool
    """On a changed field, in the fault's first window."""
    ever_caught: bool
    faulty: int
    leaked: int
    guess: Guess | None
    recovered: bool | None
    """Whether the first clean window passes; None where it does not pass without the fault either."""


def trials(
    gate: Gate,
    clean: CleanRun,
    groups: Collection[str],
    each: float,
    seed: int,
    *,
    live: bool = False,
    onset: int = 0,
    brief: bool = False,
) -> Iterator[Trial]:
    """`each` is the number of trials for each fault and field. Under 1, it is the chance of a single one.

    A `brief` trial ends with its first window, and says only whether the fault was caught.
    """
    judge, length = Judge(gate.contract), (FAULT_WINDOWS + 1) * WINDOW
    places = [(p, start) for p, start in clean.states if start + length <= len(gate.served[p])]
    passing = [place for place in places if place not in clean.stopped]
    for fault in faults_of(gate.stream, gate.history):
        rng = random.Random(f"{seed} {gate.stream.name} {fault.group} {fault.name} {fault.field}")
        wanted = int(each) + (rng.random() < each % 1) if fault.group in groups else 0
        for partition, start in rng.sample(passing, min(len(passing), wanted)):
            if fault.group == HARMLESS and any(
                (partition, start + n * WINDOW) in clean.stopped for n in range(FAULT_WINDOWS)
            ):
                continue
            columns, fields, changed = _with_fault(gate, fault, partition, start, onset, rng)
            if fault.group != HARMLESS and sum(row < WINDOW for row in changed) < (WINDOW - onset) / 10:
                continue
            served = serve(judge, columns.slice(0, WINDOW) if brief else columns, clean.states[partition, start], live)
            after_passes = (partition, start + length - WINDOW) not in clean.stopped
            yield _scored(gate, fault, served, fields, changed, after_passes)


def _with_fault(
    gate: Gate, fault: Fault, partition: int, start: int, onset: int, rng: random.Random
) -> tuple[Columns, set[str], Sequence[int]]:
    served, end = gate.served[partition], FAULT_WINDOWS * WINDOW
    columns = served.slice(start, start + end + WINDOW)
    frame, part = columns.frame, columns.frame[onset:end]
    before = pl.concat([gate.history[fault.field], served.frame[fault.field][: start + onset]]).drop_nulls()
    new = applied(fault, gate.stream, part, before[-1], rng)
    differs = pl.Series([False] * part.height)
    for name, values in new.items():
        # A sentinel is no reading, so no conversion touches it.
        sentinels = next(field.sentinels for field in gate.contract.fields if field.name == name)
        for sentinel in sentinels:
            values = part[name].zip_with(part[name].eq_missing(sentinel), values)
        differs |= values.ne_missing(part[name])
        frame = frame.with_columns(pl.concat([frame[name][:onset], values, frame[name][end:]]).rechunk())
    return Columns(frame, columns.faults), set(new), [onset + row for row in differs.arg_true()]


def _scored(
    gate: Gate, fault: Fault, served: Served, fields: set[str], changed: Sequence[int], after_passes: bool
) -> Trial:
    end = FAULT_WINDOWS * WINDOW
    hits = [row for row, stoppers in served.stops.items() if row < end and stoppers & fields]
    guess = next((incident.finding.guess for incident in served.incidents if incident.cause.field == fault.field), None)
    return Trial(
        stream=gate.stream.name,
        fault=fault,
        caught=any(row < WINDOW for row in hits),
        ever_caught=bool(hits),
        faulty=len(changed),
        leaked=sum(row not in served.stops for row in changed),
        guess=guess,
        recovered=all(row < end for row in served.stops) if after_passes else None,
    )
