"""Reads Avro bodies into raw values and writes them back, with fastavro.

fastavro is given a stand-in for the writer's schema that reads the same bytes and hides nothing: no logical types, an
enum as its index, a boolean as its byte, and each branch of a union under its number where there are several. Values
are then checked and converted a column at a time, which is faster, and stricter than fastavro is on its own.

fastavro overflows the C stack on deep recursion and fills memory on a huge array of nulls. Offsets are not committed
past a crash, so one such record would stop a partition for ever. Bodies of schemas that allow either are scanned first.
"""

import math
import re
from collections.abc import Container, Iterator, Sequence
from functools import cached_property, lru_cache
from io import BytesIO
from typing import Any, NamedTuple

import fastavro

from gatekeeper.columns.columns import EACH, TOO_MANY_VALUES, path_text
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.avro.schema import Collection, Enum, Record, Scalar, Schema, Union
from gatekeeper.limits import MAX_FREE_VALUES, MAX_RECORD_DEPTH, MAX_RECORD_VALUES, VALUES_PER_BYTE

TRUE, FALSE = b"\x01", b"\x00"
Step = str | int
"""A field's name, EACH, or the number of a union's branch."""

# fastavro looks a branch up in a list, so an index of -1 would pick the last. Each union therefore ends in branches
# that cannot be read, as many as a negative index of one byte can reach.
_DEAD_BRANCHES = 64
_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
_RUN = 1024
_RUN_OF_NUMBERS = re.compile(rb"(?:[\x80-\xff]{0,9}+[\x00-\x7f]){%d}+" % _RUN)
MOST_HARMLESS_BYTES = (MAX_RECORD_VALUES - MAX_FREE_VALUES) // VALUES_PER_BYTE
"""A body of this size cannot hold too many values."""


class RawValues(NamedTuple):
    """Raw values of one type, each with the record that it came from."""

    rows: Sequence[int]
    values: list[Any]


