"""What the search for a cause gives, for numbers and for codes alike, and the columns that it may use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.guesses import Guess
from gatekeeper.findings.subset import SubsetSource
from gatekeeper.judge.causes.evidence import PooledRows
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.windows.measure import Array

ENOUGH_NATS = 12
"""A cause needs this much evidence, beyond what the trusted records give for it."""
PLAIN_LOSS_NATS = 80
"""With less, some nulls or repeats may have come naturally, beside a fault that does not show."""
_NEAR_FIELDS = 40
_CODES = (FieldType.STRING, FieldType.INT, FieldType.LONG, FieldType.BOOLEAN, FieldType.UUID, FieldType.BYTES)


@dataclass(frozen=True, eq=False)
class RowAccount:
    """One story, told of every row."""

    evidence: Array
    """That the fault made the row's value."""
    untouched: Array
    """True where the value would be the same either way."""
    undone: pl.Series | None = None
    """The true value if the fault was at work, and null where that is lost or would be strange."""
    segments: Array | None = None
    """Set where the fault may spare some, as a change to cents spares yen."""


@dataclass(frozen=True, eq=False)
class Explanation:
    cause: Guess | None
    """None where something has changed, but the data does not say what."""
    accounts: Callable[[], Iterator[RowAccount]]
    """The best first, then those that do nearly as well. They cost time for every row, so are made on demand."""
    sound: Callable[[Array, bool], Array]
    """Of the rows that seem good, those that look usual and show no other fault, or if strictly, no change."""
    is_plain: bool = True
    """False where the evidence is enough for a guess, but not for releasing records."""
    may_skip: bool = True
    """False where records that such a fault seems to have skipped are more likely to have it in another form."""


@lru_cache(maxsize=8)
def _places(contract: Contract) -> dict[str, int]:
    return {one.name: place for place, one in enumerate(contract.fields)}


def fields_near(contract: Contract, field: Field, reach: int = _NEAR_FIELDS) -> list[Field]:
    """Other plain fields of the same records, the nearest in the contract first. A wide one has too many to try all."""
    place = _places(contract).get(field.name, 0)
    near = range(max(0, place - reach), min(len(contract.fields), place + reach + 1))
    found = (contract.fields[other] for other in sorted(near, key=lambda other: abs(other - place)))
    return [
        one
        for one in found
        if one.name != field.name and not one.column.repeated and one.column.record in (None, field.column.record)
    ]


def neighbours(contract: Contract, field: Field, types: tuple[FieldType, ...], most: int) -> list[Field]:
    return [one for one in fields_near(contract, field) if one.column.type in types][:most]


def code_fields(contract: Contract, field: Field, most: int) -> list[str]:
    """The fields that may have segments. Text is likelier to than numbers are."""
    found = neighbours(contract, field, _CODES, 2 * _NEAR_FIELDS)
    found.sort(key=lambda one: one.values is None and one.column.type is not FieldType.STRING)
    return [one.name for one in found[:most]]


def dividers(contract: Contract, field: Field, rows: PooledRows, first: Divider | None = None) -> list[Divider]:
    """All that may tell the faulty records from the others. Of two that do it equally well, the earlier is named."""
    stated = (contract.producer.field if contract.producer else None), field.drift.by
    found = [first] if first else []
    if contract.producer and contract.producer.header:
        found.append(Divider(SubsetSource.HEADER, contract.producer.header))
    found += (Divider(SubsetSource.FIELD, name) for name in (*stated, *code_fields(contract, field, 24)) if name)
    found += Divider(SubsetSource.SCHEMA_ID), Divider(SubsetSource.KEY)
    return [one for one in dict.fromkeys(found) if one.column != field.name and rows.has(one.column)]
