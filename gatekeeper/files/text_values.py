"""Text as values of a field's type: numbers, times, booleans and nulls, in the ways that people write them."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import polars as pl

from gatekeeper.columns.columns import (
    INTEGERS,
    MICROS_PER,
    NUMBERS,
    TIMES,
    ColumnSpec,
    FieldType,
    in_utc,
    instants,
    widen_floats,
)
from gatekeeper.files.cells import TEXTS, Cells, converted_cells
from gatekeeper.files.options import DateOrder, DecimalMark, FileOptions, OnNote
from gatekeeper.wording import HIDDEN, show

DATED = (FieldType.DATE, FieldType.TIMESTAMP)
_TEXT_NULLS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "\\N", "NaN")
"""Null in a text field, spelt exactly so. `None` can be a real value, and Null and Nan are people's names."""
_OTHER_NULLS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "(null)", "\\n", "none", "nil", "nat", "-", "–", "—")
"""Null in any other field, in upper or lower case. So is NaN, unless the field can hold it."""
_PERHAPS_NULL = ("None", "nan", "(null)", "-")
"""Text that stays text, though it is how some programs write a null."""
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", "falsch", "faux", "falso"), False),
}
Survey = Callable[[], Iterator[Mapping[ColumnSpec, pl.Series]]]
"""Lazily reads the file from its start, as the texts of each field. Its pieces do not depend on the chunk size."""

_VOTERS = 5000
"""How many values of a column in one piece are asked about the decimal mark."""
_LEAST_NUMBER_SHARE = 0.5
"""A column with fewer numbers among its values has no say on the decimal mark."""
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
"""Like 1.234 or 1,234: a fraction, or a thousand times as much."""
_ACCOUNTING_NEGATIVE = r"^(?:\(([0-9][0-9.,'’ ]*)\)|([0-9][0-9.,'’ ]*)-)$"
"""(12) and 12-, as accounts write a negative number."""
_EXACT_IN_A_DOUBLE = 2**53
_EXACT_WITH_EXPONENT = 10**11
"""From here on a spreadsheet writes 1.23457E+11, having dropped the other digits."""
_CLOCK = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9]|60)(?:[.,](?P<fraction>[0-9]+))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hour>[01]?[0-9]):?(?P<zone_minute>[0-5][0-9])?)"
_MOMENT = rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.+?)(?:(?:t|,? +){_CLOCK}\s*{_ZONE}?)?$"
_CLEAR_DATES = {
    r"^[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}$": "%Y-%m-%d",
    r"^[12][0-9]{7}$": "%Y%m%d",
    r"^[0-9]{1,2}-[a-z]+-[0-9]{4}$": "%d-%B-%Y",
    r"^[0-9]{1,2}-[a-z]+-[0-9]{2}$": "%d-%B-%y",
    r"^[a-z]+-[0-9]{1,2}-[0-9]{4}$": "%B-%d-%Y",
}
_YEAR_LAST = r"^[0-9]{1,2}-[0-9]{1,2}-[0-9]{4}$"
_SHORT_YEAR = r"^[0-9]{1,2}-[0-9]{1,2}-[0-9]{2}$"
_ORDERED_DATES = {
    DateOrder.DMY: {_YEAR_LAST: "%d-%m-%Y", _SHORT_YEAR: "%d-%m-%y"},
    DateOrder.MDY: {_YEAR_LAST: "%m-%d-%Y", _SHORT_YEAR: "%m-%d-%y"},
    DateOrder.YMD: {_SHORT_YEAR: "%y-%m-%d"},
}
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,9})?"
_ISO_WITHOUT_COLONS = r"^([0-9]{8}t[0-9]{2})([0-9]{2})([0-9]{2})"
_DAY_US = 86_400_000_000

_NEEDS_ORDER = r"^(?:[A-Za-z]+,? )?[0-9]{1,2}[-/. ]+[0-9]{1,2}[-/. ]+(?:[0-9]{4}|[0-9]{2})(?:$|[T ,])"
"""A date in digits that does not start with its year."""
_HAS_FULL_YEAR = r"^(?:[A-Za-z]+,? )?[0-9]{1,2}[-/. ]+[0-9]{1,2}[-/. ]+[0-9]{4}"