class Codec:
    """Reads and writes the bodies of one writer schema."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.guarded = _needs_guard(schema)
        """Whether every body is scanned before fastavro may read it."""
        # Registry serializers write a top-level `bytes` as it is, with no length before it.
        self.verbatim = schema.kind == "bytes"
        self._stand_in = _StandIn(_DEAD_BRANCHES).parsed(schema)

    @cached_property
    def _stand_in_to_write(self) -> Any:
        """fastavro tries every branch of a union for each value that it writes, so this one has no dead branches."""
        return _StandIn(0).parsed(self._schema)

    def read_body(self, data: bytes, start: int) -> Any:
        """The raw value of a Kafka record, or a Finding."""
        if self.verbatim:
            return data[start:]
        value, end = self.read_at(data, start)
        if end != len(data) and not isinstance(value, Finding):
            return _bytes_left_over(len(data) - end)
        return value

    def read_at(self, data: bytes, start: int) -> tuple[Any, int]:
        """The raw value that begins at `start` and where it ends, or a Finding and the end of the data."""
        stream = BytesIO(data)
        stream.seek(start)
        try:
            if self.guarded or len(data) - start > MOST_HARMLESS_BYTES:
                _scan(self._schema, data, start, MAX_RECORD_VALUES)
            boxed: Any = fastavro.schemaless_reader(stream, self._stand_in, None)
        except _TooManyValues:
            return TOO_MANY_VALUES, len(data)
        except Exception:  # noqa: BLE001 - corrupt bytes raise half a dozen unrelated types
            return self._explain(data, start), len(data)
        return boxed["root"], stream.tell()

    def end_of(self, data: bytes, start: int) -> int | None:
        """Where the body that begins at `start` ends, however large it is. None if it is corrupt or cut short."""
        try:
            return _scan(self._schema, data, start)
        except _Malformed:
            return None

    def write_body(self, value: Any) -> bytes:
        if self.verbatim:
            return bytes(value)
        stream = BytesIO()
        fastavro.schemaless_writer(stream, self._stand_in_to_write, {"root": value})
        return stream.getvalue()

    def _explain(self, data: bytes, start: int) -> Finding:
        try:
            _scan(self._schema, data, start)
        except _Malformed as error:
            return ReadingKind.MALFORMED_BODY.finding(error.field or None, problem=error.problem)
        return ReadingKind.MALFORMED_BODY.finding()


@lru_cache(256)
def _bytes_left_over(size: int) -> Finding:
    """Records that share one finding are judged and worded together."""
    return ReadingKind.BYTES_LEFT_OVER.finding(size=size)


def parts(
    schema: Schema, raws: RawValues, only: Container[Step] | None = None
) -> Iterator[tuple[Step, Schema, RawValues]]:
    """The values one level down, a column at a time: per field, per union branch, or all elements together."""
    rows, values = raws
    if isinstance(schema, Record):
        for name, field in schema.fields.items():
            if only is None or name in only:
                yield name, field.schema, RawValues(rows, [value[name] for value in values])
    elif isinstance(schema, Collection):
        groups = values if schema.kind == "array" else [value.values() for value in values]
        owners = [row for row, group in zip(rows, groups, strict=True) for _ in group]
        yield EACH, schema.items, RawValues(owners, [item for group in groups for item in group])
    elif isinstance(schema, Union):
        for index, branch in sorted(_by_branch(schema, raws).items()):
            if only is None or index in only:
                yield index, schema.branches[index], branch


def branch_of(union: Union, value: Any) -> tuple[int, Any]:
    """Which branch a raw union value took, and the value inside it."""
    if value is None:
        return next(index for index, branch in enumerate(union.branches) if branch.kind == "null"), None
    non_null = union.non_null
    if len(non_null) == 1:
        return non_null[0], value
    ((index, inner),) = value.items()
    return int(index), inner


def in_branch(union: Union, index: int, value: Any) -> Any:
    """The inverse of `branch_of`."""
    return value if value is None or len(union.non_null) == 1 else {str(index): value}


def _by_branch(union: Union, raws: RawValues) -> dict[int, RawValues]:
    non_null = union.non_null
    found: dict[int, tuple[list[int], list[Any]]] = {}
    nulls = []
    for row, value in zip(*raws, strict=True):
        if value is None:
            nulls.append(row)
            continue
        index, inner = (non_null[0], value) if len(non_null) == 1 else next(iter(value.items()))
        rows, values = found.setdefault(int(index), ([], []))
        rows.append(row)
        values.append(inner)
    if nulls:
        found[branch_of(union, None)[0]] = nulls, [None] * len(nulls)
    return {index: RawValues(*pair) for index, pair in found.items()}


def _box(name: str, field: str, inner: Any) -> dict[str, Any]:
    """A record of one field, which takes the same bytes as the field."""
    return {"type": "record", "name": name, "fields": [{"name": field, "type": inner}]}


class _StandIn:
    """Builds the schema that fastavro is given."""

    def __init__(self, dead_branches: int) -> None:
        self._dead_branches = dead_branches
        self._names: dict[object, str] = {}

    def parsed(self, schema: Schema) -> Any:
        return fastavro.parse_schema(_box("root", "root", self.of(schema)))

    def of(self, schema: Schema) -> Any:
        match schema:
            case Scalar(kind="boolean" | "fixed"):
                size = 1 if schema.kind == "boolean" else schema.size
                return self._names.get(size) or {"type": "fixed", "name": self._name(size), "size": size}
            case Scalar():
                return "long" if schema.kind == "int" else schema.kind
            case Enum():
                return "long"
            case Collection():
                return {"type": schema.kind, "items" if schema.kind == "array" else "values": self.of(schema.items)}
            case Union():
                boxed = schema.non_null if len(schema.non_null) > 1 else []
                branches = [
                    _box(self._name(object()), str(index), self.of(branch)) if index in boxed else self.of(branch)
                    for index, branch in enumerate(schema.branches)
                ]
                return branches + [self._dead_branch() for _ in range(self._dead_branches)]
            case Record() if schema in self._names:
                return self._names[schema]
            case Record():
                name = self._name(schema)
                fields = [{"name": field.name, "type": self.of(field.schema)} for field in schema.fields.values()]
                return {"type": "record", "name": name, "fields": fields}

    def _dead_branch(self) -> Any:
        return self._names.get("dead") or {"type": "enum", "name": self._name("dead"), "symbols": []}

    def _name(self, key: object) -> str:
        return self._names.setdefault(key, f"t{len(self._names)}")


class _Malformed(Exception):
    """The bytes are not a value of the schema."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[str] = []

    @property
    def field(self) -> str | None:
        # The path of a recursive record can be as long as the record.
        return path_text(self.path[:8]) if self.path else None


class _TooManyValues(Exception):
    """The body holds more values than the limit."""


def _needs_guard(schema: Schema) -> bool:
    """Whether a small body could make a decoder recurse or allocate without bound."""
    sizes: dict[int, tuple[int, int] | None] = {}
    hazard = False

    def size(node: Schema) -> tuple[int, int]:
        """The fewest bytes that a value of the type takes, and the most values that so few bytes can hold."""
        nonlocal hazard
        if id(node) in sizes:
            hazard |= sizes[id(node)] is None
            return sizes[id(node)] or (1, 1)
        sizes[id(node)] = None
        match node:
            case Record():
                parts = [size(field.schema) for field in node.fields.values()]
                result = sum(width for width, _ in parts), 1 + sum(values for _, values in parts)
            case Union():
                unpaid = [values - VALUES_PER_BYTE * width for width, values in map(size, node.branches)]
                result = 1, max([1, *unpaid])
            case Collection():
                width, values = size(node.items)
                hazard |= values > VALUES_PER_BYTE * (width + (node.kind == "map"))
                result = 1, 1
            case Scalar(kind="fixed"):
                result = node.size, 1
            case _:
                result = _WIDTHS.get(node.kind, 1), 1
        hazard |= result[1] > MAX_FREE_VALUES + VALUES_PER_BYTE * result[0]
        sizes[id(node)] = result
        return result

    size(schema)
    return hazard


