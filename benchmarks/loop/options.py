"""What the command line asks of the sections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.loop.contenders import Contender, gate_in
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

    def wants(self, name: str) -> bool:
        return self.contenders is None or name in self.contenders

    def chosen(self, contenders: Sequence[Contender]) -> list[Contender]:
        """Those of them that are wanted, and the gates of any other checkouts."""
        others = [gate_in(name.removeprefix("gate@")) for name in self.contenders or () if name.startswith("gate@")]
        return [each for each in contenders if self.wants(each.name)] + others
