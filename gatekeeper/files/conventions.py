"""Which decimal mark and which order of day and month a file uses, from a flag or from its own values."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import polars as pl

from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.files.cells import INTEGERS, NUMBERS
from gatekeeper.files.numbers import reads_either_way, written_with
from gatekeeper.files.options import DateOrder, DecimalMark, FileOptions, OnNote
from gatekeeper.files.times import HAS_FULL_YEAR, NEEDS_ORDER, read_times
from gatekeeper.wording import HIDDEN, show

Survey = Callable[[], Iterable[Mapping[ColumnSpec, pl.Series]]]
"""Reads the file from its start, as the texts of each field. Its pieces do not depend on the chunk size."""

_VOTERS = 5000
"""How many values of a column in one piece are asked about the decimal mark."""
_MOSTLY = 0.5


class Ambiguous(Exception):
    """A value can be read in two ways, and nothing in the file says which."""

    def __init__(self, row: int, spec: ColumnSpec, text: str, question: str, hint: str) -> None:
        self.row = row
        self.problem = f"{spec.name} is {HIDDEN if spec.sensitive else show(text)}, and {question}"
        self.hint = hint


class Conventions:
    """The file is searched only when a value raises the question, and only as far as the first answer."""

    def __init__(self, options: FileOptions, survey: Survey, note: OnNote, delimiter: str = ",") -> None:
        self._options = options
        self._survey = survey
        self._note = note
        self._delimiter = delimiter
        self._orders: dict[ColumnSpec, set[DateOrder]] = {}
        self._any_orders: set[DateOrder] = set()

    def decimal_mark(self, rows: pl.Series, texts: pl.Series, spec: ColumnSpec) -> DecimalMark:
        if not texts.str.contains("[.,．，]").any():
            return DecimalMark.POINT
        if self.known_mark:
            return self.known_mark
        doubtful = reads_either_way(texts)
        if self._delimiter != ";" and spec.type not in INTEGERS:
            doubtful &= texts.str.contains(",")
        for at in doubtful.arg_true().head(1):
            question = "nothing in the file shows whether that is a fraction or thousands"
            raise Ambiguous(rows[at], spec, texts[at], question, "pass --decimal point or --decimal comma")
        return DecimalMark.POINT

    @cached_property
    def known_mark(self) -> DecimalMark | None:
        """One for the whole file, by majority: a stray 3,5 must not turn every 1.234 into thousands."""
        if self._options.decimal:
            return self._options.decimal
        for piece in self._survey():
            votes = [self._votes(texts, spec) for spec, texts in piece.items() if spec.type in NUMBERS]
            points, commas = sum(point for point, _ in votes), sum(comma for _, comma in votes)
            if commas > points:
                self._note("Numbers were read with a decimal comma (--decimal).")
                return DecimalMark.COMMA
            if points:
                return DecimalMark.POINT
        return None

    def date_order(self, rows: pl.Series, texts: pl.Series, spec: ColumnSpec) -> DateOrder | None:
        if self._options.date_order or spec.type is FieldType.TIME:
            return self._options.date_order
        unordered = texts.str.contains(NEEDS_ORDER)
        if not unordered.any():
            return None
        rows, texts = rows.filter(unordered), texts.filter(unordered)
        day_first, month_first = _both_ways(texts, spec)
        readable = day_first.is_not_null() | month_first.is_not_null()
        for at in (readable & ~texts.str.contains(HAS_FULL_YEAR)).arg_true().head(1):
            hint = "pass --date-order dmy, mdy or ymd"
            raise Ambiguous(rows[at], spec, texts[at], "a year of two digits could be any of its parts", hint)
        orders = self._orders_seen(spec)
        if len(orders) == 1:
            (order,) = orders
            self._note(f"{spec.name} was read with the {'day' if order == 'dmy' else 'month'} first (--date-order).")
            return order
        for at in (readable & day_first.ne_missing(month_first)).arg_true().head(1):
            doubt = "the file has dates both ways, so it does not show" if orders else "nothing in the file shows"
            question = f"{doubt} whether the day or the month comes first"
            raise Ambiguous(rows[at], spec, texts[at], question, "pass --date-order dmy or --date-order mdy")
        return DateOrder.DMY

    def _votes(self, texts: pl.Series, spec: ColumnSpec) -> tuple[int, int]:
        filled = texts.filter(texts.str.contains(r"\d"))
        marked = filled.filter(filled.str.contains("[.,．，]")).head(_VOTERS)
        point, comma = written_with(marked, DecimalMark.POINT), written_with(marked, DecimalMark.COMMA)
        if (point | comma).sum() < len(marked) * _MOSTLY:
            return 0, 0
        # Where commas part the cells, 1.234 is what it seems to be.
        if self._delimiter == "," and spec.type not in INTEGERS:
            comma &= ~(point & marked.str.contains(".", literal=True))
        return int((point & ~comma).sum()), int((comma & ~point).sum())

    def _orders_seen(self, spec: ColumnSpec) -> set[DateOrder]:
        """Those that the field's own dates prove or, if they prove none, those of the other fields."""
        while spec not in self._orders and (piece := next(self._unseen, None)) is not None:
            for field, texts in piece.items():
                if field.type in (FieldType.DATE, FieldType.TIMESTAMP) and (proven := _proven(texts, field)):
                    self._orders.setdefault(field, proven)
                    self._any_orders |= proven
        return self._orders.get(spec, self._any_orders)

    @cached_property
    def _unseen(self) -> Iterator[Mapping[ColumnSpec, pl.Series]]:
        """One search serves all fields, and goes on from where the last answer was found."""
        return iter(self._survey())


class FixedConventions(Conventions):
    """For a frame in memory, which has no flags: a date that needs an order is of the wrong type."""

    def __init__(self) -> None:
        super().__init__(FileOptions(decimal=DecimalMark.POINT), list, lambda _: None)

    def date_order(self, rows: pl.Series, texts: pl.Series, spec: ColumnSpec) -> DateOrder | None:
        return None


def _both_ways(texts: pl.Series, spec: ColumnSpec) -> tuple[pl.Series, pl.Series]:
    moment = replace(spec, type=FieldType.TIMESTAMP, timezone="UTC")
    return read_times(texts, moment, DateOrder.DMY), read_times(texts, moment, DateOrder.MDY)


def _proven(texts: pl.Series, spec: ColumnSpec) -> set[DateOrder]:
    day_first, month_first = _both_ways(texts.filter(texts.str.contains(HAS_FULL_YEAR)).unique(), spec)
    proofs = {
        DateOrder.DMY: day_first.is_not_null() & month_first.is_null(),
        DateOrder.MDY: month_first.is_not_null() & day_first.is_null(),
    }
    return {order for order, proof in proofs.items() if proof.any()}
