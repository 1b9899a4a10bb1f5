"""One version of a contract, made ready to judge a topic. A reload swaps it whole."""

from dataclasses import replace

from gatekeeper.columns.columns import Columns
from gatekeeper.contract.model import Contract
from gatekeeper.contract.readers import hidden_defaults
from gatekeeper.errors import UnusableInput
from gatekeeper.formats.decoder import Decoder
from gatekeeper.judge.incidents.halts import without_halts
from gatekeeper.judge.judge import Judge
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.state.checkpoint import Checkpoint

_SCHEMAS_WITHIN_S = 2.0


class CompiledContract:
    def __init__(self, contract: Contract, registry: Registry, *, may_halt: bool = True) -> None:
        fetched = tuple(registry.reader(subject) for subject in contract.reader_subjects)
        for mistake in (found for field in contract.fields for found in hidden_defaults(field, fetched)):
            raise UnusableInput(f"{contract.path}: {mistake.message}", mistake.hint)
        self._registry = registry
        self.digest = contract.snapshot.digest
        self.contract = replace(contract, readers=contract.readers + fetched)
        registry.contract = self.contract
        self.decoder = Decoder(self.contract.expectation, registry.lookup)
        self.judge = Judge(self.contract if may_halt else without_halts(self.contract))

    def decode(self, records: Records) -> Columns:
        """Raises RegistryError, soon, where a schema is not to be had yet. Its lookup goes on for the next call."""
        grouped = records.grouped()
        self._registry.fetch_all(grouped.schema_ids, _SCHEMAS_WITHIN_S)
        return records.columns(self.decoder, grouped)

    def adopt(self, stored: Checkpoint, tail: Columns | None) -> Checkpoint:
        """Go on from a stored checkpoint. If a halt still holds, judging its record finds it again."""
        state = self.judge.with_tail(stored.state, tail, stored.tail_duplicates) if tail else stored.state
        streak = state.streak if stored.contract_digest == self.digest else 0
        return replace(stored, state=replace(state, streak=streak), halt=None, contract_digest=self.digest)
