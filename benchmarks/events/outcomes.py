"""What came of each event, the bounds within which it ended well, and the table of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchmarks.events.traffic import PARTITIONS

MOST_LEAKED_SHARE = 0.05
"""Of the faulty records."""
MOST_GOOD_HELD_SHARE = 0.01
"""Of the good records."""
LEAST_RELEASED_SHARE = 0.99
"""Of the held records."""
MOST_ERROR_RATIO = 1.05
"""The model's error after a repair, over its error on the true prices."""


@dataclass(frozen=True)
class Errors:
    """The model's, on the records that were sent during an event."""

    at_list_prices: float
    without_gate: float
    with_gate: float
    afterwards: float


@dataclass(frozen=True)
class Outcome:
    """What faults and real changes have in common. Held records count until the user acts, also after the event."""

    title: str
    records: int
    good_held: int
    named: Sequence[str]
    causes: Sequence[str]
    released: int
    wrong: int
    left: int
    errors: Errors

    def cells(self) -> dict[str, str]:
        errors = self.errors
        return {
            "Records": f"{self.records:,}",
            "Good records held": f"{self.good_held:,}",
            "Named": "; ".join(self.named) or "nobody",
            "Cause": "; ".join(self.causes) or "none",
            "Released": f"{self.released:,}",
            "Released with a wrong value": f"{self.wrong:,}",
            "Left in quarantine": f"{self.left:,}",
            "Model's error at list prices": f"{errors.at_list_prices:.3f}",
            "Model's error without the gate": f"{errors.without_gate:.3f}",
            "Model's error with the gate": f"{errors.with_gate:.3f}",
            "Model's error after the release": f"{errors.afterwards:.3f}",
        }

    def bounds(self) -> dict[str, bool]:
        enough = self.released >= LEAST_RELEASED_SHARE * (self.released + self.left)
        return {
            "no released value is wrong": not self.wrong,
            f"{LEAST_RELEASED_SHARE:.0%} of the held records are released": enough,
        }


@dataclass(frozen=True)
class FaultOutcome(Outcome):
    culprit: str
    faulty: int
    leaked: int
    listed_leaks: int
    listed_good: int
    error_without_listed: float
    open_after_s: float | None
    closings: int
    """How often `open_incidents` fell to 0 while the fault went on."""

    def cells(self) -> dict[str, str]:
        opened = "never" if self.open_after_s is None else f"after {self.open_after_s:.1f} s"
        return super().cells() | {
            "Faulty": f"{self.faulty:,}",
            "Leaked": f"{self.leaked:,}",
            "`escaped` listed": f"{self.listed_leaks:,} leaked, {self.listed_good:,} good",
            "Model's error without those": f"{self.error_without_listed:.3f}",
            "Incident opened": opened,
            "Closed during the fault": f"{self.closings} times",
        }

    def bounds(self) -> dict[str, bool]:
        few_held = self.good_held <= MOST_GOOD_HELD_SHARE * (self.records - self.faulty)
        is_named = bool(self.named) and all(self.culprit in name for name in self.named)
        recovered = self.errors.afterwards <= MOST_ERROR_RATIO * self.errors.at_list_prices
        return super().bounds() | {
            f"at most {MOST_LEAKED_SHARE:.0%} leak": self.leaked <= MOST_LEAKED_SHARE * self.faulty,
            f"at most {MOST_GOOD_HELD_SHARE:.0%} of the good records are held": few_held,
            f"{self.culprit} is named, and nobody else": is_named,
            "the cause is ×100": bool(self.causes) and all("100" in cause for cause in self.causes),
            "the incident stays open": self.open_after_s is not None and not self.closings,
            "`escaped` lists the leaks, and no others": (self.listed_leaks, self.listed_good) == (self.leaked, 0),
            f"the model's error ends within {MOST_ERROR_RATIO - 1:.0%} of its usual one": recovered,
        }


@dataclass(frozen=True)
class SaleOutcome(Outcome):
    conversions: int
    """How many held records have a finding that names one."""
    partitions_marked: int
    marked: int
    warnings: int
    longest_hold_s: float
    max_hold_s: float
    window_s: float
    troubled_after: int
    """Records of the sale that were held or marked after it was accepted."""

    def cells(self) -> dict[str, str]:
        return super().cells() | {
            "Longest hold of a partition": f"{self.longest_hold_s:.1f} s, with `max_hold` {self.max_hold_s:g} s",
            "Partitions that marked it": f"{self.partitions_marked} of {PARTITIONS}",
            "Marked": f"{self.marked:,}",
            "Warnings logged": f"{self.warnings}",
            "Held or marked after `accept`": f"{self.troubled_after:,}",
        }

    def bounds(self) -> dict[str, bool]:
        return super().bounds() | {
            "every partition marks it, at once or after a hold": self.partitions_marked == PARTITIONS,
            "no conversion is named": not self.conversions,
            "no hold outlasts `max_hold` by over a window": self.longest_hold_s <= self.max_hold_s + self.window_s,
            "nothing is held or marked after `accept`": not self.troubled_after,
        }


@dataclass
class Report:
    outcomes: list[Outcome] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    bounds: dict[str, bool] = field(default_factory=dict)
    """Those of the run as a whole."""

    def misses(self) -> list[str]:
        own = {f"{each.title}: {text}": met for each in self.outcomes for text, met in each.bounds().items()}
        return [text for text, met in (own | self.bounds).items() if not met]

    def lines(self) -> Iterator[str]:
        columns = [each.cells() for each in self.outcomes]
        yield "| | " + " | ".join(each.title for each in self.outcomes) + " |"
        yield "|---" * (len(columns) + 1) + "|"
        for row in dict.fromkeys(name for column in columns for name in column):
            yield f"| {row} | " + " | ".join(column.get(row, "") for column in columns) + " |"
        yield ""
        yield from (f"- {note}" for note in self.notes)
        yield ""
        yield from [f"MISSED: {text}" for text in self.misses()] or ["Every event ended within its bounds."]
