"""Checks for a time that is written in another zone than before."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from gatekeeper.contract.profile import Baseline
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.drift.field_values import ABSENT
from gatekeeper.judge.drift.samples import FieldSample, WindowSample
from gatekeeper.judge.drift.shares import ShareCheck

HOUR_US = 3_600_000_000
_QUARTER_MS = 900_000
_ZONES = range(2, 26 * 4 + 1)
"""In quarters of an hour, how far apart two time zones can be."""
_TOLERANCE_MS = 60_000
_PROBES = 40


def _lags_ms(sample: WindowSample, window: FieldSample) -> list[int]:
    """From the instant to the Kafka timestamp, for records spread over the window."""
    # An odd stride meets each of two, four or eight producers that take turns.
    stride = sample.rows // _PROBES | 1
    instants_us, sent_ms = sample.at(np.arange(0, sample.rows, stride)), window.sent_ms[::stride].tolist()
    return [
        sent - instant_us // 1000
        for instant_us, sent in zip(instants_us, sent_ms, strict=True)
        if sent >= 0 and instant_us is not None and instant_us is not ABSENT
    ]


def steady_lag_ms(sample: WindowSample, window: FieldSample) -> int | None:
    """None where records are late by such different times that a shift could not be told from a backlog."""
    lags = sorted(_lags_ms(sample, window))
    if len(lags) < sample.enough:
        return None
    low, middle, high = (lags[len(lags) * quarter // 4] for quarter in (1, 2, 3))
    return middle if high - low <= _TOLERANCE_MS else None


class ZoneShift(ShareCheck):
    """The Kafka timestamp is a second clock. A delay takes any length, but a wrong zone is off by a round one."""

    name = guards = "time zone"
    kind = WindowKind.ZONE_SHIFT
    by_order = True

    def shift(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> tuple[int, float] | None:
        """The commonest round shift, in milliseconds ahead, and its share."""
        if baseline.lag_ms is None or len(lags := _lags_ms(sample, window)) < sample.enough:
            return None
        moves = [baseline.lag_ms - lag for lag in lags if abs(baseline.lag_ms - lag) > _QUARTER_MS]
        nearest = [(round(move / _QUARTER_MS), move) for move in moves]
        shifts = Counter(q for q, move in nearest if abs(q) in _ZONES and abs(move - q * _QUARTER_MS) <= _TOLERANCE_MS)
        if not shifts:
            return 0, 0
        quarters, count = shifts.most_common(1)[0]
        # Records that come out of a backlog are late by many lengths, of which some are round by chance.
        return quarters * _QUARTER_MS, count / len(lags) if count > 0.75 * len(moves) else 0

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        shift = self.shift(sample, baseline, window)
        return shift and shift[1]


@dataclass(frozen=True)
class OddHours(ShareCheck):
    """For a stream that rests at night."""

    hours: frozenset[int]
    name = guards = "hours of the day"
    kind = WindowKind.ODD_HOURS

    def read(self, sample: WindowSample, baseline: Baseline, window: FieldSample) -> float | None:
        by_hour = np.bincount(sample.numbers // HOUR_US % 24).tolist()
        return sample.share(sum(count for hour, count in enumerate(by_hour) if hour not in self.hours))
