"""A pytest plugin that decides which tests run and in what order: `--quick`, and no skipping in CI."""

import os

import pytest

_SERVER_FIXTURES = {"jvm", "prometheus_program", "tool", "browser"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests that are marked servers or slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "servers: needs a program other than Python; set by asking for its fixture")
    config.addinivalue_line("markers", "slow: needs only Python, but takes too long for --quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.servers)
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)
    # Files that wait for servers go first, so that the short ones fill the workers' last minutes.
    waiting = {item.path for item in items if item.get_closest_marker("servers")}
    items.sort(key=lambda item: item.path not in waiting)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped_in_ci((yield))


def _is_quick(item):
    return not (item.get_closest_marker("servers") or item.get_closest_marker("slow"))


def _failed_if_skipped_in_ci(report):
    """Nobody reads the output of a run that passed, so there a skip would count as a success."""
    if report.skipped and os.environ.get("CI", "").lower() == "true":
        *_, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"{reason}, and CI=true allows no skipping"
    return report
