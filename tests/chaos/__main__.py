"""`make chaos`: a long storm and rolling restarts on three brokers, and two controls that the checks must catch."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.faults import FAULTS, HANG, MIX, OF_WORKERS, plan
from tests.chaos.gates import TRANSPORTS, Failure, NoOutput, use_transport
from tests.chaos.storm import MOST_WORKERS, Storm
from tests.servers.cluster import Cluster
from tests.servers.registry import FaultyRegistry

RECOVER_WITHIN_S = 30


def weather(cluster, logs, name, seed, faults, records, transactions=True, workers=1, **options):
    (logs / name).mkdir()
    print(f"\n== {name}, seed {seed}, {len(faults)} faults")
    began = time.monotonic()
    with FaultyRegistry() as registry:
        storm = Storm(cluster, registry, name, logs / name, seed, workers=workers, transactions=transactions, say=print)
        outcome = storm.run(faults, records, **options)
    print(f"\n{outcome}\n{name} took {time.monotonic() - began:.0f} s")
    return outcome


def storm(cluster, logs, asked):
    faults = [FAULTS[name] for name in asked.only] if asked.only else plan(asked.seed, asked.faults, asked.workers)
    outcome = weather(cluster, logs, "storm", asked.seed, faults, asked.records, workers=asked.workers)
    return outcome.problems(RECOVER_WITHIN_S) + outcome.untried()


def restarts(cluster, logs, asked):
    faults = [FAULTS["rolling-restart" + "-quiet" * (number % 2 == 0)] for number in range(asked.restarts)]
    return weather(cluster, logs, "restarts", asked.seed, faults, 0, workers=asked.workers).problems(RECOVER_WITHIN_S)


def controls(cluster, logs, asked):
    kills = [FAULTS["kill-gate-short"]] * 4
    plain = weather(cluster, logs, "no-transactions", asked.seed, kills, 60_000, transactions=False)
    hung = weather(cluster, logs, "hung-member", asked.seed, [HANG], 0, workers=asked.workers, hang_s=RECOVER_WITHIN_S)
    caught = {
        "gates without transactions": not plain.failure and plain.live.duplicated and plain.live.damage,
        "a member that hangs": isinstance(hung.failure, NoOutput) and hung.failure,
    }
    for control, how in caught.items():
        print(f"The control with {control} was {f'caught: {how}' if how else 'MISSED'}")
    return [f"the control with {control} was missed" for control, how in caught.items() if not how]


PARTS = {part.__name__: part for part in (storm, restarts, controls)}


def main():
    kinds = f"{len(MIX)}, or with workers {len(FAULTS)},"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seed", type=int, default=1, help="fixes the order of the faults, not their timing")
    parser.add_argument("--records", type=int, default=1_000_000, help="the least that the storm sends")
    parser.add_argument("--faults", type=int, default=100, help=f"of the storm; {kinds} is one of each kind")
    parser.add_argument("--only", nargs="+", choices=FAULTS, metavar="FAULT", help="the storm's faults: %(choices)s")
    parser.add_argument("--restarts", type=int, default=10, help="of all three brokers; every other on a quiet topic")
    parser.add_argument("--workers", type=int, choices=range(1, MOST_WORKERS + 1), default=1, help="of each gate")
    parser.add_argument("--transport", choices=TRANSPORTS, help="that the gates must use; otherwise they choose")
    asked = parser.parse_args()
    if asked.workers == 1 and any(FAULTS[name] in OF_WORKERS for name in asked.only or ()):
        parser.error("a fault of a worker or a parent needs --workers 2 or more")
    try:
        print(f"Workers in each gate: {asked.workers}. {use_transport(asked.transport)}")
    except Failure as failure:
        parser.error(str(failure))
    logs, began, problems = Path(tempfile.mkdtemp(prefix="gatekeeper-chaos-")), time.monotonic(), []
    print(f"The logs are in {logs}, and stay there after a failure.")
    with Cluster() as cluster:
        try:
            for name in asked.parts:
                problems += [f"{name}: {problem}" for problem in PARTS[name](cluster, logs, asked)]
        finally:
            for node, broker in cluster.brokers.items():
                shutil.copy(broker.log_file, logs / f"broker-{node}.log")
    print(f"\n{'FAILED' if problems else 'Passed'} in {time.monotonic() - began:.0f} s.", *problems, sep="\n")
    if not problems:
        shutil.rmtree(logs)
    return bool(problems)


sys.exit(main())
