"""A transaction holds the same records on both transports, and names the same one when the broker refuses it."""

import time
from dataclasses import replace
from random import Random

import pytest

from gatekeeper.columns.byte_column import ByteColumn
from gatekeeper.kafka.outputs import one_by_one
from gatekeeper.kafka.transaction import Transactions
from gatekeeper.kafka.transport import DEFAULT_BATCH_BYTES, Aborted, Refused
from tests.support.protocol import WireRecord, fetch_all
from tests.support.topics import read_all, wait_until
from tests.support.transports import OnTransport, copies_of, in_background, on_both

pytestmark = pytest.mark.usefixtures("compiled")

NOW_MS = int(time.time() * 1000)
GOOD = [(NOW_MS, b"key %d" % number, b"value %d" % number, [("own", b"1")]) for number in range(5)]
NOISE = Random(0).randbytes(20_000)
REFUSALS = {
    "no-key": ({"cleanup.policy": "compact"}, {}, (NOW_MS, None, b"v", [])),
    "timestamp": ({"message.timestamp.before.max.ms": 86_400_000}, {}, (1, b"", None, [])),
    "large-for-topic": ({"max.message.bytes": 10_000}, {}, (NOW_MS, b"k", NOISE, [])),
    "large-for-client": ({}, {"message.max.bytes": "10000"}, (NOW_MS, b"k", b"v", [("h", NOISE)])),
}
"""A topic's settings, the client's, and a record that they do not allow."""


@pytest.fixture
def writer(kafka, topic):
    """Gives a new topic, and the transactions that write to it."""

    def make(transport, name="t", config=None, properties=()):
        own = f"{topic}.{transport}.{name}"
        kafka.create_topic(own, 1, config)
        connection = OnTransport(transport, kafka.bootstrap, {"compression.type": "none", **dict(properties)})
        return own, Transactions(connection, own, [own], DEFAULT_BATCH_BYTES)

    return make


def test_a_refused_record_is_named_with_its_cause_and_nothing_is_committed_with_it(kafka, writer):
    def refusal(transport, name):
        config, properties, bad = REFUSALS[name]
        topic, transactions = writer(transport, name, config, properties)
        copies = copies_of(topic, [*GOOD[:3], bad, *GOOD[3:]])
        with pytest.raises(Refused) as raised:
            transactions.commit([copies], [], None)
        transactions.commit([copies_of(topic, GOOD)], [], None)
        transactions.close()
        refused = raised.value
        assert refused.output == [*one_by_one([copies])][3]
        committed = wait_until(lambda: read_all(kafka.bootstrap, topic))
        assert [each.value() for each in committed] == [value for _, _, value, _ in GOOD]
        return str(refused), [flag for flag, is_set in vars(refused).items() if is_set is True]

    def refusals(transport):
        return {
            name: result() for name, result in [(each, in_background(refusal, transport, each)) for each in REFUSALS]
        }

    assert on_both(refusals) == {
        "no-key": ("Broker: Broker failed to validate record", ["for_lack_of_key"]),
        "timestamp": ("Broker: Invalid timestamp", ["for_timestamp"]),
        "large-for-topic": ("Broker: Message size too large", ["too_large"]),
        "large-for-client": ("Unable to produce message: Broker: Message size too large", ["too_large"]),
    }


def test_records_for_a_partition_that_does_not_exist_abort_their_transaction(kafka, writer):
    def failure(transport):
        topic, transactions = writer(transport)
        copies = copies_of(topic, GOOD)
        with pytest.raises(Aborted) as raised:
            transactions.commit([copies, replace(copies, partition=1)], [], None)
        transactions.close()
        return str(raised.value), read_all(kafka.bootstrap, topic)

    assert on_both(failure) == ("Unable to produce message: Local: Unknown partition", [])


def test_a_full_queue_stops_a_run_at_the_first_record_that_has_no_room():
    def queued(transport):
        producer = OnTransport(transport, "", {"queue.buffering.max.messages": "3"}).producer({}, {})
        stopped_at = producer.produce_copies(copies_of("t", GOOD), 1, 5)
        producer.purge()
        producer.poll(0)
        return stopped_at, [each.value for each in producer.take_undelivered()]

    assert on_both(queued) == (4, [b"value 1", b"value 2", b"value 3"])


def test_more_records_than_the_queue_holds_are_written_whole_and_in_order(kafka, writer):
    texts = [None, b"", b"\0", "ü".encode(), b"\xff"]
    rows = [
        (NOW_MS - n if n % 7 else -1, texts[n % 5], texts[n // 5 % 5], [("é", texts[n % 3]), ("old", b"1"), ("", b"")])
        for n in range(100)
    ]
    added = ByteColumn.of([texts[n % 4] for n in range(100)])

    def written(transport):
        topic, transactions = writer(transport, properties={"queue.buffering.max.messages": "9"})
        copies = copies_of(topic, rows)
        transactions.commit([replace(copies, added={**copies.added, "more": added})], [], None)
        transactions.close()
        return fetch_all(kafka.bootstrap, topic)

    def expected(n, stamp_ms, key, value, own):
        more = [] if added[n] is None else [(b"more", added[n])]
        return WireRecord(
            value, key, (("é".encode(), own[0][1]), (b"", b""), (b"source", b"at %d" % n), *more), stamp_ms
        )

    assert on_both(written) == [expected(n, *row) for n, row in enumerate(rows)]
