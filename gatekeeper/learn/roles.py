"""What a field is for, told from its values and its name, so that it is only held to what suits it."""

from dataclasses import dataclass

import polars as pl

from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.contract.profile import Role, kind_of
from gatekeeper.judge.conversions import words_of
from gatekeeper.learn.history import PARTITION, VALUE, History
from gatekeeper.learn.personal import looks_sensitive, may_name_people, shaped_share

MOST_CODES = 500
_ID_WORDS = {"id", "uuid", "guid", "key", "no", "nr", "ref", "hash", "token", "serial"}
_CODE_WORDS = {
    "code",
    "status",
    "type",
    "kind",
    "class",
    "category",
    "zip",
    "zipcode",
    "flag",
    "level",
    "state",
    "port",
    "currency",
    "country",
    "region",
}
_COUNT_WORDS = {"count", "cnt", "num", "n", "qty", "quantity", "total", "errors", "retries", "items"}
_SHORT_LIVED_WORDS = {"version", "build", "release", "revision", "commit", "batch", "session", "run", "pod", "trace"}
_MOST_QUOTED_CODES = 30
_HISTORY_PARTS = 6

Domain = tuple[float, float] | None
"""All the values that a part of a date or a time can have, whether history had them or not."""

_CALENDAR_DOMAINS: dict[str, Domain] = {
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
_CALENDAR_TEXT = (
    r"(?i)^(\d{4}[-/.]\d\d?\b.*|\d\d?[-/.]\d\d?[-/.]\d{2,4}\b.*|\d\d?:\d\d(:\d\d)?|q[1-4]|week(day|end)"
    r"|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|spring|summer|autumn|fall|winter"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|(nov|dec)(ember)?)$"
)
_SAMPLE_RECORDS = 20_000


@dataclass(frozen=True)
class Purpose:
    role: Role
    closed: bool = False
    """It has a fixed set of values, so an unknown one is suspicious."""
    slow: bool = False
    """It keeps a value for windows on end."""
    domain: Domain = None
    digested: bool = False
    """Its codes are too many to be a mere vocabulary, or may be personal, so only their digests are written down."""


def is_sensitive(column: ColumnSpec, history: History) -> bool:
    """By its name, or by the shape of most of its values."""
    return looks_sensitive(column) or shaped_share(column, history.values(column)[VALUE].drop_nulls()) >= 0.5


def purpose_of(column: ColumnSpec, history: History) -> Purpose:
    kind, frame = kind_of(column), history.values(column).drop_nulls()
    if column.type in (FieldType.DATE, FieldType.TIME):
        return Purpose(Role.CALENDAR, slow=True)
    if kind == "instant":
        return Purpose(Role.TIME)
    if kind == "other" or frame.is_empty():
        return Purpose(Role.OTHER)
    values, words = frame[VALUE], words_of(column.name.rpartition(".")[2])
    changes = int(((values != values.shift()) & (frame[PARTITION] == frame[PARTITION].shift())).sum())
    slow = len(values) / (changes + 1) > history.contract.window.size / 2
    few = values.n_unique() <= 4 * MOST_CODES and _returning_share(frame) > 0.9
    closed = few and (not slow or not changes or _is_cyclic(frame))
    if kind == "number":
        is_calendar, domain = _calendar_domain(column, words, values, history)
        if is_calendar:
            return Purpose(Role.CALENDAR, few and not slow and values.n_unique() <= 60, slow, domain)
        if _is_counter(frame):
            return Purpose(Role.ID if _ID_WORDS.intersection(words[-1:]) else Role.COUNTER, slow=slow)
        if not _is_label(values, words) and not is_sensitive(column, history):
            return Purpose(Role.MEASURE, slow=slow)
    elif _is_calendar_text(words, values) and not is_sensitive(column, history):
        return Purpose(Role.CALENDAR, few and _is_cyclic(frame), slow)
    if kind == "flag" or (closed and _SHORT_LIVED_WORDS.isdisjoint(words) and len(recurring(frame)) <= MOST_CODES):
        personal = looks_sensitive(column) or shaped_share(column, values) > 0 or may_name_people(column, values)
        return Purpose(
            Role.CODE, True, slow, digested=kind != "flag" and (personal or values.n_unique() > _MOST_QUOTED_CODES)
        )
    prose = kind == "text" and values.head(1000).str.contains(" ", literal=True).sum() > min(1000, len(values)) / 2
    return Purpose(Role.TEXT if prose else Role.ID, slow=slow)


