"""The extension is safe to call wrongly. None of its clients here has a broker."""

import sys

import numpy as np
import pytest
from confluent_kafka import Consumer, KafkaError, Producer

from gatekeeper.kafka.compiled.library import with_plugin
from tests.support.waiting import wait_until

QUIET = {"log_level": 0}


def numbers(*given):
    return np.array(given, np.int64)


def column(data, starts, sizes):
    return data, numbers(*starts), numbers(*sizes)


ONE_RECORD = {
    "topic": "t",
    "partition": 0,
    "timestamps_ms": numbers(5),
    "keys": column(b"key", [0], [3]),
    "values": column(b"a value", [2], [5]),
    "header_parts": column(b"nv", [0, 1], [1, 1]),
    "first_headers": numbers(0),
    "header_counts": numbers(1),
    "dropped": (b"old",),
    "added": ((b"at", (b"p" * 300, numbers(-(2**63)))), (b"why", column(b"", [0], [-1]))),
}
WRONG = {
    "late-start": ({"keys": column(b"key", [4], [0])}, ValueError),
    "negative-start": ({"keys": column(b"key", [-1], [1])}, ValueError),
    "late-end": ({"values": column(b"abc", [1], [3])}, ValueError),
    "overflowing-end": ({"values": column(b"abc", [1], [2**63 - 1])}, ValueError),
    "no-size": ({"values": column(b"abc", [0], [])}, ValueError),
    "short-column": ({"keys": column(b"", [], [])}, ValueError),
    "more-timestamps": ({"timestamps_ms": numbers(1, 2)}, ValueError),
    "negative-header": ({"first_headers": numbers(-1)}, ValueError),
    "overflowing-header": ({"first_headers": numbers(2**63 - 1)}, ValueError),
    "too-many-headers": ({"header_counts": numbers(2)}, ValueError),
    "overflowing-count": ({"header_counts": numbers(2**63 - 1)}, ValueError),
    "negative-count": ({"header_counts": numbers(-1)}, ValueError),
    "null-name": ({"header_parts": column(b"nv", [0, 1], [-1, 1])}, ValueError),
    "long-prefix": ({"added": ((b"at", (b"p" * 301, numbers(1))),)}, ValueError),
    "no-number": ({"added": ((b"at", (b"p", numbers())),)}, ValueError),
    "short-added": ({"added": ((b"why", column(b"", [0], [1])),)}, ValueError),
    "too-many-added": ({"added": ((b"why", column(b"", [0], [0])),) * 33}, ValueError),
    "too-many-dropped": ({"dropped": (b"old",) * 33}, ValueError),
    "nul-in-topic": ({"topic": "t\0u"}, ValueError),
    "strided": ({"timestamps_ms": numbers(1, 2, 3, 4)[::2]}, ValueError),
    "wide-partition": ({"partition": 2**31}, OverflowError),
    "narrow-numbers": ({"timestamps_ms": np.zeros(2, np.int32)}, TypeError),
    "floats": ({"timestamps_ms": np.ones(1)}, TypeError),
    "swapped-bytes": ({"timestamps_ms": numbers(5).astype(numbers().dtype.newbyteorder())}, TypeError),
    "unaligned": ({"timestamps_ms": memoryview(bytes(9))[1:].cast("q")}, TypeError),
    "list-of-numbers": ({"timestamps_ms": [5]}, TypeError),
    "mutable-data": ({"keys": column(bytearray(3), [0], [3])}, TypeError),
    "list-for-column": ({"keys": [*ONE_RECORD["keys"]]}, TypeError),
    "half-a-column": ({"keys": ONE_RECORD["keys"][:2]}, TypeError),
    "text-name": ({"dropped": ("old",)}, TypeError),
    "list-of-names": ({"dropped": [b"old"]}, TypeError),
    "name-alone": ({"added": (b"why",)}, TypeError),
}


@pytest.fixture
def native(compiled):
    from gatekeeper.kafka.compiled import _native

    return _native


@pytest.fixture
def producing(native):
    producer = Producer(with_plugin(QUIET))
    yield producer, native.adopt(producer)
    producer.purge()


