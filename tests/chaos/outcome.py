"""What a storm found, whether that is a pass, and how it is printed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import median

from tests.chaos.checker import Findings
from tests.chaos.gates import Failure
from tests.chaos.workload import POD_HEADER


@dataclass(frozen=True)
class Recovery:
    fault: str
    seconds: float
    """From the end of the fault until records sent then to every partition had come out."""
    clients_replaced: int


@dataclass
class Outcome:
    recoveries: list[Recovery] = field(default_factory=list)
    failure: Failure | None = None
    """The hang or the exit that ended the storm early."""
    events: Counter = field(default_factory=Counter)
    redrives: Counter = field(default_factory=Counter)
    live: Findings | None = None
    steady: Findings | None = None
    verdicts_that_differ: int | None = None
    """Between the steady contract and an undisturbed run."""
    early_verdicts_that_differ: int | None = None
    """Between the live contract and the steady one, which they may."""
    rolled_back: int | None = None
    """Written and never committed: proof that faults struck in mid-transaction."""

    @property
    def reasons(self):
        return Counter(why[0] if why else "validated" for why in self.live.verdicts.values())

    def problems(self, recover_within_s=float("inf")):
        """Empty for a pass."""
        found = [str(self.failure)] if self.failure else []
        for name, findings in (("live", self.live), ("steady", self.steady)):
            if findings and not findings.clean:
                found.append(f"of {findings.records:,} records under the {name} contract: {findings.damage}")
        if self.verdicts_that_differ:
            found.append(f"{self.verdicts_that_differ:,} verdicts differ from an undisturbed run")
        slow = [each for each in self.recoveries if each.seconds > recover_within_s]
        return found + [f"output took {each.seconds:.1f} s after {each.fault}" for each in slow]

    def untried(self):
        """What a storm must have come to, if its pass is to say something about traces and repairs."""
        counts = {f"held as one {name}'s": self.live.traced[name] for name in (POD_HEADER, "station")}
        return [
            f"no record was {what}" for what, count in (counts | {"repaired": self.live.repaired}).items() if not count
        ]

    def __str__(self):
        by_fault = defaultdict(list)
        for recovery in self.recoveries:
            by_fault[recovery.fault].append(recovery)
        usual = [each for each in self.recoveries if not each.fault.endswith("-short")]
        rows = [*sorted(by_fault.items()), ("all with default timeouts", usual), ("all", self.recoveries)]
        lines = [
            f"{'fault':<33} count  median s  worst s  clients replaced",
            *(_row(name, recoveries) for name, recoveries in rows if recoveries),
            f"live contract: {self.live}",
            f"verdicts: {dict(self.reasons.most_common())}",
        ]
        if self.steady:
            lines += [
                f"steady contract: {self.steady}",
                f"steady verdicts that differ from an undisturbed run: {self.verdicts_that_differ:,}",
                f"live verdicts that differ from the steady ones, for being early: {self.early_verdicts_that_differ:,}",
                f"live records written and rolled back: {self.rolled_back:,}",
                f"redrives: {dict(self.redrives)}",
                f"gates logged `stalled` {self.events['stalled']} times, and `clients_replaced`"
                f" {self.events['clients_replaced']} times",
            ]
        return "\n".join(lines)


def _row(name, recoveries):
    seconds, replaced = [each.seconds for each in recoveries], sum(each.clients_replaced for each in recoveries)
    return f"{name:<33} {len(seconds):>5} {median(seconds):>9.1f} {max(seconds):>8.1f} {replaced:>17}"
