"""A rule's SQL, checked word by word and compiled to an expression over one record.

polars would open files for a subquery while it parses, and would happily evaluate `avg`, `random()` or `now()`, none of
which gives a record the same verdict twice. So it only ever sees text put together from the tokens allowed here.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from gatekeeper.avro.columns import ColumnSpec, FieldType
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.wording import nearest

MAX_SQL_TOKENS = 2000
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
    |(?P<sign><=|>=|<>|!=|==|\|\||::|[-+*/%=<>(),~])
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_INTEGERS = (FieldType.INT, FieldType.LONG)


@dataclass(frozen=True)
class Predicate:
    text: str
    columns: tuple[ColumnSpec, ...]
    expression: pl.Expr = field(compare=False, repr=False)

    def evaluate(self, frame: pl.DataFrame) -> pl.Series:
        """True, false or null for each row of the contract's columns. Raises a PolarsError if any row does."""
        inputs = [_widened(spec).alias(f"c{index}") for index, spec in enumerate(self.columns)]
        # with_columns, unlike select, stretches a constant over every row.
        return frame.with_columns(inputs).with_columns(self.expression.alias("c"))["c"]


def compile_predicate(text: str, fields: Mapping[str, ColumnSpec]) -> Predicate:
    """`fields` are those that the rule may use, under the names that it knows them by."""
    used: dict[ColumnSpec, None] = {}
    safe = " ".join(_checked_tokens(text, fields, used))
    try:
        predicate = Predicate(text, tuple(used), pl.sql_expr(f"({safe})"))
        result = predicate.evaluate(pl.DataFrame(schema={spec.name: spec.dtype for spec in used}).clear(1))
    except pl.exceptions.PolarsError as error:
        names = [spec.name for spec in used]
        problem = re.sub(r"\bc(\d+)\b", lambda m: "".join(names[int(m[1]) :][:1]), str(error).splitlines()[0])
        raise Mistake(
            f"the SQL cannot be evaluated: {problem}", "check its syntax and the types of its fields"
        ) from None
    if result.dtype != pl.Boolean:
        raise Mistake(f"the SQL gives {result.dtype}, not true or false", "compare it with something, such as `… >= 0`")
    return predicate


def _widened(spec: ColumnSpec) -> pl.Expr:
    column = pl.col(spec.name)
    if spec.type in _INTEGERS:
        return column.cast(pl.List(pl.Int128) if spec.repeated else pl.Int128)
    if spec.type is FieldType.TIMESTAMP and not spec.repeated:
        # A SQL timestamp literal has no zone, and polars will not compare the two kinds.
        return column.dt.replace_time_zone(None)
    return column


def _checked_tokens(text: str, fields: Mapping[str, ColumnSpec], used: dict[ColumnSpec, None]) -> list[str]:
    tokens = [(match.lastgroup, match[0]) for match in _TOKEN.finditer(text) if match.lastgroup != "skip"]
    if len(tokens) > MAX_SQL_TOKENS:
        raise Mistake(f"the SQL has more than {MAX_SQL_TOKENS} tokens", "split it into several rules")
    words = ["", "", *(token.lower() for _, token in tokens), ""]
    safe = []
    depth = 0
    for index, (kind, token) in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if kind == "other" or not 0 <= depth <= 32:
            raise Mistake(f"the SQL has a stray {token!r}", "write one expression, with its quotes and brackets closed")
        if kind == "quoted" or (kind == "word" and not _is_syntax(*words[index : index + 4])):
            spec = _field(token[1:-1].replace('""', '"') if kind == "quoted" else token, fields)
            used[spec] = None
            token = f"c{list(used).index(spec)}"
        safe.append(token)
    return safe


def _is_syntax(two_back: str, previous: str, word: str, following: str) -> bool:
    """Whether a word belongs to SQL. Position decides, since `hour` and `date` are common names for fields too."""
    if word in _KEYWORDS or (previous in ("as", "::") and word in _TYPES):
        return True
    if word in ("select", "over", "filter", "with", "exists"):
        raise Mistake(f"{word.upper()} looks beyond one record", "a rule sees one record; window rules see several")
    if following == "(":
        if word not in FUNCTIONS:
            close = nearest(word, FUNCTIONS, cutoff=0.8)
            hint = f"did you mean {close}?" if close else f"use one of {', '.join(sorted(FUNCTIONS))}"
            raise Mistake(f"{word}() is not among the functions of one record that a rule may use", hint)
        return True
    return (two_back, previous, following) == ("extract", "(", "from") or (
        word in _TYPED_LITERALS and following.startswith("'")
    )


def _field(name: str, fields: Mapping[str, ColumnSpec]) -> ColumnSpec:
    if name in fields:
        return fields[name]
    close = nearest(name, fields)
    hint = f"did you mean {close}?" if close else "list it under `fields`; text goes in 'single quotes'"
    raise Mistake(f"the SQL uses {name}, which is not a field of the contract", hint)
