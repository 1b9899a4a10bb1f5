"""One OpenID provider for these tests, which each of them finds as it was at the start."""

import pytest

from tests.servers.oidc import OpenIdProvider


@pytest.fixture(scope="session")
def running_provider():
    with OpenIdProvider() as server:
        yield server


@pytest.fixture
def provider(running_provider):
    running_provider.changes.clear()
    running_provider.requests.clear()
    return running_provider
