"""The contract in force: made ready to judge a topic, and swapped whole when its files change and still load."""

import threading
from collections.abc import Callable
from dataclasses import replace

from gatekeeper.columns.columns import Columns
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.model import Contract
from gatekeeper.contract.readers import hidden_defaults
from gatekeeper.errors import GatekeeperError, UnusableInput
from gatekeeper.formats.decoder import Decoder
from gatekeeper.judge.incidents.halts import without_halts
from gatekeeper.judge.judge import Judge
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.monitoring.logs import Logger
from gatekeeper.state.checkpoint import Checkpoint

_SCHEMAS_WITHIN_S = 2.0
_LOOK_EVERY_S = 1.0
_RETRY_EVERY_S = 10.0
_MISSING_FOR_S = 5.0
"""A missing file is no failure for this long. If it was taken from its folder, its gate is stopped by then."""


class CompiledContract:
    def __init__(self, contract: Contract, registry: Registry, *, may_halt: bool = True) -> None:
        fetched = tuple(registry.reader(subject) for subject in contract.reader_subjects)
        for mistake in (found for field in contract.fields for found in hidden_defaults(field, fetched)):
            raise UnusableInput(f"{contract.path}: {mistake.message}", mistake.hint)
        self._registry = registry
        self.digest = contract.snapshot.digest
        self.contract = replace(contract, readers=contract.readers + fetched)
        registry.contract = self.contract
        self.decoder = Decoder(self.contract.expectation, registry.lookup, contract.wire)
        self.judge = Judge(self.contract if may_halt else without_halts(self.contract))

    def decode(self, records: Records) -> Columns:
        """Raises RegistryError, soon, where a schema is not to be had yet. Its lookup goes on for the next call."""
        return Columns.joined([*map(self._decode, records.in_parts(self.decoder.framing))])

    def _decode(self, records: Records) -> Columns:
        grouped = records.grouped(self.decoder.framing)
        self._registry.fetch_all(grouped.schema_ids, _SCHEMAS_WITHIN_S)
        return records.columns(self.decoder, grouped)

    def adopt(self, stored: Checkpoint, tail: Columns | None) -> Checkpoint:
        """Go on from a stored checkpoint. If a halt still holds, judging its record finds it again."""
        state = self.judge.with_tail(stored.state, tail, stored.tail_duplicates) if tail else stored.state
        streak = state.streak if stored.contract_digest == self.digest else 0
        return replace(stored, state=replace(state, streak=streak), halt=None, contract_digest=self.digest)


class Reloader:
    def __init__(
        self,
        current: CompiledContract,
        compile_contract: Callable[[Contract], CompiledContract],
        asked: threading.Event,
        log: Logger,
    ) -> None:
        """Any thread may set `asked`, to have the files loaded whether or not they changed."""
        self.current = current
        self.error: str | None = None
        self._compile = compile_contract
        self._asked = asked
        self._log = log
        self._look_at = self._retry_at = 0.0
        self._missing_since: float | None = None
        self._last_seen = self._last_tried = ""

    def poll(self, now: float) -> bool:
        """Whether `current` has been replaced."""
        if now < self._look_at and not self._asked.is_set():
            return False
        current, self._look_at = self.current, now + _LOOK_EVERY_S
        self._missing_since = None if current.contract.path.exists() else self._missing_since or now
        if self._missing_since and now - self._missing_since < _MISSING_FOR_S:
            return False
        previous, self._last_seen = self._last_seen, current.contract.snapshot.digest_now()
        # A file that is being written may parse, with half its rules. So it must look the same twice.
        steady = previous == self._last_seen
        changed = self._last_seen != (self._last_tried if self.error else current.digest)
        if not self._asked.is_set() and not (steady and (changed or (self.error and now >= self._retry_at))):
            return False
        self._asked.clear()
        self._last_tried, self._retry_at = self._last_seen, now + _RETRY_EVERY_S
        try:
            contract = load_contract(current.contract.path)
            if (contract.name, contract.topics) != (current.contract.name, current.contract.topics):
                raise UnusableInput("the contract's name or topics have changed", "restart the gate to use them")
            if (contract.wire, contract.document.subject) != (current.contract.wire, current.contract.document.subject):
                raise UnusableInput("the contract's `wire` or `subject` has changed", "restart the gate to use it")
            self.current = self._compile(contract)
        except GatekeeperError as error:
            if str(error) != self.error:
                self._log.error("contract_reload_failed", error=str(error), in_force=current.contract.version)
            self.error = str(error)
            return False
        self.error = None
        self._log.info("contract_reloaded", version=contract.version)
        return True
