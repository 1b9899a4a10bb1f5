"""What ties an action to the plan that was shown: a digest of what it does, and how far it looked."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from gatekeeper.errors import UnusableInput
from gatekeeper.wording import counted

DIGEST_BYTES = 32
"""An approval is of the digest, so nobody must be able to find two plans that share one."""


@dataclass(frozen=True)
class Horizon:
    """Where the two topics ended, by partition. Nothing later is looked at. Empty for a topic that plays no part."""

    quarantine: Mapping[int, int] = field(default_factory=dict)
    validated: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, quarantine: Mapping[int, range], validated: Mapping[int, range]) -> Self:
        return cls(*({each: span.stop for each, span in spans.items()} for spans in (quarantine, validated)))


@dataclass(frozen=True)
class PlanSeal:
    """All that it takes to make a plan again, and to know it for the same."""

    digest: str
    horizon: Horizon = field(default_factory=Horizon)


class PlanChanged(UnusableInput):
    """What the action would do now is not what was shown. The operator has to look at a new plan."""

    @classmethod
    def after(cls, settled: int = 0, hint: str = "") -> Self:
        """`settled` is how many records the run had dealt with while its plan still stood."""
        stop = f", so it stops after {counted(settled, 'record')}" if settled else ""
        return cls(
            f"the plan is no longer the one that was shown{stop}",
            hint or "the contract or the records have changed since, or someone else has acted; look at the new plan",
        )


def plan_digest(*parts: object) -> str:
    """Of values that JSON has."""
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=DIGEST_BYTES).hexdigest()


def up_to(spans: Mapping[int, range], ends: Mapping[int, int] | None) -> Mapping[int, range]:
    """The part of each span that lies before a horizon's `ends`, if there are any to go by."""
    if ends is None:
        return spans
    return {each: range(span.start, min(span.stop, ends[each])) for each, span in spans.items() if each in ends}
