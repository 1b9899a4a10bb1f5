"""The Prometheus metrics, and the status of each gate that they and the probes show.

No label takes its value from a record, and verdicts are counted only after their commit.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from gatekeeper.clock import Clock
from gatekeeper.columns.columns import TIMESTAMP_MS
from gatekeeper.contract.model import Contract
from gatekeeper.errors import SERVICES, Outage
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.state import Incident
from gatekeeper.judge.verdicts import Verdicts
from gatekeeper.monitoring.cause_kinds import cause_kind
from gatekeeper.monitoring.readings import (
    METRICS,
    VERDICTS,
    Buckets,
    ContractReadings,
    OpenIncident,
    Readings,
    Sample,
    labels_of,
)
from gatekeeper.monitoring.trails import Trail

_FRESHNESS_BOUNDS_S = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400, math.inf)
_BATCH_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, math.inf)
_SLOW_TURN_S = 10
_RESPONSES = ("retry", "abort", "refused", "fatal")


@dataclass(frozen=True)
class Status:
    """A gate's condition at the end of a turn of its loop."""

    contract: Contract
    shadow: bool
    ready: bool = False
    """It has joined its group and taken over its partitions."""
    outage: Outage | None = None
    partitions: int = 0
    halted: int = 0
    lag: Mapping[int, float] = field(default_factory=dict)
    """NaN where it is not known."""
    incidents: Collection[Incident] = ()
    last_record_ms: int | None = None
    volume: Mapping[str, float] = field(default_factory=dict)
    reload_failed: bool = False
    unregistered_schemas: int = 0
    console_url: str | None = None
    trails: Mapping[int, Trail] | None = None
    """By source partition. None where waiting records are not counted."""


class Metrics(Collector):
    """The metrics of a process. Each scrape reads them from its contracts."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.contracts: list[ContractMetrics] = []
        self.unusable_files: Mapping[Path, str] = {}
        """Those that came to a folder and could not be started, and why."""
        self.counts: dict[str, Counter[tuple[str, tuple[str, ...]]]] = {}
        """By contract. They outlast its removal, so that a renamed file does not reset its counters."""
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterable[Metric]:
        return self.readings().families()

    def readings(self) -> Readings:
        return Readings({each.name: each.readings() for each in self.contracts}, len(self.unusable_files))


@dataclass(frozen=True)
class _ColumnHistogram:
    """It takes a column at a time, which prometheus_client's own does not."""

    bounds_s: tuple[float, ...]
    counts: tuple[int, ...]
    sum_s: float = 0.0

    def after(self, values_s: NDArray[np.float64]) -> "_ColumnHistogram":
        added = np.bincount(np.searchsorted(self.bounds_s, values_s), minlength=len(self.bounds_s))
        return _ColumnHistogram(
            self.bounds_s, tuple((added + self.counts).tolist()), self.sum_s + float(values_s.sum())
        )


