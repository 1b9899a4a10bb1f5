"""Turns a parsed JSON record into values for people to read."""

import math
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from gatekeeper.columns.columns import MICROS_PER, FieldType
from gatekeeper.formats.connect_types import NamedType
from gatekeeper.formats.interface import PlainMap, Verbatim, hexadecimal
from gatekeeper.formats.json.declared import Declared, Form, JsonKind
from gatekeeper.formats.json.named_values import as_decimal, from_base64
from gatekeeper.formats.json.reading import as_written

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - Debezium's local times have no zone


def shown(value: Any, found: list[Declared]) -> Any:
    """A value that is not what is declared is shown as it was written, since that is what someone has to fix."""
    forms = [form for one in found for form in one.forms]
    if len(forms) == 1 and value is not None and (told := _by_name(value, forms[0])) is not None:
        return told
    items = list(dict.fromkeys(form.items for form in forms if form.items))
    if type(value) is list:
        return [shown(item, items) for item in value]
    if type(value) is dict:
        objects = [form for form in forms if form.kind is JsonKind.OBJECT]
        if objects and all(form.type is FieldType.MAP for form in objects):
            return PlainMap({key: shown(inner, items) for key, inner in value.items()})
        return {
            key: shown(inner, list(dict.fromkeys(form.keys[key] for form in objects if key in form.keys)))
            for key, inner in value.items()
        }
    if type(value) is Decimal:
        return float(value) if Decimal(repr(float(value))) == value else Verbatim(value)
    return Verbatim(Decimal(value)) if type(value) is float and not math.isfinite(value) else value


def _by_name(value: Any, form: Form) -> Verbatim | None:
    if form.type is FieldType.BYTES:
        return None if (data := from_base64(value)) is None else hexadecimal(data)
    if form.type is FieldType.DECIMAL:
        return None if (number := as_decimal(value, form)) is None else Verbatim(as_written(number))
    try:
        return (
            _time(value, form.named) if form.named and form.named.carrier == "integer" and type(value) is int else None
        )
    except OverflowError:
        return None


def _time(ticks: int, named: NamedType) -> Verbatim | None:
    if named.unit is None:
        return Verbatim((_EPOCH + timedelta(days=ticks)).date())
    micros, nanos = divmod(ticks * round(MICROS_PER[named.unit] * 1000), 1000)
    when = _EPOCH + timedelta(microseconds=micros)
    text = f"{when.isoformat(timespec='microseconds')}{nanos:03}".rstrip("0").removesuffix(".")
    if named.type is FieldType.TIME:
        return Verbatim(text.partition("T")[2]) if when.date() == _EPOCH.date() else None
    return Verbatim(f"{text}Z" if named.zoned else text)
