"""Runs the real commands on input just past each limit, under a cap of 2 GB of memory and 10 s of CPU time.

Run it with `make bench-limits`. It exits 1 unless each one names its limit and exits as it should. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.limits import capped
from benchmarks.limits.cases import CASES, DONE, NO_REFUSAL, Case, names_limit
from benchmarks.limits.on_topic import Stage, topic_cases
from gatekeeper.demo.registry import LoopbackRegistry
from gatekeeper.formats.compiled_decoders import VARIABLE
from tests.servers.kafka import KafkaServer


def run(arguments: Sequence[object], decoder: str = "") -> dict:
    command = [sys.executable, capped.__file__, sys.executable, "-m", "gatekeeper", *map(str, arguments)]
    own = {name: value for name, value in os.environ.items() if not name.startswith("GATEKEEPER_")}
    return json.loads(subprocess.check_output(command, env=own | {VARIABLE: decoder}))


def passes(case: Case, verdicts: Callable[[], str] | None = None) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        done = run(case.command(Path(folder), case.number + 1), case.decoder)
    said = verdicts() if verdicts and done["code"] == case.code == DONE else done["output"]
    within = done["cpu_s"] <= capped.MOST_CPU_S and done["peak_bytes"] <= capped.MOST_BYTES
    passed = within and done["code"] == case.code and names_limit(said, case.number)
    result = "named" if passed else "FAILED"
    print(f"{case.limit:<27}{case.title:<26}{result:<8}{done['cpu_s']:5.1f} s{done['peak_bytes'] / 1e6:7,.0f} MB")
    if not passed:
        print(f"  exit code {done['code']}, expected {case.code}: {said[-600:]}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LIMIT", help="only these constants of gatekeeper/limits.py")
    parser.add_argument("--only", choices=("files", "topics"), help="the cases that need no broker, or those that do")
    options, stage = parser.parse_args(), Stage(run=run)

    def chosen(cases: list[Case], kind: str) -> list[Case]:
        named = [case for case in cases if not options.names or case.limit in options.names]
        return named if options.only in (None, kind) else []

    results = [passes(case) for case in chosen(CASES, "files")]
    if on_topic := chosen(topic_cases(stage), "topics"):
        with KafkaServer() as stage.kafka, LoopbackRegistry() as stage.registry:
            results += [passes(case, stage.details) for case in on_topic]
    for name, why in () if options.names else NO_REFUSAL.items():
        print(f"{name:<27}not run: {why}")
    print(f"{sum(results)} of {len(results)} named their limit within the cap.")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
