"""A made-up stream of till lines from many stores, through five pods, in three currencies. It is learned once."""

import random
from datetime import timedelta
from functools import cache

import polars as pl

from tests.judge.drift.stations import START, Gate, learned_from

HISTORY, SERVED = 12_000, 6000
ROW = pl.int_range(pl.len())
_RATES = {"EUR": 1, "PLN": 4.3, "HUF": 390}


@cache
def lines():
    rng, rows = random.Random(3), []
    stores = [f"store-{number}" for number in range(200)]
    for number in range(HISTORY + SERVED):
        currency = rng.choices(list(_RATES), [60, 25, 15])[0]
        rows.append(
            {
                "at": START + timedelta(seconds=number),
                "host": f"pod-{rng.randrange(5)}",
                "store": rng.choices(stores, [2.2] + [1] * 199)[0],
                "currency": currency,
                "price": round(_RATES[currency] * rng.lognormvariate(2, 0.25), 2),
                "weight": None if rng.random() < 0.02 else round(rng.lognormvariate(6, 0.3)),
            }
        )
    return pl.DataFrame(rows)


@cache
def learned_once():
    return learned_from(lines()[:HISTORY])


def till_gate(folder, more="", **rules):
    return Gate(folder, more, learned_once(), **rules)


def clean(count=SERVED):
    return lines().slice(HISTORY, count)


def spoiled(rows, first, stop, where=True, **changes):
    """With expressions in place of some values of the rows from `first` up to `stop`."""
    chosen = ROW.is_between(first, stop - 1) & where
    return rows.with_columns(
        pl.when(chosen).then(change).otherwise(name).cast(rows[name].dtype).alias(name)
        for name, change in changes.items()
    )


def changed_rows(rows):
    before = clean(rows.height)
    differs = [rows[name].ne_missing(before[name]) for name in rows.columns]
    return pl.select(pl.any_horizontal(differs)).to_series().arg_true().to_list()


def episodes(outcome):
    """Each that opened, as its field, its subset and its action."""
    opened = [change.incident for change in outcome.changes if change.opened]
    return [(one.cause.field, one.finding.subset and one.finding.subset.label, one.action.value) for one in opened]


def marked_rows(outcome):
    return [row for row, found in enumerate(outcome.violations) if any(one.action == "mark" for one in found)]
