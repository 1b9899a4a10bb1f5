"""The keys that a contract file may hold. Editors show each `description`."""

from datetime import timedelta
from typing import Annotated, Any, ClassVar, Final, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.value_forms import (
    FORMAT,
    CompatibilityMode,
    ContractVersion,
    Count,
    Day,
    Duration,
    FieldNames,
    FormatNumber,
    HeaderName,
    IdWidth,
    Name,
    OnDrift,
    OnFail,
    Period,
    Pin,
    ProtoNumber,
    ProtoType,
    Quantile,
    Ratio,
    Share,
    ShortWire,
    StatedType,
    SubjectName,
    SubjectVersion,
    Texts,
    Threshold,
    TimeFormat,
    Timezone,
    TopicName,
    Trailing,
    Within,
    one_or_many,
    read_short_wire,
    read_switch,
    read_threshold,
)
from gatekeeper.findings.reasons import Action
from gatekeeper.formats.wire import BodyName, FramingName, IdKind, Wire
from gatekeeper.limits import MAX_WINDOW_SIZE

ANY_NUMBER: Final = "number"
"""The `type` of a field that takes a number of any type, and reads it as a double."""
FIXED_KEYS = ("median", "p5", "p95", "trailing", "psi", "min_sample", "mean_ratio", "null_ratio")
"""The keys under `drift` that only `mode: fixed` uses."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class ShortSection(Section):
    """A section that may be written as the value of one of its keys: `fare: long` for `fare: {type: long}`."""

    short_for: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, value: object) -> object:
        return {cls.short_for: value} if isinstance(value, str) else value


class Thresholds(ShortSection):
    short_for = "stop"

    warn: Threshold = None
    stop: Threshold = None

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, value: object) -> object:
        """`none` turns off both levels, and not only the one that stops."""
        if value is None or isinstance(value, str):
            return {"warn": None, "stop": None} if read_threshold(value) is None else {"stop": value}
        return value


class Drift(ShortSection):
    """How a field's distribution is judged. Without a mode it is `learned` where there is a profile."""

    short_for = "mode"

    mode: Literal["learned", "fixed", "none"] | None = None
    on_fail: OnDrift = Action.QUARANTINE
    by: str | None = Field(default=None, description="The field whose values are segments, each with its own normal.")
    max_hold: Period | None = Field(
        default=None, description="After this long, an unexplained change is marked instead of held."
    )
    median: Thresholds = Thresholds(warn=0.2, stop=0.5)
    p5: Thresholds = Thresholds(warn=0.5)
    p95: Thresholds = Thresholds(warn=0.5)
    trailing: Trailing = timedelta(days=30)
    psi: Thresholds = Thresholds(warn=0.1, stop=0.25)
    min_sample: Annotated[int, Field(ge=1)] = 100
    mean_ratio: Ratio = 2.0
    null_ratio: Ratio = 3.0

    def under(self, inner: "Drift | None") -> "Drift":
        """These settings, with whatever a field states for itself on top."""
        if inner is None:
            return self
        stated = {key: getattr(inner, key) for key in inner.model_fields_set}
        for key, levels in stated.items():
            if isinstance(levels, Thresholds):
                own = {level: getattr(levels, level) for level in levels.model_fields_set}
                stated[key] = getattr(self, key).model_copy(update=own)
        return self.model_copy(update=stated)


class Producer(Section):
    """What tells one sender from another."""

    model_config = ConfigDict(json_schema_extra={"oneOf": [{"required": ["header"]}, {"required": ["field"]}]})

    header: HeaderName | None = Field(default=None, description="Such as x-host.")
    field: str | None = Field(default=None, description="A field of the contract, such as app_version.")

    @model_validator(mode="before")
    @classmethod
    def _names_one(cls, value: object) -> object:
        if isinstance(value, str):
            raise Mistake(f"{value!r} could be a header or a field", "write {header: NAME} or {field: NAME}")
        return value

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if (self.header is None) == (self.field is None):
            found = "neither a header nor a field" if self.header is None else "both a header and a field"
            raise Mistake(f"it names {found}", "give one of them, as in {header: x-host} or {field: app_version}")
        return self

    @property
    def label(self) -> str:
        return f"the field {self.field}" if self.header is None else f"the header {self.header}"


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
    pins: Pin | None = Field(
        default=None, description="The version that this consumer is built for, or its start: 2, 2.1 or 2.1.0."
    )
    fields: FieldNames = None