class AmbiguousValue(Exception):
    """A value can be read in two ways, and nothing in the file says which."""

    def __init__(self, row: int, spec: ColumnSpec, text: str, question: str, hint: str) -> None:
        self.row = row
        self.problem = f"{spec.name} is {HIDDEN if spec.sensitive else show(text)}, and {question}"
        self.hint = hint


class Conventions:
    """Which decimal mark and which order of day and month a file uses, from a flag or from its own values.

    The file is searched only when a value raises the question, and only as far as the first answer.
    """

    def __init__(self, options: FileOptions, survey: Survey, note: OnNote, delimiter: str = ",") -> None:
        self._options = options
        self._survey = survey
        self._unseen = survey()
        """One search for dates serves all fields, and goes on from where the last answer was found."""
        self._note = note
        self._delimiter = delimiter
        self._orders: dict[ColumnSpec, set[DateOrder]] = {}
        self._any_orders: set[DateOrder] = set()

    def decimal_mark(self, rows: pl.Series, texts: pl.Series, spec: ColumnSpec) -> DecimalMark:
        if not texts.str.contains("[.,．，]").any():
            return DecimalMark.POINT
        if self.known_mark:
            return self.known_mark
        doubtful = _plain_digits(texts).str.contains(_EITHER_WAY)
        if self._delimiter != ";" and spec.type not in INTEGERS:
            doubtful &= texts.str.contains(",")
        for at in doubtful.arg_true().head(1):
            question = "nothing in the file shows whether that is a fraction or thousands"
            raise AmbiguousValue(rows[at], spec, texts[at], question, "pass --decimal point or --decimal comma")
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
        unordered = texts.str.contains(_NEEDS_ORDER)
        if not unordered.any():
            return None
        rows, texts = rows.filter(unordered), texts.filter(unordered)
        day_first, month_first = _both_ways(texts, spec)
        readable = day_first.is_not_null() | month_first.is_not_null()
        for at in (readable & ~texts.str.contains(_HAS_FULL_YEAR)).arg_true().head(1):
            hint = "pass --date-order dmy, mdy or ymd"
            raise AmbiguousValue(rows[at], spec, texts[at], "a year of two digits could be any of its parts", hint)
        orders = self._orders_seen(spec)
        if len(orders) == 1:
            (order,) = orders
            self._note(f"{spec.name} was read with the {'day' if order == 'dmy' else 'month'} first (--date-order).")
            return order
        for at in (readable & day_first.ne_missing(month_first)).arg_true().head(1):
            doubt = "the file has dates both ways, so it does not show" if orders else "nothing in the file shows"
            question = f"{doubt} whether the day or the month comes first"
            raise AmbiguousValue(rows[at], spec, texts[at], question, "pass --date-order dmy or --date-order mdy")
        return DateOrder.DMY

    def _votes(self, texts: pl.Series, spec: ColumnSpec) -> tuple[int, int]:
        filled = texts.filter(texts.str.contains(r"\d"))
        marked = filled.filter(filled.str.contains("[.,．，]")).head(_VOTERS)
        point, comma = written_with(marked, DecimalMark.POINT), written_with(marked, DecimalMark.COMMA)
        if (point | comma).sum() < len(marked) * _LEAST_NUMBER_SHARE:
            return 0, 0
        # Where commas part the cells, 1.234 is what it seems to be.
        if self._delimiter == "," and spec.type not in INTEGERS:
            comma &= ~(point & marked.str.contains(".", literal=True))
        return int((point & ~comma).sum()), int((comma & ~point).sum())

    def _orders_seen(self, spec: ColumnSpec) -> set[DateOrder]:
        """Those that the field's own dates prove or, if they prove none, those of the other fields."""
        while spec not in self._orders and (piece := next(self._unseen, None)) is not None:
            for field, texts in piece.items():
                if field.type in DATED and (proven := _proven_orders(texts, field)):
                    self._orders.setdefault(field, proven)
                    self._any_orders |= proven
        return self._orders.get(spec, self._any_orders)


