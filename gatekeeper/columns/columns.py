"""The columns that a contract wants, the columns that a reader of records gives, and how values get into them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import MAX_PREC, ROUND_HALF_EVEN, Context, Decimal
from enum import StrEnum
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, Self

import polars as pl

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import Guess, GuessKind
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.limits import MAX_RECORD_CHARS, MAX_RECORD_VALUES

FieldPath = tuple[str, ...]
"""The steps from a whole value to one of its fields."""
EACH = "[]"
"""The step of a path that stands for every element of an array or map."""

RESERVED_PREFIX = "__gk"
OFFSET = "__gk_offset"
"""The record's offset, or its row in a file."""
TIMESTAMP_MS = "__gk_timestamp_ms"
"""The Kafka timestamp; null in a file."""
KEY = "__gk_key"
PRODUCER = "__gk_producer"
"""The bytes of the header that the contract's `producer` names; null where there is none."""
_PLACE_DTYPES = {OFFSET: pl.Int64, TIMESTAMP_MS: pl.Int64, KEY: pl.Binary, PRODUCER: pl.Binary}
WRITER = "__gk_writer"
"""The id of the writer's schema, as text; null where there is none."""
RECORD = "__gk_record"
"""The entry of the contract's `records` that applies, ANY_RECORD where it has none, and null where no rule applies."""
ANY_RECORD = ""
SOUND = "__gk_sound"
"""Added by the judge: true where the contract applies to a record, and its bytes and shape are in order."""
ENCRYPTED = "__gk_encrypted"
"""The fields that the record's writer encrypts, as a JSON array of their names; null where there is none."""

MICROS_PER = {"seconds": 1e6, "millis": 1e3, "micros": 1.0, "nanos": 1e-3}
FIRST_INSTANT_US = -62_135_596_800_000_000
LAST_INSTANT_US = 253_402_300_799_999_999
"""The years 1 to 9999, outside which most languages cannot make a date."""
UUID_PATTERN = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
RECENT_US = range(946_684_800_000_000, 4_102_444_800_000_000)
"""The years 2000 to 2099, where a timestamp is taken to belong when guessing its true unit."""
_SQUEEZED_US, _SQUEEZED_BY = range(8 * 10**18, 9 * 10**18), 10**7
_TIME_UNIT_GUESSES = [
    (factor, GuessKind.FINER_TIME_UNIT.guess(times=factor), GuessKind.COARSER_TIME_UNIT.guess(times=factor))
    for factor in (1_000, 1_000_000)
]
INFERRED_DEPTH, INFERRED_SCALE = 8, 30
"""The most steps and decimal places that a field gets when it is read off a schema or a file."""
EXACT = Context(prec=MAX_PREC, rounding=ROUND_HALF_EVEN)
"""Decimal arithmetic that loses no digit."""


class FieldType(StrEnum):
    BOOLEAN = "boolean"
    INT = "int"
    LONG = "long"
    FLOAT = "float"
    DOUBLE = "double"
    DECIMAL = "decimal"
    STRING = "string"
    BYTES = "bytes"
    UUID = "uuid"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    ARRAY = "array"
    MAP = "map"
    RECORD = "record"


INTEGERS = (FieldType.INT, FieldType.LONG)
NUMBERS = (*INTEGERS, FieldType.FLOAT, FieldType.DOUBLE, FieldType.DECIMAL)
TIMES = (FieldType.DATE, FieldType.TIME, FieldType.TIMESTAMP)
CONTAINERS = (FieldType.ARRAY, FieldType.MAP, FieldType.RECORD)
_DTYPES: dict[FieldType, pl.DataType] = {
    FieldType.BOOLEAN: pl.Boolean(),
    FieldType.INT: pl.Int64(),
    FieldType.LONG: pl.Int64(),
    FieldType.FLOAT: pl.Float64(),
    FieldType.DOUBLE: pl.Float64(),
    FieldType.STRING: pl.String(),
    FieldType.BYTES: pl.Binary(),
    FieldType.UUID: pl.String(),
    FieldType.DATE: pl.Date(),
    FieldType.TIME: pl.Time(),
    FieldType.TIMESTAMP: pl.Datetime("us", "UTC"),
    # A container's column holds only its outline: `true` for a record, and one `true` per element for the others.
    FieldType.ARRAY: pl.List(pl.Boolean()),
    FieldType.MAP: pl.List(pl.Boolean()),
    FieldType.RECORD: pl.Boolean(),
}


