"""Reads Avro bodies into raw values and writes them back, with fastavro.

fastavro is given a stand-in for the writer's schema that reads the same bytes and hides nothing: no logical types, an
enum as its index, a boolean as its byte, and each branch of a union under its number where there are several. Values
are then checked and converted a column at a time, which is faster, and stricter than fastavro is on its own.
"""

from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple

import fastavro

from gatekeeper.columns.columns import EACH, TOO_MANY_VALUES
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.avro.scan import Malformed, TooManyValues, could_pass_limit, needs_guard, scan
from gatekeeper.formats.avro.schema import Collection, Enum, Record, Scalar, Schema, Union
from gatekeeper.limits import MAX_RECORD_VALUES

TRUE, FALSE = b"\x01", b"\x00"
Step = str | int
"""A field's name, EACH, or the number of a union's branch."""

# fastavro looks a branch up in a list, so an index of -1 would pick the last. Each union therefore ends in branches
# that cannot be read, as many as a negative index of one byte can reach.
_DEAD_BRANCHES = 64


class RawValues(NamedTuple):
    """Raw values of one type, each with the record that it came from."""

    rows: Sequence[int]
    values: list[Any]


class Codec:
    """Reads and writes the bodies of one writer schema."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.guarded = needs_guard(schema)
        """Whether every body is scanned before fastavro may read it."""
        # Registry serializers write a top-level `bytes` as it is, with no length before it.
        self.verbatim = schema.kind == "bytes"
        self._stand_in = fastavro.parse_schema(_box("root", "root", _StandIn().of(schema)))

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
            if self.guarded or could_pass_limit(len(data) - start):
                scan(self._schema, data, start, MAX_RECORD_VALUES)
            boxed: Any = fastavro.schemaless_reader(stream, self._stand_in, None)
        except TooManyValues:
            return TOO_MANY_VALUES, len(data)
        except Exception:  # noqa: BLE001 - corrupt bytes raise half a dozen unrelated types
            return self._explain(data, start), len(data)
        return boxed["root"], stream.tell()

    def end_of(self, data: bytes, start: int) -> int | None:
        """Where the body that begins at `start` ends, however large it is. None if it is corrupt or cut short."""
        try:
            return scan(self._schema, data, start)
        except Malformed:
            return None

    def write_body(self, value: Any) -> bytes:
        if self.verbatim:
            return bytes(value)
        stream = BytesIO()
        fastavro.schemaless_writer(stream, self._stand_in, {"root": value})
        return stream.getvalue()

    def _explain(self, data: bytes, start: int) -> Finding:
        try:
            scan(self._schema, data, start)
        except Malformed as error:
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

    def __init__(self) -> None:
        self._names: dict[object, str] = {}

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
                return branches + [self._dead_branch() for _ in range(_DEAD_BRANCHES)]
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