def read_texts(rows: pl.Series, texts: pl.Series, spec: ColumnSpec, conventions: Conventions | None = None) -> Cells:
    """A spelling of null must have been made null already, as `without_nulls` does.

    Without conventions the decimal mark is a point, and a date that needs an order is of the wrong type.
    """
    if spec.type in NUMBERS:
        mark = conventions.decimal_mark(rows, texts, spec) if conventions else DecimalMark.POINT
        values = read_numbers(texts, spec, mark)
    elif spec.type in TIMES:
        values = read_times(texts, spec, conventions.date_order(rows, texts, spec) if conventions else None)
    elif spec.type is FieldType.BOOLEAN:
        values = texts.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
    else:
        values = texts.cast(spec.value_dtype)
    return converted_cells(spec, rows, texts, values, partial(_advice, spec))


def without_nulls(cells: pl.Series, spec: ColumnSpec, options: FileOptions, note: OnNote) -> pl.Series:
    """The cells of a CSV column without the spaces around them, and null where they spell it."""
    stripped = cells.str.strip_chars()
    if spec.type in TEXTS:
        if not options.keep_spaces and (stripped != cells).any():
            note("Spaces around text were dropped, which the gate would not do (--keep-spaces).")
        texts = (cells if options.keep_spaces else stripped).fill_null("")
        null = texts.is_in(_text_nulls(spec, options))
        if options.nulls is None and not spec.sensitive:
            for word in texts.filter(null & (texts != "")).unique().sort():
                note(f"{word} in {spec.name} was read as null (--null).")
            field = options.fields_by_name.get(spec.name)
            listed = set(field.values or ()) if field else set()
            for word in sorted(set(texts.filter(texts.is_in(_PERHAPS_NULL)).unique()) - listed):
                note(f"{word!r} in {spec.name} was read as text, not as null (--null).")
    elif options.nulls is not None:
        texts, null = stripped, stripped.is_in(["", *options.nulls])
    elif spec.type in NUMBERS and stripped.cast(pl.Int64, strict=False).null_count() == stripped.null_count():
        return stripped
    else:
        nan = [] if spec.type in (FieldType.FLOAT, FieldType.DOUBLE) else ["nan"]
        texts, null = stripped, stripped.str.to_lowercase().is_in([*_OTHER_NULLS, *nan])
        if not nan and (stripped.str.to_lowercase() == "nan").any():
            note(f"NaN in {spec.name} was read as a value, not as null (--null).")
    return null_unless(~null, texts) if null.any() else texts


def _text_nulls(spec: ColumnSpec, options: FileOptions) -> list[str]:
    if options.nulls is not None:
        return list(options.nulls)
    words, field = pl.Series(_TEXT_NULLS), options.fields_by_name.get(spec.name)
    if field and field.values is not None:
        words = words.filter(~words.is_in([value for value in field.values if isinstance(value, str)]))
    elif field and field.pattern is not None:
        # Only NA is also a common code, and a loose pattern would let every other spelling through.
        words = words.filter((words != "NA") | ~words.str.contains(field.pattern))
    return words.to_list()


def _advice(spec: ColumnSpec, text: str) -> str | None:
    if spec.type in DATED:
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            return "it may be a spreadsheet's serial number, so format the cells as dates"
        if spec.type is FieldType.TIMESTAMP and re.fullmatch(r"\d{9,19}(\.\d+)?", text):
            return "if the number is a time, give the field its `epoch`"
        if re.match(_NEEDS_ORDER, text):
            return "--date-order sets the order of day and month"
    if spec.type in NUMBERS and re.fullmatch(r"[+-]?[\d.]*,[\d.,]+", text):
        return "--decimal sets the decimal mark"
    return None


def _both_ways(texts: pl.Series, spec: ColumnSpec) -> tuple[pl.Series, pl.Series]:
    moment = replace(spec, type=FieldType.TIMESTAMP, timezone="UTC")
    return read_times(texts, moment, DateOrder.DMY), read_times(texts, moment, DateOrder.MDY)


def _proven_orders(texts: pl.Series, spec: ColumnSpec) -> set[DateOrder]:
    day_first, month_first = _both_ways(texts.filter(texts.str.contains(_HAS_FULL_YEAR)).unique(), spec)
    proofs = {
        DateOrder.DMY: day_first.is_not_null() & month_first.is_null(),
        DateOrder.MDY: month_first.is_not_null() & day_first.is_null(),
    }
    return {order for order, proof in proofs.items() if proof.any()}


