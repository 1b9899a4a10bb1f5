"""A `sql` rule is one expression over one record."""

import math
import re
from datetime import date, time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.contract.sql import FUNCTIONS
from tests.support.judging import Bench, array, bench, examples, logical, record, write_contract

AMOUNTS = [0, 1, 2, -1, 2**63 - 1, -(2**63)]
TEXTS = ["", "1", "12", " a ", "(", "%", "a-b", "é🚲", "$1", "2026-01-02"]
FIELDS = {
    "a": ("long", "long", AMOUNTS),
    "b": ("long", "long", AMOUNTS),
    "x": ("double", "double", [0.0, 1.5, -2.5, 1e308, math.nan]),
    "m": ("decimal", logical("bytes", "decimal", precision=38, scale=2), [Decimal("1.5"), Decimal(10**27)]),
    "s": ("string", "string", TEXTS),
    "p": ("string", "string", TEXTS),
    "t": ("timestamp, epoch: seconds", "long", [0, 1_782_907_200, 2**63 - 1, -(2**63)]),
    "d": ("date", logical("int", "date"), [date.min, date(2026, 7, 1), date.max]),
    "h": ("time", logical("int", "time-millis"), [time(0), time(13)]),
    "l[]": ("long", array(["null", "long"]), [[], [1, 2], [None], [2**63 - 1] * 2]),
}
SCHEMA = record(**{name.removesuffix("[]"): ["null", written] for name, (_, written, _) in FIELDS.items()})


def calls(functions, rest):
    return [function + rest for function in functions.split()]


EXPRESSIONS = [
    *calls("abs ceil floor round sign sqrt exp ln log10 log2 sin cos tan asin acos atan", "(x) > 0.5"),
    *calls("mod pow power atan2 coalesce nullif ifnull greatest least", "(a, b) > 0"),
    *calls("length char_length octet_length", "(s) > 1"),
    *calls("lower upper trim ltrim rtrim", "(s) = s"),
    *calls("left right substr substring", "(s, a) = p"),
    *calls("starts_with ends_with", "(s, p)"),
    *calls("array_length array_sum array_mean array_lower array_upper", "(l[]) > 1"),
    *(f"a {sign} b > 0" for sign in "+-*/%"),
    "radians(x) < degrees(a) * pi()",
    "round(m, 1) * m > a",
    "abs(a) > 0",
    "cast(s as int) > 1",
    "try_cast(s as double) > 1",
    "cast(x as int) > cast(m as int)",
    "cast(t as date) = d",
    "cast(t as text) = s",
    "cast(a as date) > d",
    "case when s ~ '^[0-9]+$' then s::int > 1 else b > 0 end",
    "coalesce(a, cast(s as int)) > 0",
    "a > 0 or cast(s as int) > 1",
    "a > 0 and cast(s as int) > 1",
    "replace(s, p, 'x') = s",
    "replace(s, '1', p) = p",
    "concat(s, p) = s || p",
    "position(p in s) = strpos(s, '1')",
    "split_part(s, p, a) = s",
    "substr(s, a, b) = p",
    "ltrim(s, p) = s",
    "regexp_like(concat(s, p), '^1', 'i')",
    "s like p",
    "s ilike p",
    "extract(year from t) = date_part('year', d)",
    "t + interval '1 day' > d",
    "h < time '12:00:00'",
    "array_contains(l[], a)",
    "a in (b)",
    "a not in (b, 2)",
    "1 in (a, b)",
    "s in (p, lower(p))",
    "a between b and 2",
    "a is distinct from b",
]


@pytest.fixture(scope="module")
def every_expression(tmp_path_factory):
    fields = [f"  '{name}': {{type: {kind}, nullable: true}}" for name, (kind, *_) in FIELDS.items()]
    rules = [f'  - {{name: r{number}, sql: "{sql}"}}' for number, sql in enumerate(EXPRESSIONS)]
    return write_contract(tmp_path_factory.mktemp("sql"), "\n".join(["fields:", *fields, "rules:", *rules]))


def test_the_expressions_here_use_every_allowed_function():
    assert set(re.findall(r"(\w+)\(", " ".join(EXPRESSIONS))) == FUNCTIONS


