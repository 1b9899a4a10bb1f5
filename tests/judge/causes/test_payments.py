"""Payments in five currencies, where a value that is wrong in one is usual in another."""

import numpy as np
import pytest

from gatekeeper.findings.guesses import Rescaled
from gatekeeper.judge.causes.escapes import escaped_rows
from gatekeeper.judge.causes.explaining import explain
from gatekeeper.judge.causes.sorting import Remedy, sort_held
from tests.support.evidence import between, evidence, examined, field_of

LENGTH = 9000
RNG = np.random.default_rng(1)
KIND = RNG.choice(5, LENGTH, p=[0.45, 0.3, 0.13, 0.1, 0.02])
CURRENCY = np.array(["USD", "EUR", "JPY", "INR", "KWD"])[KIND]
MINOR_UNITS = np.array([100, 100, 1, 100, 1000])[KIND]
SIZE = np.array([40, 35, 5000, 2500, 12])[KIND] * RNG.lognormal(0, 0.7, LENGTH) * RNG.choice([1] * 19 + [-1], LENGTH)
AMOUNT = np.where(CURRENCY == "JPY", SIZE.round(), SIZE.round(2))
PODS = RNG.choice([b"pod-1", b"pod-2", b"pod-3", b"pod-4", b"pod-5"], LENGTH)
FAULT = between(4200, 6300, LENGTH)
OF_POD_1, IN_YEN = FAULT & (PODS == b"pod-1"), FAULT & (CURRENCY == "JPY")


@pytest.fixture(scope="module")
def contract(contract_of):
    fields = "{currency: {type: string}, amount: {type: double, nullable: true, drift: {by: currency}}}"
    return contract_of(f"producer: {{header: x-host}}\nfields: {fields}")


def asked(contract, held, amount=AMOUNT, currency=CURRENCY):
    rows = examined(contract, PODS, currency=currency.tolist(), amount=amount.tolist())
    return contract, field_of(contract, "amount"), [evidence(rows, held)]


def guess(contract, field, parts):
    return explain(contract, field, parts[0].rows, parts[0].held, parts[0].trusted)


def fixed(plan):
    return plan.fixed[0].fill_null(np.nan).to_numpy()


@pytest.mark.parametrize(
    ("relabelled", "held"),
    [
        (IN_YEN, IN_YEN),
        (IN_YEN & OF_POD_1, IN_YEN & OF_POD_1),
        (OF_POD_1, OF_POD_1 & (abs(AMOUNT) > 500)),
        (OF_POD_1, OF_POD_1),
    ],
)
def test_yen_that_are_labelled_as_dollars_are_not_taken_for_cents(contract, relabelled, held):
    question = asked(contract, held, currency=np.where(relabelled, "USD", CURRENCY))

    plan = sort_held(*question)

    assert (guess(*question), plan.cause, plan.count(Remedy.UNSURE)) == (None, None, held.sum())


def test_cents_are_undone_though_they_look_like_yen(contract):
    faulty = FAULT & (CURRENCY == "USD")
    question = asked(contract, faulty, np.where(faulty, (AMOUNT * 100).round(), AMOUNT))

    assert guess(*question).conversion == Rescaled(100)
    assert fixed(sort_held(*question))[faulty].tolist() == AMOUNT[faulty].tolist()


@pytest.mark.parametrize("held", [OF_POD_1, OF_POD_1 & (CURRENCY != "JPY"), FAULT])
def test_a_segment_with_a_factor_of_its_own_stays_and_one_with_none_is_left_alone(contract, held):
    question = asked(contract, held, np.where(held, (AMOUNT * MINOR_UNITS).round(), AMOUNT))

    plan = sort_held(*question)

    is_fixed = ~np.isnan(fixed(plan))
    assert fixed(plan)[is_fixed].tolist() == AMOUNT[is_fixed].tolist()
    assert is_fixed.sum() > 0.9 * (held & (MINOR_UNITS == 100)).sum()
    assert set(plan.remedies[0].filter(held & (CURRENCY == "KWD"))) == {Remedy.UNSURE}
    assert not escaped_rows(*question)[0].any()


@pytest.mark.parametrize("changed", [between(3000, LENGTH, LENGTH), between(0, 7500, LENGTH)])
def test_records_beyond_a_real_step_are_not_compared_with(contract, changed):
    truth, faulty = np.where(changed, AMOUNT * 3, AMOUNT).round(2), FAULT & (CURRENCY == "INR")
    question = asked(contract, faulty, np.where(faulty, (truth * 100).round(), truth))

    assert fixed(sort_held(*question))[faulty].tolist() == truth[faulty].tolist()
    assert not escaped_rows(*question)[0].any()


@pytest.mark.parametrize("lost", [None, 0.0])
def test_nulls_that_come_naturally_have_not_escaped(contract, lost):
    natural = (CURRENCY == "KWD") | (np.random.default_rng(2).random(LENGTH) < 0.05)
    faulty = FAULT & (CURRENCY == "INR") & ~(natural & (lost == 0))
    amount = np.where(faulty, lost, np.where(natural, None, AMOUNT))

    assert not escaped_rows(*asked(contract, faulty, amount))[0].any()
