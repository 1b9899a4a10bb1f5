"""What a format has to provide. The gate, the registry's client, learning and the quarantine know no more of it."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from gatekeeper.columns.byte_column import ByteColumn, Numbers
from gatekeeper.columns.columns import (
    Columns,
    ColumnsBuilder,
    ColumnSpec,
    Expectation,
    FieldPath,
    FieldType,
    Replacement,
    path_or_value,
)
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.schema_changes import Break, Hazard
from gatekeeper.formats.wire import BodyName


class InvalidSchema(ValueError):
    """The text is not a schema that anything could be decoded with."""


class UndefinedType(InvalidSchema):
    """The schema uses a type that neither it nor its references define."""


class UnusableFile(UnusableInput):
    """A file of records cannot be read any further. The caller adds the file's name."""


class Unwritable(ValueError):
    """The schema cannot hold the record. The message never has a value in it."""

    def __init__(self, path: FieldPath, problem: str) -> None:
        super().__init__(f"{path_or_value(path)} {problem}")


Encrypts = Callable[[str, Sequence[str]], bool]
"""Given `RECORD.FIELD` and the tags that the schema gives that field, says whether it is encrypted."""


@dataclass(frozen=True)
class Encryption:
    """What a registry's rules make a serializer encrypt before a record reaches the topic."""

    field: Encrypts | None = None
    whole_value: bool = False


class Reference(NamedTuple):
    """A schema that another one uses."""

    name: str
    """What that one calls it: an import's path, a `$ref`'s address or a type's name. For a file, its path."""
    text: str


class MessageChoice(NamedTuple):
    """Which message of a .proto file a body is. A frame gives one of the three, and a schema knows them all."""

    indexes: tuple[int, ...] | None = None
    """Its place among the file's messages, and then among each one's nested ones, as Confluent counts."""
    rank: int | None = None
    """Its place among all of the file's messages, nested ones too, in the order of their full names."""
    name: str | None = None
    """With or without its package."""


class Bodies(NamedTuple):
    """Records of one schema: each one's row in the batch, its bytes, and where in them the body starts."""

    rows: Sequence[int]
    values: Sequence[bytes]
    starts: Sequence[int]

    def at(self, positions: Sequence[int] | Numbers) -> "Bodies":
        places = np.asarray(positions, np.int64)
        rows, starts = (np.asarray(numbers, np.int64)[places].tolist() for numbers in (self.rows, self.starts))
        return Bodies(rows, ByteColumn.of(self.values)[places], starts)

    def unframed(self) -> ByteColumn:
        return ByteColumn.of(self.values).from_byte(np.asarray(self.starts, np.int64))


@dataclass(frozen=True)
class WrittenType:
    """One type that a field can be written in, as a contract would declare it."""

    type: FieldType
    scale: int = 0
    symbols: tuple[str, ...] | None = None
    """Of an enum."""
    has_fallback: bool = False
    """A reader with this enum takes a symbol that it lacks for its default."""


@dataclass(frozen=True)
class WrittenField:
    """What a schema has at one path. It is empty where the schema has nothing."""

    description: str = ""
    """The type in the format's own words, for messages."""
    types: tuple[WrittenType, ...] = ()
    """Several for a union. Null is not among them."""
    nullable: bool = False
    children: tuple[str, ...] = ()
    """The names of the fields inside it, in the schema's order."""
    encrypted: bool = False
    unset_is_zero: bool = False
    """A record that leaves the field out cannot be told from one that holds 0, false or empty text."""
    tags: tuple[str, ...] = ()
    """Those that the schema's own text gives it, such as PII."""
    tag_names: tuple[str, ...] = ()
    """What a registry's tags call it, as they do for `Encrypts`."""


class Verbatim(str):
    """Text that stands for a value of another type, such as a time, and so is shown without quotes."""


def hexadecimal(data: bytes) -> Verbatim:
    return Verbatim(f"hex:{data.hex()}")


class PlainMap(dict[str, Any]):
    """A map among plain values. Its keys are the producer's data, while those of a record's dict are field names."""


class Assignment(NamedTuple):
    """A new value for a field, in the contract's type."""

    spec: ColumnSpec
    value: object


class PreparedSchema(Protocol):
    """A writer's schema made ready for one contract, so that a batch repeats none of the work that they share."""

    def decode(self, bodies: Bodies, batch: ColumnsBuilder) -> None:
        """Adds each record's columns or faults. One bad record must not spoil another, and must not raise."""

    def with_defaults(self, value: bytes, body_start: int, fields: Iterable[str]) -> bytes:
        """The value with the contract's defaults in `fields`, which `decode` has marked as replaceable."""


class OpenRecords(Protocol):
    """Records of one kind, read in full for a repair, which may use fields that the contract does not list."""

    @property
    def kind(self) -> "ParsedSchema":
        """One of the schema's `kinds`. Where records have fields of their own, it describes those of these records."""

    @property
    def rows(self) -> Sequence[int]: ...

    def at(self, positions: Sequence[int]) -> "OpenRecords": ...

    def column(self, spec: ColumnSpec) -> pl.Series: ...

    def rewrite(self, position: int, assignments: Mapping[FieldPath, Assignment], target: "ParsedSchema") -> bytes:
        """One record's body in `target`, with every other field kept. Raises Unwritable."""


