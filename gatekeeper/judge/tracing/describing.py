"""A trace as a finding."""

from dataclasses import replace

import numpy as np
import polars as pl

from gatekeeper.contract.model import Contract
from gatekeeper.findings.figures import first_few, quoted
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import Guess, GuessKind
from gatekeeper.findings.window_kinds import TraceKind
from gatekeeper.judge import guesses
from gatekeeper.judge.causes.explaining import explain
from gatekeeper.judge.tracing.following import Followed
from gatekeeper.judge.tracing.tracer import FieldTracer
from gatekeeper.judge.tracing.traces import Damage
from gatekeeper.judge.windows.measure import ENOUGH_VALUES

_KINDS = {
    Damage.RESCALED: TraceKind.MOVED,
    Damage.NULL: TraceKind.NULL,
    Damage.ZERO: TraceKind.ZERO,
    Damage.STUCK: TraceKind.STUCK,
    Damage.ROUNDED: TraceKind.ROUNDED,
    Damage.NEW_CODE: TraceKind.NEW_CODE,
    Damage.BROKEN_RULES: TraceKind.BROKEN_RULES,
}


def finding_of(contract: Contract, tracer: FieldTracer, followed: Followed, of_window: Finding | None) -> Finding:
    """`of_window` is what the window's rule says, if the window fails. That can compare with the profile too."""
    outlook, watch, trace = tracer.outlook, tracer.watch, followed.trace
    assert tracer.skipped is not None
    rows, damage = outlook.batch.frame.slice(outlook.rows.start, len(outlook.rows)), trace.effect.damage
    faulty = pl.Series(followed.faulty)
    # Later records of the subset may be faulty ones that the trace has not reached.
    trusted = pl.Series(~tracer.skipped & ~(followed.members & (outlook.offsets >= trace.onset_offset)))
    values, figures = rows[watch.name], dict[str, object](count=int(faulty.sum()))
    if damage is Damage.RESCALED:
        own = values.filter(trusted & pl.Series(followed.members)).cast(pl.Float64)
        figures["median"] = _median(values.filter(faulty).cast(pl.Float64))
        figures["usual_median"] = _median(own if own.count() else values.filter(trusted).cast(pl.Float64))
    elif damage is Damage.STUCK:
        figures["value"] = values.filter(faulty).cast(pl.Float64).first()
    elif damage is Damage.ROUNDED:
        figures["step"] = trace.effect.factor * (watch.tick or 1)
    elif damage is Damage.NEW_CODE and not (contract.has_sensitive_field or (watch.learned and watch.learned.digests)):
        codes, figures["more"] = first_few(values.filter(faulty).unique().sort().to_list(), 3)
        figures["codes"] = [*map(quoted, codes)]
    guess: Guess | None
    if damage is Damage.NULL:
        guess = (GuessKind.PARTLY_LOST if trace.scattered else GuessKind.NOT_FILLED_IN).guess()
    elif damage is Damage.ZERO:
        guess = guesses.stuck(0)
    else:
        guess = explain(contract, watch.field, rows, faulty, trusted, watch.model.segment)
    if of_window and of_window.guess and guess is None:
        has_evidence = trusted.sum() >= ENOUGH_VALUES and of_window.guess.is_change_of_unit
        is_belied = damage is Damage.RESCALED and of_window.guess.kind is GuessKind.ROUNDED
        guess = None if has_evidence or is_belied or trace.subset else of_window.guess
    if of_window and trace.subset is None:
        return replace(of_window, guess=guess)
    return replace(_KINDS[damage].finding(watch.name).with_figures(**figures), guess=guess, subset=trace.subset)


def _median(values: pl.Series) -> float | None:
    """Of those that are not zero, which every factor leaves as it is."""
    numbers = values.to_numpy()
    numbers = numbers[np.isfinite(numbers) & (numbers != 0)]
    return float(np.median(numbers)) if len(numbers) else None