@pytest.fixture
def consuming(native):
    consumer = Consumer(with_plugin({**QUIET, "group.id": "g"}))
    client = native.adopt(consumer)
    yield client
    client.release()
    consumer.close()


@pytest.mark.parametrize(("changed", "error"), WRONG.values(), ids=WRONG)
def test_wrong_columns_raise_and_queue_nothing(producing, changed, error):
    producer, client = producing

    with pytest.raises(error):
        client.produce(*(ONE_RECORD | changed).values())

    producer.purge()
    assert client.take_undelivered() == []


@pytest.mark.parametrize("added", [ONE_RECORD["added"], ((b"why", column(b"", [0], [0])),) * 32], ids=["usual", "most"])
def test_a_record_that_was_queued_and_never_sent_is_reported_once(producing, added):
    producer, client = producing

    assert client.produce(*(ONE_RECORD | {"added": added}).values()) == 1
    producer.purge()

    assert client.take_undelivered() == [(KafkaError._PURGE_QUEUE, "t", 0, b"key", b"value")]
    assert client.take_undelivered() == []


def test_failures_are_each_taken_once_while_the_clients_own_thread_notes_them(native):
    producer = Producer(with_plugin({**QUIET, "message.timeout.ms": 1, "linger.ms": 0}))
    client, values, taken = native.adopt(producer), [b"%d" % number for number in range(300)], []
    for value in values:
        client.produce(*(ONE_RECORD | {"values": column(value, [0], [len(value)])}).values())

    # A poll in between would take librdkafka's locks, and so hide a missing one from ThreadSanitizer.
    wait_until(lambda: taken.extend(client.take_undelivered()) or len(taken) >= len(values))

    assert taken == [(KafkaError._MSG_TIMED_OUT, "t", 0, b"key", value) for value in values]


def test_a_call_keeps_no_reference_to_its_arguments_or_its_results(producing):
    producer, client = producing
    given = [ONE_RECORD["timestamps_ms"], *ONE_RECORD["values"]]
    before = [*map(sys.getrefcount, given)]

    client.produce(*ONE_RECORD.values())
    with pytest.raises(TypeError):
        client.produce(*(ONE_RECORD | {"dropped": ("old",)}).values())
    producer.purge()

    assert [*map(sys.getrefcount, given)] == before
    results = [*client.take_undelivered(), tuple(range(5))]
    assert len({*map(sys.getrefcount, results)}) == 1


@pytest.mark.parametrize(("timeout_ms", "most"), [(-1, 1), (0, 0), (0, -1), (0, 1_000_001)])
def test_a_poll_that_would_not_end_or_takes_too_much_raises(consuming, timeout_ms, most):
    with pytest.raises(ValueError, match="a poll must end"):
        consuming.consume(timeout_ms, most)


def test_only_a_consumers_partition_can_be_forwarded(consuming, producing):
    with pytest.raises(ValueError, match="t has no partition -1"):
        consuming.forward("t", -1)
    with pytest.raises(RuntimeError, match="t/0 has no queue"):
        producing[1].forward("t", 0)
    producing[1].release()


def test_a_client_that_is_released_or_has_outlived_its_owner_raises(native, consuming):
    assert consuming.consume(0, 1) == []
    consuming.release()
    producer = Producer(with_plugin(QUIET))
    orphan = native.adopt(producer)
    orphan.produce(*ONE_RECORD.values())
    producer.purge()
    del producer

    for client in (consuming, orphan):
        for call, arguments in (("consume", (0, 1)), ("forward", ("t", 0)), ("produce", ONE_RECORD.values())):
            with pytest.raises(RuntimeError, match="the client is closed"):
                getattr(client, call)(*arguments)
    assert len(orphan.take_undelivered()) == 1


def test_only_the_newest_client_with_the_plugin_is_adopted_and_only_once(native):
    older, newer, plain = Producer(with_plugin(QUIET)), Producer(with_plugin(QUIET)), Producer(QUIET)
    native.adopt(newer)
    _other = Producer(with_plugin(QUIET))

    for wrong in (older, newer, plain, None):
        with pytest.raises(OSError, match="did not announce this client"):
            native.adopt(wrong)
    with pytest.raises(TypeError):
        native.Client()
