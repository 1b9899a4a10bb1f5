"""Checks that a contender put each source record in the right topic, once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from benchmarks.loop.job import SOURCE_HEADER

Place = tuple[int, int]
"""A source record's partition and offset."""

_LABELS_STOPPED = {"bad": "1", "none": "", "all": "01"}
_MOST_EMPTY_POLLS = 3000


class WrongRecords(Exception):
    """The contender did other work than the gate, so its cost means nothing."""


def compare(found: Iterable[Place], labels: Sequence[str], done: Mapping[int, int], stops: str, stopped: bool) -> None:
    """`found` is what the quarantine topic holds if `stopped`, else the validated topic.

    `done` is the contender's committed offsets. One that was ended early may have committed more since.
    """
    wanted = {label for label in "01" if (label in _LABELS_STOPPED[stops]) == stopped}
    counts = [bytearray(done.get(partition, 0)) for partition in range(len(labels))]
    for partition, offset in found:
        if offset < len(counts[partition]):
            counts[partition][offset] += 1
    problems: Counter[str] = Counter()
    first: dict[str, Place] = {}
    for partition, (seen, marks) in enumerate(zip(counts, labels, strict=True)):
        for offset, count in enumerate(seen):
            if count != (expected := marks[offset] in wanted):
                problem = "missing" if not count else "repeated" if expected else "that do not belong"
                problems[problem] += 1
                first.setdefault(problem, (partition, offset))
    if problems:
        listed = "; ".join(f"{count:,} {problem}, first at {first[problem]}" for problem, count in problems.items())
        raise WrongRecords(f"the {'quarantine' if stopped else 'validated'} topic has records {listed}")


def place_of(message: Message) -> Place:
    _, partition, offset = dict(message.headers())[SOURCE_HEADER].split(b"/")
    return int(partition), int(offset)


def reader(bootstrap: str, topics: Sequence[str], partitions: int) -> Consumer:
    """A `read_committed` consumer at the start of these topics, which reports each partition's end."""
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "never-joined",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
        }
    )
    for topic in topics:
        consumer.list_topics(topic, 30)
    consumer.assign([TopicPartition(topic, number, 0) for topic in topics for number in range(partitions)])
    return consumer


def read(bootstrap: str, topic: str, partitions: int) -> Iterator[Message]:
    """Up to each partition's end or its first open transaction."""
    unfinished, empty_polls = set(range(partitions)), 0
    with closing(reader(bootstrap, [topic], partitions)) as consumer:
        while unfinished:
            messages = consumer.consume(2000, 0.02)
            if (empty_polls := empty_polls + (not messages)) > _MOST_EMPTY_POLLS:
                raise TimeoutError(f"{topic} was not read to its end")
            for message in messages:
                if (error := message.error()) is None:
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(error)
