"""What drift checks add to the judge's time, on the generated busy stream."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.detection import streams
from benchmarks.detection.gates import Gate, learned_gate, with_mode
from benchmarks.detection.serving import LIVE_STEP
from gatekeeper.judge.judge import Judge

HEAD = ("Window", "Checks", "µs a record, in batches", "ms an early verdict")
_BATCH_RECORDS = 9000
_EARLY_VERDICTS = 50


def rows(seed: int) -> Iterator[Sequence[str]]:
    for size in (1000, 150):
        with TemporaryDirectory() as folder:
            learned = learned_gate(streams.generated_streams(seed)[0], Path(folder), 0.65, window=size)
        for checks in ("none", "learned", "fixed"):
            gate = with_mode(learned, checks)
            batch_s = min(_seconds(gate, 0, 3, _BATCH_RECORDS) for _ in range(3)) / _BATCH_RECORDS
            early_s = min(_seconds(gate, 3 * size, _EARLY_VERDICTS, LIVE_STEP) for _ in range(2))
            yield f"{size:,}", checks, f"{batch_s * 1e6:.1f}", f"{early_s * 1e3:.1f}"


def _seconds(gate: Gate, start: int, calls: int, step: int) -> float:
    """Process time for one call."""
    judge, columns = Judge(gate.contract), gate.served[0]
    _, state = judge.judge(columns.slice(0, start), judge.first_state())
    began = time.process_time()
    for first in range(start, start + calls * step, step):
        _, state = judge.judge(columns.slice(first, first + step), state)
    return (time.process_time() - began) / calls
