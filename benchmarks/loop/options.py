"""What the command line asks of the sections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.shapes import Shape


@dataclass(frozen=True)
class Options:
    """Where one is None, each section has its own default."""

    shapes: Sequence[Shape]
    contenders: Sequence[str] | None
    records: int | None
    rounds: int | None
    seconds: float | None
    prefixes: Mapping[str, Sequence[str]]
    """By contender, the words to put before its command."""
