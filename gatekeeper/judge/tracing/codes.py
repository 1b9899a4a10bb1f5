"""Whether a new code has taken an old one's place. One that only joins the others is no fault."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gatekeeper.judge.tracing.groups import NO_GROUP, Groups
from gatekeeper.judge.windows.measure import Array
from gatekeeper.wording import nearest

_ENOUGH_BEFORE = 100
_FEW, _SOME, _MANY = 5, 15, 40
_MOST_BEYOND = 1.5
_SHORT_CODE = 4
_DIGITS = re.compile(r"\d")


@dataclass(frozen=True)
class NewCode:
    """What the records before and since the first with a new code show."""

    records: int
    missed: float
    """How many records the commonest code that has vanished since would have had."""
    is_sudden: bool
    is_respelt: bool
    """It is spelt like a code that has vanished."""
    is_unclear: bool
    """There are too few records before it to tell, or no one new code has most of them."""

    @classmethod
    def of(cls, groups: Groups, rows: Array, faulty: Array) -> "NewCode":
        """`faulty` are the places among `rows` that have a new code."""
        codes = groups.by_row[rows]
        before, since, new = codes[: faulty[0]], codes[faulty[0] : faulty[-1] + 1], np.bincount(codes[faulty])
        # A few records before do not say what many should have had.
        expected = np.bincount(before, minlength=groups.count) * min(_MOST_BEYOND, len(since) / max(1, len(before)))
        expected[since] = expected[NO_GROUP] = 0
        commonest = min(np.flatnonzero(new == new.max()).tolist(), key=groups.digest)
        like = _group_spelt_like(groups, commonest, before)
        # So few records may be a spell of a kindred code, unless they came as often as the old one would have.
        missed = expected[like] if like else 0
        is_respelt = bool(missed >= _FEW and (len(faulty) >= _SOME or len(faulty) / 2 <= missed <= 2 * len(faulty)))
        is_unclear = len(before) < _ENOUGH_BEFORE or 2 * new.max() < len(faulty)
        return cls(len(faulty), float(expected.max()), commonest not in before, is_respelt, bool(is_unclear))

    @property
    def is_surely_a_fault(self) -> bool:
        """Codes come and go by themselves, as species do with the seasons, so it takes much to be sure."""
        is_common = min(self.records, self.missed) >= _MANY and self.missed >= self.records / 4
        return self.is_sudden and (self.is_respelt or is_common)

    @property
    def is_an_arrival(self) -> bool:
        took_a_place = self.is_sudden and self.missed >= max(_FEW, self.records / 3)
        return not (self.is_respelt or took_a_place or self.is_unclear)


def may_be_respelt(groups: Groups, codes: Array, new: int) -> bool:
    """Whether a code that has just appeared among some is spelt like a regular one, which has not come since."""
    places = np.flatnonzero(codes == new)
    like = _group_spelt_like(groups, new, codes[: places[0]]) if len(places) < _SOME else None
    if like is None:
        return False
    old = np.flatnonzero(codes == like)
    return bool(len(old) >= _SOME and old[-1] < places[0])


def _group_spelt_like(groups: Groups, new: int, earlier: Array) -> int | None:
    old = {str(groups.value(group)).lower(): group for group in np.unique(earlier).tolist() if group != NO_GROUP}
    like = _spelt_like(str(groups.value(new)).lower(), sorted(old))
    return None if like is None else old[like]


def _spelt_like(new: str, old: Sequence[str]) -> str | None:
    """Codes that differ only in their digits, as those of stores do, are no more alike than any two."""
    inside = [one for one in old if one == new or (min(len(one), len(new)) > 1 and (one in new or new in one))]
    like = max(inside, key=len, default=None) or (nearest(new, old) if len(new) > _SHORT_CODE else None)
    return like if like == new or (like and _DIGITS.sub("", like) != _DIGITS.sub("", new)) else None
