"""Where a problem's records lie in the source, and which stretches around them stand for the whole in a chart."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from gatekeeper.findings.reasons import Action
from gatekeeper.findings.subset import Subset
from gatekeeper.quarantine.inspect.summary import Problem

_VERBS = {Action.MARK: "marked", Action.WARN: "warned of"}
_LEAST_MARGIN, _MARGIN_WINDOWS = 200, 2
_AMPLE_MARGIN, _MOST_TIMES = 1000, 4
"""A short problem gets margins up to this many times its own length, since it may be only a part of a fault."""


class PartitionExtent(NamedTuple):
    first: int
    last: int
    onset: int | None = None
    """Set where the fault began before `first`."""

    @property
    def start(self) -> int:
        return self.first if self.onset is None else self.onset


@dataclass(frozen=True)
class ProblemExtent:
    partitions: Mapping[int, PartitionExtent]
    """The one with the most records first."""
    first_ms: int | None = None
    last_ms: int | None = None
    verb: str = "held"
    """What the gate did to its records."""
    is_open: bool = False
    """The fault goes on, though perhaps its records are only marked by now."""
    has_last: bool = True
    """No more will be held."""
    is_episode: bool = True
    subset: Subset | None = None
    latest_of_several: str | None = None
    """The episode's name, where the problem has others too."""

    @classmethod
    def of(cls, problem: Problem) -> Self | None:
        """That of its latest episode, or else of its records."""
        if not problem.origin.wholes:
            if not (tally := problem.tally):
                return None
            spans = sorted(tally.offsets.items(), key=lambda each: each[1][0] - each[1][1])
            partitions = {partition: PartitionExtent(*ends) for partition, ends in spans}
            return cls(partitions, tally.first_ms, tally.last_ms, is_episode=False)
        whole = problem.origin.wholes[-1]
        parts = [part for part in whole.parts if part.action.stops] or whole.parts
        partitions = {}
        for part in sorted(parts, key=lambda part: -part.records):
            onset = part.first_finding.onset_offset if part.first_finding else None
            last = max(part.first_offset, part.next_offset - 1 if part.last_offset is None else part.last_offset)
            own = PartitionExtent(
                part.first_offset, last, onset if onset is not None and onset < part.first_offset else None
            )
            other = partitions.get(part.partition, own)
            partitions[part.partition] = min(own, other, key=lambda each: each.first)._replace(
                last=max(last, other.last)
            )
        return cls(
            partitions,
            min((part.first_record_ms for part in parts if part.first_record_ms is not None), default=None),
            max((part.last_record_ms for part in parts if part.last_record_ms is not None), default=None),
            _VERBS.get(parts[0].action, "held"),
            whole.is_open,
            all(part.end for part in parts),
            subset=whole.subset,
            latest_of_several=whole.name if len(problem.origin.wholes) > 1 else None,
        )


def with_margins(core: range, stored: range, window_size: int, *, to_the_end: bool) -> range:
    """Offsets from well before some others to well after them, as far as there are any."""
    stop = max(core.stop, stored.stop) if to_the_end else core.stop
    length = stop - core.start
    margin = max(_LEAST_MARGIN, _MARGIN_WINDOWS * window_size, min(_AMPLE_MARGIN, _MOST_TIMES * length), length // 2)
    return range(max(stored.start, core.start - margin), min(stored.stop, stop + margin))


def stretches(span: range, count: int, length: int, around: Collection[int] = ()) -> list[range]:
    """About `count` runs of `length` offsets, evenly spread from a span's start to its end, in order and apart.

    There is also one across each offset of `around`, so that an edge is seen from both sides.
    """
    if len(span) <= count * length:
        return [span[start : start + length] for start in range(0, len(span), length)]
    starts = {span.start + (len(span) - length) * number // (count - 1) for number in range(count)}
    starts |= {min(max(span.start, each - length // 2), span.stop - length) for each in around if each in span}
    found: list[range] = []
    for start in sorted(starts):
        found.append(range(max(start, found[-1].stop) if found else start, start + length))
    return found
