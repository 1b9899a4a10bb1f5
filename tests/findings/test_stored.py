"""The header `gatekeeper.finding`: its bytes, what survives in it, and what a reader makes of a bad one."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.findings.figures import Withheld, quoted, quoted_all
from gatekeeper.findings.finding import FindingGroup
from gatekeeper.findings.guesses import GuessKind, Renamed, Rescaled, Swapped
from gatekeeper.findings.reasons import Action
from gatekeeper.findings.record_kinds import ReadingKind, RuleKind
from gatekeeper.findings.stored import (
    KIND_TABLES,
    MAX_FINDING_HEADER_BYTES,
    HeaderFindings,
    StoredFinding,
    decode_header,
    json_stencil,
)
from gatekeeper.findings.subset import SubsetSource
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge.subsets import Divider
from tests.support.finding_header import encode_header
from tests.support.judging import examples

FINDINGS = [
    ReadingKind.MISSING_FIELD.finding("tip", holder="the record", guess=GuessKind.RENAMED.guess(Renamed("tips"))),
    RuleKind.OUT_OF_RANGE.finding("fare", value=12050.5, range=(0, None), unit="₹"),
    RuleKind.SQL_FALSE.finding(
        rule="sane", action=Action.WARN, sql="a < b", values=[("a", float("nan")), ("b", Withheld.SENSITIVE)]
    ),
    replace(
        WindowKind.FAIL_SHARE.finding("fare", failing=90, total=100, limit=0.5, one_key=True),
        guess=GuessKind.OTHER_UNIT.guess(Rescaled(1.8, 32), unit="Fahrenheit"),
        incident="0a1b2c3d",
        since_offset=400,
    ),
    WindowKind.STUCK.finding("a", value=False, total=9, guess=GuessKind.SWAPPED.guess(Swapped("b"))),
]
GOLDEN = (
    '{"v":1,"findings":['
    '{"kind":"missing_field","reason":"missing_field","field":"tip",'
    '"guess":{"kind":"renamed","conversion":{"renamed_to":"tips"}},"figures":{"holder":"the record"}},'
    '{"kind":"out_of_range","reason":"out_of_range","field":"fare",'
    '"figures":{"range":[0,null],"unit":"₹","value":12050.5}},'
    '{"kind":"sql_false","reason":"rule","rule":"sane","action":"warn",'
    '"figures":{"sql":"a < b","values":[["a",{"text":"nan"}],["b",{"withheld":"sensitive"}]]}},'
    '{"kind":"fail_share","reason":"fail_share","field":"fare","incident":"0a1b2c3d","since_offset":400,'
    '"guess":{"kind":"other_unit","conversion":{"factor":1.8,"offset":32.0},"figures":{"unit":"Fahrenheit"}},'
    '"figures":{"failing":90,"limit":0.5,"one_key":true,"total":100}},'
    '{"kind":"stuck","reason":"stuck","field":"a",'
    '"guess":{"kind":"swapped","conversion":{"swapped_with":"b"}},"figures":{"total":9,"value":false}}'
    "]}"
).encode()
"""Records in quarantine outlive a release, so these bytes never change."""

ANY_TEXT = st.text(st.characters(), max_size=80) | st.sampled_from(["%b %s %", ',{"kind":', "\ud800", "a,\nb"])
VALUES = (
    st.floats(),
    st.integers(),
    st.integers(-(10**40), 10**40),
    st.booleans(),
    st.binary(max_size=80),
    st.decimals(-1000, 1000, places=3),
    st.dates(),
    ANY_TEXT,
)


def not_allowed(value):
    return RuleKind.NOT_ALLOWED.finding("100%", value=quoted(value), allowed=["%d"])


def test_the_header_has_these_bytes():
    assert encode_header(FINDINGS) == GOLDEN
    assert decode_header(GOLDEN) == HeaderFindings(FINDINGS)


@pytest.mark.parametrize(
    ("source", "name", "value", "stored"),
    [
        (
            "header",
            "x-host",
            b"pod-2",
            b'{"source":"header","name":"x-host","digest":"aebe45ca99c0d4ca","value":"pod-2"}',
        ),
        ("field", "store", 17, b'{"source":"field","name":"store","digest":"4e15524c7a32bd07","value":17}'),
        ("key", None, b"k", b'{"source":"key","digest":"28cd25ad0ccf3bcc","value":{"withheld":"sensitive"}}'),
        ("schema_id", None, "12", b'{"source":"schema_id","digest":"581e7d73268e3a16","value":"12"}'),
    ],
)
def test_a_subset_and_an_onset_have_these_bytes(source, name, value, stored):
    subset = Divider(SubsetSource(source), name).subset(value, shown=True)
    found = replace(WindowKind.ZEROS.finding("fare", share=0.5, limit=0.1), incident="0a1b2c3d", since_offset=200)
    found = replace(found, subset=subset, onset_offset=180)
    golden = (
        b'{"v":1,"findings":[{"kind":"zeros","reason":"drift","field":"fare","incident":"0a1b2c3d","since_offset":200,'
        b'"subset":%b,"onset_offset":180,"figures":{"limit":0.1,"share":0.5}}]}' % stored
    )

    assert encode_header([found]) == golden
    assert [(each, each.subset.value) for each in decode_header(golden).findings] == [(found, subset.value)]


def test_the_stored_model_writes_what_the_header_holds():
    dumped = [StoredFinding.of(found).model_dump_json(exclude_defaults=True) for found in FINDINGS]

    assert b'{"v":1,"findings":[%b]}' % ",".join(dumped).encode() == GOLDEN


@examples(100)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**63), 2**63 - 1), max_size=3))
def test_numbers_in_bulk_have_the_digits_that_python_gives_them(numbers):
    edges = [
        sign * 10.0**power * factor for power in range(-7, 19) for factor in (1, 1.5, 1 - 2**-53) for sign in (1, -1)
    ]

    for values in ([*numbers, 10.0, -0.0], *([edge] for edge in edges[len(numbers) :: 4])):
        group = FindingGroup(not_allowed(0), range(len(values)), {"value": values})
        assert group.stencil("row").columns == [[repr(number).removesuffix(".0") for number in values]]


def test_one_finding_is_worded_anew_for_another_place_or_other_varying_figures():
    shared = RuleKind.DUPLICATE.finding("id", fields=["id"], first_offset=1)
    varying = FindingGroup(shared, [0], {"first_offset": [2]})

    assert [shared.sentence("row"), shared.detail, *varying.sentences("row")] == [
        f"the same id came at {place}" for place in ("row 1", "offset 1", "row 2")
    ]
    assert json_stencil(varying).filled(1) != json_stencil(FindingGroup(shared, [0])).filled(1)


def test_no_two_kinds_share_a_code():
    codes = [kind.value for table in KIND_TABLES for kind in table]

    assert len(set(codes)) == len(codes)


@examples(150)
@given(st.one_of([st.lists(values, min_size=1, max_size=4) for values in (*VALUES, st.one_of(VALUES))]))
def test_any_values_come_back_and_read_alike_in_bulk_and_alone(values):
    alone = [*map(not_allowed, values)]
    group = FindingGroup(alone[0], range(len(values)), {"value": quoted_all(values)})

    assert group.sentences("offset") == [found.detail for found in alone]
    for found, data in zip(alone, json_stencil(group).filled(len(values)), strict=True):
        header = encode_header([found])
        assert header == b'{"v":1,"findings":[%b]}' % data
        assert json.loads(header, parse_constant=pytest.fail)
        assert [(back, back.detail) for back in decode_header(header).findings] == [(found, found.detail)]


@pytest.mark.parametrize(
    ("value", "figure"),
    [
        (float("-inf"), {"text": "-inf"}),
        (2**64, {"text": "18446744073709551616"}),
        (b"\xff", {"text": r"b'\xff'"}),
        ("\x1b[2J", {"text": r"'\x1b[2J'"}),
        ("x" * 61, {"text": f"'{'x' * 60}'…"}),
        (Decimal("1.50"), {"text": "1.5"}),
        (datetime(2026, 1, 2, tzinfo=UTC), {"text": "2026-01-02T00:00:00Z"}),
    ],
)
def test_a_value_that_json_cannot_hold_is_spelled_out(value, figure):
    assert json.loads(encode_header([not_allowed(value)]))["findings"][0]["figures"]["value"] == figure


def test_a_name_that_is_not_unicode_is_escaped():
    found = ReadingKind.UNKNOWN_FIELD.finding("a\ud800", fields=["a\ud800"])

    assert decode_header(encode_header([found])).findings[0].detail == found.detail


@pytest.mark.parametrize("length", range(1, 40))
def test_the_first_findings_are_kept_and_the_rest_counted(length):
    findings = [not_allowed(f',{{"kind":{"é" * length}{number}') for number in range(60)]

    header = encode_header(findings)

    kept = decode_header(header)
    assert MAX_FINDING_HEADER_BYTES - 250 < len(header) <= MAX_FINDING_HEADER_BYTES
    assert kept == HeaderFindings(findings[: 60 - kept.omitted], kept.omitted)


def test_a_finding_that_cannot_fit_leaves_only_the_count():
    huge = RuleKind.PATTERN.finding("a", value="x", pattern="€" * 2000)

    assert encode_header([huge, not_allowed(1)]) == b'{"v":1,"findings":[],"omitted":2}'


def test_a_cut_header_is_not_read():
    assert {decode_header(GOLDEN[:length]) for length in range(len(GOLDEN))} == {None}


@pytest.mark.parametrize(
    "data",
    [
        b"\xff",
        b"[]",
        b"[" * 3000,
        b'{"v":2,"findings":[]}',
        b'{"v":1,"findings":[],"omitted":-1}',
        GOLDEN + b" " * 3000,
    ],
    ids=["bytes", "a list", "deep", "newer", "negative", "too long"],
)
def test_a_damaged_or_newer_header_is_not_read(data):
    assert decode_header(data) is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"kind":"fail_share"', b'"kind":"added_later"'),
        (b'"reason":"fail_share"', b'"reason":"added_later"'),
        (b'"kind":"other_unit"', b'"kind":"added_later"'),
        (b'"limit":0.5', b'"limit":[]'),
        (b'"limit":0.5', b'"limit":{"added":"later"}'),
        (b'"range":[0,null]', b'"range":7'),
        (b'[["a",{"text":"nan"}],', b"[[1,2],"),
    ],
)
def test_a_finding_that_cannot_be_read_costs_only_itself(old, new):
    read = decode_header(GOLDEN.replace(old, new))

    assert (len(read.findings), read.omitted) == (len(FINDINGS) - 1, 1)


@pytest.mark.parametrize("field", ["a", ".a", "[]"])
def test_a_figure_of_the_wrong_type_is_refused_whatever_its_field_is_called(field):
    figures = {"median": "a word"}
    stored = {"kind": "slow_drift", "reason": "drift", "field": field, "figures": figures}

    assert decode_header(json.dumps({"v": 1, "findings": [stored]}).encode()) == HeaderFindings([], 1)


def test_keys_that_a_later_release_adds_are_ignored():
    assert decode_header(GOLDEN.replace(b'{"kind":', b'{"later":[1],"kind":')) == HeaderFindings(FINDINGS)


@examples(200)
@given(
    st.sampled_from([kind for table in KIND_TABLES for kind in table]),
    st.recursive(
        st.none() | st.floats() | st.integers() | st.text(max_size=2), lambda inner: st.lists(inner, max_size=2)
    ),
)
def test_whatever_is_read_can_be_worded_and_hidden(kind, figure):
    names = [part.partition("}")[0].partition(":")[0] for part in "".join(kind.template.clauses).split("{")[1:]]
    stored = {"kind": kind, "reason": kind.reason, "field": "a", "figures": dict.fromkeys(names, figure)}

    read = decode_header(json.dumps({"v": 1, "findings": [stored]}).encode())

    assert len(read.findings) + read.omitted == 1
    assert all(isinstance(found.hiding(["a"]).detail + found.statement, str) for found in read.findings)
