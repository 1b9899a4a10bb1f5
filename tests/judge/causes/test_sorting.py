import numpy as np

from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.guesses import Rescaled
from gatekeeper.judge.causes.escapes import escaped_rows
from gatekeeper.judge.causes.sorting import Remedy, joint_remedies, sort_held
from tests.support.evidence import between, evidence, examined
from tests.support.judging import write_contract


def test_paise_are_fixed_and_the_good_records_of_their_window_released(tmp_path):
    contract = load_contract(write_contract(tmp_path, "fields: {fare: {type: long}}"))
    fares, faulty = np.random.default_rng(1).integers(280, 320, 1500), between(990, 1300)
    part = evidence(examined(contract, fare=np.where(faulty, fares * 100, fares)), between(1000, 1350))

    plan = sort_held(contract, contract.fields[0], [part])

    assert plan.cause.conversion == Rescaled(100)
    assert plan.fixed[0].drop_nulls().to_list() == fares[1000:1300].tolist()
    assert plan.count(Remedy.RELEASE) == 50
    assert joint_remedies([plan, plan])[0].to_list() == plan.remedies[0].to_list()
    assert escaped_rows(contract, contract.fields[0], [part])[0].arg_true().to_list() == list(range(990, 1000))