def recurring(frame: pl.DataFrame) -> pl.DataFrame:
    """The values that occur in more than one part of history, with their `count`. The others count as new."""
    part = (pl.int_range(pl.len()) * _HISTORY_PARTS // pl.len()).over(PARTITION)
    counts = frame.with_columns(part=part).group_by(VALUE).agg(count=pl.len(), parts=pl.col("part").n_unique())
    return counts.filter(pl.col("parts") > 1)


def _returning_share(frame: pl.DataFrame) -> float:
    handful = frame[VALUE].n_unique() <= 12 < frame.height / 4
    return 1 if handful else int(recurring(frame)["count"].sum()) / frame.height


def _is_cyclic(frame: pl.DataFrame) -> bool:
    """Whether earlier values have returned at least twice since the last new one, as seasons do and versions do not."""
    longest = frame.filter(pl.col(PARTITION) == pl.col(PARTITION).mode().min())[VALUE]
    spells = longest.filter(longest.ne_missing(longest.shift()))
    return len(spells) > 2 and not spells.is_first_distinct().tail(2).any()


def _is_counter(frame: pl.DataFrame) -> bool:
    """Whether it moves in one direction, apart from resets and the disorder among several producers."""
    if frame[VALUE].n_unique() < 12:
        return False
    frame = frame.with_columns(pl.col(VALUE).cast(pl.Float64))
    by_block = frame.group_by(PARTITION, block=pl.int_range(pl.len()) // 50, maintain_order=True)
    blocks = by_block.agg(pl.col(VALUE).median())
    for points, least in ((frame, 10), (blocks, 30)):
        moves = points.select(pl.col(VALUE).diff().over(PARTITION)).to_series()
        ups, downs = int((moves > 0).sum()), int((moves < 0).sum())
        if ups + downs >= least and min(ups, downs) <= 0.03 * (ups + downs):
            return True
    return False


def _is_label(values: pl.Series, words: list[str]) -> bool:
    """Whether a number names something, so that its size means nothing."""
    if not values.dtype.is_integer() or not _COUNT_WORDS.isdisjoint(words):
        return False
    if (_ID_WORDS | _CODE_WORDS | _SHORT_LIVED_WORDS).intersection(words[-1:]):
        return True
    # A count of rare events is also mostly 0 and 1, but it has no reason to stop there.
    counts = values.value_counts()
    return counts.height == 2 and values.is_between(-1, 2).all() and (counts["count"] > len(values) / 50).all()


def _calendar_domain(column: ColumnSpec, words: list[str], values: pl.Series, history: History) -> tuple[bool, Domain]:
    """Whether a number is a part of the date or the time, and if so all that it can be."""
    if not values.dtype.is_integer() and not (values == values.round()).all():
        return False, None
    if word := _calendar_word(words):
        domain = _CALENDAR_DOMAINS[word]
        if domain is None or values.is_between(*domain).all():
            return True, domain
    return _follows_clock(column, history)


def _is_calendar_text(words: list[str], values: pl.Series) -> bool:
    if _calendar_word(words) is not None:
        return True
    return values.dtype == pl.String and values.unique().str.contains(_CALENDAR_TEXT).all()


def _calendar_word(words: list[str]) -> str | None:
    """The word that says what it is: day in day_of_week, hour in pickup_hour, and none in rides_per_hour."""
    if not words or not _RATE_WORDS.isdisjoint(words):
        return None
    head = words[max(0, words.index("of") - 1)] if "of" in words else words[-1]
    return head if head in _CALENDAR_DOMAINS else None


def _follows_clock(column: ColumnSpec, history: History) -> tuple[bool, Domain]:
    """Whether it is a part of the event's time, give or take a time zone and its summer time."""
    event_time = history.contract.event_time
    if event_time is None or column.repeated:
        return False, None
    sound = history.sound
    rows = pl.DataFrame({VALUE: sound[column.name].cast(pl.Float64), "time": sound[event_time.name]}).drop_nulls()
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
