"""Runs the benchmark and prints its tables as Markdown."""

import argparse
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.detection import cost, streams
from benchmarks.detection.runs import HELD, KEYED, MARKED, SHORT, WAITED, Run, scores_of
from benchmarks.detection.scores import Scores
from benchmarks.detection.trials import KINDS

ROWS: dict[str, Callable[[Scores], str]] = {
    "Clean records held": lambda scores: scores.clean(HELD),
    "… on the worst stream": lambda scores: scores.worst(HELD),
    "… on 12 partitions, keyed by a code": lambda scores: scores.clean(KEYED),
    "… learning from only 15%": lambda scores: scores.clean(SHORT),
    "Clean records marked": lambda scores: scores.clean(MARKED),
    "Clean records that waited for a doubt": lambda scores: scores.clean(WAITED),
    "… on the stream where most did": lambda scores: scores.worst(WAITED),
    "Gross: leaked / good per 100 / exact": lambda scores: scores.holds("gross", "leaked", "good", "exact"),
    "One producer: leaked / good per 100": lambda scores: scores.holds("producer", "leaked", "good"),
    "One segment: leaked / good per 100": lambda scores: scores.holds("segment", "leaked", "good"),
    "×100 in a segment with 1 to 3%: leaked": lambda scores: scores.holds("rare", "leaked"),
    "Moderate: caught": lambda scores: scores.holds("moderate", "caught"),
    "Unlisted factors: leaked": lambda scores: scores.holds("unlisted", "leaked"),
    "Harmless changes that stopped a record": lambda scores: scores.holds("harmless", "stopped"),
    "A conversion is named, for gross scale faults": Scores.named,
    "A conversion that is named is right": Scores.named_rightly,
    "The subset is named rightly": Scores.subset_named,
    "`escaped`: recall / precision": Scores.escaped,
    "`repair`: held records settled, where a fault can be undone": Scores.settled,
    "`repair`: released records that are wrong, over all faults": Scores.wrong,
}


def print_table(title: str, head: Sequence[str], body: Sequence[Sequence[str]]) -> None:
    print(f"{title}\n")
    for row in (head, ["---"] * len(head), *body):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def main() -> None:
    groups = {
        "developed": streams.DEVELOPED_ON,
        "held-out": streams.HELD_OUT,
        "generated": streams.generated_streams(2),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*groups, "cost"], default=["developed", "held-out"])
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=[*KINDS], help="of trial")
    parser.add_argument("--trials", type=int, default=21, help="of each kind, on each stream of a backlog")
    parser.add_argument("--live-trials", type=int, default=14, help="the same for a live stream; 0 for no live run")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    if not (streams.data_folder() / "bike_hours.csv.gz").exists():
        parser.error(
            f"{streams.data_folder()} lacks the streams; set GATEKEEPER_TEST_DATA to the folder that holds data/"
        )
    chosen = {name: group for name, group in groups.items() if name in options.only}
    ways = {"Backlog": options.trials} | ({"Live": options.live_trials} if options.live_trials else {})
    runs = [
        Run(stream, way == "Live", options.kinds, count, options.seed)
        for way, count in reversed(ways.items())
        for group in chosen.values()
        for stream in group
    ]
    scores = {way: Scores() for way in ways}
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        for run, found in zip(runs, pool.map(scores_of, runs), strict=True):
            way = "Live" if run.live else "Backlog"
            print(f"{way}: {run.stream.name}", file=sys.stderr)
            scores[way].trials += found.trials
            for measure, by_stream in found.shares.items():
                scores[way].shares[measure] |= by_stream
    parts = {name: [stream.name for stream in group] for name, group in chosen.items()}
    whole = {"all": [name for own in parts.values() for name in own]} if len(parts) > 1 else {}
    for name, own in (whole | parts).items():
        table = [(title, *(figure(found.only(own)) for found in scores.values())) for title, figure in ROWS.items()]
        print_table(f"Streams: {name} ({', '.join(own)})", ("Measure", *ways), table)
    if "cost" in options.only:
        print_table("The judge's time", cost.HEAD, list(cost.rows(options.seed)))


if __name__ == "__main__":
    main()
