"""The metrics of several workers as those of one gate: each merged by what it means, with no label for the worker."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import add, lt, sub
from statistics import fmean

from gatekeeper.monitoring.readings import METRICS, Buckets, ContractReadings, OpenIncident, Readings, Series


def _of_known(merge: Callable[[Sequence[float]], float]) -> Callable[[Sequence[float]], float]:
    """NaN only if no worker knows."""
    return lambda values: merge([each for each in values if not math.isnan(each)] or [math.nan])


_highest = _of_known(max)
_MERGES: dict[str, Callable[[Sequence[float]], float]] = {
    # One NaN makes a sum NaN, which is right: a part of it is not known.
    **dict.fromkeys(("assigned_partitions", "halted_partitions", "volume_records"), sum),
    **dict.fromkeys(("field_median_shift", "field_mean_ratio"), _of_known(fmean)),
    "quarantine_expiry_timestamp_seconds": _of_known(min),
}
"""Any other gauge is the highest: 1 if any worker says so, and counted once while two have the same partition."""
_OF_A_WINDOW = ("field_psi", "field_median_shift", "field_mean_ratio", "field_null_share")
_UNKNOWN_IF_LOST = ("lag_records", "waiting_records", "waiting_incident_records", "volume_records")
_ZERO_IF_LOST = ("assigned_partitions", "waiting", "stalled", "start_failed")
_KEPT_IF_LOST = ("halted_partitions", "last_record_timestamp_seconds", "quarantine_expiry_timestamp_seconds")
_NO_GUESS = "unknown"


class RunningTotals:
    """Counters and histograms over all workers that there have been. They only grow, whatever becomes of a worker."""

    def __init__(self) -> None:
        self._totals: dict[str, ContractReadings] = {}
        self._last: defaultdict[Hashable, dict[str, ContractReadings]] = defaultdict(dict)

    def note(self, worker: Hashable, readings: Readings) -> None:
        last, nothing = self._last[worker], ContractReadings({})
        for name, now in readings.contracts.items():
            self._totals[name] = _grown(self._totals.get(name, nothing), last.get(name, nothing), now)
            last[name] = now

    def forget(self, worker: Hashable) -> None:
        """For one that has ended. What it counted stays."""
        self._last.pop(worker, None)

    def of(self, contract: str) -> ContractReadings:
        return self._totals.get(contract, ContractReadings({}))


def _grown(total: ContractReadings, before: ContractReadings, now: ContractReadings) -> ContractReadings:
    """A worker's histograms and reasons begin again when a contract is taken from its folder and put back."""
    values, histograms, reasons = dict(total.values), dict(total.histograms), Counter(total.reasons)
    for series, count in now.values.items():
        if METRICS[series[0]][0] == "counter":
            values[series] = values.get(series, 0) + count - before.values.get(series, 0)
    for reason, count in now.reasons.items():
        was = before.reasons.get(reason, 0)
        reasons[reason] += count - was if count >= was else count
    for name, buckets in now.histograms.items():
        empty = Buckets(buckets.bounds_s, (0,) * len(buckets.counts), 0.0)
        earlier, so_far = before.histograms.get(name, empty), histograms.get(name, empty)
        earlier = empty if any(map(lt, buckets.counts, earlier.counts)) else earlier
        counts = tuple(map(add, so_far.counts, map(sub, buckets.counts, earlier.counts)))
        histograms[name] = Buckets(buckets.bounds_s, counts, so_far.sum_s + (buckets.sum_s - earlier.sum_s))
    return ContractReadings(values, histograms, reasons=reasons)


def merged(
    live: Sequence[Readings], lost: Sequence[Readings], totals: RunningTotals, of_workers: Mapping[str, float]
) -> Readings:
    """`lost` are the last readings of workers that have died or do not answer.

    Such a worker's partitions are unknown and not absent, until a live one has them. Its incidents stay open meanwhile.
    """
    contracts = {}
    for name in dict.fromkeys(name for each in (*live, *lost) for name in each.contracts):
        present = [each.contracts[name] for each in live if name in each.contracts]
        taken = {partition for each in present for partition in _partitions(each)}
        gone = (each.contracts[name] for each in lost if name in each.contracts)
        absent = [each for each in gone if not present or _partitions(each) - taken]
        values = [*map(_while_live, present), *(_once_lost(each, is_replaced=bool(present)) for each in absent)]
        total, incidents = totals.of(name), [one for each in (*present, *absent) for one in each.incidents]
        contracts[name] = ContractReadings(
            {**_gauges(values), **total.values}, total.histograms, _with_best_guesses(incidents)
        )
    return Readings(contracts, max((each.unusable_files for each in live), default=0), of_workers)


def _partitions(readings: ContractReadings) -> set[str]:
    return {labels[0] for name, labels in readings.values if name == "lag_records"}


def _while_live(readings: ContractReadings) -> Mapping[Series, float]:
    """The last window of a worker that has since given up its partitions would stand for ever."""
    if _partitions(readings):
        return readings.values
    return {series: value for series, value in readings.values.items() if series[0] not in _OF_A_WINDOW}


def _once_lost(readings: ContractReadings, *, is_replaced: bool) -> dict[Series, float]:
    """What describes the contract comes from a live worker, if there is one."""
    values = {}
    for (name, labels), value in readings.values.items():
        if name in _UNKNOWN_IF_LOST:
            values[name, labels] = math.nan
        elif name in _ZERO_IF_LOST:
            values[name, labels] = 0
        elif name in _KEPT_IF_LOST or not is_replaced:
            values[name, labels] = value
    return values


def _gauges(workers: Iterable[Mapping[Series, float]]) -> dict[Series, float]:
    found = defaultdict(list)
    for values in workers:
        for series, value in values.items():
            if METRICS[series[0]][0] == "gauge":
                found[series].append(value)
    return {series: _MERGES.get(series[0], _highest)(values) for series, values in found.items()}


def _with_best_guesses(incidents: Sequence[OpenIncident]) -> list[OpenIncident]:
    """Any guess comes before none, as it does among replicas."""
    guesses = {each.id: each.cause for each in incidents if each.cause != _NO_GUESS}
    return [each._replace(cause=guesses.get(each.id, _NO_GUESS)) for each in incidents]
