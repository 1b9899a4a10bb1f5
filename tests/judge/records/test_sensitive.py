"""A sensitive value is in no detail, incident or stored state."""

from dataclasses import replace

import pytest

from tests.support.judging import array, bench, enum, logical, record

SECRET = "9876543210"
TEAM = """
import pandera.polars as pa

def explode(value):
    raise ValueError(value)

Team = pa.DataFrameSchema({{"x": pa.Column(str, {check})}})
"""


def everything_said(gate, outcome):
    claims = [frame.rows() for frame in gate.state.claims.values()]
    return repr((outcome, replace(gate.state, tail=None, claims={}), claims))


@pytest.mark.parametrize(
    ("keys", "rules", "written", "value"),
    [
        ("type: long, max: 5", "", "long", int(SECRET)),
        ("type: string, values: [a]", "", "string", SECRET),
        (f"type: string, values: ['{SECRET}']", "", "string", "other"),
        ("type: string, pattern: ^a", "", "string", SECRET),
        ("type: string, max_length: 1", "", "string", SECRET),
        ("type: uuid", "", "string", SECRET),
        ("type: uuid", "", logical("string", "uuid"), SECRET),
        ("type: string, varies: true", "", "string", SECRET),
        ("type: string, unique: true", "", "string", SECRET),
        ("type: string", "rules: [{name: r, sql: length(x) = 1}]", "string", SECRET),
        ("type: string", "rules: [{name: r, sql: cast(x as int) = 1}]", "string", SECRET + "x"),
        ("type: string", "reader_schemas: v1.avsc", enum("E", "a", f"n{SECRET}"), f"n{SECRET}"),
    ],
)
def test_no_rule_quotes_it(tmp_path, keys, rules, written, value):
    text = f"window: {{size: 4}}\nfields: {{x: {{{keys}, sensitive: true}}}}\n{rules}"
    gate = bench(tmp_path, text, v1=record(x=enum("E", "a")))

    outcome = gate.run(record(x=written), [{"x": value}] * 4, keys=[SECRET.encode()] * 4)

    assert outcome.quarantined
    assert SECRET not in everything_said(gate, outcome)


def test_what_lies_inside_a_sensitive_field_is_sensitive_too(tmp_path):
    gate = bench(tmp_path, "fields: {x: {type: array, sensitive: true}, 'x[].n': {type: long, max: 5}}")

    outcome = gate.run(record(x=array(record("In", n="long"))), [{"x": [{"n": int(SECRET)}]}])

    assert outcome.details(0) == ["x[].n is a sensitive value, expected at most 5"]


def test_an_unreadable_symbol_is_hidden_however_deep_it_lies(tmp_path):
    read, written, value = enum("E", "a"), enum("E", "a", f"n{SECRET}"), f"n{SECRET}"
    for level in range(10):
        read, written, value = record(f"R{level}", x=read), record(f"R{level}", x=written), {"x": value}
    text = f"reader_schemas: v1.avsc\nfields: {{{'.'.join('x' * 10)}: {{type: string, sensitive: true}}}}"
    gate = bench(tmp_path, text, v1=read)

    outcome = gate.run(written, [value])

    assert outcome.reasons == ["unreadable"]
    assert SECRET not in everything_said(gate, outcome)


@pytest.mark.parametrize(
    "check",
    [
        "pa.Check.str_length(1, 2)",
        "pa.Check(explode, element_wise=True)",
        "[pa.Check.str_length(1, 2), pa.Check.str_length(1, 2, raise_warning=True)]",
    ],
)
def test_the_teams_schema_does_not_quote_it(tmp_path, check, capfd, recwarn):
    (tmp_path / "checks.py").write_text(TEAM.format(check=check))
    gate = bench(tmp_path, "pandera: checks:Team\nfields: {x: {type: string, sensitive: true}}")

    outcome = gate.run(record(x="string"), [{"x": SECRET}])

    assert outcome.reasons == ["rule"]
    assert SECRET not in everything_said(gate, outcome) + repr((capfd.readouterr(), [w.message for w in recwarn]))
