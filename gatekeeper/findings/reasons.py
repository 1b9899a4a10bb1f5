"""The reason codes and actions that headers, metrics, output and docs all share."""

from enum import StrEnum


class Reason(StrEnum):
    """Why a record was stopped. A record's first violation is the first in this order."""

    NOT_FRAMED = "not_framed"
    UNKNOWN_SCHEMA = "unknown_schema"
    UNSUPPORTED_FORMAT = "unsupported_format"
    UNDECODABLE = "undecodable"
    TOO_LARGE = "too_large"
    TOMBSTONE = "tombstone"

    MISSING_FIELD = "missing_field"
    UNREADABLE = "unreadable"
    WRONG_TYPE = "wrong_type"
    UNKNOWN_FIELD = "unknown_field"
    FIELD_ORDER = "field_order"

    NULL_VALUE = "null_value"
    NOT_FINITE = "not_finite"
    OUT_OF_RANGE = "out_of_range"
    NOT_ALLOWED = "not_allowed"
    PATTERN = "pattern"
    LENGTH = "length"
    DUPLICATE = "duplicate"
    LATE = "late"
    RULE = "rule"

    FAIL_SHARE = "fail_share"
    NULL_SHARE = "null_share"
    STUCK = "stuck"
    DRIFT = "drift"


REASON_RANK = {reason: rank for rank, reason in enumerate(Reason)}
WINDOW_REASONS = (Reason.FAIL_SHARE, Reason.NULL_SHARE, Reason.STUCK, Reason.DRIFT)
"""Those of the rules that judge a window as a whole."""


class Action(StrEnum):
    """What a violation does to its record: the values of `on_fail`."""

    QUARANTINE = "quarantine"
    WARN = "warn"
    DEFAULT = "default"
    HALT = "halt"

    @property
    def stops(self) -> bool:
        return self in (Action.QUARANTINE, Action.HALT)
