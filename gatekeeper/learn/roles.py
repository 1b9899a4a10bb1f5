"""What a field is for, told from its values and its name, so that it is only held to what suits it."""

from dataclasses import dataclass

import polars as pl

from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.contract.profile import Role, kind_of
from gatekeeper.judge.drift.conversions import words_of
from gatekeeper.learn.calendars import calendar_domain, is_calendar_text
from gatekeeper.learn.past import PARTITION, VALUE, Past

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
}
_COUNT_WORDS = {"count", "cnt", "num", "n", "qty", "quantity", "total", "errors", "retries", "items"}
_PASSING_WORDS = {"version", "build", "release", "revision", "commit", "batch", "session", "run", "pod", "trace"}
_SENSITIVE_WORDS = {"email", "phone", "mobile", "ssn", "password", "secret", "iban", "passport", "aadhaar", "cvv"}
_PARTS = 6


@dataclass(frozen=True)
class Purpose:
    role: Role
    closed: bool = False
    """Its values come back, so a new one is news."""
    slow: bool = False
    """It keeps a value for windows on end."""
    domain: tuple[float, float] | None = None


def looks_sensitive(column: ColumnSpec) -> bool:
    words = words_of(column.path[-1] if column.path else "")
    return (
        kind_of(column) in ("text", "number")
        and bool(words)
        and (
            words[-1] in _SENSITIVE_WORDS
            or (words[-1] in ("address", "number", "no") and not _SENSITIVE_WORDS.isdisjoint(words))
        )
    )


def purpose_of(column: ColumnSpec, past: Past) -> Purpose:
    kind, frame = kind_of(column), past.values(column).drop_nulls()
    if column.type in (FieldType.DATE, FieldType.TIME):
        return Purpose(Role.CALENDAR, slow=True)
    if kind == "instant":
        return Purpose(Role.TIME)
    if kind == "other" or frame.is_empty():
        return Purpose(Role.OTHER)
    values, words = frame[VALUE], words_of(column.name.rpartition(".")[2])
    changes = int(((values != values.shift()) & (frame[PARTITION] == frame[PARTITION].shift())).sum())
    slow = len(values) / (changes + 1) > past.contract.window.size / 2
    few = values.n_unique() <= 4 * MOST_CODES and _returning_share(frame) > 0.9
    closed = few and (not slow or not changes or _has_come_round(frame))
    if kind == "number":
        is_calendar, domain = calendar_domain(column, words, values, past)
        if is_calendar:
            return Purpose(Role.CALENDAR, few and not slow and values.n_unique() <= 60, slow, domain)
        if _is_counter(frame):
            return Purpose(Role.ID if _ID_WORDS.intersection(words[-1:]) else Role.COUNTER, slow=slow)
        if not _is_label(values, words):
            return Purpose(Role.MEASURE, slow=slow)
    elif is_calendar_text(words, values):
        return Purpose(Role.CALENDAR, few and _has_come_round(frame), slow)
    if kind == "flag" or (closed and _PASSING_WORDS.isdisjoint(words) and len(recurring(frame)) <= MOST_CODES):
        return Purpose(Role.CODE, True, slow)
    prose = kind == "text" and values.head(1000).str.contains(" ", literal=True).sum() > min(1000, len(values)) / 2
    return Purpose(Role.TEXT if prose else Role.ID, slow=slow)


def recurring(frame: pl.DataFrame) -> pl.DataFrame:
    """The values that occur in more than one part of history, with their `count`. The others stand for new ones."""
    part = (pl.int_range(pl.len()) * _PARTS // pl.len()).over(PARTITION)
    counts = frame.with_columns(part=part).group_by(VALUE).agg(count=pl.len(), parts=pl.col("part").n_unique())
    return counts.filter(pl.col("parts") > 1)


def _returning_share(frame: pl.DataFrame) -> float:
    handful = frame[VALUE].n_unique() <= 12 < frame.height / 4
    return 1 if handful else int(recurring(frame)["count"].sum()) / frame.height


def _has_come_round(frame: pl.DataFrame) -> bool:
    """Whether earlier values have returned at least twice since the last new one, as seasons do and versions do not."""
    longest = frame.filter(pl.col(PARTITION) == pl.col(PARTITION).mode().min())[VALUE]
    spells = longest.filter(longest.ne_missing(longest.shift()))
    return len(spells) > 2 and not spells.is_first_distinct().tail(2).any()


def _is_counter(frame: pl.DataFrame) -> bool:
    """It goes one way, but for resets, or for the disorder among several producers."""
    if frame[VALUE].n_unique() < 12:
        return False
    frame = frame.with_columns(pl.col(VALUE).cast(pl.Float64))
    blocks = frame.group_by(PARTITION, block=pl.int_range(pl.len()) // 50, maintain_order=True).agg(
        pl.col(VALUE).median()
    )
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
    if (_ID_WORDS | _CODE_WORDS | _PASSING_WORDS).intersection(words[-1:]):
        return True
    # A count of rare events is also mostly 0 and 1, but it has no reason to stop there.
    counts = values.value_counts()
    return counts.height == 2 and values.is_between(-1, 2).all() and (counts["count"] > len(values) / 50).all()
