"""Quick proofs that no value of a column breaks a rule, which spare most rules of most batches their expression.

A proof that fails says nothing. Only the rule's own expression finds fault with a value.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from gatekeeper.columns.columns import FIRST_INSTANT_US, LAST_INSTANT_US, RECENT_US, FieldType
from gatekeeper.columns.far_times import FIRST_DAY, LAST_DAY
from gatekeeper.contract.model import Field
from gatekeeper.findings.record_kinds import RuleKind
from gatekeeper.judge.records.value_rules import ValueRule, literal

Proof = Callable[[pl.Series], bool]
FEWEST_UUIDS = 2000
"""For fewer, the proof costs more than it saves."""
_UUID_BYTES, _UUID_DIGITS, _UUID_DASHES = 36, 32, (8, 13, 18, 23)


def proof_of(rule: ValueRule) -> Proof | None:
    """It takes the field's column. None where no proof is cheaper than the rule."""
    if rule.field.column.repeated:
        return None
    match rule.finding.kind:
        case RuleKind.NULL_VALUE:
            return lambda values: not values.has_nulls()
        case RuleKind.NOT_FINITE:
            return _are_finite
        case RuleKind.OUT_OF_RANGE | RuleKind.IMPLAUSIBLE_TIME:
            return partial(_are_between, *_safe_range(rule.field))
    return None


def are_plain_uuids(values: pl.Series) -> bool:
    """Proves that each is null or a uuid in lower case, so that they need neither cleaning nor a pattern."""
    if len(values) < FEWEST_UUIDS or values.dtype != pl.String:
        return False
    spelt = values.drop_nulls().cast(pl.Binary).bin.reinterpret(dtype=pl.Array(pl.UInt8, _UUID_BYTES))
    if spelt.has_nulls():
        return False
    letters = spelt.to_numpy()
    # Bytes below the first of a range wrap around to above it.
    digits = np.count_nonzero((letters - ord("0") < 10) | (letters - ord("a") < 6))
    dashes = sum(np.count_nonzero(letters[:, place] == ord("-")) for place in _UUID_DASHES)
    return bool(digits == _UUID_DIGITS * len(spelt) and digits + dashes == letters.size)


def _safe_range(field: Field) -> tuple[Any, Any]:
    """Times are numbers here, since Python has no value for those that are far off."""
    low, high = (
        endless if bound is None else _comparable(pl.select(literal(field, bound)).to_series()).item()
        for bound, endless in ((field.min, -math.inf), (field.max, math.inf))
    )
    if field.column.type is FieldType.DATE:
        return max(low, FIRST_DAY), min(high, LAST_DAY)
    if field.column.type is FieldType.TIMESTAMP:
        # Without a `min`, parts of early 1970 are implausible.
        return RECENT_US.stop // 1000 + 1 if field.min is None else max(low, FIRST_INSTANT_US), min(
            high, LAST_INSTANT_US
        )
    return low, high


def _comparable(values: pl.Series) -> pl.Series:
    # Unlike `to_physical`, a cast is not a query.
    return values.cast(pl.Int64) if values.dtype.is_temporal() else values


def _are_finite(values: pl.Series) -> bool:
    return bool(np.count_nonzero(np.isfinite(values.to_numpy())) + values.null_count() == len(values))


def _are_between(low: Any, high: Any, values: pl.Series) -> bool:
    numbers = _comparable(values)
    least: Any = numbers.min()
    return least is None or (low <= least and numbers.max() <= high)
