"""A strict walk over one Avro body that builds nothing: it guards the decoder and explains its failures.

fastavro overflows the C stack on deep recursion and fills memory on a huge array of nulls. Offsets are not committed
past a crash, so one such record would stop a partition for ever. Bodies of schemas that allow either are walked first.
"""

import math
import re

from gatekeeper.columns.columns import EACH, path_text
from gatekeeper.formats.avro.schema import Collection, Enum, Record, Scalar, Schema, Union
from gatekeeper.limits import MAX_FREE_VALUES, MAX_RECORD_DEPTH, MAX_RECORD_VALUES, VALUES_PER_BYTE

_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
_RUN = 1024
_RUN_OF_NUMBERS = re.compile(rb"(?:[\x80-\xff]{0,9}+[\x00-\x7f]){%d}+" % _RUN)


class Malformed(Exception):
    """The bytes are not a value of the schema."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[str] = []

    @property
    def field(self) -> str | None:
        # The path of a recursive record can be as long as the record.
        return path_text(self.path[:8]) if self.path else None


class TooManyValues(Exception):
    """The body holds more values than the limit."""


def could_pass_limit(size: int) -> bool:
    """Whether a body of this many bytes can hold too many values."""
    return MAX_FREE_VALUES + VALUES_PER_BYTE * size > MAX_RECORD_VALUES


def needs_guard(schema: Schema) -> bool:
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


def scan(schema: Schema, data: bytes, start: int, most_values: float = math.inf) -> int:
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
    except Malformed:
        return None


class _Scanner:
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
        except Malformed as error:
            if step is not None:
                error.path.insert(0, step)
            raise

    def _count_value(self, depth: int) -> None:
        self._values += 1
        if self._values > MAX_FREE_VALUES + VALUES_PER_BYTE * (self.position - self._start):
            raise Malformed(f"it claims over {MAX_FREE_VALUES:,} values that take no bytes")
        if self._values > self._most_values:
            raise TooManyValues
        if depth > MAX_RECORD_DEPTH:
            raise Malformed(f"it is nested more than {MAX_RECORD_DEPTH} levels deep")

    def _skip_in_bulk(self, schema: Collection, count: int, depth: int) -> int:
        """Pass over as much of a long block as needs no look at each item, and say how many items that was."""
        if count < _RUN or depth >= MAX_RECORD_DEPTH:
            return 0
        items, passed = schema.items, 0
        fewest = count * (1 + len(items.fields) if isinstance(items, Record) else 1)
        # A count that the bytes left could not hold is damage, which the walk will find.
        if self._values + fewest > self._most_values and count <= len(self._data) - self.position:
            raise TooManyValues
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
            raise Malformed(f"it picks {what} that the schema does not have")
        return index

    def _text(self) -> None:
        length = self.long()
        self._skip(length)
        try:
            self._data[self.position - length : self.position].decode()
        except UnicodeDecodeError:
            raise Malformed("a string is not UTF-8") from None

    def _skip(self, length: int) -> None:
        if length < 0:
            raise Malformed("a length is negative")
        if self.position + length > len(self._data):
            raise Malformed("the bytes end too early")
        self.position += length

    def long(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            self._skip(1)
            byte = self._data[self.position - 1]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (number >> 1) ^ -(number & 1)
        raise Malformed("a number is longer than 64 bits")