class ContractMetrics:
    """One gate's metrics. The server's thread needs no lock: it copies the counts, and the rest is replaced whole."""

    def __init__(self, metrics: Metrics, status: Status, clock: Clock) -> None:
        self.name = status.contract.name
        self.status = status
        self.busy_since: float | None = None
        """When the loop's current turn began."""
        self.stall: str | None = None
        self.failure: str | None = None
        """Why the contract does not run. The supervisor sets this, and `stall`."""
        self.quarantine_expiry_s: float | None = None
        self.field_gauges: Mapping[tuple[str, str], float] = {}
        self._batches = _ColumnHistogram(_BATCH_BOUNDS_S, (0,) * len(_BATCH_BOUNDS_S))
        self._delays = _ColumnHistogram(_FRESHNESS_BOUNDS_S, (0,) * len(_FRESHNESS_BOUNDS_S))
        self._clock = clock
        self._counts = metrics.counts.setdefault(self.name, Counter())
        self._counts_at_start = self._counts.copy()
        self._reasons: Counter[str] = Counter()
        self._fields: set[str] = set()
        # A counter that first appears above zero shows no increase, and would raise no alert.
        for name, (kind, *_) in METRICS.items():
            if kind == "counter" and labels_of(name) == ["contract"]:
                self.count(name, by=0)
        for verdict in VERDICTS:
            self.count("records_total", verdict, by=0)
        for response in _RESPONSES:
            self.count("transaction_errors_total", response, by=0)
        self.use(status.contract)
        metrics.contracts = [*metrics.contracts, self]

    @property
    def totals(self) -> dict[str, object]:
        return ContractReadings(self._counts.copy() - self._counts_at_start, reasons=self._reasons).totals

    @property
    def histograms(self) -> dict[str, _ColumnHistogram]:
        return {"batch_seconds": self._batches} | (
            {"freshness_seconds": self._delays} if self.status.contract.event_time else {}
        )

    def count(self, name: str, *labels: str, by: int = 1) -> None:
        self._counts[name, labels] += by

    def readings(self) -> ContractReadings:
        status = self.current_status()
        return ContractReadings(
            {(name, labels): float(value) for name, labels, value in self._samples(status)},
            {name: Buckets(each.bounds_s, each.counts, each.sum_s) for name, each in self.histograms.items()},
            [*map(_open_incident, status.incidents)],
            dict(self._reasons),
        )

    def samples(self) -> Iterator[Sample]:
        return self.readings().samples()

    def _samples(self, status: Status) -> Iterator[Sample]:
        yield from _status_samples(status)
        yield from _waiting_samples(status, self._clock.monotonic_s())
        yield from ((name, labels, count) for (name, labels), count in dict(self._counts).items())
        yield from ((f"field_{measure}", (path,), value) for (measure, path), value in self.field_gauges.items())
        yield "stalled", (), self.stall is not None
        yield "start_failed", (), self.failure is not None
        if (expiry_s := self.quarantine_expiry_s) is not None:
            yield "quarantine_expiry_timestamp_seconds", (), expiry_s

    def busy_s(self) -> float:
        since = self.busy_since
        return 0 if since is None else self._clock.monotonic_s() - since

    def current_status(self) -> Status:
        """A gate that is blocked inside a transaction cannot publish that it waits, so a long turn counts as a wait."""
        status, busy_s = self.status, self.busy_s()
        if busy_s <= _SLOW_TURN_S:
            return status
        outage = status.outage or Outage("kafka", f"a batch has been under way for {busy_s:.0f} s")
        return replace(status, outage=outage, lag=dict.fromkeys(status.lag, math.nan))

    def unready(self) -> str | None:
        status, failure, stall = self.current_status(), self.failure, self.stall
        if failure:
            return f"not started: {failure}"
        if status.outage:
            return f"waiting: {status.outage.message}"
        if stall:
            return f"stalled: {stall}"
        return None if status.ready else "taking over its partitions"

    def use(self, contract: Contract) -> None:
        self._fields = {field.name for field in contract.fields}
        self.field_gauges = {}
        for percentile in _freshness_limits_s(contract):
            self.count("freshness_missed_total", percentile, by=0)

    def judged(
        self,
        contract: Contract,
        frame: pl.DataFrame,
        verdicts: Sequence[Verdicts],
        gauges: Mapping[tuple[str, str], float],
    ) -> None:
        """`frame` has the times of the records that got these verdicts."""
        quarantined = sum(int(np.count_nonzero(each.quarantined_mask)) for each in verdicts)
        self.count("records_total", "validated", by=frame.height - quarantined)
        self.count("records_total", "quarantined", by=quarantined)
        self.count("marked_records_total", by=sum(len(each.marks) for each in verdicts))
        for found, rows, _ in chain.from_iterable(each.findings for each in verdicts):
            # A path outside the contract can follow the shape of a record, and would make labels without end.
            path = found.field if found.field and found.field in self._fields else ""
            self.count("violations_total", path, str(found.reason), str(found.action), by=len(rows))
            if found.reason is Reason.LATE:
                self.count("late_records_total", by=len(rows))
            if found.action.stops:
                self._reasons[f"{found.reason} {found.rule or path}".rstrip()] += len(rows)
        if contract.event_time:
            delays_ms = _delays_ms(frame.get_column(TIMESTAMP_MS), frame.get_column(contract.event_time.name))
            self._delays = self._delays.after(delays_ms / 1000)
            # Counted apart from the histogram, because PromQL cannot pick a bucket by another series' value.
            for percentile, limit_s in _freshness_limits_s(contract).items():
                self.count("freshness_missed_total", percentile, by=int((delays_ms > round(limit_s * 1000)).sum()))
        self.field_gauges = {**self.field_gauges, **gauges}

    def batch_took(self, seconds: float) -> None:
        self._batches = self._batches.after(np.array([seconds]))


