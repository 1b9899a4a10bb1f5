"""The sections on a backlog: 1% bad, and everything quarantined."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks.loop.backlog import Backlog, filled
from benchmarks.loop.contenders import FLOOR, GATE, Contender, floor_adding, gate_in
from benchmarks.loop.job import SOURCE_HEADER
from benchmarks.loop.options import Options
from benchmarks.loop.outputs import read
from benchmarks.loop.process import running
from benchmarks.loop.report import Report, Target, print_table, ratios, spread
from benchmarks.loop.runs import Entry, Run, in_turns
from benchmarks.loop.stage import Stage
from benchmarks.loop.workload import WINDOW, Workload
from benchmarks.shapes import Shape

RECORDS = {"flat": 1_200_000, "rich": 600_000}
ROUNDS = 5

Runs = Mapping[str, Sequence[Run]]


def backlog(stage: Stage, options: Options, report: Report) -> None:
    """CPU, wall time and memory on a backlog that is 1% bad."""
    targets = []
    for shape in options.shapes:
        source = filled(stage, Workload(shape, options.records or RECORDS[shape.name]))
        entries = {each.name: Entry(each, source) for each in _chosen(options, [FLOOR, GATE])}
        runs = in_turns(stage, entries, options.rounds or ROUNDS, options.prefixes)
        _show(report, source, runs)
        if found := _cpu_ratios(runs, "gate", "floor"):
            targets.append(Target(f"CPU per record against the floor, {shape.name}", found, "≤", 1.5, "×"))
        if "gate" in runs:
            peaks_mb = [run.peak_mb for run in runs["gate"]]
            targets.append(Target(f"Memory at full load, {shape.name}", peaks_mb, "≤", 300, " MB", 0))
    report.hold_to(targets)


def quarantined(stage: Stage, options: Options, report: Report) -> None:
    """The same while a change of unit has every record quarantined."""
    targets = []
    for shape in options.shapes:
        source = filled(stage, Workload(shape, options.records or RECORDS[shape.name] // 2, "all-bad"))
        contenders = [FLOOR, GATE, floor_adding(_quarantine_headers(stage, shape))]
        entries = {each.name: Entry(each, source) for each in _chosen(options, contenders)}
        runs = in_turns(stage, entries, options.rounds or 3, options.prefixes)
        _show(report, source, runs)
        for floor, words in (("floor", "the floor"), ("floor+headers", "the floor with the same headers")):
            if found := _cpu_ratios(runs, "gate", floor):
                targets.append(Target(f"All quarantined, against {words}, {shape.name}", found, "≤", 2.5, "×"))
        if "gate" in runs:
            peaks_mb = [run.peak_mb for run in runs["gate"]]
            targets.append(Target(f"Memory with all quarantined, {shape.name}", peaks_mb, "≤", 300, " MB", 0))
    report.hold_to(targets)


def _chosen(options: Options, contenders: Sequence[Contender]) -> list[Contender]:
    if options.contenders is None:
        return list(contenders)
    others = [gate_in(name.removeprefix("gate@")) for name in options.contenders if name.startswith("gate@")]
    return [each for each in contenders if each.name in options.contenders] + others


def _quarantine_headers(stage: Stage, shape: Shape) -> Path:
    """A file of the headers that the gate adds to a record in the middle of the incident."""
    source = filled(stage, Workload(shape, 5 * WINDOW, "all-bad", partitions=1))
    with running(stage, GATE, source) as process:
        process.child.wait()
        messages = list(read(stage.bootstrap, process.jobs[0].quarantine, 1))
    added = {name: text.decode() for name, text in messages[-WINDOW].headers() if name.startswith("gatekeeper.")}
    del added[SOURCE_HEADER]
    path = stage.folder / f"{shape.name}.headers.json"
    path.write_text(json.dumps(added))
    return path


def _cpu_ratios(runs: Runs, above: str, below: str) -> list[float]:
    return ratios((run.cpu_us for run in runs.get(above, ())), (run.cpu_us for run in runs.get(below, ())))


def _show(report: Report, source: Backlog, runs: Runs) -> None:
    report.raw[source.topic] = {name: [asdict(run) for run in each] for name, each in runs.items()}
    print(f"{source.shape.name.capitalize()}: {source.count:,} records of {source.mean_bytes:.0f} bytes.\n")
    print_table(
        ("Contender", "Rounds", "Records timed", "CPU µs", "× floor", "Wall µs", "Peak MB", "Start s", "Start CPU s"),
        (
            (
                name,
                len(each),
                f"{each[0].records:,}",
                spread(run.cpu_us for run in each),
                spread(_cpu_ratios(runs, name, "floor")) if "floor" in runs and name != "floor" else "",
                spread(run.wall_us for run in each),
                spread((run.peak_mb for run in each), 0),
                spread((run.start_s for run in each), 1),
                spread((run.start_cpu_s for run in each), 1),
            )
            for name, each in runs.items()
        ),
    )
