"""The sign-in provider, the people who use a console, and the topics that it shows."""

from contextlib import ExitStack, closing
from functools import partial

import pytest

from tests.console.journeys.people import Person
from tests.console.journeys.topics import GuardedTopic
from tests.servers.oidc import OpenIdProvider


@pytest.fixture(scope="module")
def provider():
    with OpenIdProvider() as server:
        yield server


@pytest.fixture(scope="module")
def people(browser):
    """By user. They stay signed in from one test to the next."""
    with ExitStack() as stack:
        yield {user: _enter(stack, browser, user) for user in ("asha", "ben", "vera")}


@pytest.fixture
def person(people):
    """Gives one of `people`, whose page is closed after the test so that it asks the console for nothing more."""
    yield people.get
    for each in people.values():
        if each.url != "about:blank":
            each.open("about:blank")


@pytest.fixture
def newcomer(browser):
    """Gives someone whose browser has no cookie yet."""
    with ExitStack() as stack:
        yield partial(_enter, stack, browser)


@pytest.fixture(scope="module")
def guarded(kafka, lasting_registry, tmp_path_factory):
    """Gives a topic whose contract has this name, which no other test may use."""
    return lambda name: GuardedTopic(kafka, lasting_registry, name, tmp_path_factory.mktemp(name))


def _enter(stack, browser, user=None):
    return stack.enter_context(closing(browser.another(partial(Person, user))))
