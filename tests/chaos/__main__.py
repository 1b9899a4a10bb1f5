"""`make chaos`: a long storm that must change nothing, and a short one without transactions that must be caught."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos.storm import Storm
from tests.servers.kafka import KafkaServer
from tests.servers.registry import FaultyRegistry


def storm(kafka, logs, name, seed, records, faults, transactions):
    (logs / name).mkdir()
    began = time.monotonic()
    with FaultyRegistry() as registry:
        outcome = Storm(kafka, registry, name, logs / name, seed, transactions).run(records, faults, print)
    reasons = Counter(why[0] if why else "validated" for why in outcome.findings.verdicts.values())
    print(f"\n{name}, seed {seed}, {time.monotonic() - began:.0f} s")
    print(f"  faults: {dict(outcome.faults)}\n  verdicts: {dict(reasons.most_common())}\n  {outcome.findings}")
    print(f"  records written and rolled back: {outcome.aborted_records}")
    print(f"  verdicts that differ from an undisturbed run: {outcome.verdicts_that_differ}")
    print(
        f"  running gates that exited by themselves: {len(outcome.unexpected_exits)}",
        *outcome.unexpected_exits,
        sep="\n",
    )
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="fixes the data and the order of faults, not their timing")
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=100)
    asked = parser.parse_args()
    logs = Path(tempfile.mkdtemp(prefix="gatekeeper-chaos-"))
    print(f"The gates' logs are in {logs}, and stay there after a failure.")
    with KafkaServer() as kafka:
        real = storm(kafka, logs, "with-transactions", asked.seed, asked.records, asked.faults, True)
        control = storm(kafka, logs, "without-transactions", asked.seed, 200_000, 20, False)
    held = real.findings.clean and real.verdicts_that_differ == 0 and not real.unexpected_exits
    caught = not control.findings.clean
    print(f"\nThe guarantee {'held' if held else 'WAS BROKEN'}. The control was {'caught' if caught else 'MISSED'}.")
    if held and caught:
        shutil.rmtree(logs)
    return not (held and caught)


sys.exit(main())
