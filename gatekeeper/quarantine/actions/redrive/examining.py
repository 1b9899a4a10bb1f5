"""Selected records repaired, where that is asked for, and held to the record rules of the current contract."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import polars as pl

from gatekeeper.columns.columns import in_record
from gatekeeper.contract.model import Contract
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Action
from gatekeeper.formats.framing import CONFLUENT, SCHEMA_ID_HEADER, Framed
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.judge.records.rules import Examined
from gatekeeper.judge.verdicts import in_order
from gatekeeper.judge.windows.layout import spans
from gatekeeper.kafka.records import frame_of
from gatekeeper.quarantine.actions.redrive.originals import Original, columns_of
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.repairer import FieldChange, Repair, Repairer
from gatekeeper.quarantine.actions.repair.target_schemas import RepairRegistry


class Standing(Enum):
    UNSELECTED = "unselected"
    """`where` left it out."""
    SPARED = "spared"
    """It broke no record rule, so a fix might ruin it."""
    JUDGED = "judged"


class KeyClaim(NamedTuple):
    """A record's key under one uniqueness rule."""

    rule: int
    key_hash: int


@dataclass(frozen=True, slots=True)
class Candidate:
    record: Original
    """With its fix, if it has one, but without defaults."""
    standing: Standing
    violations: Sequence[Finding] = ()
    changes: Sequence[FieldChange] = ()
    """What the fix does or, to a record that is spared, would do."""
    fixed: bool = False
    was_clean: bool = False
    """It broke no record rule before the fix."""
    claims: Sequence[KeyClaim] = ()

    @property
    def stop(self) -> Finding | None:
        return self.violations[0] if self.violations and self.violations[0].action.stops else None


class Examiner:
    def __init__(self, rulebook: CompiledContract, registry: RepairRegistry, request: RedriveRequest) -> None:
        self.rulebook = rulebook
        self.repairer = Repairer(rulebook.contract, registry, request.where, request.fixes)
        self._request = request

    def examine(self, records: Sequence[Original]) -> list[Candidate]:
        request = self._request
        selected: Sequence[int] | set[int] = range(len(records))
        repairs: dict[int, Repair] = {}
        if request.fixes or request.where is not None:
            chosen, repairs = self.repairer.run([record.frame for record in records])
            selected = set(chosen)
        before = self._judge(records)
        broken_before = before.findings.by_row()
        clean = [not _broke(broken_before.get(row, ()), repairs.get(row)) for row in range(len(records))]
        spared = {row for row in selected if request.fixes and clean[row] and not request.explicit}
        mended = [
            _mended(record, repairs[row]) if row in repairs and row not in spared else record
            for row, record in enumerate(records)
        ]
        after = self._judge(mended) if repairs else before
        broken_after, claims = after.findings.by_row(), claims_of(self.rulebook.contract, after.forwarded)
        candidates = []
        for row, record in enumerate(mended):
            repair, found = repairs.get(row, Repair()), in_order(broken_after.get(row, ()))
            if fault := repair.fault:
                found = [fault, *found]
            standing = Standing.SPARED if row in spared else Standing.JUDGED if row in selected else Standing.UNSELECTED
            fixed = record is not records[row]
            candidates.append(Candidate(record, standing, found, repair.changes, fixed, clean[row], claims[row]))
        return candidates

    def _judge(self, records: Sequence[Original]) -> Examined:
        rules = self.rulebook.judge.record_rules
        examined = rules.examine(columns_of(records, self.rulebook.decoder))
        rules.check_rows(examined, spans(0, len(records), self.rulebook.contract.window.size))
        return examined


def claims_of(contract: Contract, forwarded: pl.DataFrame) -> list[list[KeyClaim]]:
    """For each row, its keys under the uniqueness rules that stop a record. They hold only within this process."""
    claims: list[list[KeyClaim]] = [[] for _ in range(forwarded.height)]
    for number, rule in enumerate(contract.unique_rules):
        if rule.on_fail.stops:
            parts = [pl.col(spec.name) for spec in rule.columns]
            usable = pl.all_horizontal(in_record(rule.record), *(part.is_not_null() for part in parts))
            hashes = forwarded.select(pl.when(usable).then(pl.struct(parts).hash())).to_series()
            for own, key_hash in zip(claims, hashes, strict=True):
                own += [] if key_hash is None else [KeyClaim(number, key_hash)]
    return claims


def _broke(violations: Sequence[Finding], repair: Repair | None) -> bool:
    fixed = {change.spec.name for change in repair.changes} if repair else set()
    return any(found.action.stops or (found.action is Action.DEFAULT and found.field in fixed) for found in violations)


def _mended(record: Original, repair: Repair) -> Original:
    """The same object where the repair failed, or changed nothing."""
    frame = record.frame
    if repair.fault or not isinstance(frame, Framed):
        return record
    prefix, headers = frame.value[: frame.body_start], record.headers
    if repair.schema_id != frame.schema_id:
        assert isinstance(repair.schema_id, int)
        new_id = CONFLUENT.prefix_for(repair.schema_id)
        if prefix:
            prefix = new_id
        else:
            headers = [(name, new_id if name == SCHEMA_ID_HEADER else value) for name, value in headers]
    value = prefix + repair.body
    if value == record.value and headers is record.headers:
        return record
    return record._replace(value=value, headers=headers, frame=frame_of(value, headers))
