"""The sections on a gate that has caught up: the delay that it adds to a steady stream, and its cost when idle."""

import gc
import secrets
import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from benchmarks.loop.backlog import Backlog, filled, send
from benchmarks.loop.contenders import FLOOR, GATE, Contender
from benchmarks.loop.options import Options
from benchmarks.loop.outputs import Place, compare, place_of, reader
from benchmarks.loop.process import running
from benchmarks.loop.report import Report, Target, print_table, spread
from benchmarks.loop.stage import Stage
from benchmarks.loop.workload import HISTORY_RECORDS, WINDOW, Record, Workload
from benchmarks.shapes import RECORDS_PER_SECOND, Shape

PARTITIONS = 12
MAX_WAIT_MS = 100
_WARM_RECORDS = 2 * PARTITIONS * WINDOW
"""Sent beforehand, so that every partition is judged by its window rules from the first timed record."""
_SETTLING_RECORDS = RECORDS_PER_SECOND
_MOST_BEHIND_S = 60


@dataclass(frozen=True)
class Delay:
    p50_ms: float
    p99_ms: float
    most_ms: float
    cpu_percent: float


def delay(stage: Stage, options: Options, report: Report) -> None:
    """From producer to read_committed consumer: 5,000 records a second, 12 partitions, size 1000, max_wait 100ms."""
    rows, targets = [], []
    for shape in options.shapes:
        count = _WARM_RECORDS + _SETTLING_RECORDS + round((options.seconds or 8) * RECORDS_PER_SECOND)
        records = list(Workload(shape, count, partitions=PARTITIONS).records(stage.register("live", shape.schema)))
        runs: dict[Contender, list[Delay]] = {each: [] for each in options.chosen([FLOOR, GATE])}
        for _ in range(options.rounds or 3):
            for contender, delays in runs.items():
                delays.append(_stream(stage, contender, shape, records, options.prefixes.get(contender.name, ())))
                print(f"{shape.name}, {contender.name}: {delays[-1].p99_ms:.0f} ms at p99", file=sys.stderr)
        for contender, delays in runs.items():
            figures = report.raw[f"delay, {shape.name}, {contender.name}"] = [asdict(each) for each in delays]
            rows.append((shape.name, contender.name, *(spread((f[key] for f in figures), 0) for key in figures[0])))
        if GATE in runs and FLOOR in runs:
            beyond_ms = [gate.p99_ms - floor.p99_ms for gate, floor in zip(runs[GATE], runs[FLOOR], strict=True)]
            targets.append(Target(f"Delay at p99 beyond the floor's, {shape.name}", beyond_ms, "≤", 100, " ms", 0))
    print_table(("Record", "Contender", "p50 ms", "p99 ms", "Most ms", "CPU, % of a core"), rows)
    report.hold_to(targets)


def idle(stage: Stage, options: Options, report: Report) -> None:
    """CPU of a gate that has caught up and gets no more records."""
    shape, seconds = options.shapes[-1], options.seconds or 30
    source = filled(stage, Workload(shape, HISTORY_RECORDS, "history"))
    with running(stage, GATE, source, live_wait_ms=MAX_WAIT_MS, prefix=options.prefixes.get("gate", ())) as process:
        group = process.jobs[0].group
        process.child.wait_for(
            lambda: sum(stage.committed(group).values()) == source.count, 120, "the gate to catch up"
        )
        before = process.usage()
        time.sleep(seconds)
        after = process.usage()
        if not process.child.running:
            raise ChildProcessError(f"the idle gate ended:\n{process.child.output[-4000:]}")
    report.raw["idle"] = [asdict(before), asdict(after)]
    share = 100 * after.cpu_share_since(before)
    report.hold_to([Target(f"CPU when idle for {seconds:g} s, {shape.name}", [share], "≤", 2, "% of a core")])


def _stream(stage: Stage, contender: Contender, shape: Shape, records: list[Record], prefix: Sequence[str]) -> Delay:
    topic, places, labels = f"live-{secrets.token_hex(3)}", [], [[] for _ in range(PARTITIONS)]
    for record in records:
        places.append((record.partition, len(labels[record.partition])))
        labels[record.partition].append("01"[record.bad])
    source = Backlog(shape, topic, ["".join(each) for each in labels], 0)
    stage.create_topics([topic], PARTITIONS)
    stage.register(topic, shape.schema)
    send(stage, topic, records[:_WARM_RECORDS], PARTITIONS)
    producer = Producer({"bootstrap.servers": stage.bootstrap, "enable.idempotence": True, "compression.type": "lz4"})
    producer.list_topics(topic, 30)
    with running(stage, contender, source, live_wait_ms=MAX_WAIT_MS, prefix=prefix) as process:
        job = process.jobs[0]
        with closing(reader(stage.bootstrap, [job.validated, job.quarantine], PARTITIONS)) as consumer:
            arrivals: list[tuple[Place, str, float]] = []
            receive = partial(_receive, consumer, arrivals)
            process.child.wait_for(lambda: receive(_WARM_RECORDS, 0.05) >= _WARM_RECORDS, 120, "the first records")
            # A full collection of the records held here would be counted as the contender's delay.
            gc.freeze()
            before, began, sent = process.usage(), time.monotonic(), _WARM_RECORDS
            while receive(1000, 0.002) < len(records):
                due = _WARM_RECORDS + int((time.monotonic() - began) * RECORDS_PER_SECOND)
                if due > len(records) + _MOST_BEHIND_S * RECORDS_PER_SECOND:
                    raise TimeoutError(f"{contender.name} fell a minute behind:\n{process.child.output[-4000:]}")
                for value, key, partition, timestamp_ms, headers, _ in records[sent:due]:
                    producer.produce(topic, value, key, partition, None, None, timestamp_ms, headers)
                producer.poll(0)
                sent = due
            after = process.usage()
    gc.unfreeze()
    producer.flush()
    stage.delete_topics(topic)
    done = dict(enumerate(map(len, labels)))
    for output in (job.validated, job.quarantine):
        found = (place for place, where, _ in arrivals if where == output)
        compare(found, source.labels, done, contender.stops, output == job.quarantine)
    # From when each record was due to be sent, so that a stall of this process cannot hide a delay.
    arrived = {place: at for place, _, at in arrivals}
    delays_ms = [
        1000 * (arrived[place] - began - number / RECORDS_PER_SECOND)
        for number, place in enumerate(places[_WARM_RECORDS:])
        if number >= _SETTLING_RECORDS
    ]
    percentiles = statistics.quantiles(delays_ms, n=100)
    return Delay(percentiles[49], percentiles[98], max(delays_ms), 100 * after.cpu_share_since(before))


def _receive(consumer: Consumer, arrivals: list[tuple[Place, str, float]], most: int, timeout_s: float) -> int:
    """Add what has come, with its topic and time, and return how many have come in all."""
    messages = consumer.consume(most, timeout_s)
    now = time.monotonic()
    for message in messages:
        if (error := message.error()) is None:
            arrivals.append((place_of(message), message.topic(), now))
        elif error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
    return len(arrivals)
