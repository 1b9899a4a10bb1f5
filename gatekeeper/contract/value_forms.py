"""The form of each kind of value that a contract file may hold, as a type that pydantic checks."""

import re
from datetime import date, timedelta
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

import polars as pl
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import PydanticKnownError

from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.literals import parse_duration
from gatekeeper.findings.reasons import Action
from gatekeeper.formats.compatibility_modes import Mode
from gatekeeper.formats.wire import SHORT_WIRES
from gatekeeper.limits import MAX_FORMAT_CHARS, MAX_HORIZON_RECORDS, MAX_NAME_CHARS
from gatekeeper.wording import did_you_mean, show

FORMAT = 1


def _matching(pattern: str, what: str, hint: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise Mistake(f"{text!r} is not {what}", hint)
        return text

    return AfterValidator(check)


def _version(text: str) -> str:
    match = re.fullmatch(r"v?(\d{1,9}(?:\.\d{1,9}){0,2})([-+][0-9A-Za-z.+-]{1,40})?", text)
    if not match:
        raise Mistake(f"{text!r} is not a version", "write major.minor.patch, such as 1.0.0")
    return match[1] + ".0" * (2 - match[1].count(".")) + (match[2] or "")


def _format(number: int) -> int:
    if number != FORMAT:
        raise Mistake(f"this release reads format {FORMAT}, not {number}", "upgrade Gatekeeper, or remove the key")
    return number


def _not_a_wire(value: object) -> object:
    if isinstance(value, str) and value.lower() in SHORT_WIRES:
        raise Mistake("this key is the version of the contract's own format", f"write `wire: {value.lower()}`")
    return value


def _one_choice(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """pydantic would complain once for each side of a union."""
    try:
        return validate(value)
    except ValidationError:
        raise PydanticKnownError("literal_error", {"expected": "a type"}) from None


def _proto_number(number: int) -> int:
    if 19_000 <= number <= 19_999:
        raise Mistake("Protobuf keeps 19,000 to 19,999 for itself", "copy the number from the .proto file")
    return number


def _subject(name: str) -> str:
    if not 0 < len(name) <= MAX_NAME_CHARS or not name.isprintable() or name != name.strip():
        hint = f"use 1 to {MAX_NAME_CHARS:,} printable characters, with no space around them"
        raise Mistake(f"{show(name)} is not a subject's name", hint)
    return name


def _timezone(name: str) -> str:
    if _is_zone(name):
        return name
    zones = filter(_is_zone, sorted(available_timezones()))
    hint = did_you_mean(name, zones, "use an IANA name, such as UTC or Asia/Kolkata")
    raise Mistake(f"{name!r} is not a time zone", hint)


def _is_zone(name: str) -> bool:
    """The machine's database has entries, such as `localtime`, that the one built into polars lacks."""
    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(ZoneInfo(name).key)
    except (KeyError, ValueError, OSError, pl.exceptions.PolarsError):
        return False
    return True


def _day(text: object) -> date:
    try:
        return date.fromisoformat(str(text))
    except ValueError:
        raise Mistake(f"{text!r} is not a date", "write it like 2026-01-31") from None


def _mode(text: object) -> object:
    return text.upper().replace("-", "_") if isinstance(text, str) else text


def _positive(span: timedelta) -> timedelta:
    if span < timedelta(milliseconds=1):
        raise Mistake("it must be at least 1ms", "give a longer time")
    return span


def _horizon(text: object) -> int | timedelta:
    if not (isinstance(text, str) and re.fullmatch(r"\d[\d_]{0,20}", text)):
        return _positive(parse_duration(text))
    records = int(text.replace("_", ""))
    if not 0 < records <= MAX_HORIZON_RECORDS:
        raise Mistake(f"a horizon holds 1 to {MAX_HORIZON_RECORDS:,} records", "give a count in that range, or a time")
    return records


def _share(text: object) -> object:
    return float(text[:-1]) / 100 if isinstance(text, str) and re.fullmatch(r"\d+(\.\d+)? ?%", text) else text


def read_threshold(text: object) -> object:
    return None if isinstance(text, str) and text.lower() in ("none", "off", "false") else _share(text)


def _above(least: int) -> AfterValidator:
    def check(number: float | None) -> float | None:
        if number is not None and not least < number < 1e9:
            raise Mistake(f"{number:g} is no usable threshold", f"give a number above {least}, or none to turn it off")
        return number

    return AfterValidator(check)


def _at_least_a_second(span: timedelta) -> timedelta:
    if span < timedelta(seconds=1):
        raise Mistake("it must be at least 1s", "give a longer time, such as 30d")
    return span


def _window_action(action: object) -> object:
    if action == Action.DEFAULT:
        raise Mistake("a default cannot mend a window", "use quarantine, mark, warn or halt")
    return action


def _record_action(action: object) -> object:
    if action == Action.MARK:
        raise Mistake("only drift can mark records", "use warn here, or write `drift: {on_fail: mark}`")
    return action


def _header(name: str) -> str:
    if not 0 < len(name) <= MAX_NAME_CHARS or not name.isprintable():
        raise Mistake(f"{show(name)} is not a header's name", f"use 1 to {MAX_NAME_CHARS:,} printable characters")
    if name.startswith("gatekeeper."):
        raise Mistake(f"{name} is written by a gate, not by a producer", "name a header such as x-host")
    return name


def _short_format(text: str) -> str:
    if len(text) > MAX_FORMAT_CHARS:
        raise Mistake(f"it is longer than the limit of {MAX_FORMAT_CHARS} characters", "write it like dd/MM/yyyy")
    return text


def _id_width(size: int) -> int:
    if size not in (4, 8):
        raise Mistake(f"an id has 4 or 8 bytes, not {size}", "version 2 writes 8, and version 3 writes 4")
    return size


def read_short_wire(value: object) -> object:
    if not isinstance(value, str):
        return value
    if (wire := SHORT_WIRES.get(value.lower())) is None:
        hint = did_you_mean(value, SHORT_WIRES, f"write one of {', '.join(SHORT_WIRES)}, or {{framing: …, body: …}}")
        raise Mistake(f"{value!r} is not a wire format", hint)
    return {"framing": wire.framing, "body": wire.body}


def one_or_many(many: Any) -> BeforeValidator:
    """Lets one piece of text stand for a list of it. `many` is the key's own type."""
    return BeforeValidator(lambda value: [value] if isinstance(value, str) else value, many | str)


def read_switch(value: object) -> object:
    """Lets true stand for a mapping of defaults, and false for none."""
    if not isinstance(value, str):
        return value
    if value.lower() not in ("true", "yes", "false", "no"):
        raise Mistake(f"{value!r} is neither true nor false", "write true, or a horizon such as {within: 10m}")
    return {} if value.lower() in ("true", "yes") else None


Name = Annotated[str, _matching(r"\w[\w.-]{0,99}", "a name", "use up to 100 letters, digits, '_', '.' and '-'")]
TopicName = Annotated[
    str, _matching(r"[A-Za-z0-9._-]{1,249}", "a topic's name", "Kafka allows ASCII letters, digits, '.', '_' and '-'")
]
Duration = Annotated[timedelta, PlainValidator(parse_duration, timedelta)]
Period = Annotated[Duration, AfterValidator(_positive)]
Horizon = Annotated[int | timedelta, PlainValidator(_horizon, int | timedelta)]
Within = Annotated[
    Horizon | None, Field(description="How far back a repeat is looked for: a time, or a count of records.")
]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]
Threshold = Annotated[float | None, BeforeValidator(read_threshold), _above(0)]
Ratio = Annotated[float | None, BeforeValidator(read_threshold), _above(1)]
OnFail = Annotated[
    Literal[Action.QUARANTINE, Action.WARN, Action.DEFAULT, Action.HALT],
    BeforeValidator(_record_action),
    Field(description="What a violation does to its record."),
]
OnDrift = Annotated[
    Action, BeforeValidator(_window_action), Field(description="What drift does to the records that have it.")
]
FieldNames = Annotated[list[str] | None, one_or_many(list[str] | None)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Day = Annotated[date, PlainValidator(_day, date)]
Pin = Annotated[str, _matching(r"v?\d{1,9}(\.\d{1,9}){0,2}", "a pin", "write a version or its start: 2, 2.1 or 2.1.0")]
SubjectVersion = Annotated[str, _matching(r"[1-9]\d{0,8}|latest", "a subject's version", "write a number, or latest")]
ProtoType = Literal[
    "double", "float", "int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32",
    "sfixed64", "bool", "string", "bytes", "enum", "message",
]  # fmt: skip
ShortWire = Literal["avro", "protobuf", "json-schema", "json", "glue", "apicurio"]
Quantile = Annotated[str, _matching(r"p[1-9]\d?(\.\d+)?", "a percentile", "write it like p50, p99 or p99.9")]
Trailing = Annotated[Duration, AfterValidator(_at_least_a_second)]
HeaderName = Annotated[str, AfterValidator(_header)]
IdWidth = Annotated[int, AfterValidator(_id_width)]
ProtoNumber = Annotated[int, Field(ge=1, lt=2**29), AfterValidator(_proto_number)]
StatedType = Annotated[FieldType | Literal["number"], WrapValidator(_one_choice)]
Texts = Annotated[list[str], one_or_many(list[str])]
Timezone = Annotated[str, AfterValidator(_timezone)]
TimeFormat = Annotated[str, AfterValidator(_short_format)]
FormatNumber = Annotated[int, AfterValidator(_format), BeforeValidator(_not_a_wire)]
ContractVersion = Annotated[str, AfterValidator(_version)]
SubjectName = Annotated[str, AfterValidator(_subject)]
CompatibilityMode = Annotated[Mode | None, BeforeValidator(_mode)]
