"""Cuts SQL into tokens, and lets through only those that a rule may use.

polars would open files for a subquery while it parses, and would happily evaluate `avg`, `random()` or `now()`, none of
which gives a record the same verdict twice. So it only ever sees text put together from the tokens allowed here.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.limits import MAX_SQL_BRACKETS, MAX_SQL_TOKENS
from gatekeeper.wording import did_you_mean

FUNCTIONS = frozenset(
    """abs ceil floor round sign mod pow power sqrt exp ln log10 log2 sin cos tan asin acos atan atan2 radians degrees
    pi coalesce nullif ifnull greatest least cast try_cast
    length char_length octet_length lower upper trim ltrim rtrim left right substr substring replace concat position
    strpos split_part starts_with ends_with regexp_like
    extract date_part array_length array_contains array_sum array_mean array_lower array_upper""".split()  # noqa: SIM905
)
_KEYWORDS = frozenset(
    "and or not in is null true false between like ilike case when then else end distinct from for as".split()  # noqa: SIM905
)
_TYPES = frozenset("boolean int integer bigint float double decimal numeric text varchar date time timestamp".split())  # noqa: SIM905
_TYPED_LITERALS = frozenset({"date", "time", "timestamp", "interval"})
_TOKEN = re.compile(
    r"""(?P<skip>\s+|--[^\n]*|/\*.*?\*/)
    |(?P<text>'(?:[^']|'')*+')
    |(?P<quoted>"(?:[^"]|"")++")
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<word>(?:[^\W\d]\w*|\$)(?:\[\]|\.[^\W\d]\w*)*)
    |(?P<sign><=|>=|<>|!=|==|!?~\*?|\|\||::|[-+*/%=<>(),])
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)


class UnknownField(Mistake):
    def __init__(self, name: str, known: Iterable[str]) -> None:
        hint = did_you_mean(name, known, "list it under `fields`; text goes in 'single quotes'")
        super().__init__(f"the SQL uses {name}, which is not a field of the contract", hint)
        self.name = name


def tokens_of(text: str) -> list[tuple[str | None, str]]:
    found = ((match.lastgroup, match[0]) for match in _TOKEN.finditer(text) if match.lastgroup != "skip")
    return list(islice(found, MAX_SQL_TOKENS + 1))


def token_count(text: str) -> int:
    """Counting stops just past the limit of one expression."""
    return len(tokens_of(text))


def names_in(text: str) -> set[str]:
    """Every word of the SQL that could be a field's name."""
    return {_unquoted(match[0]) for match in _TOKEN.finditer(text) if match.lastgroup in ("word", "quoted")}


def checked_tokens(text: str, fields: Mapping[str, ColumnSpec]) -> tuple[list[str], dict[ColumnSpec, str]]:
    """The tokens that polars is given, and the name that stands for each field among them."""
    tokens = tokens_of(text)
    if len(tokens) > MAX_SQL_TOKENS:
        raise Mistake(f"the SQL has more than the limit of {MAX_SQL_TOKENS:,} tokens", "split it into several rules")
    words = ["", "", *(token.lower() for _, token in tokens), ""]
    _require_literal_patterns(words)
    safe = []
    used: dict[ColumnSpec, str] = {}
    depth = 0
    for index, (kind, token) in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if depth > MAX_SQL_BRACKETS:
            message = f"the SQL nests brackets deeper than the limit of {MAX_SQL_BRACKETS} levels"
            raise Mistake(message, "leave out those that it does not need, or split it into several rules")
        if kind == "other" or depth < 0:
            message = f"the SQL is not one whole expression: it has a stray {token!r}"
            raise Mistake(message, "write one expression, with its quotes and brackets closed")
        if kind == "quoted" or (kind == "word" and not _is_syntax(*words[index : index + 4])):
            if (name := _unquoted(token)) not in fields:
                raise UnknownField(name, fields)
            token = used.setdefault(fields[name], f"c{len(used)}")
        safe += _wide_form(words[index + 1], token)
    return safe, used


def _require_literal_patterns(words: Sequence[str]) -> None:
    """A pattern must be a literal. With one from a field, a record's result could depend on the records beside it."""
    calls: list[str] = []
    for previous, word, following, two_on in zip(words, words[1:], words[2:], [*words[3:], ""], strict=False):
        if word == "(":
            calls.append(previous)
        elif word == ")":
            del calls[-1:]
        elif word == "," and calls[-1:] == ["regexp_like"] and not (following[:1] == "'" and two_on in (",", ")")):
            raise Mistake("the pattern of regexp_like() is not plain text", "write it in 'single quotes'")


def _wide_form(previous: str, token: str) -> list[str]:
    """Integers wrap around without an error, so casts give 128 bits and powers are taken of floats."""
    if previous in ("as", "::") and token.lower() in ("int", "integer", "bigint"):
        return ["hugeint"]
    return ["(", "1e0", "*"] if previous in ("pow", "power") and token == "(" else [token]


def _is_syntax(two_back: str, previous: str, word: str, following: str) -> bool:
    """Whether a word belongs to SQL. Position decides, since `hour` and `date` are common names for fields too."""
    if word in _KEYWORDS or (previous in ("as", "::") and word in _TYPES):
        return True
    if word in ("select", "over", "filter", "with", "exists"):
        raise Mistake(f"{word.upper()} looks beyond one record", "a rule sees one record; window rules see several")
    if following == "(":
        if word not in FUNCTIONS:
            hint = did_you_mean(word, FUNCTIONS, f"use one of {', '.join(sorted(FUNCTIONS))}", cutoff=0.8)
            raise Mistake(f"{word}() is not among the functions of one record that a rule may use", hint)
        return True
    return (two_back, previous, following) == ("extract", "(", "from") or (
        word in _TYPED_LITERALS and following.startswith("'")
    )


def _unquoted(token: str) -> str:
    return token[1:-1].replace('""', '"') if token.startswith('"') else token
