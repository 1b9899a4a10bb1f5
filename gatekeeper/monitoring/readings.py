"""Which metrics there are, and their values at one moment as plain data, which one process can hand to another."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

PREFIX = "kafka_gatekeeper_"
MAX_NAMED_INCIDENTS = 20
"""How many of a contract's incidents `incident_info` names. Each is a series, and an alert of its own."""
VERDICTS = ("validated", "quarantined")
_FAMILIES: dict[str, Any] = {
    "gauge": GaugeMetricFamily,
    "counter": CounterMetricFamily,
    "histogram": HistogramMetricFamily,
}
METRICS = {
    "contract_info": ("gauge", "The contract in force, and who answers for it.", "version", "team", "on_call"),
    "console_info": ("gauge", "The console's address for the links in alerts, if --console-url gives one.", "url"),
    "shadow": ("gauge", "1 where the gate only watches."),
    "contract_reload_failed": ("gauge", "1 while the contract's file is unusable and the old contract stays in force."),
    "waiting": ("gauge", "1 while the gate waits for this service.", "dependency"),
    "stalled": ("gauge", "1 from when the gate stalled until its new clients work."),
    "start_failed": ("gauge", "1 while the contract does not run, for a cause that waiting will not cure."),
    "unregistered_schemas": ("gauge", "Forwarded schemas that the registry will not take under the validated subject."),
    "assigned_partitions": ("gauge", "Partitions that this gate owns."),
    "halted_partitions": ("gauge", "Partitions that are stopped until the contract changes or someone resumes them."),
    "lag_records": ("gauge", "Offsets between the last verdict and the end of the source, or NaN.", "partition"),
    "open_incidents": ("gauge", "Incidents that are stopping records.", "field", "reason"),
    "open_warnings": ("gauge", "Incidents that only warn, or mark their records.", "field", "reason"),
    "incident_info": (
        "gauge",
        "An open incident's id, what it does to its records, and its kind of cause.",
        "incident",
        "field",
        "reason",
        "action",
        "cause",
    ),
    "last_record_timestamp_seconds": ("gauge", "The newest Kafka timestamp that has been judged."),
    "silence_limit_seconds": ("gauge", "The contract's max_silence."),
    "freshness_limit_seconds": ("gauge", "The contract's freshness at this percentile.", "percentile"),
    "freshness_target_ratio": ("gauge", "The share of records that must be within that limit.", "percentile"),
    "volume_records": ("gauge", "Records in a period of the volume guarantee; NaN if only partly counted.", "period"),
    "volume_limit_records": ("gauge", "The contract's volume per period.", "bound"),
    "field_psi": ("gauge", "The population stability index of the last window, against the profile.", "field"),
    "field_median_shift": ("gauge", "How far the last window's median has moved, as a share of its baseline.", "field"),
    "field_mean_ratio": ("gauge", "The last window's mean over the profile's.", "field"),
    "field_null_share": ("gauge", "The share of nulls in the last window.", "field"),
    "waiting_records": ("gauge", "Quarantined records of this source partition that still wait, or NaN.", "partition"),
    "waiting_incident_records": ("gauge", "Those waiting records that an incident held, or NaN.", "partition"),
    "quarantine_expiry_timestamp_seconds": (
        "gauge",
        "When retention may delete the oldest quarantined record that is still waiting.",
    ),
    "records_total": ("counter", "Records that got a verdict.", "verdict"),
    "violations_total": ("counter", "Broken rules; a record may break several.", "field", "reason", "action"),
    "marked_records_total": ("counter", "Validated records that got the header gatekeeper.suspect."),
    "late_records_total": ("counter", "Records sent later than the contract's `late` allows."),
    "freshness_missed_total": (
        "counter",
        "Records sent later than the freshness limit of this percentile.",
        "percentile",
    ),
    "lost_offsets_total": ("counter", "Source offsets that were deleted before they were judged."),
    "client_replacements_total": ("counter", "Stalls that made the gate take new clients."),
    "registry_errors_total": ("counter", "Failed attempts to use the schema registry."),
    "transaction_errors_total": ("counter", "Transaction errors, by what the gate did.", "response"),
    "batch_seconds": ("histogram", "Time to decode, judge and commit a batch."),
    "freshness_seconds": ("histogram", "Time from a record's event_time to its Kafka timestamp."),
    "unusable_contract_files": ("gauge", "Files that were added to a folder of contracts, and cannot be used."),
    "workers": ("gauge", "The number that --workers gives, if that is more than 1."),
    "workers_running": ("gauge", "Workers that have started, and answer."),
    "worker_replacements_total": ("counter", "Workers that were started in the place of one that had ended."),
}
"""Each metric's type, its help, and its labels after `contract`."""
_OF_THE_COMMAND = ("unusable_contract_files", "workers", "workers_running", "worker_replacements_total")

