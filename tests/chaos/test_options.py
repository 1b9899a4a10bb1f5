"""A storm is run on what was asked for, or not at all."""

import pytest

from tests.chaos.faults import FAULTS, OF_WORKERS, plan
from tests.chaos.gates import Failure, transport_in

PYTHON = "Kafka transport: Python (the compiled one was not built)"
COMPILED = "Kafka transport: compiled"


@pytest.mark.parametrize(("line", "asked"), [(PYTHON, "python"), (COMPILED, "compiled"), (PYTHON, None)])
def test_the_transport_that_was_asked_for_is_named(line, asked):
    assert transport_in(f"gatekeeper 1\n{line}\nAvro decoder: compiled\n", asked) == line


@pytest.mark.parametrize(("line", "asked"), [(PYTHON, "compiled"), (COMPILED, "python"), ("", "compiled")])
def test_another_transport_is_refused(line, asked):
    with pytest.raises(Failure, match=f"would not use the {asked} transport"):
        transport_in(f"gatekeeper 1\n{line}\nAvro decoder: compiled\n", asked)


def test_only_gates_with_workers_get_the_faults_of_workers():
    assert set(plan(1, 100)).isdisjoint(OF_WORKERS)
    assert set(plan(1, len(FAULTS), workers=2)) == set(FAULTS.values())