def _number_pattern(mark: str, thousands: str) -> str:
    groups = f"[{thousands} '’]"
    whole = f"[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+|[1-9][0-9]?(?:{groups}[0-9]{{2}})+{groups}[0-9]{{3}}|[0-9]+"
    return f"^[+-]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


_WRITTEN_WITH = {DecimalMark.POINT: _number_pattern(".", ","), DecimalMark.COMMA: _number_pattern(",", ".")}


def written_with(texts: pl.Series, mark: DecimalMark) -> pl.Series:
    """Whether each text is a number to someone who uses this decimal mark."""
    return _plain_digits(texts).str.contains(_WRITTEN_WITH[mark])


def read_numbers(texts: pl.Series, spec: ColumnSpec, mark: DecimalMark) -> pl.Series:
    """Null where a text is not a number of the field's type."""
    if mark is DecimalMark.POINT or spec.type in INTEGERS:
        values = _in_range(texts.cast(spec.value_dtype, strict=False), spec)
        if values.null_count() == texts.null_count():
            return values
    text = pl.col("text")
    digits = text.str.replace_all("[, '’]" if mark is DecimalMark.POINT else "[. '’]", "").str.replace(",", ".")
    plain = pl.when(text.str.contains(_WRITTEN_WITH[mark])).then(digits).when(~text.str.contains("[.,]")).then(text)
    plains = _plain_digits(texts).to_frame("text").select(plain).to_series()
    if spec.type not in INTEGERS:
        return plains.cast(spec.value_dtype, strict=False)
    with_exponent = null_unless(plains.str.contains("[eE]"), plains.cast(pl.Float64, strict=False))
    whole = plains.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
    return _in_range(whole.fill_null(_whole(with_exponent, _EXACT_WITH_EXPONENT)), spec)


def convert_numbers(numbers: pl.Series, spec: ColumnSpec) -> pl.Series:
    """Numbers of any width in the field's type. Null where it cannot hold one."""
    if numbers.dtype.is_float() and numbers.dtype != pl.Float64:
        numbers = numbers.cast(pl.Float64) if spec.type in INTEGERS else widen_floats(numbers)
    if numbers.dtype.is_decimal() or spec.type is FieldType.DECIMAL:
        return read_numbers(numbers.cast(pl.String), spec, DecimalMark.POINT)
    if spec.type in INTEGERS and numbers.dtype.is_float():
        numbers = _whole(numbers, _EXACT_IN_A_DOUBLE)
    return _in_range(numbers.cast(spec.value_dtype, strict=False), spec)


def null_unless(kept: pl.Series, values: pl.Series) -> pl.Series:
    """The values, with null wherever `kept` is not true."""
    return pl.select(pl.when(kept).then(values)).to_series()


def _whole(floats: pl.Series, limit: int) -> pl.Series:
    return null_unless((floats == floats.floor()) & (floats.abs() < limit), floats).cast(pl.Int64)


def _in_range(values: pl.Series, spec: ColumnSpec) -> pl.Series:
    return values.cast(pl.Int32, strict=False).cast(pl.Int64) if spec.type is FieldType.INT else values


def _plain_digits(texts: pl.Series) -> pl.Series:
    """Full-width digits, no-break spaces and other ways to write a minus as their plain forms."""
    if texts.str.contains(r"[^\x00-\x7f]").any():
        # Unicode's own normal form would also turn 10² into 102.
        plain = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789+-.,"} | {"\u2212": "-"}
        texts = texts.str.replace_many(plain | dict.fromkeys("\u00a0\u202f\u2009", " "))
    return texts.str.replace(_ACCOUNTING_NEGATIVE, "-${1}${2}") if texts.str.contains("[)-]$").any() else texts


