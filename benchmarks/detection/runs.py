"""All that is measured on one stream, served one way."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.detection.gates import Gate, learned_gate
from benchmarks.detection.scores import Scores
from benchmarks.detection.serving import Place, Served, serve
from benchmarks.detection.streams import Stream
from benchmarks.detection.trials import trials
from gatekeeper.gate.patience import Patience
from gatekeeper.judge.judge import Judge

HELD, MARKED, WAITED, KEYED, SHORT = "held", "marked", "waited", "keyed", "short"


@dataclass(frozen=True)
class Run:
    stream: Stream
    live: bool
    kinds: Sequence[str]
    trials: int
    seed: int


def scores_of(run: Run) -> Scores:
    scores, name = Scores(), run.stream.name
    gate, [clean] = _served_clean(run)
    for measure, marks in ((HELD, clean.held), (MARKED, clean.marked), (WAITED, clean.waited)):
        scores.shares[measure][name] = float(marks.mean())
    # Most streams have no segment of some size, so those that have one get more trials of it.
    counts = {kind: run.trials * (2 if kind == "rare" else 1) for kind in run.kinds}
    for kind, count in counts.items():
        scores.trials += trials(gate, clean, kind, count, run.seed, live=run.live)
    others = {KEYED: {"partitions": 12}} | ({} if run.live else {SHORT: {"history_share": 0.15}})
    for measure, options in others.items():
        _, served = _served_clean(run, **options)
        scores.shares[measure][name] = sum(one.held.sum() for one in served) / sum(len(one.held) for one in served)
    return scores


def _served_clean(run: Run, **options: float) -> tuple[Gate, list[Served]]:
    with TemporaryDirectory() as folder:
        gate = learned_gate(run.stream, Path(folder), **options)
    judge = Judge(gate.contract)
    return gate, [
        serve(judge, columns, Place(0, judge.first_state(partition), Patience()), len(columns), live=run.live)
        for partition, columns in gate.served.items()
    ]
