"""The keys that a contract file may hold, and the form of each value."""

import re
from datetime import date, timedelta
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

import polars as pl
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.drift_section import Drift
from gatekeeper.contract.literals import parse_duration
from gatekeeper.findings.reasons import Action
from gatekeeper.formats.modes import Mode
from gatekeeper.limits import MAX_HORIZON_RECORDS, MAX_WINDOW_SIZE
from gatekeeper.wording import nearest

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


def _timezone(name: str) -> str:
    if _is_zone(name):
        return name
    close = nearest(name, filter(_is_zone, sorted(available_timezones())))
    hint = f"did you mean {close}?" if close else "use an IANA name, such as UTC or Asia/Kolkata"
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


def _short_for(key: str) -> BeforeValidator:
    """Lets one piece of text stand for a mapping with only this key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _switch(value: object) -> object:
    """Lets true stand for a mapping of defaults, and false for none."""
    if not isinstance(value, str):
        return value
    if value.lower() not in ("true", "yes", "false", "no"):
        raise Mistake(f"{value!r} is neither true nor false", "write true, or a horizon such as {within: 10m}")
    return {} if value.lower() in ("true", "yes") else None


_listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Name = Annotated[str, _matching(r"\w[\w.-]{0,99}", "a name", "use up to 100 letters, digits, '_', '.' and '-'")]
TopicName = Annotated[
    str, _matching(r"[A-Za-z0-9._-]{1,249}", "a topic's name", "Kafka allows ASCII letters, digits, '.', '_' and '-'")
]
Duration = Annotated[timedelta, PlainValidator(parse_duration)]
Period = Annotated[Duration, AfterValidator(_positive)]
Horizon = Annotated[int | timedelta, PlainValidator(_horizon)]
Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Day = Annotated[date, PlainValidator(_day)]
Pin = Annotated[str, _matching(r"v?\d{1,9}(\.\d{1,9}){0,2}", "a pin", "write a version or its start: 2, 2.1 or 2.1.0")]
Quantile = Annotated[str, _matching(r"p[1-9]\d?(\.\d+)?", "a percentile", "write it like p50, p99 or p99.9")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Owner(Section):
    team: Annotated[str, Field(min_length=1)]
    on_call: str | None = None
    escalation: str | None = None
    repo: str | None = None
    runbook: str | None = None

    def lines(self) -> list[str]:
        """As a report ends with it."""
        contacts = self.model_dump(exclude_none=True, exclude={"team"})
        return [f"Owner: {self.team}", *(f"  {key.replace('_', ' ')}: {value}" for key, value in contacts.items())]


class Consumer(Section):
    team: Annotated[str, Field(min_length=1)]
    contact: str | None = None
    use: str | None = None
    pins: Pin | None = None
    fields: Annotated[list[str] | None, _listed] = None


class ChangePolicy(Section):
    notice: Period | None = None


class Deprecation(Section):
    since: Day
    remove_after: Day | None = None
    use: str | None = None


class TopicSection(Section):
    source: TopicName
    validated: TopicName | None = None
    quarantine: TopicName | None = None
    state: TopicName | None = None


class ReaderSection(Section):
    file: str | None = None
    subject: str | None = None
    version: Annotated[str, _matching(r"[1-9]\d{0,8}|latest", "a subject's version", "write a number, or latest")] = (
        "latest"
    )


class UniqueSection(Section):
    within: Horizon | None = None


class FieldSection(Section):
    type: FieldType
    description: str | None = None
    unit: str | None = None
    nullable: bool = False
    optional: bool = False
    sensitive: bool = False
    min: str | None = None
    max: str | None = None
    values: list[str | None] | None = None
    sentinels: Annotated[list[str], _listed] = []
    pattern: str | None = None
    min_length: Count | None = None
    max_length: Count | None = None
    unique: Annotated[UniqueSection | None, BeforeValidator(_switch)] = None
    varies: bool = False
    max_null_share: Share | None = None
    drift: Annotated[Drift, _short_for("mode")] = Drift()
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"
    epoch: Literal["seconds", "millis", "micros", "nanos"] | None = None
    scale: Annotated[int, Field(ge=0, le=30)] = 9
    on_fail: Action = Action.QUARANTINE
    default: str | None = None
    deprecated: Deprecation | None = None


class RuleSection(Section):
    name: Name
    description: str | None = None
    sql: str | None = None
    unique: Annotated[list[str] | None, _listed] = None
    within: Horizon | None = None
    on_fail: Action = Action.QUARANTINE


Fields = dict[str, Annotated[FieldSection, _short_for("type")]]


class RecordSection(Section):
    fields: Fields = {}
    rules: list[RuleSection] = []


class Window(Section):
    size: Annotated[int, Field(ge=1, le=MAX_WINDOW_SIZE)] = 1000
    max_wait: Duration = timedelta(seconds=1)
    max_fail_share: Share = 0.5


class Late(Section):
    after: Period
    on_fail: Action = Action.QUARANTINE


class Volume(Section):
    per: Period
    min: Count | None = None
    max: Count | None = None


class Completeness(Section):
    per: Period
    min: Share


class Guarantees(Section):
    freshness: dict[Quantile, Period] = {}
    max_silence: Period | None = None
    late: Late | None = None
    volume: Volume | None = None
    completeness: Completeness | None = None


class Document(Section):
    format: Annotated[int, AfterValidator(_format)] = FORMAT
    name: Name
    version: Annotated[str, AfterValidator(_version)]
    description: str | None = None
    owner: Owner
    consumers: list[Consumer] = []
    topic: Annotated[TopicSection | None, _short_for("source")] = None
    reader_schemas: Annotated[list[Annotated[ReaderSection, _short_for("file")]], _listed] = []
    compatibility: Annotated[Mode | None, BeforeValidator(_mode)] = None
    change_policy: ChangePolicy = ChangePolicy()
    event_time: str | None = None
    unknown_fields: Literal["allow", "warn", "quarantine"] = "allow"
    field_order: Literal["any", "exact"] = "any"
    tombstones: Literal["forward", "quarantine"] = "forward"
    changelog: bool = False
    fields: Fields = {}
    rules: list[RuleSection] = []
    records: dict[str, RecordSection] = {}
    other_records: Literal["forward", "quarantine"] = "quarantine"
    pandera: str | None = None
    window: Window = Window()
    profile: Annotated[str, Field(min_length=1)] | None = None
    drift: Annotated[Drift, _short_for("mode")] = Drift()
    guarantees: Guarantees = Guarantees()


STAND_INS: dict[str, Any] = {"name": "unnamed", "version": "0", "owner": {"team": "unknown"}}
"""Put in place of a required key that is missing or wrong, so that the rest of the file can still be checked."""
HARMLESS_ITEMS: dict[str, Any] = {
    "rules": {"name": "_", "sql": "true"},
    "reader_schemas": {"subject": "_"},
    "consumers": {"team": "_"},
}
"""The same for a faulty item of these lists."""
