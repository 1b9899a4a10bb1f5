"""A profile, which is what `learn` found in history, and reading and writing it. `profile_format` has its keys."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from gatekeeper.charsets import read_text
from gatekeeper.columns.columns import NUMBERS, ColumnSpec, FieldType
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.profile_format import StoredProfile
from gatekeeper.contract.value_models import ValueModel
from gatekeeper.limits import MAX_PROFILE_BYTES

PROFILE_FORMAT = 1
REFIT = "run `gatekeeper learn` with --update to write it again"

Number = Annotated[float, Field(ge=-1e200, le=1e200)]
Positive = Annotated[float, Field(ge=1e-200, le=1e200)]
Share = Annotated[float, Field(ge=0, le=1)]
Code = bool | int | str
Levels = tuple[Number, Number, Number]
"""The p10, p50 and p90 of a window's values, zeros left out."""
Summary = tuple[tuple[Number, Annotated[int, Field(ge=1)]], ...]
"""Rising values, each with the number of values that it stands for."""
Kind = Literal["number", "text", "flag", "instant", "other"]

_KINDS: dict[FieldType, Kind] = {
    **dict.fromkeys(NUMBERS, "number"),
    **dict.fromkeys((FieldType.STRING, FieldType.UUID), "text"),
    FieldType.BOOLEAN: "flag",
    FieldType.TIMESTAMP: "instant",
}


def kind_of(column: ColumnSpec) -> Kind:
    """What is learned about a field stays true as long as its kind does."""
    return _KINDS.get(column.type, "other")


class Role(StrEnum):
    MEASURE = "measure"
    CODE = "code"
    ID = "id"
    COUNTER = "counter"
    CALENDAR = "calendar"
    TEXT = "text"
    TIME = "time"
    OTHER = "other"


@dataclass(frozen=True)
class Limit:
    worst: Annotated[float, Field(ge=0, le=1e200)]
    """The check's largest reading in history, from which its limit follows."""
    stops: bool = True
    """False where the backtest did not support the check, so that it only warns."""


@dataclass(frozen=True)
class Scale:
    """Where a measure's values lie, zeros left out."""

    low: Number
    high: Number
    """The p0.1 and the p99.9."""
    levels: Levels
    span: Positive
    """From p1 to p99."""
    small: Number
    """The p1 of the magnitudes."""
    medians: tuple[Number, Number]
    """The lowest and highest median of a window."""
    by_ratio: bool
    """Zero is a floor and the values are skewed, so a change is a ratio and not a difference."""
    crosses_zero: bool
    """Its values lie on both sides of zero, as a temperature's do, so a change of sign is normal."""


@dataclass(frozen=True)
class Grid:
    """The values that a number can take, given how it is rounded."""

    decimals: Annotated[int, Field(ge=0, le=9)]
    chances: dict[str, Annotated[float, Field(gt=0, le=1)]] = field(default_factory=dict)
    """For each factor whose multiples are commoner than by chance, their share of the distinct values."""
    values: Annotated[tuple[Number, ...], AfterValidator(lambda values: tuple(sorted(set(values))))] = ()
    """Every value of history, where they are few and widely spaced."""
    sparse: bool = False
    """Its values keep to a pattern of their own, as those of a converted reading do."""


@dataclass(frozen=True)
class Training:
    """What PSI, the mean ratio and the null ratio compare with."""

    null_share: Share
    mean: Number | None = None
    edges: tuple[Number, ...] = ()
    """The upper ends of a number's bins. The last bin has none."""
    codes: tuple[Code, ...] = ()
    """Or a bin for each of these, and a last one for all others."""
    shares: tuple[Share, ...] = ()

    def __post_init__(self) -> None:
        if self.shares and len(self.shares) != len(self.edges or self.codes) + 1:
            raise ValueError("there must be one share for each bin")


@dataclass(frozen=True)
class Line:
    """The field follows another one: it is `slope × other + intercept`, give or take `tolerance`."""

    other: str
    slope: Number
    intercept: Number
    tolerance: Positive
    within: tuple[Number, Number]
    """The other field's range in history. Nothing is known of the line beyond it."""


@dataclass(frozen=True)
class Exclusion:
    """Pairs of this field's value and another's that are each common, but do not occur together."""

    other: str
    pairs: tuple[tuple[Code | None, Code | None], ...]
    spell: Share = 0
    """The share of a window for which both usually keep their values. One or two unusual runs are then allowed."""


