"""Serving a stream again from some place, with a fault that starts and ends anywhere in a window."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, cycle

import numpy as np
import polars as pl

from benchmarks.detection import faults
from benchmarks.detection.faults import Fault, applied, faults_of
from benchmarks.detection.gates import WINDOW, Gate
from benchmarks.detection.repairs import Aftermath, aftermath
from benchmarks.detection.serving import Served, serve
from benchmarks.detection.streams import PRODUCER
from gatekeeper.columns.columns import Columns
from gatekeeper.findings.guesses import Rescaled
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.subsets import value_digest

_MOST_TRIES = 50
_AFTERWARDS = 3 * WINDOW
"""Good records that are held this long after a fault count against it."""


@dataclass(frozen=True)
class Kind:
    """One kind of trial."""

    wanted: Callable[[Fault], bool]
    lengths: tuple[int, int] = (200, 400)
    shares: tuple[float, float] | None = None
    """Of the records that the subset has, where only one has the fault."""
    by_producer: bool = False
    least_faulty: int = 20


KINDS = {
    "gross": Kind(lambda fault: fault.group == faults.GROSS),
    "producer": Kind(lambda fault: fault.group == faults.GROSS, (400, 600), (0.1, 0.25), by_producer=True),
    "segment": Kind(lambda fault: fault.group == faults.GROSS, (400, 600), (0.1, 0.25)),
    "rare": Kind(lambda fault: fault.name == "×100", (400, 600), (0.01, 0.03), least_faulty=4),
    "moderate": Kind(lambda fault: fault.group == faults.MODERATE),
    "unlisted": Kind(lambda fault: fault.group == faults.UNLISTED),
    "temperature": Kind(lambda fault: fault.group == faults.TEMPERATURE),
    "harmless": Kind(lambda fault: fault.group == faults.HARMLESS, least_faulty=0),
}


@dataclass(frozen=True)
class Trial:
    stream: str
    kind: str
    fault: Fault
    rows: range
    subset: tuple[str, object] | None
    faulty: int
    leaked: int
    good: int
    """Records that the fault did not change, and that are held only because of it."""
    conversions: list[Rescaled]
    """Each that any finding named."""
    is_named: bool
    """The last finding names a conversion."""
    names_subset: bool
    """The finding that held most names the right one."""
    aftermath: Aftermath

    @property
    def caught(self) -> bool:
        return 2 * self.leaked <= self.faulty


def trials(gate: Gate, clean: Served, kind: str, wanted: int, seed: int, *, live: bool) -> Iterator[Trial]:
    """The kinds of fault take turns, each on a field drawn at random. A stream may have no place for some."""
    judge, of_kind, by_name = Judge(gate.contract), KINDS[kind], dict[str, list[Fault]]()
    for fault in filter(of_kind.wanted, faults_of(gate.stream, gate.history)):
        if not (of_kind.shares and fault.field in gate.stream.codes):
            by_name.setdefault(fault.name, []).append(fault)
    names = random.Random(f"{seed} {gate.stream.name}").sample(sorted(by_name), len(by_name))
    for number, name in zip(range(wanted), cycle(names), strict=False):
        for attempt in count():
            rng = random.Random(f"{seed} {gate.stream.name} {kind} {number} {attempt}")
            found = _tried(gate, judge, clean, kind, rng.choice(by_name[name]), rng, live)
            if found or attempt == _MOST_TRIES:
                yield from filter(None, [found])
                break


def _tried(
    gate: Gate, judge: Judge, clean: Served, kind: str, fault: Fault, rng: random.Random, live: bool
) -> Trial | None:
    """None where the fault would change too few records there."""
    truth, of_kind = gate.served[0], KINDS[kind]
    length = rng.randint(*of_kind.lengths)
    first = rng.randrange(4 * WINDOW, len(truth) - length - _AFTERWARDS)
    rows, subset = range(first, first + length), None
    if of_kind.shares:
        names = (PRODUCER,) if of_kind.by_producer else gate.stream.codes
        around = truth.frame[max(0, first - 2000) : first + 2000]
        shares = [
            (name, *pair) for name in names for pair in around[name].value_counts(normalize=True).sort(name).rows()
        ]
        low, high = of_kind.shares
        if not (fitting := [(name, value) for name, value, share in shares if value and low <= share <= high]):
            return None
        subset = rng.choice(fitting)
    columns, changed = _with_fault(gate, fault, rows, subset, rng)
    if changed.sum() < of_kind.least_faulty or (subset and changed.sum() > 3 * of_kind.shares[1] * length):
        return None
    # A backlog looks ahead, so its verdicts may differ from well before the fault.
    start = [place for place in clean.places if place.row <= max(0, first - (0 if live else WINDOW))][-1]
    stop = rows.stop + _AFTERWARDS
    served = serve(judge, columns, start, stop, live=live)
    good = served.held & ~changed & ~clean.held
    decimals = {name: gate.stream.measures.get(name) for name in (*gate.stream.measures, fault.field)}
    by_field = {name: own & ~clean.held for name, own in served.by_field.items()}
    own = [incident for incident in served.incidents if incident.cause.field == fault.field]
    conversions = [one.finding.guess.conversion if one.finding.guess else None for one in own]
    named = max(own, key=lambda one: one.last_position - one.since_offset).finding.subset if own else None
    return Trial(
        stream=gate.stream.name,
        kind=kind,
        fault=replace(fault, change=None),
        rows=rows,
        subset=subset,
        faulty=int(changed.sum()),
        leaked=int((changed & ~served.held).sum()),
        good=int((served.held & ~clean.held if kind == "harmless" else good)[:stop].sum()),
        conversions=[one for one in dict.fromkeys(conversions) if isinstance(one, Rescaled)],
        is_named=bool(own) and isinstance(conversions[-1], Rescaled),
        names_subset=bool(named and subset) and (named.name, named.digest) == (subset[0], value_digest(subset[1])),
        aftermath=aftermath(judge, truth, columns, decimals, served, by_field, range(max(0, first - 1000), stop)),
    )


def _with_fault(
    gate: Gate, fault: Fault, rows: range, subset: tuple[str, object] | None, rng: random.Random
) -> tuple[Columns, np.ndarray]:
    """The whole stream, and true for the records that differ."""
    truth = gate.served[0]
    frame, part = truth.frame, truth.frame[rows.start : rows.stop]
    before = pl.concat([gate.history[fault.field], frame[fault.field][: rows.start]]).drop_nulls()
    changed = np.zeros(len(truth), bool)
    for name, values in applied(fault, gate.stream, part, before[-1], rng).items():
        # A sentinel is no reading, so no conversion touches it.
        for sentinel in next(field.sentinels for field in gate.contract.fields if field.name == name):
            values = part[name].zip_with(part[name].eq_missing(sentinel), values)
        if subset:
            values = values.zip_with(part[subset[0]].eq_missing(subset[1]), part[name])
        changed[rows.start : rows.stop] |= values.ne_missing(part[name]).to_numpy()
        frame = frame.with_columns(pl.concat([frame[name][: rows.start], values, frame[name][rows.stop :]]).rechunk())
    return Columns(frame, truth.faults), changed
