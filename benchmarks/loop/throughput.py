"""The sections on a backlog: 1% bad, everything quarantined, and with other ids and formats."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.loop.backlog import Backlog, filled, filled_with_header_ids
from benchmarks.loop.contenders import FLOOR, GATE, LIMIT, PYTHON_GATE, Contender, adding_headers
from benchmarks.loop.job import SOURCE_HEADER
from benchmarks.loop.options import Options
from benchmarks.loop.outputs import read
from benchmarks.loop.peers.lineup import BATCH_SIZES, CEL, JVM_FLAGS, QUIX, STREAMS, STREAMS_WARM_RECORDS, Peer, script
from benchmarks.loop.process import running
from benchmarks.loop.report import Report, Target, print_table, ratios, spread
from benchmarks.loop.runs import Entry, Run, in_turns
from benchmarks.loop.stage import Stage
from benchmarks.loop.workload import WINDOW, Workload
from benchmarks.shapes import FLAT, Shape
from gatekeeper.kafka.compiled.library import why_not_compiled

RECORDS = {"flat": 1_200_000, "rich": 600_000}
ROUNDS, FEWER_ROUNDS = 5, 3
MOST_AGAINST_FLOOR = {"flat": 1.2, "rich": 1.5}
OTHER_WIRES = ("protobuf", "json-schema", "json")

Runs = Mapping[str, Sequence[Run]]


def backlog(stage: Stage, options: Options, report: Report) -> None:
    """CPU, wall time and memory on a backlog that is 1% bad, beside the floor, the limit and the peers."""
    targets = []
    for shape in options.shapes:
        workload = Workload(shape, options.records or RECORDS[shape.name])
        source, peers = filled(stage, workload), _peers(stage, workload, options, report)
        entries = {each.name: Entry(each, source) for each in options.chosen([FLOOR, GATE])}
        beside = [each for each in _if_compiled(PYTHON_GATE, LIMIT) if options.wants(each.name)]
        entries |= {each.name: Entry(each, source, rounds=options.rounds or FEWER_ROUNDS) for each in beside}
        entries |= {peer.contender.name: peer.entry(stage, workload) for peer in peers}
        runs = in_turns(stage, entries, options.rounds or ROUNDS, options.prefixes)
        _show(report, source, runs)
        if found := _cpu_ratios(runs, "gate", "floor"):
            most = MOST_AGAINST_FLOOR[shape.name]
            targets.append(Target(f"CPU per record against the floor, {shape.name}", found, "≤", most, "×"))
        if shape is FLAT and (found := _cpu_ratios(runs, "gate", "gate-python")):
            targets.append(Target("CPU on the compiled transport against Python's, flat", found, "≤", 0.75, "×"))
        if "gate" in runs:
            peaks_mb = [run.peak_mb for run in runs["gate"]]
            targets.append(Target(f"Memory at full load, {shape.name}", peaks_mb, "≤", 300, " MB", 0))
            targets += _against(peers, runs, shape.name)
    if options.wants("streams"):
        flags = " ".join(JVM_FLAGS)
        print(f"Kafka Streams has `{flags}`, and {STREAMS_WARM_RECORDS:,} records to warm up on.\n")
    report.hold_to(targets)


def quarantined(stage: Stage, options: Options, report: Report) -> None:
    """The same while a change of unit has every record quarantined."""
    targets = []
    for shape in options.shapes:
        source = filled(stage, Workload(shape, options.records or RECORDS[shape.name], "all-bad"))
        headers_file = _quarantine_headers(stage, shape)
        contenders = [FLOOR, GATE, *(adding_headers(copy, headers_file) for copy in (FLOOR, *_if_compiled(LIMIT)))]
        entries = {each.name: Entry(each, source) for each in options.chosen(contenders)}
        runs = in_turns(stage, entries, options.rounds or FEWER_ROUNDS, options.prefixes)
        _show(report, source, runs)
        if found := _cpu_ratios(runs, "gate", "floor"):
            targets.append(Target(f"All quarantined, against the floor, {shape.name}", found, "≤", 2, "×"))
        if "gate" in runs:
            peaks_mb = [run.peak_mb for run in runs["gate"]]
            targets.append(Target(f"Memory with all quarantined, {shape.name}", peaks_mb, "≤", 300, " MB", 0))
    report.hold_to(targets)


def ids(stage: Stage, options: Options, report: Report) -> None:
    """The gate on the same records with the schema's id in the value, and in a header."""
    targets = []
    for shape in options.shapes:
        workload = Workload(shape, options.records or RECORDS[shape.name])
        sources = {
            "id in the value": filled(stage, workload),
            "id in a header": filled_with_header_ids(stage, workload),
        }
        entries = {name: Entry(GATE, source) for name, source in sources.items()}
        runs = in_turns(stage, entries, options.rounds or FEWER_ROUNDS, options.prefixes)
        _show(report, sources["id in a header"], runs)
        found = _cpu_ratios(runs, "id in a header", "id in the value")
        targets.append(Target(f"Ids in a header against ids in the value, {shape.name}", found, "≤", 1.15, "×"))
    report.hold_to(targets)


