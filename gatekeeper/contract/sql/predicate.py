"""Compiled SQL, and its evaluation on a frame, a stage at a time."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_

import polars as pl
import polars.selectors as cs

from gatekeeper.columns.columns import INTEGERS, ColumnSpec, FieldType
from gatekeeper.columns.decimals import exact_of, split_objects, true_list
from gatekeeper.contract.sql.exact import (
    Column,
    ExactNumbers,
    evaluate_exactly,
)
from gatekeeper.contract.sql.steps import SqlStep
from gatekeeper.limits import MAX_SQL_TEXT_BYTES


class TextTooLong(pl.exceptions.ComputeError):
    """A polars error, so that it costs its record what any other error in the SQL does."""

    def __init__(self) -> None:
        super().__init__(f"it builds a text longer than the limit of {MAX_SQL_TEXT_BYTES:,} bytes")


@dataclass(frozen=True)
class _CompiledStep:
    value: pl.Expr
    text_bytes: pl.Expr | None
    """The most text that it builds for a whole frame, if it can build more than it reads."""
    last_reads: tuple[str, ...]
    """The columns that no later stage reads."""


@dataclass(frozen=True)
class Predicate:
    text: str
    columns: tuple[ColumnSpec, ...]
    stages: tuple[_CompiledStep, ...] = field(compare=False, repr=False)
    operations: tuple[SqlStep, ...] = field(default=(), compare=False, repr=False)
    """The same for exact arithmetic. There are none unless it reads a decimal."""
    always_exact: bool = field(default=False, compare=False, repr=False)

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """Those that it reads of a frame."""
        return (*(spec.name for spec in self.columns), *(spec.exact for spec in self._decimals))

    @cached_property
    def _decimals(self) -> list[ColumnSpec]:
        return [spec for spec in self.columns if spec.type is FieldType.DECIMAL]

    def evaluate(self, frame: pl.DataFrame) -> pl.Series:
        """The value for each row of the contract's columns. Raises a PolarsError if any row does."""
        (rows, values), *others = self.evaluate_in_parts(frame)
        if not others:
            return values
        ((other_rows, more),) = others
        if values.dtype == more.dtype != pl.Object:
            values = pl.concat([values, more])
        else:
            values = pl.Series("c", values.to_list() + more.to_list(), dtype=pl.Object)
        return values.gather(pl.Series([*rows, *other_rows]).arg_sort())

    def evaluate_in_parts(self, frame: pl.DataFrame) -> list[tuple[Sequence[int], pl.Series]]:
        """Rows and their values: of those that polars can judge, and apart from them of those that it would round.

        A decimal's column may be one of Python's objects, as `true_values` gives it. So is a column of results that
        are exact numbers.
        """
        every_row = range(frame.height)
        if not self.operations:
            return [(every_row, self._by_polars(frame))]
        for spec in self._decimals:
            if (given := frame.get_column(spec.name)).dtype == pl.Object:
                frame = frame.with_columns(split_objects(given.to_list(), spec))
        marks = [_is_filled(exact) for spec in self._decimals if (exact := exact_of(frame, spec.name)) is not None]
        if self.always_exact or (marks and (rounded := reduce(or_, marks)).all()):
            return [(every_row, self._exactly(frame))]
        if not marks:
            return [(every_row, self._unless_too_long(frame))]
        return [
            ((~rounded).arg_true().to_list(), self._unless_too_long(frame.filter(~rounded))),
            (rounded.arg_true().to_list(), self._exactly(frame.filter(rounded))),
        ]

    def _by_polars(self, frame: pl.DataFrame) -> pl.Series:
        return evaluated(self.stages, inputs_of(self.columns, frame)).to_series(-1).alias("c")

    def _unless_too_long(self, frame: pl.DataFrame) -> pl.Series:
        """A sum or a product of values that polars holds may still pass its 38 digits."""
        try:
            return self._by_polars(frame)
        except pl.exceptions.PolarsError as error:
            # Callers halve a frame that fails, so a record gets here by itself, whatever its batch.
            if frame.height != 1 or isinstance(error, TextTooLong):
                raise
            with suppress(pl.exceptions.PolarsError):
                return self._exactly(frame)
            raise

    def _exactly(self, frame: pl.DataFrame) -> pl.Series:
        inputs: dict[str, Column] = {}
        for spec, column in zip(self.columns, inputs_of(self.columns, frame), strict=False):
            inputs[column.name] = column
            if spec.type is FieldType.DECIMAL:
                inputs[column.name] = ExactNumbers.of(true_list(column, exact_of(frame, spec.name)), spec.scale)
        found = evaluate_exactly(self.operations, inputs, frame.height)
        return (
            pl.Series("c", found.decimals(), dtype=pl.Object) if isinstance(found, ExactNumbers) else found.alias("c")
        )


