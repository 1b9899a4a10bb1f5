"""The digests that tie stored state to the rules that it was made under.

Every character that goes into one is part of the stored format: change it, and running gates lose their baselines,
accepted changes or keys. So nothing here comes from a class's shape, a library's spelling or a message. Some strings
imitate the reprs and messages that the first release hashed. Never edit them, even when those change.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.contract.document import Thresholds
from gatekeeper.contract.model import Field, UniqueRule
from gatekeeper.contract.profile import FieldProfile, Profile, Training
from gatekeeper.findings.reasons import Action

_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})
_KEY_TYPES = {
    **dict.fromkeys(("int", "long"), "Int64"),
    **dict.fromkeys(("float", "double"), "Float64"),
    **dict.fromkeys(("string", "uuid"), "String"),
    **dict.fromkeys(("boolean", "record"), "Boolean"),
    **dict.fromkeys(("array", "map"), "List(Boolean)"),
    "bytes": "Binary",
    "date": "Date",
    "time": "Time",
    "timestamp": "Datetime(time_unit='us', time_zone='UTC')",
}
_QUOTED_VALUES, _QUOTED_CHARS = 8, 60


def digest(*parts: object) -> str:
    """A short name for some plain values. Anything else raises TypeError."""
    return hashlib.blake2b(_spelt(parts).encode(), digest_size=8).hexdigest()


def claims_name(rule: UniqueRule) -> str:
    """Claims stay valid for as long as the key's fields and types do, whatever else changes in the contract."""
    return digest(rule.name, rule.record, [(spec.path, _key_type(spec)) for spec in rule.columns])


def fail_share_digest(field: Field, limit: float, action: Action) -> str:
    return digest([] if field.implied else [*_demands(field)], field.values, field.sentinels, limit, action.value)


def null_share_digest(field: Field, limit: float, action: Action) -> str:
    return digest(field.sentinels, limit, action.value)


def varies_digest(field: Field, action: Action) -> str:
    return digest(field.sentinels, action.value)


def drift_rule_digest(checks_digest: str, action: Action) -> str:
    return digest(checks_digest, action.value)


def fixed_checks_digest(field: Field, training: Training | None, is_measure: bool) -> str:
    def levels(of: Thresholds) -> _Unquoted:
        return _call("Levels", warn=of.warn, stop=of.stop)

    drift, action = field.drift, field.drift.on_fail.value
    settings = _call(
        "Drift",
        mode=drift.mode,
        on_fail=_Unquoted(f"<Action.{action.upper()}: '{action}'>"),
        median=levels(drift.median),
        p5=levels(drift.p5),
        p95=levels(drift.p95),
        trailing=drift.trailing,
        psi=levels(drift.psi),
        min_sample=drift.min_sample,
        mean_ratio=drift.mean_ratio,
        null_ratio=drift.null_ratio,
    )
    return digest(settings, training and _call("Training", **_training(training)), is_measure)


def learned_checks_digest(field: Field, learned: FieldProfile, profile: Profile) -> str:
    scale, grid = learned.scale, learned.grid
    facts = {
        "role": learned.role.value,
        "kind": learned.kind,
        "training": _training(learned.training),
        "limits": {name: {"worst": limit.worst, "stops": limit.stops} for name, limit in learned.limits.items()},
        "scale": scale
        and {
            "low": scale.low,
            "high": scale.high,
            "levels": scale.levels,
            "span": scale.span,
            "small": scale.small,
            "medians": scale.medians,
            "by_ratio": scale.by_ratio,
            "crosses_zero": scale.crosses_zero,
        },
        "grid": grid
        and {"decimals": grid.decimals, "chances": grid.chances, "values": grid.values, "sparse": grid.sparse},
        "usual": learned.usual,
        "codes": learned.codes,
        "common_codes": learned.common_codes,
        "domain": learned.domain,
        "hours": learned.hours,
        "lines": [
            {
                "other": line.other,
                "slope": line.slope,
                "intercept": line.intercept,
                "tolerance": line.tolerance,
                "within": line.within,
            }
            for line in learned.lines
        ],
        # A profile leaves out a spell of 0, which then counts as the whole number.
        "exclusions": [{"other": one.other, "pairs": one.pairs, "spell": one.spell or 0} for one in learned.exclusions],
    }
    if learned.digests:
        facts |= {"codes": learned.digests, "training": _training(learned.code_training)}
    # A profile whose keys were only reordered is the same profile.
    return digest(json.dumps(facts, sort_keys=True), profile.window_size, profile.windows, field.column.sensitive)


