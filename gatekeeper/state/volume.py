"""How many records a partition has had per period, by their Kafka timestamps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Traffic:
    since_ms: int | None = None
    """When counting began. A period that started before it was only partly seen."""
    last_record_ms: int | None = None
    period_ms: int | None = None
    counts: dict[int, int] = field(default_factory=dict)
    """By period number, for the current period and the one before it."""

    def after(self, timestamps_ms: Sequence[int], period_ms: int | None, now_ms: int) -> "Traffic":
        newest_ms = max(timestamps_ms, default=-1)
        same = period_ms == self.period_ms
        # Not the first record's timestamp: one that is backdated would pass periods off as counted whole.
        since_ms = self.since_ms if same and self.since_ms is not None else now_ms
        counts: dict[int, int] = {}
        if period_ms:
            current = now_ms // period_ms
            total = Counter(self.counts if same else {}) + _by_period(timestamps_ms, newest_ms, period_ms)
            # The next period is kept for producers whose clocks run a little ahead.
            counts = {period: count for period, count in total.items() if abs(period - current) <= 1}
        # A timestamp from the future must not hide a silence until that day comes.
        last_ms = max(min(newest_ms, now_ms), self.last_record_ms or 0) if newest_ms >= 0 else self.last_record_ms
        return Traffic(since_ms, last_ms, period_ms, counts)


def _by_period(timestamps_ms: Sequence[int], newest_ms: int, period_ms: int) -> Counter[int]:
    if newest_ms >= 0 and min(timestamps_ms) // period_ms == newest_ms // period_ms:
        return Counter({newest_ms // period_ms: len(timestamps_ms)})
    return Counter(stamp // period_ms for stamp in timestamps_ms if stamp >= 0)
