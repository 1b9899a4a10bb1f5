"""The section on how soon the quick commands answer."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.loop.backlog import learn
from benchmarks.loop.options import Options
from benchmarks.loop.report import Report, Target
from benchmarks.loop.stage import Stage

_SMALL_CONTRACT = Path(__file__).resolve().parents[2] / "examples" / "first" / "rides.yaml"


def starting(stage: Stage, options: Options, report: Report) -> None:
    """Wall time of the commands that people and hooks wait for."""
    shape = options.shapes[-1]
    commands = {
        "`gatekeeper --help`": (["--help"], 0.3),
        "`gatekeeper lint`, a small contract": (["lint", _SMALL_CONTRACT], 0.6),
        f"`gatekeeper lint`, the {shape.name} contract with its profile": (["lint", learn(stage, shape)], 0.6),
    }
    times_s: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(options.rounds or 9):
        for name, (words, _) in commands.items():
            began = time.monotonic()
            subprocess.run([sys.executable, "-m", "gatekeeper", *words], capture_output=True, check=True)
            times_s[name].append(time.monotonic() - began)
    report.raw["starting"] = times_s
    report.hold_to([Target(name, times_s[name], "≤", limit_s, " s") for name, (_, limit_s) in commands.items()])
