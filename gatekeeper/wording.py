"""Values, counts, times and durations as a person would write them."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from difflib import get_close_matches

from gatekeeper.limits import MAX_LABEL_BYTES, MAX_NAME_CHARS

HIDDEN = "a sensitive value"
MAX_VALUE_CHARS = 60
_MOST_COMPARISONS = 10_000
_LEAST_GUESSES = 10
_LAST_MS_OF_9999 = 253_402_300_799_999
_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1))


def show(value: object) -> str:
    """One value on one short line. Control characters are escaped, so the text is safe in a terminal."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float():
            return repr(value).removesuffix(".0")
        case Decimal():
            digits = f"{value:f}"
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
        case date() | time():
            return value.isoformat().replace("+00:00", "Z")
        case str() | bytes() if len(value) > MAX_VALUE_CHARS:
            return f"{value[:MAX_VALUE_CHARS]!r}…"
        case _:
            return repr(value)


def printable(text: str) -> str:
    """The text with everything that a terminal would act on spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def bounded(text: str, most_bytes: int) -> bytes:
    """As UTF-8, cut between two characters if it is too long, and then ending in an ellipsis."""
    data = text.encode("utf-8", "replace")
    return data if len(data) <= most_bytes else (data[: most_bytes - 3].decode(errors="ignore") + "…").encode()


def label(name: str, most_bytes: int = MAX_LABEL_BYTES) -> str:
    """Text from outside the contract, made fit for an incident, a metric, a header or the log."""
    return bounded(printable(name[: most_bytes + 1]), most_bytes).decode()


def long_name(name: str) -> str:
    """Why a name is refused. Only its start is shown."""
    return f"the name {show(name)} has {len(name):,} characters, and the limit is {MAX_NAME_CHARS:,}"


def listing(items: Sequence[str], most: int = 8) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def spans_text(spans: Sequence[tuple[int, int]], most: int) -> str:
    """Of pairs of a first and a last offset, such as `7, 9..12`."""
    return listing([f"{first}..{last}" if last > first else str(first) for first, last in spans], most)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def rounded(value: float) -> str:
    """A number with as many digits as a person wants to see."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def duration(span: timedelta) -> str:
    """The two largest units, such as `1h 30m`."""
    left_ms = round(span / timedelta(milliseconds=1))
    parts = []
    for unit, size_ms in _UNITS:
        whole, left_ms = divmod(left_ms, size_ms)
        if whole:
            parts.append(f"{whole}{unit}")
    return " ".join(parts[:2]) or "0s"


def moment(time_ms: int) -> datetime:
    """A producer may set any timestamp, and one beyond the calendar is shown as its last day."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=min(max(time_ms, 0), _LAST_MS_OF_9999))


def time_text(time_ms: int) -> str:
    """To the second, in a form that `--since` takes."""
    return f"{moment(time_ms):%Y-%m-%dT%H:%M:%SZ}"


def exact_time_text(time_ms: int) -> str:
    """The same, to the millisecond."""
    return moment(time_ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def unguessed(words: Sequence[str], known: int) -> set[str]:
    """The words that get no guess. `nearest` compares a word with all the `known` ones, so only the first few do."""
    return set(words[max(_LEAST_GUESSES, _MOST_COMPARISONS // max(1, known)) :])


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that was probably meant."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    word = word.lower()
    close = get_close_matches(word, by_lower, n=1, cutoff=cutoff)
    close = close or [
        other for other in by_lower if min(len(word), len(other)) > 2 and (word in other or other in word)
    ]
    return by_lower[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str], otherwise: str, cutoff: float = 0.6) -> str:
    """A hint for a word that is not among the known ones."""
    close = nearest(word, known, cutoff)
    return f"did you mean {close}?" if close else otherwise
