"""Compiles the text of SQL and tries it on samples, so that a mistake shows when the contract is loaded."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import polars as pl

from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.sql.exact import (
    for_polars,
    is_rounded_literal,
    polars_would_round,
)
from gatekeeper.contract.sql.patterns import SMALLER_PATTERNS, pattern_size, patterns_in
from gatekeeper.contract.sql.predicate import Predicate, TextTooLong, compiled_stages, evaluated, inputs_of, problem_in
from gatekeeper.contract.sql.steps import SqlStep, in_single_operations, in_steps
from gatekeeper.contract.sql.tokens import checked_tokens, names_in
from gatekeeper.limits import MAX_SQL_PATTERN_SIZE

_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def compile_predicate(text: str, fields: Mapping[str, ColumnSpec]) -> Predicate:
    """`fields` are those that the rule may use, under the names that it knows them by."""
    predicate, dtype = compile_formula(text, fields)
    if dtype != pl.Boolean:
        raise Mistake(f"the SQL gives {dtype}, not true or false", "compare it with something, such as `… >= 0`")
    return predicate


def compile_formula(text: str, fields: Mapping[str, ColumnSpec]) -> tuple[Predicate, pl.DataType]:
    """An expression of any type, and that type."""
    written, used = checked_tokens(text, fields)
    decimals = [name for spec, name in used.items() if spec.type is FieldType.DECIMAL]
    written = _without_exponents(written) if decimals else written
    tokens = [*map(for_polars, written)] if decimals else written
    steps, columns = in_steps(tokens, used.values()), tuple(used)
    if sum(map(pattern_size, patterns_in(text))) > MAX_SQL_PATTERN_SIZE:
        message = f"the patterns of the SQL are larger than the limit of {MAX_SQL_PATTERN_SIZE:,}"
        raise Mistake(message, SMALLER_PATTERNS)
    formula = _parsed(text, steps, used)
    try:
        result = formula.evaluate(pl.DataFrame(schema={spec.name: spec.dtype for spec in used}).clear(1))
        _try_casts(formula, tokens, used.values())
        if any(step.replaced for step in steps):
            _try_replacements(formula, steps)
    except _POLARS_ERRORS as error:
        message = f"the SQL cannot be evaluated: {problem_in(error, columns)}"
        raise Mistake(message, _evaluation_hint(error, columns)) from None
    if decimals:
        operations = in_single_operations(written, used.values())
        # The result of a repair is cut to its field's scale in any case, so a quotient need not be endless.
        always = result.dtype == pl.Boolean and polars_would_round(operations, decimals)
        formula = replace(formula, operations=tuple(operations), always_exact=always)
    return formula, result.dtype


def check_syntax(text: str) -> None:
    """Raises the Mistake of SQL that no fields could make right."""
    tokens, used = checked_tokens(text, {name: ColumnSpec(name, (name,), FieldType.STRING) for name in names_in(text)})
    _parsed(text, in_steps(tokens, used.values()), used)


def _parsed(text: str, steps: Sequence[SqlStep], used: Mapping[ColumnSpec, str]) -> Predicate:
    try:
        return Predicate(text, tuple(used), compiled_stages(steps, used.values()))
    except _POLARS_ERRORS as error:
        message = f"the SQL is not one whole expression that a rule can use: {problem_in(error, tuple(used))}"
        raise Mistake(message, "write it as you would after WHERE") from None


def _without_exponents(tokens: Sequence[str]) -> list[str]:
    """polars takes 1e9 for a double, and would round a decimal to compare it with that. A factor is left as it is."""
    plain = list(tokens)
    for at, token in enumerate(tokens):
        is_factor = not {"*", "/"}.isdisjoint(tokens[max(0, at - 2) : at + 2])
        if is_rounded_literal(token) and not is_factor and re.fullmatch(r"[0-9.]{1,12}[eE][+-]?1?[0-9]", token):
            plain[at] = f"{Decimal(token):f}"
    return plain


def _evaluation_hint(error: BaseException, columns: Sequence[ColumnSpec]) -> str:
    if isinstance(error, TextTooLong):
        return "do not replace what an inner replace() has put in"
    hint = "check its syntax and the types of its fields"
    if any(spec.value_dtype.is_temporal() for spec in columns):
        return f"{hint}, and name a literal's type, as in date '2026-01-31' or timestamp '2026-01-31 13:45:00'"
    return hint


def _try_casts(predicate: Predicate, tokens: Sequence[str], names: Collection[str]) -> None:
    """Raises for a cast that would fail for every record. It takes a value to find one: null can be cast to anything.

    The sample's values may be at fault instead, so each cast is then tried alone, as one that forgives any value.
    """
    sample = _sample(predicate.columns, "1")
    with suppress(pl.exceptions.PolarsError):
        predicate.evaluate(sample)
        return
    steps, frame = in_steps(tokens, names, casts_apart=True), inputs_of(predicate.columns, sample)
    for step, stage in zip(steps, compiled_stages(steps, names), strict=True):
        try:
            frame = evaluated([stage], frame)
        except pl.exceptions.PolarsError:
            if step.tokens[0] == "try_cast":
                raise
            return


def _try_replacements(predicate: Predicate, steps: Sequence[SqlStep]) -> None:
    """Raises if the text passes its limit on a sample of the words replaced: such a rule is slow for every record."""
    words = dict.fromkeys(step.replaced[1][1:-1] for step in steps if step.replaced and step.replaced[1][0] == "'")
    try:
        predicate.evaluate(_sample(predicate.columns, "".join(words) or "1"))
    except pl.exceptions.PolarsError as error:
        if isinstance(error, TextTooLong):
            raise


def _sample(columns: Sequence[ColumnSpec], text: str) -> pl.DataFrame:
    values = {FieldType.STRING: text, FieldType.UUID: text, FieldType.BYTES: text.encode()}
    return pl.DataFrame(
        [
            pl.Series(spec.name, [values.get(spec.type, 1)]).cast(spec.value_dtype, strict=False)
            if not spec.dtype.is_nested()
            else pl.Series(spec.name, [None], spec.dtype)
            for spec in columns
        ]
    )
