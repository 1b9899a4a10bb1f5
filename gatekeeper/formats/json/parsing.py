"""Parses the bytes of one JSON value, strictly and within the limits, and says why where it cannot."""

import json
from codecs import BOM_UTF8
from contextlib import suppress
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, ROUND_UP, Context, Decimal
from functools import cache
from typing import Any

import msgspec
import numpy as np

from gatekeeper.columns.cells import keys_fault
from gatekeeper.columns.columns import TOO_LONG, TOO_MANY_VALUES
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.limits import MAX_DECIMAL_DIGITS, MAX_NAME_CHARS, MAX_RECORD_CHARS, MAX_RECORD_DEPTH, MAX_RECORD_VALUES

LONG_JSON_CHARS = 2 * MAX_RECORD_VALUES
"""JSON takes two characters for a value, so no shorter text can hold too many."""
_SHORT_CHARS = min(2 * MAX_RECORD_DEPTH, MAX_NAME_CHARS)
"""No whole value of at most this length can pass any limit."""
TOO_DEEP = f"is nested more deeply than the limit of {MAX_RECORD_DEPTH} levels"
_MEASURED_CHARS = 2**22
_FURTHEST_EXPONENT = 2 * MAX_DECIMAL_DIGITS
"""Past any decimal's limit, and well short of where Python's arithmetic on a decimal overflows."""
_UNBOUNDED = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[], rounding=ROUND_UP)
"""Rounding up keeps a number too small even for this from turning into zero."""


def exact_number(text: str) -> Decimal:
    """A number with a point or an exponent. One further out than the furthest exponent is moved in to it."""
    number = _UNBOUNDED.create_decimal(text)
    if number.is_finite() and abs(number.adjusted()) <= _FURTHEST_EXPONENT:
        return number
    if not number:
        return Decimal(0)
    exponent = -_FURTHEST_EXPONENT if number.adjusted() < 0 else _FURTHEST_EXPONENT
    return Decimal((number.is_signed(), (1,), exponent))


_QUICK = msgspec.json.Decoder().decode
_EXACT = msgspec.json.Decoder(float_hook=exact_number).decode
_OVERFLOWING = msgspec.json.Decoder(float_hook=float).decode


def parse_bodies(bodies: list[bytes], *, exact: bool) -> list[Any]:
    """What `parse_body` gives for each."""
    if max(map(len, bodies), default=0) <= _SHORT_CHARS:
        with suppress(ValueError):
            return [*map(_EXACT if exact else _QUICK, bodies)]
    return [parse_body(body, exact=exact) for body in bodies]


def parse_body(body: bytes, *, exact: bool = False, depth: int = 0) -> Any:
    """The value, or a Finding. It lies `depth` levels inside a record. With `exact`, fractions are decimals."""
    if fault := _limit_fault(body, MAX_RECORD_DEPTH - depth):
        return fault
    try:
        try:
            value = (_EXACT if exact else _QUICK)(body)
        except msgspec.ValidationError:
            # 1e999 is good JSON. As infinity, it fails only where a rule looks at it.
            value = (_EXACT if exact else _OVERFLOWING)(body)
    except msgspec.ValidationError:
        return not_json("holds a number that is too long")
    except ValueError:
        return not_json(_problem(body))
    return (len(body) > MAX_NAME_CHARS and keys_fault(value)) or value


@cache
def not_json(problem: str) -> Finding:
    """Records that share one finding are judged and worded together."""
    return ReadingKind.MALFORMED_TEXT.finding(problem=f"the value {problem}")


def _limit_fault(body: bytes, most_levels: int) -> Finding | None:
    """Measured before parsing, so that the answer depends on neither the stack nor the memory that is left."""
    if len(body) <= LONG_JSON_CHARS and (
        len(body) <= most_levels or body.count(b"[") + body.count(b"{") <= most_levels
    ):
        return None
    meter = JsonMeter()
    meter.feed(body.decode("latin-1"))
    return meter.fault or (not_json(TOO_DEEP) if meter.deepest > most_levels else None)


def is_too_deep(text: str) -> bool:
    if len(text) <= MAX_RECORD_DEPTH or text.count("[") + text.count("{") <= MAX_RECORD_DEPTH:
        return False
    meter = JsonMeter()
    meter.feed(text)
    return meter.deepest > MAX_RECORD_DEPTH


def _problem(body: bytes) -> str:
    """msgspec gives its reasons only as sentences, so Python's own parser is asked. Neither quotes the value."""
    if not body.strip():
        return "is empty, which is neither JSON nor a tombstone"
    if body.startswith(BOM_UTF8):
        return "starts with a byte order mark, which JSON does not allow"
    constants: list[str] = []
    try:
        json.loads(body.decode(), parse_constant=constants.append, parse_int=len)
    except UnicodeDecodeError:
        return "has bytes that are not UTF-8"
    except json.JSONDecodeError as error:
        return f"is not JSON: {syntax_problem(error)}"
    if constants:
        return f"is not JSON: it has {constants[0]} without quotes"
    return "has an escape for half of a surrogate pair, which is no character"


def syntax_problem(error: json.JSONDecodeError) -> str:
    return error.msg.removesuffix(" at").lower()


class JsonMeter:
    """Finds where one JSON array or object ends and counts its values, a part at a time, without building them."""

    def __init__(self) -> None:
        self.chars = 0
        self._values = 1
        self.deepest = 0
        self._depth = 0
        self._in_string = False
        self._escaped = False
        self._last = 0

    @property
    def fault(self) -> Finding | None:
        return (
            TOO_LONG if self.chars > MAX_RECORD_CHARS else TOO_MANY_VALUES if self._values > MAX_RECORD_VALUES else None
        )

    def feed(self, text: str) -> int | None:
        """Where in this text the value ends, if it does."""
        for start in range(0, len(text), _MEASURED_CHARS):
            if (end := self._feed(text[start : start + _MEASURED_CHARS])) is not None:
                return start + end
        return None

    def _feed(self, text: str) -> int | None:
        data = text.encode("ascii", "replace")
        data = (b"_" + data[1:] if self._escaped else data).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaped = data.endswith(b"\\")
        codes = np.frombuffer(data, np.uint8)
        quotes = codes == ord('"')
        inside = np.logical_xor.accumulate(quotes) ^ self._in_string
        self._in_string = bool(inside[-1])
        # Of a string, only its closing quote is kept.
        places = np.flatnonzero(~inside & (codes > ord(" ")))
        signs = np.concatenate([np.array([self._last], np.uint8), codes[places]])
        opens, closes = (signs == ord("[")) | (signs == ord("{")), (signs == ord("]")) | (signs == ord("}"))
        depths = self._depth + (opens[1:].view(np.int8) - closes[1:].view(np.int8)).cumsum(dtype=np.int32)
        ends = np.flatnonzero(depths <= 0)
        kept = int(ends[0]) + 1 if len(ends) else len(places)
        # A value follows each comma, and each opening bracket that is not closed at once.
        self._values += int(np.count_nonzero(((signs[1:] == ord(",")) | (opens[:-1] & ~closes[1:]))[:kept]))
        if kept:
            self._depth, self._last = int(depths[kept - 1]), int(signs[kept])
            self.deepest = max(self.deepest, int(depths[:kept].max()))
        end = int(places[kept - 1]) + 1 if len(ends) else None
        self.chars += end or len(text)
        return end
