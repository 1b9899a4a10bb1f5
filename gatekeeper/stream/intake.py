"""How much a gate takes from Kafka before it judges: next to nothing when idle, and a large batch under load."""

import time

from gatekeeper.stream.batch import BATCH_BYTES, BATCH_RECORDS
from gatekeeper.stream.holdings import Holdings
from gatekeeper.stream.session import Session

_POLL_RECORDS = 1000
"""Few enough to stay in the processor's cache while they are taken apart. A poll that is full shows a backlog."""
_NEXT_FETCH_S = 0.02
_LONGEST_GATHERING_S = 0.2


class Intake:
    def __init__(self, session: Session, holdings: Holdings) -> None:
        self._session = session
        self._holdings = holdings
        self._polled_at = time.monotonic()

    def take(self, timeout_s: float, max_wait_s: float, *, little: bool) -> None:
        """It takes `little` while earlier records are still due, so that they do not pile up."""
        count = self._poll(timeout_s, 1 if little else _POLL_RECORDS)
        if count < _POLL_RECORDS:
            return
        deadline = time.monotonic() + min(max_wait_s / 2, _LONGEST_GATHERING_S)
        most_bytes = self._holdings.held_bytes + BATCH_BYTES
        while count < BATCH_RECORDS and self._holdings.held_bytes < most_bytes and time.monotonic() < deadline:
            if not (more := self._poll(_NEXT_FETCH_S, _POLL_RECORDS)):
                return
            count += more

    def _poll(self, timeout_s: float, most: int) -> int:
        """Records that are there at once may have been waiting since the poll before."""
        messages, arrived = self._session.poll(0, most), self._polled_at
        if not messages and timeout_s:
            messages, arrived = self._session.poll(timeout_s, most), time.monotonic()
        self._polled_at = time.monotonic()
        self._holdings.receive(messages, arrived, self._session.check_event)
        return len(messages)
