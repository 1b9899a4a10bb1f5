"""A window's codes as digests, for a field whose profile holds no values."""

from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from gatekeeper.contract.profile import FieldProfile
from gatekeeper.judge.subsets import value_digest
from gatekeeper.judge.windows.measure import ABSENT, FieldSample

_LONGEST_CACHED = 100
_cached_digest = lru_cache(16_384, typed=True)(value_digest)
_SAMPLES: WeakKeyDictionary[FieldSample, FieldSample] = WeakKeyDictionary()
"""Twenty checks ask for the same one."""


def code_digest(value: Any) -> Any:
    """Null and ABSENT stay as they are."""
    if value is None or value is ABSENT:
        return value
    return value_digest(value) if isinstance(value, str) and len(value) > _LONGEST_CACHED else _cached_digest(value)


def with_digests(sample: FieldSample) -> FieldSample:
    """The same sample, but that its `counts` are by digest."""
    if (found := _SAMPLES.get(sample)) is None:
        found = _SAMPLES[sample] = object.__new__(FieldSample)
        vars(found).update(vars(sample), counts={code_digest(code): count for code, count in sample.counts.items()})
    return found


def as_profiled(sample: FieldSample, learned: FieldProfile) -> FieldSample:
    """With its codes in the form that `learned.known_codes` and `learned.code_training` have."""
    return with_digests(sample) if learned.digests else sample
