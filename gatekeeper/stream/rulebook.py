"""One version of a contract, made ready to judge a topic. A reload swaps it whole."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from gatekeeper.avro.decoder import Decoder
from gatekeeper.contract.document import Late
from gatekeeper.contract.drift_section import Drift
from gatekeeper.contract.model import Contract
from gatekeeper.contract.readers import hidden_defaults
from gatekeeper.errors import UnusableInput
from gatekeeper.judge.judge import Judge
from gatekeeper.reasons import Action
from gatekeeper.stream.checkpoint import Checkpoint
from gatekeeper.stream.records import Records
from gatekeeper.stream.registry import Registry

_Section = TypeVar("_Section", Drift, Late)


class Rulebook:
    def __init__(self, contract: Contract, registry: Registry, *, may_halt: bool = True) -> None:
        fetched = tuple(registry.reader(subject) for subject in contract.reader_subjects)
        for mistake in (found for field in contract.fields for found in hidden_defaults(field, fetched)):
            raise UnusableInput(f"{contract.path}: {mistake.message}", mistake.hint)
        self._registry = registry
        self.digest = files_digest(contract)
        self.contract = replace(contract, readers=contract.readers + fetched)
        self.decoder = Decoder(self.contract.expectation, registry.lookup)
        self.judge = Judge(self.contract if may_halt else _without_halts(self.contract))

    def adopt(self, stored: Checkpoint, tail: Records) -> Checkpoint:
        """Go on from a stored checkpoint. If a halt still holds, judging its record finds it again."""
        state = stored.state
        if tail.messages:
            self._registry.fetch_all(tail.schema_ids)
            state = self.judge.with_tail(state, tail.columns(self.decoder), stored.tail_duplicates)
        streak = stored.streak if stored.contract_digest == self.digest else 0
        return replace(stored, state=state, halt=None, streak=streak, contract_digest=self.digest)


def files_digest(contract: Contract) -> str:
    """Changes with the content of the contract's file or of any that it names. Links are followed."""
    folder = contract.path.parent
    files = [contract.path, *(folder / reader.label for reader in contract.readers)]
    if contract.profile_path:
        files.append(contract.profile_path)
    if contract.team_schema:
        files.append(folder / f"{contract.team_schema.label.partition(':')[0].replace('.', '/')}.py")
    return hashlib.blake2b(b"\0".join(map(_content, files)), digest_size=8).hexdigest()


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _without_halts(contract: Contract) -> Contract:
    """A shadow counts what would halt as quarantined, since nobody could resume it."""

    def softened(action: Action) -> Action:
        return Action.QUARANTINE if action is Action.HALT else action

    def section(original: _Section) -> _Section:
        return original.model_copy(update={"on_fail": softened(original.on_fail)})

    late = contract.guarantees.late
    return replace(
        contract,
        fields=tuple(replace(f, on_fail=softened(f.on_fail), drift=section(f.drift)) for f in contract.fields),
        sql_rules=tuple(replace(rule, on_fail=softened(rule.on_fail)) for rule in contract.sql_rules),
        unique_rules=tuple(replace(rule, on_fail=softened(rule.on_fail)) for rule in contract.unique_rules),
        guarantees=contract.guarantees.model_copy(update={"late": section(late) if late else None}),
    )
