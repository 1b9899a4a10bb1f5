"""A loaded contract: checked, and with every value in its field's type."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gatekeeper.columns.columns import EACH, ColumnSpec, Expectation, FieldType, Replacement, path_text
from gatekeeper.contract.diagnostics import Diagnostic, Where
from gatekeeper.contract.document import (
    ANY_NUMBER,
    ChangePolicy,
    Consumer,
    Deprecation,
    Document,
    Drift,
    Guarantees,
    Owner,
    Producer,
    Window,
)
from gatekeeper.contract.profile import Profile
from gatekeeper.contract.sources import Snapshot
from gatekeeper.contract.sql import Predicate
from gatekeeper.findings.reasons import Action
from gatekeeper.formats.compatibility_modes import Mode
from gatekeeper.formats.framing.choice import framing_of
from gatekeeper.formats.framing.frames import Framing
from gatekeeper.formats.interface import ReaderSchema
from gatekeeper.formats.wire import Wire

if TYPE_CHECKING:
    from pandera.polars import DataFrameSchema

DEFAULT_HORIZON_RECORDS = 100_000
_NO_SNAPSHOT = Snapshot()
_NO_DRIFT = Drift(mode="none")


@dataclass(frozen=True)
class Field:
    column: ColumnSpec
    description: str | None = None
    unit: str | None = None
    nullable: bool = False
    min: Any = None
    max: Any = None
    values: tuple[Any, ...] | None = None
    sentinels: tuple[Any, ...] = ()
    pattern: str | None = None
    min_length: int | None = None
    max_length: int | None = None
    varies: bool = False
    max_null_share: float | None = None
    drift: Drift = _NO_DRIFT
    on_fail: Action = Action.QUARANTINE
    default: Replacement | None = None
    deprecated: Deprecation | None = None
    implied: bool = False
    """The contract does not list it. It is read only because the team's pandera schema needs it."""

    @cached_property
    def name(self) -> str:
        return self.column.name

    @property
    def type_name(self) -> str:
        """As a contract writes it."""
        return ANY_NUMBER if self.column.any_number else self.column.type.value

    @property
    def names(self) -> set[str]:
        """What a consumer may call this field or anything that holds it, with or without its record's name."""
        path, record = self.column.path, self.column.record
        plain = {path_text(path[:length]) for length in range(1, len(path) + 1)}
        return {self.name, *plain, *(f"{record}.{name}" for name in plain if record)}

    def is_read_by(self, consumer: Consumer) -> bool:
        """A consumer that lists no fields reads them all."""
        inside = f"{self.name}.", f"{self.name}[]"
        return consumer.fields is None or any(name in self.names or name.startswith(inside) for name in consumer.fields)

    @property
    def where(self) -> Where:
        """Its place in the contract's file."""
        record = self.column.record
        if record is None:
            return "fields", self.name
        return "records", record, "fields", self.name.removeprefix(f"{record}.")


@dataclass(frozen=True)
class SqlRule:
    name: str
    predicate: Predicate
    on_fail: Action
    record: str | None = None


@dataclass(frozen=True)
class UniqueRule:
    name: str | None
    """None for a field's own `unique`."""
    columns: tuple[ColumnSpec, ...]
    within_records: int
    within: timedelta | None
    on_fail: Action
    record: str | None = None


@dataclass(frozen=True, eq=False)
class TeamSchema:
    """The team's own pandera schema."""

    label: str
    schema: "DataFrameSchema"


@dataclass(frozen=True)
class Topics:
    source: str
    validated: str
    quarantine: str
    state: str

    @classmethod
    def beside(cls, source: str) -> "Topics":
        """With their default names."""
        return cls(source, f"{source}.validated", f"{source}.quarantine", f"{source}.gatekeeper-state")


@dataclass(frozen=True)
class ReaderSubject:
    """A reader's schema that has to be fetched from the registry."""

    subject: str
    version: str


