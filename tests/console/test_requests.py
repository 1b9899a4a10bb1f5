"""The console refuses a request for its host name or its method before it looks at any contract."""

import pytest

from gatekeeper.console.console import console_app


@pytest.mark.parametrize(
    ("method", "host", "status"),
    [
        ("GET", "localhost:8080", 404),
        ("GET", "[::1]:8080", 404),
        ("GET", "GATE.example", 404),
        ("GET", "other.example", 421),
        ("GET", "localhost,other.example", 421),
        ("POST", "localhost", 405),
    ],
)
def test_only_a_read_under_a_known_name_reaches_the_pages(method, host, status):
    client = console_app({}, ["gate.example"]).test_client()

    answer = client.open("/rides", method=method, headers={"Host": host})

    assert answer.status_code == status
    assert "Content-Security-Policy" in answer.headers
