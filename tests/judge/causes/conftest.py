from functools import cache

import pytest

from gatekeeper.contract.loader import load_contract
from tests.support.evidence import TILLS
from tests.support.judging import write_contract


@pytest.fixture(scope="session")
def contract_of(tmp_path_factory):
    return cache(lambda text: load_contract(write_contract(tmp_path_factory.mktemp("contract"), text)))


@pytest.fixture(scope="session")
def contract(contract_of):
    return contract_of(TILLS)