@dataclass(frozen=True)
class Replacement:
    """The value that `on_fail: default` puts in. It is boxed because null is such a value too."""

    value: object


class ProtoField(NamedTuple):
    """What a Protobuf consumer knows a field by."""

    number: int
    type: str | None = None
    """A scalar type as a .proto file spells it, or `enum` or `message`."""


@dataclass(frozen=True)
class ColumnSpec:
    """One field of a contract, as far as a reader of records has to know it."""

    name: str
    path: FieldPath
    type: FieldType
    record: str | None = None
    """Set where the field belongs to one entry of `records`."""
    optional_steps: int = 0
    """The writer may lack any of this many leading steps of the path."""
    epoch: str | None = None
    timezone: str = "UTC"
    scale: int = 9
    sensitive: bool = False
    replacement: Replacement | None = None
    proto: ProtoField | None = None
    date_format: str | None = None
    """How its dates are written where they are text, in the letters of Java's patterns."""
    any_number: bool = False
    """It is read as a double from a writer's number of any type, a decimal too."""
    untyped: bool = False
    """Its file declares no type for it and has no value to tell one by, so `type` only serves to read it."""

    @property
    def repeated(self) -> bool:
        return EACH in self.path

    @property
    def value_dtype(self) -> pl.DataType:
        return pl.Decimal(38, self.scale) if self.type is FieldType.DECIMAL else _DTYPES[self.type]

    @property
    def dtype(self) -> pl.DataType:
        """A repeated path gives one flat list per record, of the elements whose parents are present."""
        return pl.List(self.value_dtype) if self.repeated else self.value_dtype

    @property
    def applies(self) -> str:
        """The name of the column that is true where the record has this field, null or not, in a usable type."""
        return f"__gk_applies:{self.name}"

    @property
    def replaceable(self) -> str:
        """The name of the column that is true where `replacement` can be put in. Only such fields have it."""
        return f"__gk_replaceable:{self.name}"

    @property
    def exact(self) -> str:
        """The name of the column with the true text of each decimal that the field's own column has had to round."""
        return exact_column(self.name)

    @property
    def exact_dtype(self) -> pl.DataType:
        """A row of a repeated field has null, or a list that is as long as its list of values."""
        return pl.List(pl.String()) if self.repeated else pl.String()


def exact_column(name: str) -> str:
    return f"__gk_exact:{name}"


