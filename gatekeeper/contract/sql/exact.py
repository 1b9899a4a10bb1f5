"""Evaluates SQL on decimals with no rounding, for the records and the operations that polars would round.

The expression is cut into steps of one operation each. A step that reads a decimal is worked out on Python's fractions,
and polars is left all the others. What is approximate in SQL stays so: a double, a root or a logarithm.
"""

import math
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any

import polars as pl

from gatekeeper.columns.columns import EXACT
from gatekeeper.columns.decimals import COLUMN_DIGITS
from gatekeeper.contract.sql.steps import SqlStep
from gatekeeper.limits import MAX_SQL_DIGITS

_MOST_BITS = math.ceil(MAX_SQL_DIGITS * math.log2(10))
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_Operation = Callable[..., Any]


class InexactSql(pl.exceptions.ComputeError):
    """A polars error, so that it costs its record what any other error in the SQL does."""


@dataclass(frozen=True)
class ExactNumbers:
    """A column of fractions, or of lists of them."""

    values: list[Any]
    scale: int = 0
    """The fewest places that one has as text."""

    @classmethod
    def of(cls, decimals: Sequence[Any], scale: int = 0) -> "ExactNumbers":
        return cls([*map(_fraction, decimals)], scale)

    def decimals(self) -> list[Decimal | None]:
        return [None if value is None else _decimal(value) for value in self.values]

    def floats(self) -> pl.Series:
        return pl.Series([None if value is None else _float(value) for value in self.values], dtype=pl.Float64)

    def texts(self) -> pl.Series:
        def text(number: Decimal) -> str:
            return f"{number:.{max(self.scale, -int(number.as_tuple().exponent))}f}"

        return pl.Series([None if one is None else text(one) for one in self.decimals()], dtype=pl.String)


Column = pl.Series | ExactNumbers


def is_rounded_literal(token: str) -> bool:
    """Whether polars would take this number for a double, or refuse it for its length."""
    return bool(_NUMBER.fullmatch(token)) and ("e" in token.lower() or sum(map(str.isdigit, token)) > COLUMN_DIGITS)


def polars_would_round(steps: Sequence[SqlStep], decimals: Collection[str]) -> bool:
    """Whether a decimal is divided, or meets a literal that polars rounds. Either is inexact for any value."""
    derived = set(decimals)
    for step in steps:
        if not derived.isdisjoint(step.tokens):
            derived.add(step.name)
            if "/" in step.tokens or "array_mean" in map(str.lower, step.tokens):
                return True
    return any(is_rounded_literal(token) for step in steps for token in step.tokens if token != "1e0")


def evaluate_exactly(steps: Sequence[SqlStep], inputs: Mapping[str, Column], height: int) -> Column:
    """`steps` have one operation each. Raises a PolarsError if any row does."""
    columns = dict(inputs)
    for step in steps:
        try:
            columns[step.name] = _Evaluation(step, columns, height).result()
        except ZeroDivisionError:
            raise InexactSql("division by zero") from None
    return columns[steps[-1].name]