@dataclass(frozen=True)
class FieldProfile:
    role: Role
    kind: Kind
    training: Training
    limits: dict[str, Limit] = field(default_factory=dict)
    scale: Scale | None = None
    grid: Grid | None = None
    usual: Number | None = None
    """The value at which a measure piles up, such as no rain."""
    codes: tuple[Code, ...] = ()
    """The known codes, commonest first."""
    common_codes: Annotated[int, Field(ge=0)] = 0
    """How many of those have their share checked."""
    domain: tuple[Number, Number] | None = None
    """All that a calendar field can be, such as 1 to 12."""
    hours: tuple[int, ...] = ()
    """The hours of the day, in UTC, that a time falls in."""
    lines: tuple[Line, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
    digests: tuple[str, ...] = ()
    """In place of `codes`, where those are many or personal. Its limits and exclusions then have digests too."""
    digest_training: Training | None = None
    """The bins of `training`, by digest."""

    @property
    def known_codes(self) -> tuple[Code, ...]:
        return self.digests or self.codes

    @property
    def code_training(self) -> Training:
        return self.digest_training or self.training


@dataclass(frozen=True)
class Baseline:
    """What the learned checks of one field keep from one window of a partition to the next."""

    recent: tuple[Levels, ...] = ()
    """Of the last accepted windows."""
    edge: Number | None = None
    """The median of the last few values."""
    reach: tuple[Number, Number] | None = None
    """How far accepted windows have gone, where that is beyond the profile."""
    run: int = 0
    null_run: int = 0
    """How many equal values, and how many nulls, the last window ended with."""
    lag_ms: int | None = None
    """The usual time from an instant to its record's Kafka timestamp."""
    at_ms: int | None = None
    elapsed_ms: int = 0
    """The time of the last window's end, and how long after the one before it that was."""
    raised: dict[str, Number] = field(default_factory=dict)
    """By check, a reading above the profile's worst that accepted windows had. It fades."""
    granted: dict[str, Number] = field(default_factory=dict)
    """The same for a change that an operator accepted. It does not fade."""
    codes: tuple[Code, ...] = ()
    """New codes that an operator accepted."""
    medians: tuple[Number, Number] | None = None
    """Takes the place of the profile's, after an operator accepted a change of level."""
    settling: int = 0
    """For this many more windows, whatever the field does is taken as normal."""
    held: int = 0
    """How many windows in a row have failed."""
    held_levels: Levels | None = None
    shifted: bool = False
    """The hold began with a change of level."""
    jump: Number = 0
    """The jump that began the hold, until it is undone."""
    warming: bool = False
    """`recent` began from nothing, and is still too short, or too far from the profile, to be trusted over it."""


@dataclass(frozen=True)
class Slice:
    """The accepted windows of one stretch of time."""

    from_ms: int
    values: int
    nulls: int
    summary: Summary = ()


@dataclass(frozen=True)
class Trailing:
    """What the fixed checks of one field keep."""

    slices: tuple[Slice, ...] = ()
    quantiles: Levels | None = None
    """The p5, median and p95 of all the slices."""
    training: Training | None = None
    """Takes the place of the profile's, after an operator accepted a change."""
    settling: int = 0
    held: int = 0


@dataclass(frozen=True)
class Profile:
    format: int
    source: Literal["file", "topic"]
    records: int
    window_size: Annotated[int, Field(ge=1)]
    windows: Annotated[int, Field(ge=1)]
    """How many were replayed. The fewer, the wider the limits."""
    window_ms: int
    """The time that a window usually spans; 0 where history had no clock."""
    fields: dict[str, FieldProfile]
    baselines: dict[int, dict[str, Baseline]] = field(default_factory=dict)
    trailing: dict[int, dict[str, Trailing]] = field(default_factory=dict)
    """Where each partition's history ended, for learned and for fixed checks."""
    columns: tuple[str, ...] = ()
    """Every column of the history, so that an update can tell a new one from one that was left out on purpose."""
    models: dict[str, ValueModel] = field(default_factory=dict)


@cache
def _adapter() -> TypeAdapter[Profile]:
    return TypeAdapter(Profile)


def read_profile(path: Path) -> Profile:
    """Raises Mistake."""
    try:
        data = json.loads(read_text(path, MAX_PROFILE_BYTES))
    except OSError as error:
        raise Mistake(f"{path} cannot be read: {error.strerror}", f"correct the path, or {REFIT}") from None
    except (ValueError, RecursionError) as error:
        raise Mistake(f"{path} is not a profile: {error}", REFIT) from None
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise Mistake(f"{path} is not a profile: it states no format", REFIT)
    if version > PROFILE_FORMAT:
        message = f"{path} has format {version}, and this release reads up to {PROFILE_FORMAT}"
        raise Mistake(message, f"upgrade Gatekeeper, or {REFIT}")
    try:
        # The format gives the keys and their defaults, and the classes above give the bounds of their values.
        return _adapter().validate_python(StoredProfile.model_validate(data, from_attributes=False).model_dump())
    except ValidationError as failure:
        first = failure.errors()[0]
        raise Mistake(f"{path} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}", REFIT) from None


def profile_text(profile: Profile) -> str:
    """JSON with a line for each fact about a field, so that a refit can be reviewed as a diff."""
    return _json(StoredProfile.model_validate(profile).model_dump(mode="json", exclude_defaults=True), 0) + "\n"


def _json(value: Any, depth: int) -> str:
    if not isinstance(value, dict) or not value or depth > 2:
        return json.dumps(value)
    lines = [f"{'  ' * (depth + 1)}{json.dumps(key)}: {_json(item, depth + 1)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{'  ' * depth}}}"
