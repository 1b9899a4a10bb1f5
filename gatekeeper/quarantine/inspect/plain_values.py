"""The codec's raw values as plain JSON values, without what a viewer may not see."""

import math
from array import array
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from typing import Any
from uuid import UUID

from gatekeeper.columns.columns import EACH, MICROS_PER, ColumnSpec
from gatekeeper.formats.avro.schema import Collection, Enum, Record, Scalar, Schema, Union
from gatekeeper.formats.avro.wire import FALSE, TRUE, branch_of

Path = tuple[str, ...]
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - Avro's local times have no zone
_EXACT = Context(prec=MAX_PREC)
_MAX_DECIMAL_BYTES = 1000


class Verbatim(str):
    """Text that stands for a value of another type, such as a time, and so is shown without quotes."""


MASK = Verbatim("<masked>")


class Converter:
    def __init__(self, specs: Sequence[ColumnSpec], *, masking: bool, listed_only: bool) -> None:
        self._sensitive = {spec.path for spec in specs if spec.sensitive and masking}
        self._above_sensitive = {path[:length] for path in self._sensitive for length in range(len(path))}
        self._listed = {spec.path[:length] for spec in specs for length in range(len(spec.path) + 1)}
        self._opened = {path[:-1] for path in self._listed if path}
        self._listed_only = listed_only

    def plain(self, schema: Schema, raw: Any, path: Path = ()) -> Any:
        if isinstance(schema, Union):
            index, raw = branch_of(schema, raw)
            schema = schema.branches[index]
        if path in self._sensitive:
            return MASK
        if isinstance(schema, Record):
            fields = {}
            for name, field in schema.fields.items():
                if path not in self._opened or (*path, name) in self._listed:
                    fields[name] = self.plain(field.schema, raw[name], (*path, name))
                elif not self._listed_only:
                    # A field that the contract does not list may be a sensitive one under a new name.
                    fields[name] = MASK if self._sensitive else self.plain(field.schema, raw[name], (*path, name))
            return fields
        below = (*path, EACH)
        if path in self._above_sensitive and raw is not None and not self._fits(schema, below):
            return MASK
        if isinstance(schema, Scalar | Enum):
            return _leaf(schema, raw)
        assert isinstance(schema, Collection)
        if schema.kind == "array":
            return [self.plain(schema.items, item, below) for item in raw]
        return {key: self.plain(schema.items, item, below) for key, item in raw.items()}

    def _fits(self, schema: Schema, below: Path) -> bool:
        """Whether sensitive values further down are where the contract says. A map's keys count as its content."""
        if not isinstance(schema, Collection) or below not in self._listed:
            return False
        return schema.kind == "array" or below not in self._sensitive


def hexadecimal(data: bytes) -> Verbatim:
    return Verbatim(f"hex:{data.hex()}")


def text_or_hex(data: bytes) -> str:
    """In the form that `--key` takes."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return hexadecimal(data)
    return text if text.isprintable() and not text.startswith("hex:") else hexadecimal(data)


def _leaf(schema: Scalar | Enum, raw: Any) -> Any:
    """A value that its type cannot hold is shown as it was written, since that is what someone has to fix."""
    if isinstance(schema, Enum):
        return schema.symbols[raw] if 0 <= raw < len(schema.symbols) else Verbatim(f"symbol number {raw}")
    if schema.kind == "boolean" and raw in (TRUE, FALSE):
        return raw == TRUE
    if isinstance(raw, float):
        return _number(raw, schema.kind) if math.isfinite(raw) else Verbatim(Decimal(raw))
    if isinstance(raw, bytes):
        if schema.logical == "decimal" and 0 < len(raw) <= _MAX_DECIMAL_BYTES:
            return Verbatim(f"{Decimal(int.from_bytes(raw, signed=True)).scaleb(-schema.scale, _EXACT):f}")
        return Verbatim(UUID(bytes=raw)) if schema.logical == "uuid" else hexadecimal(raw)
    try:
        return _time(schema.logical, raw) if isinstance(raw, int) and schema.logical else raw
    except OverflowError:
        return raw


def _number(raw: float, kind: str) -> float:
    """A float's shortest form, as the rules see it: widened bit for bit, 0.1 would read as 0.10000000149."""
    if kind == "double":
        return raw
    forms = (float(f"{raw:.{digits}g}") for digits in range(1, 10))
    return next((form for form in forms if array("f", [form])[0] == raw), raw)


def _time(logical: str, ticks: int) -> Verbatim | int:
    if logical == "date":
        return Verbatim((_EPOCH + timedelta(days=ticks)).date())
    unit = logical.rpartition("-")[2]
    micros, nanos = divmod(ticks * round(MICROS_PER[unit] * 1000), 1000)
    when = _EPOCH + timedelta(microseconds=micros)
    text = f"{when.isoformat(timespec='microseconds')}{nanos:03}".rstrip("0").removesuffix(".")
    if logical.startswith("time-"):
        return Verbatim(text.partition("T")[2]) if when.date() == _EPOCH.date() else ticks
    return Verbatim(text if logical.startswith("local") else f"{text}Z")
