"""The guarded topics that the loop's tests drive a turn at a time."""

from contextlib import closing

import pytest

from tests.support.loop import InMemory, OnKafka


@pytest.fixture
def in_memory(registry, topic, tmp_path):
    with closing(InMemory(registry, topic, tmp_path)) as guarded:
        yield guarded


@pytest.fixture
def on_kafka(kafka, registry, topic, tmp_path):
    with closing(OnKafka(kafka, registry, topic, tmp_path)) as guarded:
        yield guarded


@pytest.fixture(params=["in_memory", pytest.param("on_kafka", marks=pytest.mark.servers)])
def guarded(request):
    """A test that asks for this runs on both."""
    return request.getfixturevalue(request.param)