@dataclass(frozen=True, eq=False)
class Contract:
    """What a producer promised about a topic. Of its attributes, `name` and `version` are public."""

    path: Path
    name: str
    version: str
    description: str | None
    owner: Owner
    consumers: tuple[Consumer, ...]
    compatibility: Mode | None
    change_policy: ChangePolicy
    topics: Topics | None
    readers: tuple[ReaderSchema, ...]
    reader_subjects: tuple[ReaderSubject, ...]
    event_time: ColumnSpec | None
    unknown_fields: Literal["allow", "warn", "quarantine"]
    field_order: Literal["any", "exact"]
    tombstones: Literal["forward", "quarantine"]
    changelog: bool
    fields: tuple[Field, ...]
    sql_rules: tuple[SqlRule, ...]
    unique_rules: tuple[UniqueRule, ...]
    records: tuple[str, ...]
    other_records: Literal["forward", "quarantine"]
    team_schema: TeamSchema | None
    window: Window
    profile_path: Path | None
    profile: Profile | None
    guarantees: Guarantees
    document: Document
    """The keys as the file states them."""
    places: Mapping[Where, tuple[int, int]]
    """The line and column of each key and list item."""
    unenforced: tuple[Diagnostic, ...] = ()
    """What an ODCS file promises and the gate cannot hold a record to."""
    flaws: tuple[Diagnostic, ...] = ()
    """Errors for `lint` alone, which were found while an ODCS file was read."""
    snapshot: Snapshot = _NO_SNAPSHOT

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def has_sensitive_field(self) -> bool:
        """Its value can then turn up anywhere: in a key, a header, or a field that a producer swapped with it."""
        return any(field.column.sensitive for field in self.fields)

    @property
    def producer(self) -> Producer | None:
        return self.document.producer

    @cached_property
    def wire(self) -> Wire:
        return self.document.wire.wire

    @property
    def framing(self) -> Framing:
        return framing_of(self.wire)

    def place_of(self, where: Where) -> tuple[int, int]:
        """The line and column of a key or, where the file leaves it out, of the nearest one that holds it."""
        while where and where not in self.places:
            where = where[:-1]
        return self.places.get(where, (1, 1))

    @cached_property
    def expectation(self) -> Expectation:
        return Expectation(
            columns=tuple(field.column for field in self.fields),
            readers=self.readers,
            records=self.records,
            forward_other_records=self.other_records == "forward",
            report_unknown_fields=self.unknown_fields != "allow",
            exact_order=self.field_order == "exact",
            takes_null=frozenset(one.name for one in self.fields if one.nullable or one.on_fail is Action.WARN),
            producer_header=self.producer.header if self.producer else None,
        )

    @cached_property
    def binding_expectation(self) -> Expectation:
        """Without what only warns, so that any fault against it stops a record."""
        return replace(self.expectation, report_unknown_fields=self.unknown_fields == "quarantine")

    def __repr__(self) -> str:
        return f"<Contract {self.label} from {self.path}>"


@dataclass(frozen=True)
class FieldNode:
    """One place in the nested value that a contract's flat paths describe."""

    path: tuple[str, ...]
    listed: Field | None
    """None where the contract names only what lies inside."""
    children: dict[str, "FieldNode"]

    @property
    def type(self) -> FieldType:
        if self.listed:
            return self.listed.column.type
        return FieldType.ARRAY if EACH in self.children else FieldType.RECORD

    @property
    def nullable(self) -> bool:
        return bool(self.listed and self.listed.nullable)

    @property
    def optional(self) -> bool:
        return self.listed is not None and 0 < len(self.path) == self.listed.column.optional_steps


def field_tree(fields: Iterable[Field]) -> FieldNode:
    by_path = {one.column.path: one for one in fields}
    root = FieldNode((), by_path.get(()), {})
    for path in by_path:
        node = root
        for length, step in enumerate(path, start=1):
            node = node.children.setdefault(step, FieldNode(path[:length], by_path.get(path[:length]), {}))
    return root


def fields_of(contract: Contract, record: str | None) -> list[Field]:
    """The fields of every record, and those of this entry of `records`."""
    return [one for one in contract.fields if one.column.record in (None, record)]
