"""The storm's producer and its consumers. They use the brokers' direct listeners, and no code of the gate's."""

import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, contextmanager

from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from tests.chaos.checker import cause_of, source_of
from tests.chaos.contracts import WINDOW

FIRST_LOOK_AHEAD, LONGEST_LOOK_AHEAD = 25, 500
"""How many later records any window waits for, and one in which a fault may begin or end."""
_TRICKLE_EVERY_S, _TRICKLE_RECORDS = 0.1, 20
_FOLLOW_EVERY_S = 0.5
_PROMPT = {"reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200, "log_level": 0}
"""Whatever these clients take to recover counts against the gates."""


class Feed:
    """Sends the workload: a steady trickle unless it is told to be `quiet`, and more on demand."""

    def __init__(self, bootstrap, topic, workload):
        self.quiet = True
        self.sent = Counter()
        """By partition. The producer is alone, so this is each partition's next offset unless it has doubled some."""
        self._bootstrap, self._topic, self._workload = bootstrap, topic, workload
        self._errors = []
        settings = {"bootstrap.servers": bootstrap, "enable.idempotence": True, "queue.buffering.max.messages": 0}
        # With more in flight, a change of leader can leave a gap. The client then takes a new epoch, and may resend.
        settings["max.in.flight.requests.per.connection"] = 1
        reports = {"delivery.report.only.error": True, "on_delivery": lambda error, _: self._errors.append(error)}
        self._producer = Producer(settings | reports | _PROMPT)
        self._producer.list_topics(topic, 60)
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._trickle = threading.Thread(target=self._drip, name="trickle", daemon=True)
        self._trickle.start()

    @property
    def partitions(self):
        return self._workload.partitions

    def send(self, count):
        with self._lock:
            self._produce(self._workload.records(count))

    def send_from_new_station(self, partitions):
        with self._lock:
            self._produce(map(self._workload.from_new_station, partitions))

    def probe(self):
        """Fill a window on every partition, so that even the longest `max_wait` holds nothing back. Gives its ends.

        The records that follow a window are its evidence, and wait for the next one.
        """
        with self._lock:
            for partition in range(self.partitions):
                self._produce(self._workload.record(partition) for _ in range(WINDOW - self.sent[partition] % WINDOW))
            ends = dict(self.sent)
            self.send_beyond(ends, FIRST_LOOK_AHEAD)
            return ends

    def send_beyond(self, ends, count):
        with self._lock:
            for partition, end in ends.items():
                self._produce(self._workload.record(partition) for _ in range(end + count - self.sent[partition]))

    def recount(self):
        """Go by what the source really holds. Returns how many more records that is than were sent."""
        with self._lock, closing(_consumer(self._bootstrap, "read_uncommitted")) as consumer:
            assert self._producer.flush(60) == 0
            places = {each: TopicPartition(self._topic, each) for each in self.sent}
            ends = Counter({each: consumer.get_watermark_offsets(place, 30)[1] for each, place in places.items()})
            assert not self.sent - ends, f"the source has lost records, by partition: {self.sent - ends}"
            doubled, self.sent = ends.total() - self.sent.total(), ends
            return doubled

    def change_schema(self):
        with self._lock:
            self._workload.evolve()

    def use_partitions(self, count):
        self._producer.list_topics(self._topic, 60)
        with self._lock:
            self._workload.partitions = count

    def close(self):
        self._closed.set()
        self._trickle.join()
        self._producer.flush(60)

    def _produce(self, records):
        for record in records:
            self._producer.produce(self._topic, record.value, record.key, record.partition, headers=record.headers)
            self.sent[record.partition] += 1
        self._producer.poll(0)
        assert not self._errors, f"the storm's own producer failed: {self._errors[0]}"

    def _drip(self):
        while not self._closed.wait(_TRICKLE_EVERY_S):
            with self._lock:
                if not self.quiet:
                    self.send(_TRICKLE_RECORDS)


class Progress:
    """How far each source partition has come out without a gap, whichever of two topics its records went to."""

    def __init__(self):
        self._next = Counter()
        self._ahead = defaultdict(set)

    def saw(self, partition, offset):
        ahead = self._ahead[partition]
        ahead.add(offset)
        while self._next[partition] in ahead:
            ahead.remove(self._next[partition])
            self._next[partition] += 1

    def short_of(self, ends):
        """The partitions that have not reached these ends, each with the first offset that is missing."""
        return {partition: self._next[partition] for partition, end in ends.items() if self._next[partition] < end}


class Tail:
    """One `read_committed` consumer of the contracts' outputs, which lives through the storm as a user's would."""

    def __init__(self, cluster, contracts):
        self._cluster = cluster
        self._progress = {contract.name: Progress() for contract in contracts}
        self._by_topic = {
            topic: self._progress[each.name] for each in contracts for topic in (each.validated, each.quarantine)
        }
        self._repaired_topic = contracts[0].quarantine
        self.load_incident = None
        """The id under which the first contract holds faulty loads, once it has held one."""
        self._followed, self._follow_at = Counter(), 0.0
        self._consumer = _consumer(cluster.bootstrap, "read_committed")

    def missing(self, ends):
        """Read what there is, and say by contract what has yet to come out."""
        if time.monotonic() > self._follow_at:
            self._follow_new_partitions()
            self._follow_at = time.monotonic() + _FOLLOW_EVERY_S
        while True:
            messages = self._consumer.consume(10_000, 0.05)
            for message in messages:
                if not message.error():
                    self._by_topic[message.topic()].saw(*source_of(message))
                    if message.topic() == self._repaired_topic and not self.load_incident:
                        reason, field, incident = cause_of(dict(message.headers()))
                        self.load_incident = incident if (reason, field) == ("drift", "load") else None
            if len(messages) < 10_000:
                return {name: short for name, each in self._progress.items() if (short := each.short_of(ends))}

    def close(self):
        self._consumer.close()

    def _follow_new_partitions(self):
        for topic, partitions in self._cluster.metadata().topics.items():
            if topic in self._by_topic and (new := range(self._followed[topic], len(partitions))):
                known = self._consumer.list_topics(topic, 60).topics[topic].partitions
                if new[-1] in known:
                    self._consumer.incremental_assign([TopicPartition(topic, partition, 0) for partition in new])
                    self._followed[topic] = len(partitions)


@contextmanager
def watching_writes(cluster, topic):
    """Gives a function that returns what has been written since its last call, committed or not."""
    with closing(_consumer(cluster.bootstrap, "read_uncommitted", {"enable.partition.eof": True})) as consumer:
        unplaced = set(consumer.list_topics(topic, 60).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_END) for partition in unplaced])
        deadline = time.monotonic() + 10
        while unplaced and time.monotonic() < deadline:
            unplaced -= {message.partition() for message in consumer.consume(1000, 0.01)}
        yield lambda: [message for message in consumer.consume(100_000, 0.002) if not message.error()]


def _consumer(bootstrap, isolation, more=()):
    settings = {"bootstrap.servers": bootstrap, "group.id": "never-joined", "enable.auto.commit": False}
    fetching = {"isolation.level": isolation, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    return Consumer(
        settings | fetching | {"fetch.wait.max.ms": 100, "fetch.error.backoff.ms": 100} | _PROMPT | dict(more)
    )