def _training(of: Training) -> dict[str, Any]:
    return {"null_share": of.null_share, "mean": of.mean, "edges": of.edges, "codes": of.codes, "shares": of.shares}


def _key_type(spec: ColumnSpec) -> str:
    kind = spec.type.value
    single = f"Decimal(precision=38, scale={spec.scale})" if kind == "decimal" else _KEY_TYPES[kind]
    return f"List({single})" if spec.repeated else single


def _demands(field: Field) -> Iterator[str]:
    """One text for each of the field's value rules. A new kind of rule adds its own, where a field uses it."""
    kind = field.column.type.value
    if not field.nullable:
        yield "a value"
    if kind in ("float", "double"):
        yield "a finite number"
    if field.min is not None or field.max is not None:
        yield _bounds(field.min, field.max) + (f" {field.unit}" if field.unit else "")
    elif kind == "timestamp":
        yield "a plausible time"
    if field.values is not None:
        more = len(field.values) - _QUOTED_VALUES
        listed = ", ".join(map(_quoted, field.values[:_QUOTED_VALUES])) + (f" and {more} more" if more > 0 else "")
        yield f"one of {'the listed values' if field.column.sensitive else listed}"
    if kind == "uuid":
        yield "a uuid"
    if field.pattern is not None:
        yield f"a match for {field.pattern}"
    if field.min_length is not None or field.max_length is not None:
        yield _bounds(field.min_length, field.max_length)


def _bounds(low: object, high: object) -> str:
    if low is None:
        return f"at most {_quoted(high)}"
    return f"at least {_quoted(low)}" if high is None else f"{_quoted(low)} to {_quoted(high)}"


def _quoted(value: object) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, Decimal):
        whole, _, fraction = f"{value:f}".partition(".")
        return f"{whole}.{fraction.rstrip('0')}".removesuffix(".")
    if isinstance(value, str | bytes):
        return _spelt(value[:_QUOTED_CHARS]) + "…" * (len(value) > _QUOTED_CHARS)
    return _spelt(value).removesuffix(".0")


@dataclass(frozen=True)
class _Unquoted:
    text: str


def _call(name: str, /, *values: object, **named: object) -> _Unquoted:
    arguments = [*map(_spelt, values), *(f"{key}={_spelt(value)}" for key, value in named.items())]
    return _Unquoted(f"{name}({', '.join(arguments)})")


def _spelt(value: object) -> str:
    """Only the language's own literals are left to `repr`."""
    if type(value) in _PLAIN:
        return repr(value)
    match value:
        case _Unquoted():
            return value.text
        case list():
            return f"[{', '.join(map(_spelt, value))}]"
        case tuple() if type(value) is tuple:
            return f"({', '.join(map(_spelt, value))}{',' * (len(value) == 1)})"
        case Decimal():
            return f"Decimal('{value}')"
        case datetime() if value.utcoffset() == timedelta():
            zone = _Unquoted("datetime.timezone.utc")
            return _call("datetime.datetime", value.year, value.month, value.day, *_clock(value), tzinfo=zone).text
        case date() if not isinstance(value, datetime):
            return _call("datetime.date", value.year, value.month, value.day).text
        case time():
            return _call("datetime.time", *_clock(value)).text
        case timedelta():
            parts = {"days": value.days, "seconds": value.seconds, "microseconds": value.microseconds}
            return _call("datetime.timedelta", **{unit: count for unit, count in parts.items() if count}).text
    raise TypeError(f"a {type(value).__name__} has no spelling that is sure to last")


def _clock(value: datetime | time) -> tuple[int, ...]:
    parts = value.hour, value.minute, value.second, value.microsecond
    return parts[: 4 if value.microsecond else 3 if value.second else 2]
