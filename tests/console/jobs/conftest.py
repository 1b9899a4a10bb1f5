"""Consoles that are stopped when their test ends."""

import pytest

from tests.console.jobs.office import Office


@pytest.fixture
def office(stream):
    """Call it once the stream has its contract."""
    opened = []

    def start(**options):
        opened.append(Office(stream, **options))
        return opened[-1]

    yield start
    for each in opened:
        each.stop()
        assert [line for line in each.log if "exception" in line] == []
