"""The `rules` of a document, and each field's `unique`, as typed rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.contract.diagnostics import ContractCode, Findings, Mistake, Where
from gatekeeper.contract.document import HARMLESS_ITEMS, FieldSection, RuleSection
from gatekeeper.contract.model import DEFAULT_HORIZON_RECORDS, Field, SqlRule, UniqueRule
from gatekeeper.contract.sql import compile_predicate, names_in
from gatekeeper.findings.reasons import Action
from gatekeeper.limits import TIMED_HORIZON_RECORDS
from gatekeeper.wording import nearest


@dataclass
class RecordLevelRules:
    """Gathers the rules of the whole contract and of each entry of `records`."""

    findings: Findings
    broken_fields: frozenset[str]
    """Fields that were reported and dropped. A rule that uses one is not reported again."""
    sql: list[SqlRule] = field(default_factory=list)
    unique: list[UniqueRule] = field(default_factory=list)
    _names: set[str] = field(default_factory=set)

    def add_field_rules(self, sections: Mapping[str, FieldSection], fields: Mapping[str, Field]) -> None:
        for name, built in fields.items():
            if unique := sections[name].unique:
                # A default cannot make a repeated record unique.
                on_fail = Action.QUARANTINE if built.on_fail is Action.DEFAULT else built.on_fail
                self.unique.append(
                    UniqueRule(None, (built.column,), *_horizon(unique.within), on_fail, built.column.record)
                )

    def add(
        self, sections: Sequence[RuleSection], fields: Mapping[str, Field], record: str | None, where: Where
    ) -> None:
        columns = {name: built.column for name, built in fields.items()}
        for index, rule in enumerate(sections):
            if rule.name in self._names and rule.name != HARMLESS_ITEMS["rules"]["name"]:
                message = f"two rules are named {rule.name}"
                self.findings.add((*where, index, "name"), "bad_rule", message, "give each rule its own name")
            self._names.add(rule.name)
            if rule.on_fail is Action.DEFAULT:
                message = f"{rule.name} has no value to put in"
                self.findings.add((*where, index, "on_fail"), "bad_default", message, "use quarantine, warn or halt")
            try:
                self._add_rule(rule, columns, record)
            except Mistake as mistake:
                if self.broken_fields.isdisjoint(rule.unique or names_in(rule.sql or "")):
                    code: ContractCode = "bad_rule" if rule.sql is None else "bad_sql"
                    place = (*where, index, "unique" if rule.sql is None else "sql")
                    self.findings.add(place, code, f"{rule.name}: {mistake.message}", mistake.hint)

    def _add_rule(self, rule: RuleSection, columns: Mapping[str, ColumnSpec], record: str | None) -> None:
        if rule.sql is not None and rule.unique is None and rule.within is None:
            self.sql.append(SqlRule(rule.name, compile_predicate(rule.sql, columns), rule.on_fail, record))
        elif rule.unique and rule.sql is None:
            key = tuple(single_column(name, columns) for name in rule.unique)
            self.unique.append(UniqueRule(rule.name, key, *_horizon(rule.within), rule.on_fail, record))
        else:
            raise Mistake("a rule is either `sql`, or `unique` with an optional `within`", "keep the keys of one kind")


def single_column(name: str, columns: Mapping[str, ColumnSpec]) -> ColumnSpec:
    if name not in columns:
        close = nearest(name, columns)
        raise Mistake(
            f"{name} is not a field of the contract", f"did you mean {close}?" if close else "list it under `fields`"
        )
    if columns[name].repeated or columns[name].type in ("array", "map", "record"):
        raise Mistake(f"{name} is not one plain value", "name a field that has one value per record")
    return columns[name]


def _horizon(within: int | timedelta | None) -> tuple[int, timedelta | None]:
    if isinstance(within, timedelta):
        return TIMED_HORIZON_RECORDS, within
    return within or DEFAULT_HORIZON_RECORDS, None
