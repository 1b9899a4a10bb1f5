"""The transport in memory: logs with transaction markers, a group that rebalances, and failures on demand.

It keeps only what the loop relies on. tests/gate/test_loop.py holds it to that, by running on a real broker too.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from gatekeeper.clock import Clock
from gatekeeper.errors import Outage, TopicMissing
from gatekeeper.kafka.outputs import one_by_one
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.transport import Aborted, EndOffsets, Fetch, Refused, TopicLayout


class FakeTime:
    """It passes only when it is skipped, or when a poll waits."""

    def __init__(self):
        self.now = 1000.0
        self.clock = Clock(lambda: self.now, lambda: 1_800_000_000 + self.now, self.skip)

    def skip(self, seconds):
        self.now += seconds


@dataclass
class _Log:
    """One partition. Markers and aborted records take offsets, and are never read."""

    messages: list[Message] = field(default_factory=list)
    start: int = 0
    end: int = 0

    def between(self, first, stop):
        return [each for each in self.messages if max(first, self.start) <= each.offset() < stop]

    def compact(self):
        latest = {each.key(): each for each in self.messages}
        self.messages = [each for each in self.messages if latest[each.key()] is each]


@dataclass
class _Group:
    members: list = field(default_factory=list)
    generation: int = 0
    offsets: dict[int, int] = field(default_factory=dict)


class MemoryKafka:
    """A broker. Its public attributes are the failures that a test may set."""

    def __init__(self, time):
        self.time = time
        self.is_away = False
        self.admits_members = True
        self.delivers_records = True
        self.most_per_fetch = None
        self.failing_commits = []
        """For each of the next commits that will report a failure, whether it takes effect all the same."""
        self.size_limits = {}
        """By topic, the largest value that it takes."""
        self.groups = defaultdict(_Group)
        self._topics = {}
        self._compacted = set()

    @property
    def topics(self):
        return set(self._topics)

    def create_topic(self, name, partitions, *, compacted=False):
        self._topics.setdefault(name, [_Log() for _ in range(partitions)])
        self._compacted |= {name} if compacted else set()

    def logs(self, topic):
        if self.is_away:
            raise Outage("kafka", "the broker is away")
        if topic not in self._topics:
            raise TopicMissing(f"the topic {topic} does not exist")
        return self._topics[topic]

    def append(self, topic, partition, value, key=None, headers=None, timestamp_ms=0):
        log = self._topics[topic][partition]
        timestamp = TIMESTAMP_CREATE_TIME, timestamp_ms or int(self.time.clock.epoch_s() * 1000)
        log.messages.append(Message(topic, partition, log.end, key, value, headers or None, timestamp=timestamp))
        log.end += 1

    def transact(self, outputs, *, commit):
        for each in outputs:
            if commit:
                self.append(each.topic, each.partition, each.value, each.key, each.headers, each.timestamp_ms)
            else:
                self._topics[each.topic][each.partition].end += 1
        for topic, partition in {(each.topic, each.partition) for each in outputs}:
            self._topics[topic][partition].end += 1
            if topic in self._compacted:
                self._topics[topic][partition].compact()

    def read_all(self, topic):
        return [each for log in self._topics[topic] for each in log.between(0, log.end)]


class MemoryCluster:
    """One gate's way to the broker. It is its own reader."""

    cluster_id = "memory"

    def __init__(self, kafka, topics, group):
        self.reader = self
        self._kafka, self._topics, self._group = kafka, topics, kafka.groups[group]

    def source(self, on_rebalance):
        return _Source(self._kafka, self._topics.source, self._group, on_rebalance)

    def transport(self, on_rebalance):
        topics, count = self._topics, len(self.partitions(self._topics.source))
        for name in (topics.validated, topics.quarantine, topics.state):
            self._kafka.create_topic(name, count, compacted=name == topics.state)
        return _Transport(self._kafka, topics.source, self._group, on_rebalance)

    def partitions(self, topic):
        return range(len(self._kafka.logs(topic)))

    def starts(self, topic, partitions):
        return {each: self._kafka.logs(topic)[each].start for each in partitions}

    def ends(self, topic, partitions, *, stable=True):
        return {each: self._kafka.logs(topic)[each].end for each in partitions}

    def at_time(self, topic, partitions, timestamp_ms):
        logs = {each: self._kafka.logs(topic)[each] for each in partitions}
        return {
            each: next((m.offset() for m in log.between(0, log.end) if m.timestamp()[1] >= timestamp_ms), log.end)
            for each, log in logs.items()
        }

    def committed(self, topic, partitions):
        self._kafka.logs(topic)
        return {each: self._group.offsets[each] for each in partitions if each in self._group.offsets}

    def read(self, topic, spans):
        for each, span in spans.items():
            yield self._kafka.logs(topic)[each].between(span.start, span.stop)


