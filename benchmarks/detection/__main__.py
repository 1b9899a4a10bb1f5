"""Runs the benchmark and prints its tables as Markdown."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.detection import cost, streams
from benchmarks.detection.faults import GROSS, HARMLESS, MODERATE, PARTIAL, UNROUNDED
from benchmarks.detection.gates import WINDOW, learned_gate, with_checks
from benchmarks.detection.scores import Figure, Scores
from benchmarks.detection.trials import clean_run, live_run, trials

COLUMNS = ("Backlog", "Live", "Fixed", "Ranges")
_LIVE_SHARE = 0.1
"""A live trial takes twenty times as long, so there are fewer."""


@dataclass(frozen=True)
class Scenario:
    title: str
    target: str
    streams: Sequence[streams.Stream]
    history_share: float = 0.65
    partitions: int = 1
    every_fault: bool = False


def scenarios(seed: int) -> dict[str, Scenario]:
    return {
        "main": Scenario("Clean records quarantined, over all streams", "≤ 1%", streams.REAL, every_fault=True),
        "short": Scenario("The same, learning from the first 15%", "≤ 3%", streams.REAL, history_share=0.15),
        "keyed": Scenario("The same, on 12 partitions keyed by a code", "≤ 1%", streams.REAL, partitions=12),
        "busy": Scenario("The same, on a generated busy stream", "≤ 1%", [streams.busy(seed)]),
        "growing": Scenario("The same, on a generated growing stream", "", [streams.growing(seed)]),
    }


def run(scenario: Scenario, options: argparse.Namespace) -> dict[str, Scores]:
    scores, seed, brief = {column: Scores() for column in COLUMNS}, options.seed, not scenario.every_fault
    groups = (GROSS,) if brief else (GROSS, MODERATE, HARMLESS, PARTIAL, UNROUNDED)
    backlog, live, *rivals = scores.values()
    # Trials are counted per field, and a scenario of one stream has few.
    each = options.trials * (1 if not brief else 0.5 if len(scenario.streams) > 1 else 2)
    for stream in scenario.streams:
        print(f"{scenario.title}: {stream.name}", file=sys.stderr)
        with TemporaryDirectory() as folder:
            gate = learned_gate(stream, Path(folder), scenario.history_share, scenario.partitions)
        backlog.clean[stream.name] = clean = clean_run(gate)
        backlog.trials += trials(gate, clean, groups, each, seed, brief=brief)
        if options.live_windows:
            live.clean[stream.name] = early = live_run(gate, clean, options.live_windows, seed)
            live.trials += trials(
                gate, early, groups[:3], each * _LIVE_SHARE * (1 + brief), seed, live=True, brief=brief
            )
        if brief:
            continue
        backlog.late_onsets += trials(gate, clean, (GROSS, MODERATE), each / 4, seed, onset=WINDOW // 2, brief=True)
        for checks, found in zip(("fixed", "ranges"), rivals, strict=True):
            rival = with_checks(gate, checks)
            found.clean[stream.name] = clean = clean_run(rival)
            found.trials += trials(rival, clean, groups, each / 5, seed)
    return scores


def rows(scenario: Scenario) -> Iterator[tuple[str, str, Figure]]:
    yield scenario.title, scenario.target, Scores.quarantined
    if len(scenario.streams) > 1:
        yield "… on the worst stream", "≤ 4%" * scenario.every_fault, Scores.worst
    yield "… and gross faults caught", "≥ 85%" * bool(scenario.target), lambda scores: scores.caught(GROSS)
    if not scenario.every_fault:
        return
    yield "Records with a gross fault that are validated", "≤ 2%", Scores.leaked
    yield "Moderate faults caught in their first window", "≥ 85%", lambda scores: scores.caught(MODERATE)
    yield "Harmless changes stopped", "≤ 1%", Scores.harmless_stopped
    yield "The right conversion named first", "≥ 85%", Scores.named
    yield "The first clean window after a fault passes", "≥ 97%", Scores.recovered
    yield "Records with a moderate fault that are validated", "", lambda scores: scores.leaked(MODERATE)
    yield "Partial faults caught", "", lambda scores: scores.caught(PARTIAL)
    yield "×2.2046 and ×1.609 before rounding, caught", "", lambda scores: scores.caught(UNROUNDED)
    yield "Gross and moderate faults from mid-window, caught in it", "", Scores.caught_late


def by_fault(scores: Scores) -> Iterator[Sequence[str]]:
    named: defaultdict[tuple[str, str], Scores] = defaultdict(Scores)
    for trial in scores.trials:
        if trial.fault.group in (GROSS, MODERATE):
            named[trial.fault.group, trial.fault.name].trials.append(trial)
    for (group, name), found in sorted(named.items()):
        yield group, name, found.caught(group), found.leaked(group)


def print_table(head: Sequence[str], body: Sequence[Sequence[str]]) -> None:
    for row in (head, ["---"] * len(head), *body):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def main() -> None:
    parts = [*scenarios(0), "cost"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="run only these parts")
    parser.add_argument("--live-windows", type=int, default=30, help="of each clean stream; 0 for no live run")
    parser.add_argument("--trials", type=float, default=2, help="for each fault and field of a backlog")
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    if not (streams.data_folder() / "bike_hours.csv.gz").exists():
        parser.error(
            f"{streams.data_folder()} lacks the streams; set GATEKEEPER_TEST_DATA to the folder that holds data/"
        )
    for name, scenario in scenarios(options.seed).items():
        if name in options.only:
            scores = run(scenario, options)
            table = [
                (title, target, *(figure(found) if found.clean else "" for found in scores.values()))
                for title, target, figure in rows(scenario)
            ]
            print_table(("Measure", "Target", *COLUMNS), table)
            if scenario.every_fault:
                head = "Group", "Fault", "Caught in the first window", "Records validated"
                print_table(head, list(by_fault(scores["Backlog"])))
    if "cost" in options.only:
        print_table(cost.HEAD, list(cost.rows(options.seed)))


main()
