"""How much a gate takes from Kafka before it judges: next to nothing when idle, and a large batch under load."""

import time

from gatekeeper.contract.model import Contract
from gatekeeper.gate.batch import BATCH_BYTES, BATCH_RECORDS, batch_bytes_for
from gatekeeper.gate.holdings import OwnedPartitions
from gatekeeper.kafka.session import Session

_POLL_RECORDS = 1000
"""Few enough to stay in the processor's cache while they are taken apart. A poll that is full shows a backlog."""
_FIRST_POLL_RECORDS = 10
_BACKLOG_RECORDS = BATCH_RECORDS * 4 // 5
"""Large records fill a batch before there are so many. Gathering those would cost much memory and save little."""
_NEXT_FETCH_S = 0.02
_LONGEST_GATHERING_S = 0.2


class Intake:
    def __init__(self, session: Session, holdings: OwnedPartitions) -> None:
        self._session = session
        self._holdings = holdings
        self._polled_at = time.monotonic()
        self.is_behind = False
        self.has_backlog = False
        """Whether a batch of small records was there to be taken at once."""
        self._most = _FIRST_POLL_RECORDS
        """How many records of the size last seen make `BATCH_BYTES`."""

    def take(self, timeout_s: float, contract: Contract, *, little: bool) -> None:
        """It takes `little` while earlier records are still due, so that they do not pile up."""
        most_bytes, most = self._holdings.held_bytes + batch_bytes_for(len(contract.fields)), self._most
        count = self._poll(timeout_s, 1 if little else most)
        self.is_behind, self.has_backlog = little or count >= most, False
        if little or count < most:
            return
        deadline = time.monotonic() + min(contract.window.max_wait.total_seconds() / 2, _LONGEST_GATHERING_S)
        while count < BATCH_RECORDS and self._holdings.held_bytes < most_bytes and time.monotonic() < deadline:
            if not (more := self._poll(_NEXT_FETCH_S, self._most)):
                return
            count += more
        self.has_backlog = count >= _BACKLOG_RECORDS

    def _poll(self, timeout_s: float, most: int) -> int:
        """Records that are there at once may have been waiting since the poll before."""
        messages, arrived = self._session.poll(0, most), self._polled_at
        if not messages and timeout_s:
            messages, arrived = self._session.poll(timeout_s, most), time.monotonic()
        self._polled_at = time.monotonic()
        if size_bytes := self._holdings.receive(messages, arrived, self._session):
            self._most = max(1, min(_POLL_RECORDS, BATCH_BYTES * len(messages) // size_bytes))
        return len(messages)
