"""The one process that may add to a contract's ledger, in the same transaction as the records that it releases.

Taking the contract's transactional id stops the writer before, and settles its last transaction. The ledger is read
only after that, and to the high watermark, so it has everything that any other writer will ever commit.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from gatekeeper.contract.model import Contract
from gatekeeper.errors import EnvironmentFailure, Fenced, Outage
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.outputs import Output
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.kafka.transaction import Transactions
from gatekeeper.kafka.transport import DEFAULT_BATCH_BYTES, Aborted, Refused
from gatekeeper.limits import MIN_STATE_RECORD_BYTES
from gatekeeper.state.decisions import ledger_decision_output
from gatekeeper.state.episodes import EpisodePlace
from gatekeeper.state.ledger import Ledger, Outcome, Place, ledger_outputs
from gatekeeper.state.ledger_run import RunSoFar, Signing

_SETTLE_TIMEOUT_S = 35
"""Long enough for the broker to abort the transaction of a gate that died."""
_AGAIN = "run the command again: it leaves out whatever was done"
_Result = TypeVar("_Result")


def once_settled(read: Callable[[], _Result]) -> _Result:
    """Repeat a read to the high watermark until the transactions before it have ended."""
    deadline = time.monotonic() + _SETTLE_TIMEOUT_S
    while True:
        try:
            return read()
        except Outage:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


class LedgerWriter:
    def __init__(
        self,
        connection: Connection,
        reader: LogReader,
        contract: Contract,
        signing: Signing,
        batch_bytes: int = DEFAULT_BATCH_BYTES,
    ) -> None:
        """A run that was begun before goes on under the name, time and note that it began with."""
        self._reader = reader
        self._topics = topics = topics_of(contract)
        self._entry, self._record = signing.entry, signing.record()
        self._pages_written = 0
        self._page_bytes = DEFAULT_BATCH_BYTES
        # No flag or property changes the id, or two redrives could each release a record.
        self._id = f"gatekeeper.{contract.name}.redrive"
        self.ledger, self.so_far = Ledger(), RunSoFar(signing.entry.run)
        """Both as they were when this writer began."""
        self._entered: int | None = None
        """How many records the ledger has, for all that this writer knows."""
        reader.partitions(topics.state)
        hint = f"it needs to write the transactional id {self._id}, the validated topic and the state topic"
        self._transactions = Transactions(
            connection, self._id, [topics.state], batch_bytes, on_taken=self._taken, acl_hint=hint
        )
        try:
            self._transactions.open()
        except Fenced:
            raise _taken_over(self._id) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._transactions.close()

    def commit(
        self,
        records: Sequence[Output],
        places: Mapping[Outcome, Sequence[Place]],
        incidents: Collection[str],
        episodes: Collection[EpisodePlace],
    ) -> None:
        """`incidents` and `episodes` held these places. Raises Refused, with nothing written, for one of `records`."""
        pages: list[Output] = []
        for outcome, entered in places.items():
            if entered:
                entry, number = replace(self._entry, outcome=outcome), self._pages_written + len(pages)
                pages += ledger_outputs(self._topics, entry, number, entered, self._page_bytes)
        if not pages:
            return
        record = self._record.naming(incidents, episodes)
        decision = ledger_decision_output(self._topics, self._entry.run, record)
        try:
            self._transactions.commit([*records, *pages, decision], [], None)
        except Fenced:
            raise _taken_over(self._id) from None
        except Aborted as abort:
            # Whether it committed may be in doubt. The next run reads the answer from the ledger.
            problem = f"Kafka did not confirm a transaction of {self._id}"
            raise Outage("kafka", problem, _AGAIN, cause=str(abort)) from None
        except Refused as refusal:
            if refusal.output.source is not None:
                raise
            smaller = min(self._page_bytes, len(refusal.output.value or b"")) // 2
            if not refusal.too_large or smaller < MIN_STATE_RECORD_BYTES // 4:
                problem = f"{self._topics.state} refuses the ledger's record"
                raise EnvironmentFailure(problem, cause=str(refusal)) from None
            # The topic's limit is found this way because a redrive may not be allowed to ask for it.
            self._page_bytes = smaller
            self.commit(records, places, incidents, episodes)
        else:
            self._pages_written += len(pages)
            self._entered = (self._entered or 0) + sum(map(len, places.values()))
            self._record = record

    def _taken(self) -> None:
        """Called each time that the id is taken. After the first, another writer may have come and gone between."""
        run, plan = self._entry.run, self._record.plan
        so_far = once_settled(lambda: RunSoFar.load(self._reader, self._topics, run, plan, settled=True))
        ledger = so_far.ledger()
        # The other writer may have had this very run, so its own records are counted too.
        entered = sum(entry.count for entry in ledger.entries)
        if self._entered is None:
            self.ledger, self.so_far, self._entered = ledger, so_far, entered
            self._pages_written, self._record = len(so_far.pages), so_far.record or self._record
            for first in so_far.pages[:1]:
                self._entry = replace(self._entry, by=first.by, at=first.at, note=first.note)
        elif entered != self._entered:
            raise _taken_over(self._id)


def _taken_over(transactional_id: str) -> EnvironmentFailure:
    return EnvironmentFailure(
        f"another redrive or dismissal has taken over {transactional_id}, so this one stops; nothing was done twice",
        f"when the other has ended, {_AGAIN}",
    )
