"""The usual `process_*` metrics, for this process and its workers together."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from prometheus_client import ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

_CPU = "process_cpu_seconds"
_MERGES: dict[str, Callable[[Sequence[float]], float]] = {
    "process_start_time_seconds": min,
    # Each process has a limit of its own, so an alert on the ratio needs the one that is closest to it.
    "process_open_fds": max,
    "process_max_fds": min,
}
"""The others are summed."""


class ProcessFamily(Collector):
    """It asks the system and not the workers, so it sees one that is frozen too."""

    def __init__(self, worker_pids: Callable[[], Iterable[int]]) -> None:
        self._worker_pids = worker_pids
        self._cpu_s = 0.0

    def collect(self) -> Iterator[Metric]:
        # First, so that a worker that ends meanwhile is missed for a moment, and never counted twice.
        of_ended = os.times()
        found = defaultdict(list)
        for pid in (os.getpid(), *self._worker_pids()):
            for family in ProcessCollector(pid=partial(str, pid), registry=None).collect():
                found[family.name].append(family)
        for name, families in found.items():
            value = _MERGES.get(name, sum)([each.samples[0].value for each in families])
            if name == _CPU:
                value = self._cpu_s = max(self._cpu_s, value + of_ended.children_user + of_ended.children_system)
            families[0].samples = [families[0].samples[0]._replace(value=value)]
            yield families[0]
