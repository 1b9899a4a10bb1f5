"""How each peer is started, how many records it is timed on, and the gate's target against it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.loop.backlog import filled
from benchmarks.loop.contenders import Command, Contender
from benchmarks.loop.job import Job
from benchmarks.loop.peers.installing import python_with, streams_class_path
from benchmarks.loop.runs import END_SHARE, WARM_SHARE, Entry
from benchmarks.loop.stage import Stage
from benchmarks.loop.workload import Workload
from benchmarks.shapes import Shape

JVM_FLAGS = ("-Xmx256m", "-XX:+UseSerialGC", "-XX:-UsePerfData")
STREAMS_WARM_RECORDS = 1_800_000
"""Its cost falls to a third over the first million records, as the JIT compiles it."""
_STREAMS_TIMED_RECORDS = 600_000
BATCH_SIZES = (3_000, 10_000, 30_000, 90_000, 200_000)
_ROUNDS = 3


@dataclass(frozen=True)
class Peer:
    title: str
    contender: Contender
    least_speedup: Mapping[str, float]
    """By shape, how many times its records per CPU second the gate should do."""
    marks: tuple[int, int] | None
    """A slow peer is timed on the start of the backlog. None is for one that is slow only to warm up."""

    def entry(self, stage: Stage, workload: Workload) -> Entry:
        if self.marks is None:
            end = STREAMS_WARM_RECORDS + _STREAMS_TIMED_RECORDS
            source = filled(stage, workload, math.ceil(end / workload.count))
            return Entry(self.contender, source, (STREAMS_WARM_RECORDS, end), rounds=_ROUNDS)
        warm, end = self.marks
        marks = (min(warm, round(WARM_SHARE * workload.count)), min(end, round(END_SHARE * workload.count)))
        return Entry(self.contender, filled(stage, workload), marks, rounds=_ROUNDS)


def _in_python(name: str, environment: str, *arguments: str) -> Contender:
    def command(stage: Stage, _: Shape, jobs: Sequence[Job]) -> Command:
        return [python_with(environment), "-m", f"benchmarks.loop.peers.{name}", jobs[0].save(stage.folder), *arguments]

    return Contender(name, command)


def _streams(stage: Stage, _: Shape, jobs: Sequence[Job]) -> Command:
    options = [*JVM_FLAGS, f"-Djava.io.tmpdir={stage.folder}", "-cp", streams_class_path()]
    return ["java", *options, "StreamsGate", jobs[0].save(stage.folder)]


def script(batch_records: int) -> Peer:
    warm = max(batch_records, 30_000)
    contender = _in_python("script", "confluent", str(batch_records))
    return Peer("the obvious script", contender, {"flat": 2, "rich": 5}, (warm, warm + 90_000))


QUIX = Peer("Quix Streams", _in_python("quix", "quix"), {"flat": 6, "rich": 6}, (10_000, 70_000))
CEL = Peer("CEL rules", _in_python("cel", "confluent"), {"flat": 100, "rich": 100}, (100, 600))
STREAMS = Peer("Kafka Streams, warmed up", Contender("streams", _streams), {"flat": 1.25, "rich": 1}, None)