class _Source:
    """It hears of a rebalance only when it polls, and then gives up all its partitions for its new ones."""

    session_timeout_s = 10.0
    topic_id = "the-only-one"

    def __init__(self, kafka, topic, group, on_rebalance):
        self.joined = False
        self.ends = EndOffsets()
        self.flowing = {}
        """By partition, the position."""
        self._kafka, self._topic, self._group, self._on_rebalance = kafka, topic, group, on_rebalance
        self._generation = None
        self._assigned = []
        self._reported_ends = {}

    def poll(self, timeout_s, most):
        fetches = []
        if not self._kafka.is_away and self._kafka.admits_members:
            self._rebalance()
            for partition in list(self.flowing) if self._kafka.delivers_records else ():
                if most and (fetch := self._fetch(partition, min(most, self._kafka.most_per_fetch or most))):
                    fetches.append(fetch)
                    most -= len(fetch.records)
        if not fetches:
            self._kafka.time.skip(timeout_s)
        return fetches

    def flow(self, next_offsets):
        assert next_offsets.keys() <= {*self._assigned}
        self._reported_ends = {each: end for each, end in self._reported_ends.items() if each in next_offsets}
        self.flowing = {each: self.flowing.get(each, offset) for each, offset in next_offsets.items()}

    def position(self, partition):
        return self.flowing.get(partition, -1)

    def reached_end(self, partition, next_offset):
        return not self._kafka.is_away and self._log(partition).end <= max(next_offset, self.position(partition))

    def watch(self, partitions, now):
        try:
            self.ends = EndOffsets({each: self._log(each).end for each in partitions or [0]})
        except Outage as outage:
            self.ends = EndOffsets({}, True, outage)

    def reconnect(self):
        """It has no links to drop."""

    def expect_commit(self):
        """Its topics are never deleted."""

    def commit_offsets(self, next_offsets):
        self._commit([], next_offsets)

    def close(self):
        if self in self._group.members:
            self._group.members.remove(self)
            self._group.generation += 1

    def _log(self, partition):
        return self._kafka.logs(self._topic)[partition]

    def _rebalance(self):
        group = self._group
        if self not in group.members:
            group.members.append(self)
            group.generation += 1
        if self._generation != group.generation:
            self._on_rebalance(self._assigned, False)
            partitions = range(len(self._kafka.logs(self._topic)))
            self._assigned = partitions[group.members.index(self) :: len(group.members)]
            self.joined, self._generation, self.flowing, self._reported_ends = True, group.generation, {}, {}
            self._on_rebalance(self._assigned, True)

    def _fetch(self, partition, most):
        log, position = self._log(partition), self.flowing[partition]
        if position < log.start:
            return Fetch(partition, Records(), out_of_range=True)
        if self._reported_ends.get(partition) == log.end:
            return None
        messages = log.between(position, log.end)
        if len(messages) >= most:
            self.flowing[partition] = messages[most - 1].offset() + 1
            return Fetch(partition, Records.of(messages[:most]))
        self.flowing[partition] = self._reported_ends[partition] = log.end
        return Fetch(partition, Records.of(messages), end_offset=log.end)

    def _commit(self, outputs, next_offsets):
        kafka = self._kafka
        kafka.logs(self._topic)
        failure, takes_effect = None, True
        too_large = (each for each in outputs if len(each.value or b"") > kafka.size_limits.get(each.topic, 2**30))
        if refused := next(too_large, None):
            failure, takes_effect = Refused(refused, "it is too large", too_large=True), False
        elif self._generation != self._group.generation:
            failure, takes_effect = Aborted("the group has moved on"), False
        elif kafka.failing_commits:
            failure, takes_effect = Aborted("the commit was told to fail"), kafka.failing_commits.pop(0)
        kafka.transact(outputs, commit=takes_effect)
        self._group.offsets |= next_offsets if takes_effect else {}
        if failure:
            raise failure


class _Transport(_Source):
    transaction_timeout_s = 20.0
    partition_shortage = None

    @property
    def layout(self):
        count = len(self._kafka.logs(self._topic))
        return TopicLayout(count, count)

    def writable(self, partitions, now):
        return list(partitions)

    def commit(self, outputs, next_offsets):
        self._commit(list(one_by_one(outputs)), next_offsets)
