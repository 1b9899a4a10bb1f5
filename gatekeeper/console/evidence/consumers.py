"""Who reads a problem's fields, as far as the contract says."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gatekeeper.contract.document import Consumer
from gatekeeper.contract.model import Contract, Field
from gatekeeper.formats.interface import ReaderSchema


@dataclass(frozen=True)
class TeamUse:
    consumer: Consumer
    reads: Sequence[str]
    """Those of the problem's fields. A consumer that lists none reads them all."""


@dataclass(frozen=True)
class SchemaUse:
    label: str
    reads: Sequence[tuple[str, str]] | None
    """Each field with the type that it is read in. None where the registry did not give the schema."""


@dataclass(frozen=True)
class Readership:
    """Those that read any of the fields come first."""

    fields: Sequence[str]
    teams: Sequence[TeamUse]
    schemas: Sequence[SchemaUse]


def readership(contract: Contract, names: Collection[str], readers: Sequence[ReaderSchema]) -> Readership:
    """`readers` are the contract's own, and those of its subjects that could be fetched."""
    fields = [field for name in names for field in contract.fields if field.name == name]
    teams = [TeamUse(each, [field.name for field in fields if field.is_read_by(each)]) for each in contract.consumers]
    schemas = [
        SchemaUse(reader.label, [(field.name, held) for field in fields if (held := _type_in(reader, field, contract))])
        for reader in readers
    ]
    labels = (f"{each.subject} version {each.version}" for each in contract.reader_subjects)
    schemas += [SchemaUse(label, None) for label in labels if all(label != reader.label for reader in readers)]
    return Readership(
        [field.name for field in fields],
        sorted(teams, key=lambda each: not each.reads),
        sorted(schemas, key=lambda each: not each.reads),
    )


def _type_in(reader: ReaderSchema, field: Field, contract: Contract) -> str:
    kinds = (kind for kind in reader.schema.kinds if field.column.record in (None, kind.entry_in(contract.expectation)))
    return next(filter(None, (kind.field(field.column.path).description for kind in kinds)), "")
