"""A gate's condition at one moment, for the threads that serve metrics and readiness."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from gatekeeper.contract.model import Contract
from gatekeeper.errors import Outage
from gatekeeper.gate.partition import Partition
from gatekeeper.judge.state import Incident
from gatekeeper.state.volume import Traffic

STALE_AFTER = timedelta(hours=1)
"""An incident that applies to no record for this long, or for `max_silence` if that is longer, stops paging."""


@dataclass(frozen=True)
class Status:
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


def live_incidents(contract: Contract, partitions: Collection[Partition], now: float) -> list[Incident]:
    """One for each cause, however many partitions it is open on."""
    since = now - max(STALE_AFTER, contract.guarantees.max_silence or STALE_AFTER).total_seconds()
    by_id = {
        incident.id: incident
        for partition in partitions
        for incident in partition.checkpoint.state.incidents
        if partition.incident_activity[incident.id] >= since
    }
    return list(by_id.values())


def last_record_ms(traffic: Collection[Traffic]) -> int | None:
    """Where there has been no record yet, the silence counts from when the gate began to watch."""
    recorded = [each.last_record_ms for each in traffic if each.last_record_ms is not None]
    return max(recorded) if recorded else min((each.since_ms for each in traffic if each.since_ms), default=None)


def volumes(contract: Contract, partitions: Collection[Partition], now_ms: int) -> dict[str, float]:
    """Records in the current period and the one before. The latter is NaN unless it was counted whole."""
    if contract.guarantees.volume is None or not partitions:
        return {}
    period_ms = contract.guarantees.volume.per // timedelta(milliseconds=1)
    current = now_ms // period_ms

    def counted_whole(partition: Partition) -> bool:
        traffic = partition.checkpoint.traffic
        in_time = traffic.period_ms == period_ms and (traffic.since_ms or now_ms) <= (current - 1) * period_ms
        caught_up = partition.end_offset is not None and not partition.pending
        return in_time and (caught_up or (traffic.last_record_ms or 0) >= current * period_ms)

    def total(period: int) -> int:
        return sum(partition.checkpoint.traffic.counts.get(period, 0) for partition in partitions)

    return {
        "current": total(current),
        "previous": total(current - 1) if all(map(counted_whole, partitions)) else math.nan,
    }