class ChangePolicy(Section):
    notice: Period | None = Field(
        default=None,
        description="How long a field is deprecated before it is removed or changes its meaning, such as 90d.",
    )


class Deprecation(Section):
    since: Day
    remove_after: Day | None = None
    use: str | None = None


class TopicSection(ShortSection):
    short_for = "source"

    source: TopicName
    validated: TopicName | None = None
    quarantine: TopicName | None = None
    state: TopicName | None = None


class ReaderSection(ShortSection):
    short_for = "file"

    file: str | None = None
    references: Texts = Field(default=[], description="The files of the schemas that the file uses.")
    subject: str | None = None
    version: SubjectVersion = "latest"


class WireSection(Section):
    """Written in full, or as one of the words avro, protobuf, json-schema, json, glue and apicurio."""

    framing: FramingName | None = Field(default=None, description="By default Confluent's, and none for plain JSON.")
    body: BodyName = BodyName.AVRO
    id: IdKind | None = Field(
        default=None, description="What an Apicurio id in the value is: content if it has 4 bytes, else global."
    )
    id_bytes: IdWidth | None = Field(
        default=None, description="The width of an Apicurio id in the value: 4 for content, and 8 for global."
    )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.framing is not FramingName.APICURIO and (self.id or self.id_bytes):
            raise Mistake("only Apicurio's ids have a kind and a width", "add `framing: apicurio`, or leave them out")
        if self.framing is FramingName.NONE and self.body is not BodyName.JSON:
            raise Mistake(f"{self.body} cannot be read without a schema id", "name the framing that carries the id")
        if self.framing not in (None, FramingName.NONE) and self.body is BodyName.JSON:
            raise Mistake("plain JSON has no framing", "write `body: json-schema` for JSON with a schema id")
        return self

    @property
    def wire(self) -> Wire:
        """What is left out follows Apicurio's own defaults: 8 bytes of a global id in 2, and 4 of content in 3."""
        framing = self.framing or (FramingName.NONE if self.body is BodyName.JSON else FramingName.CONFLUENT)
        kind = self.id or (IdKind.GLOBAL if self.id_bytes == 8 else IdKind.CONTENT)
        return Wire(framing, self.body, kind, self.id_bytes or (8 if kind is IdKind.GLOBAL else 4))


class ProtoSection(ShortSection):
    short_for = "number"

    number: ProtoNumber
    type: ProtoType | None = None


class UniqueSection(Section):
    within: Within = None


class FieldSection(ShortSection):
    short_for = "type"

    type: StatedType
    description: str | None = None
    unit: str | None = Field(
        default=None, description="What the number counts or measures. Changing it is a major change."
    )
    nullable: bool = Field(default=False, description="The value may be null.")
    optional: bool = Field(default=False, description="The writer's schema may lack the field.")
    sensitive: bool = Field(default=False, description="Its values appear in no log, header, metric or report.")
    min: str | None = None
    max: str | None = None
    values: list[str | None] | None = None
    sentinels: Texts = Field(default=[], description="Values that count as null.")
    pattern: str | None = None
    min_length: Count | None = None
    max_length: Count | None = None
    unique: Annotated[UniqueSection | None, BeforeValidator(read_switch, UniqueSection | bool | None)] = None
    varies: bool = Field(default=False, description="A window may not hold one value throughout.")
    max_null_share: Share | None = None
    drift: Drift = Drift()
    timezone: Timezone = Field(default="UTC", description="The IANA zone of times that have none.")
    epoch: Literal["seconds", "millis", "micros", "nanos"] | None = Field(
        default=None, description="Reads a plain number as this unit of time since 1970."
    )
    format: TimeFormat | None = Field(
        default=None, description="How a date or a time is written where it is text, such as dd/MM/yyyy."
    )
    scale: Annotated[int, Field(ge=0, le=30)] = 9
    proto: ProtoSection | None = Field(
        default=None, description="The field's number in Protobuf, or that and its type: what consumers read it by."
    )
    on_fail: OnFail = Action.QUARANTINE
    default: str | None = None
    deprecated: Deprecation | None = Field(default=None, description="The field is going away.")

    @property
    def column_type(self) -> FieldType:
        return self.type if isinstance(self.type, FieldType) else FieldType.DOUBLE


