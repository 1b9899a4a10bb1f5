"""A registry that is away, wrong or unwilling makes the gate wait, and never costs a record."""

import json
import time

import pytest

from gatekeeper.findings.finding import Finding
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.http import RegistryError
from gatekeeper.kafka.registry.lookups import MISS_TTL_S
from tests.servers.registry import FaultyRegistry
from tests.support.judging import body, framed, record
from tests.support.stream import READING, offsets, readings

HTML = "text/html"
ANSWERS = {
    "unavailable": (503,),
    "unauthorised": (401,),
    "forbidden": (403,),
    "throttled": (429,),
    "redirected": (302,),
    "a proxy's 404": (404, "<html>Not Found</html>", HTML),
    "a 404 with another code": (404,),
    "a login page": (200, "<html>Log in</html>", HTML),
    "an empty body": (200, ""),
    "an empty object": (200, {}),
}


def by_id(_, path):
    return path.startswith("/schemas/")


def client(registry):
    return Registry(Connection({}, {"url": registry.url}), "orders")


@pytest.mark.parametrize("answer", ANSWERS)
def test_only_the_registrys_own_word_makes_an_id_unknown(registry, answer):
    schema_id = registry.register("orders-value", json.dumps(READING)).id
    asking = client(registry)
    registry.fail(*ANSWERS[answer], only=by_id)

    with pytest.raises(RegistryError):
        asking.lookup(schema_id)
    registry.heal()

    assert asking.lookup(schema_id).name == "Reading"


def test_a_miss_is_remembered_briefly(registry):
    registry.register("orders-value", json.dumps(READING))
    now = 0.0
    asking = Registry(Connection({}, {"url": registry.url}), "orders", clock=lambda: now)

    verdicts = [asking.lookup(2) for _ in range(100)]
    asked = sum(by_id(*request) for request in registry.requests)
    assert registry.register("orders-value", json.dumps(record("Later"))).id == 2
    now += 1
    soon = asking.lookup(2)
    now += 60

    assert ({verdict.reason for verdict in verdicts}, asked) == ({"unknown_schema"}, 2)
    assert isinstance(soon, Finding)
    assert asking.lookup(2).name == "Later"


def test_an_id_resolved_before_vouches_for_a_registry_without_the_topics_subject(registry):
    known = registry.register("named.by.record", json.dumps(READING)).id
    asking = client(registry)

    asking.fetch_all([2**30, known])
    assert asking.lookup(2**30).reason == "unknown_schema"
    with pytest.raises(RegistryError, match="knows neither schema 77 nor the subject orders-value"):
        client(registry).lookup(77)


@pytest.mark.parametrize("answer", ["unavailable", "unauthorised", "a proxy's 404"])
def test_the_gate_waits_out_a_failure_to_resolve_a_new_id(stream, registry, answer):
    stream.create()
    stream.send(readings([1, 500, 2]))
    registry.fail(*ANSWERS[answer], only=by_id)
    process = stream.start()

    process.wait_for(lambda: process.logs("waiting"), what="the wait to begin")
    process.wait_for(lambda: process.metric("registry_errors_total") >= 3, what="retries")
    assert (process.get("/healthz")[0], process.get("/readyz")[0]) == (200, 503)
    assert (process.metric("waiting", dependency="registry"), process.metric("records_total")) == (1, 0)
    assert stream.validated() == stream.quarantined() == []
    registry.heal()

    stream.await_verdicts(process, 3)
    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0, 2], [1])
    assert len(process.logs("waiting")) == 1


def test_the_gate_keeps_its_place_in_the_group_through_an_outage_longer_than_the_poll_interval(stream, registry):
    stream.create()
    process = stream.start("-X", "max.poll.interval.ms=3000", "-X", "session.timeout.ms=3000").wait_ready()
    records = stream.encode(readings([1, 2]))
    registry.hang()
    stream.send_raw(records)

    # Each failure takes a third of the poll interval, besides the pauses between them.
    process.wait_for(lambda: process.metric("registry_errors_total") >= 4, 60, "several timeouts")
    assert "waiting: the registry cannot be reached" in process.get("/readyz")[1]
    registry.heal()

    stream.await_verdicts(process, 2)
    assert offsets(stream.validated()) == [0, 1]
    assert len(process.logs("partitions_restored")) == 1


def test_the_wrong_registry_quarantines_nothing(stream):
    stream.create()
    stream.send(readings([1, 2]))

    with FaultyRegistry() as empty:
        process = stream.start(registry_url=empty.url)
        (waiting,) = process.wait_for(lambda: process.logs("waiting"), what="the wait to begin")
        assert process.terminate() == 0

    assert "probably not the one that this topic's producers use" in waiting["error"]
    assert stream.quarantined() == []


def test_a_flood_of_unknown_ids_is_quarantined_record_by_record(stream):
    stream.create()
    (good,) = stream.encode(readings([1]))
    stream.send_raw([*(framed(2**25 + index, body(READING, readings([1])[0])) for index in range(1200)), good])

    stream.run()

    assert (len(stream.quarantined()), offsets(stream.validated())) == (1200, [1200])


def registered(registry, stream):
    return [
        path for method, path in registry.requests if method == "POST" and f"{stream.topic}.validated-value" in path
    ]


def test_only_forwarded_schemas_are_registered_under_the_validated_subject(stream, registry):
    stream.create()
    stream.send([{"id": 1}], record("Broken", id="long"))
    stream.send(readings([1, 2]))

    stream.run()

    assert len(registered(registry, stream)) == 1
    downstream = Registry(Connection({}, {"url": registry.url}), f"{stream.topic}.validated")
    assert downstream.lookup(downstream.newest().id).name == "Reading"


def test_registering_can_be_turned_off_and_a_refusal_is_only_a_warning(stream, registry):
    stream.create()
    records = stream.encode(readings([1]))
    stream.send_raw(records)
    stream.run("--no-register-schemas")
    assert registered(registry, stream) == []
    stream.send_raw(records)
    registry.fail(403, only=lambda method, _: method == "POST")

    process = stream.run()

    assert [line["level"] for line in process.logs("schema_not_registered")] == ["warning"]
    assert offsets(stream.validated()) == [0, 1]


def test_a_reader_can_be_named_by_its_subject(stream, registry):
    stream.create("reader_schemas: [{subject: model, version: 1}]\nfields: {level: double}")
    assert "the registry has no model version 1" in stream.run(exit_code=2).output
    registry.register("model", json.dumps(record("Reading", id="int")))
    stream.send(readings([1]))

    stream.run()

    assert b"model version 1 cannot read the record" in dict(stream.quarantined()[0].headers())["gatekeeper.detail"]


def test_an_id_that_was_unknown_long_ago_is_asked_for_again(stream, registry):
    stream.create("fields: {level: double}\nwindow: {max_wait: 0}")
    stream.send(readings([1]))
    early = framed(2, body(READING, readings([1])[0]))
    stream.send_raw([early])
    process = stream.start()
    stream.await_verdicts(process, 2)
    assert registry.register(f"{stream.topic}-value", json.dumps(READING | {"doc": "new"})).id == 2
    time.sleep(MISS_TTL_S)

    stream.send_raw([early])

    stream.await_verdicts(process, 3)
    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0, 2], [1])