Series = tuple[str, tuple[str, ...]]
"""A metric's name, and the values of its labels after `contract`."""
Sample = tuple[str, tuple[str, ...], float]


def labels_of(name: str) -> list[str]:
    return [] if name in _OF_THE_COMMAND else ["contract", *METRICS[name][2:]]


class Buckets(NamedTuple):
    bounds_s: tuple[float, ...]
    counts: tuple[int, ...]
    """Each of one bucket alone."""
    sum_s: float


class OpenIncident(NamedTuple):
    id: str
    field: str
    reason: str
    action: str
    cause: str
    """Its kind of cause."""
    stops: bool
    since_offset: int


@dataclass(frozen=True)
class ContractReadings:
    values: Mapping[Series, float]
    histograms: Mapping[str, Buckets] = field(default_factory=dict)
    incidents: Sequence[OpenIncident] = ()
    """One may be here several times, as it may be open on several partitions."""
    reasons: Mapping[str, int] = field(default_factory=dict)
    """How often each rule stopped a record. Only the log has it."""

    def samples(self) -> Iterator[Sample]:
        """All but the histograms."""
        for (name, labels), value in chain(self.values.items(), _incident_values(self.incidents)):
            yield name, labels, value

    @property
    def totals(self) -> dict[str, object]:
        """For the log, with the reasons, because a shadow's only other trace, its metrics, ends with its process."""
        verdicts = {verdict: int(self.values.get(("records_total", (verdict,)), 0)) for verdict in VERDICTS}
        return {**verdicts, "reasons": dict(Counter(self.reasons).most_common()) or None}


@dataclass(frozen=True)
class Readings:
    contracts: Mapping[str, ContractReadings] = field(default_factory=dict)
    unusable_files: int = 0
    of_workers: Mapping[str, float] = field(default_factory=dict)
    """By the metric's name. Empty for a single process."""

    def families(self) -> Iterable[Metric]:
        of_command = {"unusable_contract_files": self.unusable_files, **self.of_workers}
        families = {
            name: _FAMILIES[kind](PREFIX + name, text, labels=labels_of(name))
            for name, (kind, text, *_) in METRICS.items()
            if name in of_command or name not in _OF_THE_COMMAND
        }
        for name, value in of_command.items():
            families[name].add_metric([], value)
        for contract, each in self.contracts.items():
            for name, labels, value in each.samples():
                families[name].add_metric([contract, *labels], value)
            for name, histogram in each.histograms.items():
                buckets = zip(map(floatToGoString, histogram.bounds_s), accumulate(histogram.counts), strict=True)
                families[name].add_metric([contract], list(buckets), histogram.sum_s)
        return families.values()


def _incident_values(incidents: Sequence[OpenIncident]) -> Iterator[tuple[Series, float]]:
    yield from Counter(
        ("open_incidents" if each.stops else "open_warnings", (each.field, each.reason))
        for each in {(each.id, each.stops): each for each in incidents}.values()
    ).items()
    # Those that stop records are named first, and then the oldest, so that a newcomer ends no alert.
    by_id: dict[str, OpenIncident] = {}
    for each in sorted(incidents, key=lambda each: (not each.stops, each.since_offset, each.id)):
        by_id.setdefault(each.id, each)
    for each in islice(by_id.values(), MAX_NAMED_INCIDENTS):
        yield ("incident_info", (each.id, each.field, each.reason, each.action, each.cause)), 1
