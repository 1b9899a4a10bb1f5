"""The Prometheus metrics, and the status of each gate that they and the probes show.

No label takes its value from a record, and verdicts are counted only after their commit.
"""

import collections
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain
from pathlib import Path

import polars as pl
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from gatekeeper.clock import Clock
from gatekeeper.columns.columns import TIMESTAMP_MS
from gatekeeper.contract.model import Contract
from gatekeeper.errors import SERVICES, Outage
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.state import Incident
from gatekeeper.judge.verdicts import Verdicts

PREFIX = "kafka_gatekeeper_"
_FRESHNESS_BOUNDS_S = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400, math.inf)
_BATCH_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)
_SLOW_TURN_S = 10
_RESPONSES = ("retry", "abort", "refused", "fatal")
GAUGES = {
    "contract_info": ("The contract in force, and who answers for it.", "version", "team", "on_call"),
    "shadow": ("1 where the gate only watches.",),
    "contract_reload_failed": ("1 while the contract's file is unusable and the old contract stays in force.",),
    "waiting": ("1 while the gate waits for this service.", "dependency"),
    "stalled": ("1 from when the gate stalled until its new clients work.",),
    "start_failed": ("1 while the contract does not run, for a cause that waiting will not cure.",),
    "unregistered_schemas": ("Forwarded schemas that the registry will not take under the validated subject.",),
    "assigned_partitions": ("Partitions that this gate owns.",),
    "halted_partitions": ("Partitions that are stopped until the contract changes or someone resumes them.",),
    "lag_records": (
        "Offsets between the last verdict and the end of the source, or NaN.",
        "partition",
    ),
    "open_incidents": ("Incidents that are stopping records.", "field", "reason"),
    "open_warnings": ("Incidents of rules that only warn.", "field", "reason"),
    "last_record_timestamp_seconds": ("The newest Kafka timestamp that has been judged.",),
    "silence_limit_seconds": ("The contract's max_silence.",),
    "freshness_limit_seconds": ("The contract's freshness at this percentile.", "percentile"),
    "freshness_target_ratio": ("The share of records that must be within that limit.", "percentile"),
    "volume_records": ("Records in a period of the volume guarantee; NaN if only partly counted.", "period"),
    "volume_limit_records": ("The contract's volume per period.", "bound"),
    "field_psi": ("The population stability index of the last window, against the profile.", "field"),
    "field_median_shift": ("How far the last window's median has moved, as a share of its baseline.", "field"),
    "field_mean_ratio": ("The last window's mean over the profile's.", "field"),
    "field_null_share": ("The share of nulls in the last window.", "field"),
}
"""Each gauge's help, and its labels after `contract`."""

_Sample = tuple[str, tuple[str, ...], float]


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


