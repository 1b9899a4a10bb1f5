"""Which of a contract's types stands for an ODCS property, and the other way round."""

import re

from gatekeeper.columns.columns import FieldType

_T = FieldType
LOGICAL_TYPES = {
    "string": (_T.STRING, _T.UUID, _T.BYTES),
    "integer": (_T.LONG, _T.INT),
    "number": (_T.DOUBLE, _T.FLOAT, _T.DECIMAL, _T.INT, _T.LONG),
    "boolean": (_T.BOOLEAN,),
    # Version 3.0 has no other type for times.
    "date": (_T.DATE, _T.TIMESTAMP, _T.TIME),
    "timestamp": (_T.TIMESTAMP,),
    "time": (_T.TIME,),
    "array": (_T.ARRAY,),
    "vector": (_T.ARRAY,),
    "map": (_T.MAP,),
    # Tools that import a database write `object` for every type that they do not know.
    "object": (_T.RECORD, _T.MAP, _T.UUID, _T.BYTES),
}
"""The types that each may be narrowed to. Without a sign of another, it is the first."""
INTEGER_RANGES = {
    **{f"i{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16)},
    **{f"u{bits}": (0, 2**bits - 1) for bits in (8, 16, 32)},
    **dict.fromkeys(("u64", "u128"), (0, 2**63 - 1)),
}
"""The formats whose range is narrower than that of the type that stands for them."""
BY_FORMAT = {
    **dict.fromkeys(("i8", "i16", "i32", "u8", "u16"), _T.INT),
    **dict.fromkeys(("i64", "i128", "u32", "u64", "u128"), _T.LONG),
    **dict.fromkeys(("byte", "binary"), _T.BYTES),
    "f32": _T.FLOAT,
    "f64": _T.DOUBLE,
    "uuid": _T.UUID,
}
_PHYSICAL = {
    _T.BOOLEAN: "bool|boolean",
    _T.INT: "int|integer|int2|int4|int16|int32|smallint|tinyint|serial|smallserial",
    _T.LONG: "long|bigint|int8|int64|bigserial",
    # In most databases `float` has 64 bits, and a double takes a writer's float as well.
    _T.DOUBLE: "double|double precision|float|float4|float8|float32|float64|real",
    _T.DECIMAL: "decimal|numeric|bignumeric",
    _T.STRING: "string|text|n?(var|bp)?char2?|character( varying)?|enum",
    _T.BYTES: "bytes|bytea|(var)?binary|blob|fixed",
    _T.UUID: "uuid|uniqueidentifier",
    _T.DATE: "date",
    _T.TIME: "time|time[-_ ].*",
    _T.TIMESTAMP: "(local-)?timestamp.*|datetime.*",
    _T.ARRAY: "array|list",
    _T.MAP: "map",
    _T.RECORD: "record|struct|object",
}


def field_type(logical: str, physical: str, form: str) -> FieldType | None:
    """All in lower case, and empty where the file gives none."""
    bare = re.split(r"[(<\[]", physical)[0].strip()
    stored = next((kind for kind, names in _PHYSICAL.items() if re.fullmatch(names, bare)), None)
    if not logical:
        return stored
    choices = LOGICAL_TYPES.get(logical, ())
    formatted = None if bare.startswith("double") or stored is _T.DECIMAL else BY_FORMAT.get(form)
    return next((kind for kind in (formatted, stored, *choices) if kind in choices), None)


def stated_scale(physical: str) -> str | None:
    match = re.search(r"\(\s*\d+\s*,\s*(\d+)\s*\)", physical)
    return match[1] if match else None


def logical_type(kind: FieldType) -> str:
    """In version 3.1, which has no maps."""
    if kind is _T.MAP:
        return "object"
    first = (name for name, kinds in LOGICAL_TYPES.items() if kinds[0] is kind)
    return next(first, None) or next(name for name, kinds in LOGICAL_TYPES.items() if kind in kinds)