def _is_filled(exact: pl.Series) -> pl.Series:
    if isinstance(exact.dtype, pl.List):
        return (exact.list.drop_nulls().list.len() > 0).fill_null(False)
    return exact.is_not_null()


def problem_in(error: BaseException, columns: Sequence[ColumnSpec]) -> str:
    """What polars said, with the fields under their own names."""
    names = {f"c{index}": spec.name for index, spec in enumerate(columns)}
    problem = re.split(r"\n| for \d+ out of \d+ values", str(error), maxsplit=1)[0]
    return re.sub(r"\bc\d+\b", lambda match: names.get(match[0], match[0]), problem)


def compiled_stages(steps: Sequence[SqlStep], inputs: Iterable[str]) -> tuple[_CompiledStep, ...]:
    columns = {*inputs, *(step.name for step in steps)}
    stages: list[_CompiledStep] = []
    read_later: set[str] = set()
    for step in reversed(steps):
        reads = Counter(token for token in step.tokens if token in columns)
        value, text_bytes = pl.sql_expr(f"({' '.join(_with_true_divisions(step.tokens))})"), _text_bytes(step, reads)
        if step.guard:
            value = pl.when(step.guard).then(value)
            text_bytes = None if text_bytes is None else pl.when(step.guard).then(text_bytes)
            reads[step.guard] += 1
        # Adding the rows' numbers times zero stretches a constant over them.
        total = None if text_bytes is None else (text_bytes + 0.0 * pl.col("row")).sum()
        stages.append(_CompiledStep(value.alias(step.name), total, tuple(reads.keys() - read_later)))
        read_later |= reads.keys()
    return tuple(reversed(stages))


def _with_true_divisions(tokens: Sequence[str]) -> Iterator[str]:
    """With each constant divisor stretched over the rows.

    polars multiplies several rows by a constant's reciprocal, but divides a single one. So 6398 / 100 would be 63.98 or
    63.980000000000004, by the size of the batch.
    """
    in_divisor = False
    for token in tokens:
        yield f"({token} + 0 * row)" if in_divisor and token.lstrip(".")[:1].isdigit() else token
        in_divisor = token == "/" or (in_divisor and token.lower() in ("(", "-", "+", "cast", "pow", "power"))


def _text_bytes(step: SqlStep, reads: Mapping[str, int]) -> pl.Expr | None:
    def size(text: pl.Expr) -> pl.Expr:
        return text.str.len_bytes().fill_null(0).cast(pl.Float64)

    if step.replaced:
        text, old, new = (pl.sql_expr(argument).cast(pl.String) for argument in step.replaced)
        text = pl.when(pl.col("row") >= 0).then(text)
        return size(text) + text.str.count_matches(old, literal=True).fill_null(0) * (size(new) - size(old))
    if not any(token.lower() in ("||", "concat") for token in step.tokens):
        return None
    literals = sum(len(token.encode()) for token in step.tokens if token.startswith("'"))
    texts = (size((cs.by_name(name) & cs.string()).as_expr()) * n for name, n in reads.items())
    return pl.sum_horizontal(pl.lit(float(literals)), *texts)


def inputs_of(columns: Sequence[ColumnSpec], frame: pl.DataFrame) -> pl.DataFrame:
    inputs = [_wide_column(spec).alias(f"c{index}") for index, spec in enumerate(columns)]
    # The numbers of the rows keep the frame's height where the SQL has no field.
    return frame.select(*inputs, row=pl.int_range(pl.len()))


def evaluated(stages: Sequence[_CompiledStep], frame: pl.DataFrame) -> pl.DataFrame:
    """The last stage's value is the last column."""
    for done, stage in enumerate(stages):
        if stage.text_bytes is not None and frame.select(stage.text_bytes).item() > MAX_SQL_TEXT_BYTES:
            if frame.height == 1:
                raise TextTooLong
            half = frame.height // 2
            return pl.concat([evaluated(stages[done:], frame[:half]), evaluated(stages[done:], frame[half:])])
        # with_columns, unlike select, stretches a constant over every row.
        frame = frame.with_columns(stage.value)
        for name in stage.last_reads:
            frame.drop_in_place(name)
    return frame


def _wide_column(spec: ColumnSpec) -> pl.Expr:
    wide: pl.DataType = spec.value_dtype
    if spec.type in INTEGERS:
        wide = pl.Int128()
    elif spec.type is FieldType.TIMESTAMP:
        # A SQL timestamp literal has no zone, and polars will not compare the two kinds.
        wide = pl.Datetime("us")
    return pl.col(spec.name).cast(pl.List(wide) if spec.repeated else wide)