class Reader(Protocol):
    """A consumer's schema. Only the format that parsed it can look into it."""

    @property
    def label(self) -> str: ...

    @property
    def schema(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Expectation:
    """All that a contract asks of a record's shape."""

    columns: tuple[ColumnSpec, ...]
    readers: tuple[Reader, ...] = ()
    records: tuple[str, ...] = ()
    forward_other_records: bool = False
    report_unknown_fields: bool = False
    exact_order: bool = False
    producer_header: str | None = None
    takes_null: frozenset[str] = frozenset()
    """The fields whose null the contract would forward."""

    def record_for(self, name: str | None) -> str | None:
        """The value of the RECORD column for a writer's record with this full name."""
        return entry_named(name, self.records) if self.records else ANY_RECORD

    def columns_of(self, record: str | None) -> tuple[ColumnSpec, ...]:
        """The fields that apply to a value of the RECORD column."""
        return () if record is None else tuple(spec for spec in self.columns if spec.record in (None, record))

    def below(self, level: FieldPath) -> Sequence[ColumnSpec]:
        """The fields whose paths go on from this one."""
        return self._by_level.get(level, ())

    @cached_property
    def _by_level(self) -> dict[FieldPath, list[ColumnSpec]]:
        levels: dict[FieldPath, list[ColumnSpec]] = {}
        for spec in self.columns:
            for depth in range(len(spec.path)):
                levels.setdefault(spec.path[:depth], []).append(spec)
        return levels

    @cached_property
    def frame_schema(self) -> Mapping[str, pl.DataType]:
        schema: dict[str, pl.DataType] = {WRITER: pl.String(), RECORD: pl.String(), ENCRYPTED: pl.String()}
        for spec in self.columns:
            schema |= {spec.name: spec.dtype, spec.applies: pl.Boolean()}
            if spec.type is FieldType.DECIMAL:
                schema[spec.exact] = spec.exact_dtype
            if spec.replacement:
                schema[spec.replaceable] = pl.Boolean()
        return schema


TOO_MANY_VALUES = ReadingKind.TOO_MANY_VALUES.finding(limit=MAX_RECORD_VALUES)
TOO_LONG = ReadingKind.RECORD_TOO_LONG.finding(limit=MAX_RECORD_CHARS)


@dataclass(frozen=True)
class Columns:
    """Consecutive records: a frame with a row for each, and the faults of some rows."""

    frame: pl.DataFrame
    faults: Mapping[int, Sequence[Finding]] = field(default_factory=dict)

    @classmethod
    def complete(cls, found: pl.DataFrame, expectation: Expectation, faults: Mapping[int, Sequence[Finding]]) -> Self:
        """Fill in whatever `found` lacks as "does not apply", so that the judge always sees the same columns."""
        schema = expectation.frame_schema
        given = found.to_dict()
        columns = [
            given[name] if name in given else pl.Series(name, dtype=dtype).clear(found.height)
            for name, dtype in schema.items()
        ]
        # A query has a fixed cost that shows on a small batch, and most batches have no flag to fill.
        gaps = [
            c.name for c in columns if c.has_nulls() and c.name.startswith(RESERVED_PREFIX) and c.dtype == pl.Boolean
        ]
        frame = pl.DataFrame(columns)
        return cls(frame.with_columns(pl.col(gaps).fill_null(False)) if gaps else frame, faults)

    def placed(
        self,
        offsets: Sequence[int] | pl.Series,
        timestamps_ms: Sequence[int | None] | pl.Series | None = None,
        keys: Sequence[bytes | None] | pl.Series | None = None,
        producers: Sequence[bytes | None] | pl.Series | None = None,
    ) -> "Columns":
        """The same records with their place in a partition or a file, which the judge needs."""
        placing = [
            pl.Series(name, given, dtype)
            if given is not None and len(given)
            else pl.Series(name, dtype=dtype).clear(len(self))
            for (name, dtype), given in zip(
                _PLACE_DTYPES.items(), (offsets, timestamps_ms, keys, producers), strict=True
            )
        ]
        # A query has a fixed cost that shows on a small batch.
        others = [column for column in self.frame if column.name not in _PLACE_DTYPES]
        return Columns(pl.DataFrame(others + placing), self.faults)

    def __len__(self) -> int:
        return self.frame.height

    def slice(self, start: int, end: int) -> "Columns":
        faults = {row - start: found for row, found in self.faults.items() if start <= row < end}
        return Columns(self.frame[start:end], faults)

    def followed_by(self, later: "Columns") -> "Columns":
        return Columns.joined([self, later])

    @staticmethod
    def joined(parts: Sequence["Columns"]) -> "Columns":
        starts = accumulate(map(len, parts), initial=0)
        faults = {
            start + row: found for part, start in zip(parts, starts, strict=False) for row, found in part.faults.items()
        }
        return Columns(pl.concat([part.frame for part in parts]), faults)


class ColumnsBuilder:
    """Collects the columns and faults of several writers, and puts their rows back in the batch's order."""

    def __init__(self, count: int, expectation: Expectation) -> None:
        self.faults: defaultdict[int, list[Finding]] = defaultdict(list)
        self._count = count
        self._expectation = expectation
        self._rows: list[Sequence[int]] = []
        self._frames: list[pl.DataFrame] = []

    def add(self, rows: Sequence[int], frame: pl.DataFrame) -> None:
        """`rows` are the frame's places in the batch, in ascending order."""
        self._rows.append(rows)
        self._frames.append(frame)

    def columns(self) -> Columns:
        if len(self._frames) == 1 and self._frames[0].height == self._count:
            frame = self._frames[0]
        elif self._frames:
            places = places_of(pl.concat([pl.Series(rows, dtype=pl.Int64) for rows in self._rows]), self._count)
            frame = pl.concat(self._frames, how="diagonal")[places]
        else:
            frame = pl.DataFrame({WRITER: pl.Series(dtype=pl.String).clear(self._count)})
        return Columns.complete(frame, self._expectation, {row: self.faults[row] for row in sorted(self.faults)})


def places_of(rows: pl.Series, count: int) -> pl.Series:
    """For each of `count` rows its position in `rows`, or null."""
    return pl.Series(dtype=pl.UInt32).clear(count).scatter(rows, pl.int_range(len(rows), dtype=pl.UInt32, eager=True))


def entry_named(name: str | None, entries: Sequence[str]) -> str | None:
    """The entry of a contract's `records` that names a record, in full or else without its namespace."""
    return next((each for each in (name, name and name.rpartition(".")[2]) if each in entries), None)


def path_or_value(path: Sequence[str]) -> str:
    """A path as the subject of a sentence."""
    return path_text(path) if path else "the value"


def in_record(record: str | None) -> pl.Expr:
    """The sound rows that a rule of the whole contract, or of one entry of `records`, applies to."""
    return pl.col(SOUND) if record is None else pl.col(SOUND) & pl.col(RECORD).eq_missing(record)


def path_text(path: Sequence[str]) -> str:
    """A path as a contract writes it."""
    text = "".join(step if step == EACH else f".{step}" for step in path)
    return text[1:] if text.startswith(".") else f"${text}"


def outline(lengths: pl.Series) -> pl.Series:
    """The column of an array or a map with these lengths."""
    return lengths.to_frame("n").select(pl.lit(True).repeat_by("n")).to_series().cast(pl.List(pl.Boolean))


def widen_floats(floats: pl.Series) -> pl.Series:
    """32-bit floats as doubles, by way of text: widened bit for bit, a float 0.1 would break `max: 0.1`."""
    return floats.cast(pl.String).cast(pl.Float64)


def fit_decimal(value: Decimal, scale: int) -> Decimal | None:
    """The value rounded to a column's scale, or None where it has too many digits before the point."""
    if not value.is_finite() or (value and value.adjusted() >= 38 - scale):
        return None
    rounded = value.quantize(Decimal(1).scaleb(-scale), context=EXACT)
    return rounded if len(rounded.as_tuple().digits) <= 38 else None


def instants(ticks: pl.Series, unit: str) -> pl.Series:
    """Whole units since 1970 as times without a zone. Absurd ones are kept absurd, for a rule to report.

    One that 64 bits of microseconds cannot hold stays as it was written if it is next to their end, as a sentinel is.
    Any other is squeezed into the span below that, from where `time_unit_guess` can still tell its size.
    """
    if unit == "nanos":
        return (ticks // 1000).cast(pl.Datetime("us"))
    micros = int(MICROS_PER[unit])
    limit = (2**63 - 1) // micros
    extremes: list[Any] = [ticks.min(), ticks.max()]
    if micros == 1 or all(abs(extreme or 0) <= limit for extreme in extremes):
        return (ticks * micros).cast(pl.Datetime("us"))
    tick = pl.col("tick")
    squeezed = tick.sign() * _SQUEEZED_US.start + tick // (_SQUEEZED_BY // micros)
    far = pl.when(tick.is_between(-_SQUEEZED_US.stop, _SQUEEZED_US.stop)).then(squeezed).otherwise(tick)
    found = pl.when(tick.is_between(-limit, limit)).then(tick * micros).otherwise(far)
    return ticks.to_frame("tick").select(found.cast(pl.Datetime("us")).alias(ticks.name)).to_series()


def in_utc(local: pl.Series, timezone: str) -> pl.Series:
    """Wall-clock times as instants. A repeated hour is taken as its first, and a skipped one as if it had not been."""
    if timezone == "UTC":
        return local.cast(pl.Datetime("us", "UTC"))
    plausible = pl.col("t").to_physical().is_between(FIRST_INSTANT_US, LAST_INSTANT_US)
    clock, day = pl.when(plausible).then("t"), pl.duration(days=1)

    def placed(times: pl.Expr) -> pl.Expr:
        zoned = times.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        return zoned.dt.convert_time_zone("UTC")

    instant = pl.coalesce(placed(clock), placed(clock - day) + day, pl.col("t").dt.replace_time_zone("UTC"))
    return local.to_frame("t").select(instant).to_series()


def as_text(value: bytes) -> str | None:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None


def time_unit_guess(instant_us: float) -> Guess | None:
    """The factor by which a timestamp seems to be off, if any."""
    if _SQUEEZED_US.start < instant_us < _SQUEEZED_US.stop:
        instant_us = (instant_us - _SQUEEZED_US.start) * _SQUEEZED_BY
    for factor, too_large, too_small in _TIME_UNIT_GUESSES:
        if int(instant_us / factor) in RECENT_US:
            return too_large
        if int(instant_us * factor) in RECENT_US:
            return too_small
    return None