class ParsedSchema(ABC):
    """A writer's or a reader's schema. A format implements the abstract members, and the others where it has them."""

    root: object
    """The format's own model of it, which only that format's code can read."""
    body: BodyName
    name: str | None = None
    """The record's full name, where the schema is of one named record."""
    choice: MessageChoice | None = None
    """How a frame names it, where it is one message of a file."""
    fixes_fields: bool = True
    """False where each record has its own keys and types, whatever the schema says. `faults` is then a forecast."""

    @abstractmethod
    def fields(self) -> Iterator[ColumnSpec]:
        """The fields as a contract would list them, each record, array or map before what it holds."""

    @abstractmethod
    def field(self, path: FieldPath) -> WrittenField: ...

    @abstractmethod
    def faults(self, expectation: Expectation) -> Sequence[Finding]:
        """What is wrong with every record of this schema. Call it on a member of `kinds`."""

    @abstractmethod
    def prepare(self, expectation: Expectation, label: str | None) -> PreparedSchema:
        """`label` fills the WRITER column."""

    @abstractmethod
    def to_plain(self, value: bytes, body_start: int) -> Any:
        """The whole record as JSON values for people to read, or the Finding that keeps it from being read."""

    @abstractmethod
    def open(self, bodies: Bodies) -> Iterator[OpenRecords]:
        """The records that can be read, by kind."""

    def message(self, choice: MessageChoice) -> "ParsedSchema | Finding":
        """The message that a frame chooses. It is the same object on every call."""
        return self

    def described_by(self, bodies: Bodies) -> "ParsedSchema":
        """For `learn`: what these records show of their fields, where the schema leaves that to them."""
        return self

    def entry_in(self, expectation: Expectation) -> str | None:
        """The value of the RECORD column for its records. Call it on a member of `kinds`."""
        return expectation.record_for(self.name)

    def has_room_for(self, path: FieldPath) -> bool:
        """Whether a record of this schema can be given a value at the path."""
        return bool(self.field(path).types)

    def body_of(self, record: Any, specs: Mapping[FieldPath, ColumnSpec]) -> bytes:
        """A made-up record as a body. Call it on a member of `kinds`. Raises Unwritable.

        The record is dicts, lists and values in the types of `specs`, and may break their rules. A field that it does
        not have is left out, or made null, empty or zero.
        """
        raise Unwritable((), "cannot be written in this format")

    def breaks(self, writer: "ParsedSchema") -> Sequence[Break]:
        """What a reader with this schema would fail on or misread, of all that a writer in its format can write."""
        return ()

    def hazards(self, old: "ParsedSchema") -> Iterable[Hazard]:
        """What has changed since `old` that breaks nothing, and yet can give a wrong value."""
        return ()

    def flaws(self) -> Iterable[Hazard]:
        """What is risky in this schema by itself."""
        return ()

    def positions(self, text: str) -> Callable[[FieldPath], tuple[int, int]]:
        """Gives a field's line and column in the schema's own text, or those of the nearest that would hold it."""
        return lambda _: (1, 1)

    @property
    def kinds(self) -> Sequence["ParsedSchema"]:
        """One schema for each kind of value that this one can carry. They are the same objects on every call."""
        return (self,)

    @property
    def encrypted_fields(self) -> Sequence[str]:
        """Each as `RECORD.FIELD`, which is how a registry's tags name them. `$` stands for the whole value."""
        return ()

    @property
    def decrypted(self) -> "ParsedSchema":
        """For a value that is encrypted whole, the schema of what is inside."""
        return self

    def made_up_values(self, spec: ColumnSpec, accepted: Replacement | None) -> Iterator[Replacement | None]:
        """What a reader with this schema gets where a writer lacks the field, unless that is null or `accepted`.

        None stands for a reader that fails instead.
        """
        return iter(())

    def unframed_fault(self, value: bytes) -> Finding | None:
        """The fault to report if the whole value is a body of this schema, which a producer sent with no frame."""
        return None


@dataclass(frozen=True)
class ReaderSchema:
    """The schema that a consumer reads with, under the name of its file or subject."""

    label: str
    schema: ParsedSchema


class RecordFile(Protocol):
    """A file that holds records and their schema. Opening and reading it raise UnusableFile."""

    @property
    def schema(self) -> ParsedSchema: ...

    def read(self, expectation: Expectation, chunk_bytes: int) -> Iterator[Columns]: ...


class SchemaParser(Protocol):
    def __call__(
        self, text: str, references: Sequence[Reference] = (), encryption: Encryption | None = None
    ) -> ParsedSchema:
        """Raises InvalidSchema. `references` are the schemas that it uses, each after those that it needs."""


@dataclass(frozen=True)
class BodyFormat:
    """One encoding of records, and the names that it goes by."""

    name: str
    body: BodyName
    registry_type: str
    """Its `schemaType` in a registry."""
    schema_suffix: str
    parse: SchemaParser
    file_openers: Mapping[str, Callable[[IO[bytes]], RecordFile]] = dataclasses.field(default_factory=dict)
    """For each kind of file that holds its records, by the value of `--input-format`. There may be none."""
