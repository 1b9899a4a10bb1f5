"""Noticing that a contract's files have changed, and loading them without ever losing a working contract."""

import threading
from collections.abc import Callable

from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.model import Contract
from gatekeeper.errors import GatekeeperError, UnusableInput
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.monitoring.logs import Logger

_LOOK_EVERY_S = 1.0
_RETRY_EVERY_S = 10.0
_MISSING_FOR_S = 5.0
"""A file that was taken from its folder stops its gate sooner than this, and is no failure."""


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
            self.current = self._compile(contract)
        except GatekeeperError as error:
            if str(error) != self.error:
                self._log.error("contract_reload_failed", error=str(error), in_force=current.contract.version)
            self.error = str(error)
            return False
        self.error = None
        self._log.info("contract_reloaded", version=contract.version)
        return True
