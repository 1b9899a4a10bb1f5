"""Which places the ledger has settled, whatever their outcome, kept up to date by reading only what is new."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from gatekeeper.contract.model import Topics
from gatekeeper.kafka.transport import TopicReader
from gatekeeper.state.ledger import StoredLedgerPage, ledger_prefix
from gatekeeper.state.operator_records import parsed
from gatekeeper.state.topic import OPERATORS_PARTITION

_Offsets = NDArray[np.int64]


class SettledPlaces:
    def __init__(self, topics: Topics) -> None:
        self._topic, self._prefix = topics.state, ledger_prefix(topics)
        self._read_to = 0
        self._ranges: dict[int, _Offsets] = {}
        """By source partition, a row with a start and a stop for each. They ascend, and do not touch."""

    def catch_up(self, reader: TopicReader) -> bool:
        """Returns whether there was news. If it raises, the next call reads the same records again."""
        end, prefix = reader.ends(self._topic, [OPERATORS_PARTITION])[OPERATORS_PARTITION], self._prefix.encode()
        if end <= self._read_to:
            return False
        records = [
            (key.decode(errors="replace"), message.value())
            for chunk in reader.read(self._topic, {OPERATORS_PARTITION: range(self._read_to, end)})
            for message in chunk
            if (key := message.key() or b"").startswith(prefix)
        ]
        added: defaultdict[int, list[_Offsets]] = defaultdict(list)
        for _, page in parsed(records, self._topic, {self._prefix: StoredLedgerPage}):
            for partition, edges in page.edges().items():
                if edges:
                    added[partition].append(np.array(edges, np.int64).reshape(-1, 2))
        for partition, own in added.items():
            known = [self._ranges[partition]] if partition in self._ranges else []
            self._ranges[partition] = _union(np.concatenate([*known, *own]))
        self._read_to = end
        return bool(added)

    def within(self, partition: int, starts: _Offsets, stops: _Offsets) -> _Offsets:
        """For each of these ranges, how many of its offsets are settled."""
        if (ranges := self._ranges.get(partition)) is None:
            return np.zeros_like(starts)
        sizes = ranges[:, 1] - ranges[:, 0]
        earlier = np.cumsum(sizes) - sizes

        def below(offsets: _Offsets) -> _Offsets:
            rows = (np.searchsorted(ranges[:, 0], offsets) - 1).clip(0)
            counts: _Offsets = earlier[rows] + (offsets - ranges[rows, 0]).clip(0, sizes[rows])
            return counts

        return below(stops) - below(starts)


def _union(ranges: _Offsets) -> _Offsets:
    ordered = ranges[np.argsort(ranges[:, 0], kind="stable")]
    starts, reached = ordered[:, 0], np.maximum.accumulate(ordered[:, 1])
    apart = starts[1:] > reached[:-1]
    return np.column_stack((starts[np.append(True, apart)], reached[np.append(apart, True)]))
