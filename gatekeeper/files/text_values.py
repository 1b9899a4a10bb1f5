"""Cells of text as values of a field's type, and the cells that mean null."""

import re
from functools import partial

import polars as pl

from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.files.cells import NUMBERS, TEXTS, TIMES, Cells, converted
from gatekeeper.files.conventions import Conventions
from gatekeeper.files.numbers import read_numbers, where
from gatekeeper.files.options import FileOptions, OnNote
from gatekeeper.files.times import NEEDS_ORDER, read_times

TEXT_NULLS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "\\N", "NaN")
"""In a text field, and in this case only: None is a fine holiday, and Null and Nan are people's names."""
OTHER_NULLS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "(null)", "\\n", "none", "nil", "nat", "-", "–", "—")
"""In any other field, and in any case. So is NaN, unless the field can hold it."""
_PERHAPS_NULL = ("None", "nan", "(null)", "-")
"""Text that stays text, though it is how some programs write a null."""
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", "falsch", "faux", "falso"), False),
}


def read_texts(rows: pl.Series, texts: pl.Series, spec: ColumnSpec, conventions: Conventions) -> Cells:
    """Texts that are already null where they mean null."""
    if spec.type in NUMBERS:
        values = read_numbers(texts, spec, conventions.decimal_mark(rows, texts, spec))
    elif spec.type in TIMES:
        values = read_times(texts, spec, conventions.date_order(rows, texts, spec))
    elif spec.type is FieldType.BOOLEAN:
        values = texts.str.to_lowercase().replace_strict(BOOLEANS, default=None, return_dtype=pl.Boolean)
    else:
        values = texts.cast(spec.value_dtype)
    return converted(spec, rows, texts, values, partial(_advice, spec))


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
        texts, null = stripped, stripped.str.to_lowercase().is_in([*OTHER_NULLS, *nan])
        if not nan and (stripped.str.to_lowercase() == "nan").any():
            note(f"NaN in {spec.name} was read as a value, not as null (--null).")
    return where(~null, texts) if null.any() else texts


def _text_nulls(spec: ColumnSpec, options: FileOptions) -> list[str]:
    if options.nulls is not None:
        return list(options.nulls)
    words, field = pl.Series(TEXT_NULLS), options.fields_by_name.get(spec.name)
    if field and field.values is not None:
        words = words.filter(~words.is_in([value for value in field.values if isinstance(value, str)]))
    elif field and field.pattern is not None:
        # Only NA is also a common code, and a loose pattern would let every other spelling through.
        words = words.filter((words != "NA") | ~words.str.contains(field.pattern))
    return words.to_list()


def _advice(spec: ColumnSpec, text: str) -> str | None:
    if spec.type in (FieldType.DATE, FieldType.TIMESTAMP):
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            return "it may be a spreadsheet's serial number, so format the cells as dates"
        if spec.type is FieldType.TIMESTAMP and re.fullmatch(r"\d{9,19}(\.\d+)?", text):
            return "if the number is a time, give the field its `epoch`"
        if re.match(NEEDS_ORDER, text):
            return "--date-order sets the order of day and month"
    if spec.type in NUMBERS and re.fullmatch(r"[+-]?[\d.]*,[\d.,]+", text):
        return "--decimal sets the decimal mark"
    return None