class RuleSection(Section):
    name: Name
    description: str | None = None
    sql: str | None = Field(
        default=None, description="One expression over one record. False breaks the rule, and null passes."
    )
    unique: FieldNames = None
    within: Within = None
    on_fail: OnFail = Action.QUARANTINE


class RecordSection(Section):
    fields: dict[str, FieldSection] = {}
    rules: list[RuleSection] = []


class Window(Section):
    size: Annotated[int, Field(ge=1, le=MAX_WINDOW_SIZE)] = 1000
    max_wait: Duration = timedelta(seconds=1)
    max_doubt: Duration = Field(
        default=timedelta(), description="How long a partition may wait for more evidence on records that look faulty."
    )
    max_fail_share: Share = Field(
        default=0.5,
        description="A window is quarantined whole when more than this share of it breaks one field's rules.",
    )


class Late(Section):
    after: Period
    on_fail: OnFail = Action.QUARANTINE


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
    format: FormatNumber = FORMAT
    name: Name
    version: ContractVersion = Field(
        description="major.minor.patch. `gatekeeper diff` says which part a change has to raise."
    )
    description: str | None = None
    owner: Owner = Field(description="The team that answers for the topic.")
    consumers: list[Consumer] = Field(
        default=[], description="Who reads the topic. `gatekeeper diff` names those whom a change affects."
    )
    topic: TopicSection | None = Field(
        default=None, description="The source topic, or a mapping that also names the output topics."
    )
    wire: Annotated[WireSection, BeforeValidator(read_short_wire, WireSection | ShortWire)] = Field(
        default=WireSection.model_construct(),
        description="How the topic's values are framed, and what their bodies are.",
    )
    subject: SubjectName | None = Field(
        default=None, description="The subject of the topic's schemas, where it is not TOPIC-value."
    )
    reader_schemas: Annotated[list[ReaderSection], one_or_many(list[ReaderSection])] = Field(
        default=[], description="What consumers read with. A record that any of them cannot read is quarantined."
    )
    compatibility: CompatibilityMode = Field(
        default=None, description="The registry mode that the topic's schemas keep to."
    )
    change_policy: ChangePolicy = ChangePolicy()
    event_time: str | None = Field(default=None, description="The timestamp field that says when the event happened.")
    producer: Producer | None = Field(default=None, description="The header or the field that names a record's sender.")
    unknown_fields: Literal["allow", "warn", "quarantine"] = Field(
        default="allow", description="What happens to fields of the writer that the contract does not list."
    )
    field_order: Literal["any", "exact"] = "any"
    tombstones: Literal["forward", "quarantine"] = Field(
        default="forward", description="What happens to records whose value is null."
    )
    changelog: bool = Field(default=False, description="A later record of a key replaces an earlier one.")
    fields: dict[str, FieldSection] = {}
    rules: list[RuleSection] = []
    records: dict[str, RecordSection] = Field(
        default={}, description="Fields and rules by the record's name, where a topic has several kinds."
    )
    other_records: Literal["forward", "quarantine"] = "quarantine"
    pandera: str | None = Field(default=None, description="The team's own pandera schema, as module:Name.")
    window: Window = Window()
    profile: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="The file that `gatekeeper learn` wrote."
    )
    drift: Drift = Drift()
    guarantees: Guarantees = Guarantees()


REQUIRED_STAND_INS: dict[str, Any] = {"name": "unnamed", "version": "0", "owner": {"team": "unknown"}}
"""Put in place of a required key that is missing or wrong, so that the rest of the file can still be checked."""
ITEM_STAND_INS: dict[str, Any] = {
    "rules": {"name": "_", "sql": "true"},
    "reader_schemas": {"subject": "_"},
    "consumers": {"team": "_"},
}
"""The same for a faulty item of these lists."""