def formats(stage: Stage, options: Options, report: Report) -> None:
    """The gate on the same flat records in each format, with a reader's schema in that format."""
    shapes = [FLAT, *(replace(FLAT, name=f"flat-{wire}", wire=wire) for wire in OTHER_WIRES)]
    sources = {shape.wire: filled(stage, Workload(shape, options.records or RECORDS["flat"] // 2)) for shape in shapes}
    entries = {wire: Entry(GATE, source) for wire, source in sources.items()}
    runs = in_turns(stage, entries, options.rounds or FEWER_ROUNDS, options.prefixes)
    report.raw["formats"] = {wire: [asdict(run) for run in each] for wire, each in runs.items()}
    print_table(
        ("Wire", "Bytes", "Records timed", "CPU µs", "× Avro", "Peak MB"),
        (
            (
                wire,
                f"{sources[wire].mean_bytes:.0f}",
                f"{each[0].records:,}",
                spread(run.cpu_us for run in each),
                spread(_cpu_ratios(runs, wire, "avro")),
                spread((run.peak_mb for run in each), 0),
            )
            for wire, each in runs.items()
        ),
    )
    against_avro = {wire: _cpu_ratios(runs, wire, "avro") for wire in OTHER_WIRES}
    report.hold_to(
        [Target(f"CPU per record against Avro, {wire}", own, "≤", 2, "×") for wire, own in against_avro.items()]
    )


def _if_compiled(*contenders: Contender) -> Sequence[Contender]:
    """For those that say nothing beside a gate that is on the Python transport."""
    return () if why_not_compiled() else contenders


def _peers(stage: Stage, workload: Workload, options: Options, report: Report) -> list[Peer]:
    peers = [peer for peer in (QUIX, CEL, STREAMS) if options.wants(peer.contender.name)]
    if options.wants("script"):
        sizes = [size for size in BATCH_SIZES if size <= workload.count / 5] or BATCH_SIZES[:1]
        sweep = in_turns(stage, {f"{size:,}": script(size).entry(stage, workload) for size in sizes}, 1, {})
        costs_us = {size: runs[0].cpu_us for size, runs in zip(sizes, sweep.values(), strict=True)}
        report.raw[f"{workload.name}, the script by batch size"] = costs_us
        best = min(costs_us, key=costs_us.__getitem__)
        listed = "; ".join(f"{size:,}: {cost_us:.1f}" for size, cost_us in costs_us.items())
        print(f"The script's CPU µs on {workload.shape.name} records, by batch size: {listed}. It runs at {best:,}.\n")
        peers.insert(0, script(best))
    return peers


def _against(peers: Sequence[Peer], runs: Runs, shape: str) -> Iterator[Target]:
    for peer in peers:
        speedups = _cpu_ratios(runs, peer.contender.name, "gate")
        measure = f"Records per CPU second against {peer.title}, {shape}"
        yield Target(measure, speedups, "≥", peer.least_speedup[shape], "×")
    if STREAMS in peers:
        shares = ratios((run.peak_mb for run in runs["gate"]), (run.peak_mb for run in runs["streams"]))
        yield Target(f"Memory against Kafka Streams, {shape}", shares, "≤", 0.5, "×")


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
