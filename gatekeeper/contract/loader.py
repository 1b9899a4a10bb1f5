"""A contract file to a Contract, or to every finding at once."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gatekeeper.charsets import read_text
from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.contract.diagnostics import ContractError, Diagnostic, Findings, Mistake, Where
from gatekeeper.contract.document import Document, RecordSection, TopicSection
from gatekeeper.contract.drift import DriftSettings
from gatekeeper.contract.fields import build_fields
from gatekeeper.contract.model import Contract, Field, TeamSchema, Topics
from gatekeeper.contract.odcs.reading import parse_contract
from gatekeeper.contract.odcs.translation import NOT_ENFORCED
from gatekeeper.contract.readers import hidden_defaults, load_readers
from gatekeeper.contract.rules import RecordLevelRules, single_column
from gatekeeper.contract.size import within_limits
from gatekeeper.contract.snapshot import Snapshot, content_of
from gatekeeper.contract.sources import named_files
from gatekeeper.contract.team_schema import implied_fields, load_team_schema
from gatekeeper.contract.validation import validate
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Action
from gatekeeper.formats.interface import ReaderSchema
from gatekeeper.limits import MAX_CONTRACT_BYTES
from gatekeeper.wording import nearest


def load_contract(path: Path) -> Contract:
    contract, diagnostics = inspect_contract(path)
    if contract is None:
        raise ContractError([found for found in diagnostics if found.severity == "error"])
    return contract


def inspect_contract(path: Path) -> tuple[Contract | None, list[Diagnostic]]:
    """The contract, unless one of the diagnostics is an error."""
    findings = Findings(str(path))
    data, content = None, content_of(path)
    try:
        data = parse_contract(read_text(path, MAX_CONTRACT_BYTES), findings)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        findings.add((), "unreadable_file", f"the file cannot be read: {cause}", "give the path of a contract in YAML")
    contract = None if data is None else _Assembly(path, data, findings).contract()
    if contract is None or findings.failed:
        return None, findings.diagnostics
    others = (path.parent / name for name in named_files(contract))
    return replace(contract, snapshot=Snapshot.of(path, content, others)), findings.diagnostics


def contract_to_refit(text: str, path: Path) -> Contract:
    """The contract that `path` holds or will hold, without the profile that is about to be learned for it."""
    findings = Findings(str(path))
    data = parse_contract(text, findings)
    contract = None if data is None else _Assembly(path, data, findings, refitting=True).contract()
    if contract is None or findings.failed:
        raise ContractError([found for found in findings.diagnostics if found.severity == "error"])
    return contract


def contract_files(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the YAML files under the folders named. Hidden ones, as in a ConfigMap, are left out."""
    files: list[Path] = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        inside = sorted(
            file
            for file in path.rglob("*")
            if file.suffix.lower() in (".yaml", ".yml")
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        )
        if not inside:
            raise UnusableInput(f"{path} holds no .yaml or .yml file", "name a contract, or a folder of them")
        files += inside
    return list({os.path.realpath(file): file for file in files}.values())


