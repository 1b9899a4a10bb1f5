"""How much a gate polls before it judges, and which of the due partitions make the next batch."""

import math
from collections.abc import Sequence

from gatekeeper.clock import Clock
from gatekeeper.contract.model import Contract
from gatekeeper.gate.partitions import OwnedPartitions, PartitionShare
from gatekeeper.kafka.transport import Source

BATCH_BYTES = 5 * 2**20
"""A batch takes about this much of what is pending. Beyond it, more memory buys hardly any speed."""
BACKLOG_TURNS = 4
"""On a backlog each partition is in one of this many batches, and gathers records during the others.

Small fetches bring a little of every partition, and each partition in a batch costs a window's lookback, its state and
a request to the broker. Batches that share no partition can also overlap.
"""
MOST_GATHERED_BATCHES = 6
MOST_BATCH_ROWS = 40_000
"""With the window that the judge lays out before each partition's records."""
_FIELDS_PER_BATCH, _MOST_BATCHES_AS_ONE = 200, 5
_POLL_RECORDS = 1000
"""Few enough to stay in the processor's cache while they are taken apart. A poll that is full shows a backlog."""
_FIRST_POLL_RECORDS = 10
_NEXT_FETCH_S = 0.02
_LONGEST_GATHERING_S = 0.2


class Intake:
    """It takes next to nothing when idle, and a batch's worth under load."""

    def __init__(self, source: Source, partitions: OwnedPartitions, clock: Clock) -> None:
        self.may_have_left_records = False
        """Whether the last `take` stopped at a limit, and not because the consumer had no more."""
        self.has_backlog = False
        """Whether a whole batch was there to be taken at once."""
        self._source = source
        self._partitions = partitions
        self._monotonic_s = clock.monotonic_s
        self._polled_at = clock.monotonic_s()
        self._poll_records = _FIRST_POLL_RECORDS
        """At most as many records of the size last seen as make `BATCH_BYTES`."""

    def take(self, timeout_s: float, contract: Contract, *, has_more_due: bool) -> None:
        """While earlier records are still due it takes only one, so that they do not pile up."""
        most_bytes, most = self._partitions.pending_bytes + batch_bytes_for(len(contract.fields)), self._poll_records
        count = self._poll(timeout_s, 1 if has_more_due else most)
        self.may_have_left_records, self.has_backlog = has_more_due or count >= most, False
        if has_more_due or count < most:
            return
        deadline = self._monotonic_s() + min(contract.window.max_wait.total_seconds() / 2, _LONGEST_GATHERING_S)
        while self._partitions.pending_bytes < most_bytes:
            if self._monotonic_s() >= deadline or not self._poll(_NEXT_FETCH_S, self._poll_records):
                return
        self.has_backlog = True

    def choose(self, due: Sequence[PartitionShare], contract: Contract) -> list[PartitionShare]:
        """The next batch, longest waiting first. It ends with the partition that fills it."""
        most_bytes, owned = batch_bytes_for(len(contract.fields)), len(self._partitions.restored)
        most = math.ceil(owned / BACKLOG_TURNS) if self.is_gathering(contract) else owned
        taken, rows, size_bytes = [], 0, 0
        for partition, count in sorted(due, key=lambda each: each[0].waiting_since or 0)[:most]:
            taken.append((partition, count))
            if count:
                rows += count + contract.window.size
                size_bytes += partition.pending_bytes * count // partition.pending_count
            if rows >= MOST_BATCH_ROWS or size_bytes >= most_bytes:
                break
        return taken

    def is_gathering(self, contract: Contract) -> bool:
        """Whether records that are due may wait for a later batch, while more are fetched."""
        most_bytes = MOST_GATHERED_BATCHES * batch_bytes_for(len(contract.fields))
        return self.has_backlog and self._partitions.pending_bytes < most_bytes

    def _poll(self, timeout_s: float, most: int) -> int:
        """Returns how many records and events came, since both count towards a poll's limit."""
        # Records that are there at once may have been waiting since the poll before.
        fetches, arrived = self._source.poll(0, most), self._polled_at
        if not fetches and timeout_s:
            fetches, arrived = self._source.poll(timeout_s, most), self._monotonic_s()
        self._polled_at = self._monotonic_s()
        added_bytes = sum(self._partitions.receive(each, arrived) for each in fetches)
        count = sum(
            len(each.records) + bool(each.end_offset is not None or each.unreadable or each.out_of_range)
            for each in fetches
        )
        if added_bytes:
            self._poll_records = max(1, min(_POLL_RECORDS, BATCH_BYTES * count // added_bytes))
        return count


def batch_bytes_for(fields: int) -> int:
    """A batch has a fixed cost for each field, so it takes as many wide records as it would narrower ones."""
    return int(BATCH_BYTES * min(max(1, fields / _FIELDS_PER_BATCH), _MOST_BATCHES_AS_ONE))
