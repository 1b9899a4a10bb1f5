"""Runs the sections that are asked for, and prints their tables. Progress goes to standard error."""

import argparse
import json
import os
import platform
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path

from benchmarks.loop import live, scaling, starting, throughput
from benchmarks.loop.options import Options
from benchmarks.loop.outputs import WrongRecords
from benchmarks.loop.process import machine_ticks
from benchmarks.loop.report import Report, print_targets
from benchmarks.loop.stage import kept, started
from benchmarks.shapes import SHAPES
from tests.servers.broker import VERSION

SECTIONS = {
    "backlog": throughput.backlog,
    "quarantined": throughput.quarantined,
    "ids": throughput.ids,
    "formats": throughput.formats,
    "delay": live.delay,
    "idle": live.idle,
    "scaling": scaling.scaling,
    "starting": starting.starting,
}
_COPIES = ("floor", "floor+headers", "limit", "limit+headers")
CONTENDERS = (*_COPIES, "gate", "gate-python", "script", "quix", "cel", "streams")
_MOST_SERVED_S = 12 * 3600


def arguments() -> argparse.Namespace:
    listed = "\n".join(f"  {name:<12} {section.__doc__}" for name, section in {**SECTIONS, "serve": serve}.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.loop", epilog=f"sections:\n{listed}", formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="by default, all but serve")
    add("--workload", choices=SHAPES, help="by default, both")
    add("--contenders", type=lambda text: text.split(","), help=f"some of {','.join(CONTENDERS)},gate@CHECKOUT")
    add("--records", type=int, help="in a backlog; too few give noisy figures")
    add("--rounds", type=int)
    add("--seconds", type=float, help="of a live or idle run")
    add("--prefix", action="append", default=[], metavar="CONTENDER=WORDS", help="such as a profiler; may be repeated")
    add("--reuse", type=Path, metavar="FOLDER", help="the broker, topics and profiles of a running `serve`")
    add("--out", type=Path, metavar="FILE", help="write every run's figures as JSON")
    given = parser.parse_args()
    names = [*(given.contenders or ()), *(each.partition("=")[0] for each in given.prefix)]
    unknown = [name for name in names if name not in CONTENDERS and not name.startswith("gate@")]
    if unknown := unknown + [name for name in given.sections if name not in SECTIONS and given.sections != ["serve"]]:
        parser.error(f"unknown: {', '.join(unknown)}")
    return given


def serve() -> None:
    """Keep a broker and what is filled into it, for --reuse, until Ctrl-C."""
    with suppress(KeyboardInterrupt), started() as stage:
        print(f"Kafka is at {stage.bootstrap}. Add: --reuse {stage.folder}", flush=True)
        time.sleep(_MOST_SERVED_S)


def surroundings() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gate = subprocess.check_output([sys.executable, "-m", "gatekeeper", "--version"], text=True).strip()
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, load {os.getloadavg()[0]:.1f}; "
        f"Python {platform.python_version()}; Kafka {VERSION}; {'; '.join(gate.splitlines())}."
    )


def main() -> None:
    given = arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if given.sections == ["serve"]:
        serve()
        return
    shapes = [SHAPES[given.workload]] if given.workload else list(SHAPES.values())
    prefixes = {name: shlex.split(words) for name, _, words in (each.partition("=") for each in given.prefix)}
    options = Options(shapes, given.contenders, given.records, given.rounds, given.seconds, prefixes)
    report, names = Report({"surroundings": surroundings()}), given.sections or list(SECTIONS)
    print(f"{report.raw['surroundings']}\nFigures are medians, then the least and the most.\n")
    with nullcontext(kept(given.reuse)) if given.reuse else started() as stage:
        for name in names:
            began, (ran_before, stolen_before) = time.monotonic(), machine_ticks()
            print(f"## {name}\n\n{SECTIONS[name].__doc__}\n", flush=True)
            try:
                SECTIONS[name](stage, options, report)
            except WrongRecords as wrong:
                sys.exit(f"Not the same records: {wrong}")
            ran, stolen = machine_ticks()
            share = (stolen - stolen_before) / max(1, ran - ran_before + stolen - stolen_before)
            print(f"The machine's host withheld {share:.0%} of the CPU time that this section asked for.\n")
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
            if given.out:
                given.out.write_text(json.dumps(report.raw, indent=1))
    if names[1:]:
        print("## All targets\n")
        print_targets(report.targets)


if __name__ == "__main__":
    main()
