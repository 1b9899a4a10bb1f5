"""Amounts that scatter widely, differ a hundredfold by currency, and are negative for refunds."""

import random
from functools import cache

import polars as pl
import pytest

from tests.judge.drift.stations import Gate, learned_from
from tests.judge.tracing.tills import ROW, episodes, spoiled

col = pl.col
HISTORY = 9000
_USUAL = {840: 40, 978: 35, 392: 5000, 356: 2500}


@cache
def payments():
    rng, rows = random.Random(1), []
    for _ in range(HISTORY + 2500):
        currency = rng.choices(list(_USUAL), [47, 31, 13, 9])[0]
        amount = round(_USUAL[currency] * rng.lognormvariate(0, 0.7), 2) * (-1 if rng.random() < 0.05 else 1)
        rows.append({"host": f"pod-{rng.randrange(5)}", "currency": currency, "amount": amount})
    return pl.DataFrame(rows)


@cache
def learned_once():
    return learned_from(payments()[:HISTORY], window_size=150)


def sent(folder, where, **changes):
    """The outcome, and the rows that were changed."""
    clean = payments()[HISTORY:]
    rows = spoiled(clean, 730, 2000, where, **changes)
    return Gate(folder, learned=learned_once()).send(rows), (rows["amount"] != clean["amount"]).arg_true().to_list()


@pytest.mark.parametrize("where", [True, col("host") == "pod-2"], ids=["all", "one"])
def test_a_deployment_that_renames_pods_is_no_drift(tmp_path, where):
    outcome, _ = sent(tmp_path, where, host=col("host") + "-b7f4")

    assert not any(outcome.violations)


def test_holding_a_currency_of_large_amounts_does_not_fail_the_windows_of_the_others(tmp_path):
    outcome, faulty = sent(tmp_path, col("currency") == 356, amount=col("amount") * 100)

    assert (outcome.quarantined, episodes(outcome)) == (faulty, [("amount", "currency=356", "quarantine")])


@pytest.mark.parametrize(("currency", "is_held"), [(999, False), (356, True)], ids=["new", "known"])
def test_zeros_are_a_fault_only_in_a_currency_that_had_amounts(tmp_path, currency, is_held):
    chosen = (col("currency") == 356) & (ROW % 2 == 0 if currency == 999 else True)

    outcome, faulty = sent(tmp_path, chosen, currency=pl.lit(currency), amount=pl.lit(0))

    assert outcome.quarantined == (faulty if is_held else [])


def test_the_largest_double_from_one_pod_is_traced(tmp_path):
    outcome, faulty = sent(tmp_path, col("host") == "pod-2", amount=pl.lit(1.7976931348623157e308))

    assert outcome.quarantined == faulty


def test_a_moderate_factor_from_one_pod_is_held(tmp_path):
    outcome, faulty = sent(tmp_path, col("host") == "pod-2", amount=(col("amount") * 3.5).round(2))

    assert len({*outcome.quarantined} ^ {*faulty}) < 0.1 * len(faulty)


@pytest.mark.parametrize("factor", [0.5, 2.2])
def test_a_step_in_every_currency_is_held_and_is_no_change_of_unit(tmp_path, factor):
    outcome, faulty = sent(tmp_path, True, amount=(col("amount") * factor).round(2))

    assert len({*outcome.quarantined} ^ {*faulty}) < 0.1 * len(faulty)
    assert not any(one.guess and one.guess.conversion for found in outcome.violations for one in found)


def test_amounts_beyond_any_real_size_can_be_learned():
    learned = learned_from(payments()[:1000].with_columns(col("amount") * 1e160))

    assert learned.profile.models["amount"].magnitudes is None


def test_one_of_many_cities_may_begin_to_report_a_measure(tmp_path):
    rng = random.Random(2)
    stock = pl.Series([round(rng.uniform(4, 9), 1) for _ in range(7000)])
    cities = pl.select(city="city " + (pl.int_range(7000) % 24).cast(pl.String), stock=stock)
    silent = col("city").is_in([f"city {number}" for number in range(8)]) & (ROW < 6000)
    rows = cities.with_columns(stock=pl.when(~silent).then("stock"))
    learned = learned_from(rows[:6000])

    assert "combinations with stock" in learned.profile.fields["city"].limits
    assert Gate(tmp_path, learned=learned).send(rows[6000:]).quarantined == []
