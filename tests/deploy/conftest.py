"""The fixtures of the deployment tests: Helm, and commands run as a container would run them."""

import sys

import pytest

from tests.deploy.chart import Helm
from tests.deploy.containers import Containers
from tests.servers.conda import missing_program, program
from tests.support.availability import unavailable


@pytest.fixture(scope="session")
def tool():
    """Gives the path of a program from conda-forge."""

    def find(name):
        if missing := missing_program(name):
            unavailable(f"needs {name}, but {missing}")
        return program(name)

    return find


@pytest.fixture(scope="session")
def helm(tool, tmp_path_factory):
    return Helm(tool("helm"), tmp_path_factory.mktemp("helm"))


@pytest.fixture
def containers(tmp_path):
    started = Containers(tmp_path)
    yield started
    for child in started.children:
        child.kill()
        # pytest shows this only for a test that failed.
        sys.stdout.write(f"The output of process {child.pid} ends:\n{child.output[-4000:]}\n")
