"""Markdown tables of medians, spreads and targets, and the raw figures behind them."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Target:
    measure: str
    values: Sequence[float]
    side: Literal["≤", "≥"]
    limit: float
    unit: str
    digits: int = 2

    @property
    def met(self) -> bool:
        median = statistics.median(self.values)
        return median <= self.limit if self.side == "≤" else median >= self.limit

    @property
    def row(self) -> list[str]:
        measured = spread(self.values, self.digits, self.unit)
        return [self.measure, measured, f"{self.side} {self.limit:g}{self.unit}", "met" if self.met else "**missed**"]


@dataclass
class Report:
    raw: dict[str, Any] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)

    def hold_to(self, targets: Sequence[Target]) -> None:
        self.targets += targets
        print_targets(targets)


def spread(values: Iterable[float], digits: int = 2, unit: str = "") -> str:
    """The median, then the least and the most."""
    ordered = sorted(values)
    median = f"{statistics.median(ordered):,.{digits}f}{unit}"
    return f"{median} ({ordered[0]:,.{digits}f} to {ordered[-1]:,.{digits}f})" if ordered[1:] else median


def ratios(above: Iterable[float], below: Iterable[float]) -> list[float]:
    """Round by round, for as many rounds as both took part in."""
    return [one / other for one, other in zip(above, below, strict=False)]


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def print_targets(targets: Sequence[Target]) -> None:
    if targets:
        print_table(("Measure", "Measured", "Target", "Result"), (target.row for target in targets))
