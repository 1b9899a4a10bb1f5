"""The cause of a fault, if the records around it bear one out."""

import polars as pl

from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.guesses import Guess, GuessKind
from gatekeeper.judge import guesses
from gatekeeper.judge.conversions import best_fit
from gatekeeper.judge.windows.measure import levels_of


def explain(
    contract: Contract,
    field: Field,
    rows: pl.DataFrame,
    suspect: pl.Series,
    trusted: pl.Series,
    segment: str | None = None,
) -> Guess | None:
    """`rows` are of one partition, in order. `segment` names the field that predicts this one, if that is known."""
    values = rows[field.name]
    if values.filter(suspect).null_count() > suspect.sum() / 2:
        return GuessKind.NOT_FILLED_IN.guess()
    if not values.dtype.is_numeric():
        return None
    now, usual = (values.filter(mask).cast(pl.Float64).drop_nulls().drop_nans().sort() for mask in (suspect, trusted))
    if len(now) < 3 or len(usual) < 3:
        return None
    best = best_fit(field, [levels_of(now.to_list())], levels_of(usual.to_list()), True)
    return guesses.converted(field, best[1]) if best else None