def read_times(texts: pl.Series, spec: ColumnSpec, order: DateOrder | None) -> pl.Series:
    """Null where a text is not of the field's type, or needs an order that is not given."""
    if spec.type is FieldType.TIME:
        parts = texts.str.to_lowercase().str.extract_groups(f"^{_CLOCK}$").struct.unnest()
        micros = parts.select(_clock_us()).to_series()
        return (null_unless(micros < _DAY_US, micros) * 1000).cast(pl.Time)
    if spec.type is FieldType.DATE:
        if texts.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$").all():
            return texts.str.to_date("%Y-%m-%d", strict=False)
        return as_dates(_wall_clock(texts, order)["local"])
    if not spec.epoch:
        return _timestamps(texts, spec.timezone, order)
    numbers = texts.cast(pl.Float64, strict=False)
    ticks = from_epoch(texts.cast(pl.Int64, strict=False), spec).fill_null(from_epoch(numbers, spec))
    return ticks.fill_null(_timestamps(null_unless(numbers.is_null(), texts), spec.timezone, order))


def from_epoch(numbers: pl.Series, spec: ColumnSpec) -> pl.Series:
    assert spec.epoch
    if numbers.dtype.is_integer():
        return in_utc(instants(numbers.cast(pl.Int64, strict=False), spec.epoch), spec.timezone)
    # A double has too few digits for a whole time in microseconds, so the fraction is scaled apart.
    floats, micros = numbers.cast(pl.Float64), MICROS_PER[spec.epoch]
    whole = instants(floats.floor().cast(pl.Int64, strict=False), spec.epoch).to_physical()
    fraction = ((floats - floats.floor()) * micros).round().cast(pl.Int64, strict=False)
    return in_utc((whole + fraction).cast(pl.Datetime("us")), spec.timezone)


def as_dates(local: pl.Series) -> pl.Series:
    """Spreadsheets and dataframes write a date as its midnight. Any other time is no date."""
    return null_unless(local.to_physical() % _DAY_US == 0, local).cast(pl.Date)


def _timestamps(texts: pl.Series, timezone: str, order: DateOrder | None) -> pl.Series:
    with suppress(pl.exceptions.PolarsError):
        for ending, layout in (("", ""), ("Z", "Z"), ("[+-][01][0-9]:?[0-5][0-9]", "%#z")):
            if texts.head(1).str.contains(f"{_ISO}{ending}$").all() and texts.str.contains(f"{_ISO}{ending}$").all():
                iso = texts.str.replace(" ", "T", literal=True)
                times = iso.str.to_datetime(f"%Y-%m-%dT%H:%M:%S%.f{layout}", time_unit="us", strict=False, cache=False)
                return times.dt.replace_time_zone("UTC") if ending else in_utc(times, timezone)
    local, offsets_us = _wall_clock(texts, order)
    zoned = (local.to_physical() - offsets_us).cast(pl.Datetime("us")).dt.replace_time_zone("UTC")
    return zoned.fill_null(in_utc(local, timezone))


def _wall_clock(texts: pl.Series, order: DateOrder | None) -> pl.DataFrame:
    """The columns `local`, and `offset_us` where the text names its zone."""
    spelt = texts.str.to_lowercase().str.replace(_ISO_WITHOUT_COLONS, "${1}:${2}:${3}")
    parts = spelt.str.extract_groups(_MOMENT).struct.unnest()
    date = pl.col("date")
    layouts = _CLEAR_DATES | (_ORDERED_DATES[order] if order else {})
    day = pl.coalesce(
        pl.when(date.str.contains(shape)).then(date).str.to_date(layout, strict=False)
        for shape, layout in layouts.items()
    )
    clock_us = pl.when(pl.col("hour").is_null()).then(0).otherwise(_clock_us())
    offset_us = (_part_as_number("zone_hour") * 60 + _part_as_number("zone_minute")) * 60_000_000
    return parts.with_columns(date.str.replace_all("[-/., ]+", "-")).select(
        local=(day.cast(pl.Int64) * _DAY_US + clock_us).cast(pl.Datetime("us")),
        offset_us=pl.when(pl.col("sign") == "-").then(-offset_us).when(pl.col("zone").is_not_null()).then(offset_us),
    )


def _clock_us() -> pl.Expr:
    hour, half = pl.col("hour").cast(pl.Int64), pl.col("half")
    hours = pl.when(half.is_null() & (hour < 24)).then(hour).when(hour <= 12).then(hour % 12 + (half == "p") * 12)
    fraction_us = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    return ((hours * 60 + _part_as_number("minute")) * 60 + _part_as_number("second")) * 1_000_000 + fraction_us


def _part_as_number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64).fill_null(0)
