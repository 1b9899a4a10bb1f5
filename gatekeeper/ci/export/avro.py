"""An Avro schema whose records can meet a contract."""

import re
from typing import Any

from gatekeeper.columns.columns import EACH, FieldType, path_text
from gatekeeper.contract.model import Contract, Field, FieldNode, field_tree, fields_of
from gatekeeper.errors import UnusableInput
from gatekeeper.formats.avro.schema import PRIMITIVES, Scalar
from gatekeeper.formats.avro.values import as_default
from gatekeeper.wording import printable

_T = FieldType
_LOGICAL = {
    _T.UUID: ("string", "uuid"),
    _T.DATE: ("int", "date"),
    _T.TIME: ("long", "time-micros"),
    _T.TIMESTAMP: ("long", "timestamp-micros"),
    _T.DECIMAL: ("bytes", "decimal"),
}
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_DIGITS = 38


def to_avro(contract: Contract, *, all_nullable: bool = False) -> Any:
    """One record, or a union of the contract's `records`. `all_nullable` lets it hold nulls that break the contract."""
    builder = _SchemaBuilder(all_nullable, set(contract.records))
    if contract.records:
        kinds = [builder.record(field_tree(fields_of(contract, name)), name, None) for name in contract.records]
        return kinds if len(kinds) > 1 else kinds[0]
    root, name = field_tree(contract.fields), _type_name(contract.name)
    if root.listed or root.type is not _T.RECORD:
        return builder.nullable(root, name)
    return builder.record(root, builder.fresh(name), contract.description)


class _SchemaBuilder:
    def __init__(self, all_nullable: bool, names: set[str]) -> None:
        self._all_nullable = all_nullable
        self._names = names

    def fresh(self, name: str) -> str:
        while name in self._names or name in PRIMITIVES:
            name += "_"
        self._names.add(name)
        return name

    def record(self, node: FieldNode, name: str, doc: str | None) -> dict[str, Any]:
        fields = [self._field(child, name.rpartition(".")[2]) for child in node.children.values()]
        return {"type": "record", "name": name, **({"doc": doc} if doc else {}), "fields": fields}

    def nullable(self, node: FieldNode, name: str) -> Any:
        plain = self._type(node, name)
        return ["null", plain] if node.nullable or (self._all_nullable and node.listed) else plain

    def _field(self, node: FieldNode, holder: str) -> dict[str, Any]:
        name, listed = node.path[-1], node.listed
        if not _NAME.fullmatch(name):
            hint = "an Avro name has ASCII letters, digits and '_', and starts with no digit"
            raise UnusableInput(printable(f"{path_text(node.path)} cannot be the name of an Avro field"), hint)
        kind = self.nullable(node, holder + _type_name(name))
        entry = {"name": name, "type": kind}
        # Only an optional field gets a default: any other would hide from a reader that its writer has dropped it.
        if node.optional and listed and not isinstance(kind, list) and (default := _default(listed)) is not None:
            entry["default"] = default
        elif node.optional:
            entry |= {"type": kind if isinstance(kind, list) else ["null", kind], "default": None}
        return entry | ({"doc": doc} if listed and (doc := _doc(listed)) else {})

    def _type(self, node: FieldNode, name: str) -> Any:
        if node.type is _T.RECORD:
            return self.record(node, self.fresh(name), None)
        if node.type in (_T.ARRAY, _T.MAP):
            inside = self.nullable(node.children[EACH], f"{name}Item") if EACH in node.children else "string"
            return {"type": str(node.type), "items" if node.type is _T.ARRAY else "values": inside}
        assert node.listed
        scalar = _scalar(node.listed)
        digits = {"precision": scalar.precision, "scale": scalar.scale} if scalar.precision else {}
        return {"type": scalar.kind, "logicalType": scalar.logical, **digits} if scalar.logical else scalar.kind


def _scalar(field: Field) -> Scalar:
    """Text with `values` stays a string, since a new enum symbol would break every reader."""
    spec = field.column
    kind, logical = ("long", None) if spec.epoch else _LOGICAL.get(spec.type, (str(spec.type), None))
    return Scalar(kind, logical, _DIGITS, spec.scale) if spec.type is _T.DECIMAL else Scalar(kind, logical)


def _default(field: Field) -> Any:
    value = field.default and field.default.value
    return value if value is None or isinstance(value, bool) else as_default(_scalar(field), field.column, value)


def _doc(field: Field) -> str:
    epoch = field.column.epoch and f"{field.column.epoch} since 1970"
    unit = field.unit or epoch
    return " ".join(filter(None, (field.description, unit and f"(in {unit})")))


def _type_name(name: str) -> str:
    words = "".join(word[:1].upper() + word[1:] for word in re.split(r"[^A-Za-z0-9]+", name))
    return words if _NAME.fullmatch(words) else f"Record{words}"