def _delays_ms(sent_ms: pl.Series, happened: pl.Series) -> NDArray[np.int64]:
    """Of the records that have both times."""
    if sent_ms.has_nulls() or happened.has_nulls():
        known = sent_ms.is_not_null() & happened.is_not_null()
        sent_ms, happened = sent_ms.filter(known), happened.filter(known)
    delays_ms: NDArray[np.int64] = np.maximum(sent_ms.to_numpy() - happened.cast(pl.Int64).to_numpy() // 1000, 0)
    return delays_ms


def latest_gauges(contract: Contract, verdicts: Sequence[Verdicts]) -> Mapping[tuple[str, str], float]:
    """The last partition's gauges, filled in from the others for any field that it had no record with."""
    found: Mapping[tuple[str, str], float] = {}
    watched = {field.name for field in contract.fields if field.drift.mode != "none"}
    for each in reversed(verdicts):
        found = {**each.gauges(), **found} if each.gauges else found
        if watched <= {field for _, field in found}:
            break
    return found


def _freshness_limits_s(contract: Contract) -> dict[str, float]:
    return {key.removeprefix("p"): limit.total_seconds() for key, limit in contract.guarantees.freshness.items()}


def _waiting_samples(status: Status, now: float) -> Iterator[Sample]:
    if status.trails is None:
        return
    for partition, lag in status.lag.items():
        # A gate that does not know its lag is out of touch, and another may be quarantining in its place.
        trail = None if math.isnan(lag) else status.trails.get(partition)
        records, held = (trail and trail.waiting(now)) or (math.nan, math.nan)
        yield "waiting_records", (str(partition),), records
        yield "waiting_incident_records", (str(partition),), held


def _open_incident(incident: Incident) -> OpenIncident:
    cause, action, kind = incident.cause, incident.action, str(cause_kind(incident.finding.guess))
    return OpenIncident(
        incident.id, cause.field or "", str(cause.reason), str(action), kind, action.stops, int(incident.since_offset)
    )


def _status_samples(status: Status) -> Iterator[Sample]:
    contract, guarantees = status.contract, status.contract.guarantees
    yield "contract_info", (contract.version, contract.owner.team, contract.owner.on_call or ""), 1
    if status.console_url:
        yield "console_info", (status.console_url,), 1
    yield "shadow", (), status.shadow
    yield "contract_reload_failed", (), status.reload_failed
    yield from (
        ("waiting", (service,), bool(status.outage and status.outage.service == service)) for service in SERVICES
    )
    yield "unregistered_schemas", (), status.unregistered_schemas
    yield "assigned_partitions", (), status.partitions
    yield "halted_partitions", (), status.halted
    yield from (("lag_records", (str(partition),), lag) for partition, lag in status.lag.items())
    if status.last_record_ms is not None:
        yield "last_record_timestamp_seconds", (), status.last_record_ms / 1000
    if guarantees.max_silence:
        yield "silence_limit_seconds", (), guarantees.max_silence.total_seconds()
    for percentile, limit_s in _freshness_limits_s(contract).items():
        yield "freshness_limit_seconds", (percentile,), limit_s
        yield "freshness_target_ratio", (percentile,), round(float(percentile) / 100, 12)
    for period, count in status.volume.items():
        # A gate that is cut off, or has yet to take over a partition, cannot know what it has not counted.
        yield "volume_records", (period,), count if status.ready and not status.outage else math.nan
    if volume := guarantees.volume:
        bounds = {"min": volume.min, "max": volume.max}
        yield from (("volume_limit_records", (bound,), limit) for bound, limit in bounds.items() if limit is not None)