class Metrics(Collector):
    """The metrics of a process."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.contracts: list[ContractMetrics] = []
        self.unusable_files: Mapping[Path, str] = {}
        """Those that came to a folder and could not be started, and why."""
        self._counted: list[Counter | Histogram] = []
        self.records = self._counter("records", "Records that got a verdict.", "verdict")
        self.violations = self._counter(
            "violations", "Broken rules; a record may break several.", "field", "reason", "action"
        )
        self.late_records = self._counter("late_records", "Records sent later than the contract's `late` allows.")
        self.freshness_missed = self._counter(
            "freshness_missed", "Records sent later than the freshness limit of this percentile.", "percentile"
        )
        self.lost_offsets = self._counter("lost_offsets", "Source offsets that were deleted before they were judged.")
        self.client_replacements = self._counter("client_replacements", "Stalls that made the gate take new clients.")
        self.registry_errors = self._counter("registry_errors", "Failed attempts to use the schema registry.")
        self.transaction_errors = self._counter(
            "transaction_errors", "Transaction errors, by what the gate did.", "response"
        )
        self.batch_seconds = Histogram(
            f"{PREFIX}batch_seconds",
            "Time to decode, judge and commit a batch.",
            ["contract"],
            buckets=_BATCH_BOUNDS_S,
            registry=None,
        )
        self._counted.append(self.batch_seconds)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterable[Metric]:
        gauges = {
            name: GaugeMetricFamily(PREFIX + name, text, labels=["contract", *labels])
            for name, (text, *labels) in GAUGES.items()
        }
        text = "Time from a record's event_time to its Kafka timestamp."
        freshness = HistogramMetricFamily(f"{PREFIX}freshness_seconds", text, labels=["contract"])
        for each in self.contracts:
            for name, labels, value in chain(
                _samples(each.current_status(), each.field_gauges), each.supervisor_samples()
            ):
                gauges[name].add_metric([each.name, *labels], value)
            if each.status.contract.event_time:
                delays = each.delays
                buckets = [
                    (floatToGoString(bound), count)
                    for bound, count in zip(_FRESHNESS_BOUNDS_S, accumulate(delays.counts), strict=True)
                ]
                freshness.add_metric([each.name], buckets, delays.sum_s)
        counted = [family for each in self._counted for family in each.collect()]
        names = {each.name for each in self.contracts}
        for family in counted:
            # The client's `_created` series would double the count of series, and its switch is process-wide.
            live = (sample for sample in family.samples if sample.labels["contract"] in names)
            family.samples = [sample for sample in live if not sample.name.endswith("_created")]
        text = "Files that were added to a folder of contracts, and cannot be used."
        unusable = GaugeMetricFamily(f"{PREFIX}unusable_contract_files", text, len(self.unusable_files))
        return [*gauges.values(), unusable, freshness, *counted]

    def remove(self, contract: "ContractMetrics") -> None:
        self.contracts = [each for each in self.contracts if each is not contract]

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        counter = Counter(PREFIX + name, text, ["contract", *labels], registry=None)
        self._counted.append(counter)
        return counter


@dataclass(frozen=True)
class _Delays:
    """A histogram that takes a column at a time."""

    counts: tuple[int, ...] = (0,) * len(_FRESHNESS_BOUNDS_S)
    sum_s: float = 0.0

    def after(self, delays_ms: pl.Series) -> "_Delays":
        delays_ms = delays_ms.cast(pl.Float64)
        bounds_ms = pl.Series(_FRESHNESS_BOUNDS_S, dtype=pl.Float64) * 1000
        places = dict(bounds_ms.search_sorted(delays_ms, "left").value_counts().iter_rows())
        counts = tuple(count + places.get(place, 0) for place, count in enumerate(self.counts))
        return _Delays(counts, self.sum_s + float(delays_ms.sum()) / 1000)


class ContractMetrics:
    """One gate's metrics. Its thread replaces attributes whole, so the server's thread reads them without a lock."""

    def __init__(self, metrics: Metrics, status: Status, clock: Clock) -> None:
        self.name = status.contract.name
        self.status = status
        self.busy_since: float | None = None
        """When the loop's current turn began."""
        self.stall: str | None = None
        self.failure: str | None = None
        """Why the contract does not run. The supervisor sets this, and `stall`."""
        self.field_gauges: Mapping[tuple[str, str], float] = {}
        self.delays = _Delays()
        self._metrics = metrics
        self._clock = clock
        self._verdicts = {"validated": 0, "quarantined": 0}
        self._reasons: collections.Counter[str] = collections.Counter()
        self._fields: set[str] = set()
        self.use(status.contract)
        # A counter that first appears above zero shows no increase, and would raise no alert.
        for counter in (
            metrics.late_records,
            metrics.lost_offsets,
            metrics.registry_errors,
            metrics.client_replacements,
        ):
            counter.labels(self.name)
        for verdict in self._verdicts:
            metrics.records.labels(self.name, verdict)
        for response in _RESPONSES:
            metrics.transaction_errors.labels(self.name, response)
        metrics.contracts = [*metrics.contracts, self]

    @property
    def totals(self) -> dict[str, object]:
        """For the log, with the reasons, because a shadow's only other trace, its metrics, ends with its process."""
        return {**self._verdicts, "reasons": dict(self._reasons.most_common()) or None}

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

    def supervisor_samples(self) -> list[_Sample]:
        return [("stalled", (), self.stall is not None), ("start_failed", (), self.failure is not None)]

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
            self._metrics.freshness_missed.labels(self.name, percentile)

    def judged(self, contract: Contract, frame: pl.DataFrame, verdicts: Sequence[Verdicts]) -> None:
        """`frame` has the records that got these verdicts."""
        metrics = self._metrics
        quarantined = sum(len(each.quarantined_rows) for each in verdicts)
        for verdict, count in (("validated", frame.height - quarantined), ("quarantined", quarantined)):
            self._verdicts[verdict] += count
            metrics.records.labels(self.name, verdict).inc(count)
        broken: collections.Counter[tuple[str, str | None, Reason, Action]] = collections.Counter()
        for kind, rows, _ in chain.from_iterable(each.findings for each in verdicts):
            # A path outside the contract can follow the shape of a record, and would make labels without end.
            path = kind.field if kind.field and kind.field in self._fields else ""
            broken[path, kind.rule, kind.reason, kind.action] += len(rows)
        for (path, rule, reason, action), count in broken.items():
            metrics.violations.labels(self.name, path, reason, action).inc(count)
            metrics.late_records.labels(self.name).inc(count if reason is Reason.LATE else 0)
            if action.stops:
                self._reasons[f"{reason} {rule or path}".rstrip()] += count
        if contract.event_time:
            delays_ms = frame[TIMESTAMP_MS] - frame[contract.event_time.name].to_physical() // 1000
            delays_ms = delays_ms.drop_nulls().clip(0)
            self.delays = self.delays.after(delays_ms)
            # Counted apart from the histogram, because PromQL cannot pick a bucket by another series' value.
            for percentile, limit_s in _freshness_limits_s(contract).items():
                missed = int((delays_ms > round(limit_s * 1000)).sum())
                metrics.freshness_missed.labels(self.name, percentile).inc(missed)
        self.field_gauges = {**self.field_gauges, **_latest_gauges(contract, verdicts)}

    def batch_took(self, seconds: float) -> None:
        self._metrics.batch_seconds.labels(self.name).observe(seconds)

    def lost_offsets(self, count: int) -> None:
        self._metrics.lost_offsets.labels(self.name).inc(count)

    def registry_error(self, count: int = 1) -> None:
        self._metrics.registry_errors.labels(self.name).inc(count)

    def clients_replaced(self) -> None:
        self._metrics.client_replacements.labels(self.name).inc()

    def transaction_error(self, response: str) -> None:
        self._metrics.transaction_errors.labels(self.name, response).inc()


def _latest_gauges(contract: Contract, verdicts: Sequence[Verdicts]) -> Mapping[tuple[str, str], float]:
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


def _samples(status: Status, field_gauges: Mapping[tuple[str, str], float]) -> Iterator[_Sample]:
    contract, guarantees = status.contract, status.contract.guarantees
    yield "contract_info", (contract.version, contract.owner.team, contract.owner.on_call or ""), 1
    yield "shadow", (), status.shadow
    yield "contract_reload_failed", (), status.reload_failed
    yield from (
        ("waiting", (service,), bool(status.outage and status.outage.service == service)) for service in SERVICES
    )
    yield "unregistered_schemas", (), status.unregistered_schemas
    yield "assigned_partitions", (), status.partitions
    yield "halted_partitions", (), status.halted
    yield from (("lag_records", (str(partition),), lag) for partition, lag in status.lag.items())
    causes = collections.Counter(
        (
            "open_warnings" if each.action is Action.WARN else "open_incidents",
            (each.cause.field or "", str(each.cause.reason)),
        )
        for each in status.incidents
    )
    yield from ((name, labels, count) for (name, labels), count in causes.items())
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
    yield from ((f"field_{measure}", (field,), value) for (measure, field), value in field_gauges.items())
