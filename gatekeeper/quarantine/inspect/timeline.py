"""Counts over time, in buckets that widen so that there are never many."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from gatekeeper.columns.columns import LAST_INSTANT_US

MAX_BUCKETS = 60
_SECONDS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, *(86_400 * 2**n for n in range(40)))
"""Each divides the next, so that buckets merge exactly."""


@dataclass(frozen=True)
class Timeline:
    width_ms: int
    counts: Mapping[tuple[int, bool], int]
    """By the bucket's number, and by whether the records broke no rule of their own and were only held."""

    @classmethod
    def of(cls, times_ms: Sequence[int], held: bool) -> "Timeline":
        width_ms = _width_ms(min(times_ms), max(times_ms), 0)
        counts = Counter([time_ms // width_ms for time_ms in times_ms])
        return cls(width_ms, {(bucket, held): count for bucket, count in counts.items()})

    def plus(self, other: "Timeline") -> "Timeline":
        starts_ms = [edge[0] * each.width_ms for each in (self, other) for edge in (min(each.counts), max(each.counts))]
        width_ms = _width_ms(min(starts_ms), max(starts_ms), max(self.width_ms, other.width_ms))
        counts: Counter[tuple[int, bool]] = Counter()
        for each in (self, other):
            for (bucket, held), count in each.counts.items():
                counts[bucket * each.width_ms // width_ms, held] += count
        return Timeline(width_ms, counts)


def moment(time_ms: int) -> datetime:
    """A producer may set any timestamp, and one beyond the calendar is shown as its last day."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=min(max(time_ms, 0), LAST_INSTANT_US // 1000))


def time_text(time_ms: int) -> str:
    """To the second, in a form that `--since` takes."""
    return f"{moment(time_ms):%Y-%m-%dT%H:%M:%SZ}"


def exact_time_text(time_ms: int) -> str:
    return moment(time_ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _width_ms(first_ms: int, last_ms: int, least_ms: int) -> int:
    widths_ms = (seconds * 1000 for seconds in _SECONDS)
    return next(ms for ms in widths_ms if ms >= least_ms and last_ms // ms - first_ms // ms < MAX_BUCKETS)