class _Assembly:
    def __init__(self, path: Path, data: dict[str, Any], findings: Findings, *, refitting: bool = False) -> None:
        self._path = path
        self._findings = findings
        self._document: Document = validate(data, findings)
        self._declared = {where[-1] for where in findings.keys if where[-2:-1] == ("fields",)}
        if not data.get("fields") and not data.get("records") and not self._declared:
            findings.add(("fields",), "missing_key", "the contract has no fields", "add `fields:` with at least one")
        sections = [self._document.fields, *(record.fields for record in self._document.records.values())]
        self._broken = frozenset(map(str, self._declared.difference(*sections)))
        self._rules = RecordLevelRules(findings, self._broken)
        self._drift = DriftSettings(self._document, path.parent, findings, refitting=refitting)

    def contract(self) -> Contract | None:
        document = self._document
        if not within_limits(document, self._findings):
            return None
        readers, subjects = load_readers(document.reader_schemas, self._path.parent, self._findings)
        common = self._scope(document, None, {}, readers)
        fields = list(common.values())
        for name, section in document.records.items():
            fields += self._scope(section, name, common, readers).values()
        team_schema, implied = self._team_schema(common)
        self._check_guarantees()
        return Contract(
            path=self._path,
            name=document.name,
            version=document.version,
            description=document.description,
            owner=document.owner,
            consumers=tuple(document.consumers),
            compatibility=document.compatibility,
            change_policy=document.change_policy,
            topics=self._topics(document.topic) if document.topic else None,
            readers=readers,
            reader_subjects=subjects,
            event_time=self._event_time(common),
            unknown_fields=document.unknown_fields,
            field_order=document.field_order,
            tombstones=document.tombstones,
            changelog=document.changelog,
            fields=self._distinct([*fields, *implied]),
            sql_rules=tuple(self._rules.sql),
            unique_rules=tuple(self._rules.unique),
            records=tuple(document.records),
            other_records=document.other_records,
            team_schema=team_schema,
            window=document.window,
            profile_path=self._drift.path,
            profile=self._drift.profile,
            guarantees=document.guarantees,
            document=document,
            places=self._findings.values | self._findings.keys,
            unenforced=tuple(found for found in self._findings.diagnostics if found.code == NOT_ENFORCED),
        )

    def _scope(
        self,
        section: Document | RecordSection,
        record: str | None,
        common: Mapping[str, Field],
        readers: tuple[ReaderSchema, ...],
    ) -> dict[str, Field]:
        where: Where = () if record is None else ("records", record)
        fields = build_fields(section.fields, record, (*where, "fields"), self._findings)
        fields = self._drift.applied(fields, (*where, "fields"))
        self._rules.add_field_rules(section.fields, fields)
        known = {**common, **fields}
        self._rules.add(section.rules, known, record, (*where, "rules"))
        for name, field in fields.items():
            place = (*where, "fields", name)
            if name in common:
                message = f"{name} is listed both for every record and for {record}"
                self._findings.add(place, "repeated_key", message, "keep one of them", at_key=True)
            use = field.deprecated and field.deprecated.use
            if use and (use == name or use not in known) and use not in self._broken:
                others = [other for other in known if other != name]
                message = f"{name} gives way to {use}, which is not another field of the contract"
                hint = f"did you mean {close}?" if (close := nearest(use, others)) else "list it under `fields`"
                self._findings.add((*place, "deprecated", "use"), "bad_deprecation", message, hint)
            for mistake in hidden_defaults(field, readers):
                self._findings.add((*place, "optional"), "hidden_default", mistake.message, mistake.hint, at_key=True)
            if field.default and field.on_fail is not Action.DEFAULT and not field.column.optional_steps:
                message = f"the default of {name} is never used"
                hint = "add `on_fail: default`, or remove it"
                self._findings.add(
                    (*place, "default"), "unused_default", message, hint, at_key=True, severity="warning"
                )
        return fields

    def _distinct(self, fields: list[Field]) -> tuple[Field, ...]:
        seen = set()
        for field in fields:
            if field.name in seen:
                message = f"{field.name} names both a nested field and a field of the record {field.column.record}"
                self._findings.add(("records",), "bad_path", message, "give the record's full name", at_key=True)
            seen.add(field.name)
        return tuple(fields)

    def _team_schema(self, listed: Mapping[str, Field]) -> tuple[TeamSchema | None, list[Field]]:
        if self._document.pandera is None:
            return None, []
        try:
            team = load_team_schema(self._document.pandera, self._path.parent)
            return team, list(implied_fields(team, listed))
        except Mistake as mistake:
            self._findings.add(("pandera",), "bad_pandera", mistake.message, mistake.hint)
            return None, []

    def _topics(self, section: TopicSection) -> Topics:
        source = section.source
        names = (
            source,
            section.validated or f"{source}.validated",
            section.quarantine or f"{source}.quarantine",
            section.state or f"{source}.gatekeeper-state",
        )
        if len(set(names)) < len(names):
            message = "the source, validated, quarantine and state topics must all differ"
            self._findings.add(("topic",), "bad_topic", message, "rename one, or leave it to its default")
        if max(map(len, names)) > 249:
            self._findings.add(("topic",), "bad_topic", "an output topic's name would be too long", "name each topic")
        return Topics(*names)

    def _event_time(self, fields: Mapping[str, Field]) -> ColumnSpec | None:
        name = self._document.event_time
        if name is None or name in self._broken:
            return None
        try:
            column = single_column(name, {key: field.column for key, field in fields.items()})
            if column.type is not FieldType.TIMESTAMP:
                raise Mistake(
                    f"{name} is {column.type}, not a timestamp", "for a long, say `type: timestamp` and its `epoch`"
                )
        except Mistake as mistake:
            self._findings.add(("event_time",), "bad_event_time", mistake.message, mistake.hint)
            return None
        return column

    def _check_guarantees(self) -> None:
        guarantees, add = self._document.guarantees, self._findings.add
        for key in ("freshness", "late"):
            if getattr(guarantees, key) and self._document.event_time is None:
                message = f"{key} compares the Kafka timestamp with the event's time, which is not declared"
                add(
                    ("guarantees", key),
                    "bad_event_time",
                    message,
                    "add `event_time:` with a timestamp field",
                    at_key=True,
                )
        if guarantees.late and guarantees.late.on_fail is Action.DEFAULT:
            add(
                ("guarantees", "late", "on_fail"),
                "bad_default",
                "late has no value to put in",
                "use quarantine, warn or halt",
            )
        volume = guarantees.volume
        if volume and volume.min is not None and volume.max is not None and volume.min > volume.max:
            message = f"volume has min {volume.min} above max {volume.max}"
            add(("guarantees", "volume", "min"), "bad_bounds", message, "swap them, or remove one", at_key=True)
