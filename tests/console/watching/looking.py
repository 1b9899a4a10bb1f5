"""A lookout over some contracts, for a test."""

import json
from contextlib import contextmanager
from io import StringIO

from gatekeeper.console.watching.lookout import Lookout
from gatekeeper.contract.loader import load_contract
from gatekeeper.kafka.connection import Connection
from gatekeeper.monitoring.logs import make_logger


@contextmanager
def watching(properties, *files, group=None, **options):
    """Yields a watch for each contract, and checks that no thread met an error that was not foreseen."""
    log = StringIO()
    connection = Connection(properties if isinstance(properties, dict) else {"bootstrap.servers": properties}, {})
    with Lookout(connection, map(load_contract, files), group, make_logger(log, str, True), **options) as lookout:
        yield list(lookout.watches.values())
    assert [line for line in map(json.loads, log.getvalue().splitlines()) if line["level"] == "error"] == []


def fresh(watch):
    watch.refresh()
    return watch.snapshot(60)
