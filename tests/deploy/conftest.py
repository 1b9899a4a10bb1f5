"""The fixtures of the deployment tests: Helm, and commands run as a container would run them."""

import sys

import pytest

from tests.deploy.chart import Helm
from tests.deploy.containers import Containers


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