def _scan(schema: Schema, data: bytes, start: int, most_values: float = math.inf) -> int:
    """Where the value that begins at `start` ends."""
    scanner = _Scanner(data, start, most_values)
    scanner.value(schema, 0)
    return scanner.position


def leading_number(data: bytes, start: int) -> int | None:
    """The long that begins at `start`, if one does."""
    if start < len(data) and (byte := data[start]) < 0x80:
        return (byte >> 1) ^ -(byte & 1)
    try:
        return _Scanner(data, start).long()
    except _Malformed:
        return None


class _Scanner:
    """A strict walk over one body that builds nothing. It guards fastavro, and explains its failures."""

    def __init__(self, data: bytes, start: int, most_values: float = math.inf) -> None:
        self.position = start
        self._most_values = most_values
        self._data = data
        self._start = start
        self._values = 0

    def value(self, schema: Schema, depth: int) -> None:
        self._count_value(depth)
        if isinstance(schema, Union):
            schema = schema.branches[self._index(len(schema.branches), "a union branch")]
        step = None
        try:
            if isinstance(schema, Record):
                for step, field in schema.fields.items():  # noqa: B007 - the handler below names the step
                    self.value(field.schema, depth + 1)
            elif isinstance(schema, Collection):
                while count := self._block():
                    step = EACH
                    for _ in range(count - self._skip_in_bulk(schema, count, depth)):
                        if schema.kind == "map":
                            self._text()
                        self.value(schema.items, depth + 1)
            elif isinstance(schema, Enum):
                self._index(len(schema.symbols), "an enum symbol")
            elif isinstance(schema, Scalar):
                self._scalar(schema)
        except _Malformed as error:
            if step is not None:
                error.path.insert(0, step)
            raise

    def _count_value(self, depth: int) -> None:
        self._values += 1
        if self._values > MAX_FREE_VALUES + VALUES_PER_BYTE * (self.position - self._start):
            raise _Malformed(f"it claims over {MAX_FREE_VALUES:,} values that take no bytes")
        if self._values > self._most_values:
            raise _TooManyValues
        if depth > MAX_RECORD_DEPTH:
            raise _Malformed(f"it is nested more than {MAX_RECORD_DEPTH} levels deep")

    def _skip_in_bulk(self, schema: Collection, count: int, depth: int) -> int:
        """Pass over as much of a long block as needs no look at each item, and say how many items that was."""
        if count < _RUN or depth >= MAX_RECORD_DEPTH:
            return 0
        items, passed = schema.items, 0
        fewest = count * (1 + len(items.fields) if isinstance(items, Record) else 1)
        # A count that the bytes left could not hold is damage, which the walk will find.
        if self._values + fewest > self._most_values and count <= len(self._data) - self.position:
            raise _TooManyValues
        if schema.kind == "array" and items.kind in ("boolean", "float", "double"):
            self._skip(count * _WIDTHS[items.kind])
            passed = count
        elif schema.kind == "array" and items.kind in ("int", "long"):
            while count - passed >= _RUN and (run := _RUN_OF_NUMBERS.match(self._data, self.position)):
                self.position, passed = run.end(), passed + _RUN
        self._values += passed
        return passed

    def _scalar(self, schema: Scalar) -> None:
        if schema.kind in ("int", "long"):
            self.long()
        elif schema.kind == "string":
            self._text()
        elif schema.kind == "bytes":
            self._skip(self.long())
        else:
            self._skip(_WIDTHS.get(schema.kind, schema.size))

    def _block(self) -> int:
        count = self.long()
        if count < 0:
            self.long()
        return abs(count)

    def _index(self, choices: int, what: str) -> int:
        index = self.long()
        if not 0 <= index < choices:
            raise _Malformed(f"it picks {what} that the schema does not have")
        return index

    def _text(self) -> None:
        length = self.long()
        self._skip(length)
        try:
            self._data[self.position - length : self.position].decode()
        except UnicodeDecodeError:
            raise _Malformed("a string is not UTF-8") from None

    def _skip(self, length: int) -> None:
        if length < 0:
            raise _Malformed("a length is negative")
        if self.position + length > len(self._data):
            raise _Malformed("the bytes end too early")
        self.position += length

    def long(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            self._skip(1)
            byte = self._data[self.position - 1]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (number >> 1) ^ -(number & 1)
        raise _Malformed("a number is longer than 64 bits")