@pytest.mark.slow
@examples(15)
@given(rng=st.randoms(use_true_random=True))
def test_a_records_result_never_depends_on_the_records_beside_it(every_expression, rng):
    choices = {name.removesuffix("[]"): [*values, None] for name, (*_, values) in FIELDS.items()}
    rows = [{name: rng.choice(values) for name, values in choices.items()} for _ in range(rng.choice([2, 3, 7]))]
    gate = Bench(every_expression)

    together = gate.run(SCHEMA, rows).violations

    assert together == [gate.run(SCHEMA, [row]).violations[0] for row in rows]


def judged(folder, sql, *rows):
    fields = ", ".join(f"'{name}': {{type: {kind}, nullable: true}}" for name, (kind, *_) in FIELDS.items())
    return bench(folder, f'fields: {{{fields}}}\nrules: [{{name: r, sql: "{sql}"}}]').run(SCHEMA, rows)


@pytest.mark.parametrize(
    ("sql", "good", "bad"),
    [
        ("a = b * 100", {"a": 100, "b": 1}, {"a": 1, "b": 1}),
        ("a = b * 100", {"a": None, "b": 1}, {"a": 0, "b": 2**62}),
        ("a in (b, 7)", {"a": 2, "b": 2}, {"a": 2, "b": 1}),
        ("a is not null", {"a": 0}, {}),
        ("a / b = 0.5", {"a": 1, "b": 2}, {"a": 1, "b": 3}),
        ("cast(s as int) * 2000000000 > 0", {"s": "2"}, {"s": "-2"}),
        ("pow(a, 200) > 1", {"a": 2}, {"a": 1}),
        ("x = 0.1", {"x": 0.1}, {"x": 0.2}),
        ("m = 1.50", {"m": Decimal("1.5")}, {"m": Decimal("1.51")}),
        ("t >= timestamp '2026-07-01 12:00:00'", {"t": 1_782_907_200}, {"t": 1_782_907_199}),
        ("array_sum(l[]) = a", {"l": [1, 2], "a": 3}, {"l": [1], "a": 3}),
        ("s !~ '^x' -- a comment", {"s": "ax"}, {"s": "xa"}),
        ("s <> 'it''s (select'", {"s": ""}, {"s": "it's (select"}),
        ("case when s ~ '^[0-9]+$' then cast(s as int) > 0 end", {"s": "n/a"}, {"s": "0"}),
    ],
)
def test_a_record_is_stopped_where_the_expression_is_false(tmp_path, sql, good, bad):
    assert judged(tmp_path, sql, good, bad, good).reasons == [None, "rule", None]


def test_the_detail_shows_the_rule_and_the_values_that_it_used(tmp_path):
    assert judged(tmp_path, "a = b * 100", {"a": 5, "b": 1}).details(0) == ["r: a = b * 100 is false, a is 5, b is 1"]


def test_an_error_costs_only_its_record_and_names_the_field(tmp_path):
    outcome = judged(tmp_path, "cast(s as int) > 0", *({"s": s} for s in ("1", "2", "n/a", "3", "0")))

    assert outcome.quarantined == [2, 4]
    assert outcome.details(2)[0].startswith("r: cast(s as int) > 0 cannot be evaluated for this record")
    assert outcome.details(2)[0].endswith("column 's'), s is 'n/a'")


def test_fields_may_be_named_like_sql_words_and_like_the_names_given_to_polars(tmp_path):
    names = ["hour", "date", "length", "end", "c", "c0", "c1"]
    text = f"fields: {{{', '.join(f'{name}: int' for name in names)}}}\n"
    gate = bench(tmp_path, text + """rules: [{name: r, sql: 'c1 > c0 and hour + date + length + c = "end"'}]""")
    rows = [dict(zip(names, (1, 2, 3, total, 4, 5, 6), strict=True)) for total in (10, 11)]

    assert gate.run(record(**dict.fromkeys(names, "int")), rows).quarantined == [1]


def test_timestamps_inside_a_list_compare_with_others(tmp_path):
    millis = logical("long", "timestamp-millis")
    gate = bench(
        tmp_path, "fields: {at: timestamp, 'l[]': timestamp}\nrules: [{name: r, sql: 'array_upper(l[]) < at'}]"
    )

    assert gate.run(record(at=millis, l=array(millis)), [{"at": 2, "l": [n]} for n in (1, 2)]).quarantined == [1]
