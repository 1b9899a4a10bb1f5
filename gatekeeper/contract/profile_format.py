"""Format 1 of a profile's file. The state topic holds baselines in the same form.

These models say what is stored, and `profile` says what it means. A key with its default is left out, so the defaults
are part of the format. A key that is added needs a default, and earlier releases will skip it.
"""

from pydantic import Field

from gatekeeper.contract.value_models import ValueModel
from gatekeeper.stored_model import Stored

_Code = bool | int | str
_Pair = tuple[float, float]
_Triple = tuple[float, float, float]


class StoredLimit(Stored):
    worst: float
    stops: bool = True


class StoredScale(Stored):
    low: float
    high: float
    levels: _Triple
    span: float
    small: float
    medians: _Pair
    by_ratio: bool
    crosses_zero: bool


class StoredGrid(Stored):
    decimals: int
    chances: dict[str, float] = Field(default_factory=dict)
    values: tuple[float, ...] = ()
    sparse: bool = False


class StoredTraining(Stored):
    null_share: float
    mean: float | None = None
    edges: tuple[float, ...] = ()
    codes: tuple[_Code, ...] = ()
    shares: tuple[float, ...] = ()


class StoredLine(Stored):
    other: str
    slope: float
    intercept: float
    tolerance: float
    within: _Pair


class StoredExclusion(Stored):
    other: str
    pairs: tuple[tuple[_Code | None, _Code | None], ...]
    spell: float = 0


class StoredFieldProfile(Stored):
    role: str
    kind: str
    training: StoredTraining
    limits: dict[str, StoredLimit] = Field(default_factory=dict)
    scale: StoredScale | None = None
    grid: StoredGrid | None = None
    usual: float | None = None
    codes: tuple[_Code, ...] = ()
    common_codes: int = 0
    domain: _Pair | None = None
    hours: tuple[int, ...] = ()
    lines: tuple[StoredLine, ...] = ()
    exclusions: tuple[StoredExclusion, ...] = ()
    digests: tuple[str, ...] = ()
    digest_training: StoredTraining | None = None


class StoredBaseline(Stored):
    recent: tuple[_Triple, ...] = ()
    edge: float | None = None
    reach: _Pair | None = None
    run: int = 0
    null_run: int = 0
    lag_ms: int | None = None
    at_ms: int | None = None
    elapsed_ms: int = 0
    raised: dict[str, float] = Field(default_factory=dict)
    granted: dict[str, float] = Field(default_factory=dict)
    codes: tuple[_Code, ...] = ()
    medians: _Pair | None = None
    settling: int = 0
    held: int = 0
    held_levels: _Triple | None = None
    shifted: bool = False
    jump: float = 0
    warming: bool = False


class StoredSlice(Stored):
    from_ms: int
    values: int
    nulls: int
    summary: tuple[tuple[float, int], ...] = ()


class StoredTrailing(Stored):
    slices: tuple[StoredSlice, ...] = ()
    quantiles: _Triple | None = None
    training: StoredTraining | None = None
    settling: int = 0
    held: int = 0


class StoredProfile(Stored):
    format: int
    source: str
    records: int
    window_size: int
    windows: int
    window_ms: int
    fields: dict[str, StoredFieldProfile]
    baselines: dict[int, dict[str, StoredBaseline]] = Field(default_factory=dict)
    trailing: dict[int, dict[str, StoredTrailing]] = Field(default_factory=dict)
    columns: tuple[str, ...] = ()
    models: dict[str, ValueModel] = Field(default_factory=dict)
