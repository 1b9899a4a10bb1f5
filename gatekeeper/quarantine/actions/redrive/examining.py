"""Repairing selected records, where that is asked for, and judging them by the current contract's record rules."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from gatekeeper.columns.columns import Columns, ColumnSpec
from gatekeeper.contract.model import Contract
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Action
from gatekeeper.formats.framing import SchemaId
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.records.uniqueness import NO_KEY
from gatekeeper.kafka.connection import Connection
from gatekeeper.quarantine.actions.records import Original, columns_of
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.fixes import FieldChange, Fix
from gatekeeper.quarantine.actions.repair.reframing import with_repairs
from gatekeeper.quarantine.actions.repair.repairer import Repair, Repairer
from gatekeeper.quarantine.actions.repair.target_schemas import RepairRegistry


class KeyClaim(NamedTuple):
    """A record's key under one uniqueness rule."""

    rule: int
    """Its place among the contract's."""
    digest: int


@dataclass(frozen=True, slots=True)
class Candidate:
    """A waiting record, and what the record rules say of it now."""

    record: Original
    """With its fix, if it has one, but without defaults."""
    selected: bool
    """False where `where` left it out."""
    spared: bool
    """It is selected, but neither fixed nor released: it broke no record rule, so the fix might ruin it."""
    findings: Sequence[Finding]
    changes: Sequence[FieldChange]
    """What the fix does or, to a record that is spared, would do."""
    fixed: bool
    was_clean: bool
    """It broke no record rule before the fix."""
    claims: Sequence[KeyClaim]

    @property
    def stop(self) -> Finding | None:
        return self.findings[0] if self.findings and self.findings[0].action.stops else None

    @property
    def fixed_fields(self) -> list[str]:
        return [change.spec.name for change in self.changes if self.fixed]

    @property
    def new_values(self) -> str:
        """What the fix sets, spelt so that it can be compared. The record's bytes may lack their schema's id yet."""
        return repr([(change.spec.name, change.after) for change in self.changes])

    @property
    def defaulted_fields(self) -> list[str]:
        return [found.field for found in self.findings if found.action is Action.DEFAULT and found.field]


class Examiner:
    def __init__(
        self, connection: Connection, contract: Contract, group: str, request: RedriveRequest, *, may_register: bool
    ) -> None:
        """Without `may_register`, nothing is written to the registry."""
        self.registry = RepairRegistry(connection, contract, group, may_register=may_register)
        self.request, self.topics = request, self.registry.topics
        self._made_from = connection, contract, group, request
        self._schema_ids: Collection[SchemaId] = ()
        compiled = CompiledContract(contract, self.registry, may_halt=False)
        self.contract, self.decoder = compiled.judge.contract, compiled.decoder
        """This contract has the readers from the registry, and nothing halts under it."""
        self._judge = Judge(self.contract, records_only=True)
        self.record_rules = compiled.judge.record_rules
        self._repairer = Repairer(compiled.contract, self.registry, request.where, request.fixes)
        self._other_repairers: dict[tuple[Fix, ...], Repairer] = {}

    def prepare(self, schema_ids: Collection[SchemaId]) -> None:
        """Fetch the selected records' schemas, and refuse SQL that suits none of them."""
        self.registry.fetch_all(schema_ids)
        self._repairer.check(schema_ids)
        self._schema_ids = schema_ids

    def registering(self) -> "Examiner":
        """One like it that may write to the registry, and so has no stand-in for any schema's id."""
        examiner = Examiner(*self._made_from, may_register=True)
        examiner.prepare(self._schema_ids)
        return examiner

    def examine(self, records: Sequence[Original]) -> list[Candidate]:
        request, rows = self.request, range(len(records))
        selected: Collection[int] = rows
        repairs: dict[int, Repair] = {}
        if request.fixes or request.where is not None:
            given = self._repairer.where.header_columns([record.headers for record in records])
            selected, repairs = self._repairer.run([record.frame for record in records], given)
        columns = columns_of(records, self.decoder)
        findings = self._findings(columns)
        clean = [not _broke_a_rule(findings.get(row, ()), repairs.get(row)) for row in rows]
        spared = {row for row in selected if clean[row]} if request.fixes and not request.may_fix_clean_records else ()
        repaired = with_repairs(
            records, {row: repair for row, repair in repairs.items() if row not in spared}, self.decoder.framing
        )
        if repairs:
            columns = columns_of(repaired, self.decoder)
            findings = self._findings(columns)
        candidates = []
        for row, record, claims in zip(rows, repaired, self.claims(columns), strict=True):
            repair, fixed = repairs.get(row, Repair()), record is not records[row]
            found = _with_fault(repair, findings.get(row, ()))
            candidates.append(
                Candidate(record, row in selected, row in spared, found, repair.changes, fixed, clean[row], claims)
            )
        return candidates

    def repairs(
        self,
        records: Sequence[Original],
        rows_by_fixes: Mapping[tuple[Fix, ...], list[int]],
        given: Mapping[ColumnSpec, pl.Series],
    ) -> dict[int, Repair]:
        """By row, for records that each have fixes of their own. Those may read the `given` columns."""
        repairs: dict[int, Repair] = {}
        for fixes, rows in rows_by_fixes.items():
            if fixes not in self._other_repairers:
                self._other_repairers[fixes] = Repairer(self.contract, self.registry, None, fixes, given)
            own = {spec: column.gather(rows) for spec, column in given.items()}
            _, found = self._other_repairers[fixes].run([records[row].frame for row in rows], own)
            repairs |= {rows[at]: repair for at, repair in found.items()}
        return repairs

    def examine_repaired(self, records: Sequence[Original], repairs: Mapping[int, Repair]) -> list[Candidate]:
        """Where a plan has shown which records need a fix, so that none is spared."""
        repaired = with_repairs(records, repairs, self.decoder.framing)
        columns = columns_of(repaired, self.decoder)
        findings, candidates = self._findings(columns), []
        for row, (record, claims) in enumerate(zip(repaired, self.claims(columns), strict=True)):
            repair, fixed = repairs.get(row, Repair()), record is not records[row]
            found = _with_fault(repair, findings.get(row, ()))
            candidates.append(Candidate(record, True, False, found, repair.changes, fixed, False, claims))
        return candidates

    def claims(self, columns: Columns) -> list[list[KeyClaim]]:
        """For each row, its keys under the uniqueness rules that stop a record."""
        claims: list[list[KeyClaim]] = [[] for _ in range(len(columns))]
        stopping = [place for place, rule in enumerate(self.contract.unique_rules) if rule.on_fail.stops]
        if stopping:
            rules = self.record_rules
            keys = rules.unique_keys.columns(rules.examine(columns).forwarded)
            for place in stopping:
                for own, digest in zip(claims, keys.digests[place].tolist(), strict=True):
                    own += [] if digest == NO_KEY else [KeyClaim(place, digest)]
        return claims

    def _findings(self, columns: Columns) -> Mapping[int, Sequence[Finding]]:
        verdicts, _ = self._judge.judge(columns, self._judge.first_state())
        return verdicts.violations


def _broke_a_rule(findings: Sequence[Finding], repair: Repair | None) -> bool:
    """A value that a default would replace counts, if it is one that the fix sets."""
    fixed = {change.spec.name for change in repair.changes} if repair else set()
    return any(found.action.stops or (found.action is Action.DEFAULT and found.field in fixed) for found in findings)


def _with_fault(repair: Repair, findings: Sequence[Finding]) -> Sequence[Finding]:
    return [repair.fault, *findings] if repair.fault else findings