class _Evaluation:
    """Of one step. Its `shape` is its words, with ? for each column or number, and `operands` are those."""

    def __init__(self, step: SqlStep, columns: Mapping[str, Column], height: int) -> None:
        self._step, self._columns, self._height = step, columns, height
        words, self._operands = list[str](), list[str]()
        for token in _signed(step.tokens, columns):
            is_operand = token in columns or _NUMBER.fullmatch(token) or token.lower() in ("null", "true", "false")
            is_operand = (is_operand and words[-1:] != ["is"] and words[-2:] != ["is", "not"]) or token[0] == "'"
            words.append("?" if is_operand else token.lower())
            self._operands += [token] if is_operand else []
        self._shape = " ".join(words)

    def result(self) -> Column:
        columns = [self._columns[token] for token in self._operands if token in self._columns]
        exact = any(isinstance(column, ExactNumbers) for column in columns)
        if not exact and (columns or not any(map(is_rounded_literal, self._operands))):
            return self._by_polars(ExactNumbers.floats)
        if any(isinstance(one, pl.Series) and one.dtype.is_float() for one in columns):
            return self._by_polars(ExactNumbers.floats)
        if self._shape.startswith("case "):
            return self._case()
        found = _operation(self._shape)
        if found is None or any(self._is_text(token) for token in self._operands):
            is_text = re.search(r"\|\||concat|text|varchar", self._shape) or any(map(self._is_text, self._operands))
            return self._by_polars(ExactNumbers.texts if is_text else ExactNumbers.floats)
        operation, dtype = found
        rows = zip(*map(self._values, self._operands), strict=True)
        if self._step.guard:
            reached = self._values(self._step.guard)
            results = [operation(*row) if go else None for row, go in zip(rows, reached, strict=True)]
        else:
            results = [operation(*row) for row in rows]
        if dtype is not None:
            return pl.Series(results, dtype=dtype)
        scale = max((one.scale for one in columns if isinstance(one, ExactNumbers)), default=0)
        return ExactNumbers([*map(_bounded, results)], scale)

    def _is_text(self, token: str) -> bool:
        column = self._columns.get(token)
        return token[0] == "'" or (isinstance(column, pl.Series) and column.dtype == pl.String)

    def _values(self, token: str) -> list[Any]:
        column = self._columns.get(token)
        if isinstance(column, ExactNumbers):
            return column.values
        if column is not None:
            return [*map(_fraction, column.to_list())] if column.dtype.is_numeric() else column.to_list()
        if token[0] == "'" or not _NUMBER.fullmatch(token):
            return [{"true": True, "false": False, "null": None}.get(token.lower(), token)] * self._height
        return [_fraction(Decimal(token))] * self._height

    def _case(self) -> Column:
        """The tests and the choice among numbers are made here. Results of another type are chosen by polars."""
        words = self._shape.split()
        roles = [before for before, word in pairwise(words) if word == "?"]
        named = [*zip(roles, self._operands, strict=True)]
        tests = [self._values(token) for role, token in named if role == "when"]
        if roles[0] == "case":
            subject = self._values(self._operands[0])
            tests = [[a is not None and a == b for a, b in zip(subject, test, strict=True)] for test in tests]
        chosen = [next((at for at, holds in enumerate(row) if holds), len(tests)) for row in zip(*tests, strict=True)]
        results = [token for role, token in named if role in ("then", "else")]
        if any(isinstance(self._columns.get(token), ExactNumbers) for token in results) and not any(
            map(self._is_text, results)
        ):
            values = [*map(self._values, results), [None] * self._height]
            return ExactNumbers([values[arm][row] for row, arm in enumerate(chosen)])
        arms = re.findall(r"(?:then|else) (.+?)(?= when | else | end$)", self._shape)
        remaining = iter([token for role, token in named if role not in ("case", "when")])
        arms = [re.sub(r"\?", lambda _: next(remaining), arm) for arm in arms]
        text = " ".join(f"when arm = {at} then {arm}" for at, arm in enumerate(arms))
        return self._by_polars(ExactNumbers.texts, f"case {text} end", arm=pl.Series(chosen, dtype=pl.Int64))

    def _by_polars(self, convert: Callable[[ExactNumbers], pl.Series], text: str = "", **more: pl.Series) -> pl.Series:
        step = self._step
        read = {name: self._columns[name] for name in (*step.tokens, step.guard or "") if name in self._columns}
        own = {name: convert(one) if isinstance(one, ExactNumbers) else one for name, one in read.items()}
        frame = pl.DataFrame({"row": pl.int_range(self._height, eager=True), **own, **more})
        value = pl.sql_expr(f"({text or ' '.join(map(for_polars, step.tokens))})")
        return frame.with_columns(result=pl.when(step.guard).then(value) if step.guard else value)["result"]


def for_polars(token: str) -> str:
    """A number of too many digits for polars becomes a double."""
    return f"{token}e0" if is_rounded_literal(token) and "e" not in token.lower() else token


def _signed(tokens: Sequence[str], columns: Collection[str]) -> list[str]:
    """A sign that is no operator becomes a part of its number."""
    joined: list[str] = []
    for token in tokens:
        before = joined[-2] if len(joined) > 1 else "("
        is_operator = before in columns or before.lower() in (")", "null") or _NUMBER.fullmatch(before)
        if joined[-1:] in (["+"], ["-"]) and token[0] not in "+-" and _NUMBER.fullmatch(token) and not is_operator:
            joined[-1] += token
        else:
            joined.append(token)
    return joined


def _fraction(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_fraction, value)]
    if isinstance(value, Decimal) and value and abs(value.adjusted()) > MAX_SQL_DIGITS:
        raise _too_long()
    return None if value is None else _bounded(Fraction(value))


def _bounded(value: Any) -> Any:
    if type(value) is Fraction and max(value.numerator.bit_length(), value.denominator.bit_length()) > _MOST_BITS:
        raise _too_long()
    return value


def _too_long() -> InexactSql:
    return InexactSql(f"exact arithmetic would take more than the limit of {MAX_SQL_DIGITS:,} digits")


def _decimal(value: Fraction) -> Decimal:
    places = value.denominator.bit_length()
    unscaled, rest = divmod(value.numerator * 10**places, value.denominator)
    if rest:
        raise InexactSql("a quotient has no last digit; round() it")
    return Decimal(unscaled).scaleb(-places, EXACT).normalize(EXACT)


