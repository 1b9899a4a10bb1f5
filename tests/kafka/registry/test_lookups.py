"""No answer of a registry, and no lack of one, holds up the loop or the ids that it does answer for."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.http import RegistryError
from gatekeeper.limits import MAX_LOOKUPS_PER_S, MAX_REGISTRY_ANSWER_BYTES, MAX_WRITERS
from tests.servers.registry_profiles import REDPANDA, ImitatedRegistry
from tests.support.child import free_port
from tests.support.judging import record
from tests.support.registries import client_of, connection_to, lookups, settled
from tests.support.waiting import wait_until

HEAD = b"HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\n\r\n"


def registered(registry, count):
    return [registry.register("orders-value", json.dumps(record(f"R{number}"))).id for number in range(count)]


def of_id(schema_id):
    return lambda _, path: path.startswith(f"/schemas/ids/{schema_id}?")


@contextmanager
def endless(first, piece, pause_s):
    """A server that sends `first` and then `piece` until its client hangs up, which sets `hung_up`."""
    listener, hung_up = socket.create_server(("127.0.0.1", 0)), threading.Event()

    def serve():
        with suppress(OSError), listener.accept()[0] as peer:
            peer.sendall(first)
            for _ in range(5000):
                peer.sendall(piece)
                time.sleep(pause_s)
            return
        hung_up.set()

    threading.Thread(target=serve, daemon=True).start()
    with listener:
        yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}", hung_up=hung_up)


@pytest.mark.slow
@pytest.mark.parametrize("first", [b"HTTP/1.1 200 OK\r\nX-Slow: ", HEAD], ids=["headers", "body"])
def test_an_answer_that_drips_for_ever_is_cut_off(first):
    with endless(first, b"x", 0.02) as server:
        with pytest.raises(RegistryError, match=r"no whole answer within 1 s"):
            Registry(connection_to(server, timeout="1"), "orders").newest()

        assert server.hung_up.wait(30)


def test_an_answer_that_grows_for_ever_is_cut_off():
    problem = f"over the limit of {MAX_REGISTRY_ANSWER_BYTES:,} bytes"

    with endless(HEAD, b" " * 2**20, 0) as server, pytest.raises(RegistryError, match=problem):
        Registry(connection_to(server, timeout="60"), "orders").newest()


@pytest.mark.slow
def test_an_address_that_hangs_or_refuses_gives_way_to_the_next(registry):
    registered(registry, 1)

    with endless(HEAD, b"x", 0.02) as slow:
        urls = f"{slow.url},http://127.0.0.1:{free_port()},{registry.url}"

        assert Registry(Connection({}, {"url": urls, "timeout": "2"}), "orders").lookup(1).name == "R0"


@pytest.mark.slow
@pytest.mark.parametrize("status", [403, 500])
def test_an_id_that_fails_for_good_waits_alone_and_is_asked_for_ever_less_often(registry, status):
    good, bad = registered(registry, 2)
    registry.fail(status, only=of_id(bad))
    now = 0.0
    client = client_of(registry, clock=lambda: now)

    left = settled(client, [bad, good])
    for _ in range(200):
        now += 0.1
        client.unresolved([bad, good])
        time.sleep(0.005)

    assert (list(left), left[bad].status, client.lookup(good).name) == ([bad], status, "R0")
    assert f"asked for schema {bad}" in left[bad].message
    assert 1 <= client.take_failures() <= 10
    assert client.take_failures() == 0


def test_an_id_that_hangs_holds_up_no_other(registry):
    slow, good = registered(registry, 2)
    registry.hang(only=of_id(slow))
    client = Registry(connection_to(registry, timeout="200"), "orders")
    assert client.unresolved([slow]) == {slow: None}

    wait_until(lambda: client.unresolved([slow, good, 2**30]) == {slow: None}, 30, "the other ids")
    with pytest.raises(RegistryError, match=f"not yet answered for schema {slow}"):
        client.fetch_all([slow], within_s=0.1)
    registry.heal()

    assert settled(client, [slow]) == {}
    assert sum(of_id(slow)(*request) for request in registry.requests) == 1


@pytest.mark.slow
def test_more_ids_than_the_cache_holds_are_fetched_at_a_bounded_rate_and_all_answer_from_memory():
    # Small ids and imported ones queue apart, and the bound is on both together.
    ids = [number + number % 2 * 2**30 for number in range(1, MAX_WRITERS + 21)]
    with ImitatedRegistry(REDPANDA) as registry:
        registry.modes["orders-value"] = "NONE"
        for each in ids:
            registry.register("orders-value", record(f"R{each}"), imported_as=each)
        client, began = client_of(registry), time.monotonic()

        assert settled(client, ids) == {}
        rate = lookups(registry) / (time.monotonic() - began)
        registry.fail(503)

        assert len({client.lookup(each).name for each in ids}) == len(ids)
    assert rate <= MAX_LOOKUPS_PER_S


def test_a_miss_lasts_while_its_batch_waits_for_another_id(registry):
    (slow,) = registered(registry, 1)
    registry.hang(only=of_id(slow))
    now = 0.0
    client = Registry(connection_to(registry, timeout="200"), "orders", clock=lambda: now)
    wait_until(lambda: client.unresolved([slow, 2**30]) == {slow: None}, 30, "the miss")

    now += 10
    registry.heal()

    assert settled(client, [slow, 2**30]) == {}
    # The loop asks once more, in the turn that judges the batch.
    assert client.unresolved([slow, 2**30]) == {}
    assert sum(of_id(2**30)(*request) for request in registry.requests) == 1
    assert settled(client, [slow, 2**30]) == {}
    assert sum(of_id(2**30)(*request) for request in registry.requests) == 2
