"""A fault as it was traced, and what a partition remembers for tracing. All are values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from gatekeeper.contract.value_models import BIN_WIDTH
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.windows.measure import Array

GROSS_FACTOR = 7.5
"""From here on a factor counts as gross. A fit of ×10 to a noisy field may come out well below ten."""

_SLIGHT_FACTOR = 1.5


class Damage(StrEnum):
    """What a fault does to a value. The values are stored."""

    RESCALED = "rescaled"
    NULL = "null"
    ZERO = "zero"
    STUCK = "stuck"
    ROUNDED = "rounded"
    NEW_CODE = "new_code"
    BROKEN_RULES = "broken_rules"


class Ticks(StrEnum):
    """What a rescaling does to the steps between possible values. The values are stored."""

    SAME = "same"
    COARSER = "coarser"
    FINER = "finer"


@dataclass(frozen=True)
class Effect:
    damage: Damage
    factor: float = 1
    """Of a rescaling. For rounding it is the new step, in the field's own."""
    offset: float = 0
    """Of a rescaling, or the value that a field is stuck at."""
    ticks: Ticks = Ticks.SAME
    code: str | None = None
    """The digest of a new code, where there is only one."""

    @property
    def is_drastic(self) -> bool:
        """Whether it can be behind an alarm of a gross fault."""
        if self.damage is Damage.RESCALED:
            return self.is_gross or bool(self.offset) or abs(math.log(self.factor)) > math.log(GROSS_FACTOR / 2)
        return self.damage is not Damage.ROUNDED

    @property
    def is_slight(self) -> bool:
        """Whether it is a factor as near to 1 as that of a sale, and nearer than any change of unit."""
        return self.damage is Damage.RESCALED and not self.offset and 1 / _SLIGHT_FACTOR < self.factor < _SLIGHT_FACTOR

    @property
    def is_gross(self) -> bool:
        if self.damage is Damage.RESCALED:
            return self.factor < 0 or abs(math.log(self.factor)) > math.log(GROSS_FACTOR)
        return self.damage not in (Damage.STUCK, Damage.ROUNDED)


@dataclass(frozen=True)
class Trace:
    field: str
    effect: Effect
    subset: Subset | None
    onset_offset: int
    end_offset: int | None = None
    """The first offset that no longer has the fault, once that is known."""
    scattered: bool = False
    """Only some of the records have it, and nothing but their values tells which."""
    needs_window: bool = False
    """It only narrows what a failed window would hold, so it holds no longer than windows fail."""
    only_marks: bool = False
    """It is no fault, but too large a change to pass in silence: a slight step, or a common new code beside the old."""
    fitted_to: int = 0
    """How many faulty records it was last fitted to."""
    members: int = 0
    positions: tuple[int, int] = (0, 0)
    """How many records its subset has had since it was found, and the positions of the first and the last."""

    @property
    def is_of_a_part(self) -> bool:
        """Windows cannot take such a change as normal, since their statistics swing with its share of them."""
        return self.subset is not None or self.scattered


@dataclass(frozen=True)
class FieldLevels:
    """How far a measure has moved from its model, as logarithms."""

    model_digest: str
    level: float = 0
    segments: Mapping[str, float] = field(default_factory=dict)
    """For the few segments that have moved by themselves or are new, oldest first."""
    resting: int = 0
    """For this many more windows it raises no alarm and takes their level, since a change was accepted."""

    @property
    def bins(self) -> int:
        """The level in bins, which is all of it that the screen goes by."""
        return round(self.level / BIN_WIDTH)


class CarriedSums(NamedTuple):
    """The sieve's sums after a partition's last record. They save work and change no verdict."""

    sieve: object
    seen: int
    references: Mapping[str, FieldLevels]
    sums: Array
    covered: Mapping[str, FieldLevels]
    """The levels that the references are known to cover."""


@dataclass(frozen=True)
class TraceMemory:
    levels: Mapping[str, FieldLevels] = field(default_factory=dict)
    past: tuple[Trace, ...] = ()
    """Those that ended, for as long as a window can look back on their records."""
    accepted: tuple[Trace, ...] = ()
    """Real changes. They are followed so that they raise no alarm again, and hold nothing."""
    withdrawn: tuple[Trace, ...] = ()
    """Changes that are accepted no longer. The next records show whether each goes on, or has ended."""
    carried: CarriedSums | None = field(default=None, compare=False, repr=False)
    """Never stored."""