def _float(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _strict(operation: _Operation) -> _Operation:
    """Null if any operand is."""

    def guarded(*operands: Any) -> Any:
        for operand in operands:
            if operand is None:
                return None
        return operation(*operands)

    return guarded


def _of_present(choose: _Operation) -> _Operation:
    """Nulls are passed over."""

    def chosen(*operands: Any) -> Any:
        present = [operand for operand in operands if operand is not None]
        return choose(present) if present else None

    return chosen


def _rounded(value: Fraction, places: Fraction = Fraction()) -> Fraction:
    """A half goes away from zero."""
    unit = Fraction(10) ** max(-MAX_SQL_DIGITS, min(int(places), MAX_SQL_DIGITS))
    return math.floor(abs(value) * unit + Fraction(1, 2)) * (-1 if value < 0 else 1) / unit


def _remainder(value: Fraction, divisor: Fraction) -> Fraction:
    return value - divisor * math.trunc(value / divisor)


def _between(value: Any, low: Any, high: Any) -> bool | None:
    tests = [None if a is None or b is None else a <= b for a, b in ((low, value), (value, high))]
    return False if False in tests else None if None in tests else True


def _among(value: Any, *choices: Any) -> bool | None:
    return None if value is None else True if value in choices else None if None in choices else False


def _negated(test: _Operation) -> _Operation:
    return lambda *operands: None if (answer := test(*operands)) is None else not answer


def _cast(forgives: bool, value: Fraction, digits: Any = None, places: Any = 0, *, scale: int = 0) -> Fraction | None:
    """To a decimal of so many digits, or of 38 with this `scale`. A half goes to the even digit, as in polars."""
    digits, places = (COLUMN_DIGITS, scale) if digits is None else (int(digits), int(places))
    result: Fraction = round(value, places)
    if abs(result) < 10 ** (digits - places):
        return result
    if forgives:
        return None
    raise InexactSql("a value has too many digits for the type that it is cast to")


_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "<>": operator.ne,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TESTS: dict[str, _Operation] = {
    **{f"? {sign} ?": _strict(compare) for sign, compare in _COMPARISONS.items()},
    "? is null": lambda value: value is None,
    "? is not null": lambda value: value is not None,
    "? is distinct from ?": operator.ne,
    "? is not distinct from ?": operator.eq,
    "? between ? and ?": _between,
    "? not between ? and ?": _negated(_between),
    "? in ( ? )": _among,
    "? not in ( ? )": _negated(_among),
    "array_contains ( ? )": lambda values, value: None if values is None else value in values,
}
_ARITHMETIC: dict[str, _Operation] = {
    **dict.fromkeys(("?", "( ? )", "+ ?"), _strict(lambda value: value)),
    "- ?": _strict(operator.neg),
    "? + ?": _strict(operator.add),
    "? - ?": _strict(operator.sub),
    "? * ?": _strict(operator.mul),
    "? / ?": _strict(operator.truediv),
    **dict.fromkeys(("? % ?", "mod ( ? )"), _strict(_remainder)),
    "abs ( ? )": _strict(abs),
    "ceil ( ? )": _strict(lambda value: Fraction(math.ceil(value))),
    "floor ( ? )": _strict(lambda value: Fraction(math.floor(value))),
    "round ( ? )": _strict(_rounded),
    "sign ( ? )": _strict(lambda value: Fraction((value > 0) - (value < 0))),
    **dict.fromkeys(("coalesce ( ? )", "ifnull ( ? )"), _of_present(operator.itemgetter(0))),
    "nullif ( ? )": lambda value, other: None if value == other else value,
    "greatest ( ? )": _of_present(max),
    "least ( ? )": _of_present(min),
    "array_sum ( ? )": _strict(lambda values: sum(filter(None, values), Fraction())),
    "array_mean ( ? )": _strict(lambda values: _of_present(lambda found: sum(found) / len(found))(*values)),
    "array_lower ( ? )": _strict(lambda values: _of_present(min)(*values)),
    "array_upper ( ? )": _strict(lambda values: _of_present(max)(*values)),
}


def _operation(shape: str) -> tuple[_Operation, pl.DataType | None] | None:
    """What a step of this shape does with a row's operands, and the type of its result if that is not a fraction."""
    shape = re.sub(r"\?(?: , \?)+", "?", shape)
    if shape in _TESTS:
        return _TESTS[shape], pl.Boolean()
    if shape in _ARITHMETIC:
        return _ARITHMETIC[shape], None
    if shape == "array_length ( ? )":
        return _strict(len), pl.Int64()
    cast = re.fullmatch(r"(?:(try_)?cast \( \? as|\? ::) (\w+)(?: \( \? \))?(?: \))?", shape)
    if cast and cast[2] == "boolean":
        return _strict(bool), pl.Boolean()
    if cast and cast[2] in ("hugeint", "decimal", "numeric"):
        return _strict(partial(_cast, bool(cast[1]), scale=0 if cast[2] == "hugeint" else 9)), None
    return None
