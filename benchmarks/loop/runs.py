"""Measures contenders on a backlog, in turns, each between two marks that its committed offsets pass."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.loop.backlog import Backlog
from benchmarks.loop.contenders import Contender
from benchmarks.loop.job import Job
from benchmarks.loop.outputs import WrongRecords, compare, place_of, read
from benchmarks.loop.process import Process, Usage, running
from benchmarks.loop.stage import Stage

WARM_SHARE, END_SHARE = 0.15, 0.75
"""The end mark leaves more records than a client fetches ahead, so that it is as far ahead at both marks."""
_POLL_S = 0.02
_MOST_S = 900


@dataclass(frozen=True)
class Entry:
    contender: Contender
    backlog: Backlog
    marks: tuple[int, int] | None = None
    """The records after which it counts as warm, and after which it is ended. With none, it finishes the backlog."""
    contracts: int = 1
    rounds: int | None = None
    """The most that it takes part in."""


@dataclass(frozen=True)
class Run:
    records: int
    """Between the marks."""
    cpu_us: float
    wall_us: float
    peak_mb: float
    start_s: float
    """From the start of the process to its first commit."""
    start_cpu_s: float


@dataclass(frozen=True)
class _Sample:
    done: int
    usage: Usage


def in_turns(
    stage: Stage, entries: Mapping[str, Entry], rounds: int, prefixes: Mapping[str, Sequence[str]]
) -> dict[str, list[Run]]:
    """Every other round goes backwards, so that a machine that speeds up or slows down favours nobody."""
    runs: dict[str, list[Run]] = {label: [] for label in entries}
    for turn in range(rounds):
        for label, entry in reversed(entries.items()) if turn % 2 else entries.items():
            if turn < (entry.rounds or rounds):
                run = measure(stage, entry, thorough=turn == 0, prefix=prefixes.get(entry.contender.name, ()))
                runs[label].append(run)
                figures = f"{run.cpu_us:.2f} µs CPU, {run.wall_us:.2f} µs wall, {run.peak_mb:.0f} MB"
                print(f"{entry.backlog.topic}, round {turn + 1}, {label}: {figures}", file=sys.stderr)
    return runs


def measure(stage: Stage, entry: Entry, *, thorough: bool, prefix: Sequence[str] = ()) -> Run:
    """A `thorough` run checks both output topics; any other, the one that should hold fewer records."""
    contender, backlog = entry.contender, entry.backlog
    total = backlog.count * entry.contracts
    warm_mark, end_mark = entry.marks or (round(total * WARM_SHARE), round(total * END_SHARE))
    with running(stage, contender, backlog, contracts=entry.contracts, prefix=prefix) as process:
        samples, peak_mb = _follow(stage, process, end_mark if entry.marks else total)
        done = [stage.committed(job.group) for job in process.jobs]
        if entry.marks:
            process.child.kill()
        elif process.child.wait(120):
            raise ChildProcessError(f"{contender.name} failed:\n{process.child.output[-4000:]}")
        _check(stage, entry, process.jobs, done, thorough)
    warm, end = (next(sample for sample in samples if sample.done >= mark) for mark in (warm_mark, end_mark))
    if not (records := end.done - warm.done):
        raise SystemExit(f"{contender.name} passed both marks in one commit. Give it more records.")
    cpu_s, wall_s, first = end.usage.cpu_s - warm.usage.cpu_s, end.usage.wall_s - warm.usage.wall_s, samples[0].usage
    return Run(records, cpu_s / records * 1e6, wall_s / records * 1e6, peak_mb, first.wall_s, first.cpu_s)


def _check(stage: Stage, entry: Entry, jobs: Sequence[Job], done: Sequence[Mapping[int, int]], thorough: bool) -> None:
    """Every contender is held to the workload's labels, and so to the same records as the gate."""
    stops, labels = entry.contender.stops, entry.backlog.labels
    bad = sum(each.count("1") for each in labels)
    mostly_stopped = stops == "all" or (stops == "bad" and bad > entry.backlog.count / 2)
    for job, offsets in zip(jobs, done, strict=True):
        for stopped in (True, False) if thorough else (not mostly_stopped,):
            messages = read(stage.bootstrap, job.quarantine if stopped else job.validated, len(labels))
            try:
                compare(map(place_of, messages), labels, offsets, stops, stopped)
            except WrongRecords as wrong:
                raise WrongRecords(f"{entry.contender.name} on {entry.backlog.topic}: {wrong}") from None


def _follow(stage: Stage, process: Process, until: int) -> tuple[list[_Sample], float]:
    """A sample just after each commit, and the peak memory."""

    def committed() -> list[int]:
        return [sum(stage.committed(job.group).values()) for job in process.jobs]

    head_start = 0
    if process.jobs[1:]:
        # Contracts start one after another, so records count only from when the last is under way.
        process.child.wait_for(lambda: all(committed()), _MOST_S, "every contract's first commit")
        head_start = sum(committed())
    samples, peak_mb, done = [], 0.0, 0
    while done < until:
        time.sleep(_POLL_S)
        before, done = done, sum(committed()) - head_start
        usage = process.usage()
        peak_mb = max(peak_mb, usage.peak_mb)
        if done > before:
            samples.append(_Sample(done, usage))
        elif usage.wall_s > _MOST_S or (usage.ended and sum(committed()) - head_start == done):
            raise ChildProcessError(f"stopped at {done:,} of {until:,} records:\n{process.child.output[-4000:]}")
    return samples, peak_mb
