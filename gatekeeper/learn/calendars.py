"""Recognising the fields that only tell the time, for which a value that history never had is to be expected."""

import polars as pl

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.learn.past import VALUE, Past

Domain = tuple[float, float] | None

_DOMAINS: dict[str, Domain] = {
    **dict.fromkeys(("hour", "hr"), (0, 24)),
    **dict.fromkeys(("minute", "second"), (0, 60)),
    **dict.fromkeys(("weekday", "dow", "wday", "dayofweek"), (0, 7)),
    **dict.fromkeys(("day", "dom", "mday", "doy", "yday", "dayofyear", "dayofmonth"), (0, 366)),
    **dict.fromkeys(("week", "woy", "weekofyear"), (0, 53)),
    **dict.fromkeys(("month", "mnth", "mon", "mo"), (0, 12)),
    **dict.fromkeys(("quarter", "qtr", "season"), (0, 4)),
    **dict.fromkeys(("year", "yr", "date", "dt", "ds", "period", "holiday", "weekend", "workingday", "workday")),
}
_RATE_WORDS = {"per", "last", "past", "prev", "previous", "next", "count", "total", "sum", "avg", "mean"}
_NAMES = (
    r"(?i)^(\d{4}[-/.]\d\d?\b.*|\d\d?[-/.]\d\d?[-/.]\d{2,4}\b.*|\d\d?:\d\d(:\d\d)?|q[1-4]|week(day|end)"
    r"|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|spring|summer|autumn|fall|winter"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|(nov|dec)(ember)?)$"
)
_SAMPLE_RECORDS = 20_000


def calendar_domain(column: ColumnSpec, words: list[str], values: pl.Series, past: Past) -> tuple[bool, Domain]:
    """Whether a number is a part of the date or the time, and if so all that it can be."""
    if not values.dtype.is_integer() and not (values == values.round()).all():
        return False, None
    word = _calendar_word(words)
    if word is not None:
        domain = _DOMAINS[word]
        if domain is None or values.is_between(*domain).all():
            return True, domain
    return _follows_clock(column, past)


def is_calendar_text(words: list[str], values: pl.Series) -> bool:
    if _calendar_word(words) is not None:
        return True
    return values.dtype == pl.String and values.unique().str.contains(_NAMES).all()


def _calendar_word(words: list[str]) -> str | None:
    """The word that says what it is: day in day_of_week, hour in pickup_hour, and none in rides_per_hour."""
    if not words or not _RATE_WORDS.isdisjoint(words):
        return None
    head = words[max(0, words.index("of") - 1)] if "of" in words else words[-1]
    return head if head in _DOMAINS else None


def _follows_clock(column: ColumnSpec, past: Past) -> tuple[bool, Domain]:
    """Whether it is a part of the event's time, give or take a time zone and its summer time."""
    event_time = past.contract.event_time
    if event_time is None or column.repeated:
        return False, None
    rows = pl.DataFrame(
        {VALUE: past.sound[column.name].cast(pl.Float64), "time": past.sound[event_time.name]}
    ).drop_nulls()
    rows = rows.gather_every(rows.height // _SAMPLE_RECORDS | 1)
    if rows[VALUE].n_unique() < 3 or _top_two_share(rows[VALUE]) > 0.9:
        return False, None
    time = rows["time"].dt
    minutes = time.hour().cast(pl.Int64) * 60 + time.minute()
    parts = (
        (time.hour(), 24),
        (time.minute(), 60),
        (minutes, 1440),
        (minutes * 60 + time.second(), 86_400),
        (time.weekday(), 7),
        (time.day(), 31),
        (time.ordinal_day(), 366),
        (time.week(), 53),
        (time.month(), 12),
    )
    for part, period in parts:
        if rows[VALUE].is_between(0, period).all() and _top_two_share((rows[VALUE] - part) % period) > 0.97:
            return True, (0, period)
    return False, None


def _top_two_share(values: pl.Series) -> float:
    return int(values.value_counts(sort=True)["count"].head(2).sum()) / len(values)
