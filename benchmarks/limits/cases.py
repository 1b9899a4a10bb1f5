"""For each limit, the commands that meet it and what they must say."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks.limits import inputs as made
from benchmarks.limits.inputs import FIELDS, Content, contract, names, nested, rules, saved
from gatekeeper import limits
from gatekeeper.formats.varints import as_varint
from tests.support.judging import array, record, varint

REFUSED, VERDICT, DONE = 2, 1, 0
Command = Callable[[Path, int], Sequence[object]]
"""Writes its input into a folder, with a size just past the limit, and gives the arguments."""

NO_REFUSAL = {
    "TIMED_HORIZON_RECORDS": "older keys are forgotten",
    "MAX_WINDOW_BYTES": "records get an early verdict",
    "MAX_HELD_BYTES": "fetching pauses",
    "MAX_FETCH_BYTES": "the rest comes in the next fetch",
    "MAX_LOOKBACK_BYTES": "a window looks back less far",
    "MAX_WRITERS": "a schema is prepared again",
    "MAX_REGISTRY_REQUEST_S": "the request is made again",
    "MAX_LOOKUPS_PER_S": "lookups queue",
    "MAX_MIRRORED_VERSIONS": "a version is registered later",
    "MAX_WRITER_INCIDENTS": "no further incident opens",
    **dict.fromkeys(("LOOK_BACK_RECORDS", "LOOK_AHEAD_RECORDS"), "a verdict rests on fewer records"),
    **dict.fromkeys(("MAX_SEGMENTS", "MAX_MOVED_SEGMENTS"), "a segment is learned when it comes"),
    "MAX_OPEN_TRACES": "further faults are left to the window's checks",
    "MAX_CLOSED_EPISODES": "an older episode is removed",
    "MAX_LABEL_BYTES": "the name is cut",
    "MAX_FAULT_DETAIL_BYTES": "the detail is cut",
    "MIN_STATE_RECORD_BYTES": "the gate waits for the topic's setting",
    "MAX_STATE_BYTES": "it takes a long run on thousands of fields to gather that much",
    **dict.fromkeys(("MAX_PROTOC_CPU_S", "MAX_PROTOC_BYTES"), "protoc has to use that much before it is stopped"),
    "MAX_PATTERN_STEPS": "the value counts as breaking its pattern",
    "VALUES_PER_BYTE": "part of MAX_FREE_VALUES",
    "MAX_ROW_GROUP_RATIO": "part of MAX_ROW_GROUP_BYTES",
    "FIXTURE_CHARS_PER_ELEMENT": "part of MAX_FIXTURE_ELEMENTS",
}
"""The limits that have no case, and why."""


@dataclass(frozen=True)
class Case:
    limit: str
    title: str
    command: Command
    code: int = REFUSED
    decoder: str = ""
    quick: bool = True
    """The test suite runs it too."""

    @property
    def number(self) -> int:
        return getattr(limits, self.limit)


def names_limit(output: str, number: int) -> bool:
    words = {word.strip(".,:;()'\"").replace(",", "") for word in output.replace("<=", " ").split()}
    return str(number) in words and "Traceback" not in output


def load(text: Callable[[int], str]) -> Command:
    return lambda folder, n: ["check", contract(folder, text(n)), saved(folder / "data", "n\n1")]


def load_odcs(named: Callable[[int], list[str]]) -> Command:
    return lambda folder, n: ["check", saved(folder / "odcs.yaml", made.odcs(named(n))), saved(folder / "data", "n\n1")]


def check(content: Callable[[int], Content], text: str = FIELDS) -> Command:
    return lambda folder, n: ["check", contract(folder, text), saved(folder / "data", content(n))]


def learn(content: Callable[[int], Content], name: str = "data") -> Command:
    return lambda folder, n: ["learn", saved(folder / name, content(n)), "-o", folder / "learned.yaml"]


def fixtures(text: Callable[[int], str], count: Callable[[int], int] = lambda _: 3) -> Command:
    return lambda folder, n: ["fixtures", contract(folder, text(n)), "-n", count(n), "-o", folder / "made.jsonl"]


def _with_profile(folder: Path, size: int) -> list[object]:
    saved(folder / "profile.json", " " * size)
    return load(lambda _: FIELDS + "profile: profile.json")(folder, size)


def _with_properties(folder: Path, size: int) -> list[object]:
    file = saved(folder / "kafka.properties", "#" * size)
    return ["run", contract(folder, FIELDS + "topic: a"), "--kafka-config", file, "--bootstrap-servers", "127.0.0.1:1"]


def _aliases(count: int) -> str:
    return f"x-a: &a [{'1, ' * 1000}]\n{FIELDS}changelog: [{'*a, ' * (count // 1000)}]"


def _columns(named: list[str]) -> pl.DataFrame:
    return pl.DataFrame({name: [1] for name in named})


def _json_list(count: int, item: str = "0") -> str:
    return '{"l":[' + f"{item}," * count + "0]}"


def _json_schema(properties: Callable[[int], dict[str, object]], **beside: Callable[[int], object]) -> Command:
    def text(n: int) -> str:
        return json.dumps({"type": "object", "properties": properties(n)} | {k: one(n) for k, one in beside.items()})

    return learn(text, "a.schema.json")


def _ref(name: object) -> dict[str, str]:
    return {"$ref": f"#/definitions/{name}"}


def _nested_message(folder: Path, depth: int) -> list[object]:
    body = b""
    for _ in range(depth):
        body = b"\x0a" + as_varint(len(body)) + body
    proto = saved(folder / "a.proto", 'syntax = "proto3"; message R { R next = 1; int32 n = 2; }')
    data = saved(folder / "data.bin", as_varint(len(body)) + body)
    return ["check", contract(folder, "wire: protobuf\nfields: {n: int}"), data, "--schema", proto]


_CHAIN = record(next=["null", "R"])
_EXACT = "fields: {d: decimal}"
_GROWING = rules(["replace(s, 'a', s) <> ''"])

CONTRACTS = [
    Case("MAX_CONTRACT_BYTES", "contract", load(lambda n: FIELDS + "#" * n)),
    Case("MAX_CONTRACT_VALUES", "contract", load(lambda n: f"{FIELDS}changelog: [{'1, ' * n}]"), quick=False),
    Case("MAX_CONTRACT_VALUES", "contract, aliases", load(_aliases)),
    Case("MAX_CONTRACT_DEPTH", "contract", load(lambda n: FIELDS + "changelog: " + nested("[@]", n, "1"))),
    Case("MAX_FIELDS", "contract", load(lambda n: made.fields(names(n))), quick=False),
    Case("MAX_FIELDS", "contract, ODCS", load_odcs(names), quick=False),
    Case("MAX_NAME_CHARS", "contract", load(lambda n: made.fields(["x" * n]))),
    Case("MAX_NAME_CHARS", "contract, ODCS", load_odcs(lambda n: ["x" * n])),
    Case("MAX_PATH_STEPS", "contract", load(lambda n: made.fields([".".join("a" * n)]))),
    Case("MAX_FORMAT_CHARS", "contract", load(lambda n: f"fields: {{d: {{type: date, format: '{'-' * n}'}}}}")),
    Case("MAX_PROFILE_BYTES", "contract", _with_profile),
    Case("MAX_WINDOW_SIZE", "contract", load(lambda n: FIELDS + f"window: {{size: {n}}}")),
    Case("MAX_HORIZON_RECORDS", "contract", load(lambda n: f"fields: {{n: {{type: int, unique: {{within: {n}}}}}}}")),
    Case("MAX_RULES", "contract", load(lambda n: rules(["true"] * n)), quick=False),
    Case(
        "MAX_CONTRACT_SQL_TOKENS",
        "contract",
        load(lambda n: rules(["-n" + "+n" * 998 + ">0"] * (n // 2000) + ["true"])),
    ),
    Case(
        "MAX_CONTRACT_PATTERN_SIZE",
        "contract",
        load(lambda n: rules(rf"s ~ '\w{{100}}{k}'" for k in range(n // 10**5))),
    ),
    Case("MAX_SQL_TOKENS", "contract", load(lambda n: rules(["n" + "+n" * (n // 2 - 1) + ">0"]))),
    Case("MAX_SQL_BRACKETS", "contract", load(lambda n: rules([nested("(@)", n, "true")]))),
    Case("MAX_SQL_DEPTH", "contract", load(lambda n: rules(["not " * (n - 1) + "true"]))),
    Case("MAX_SQL_PATTERN_SIZE", "contract", load(lambda n: rules([rf"s ~ 'a\w{{{n // 1000}}}'"]))),
    Case("MAX_SQL_TEXT_BYTES", "contract", load(lambda _: rules([nested("replace(@, 'a', 'aa')", 27, "s") + " = s"]))),
    Case("MAX_SQL_TEXT_BYTES", "check", check(lambda n: "s\n" + "a" * (int(n**0.5) + 1), _GROWING), VERDICT),
    Case(
        "MAX_SQL_DIGITS",
        "check",
        check(lambda n: f'{{"d": 1e-{n}}}', _EXACT + "\nrules: [{name: r, sql: 'd * d > 0'}]"),
        VERDICT,
    ),
    Case("MAX_DECIMAL_DIGITS", "check", check(lambda n: "d\n" + "7" * n, _EXACT), VERDICT),
]
SCHEMAS = [
    Case("MAX_SCHEMA_CHARS", "learn", learn(lambda n: '"int"'.ljust(n), "a.avsc")),
    Case("MAX_SCHEMA_DEPTH", "learn", learn(lambda n: nested('{"type":"array","items":@}', n, '"int"'), "a.avsc")),
    Case("MAX_SCHEMA_FIELDS", "check, Avro", check(lambda n: made.container(made.flat_schema(names(n)), bytes(n)))),
    Case("MAX_NAME_CHARS", "check, Avro", check(lambda n: made.container(made.flat_schema(["x" * n]), b"\0"))),
    Case("MAX_FIELDS", "learn, schema", learn(lambda n: json.dumps(made.flat_schema(names(n))), "a.avsc")),
    Case("MAX_FIELDS", "learn, reused records", learn(lambda _: json.dumps(made.branching_schema()), "a.avsc")),
    Case("MAX_IMPORTS", "learn", learn(lambda n: 'import "google/protobuf/empty.proto";\n' * n, "a.proto")),
    Case("MAX_MESSAGE_DEPTH", "check", _nested_message, VERDICT),
    Case("MAX_SCHEMA_RULES", "learn", _json_schema(lambda n: {"a": {"anyOf": [{"const": k} for k in range(n)]}})),
    Case("MAX_SCHEMA_PATTERNS", "learn", _json_schema(lambda n: {f"f{k}": {"pattern": f"a{k}"} for k in range(n)})),
    Case(
        "MAX_REF_TARGETS",
        "learn",
        _json_schema(lambda n: {f"f{k}": _ref(k) for k in range(n)}, definitions=lambda n: {k: {} for k in range(n)}),
    ),
    Case(
        "MAX_RULE_CHAIN",
        "learn",
        _json_schema(lambda _: {"a": _ref(0)}, definitions=lambda n: {k: _ref(k + 1) for k in range(n)} | {n: {}}),
    ),
    Case("MAX_CHECKS_PER_VALUE", "learn", _json_schema(lambda n: {"a": {"allOf": [{"minimum": k} for k in range(n)]}})),
]
RECORDS = [
    Case(limit, f"check, Avro, {decoder or 'compiled'}", check(content), VERDICT, decoder, quick)
    for limit, content, quick in (
        ("MAX_RECORD_DEPTH", lambda n: made.container(_CHAIN, b"\2" * (n - 1) + b"\0"), True),
        ("MAX_FREE_VALUES", lambda n: made.container(record(l=array("null")), varint(n + 14) + b"\0"), True),
        ("MAX_RECORD_VALUES", lambda n: made.container(made.LIST_OF_INTS, made.zeros(n - 2)), True),
        ("MAX_RECORD_CHARS", lambda n: made.container(record(s="string"), varint(n - 4) + bytes(n - 4)), False),
    )
    for decoder in ("", "fastavro")
]
FILES = [
    *(
        Case(limit, f"{verb.__name__}, {kind}", verb(lambda n, form=form, named=named: form(named(n))), code)
        for limit, named in (("MAX_FIELDS", names), ("MAX_NAME_CHARS", lambda n: ["a", "x" * n]))
        for kind, form, checked in (
            ("CSV", lambda named: f"{','.join(named)}\n{','.join('1' * len(named))}\n", REFUSED),
            ("Parquet", _columns, REFUSED),
            ("JSON", lambda named: json.dumps(dict.fromkeys(named, 1)), VERDICT),
        )
        for verb, code in ((check, checked), (learn, REFUSED))
    ),
    Case("MAX_FIELDS", "learn, a key a record", learn(lambda n: "".join(f'{{"{name}":1}}\n' for name in names(n)))),
    *(
        Case(limit, f"check, {kind}", check(content), VERDICT, quick=False)
        for limit, kind, content in (
            ("MAX_RECORD_VALUES", "JSON lines", lambda n: _json_list(n - 3, "[]")),
            ("MAX_RECORD_VALUES", "JSON", lambda n: f"[{_json_list(n - 3, '{}')}]"),
            ("MAX_RECORD_VALUES", "CSV", lambda n: 'n,l\n1,"[' + "0," * (n - 2) + '0]"'),
            ("MAX_RECORD_VALUES", "Parquet", lambda n: made.one_list(n - 2)),
            ("MAX_RECORD_CHARS", "JSON lines", lambda n: json.dumps({"s": "x" * (n - 9)})),
            ("MAX_RECORD_CHARS", "JSON", lambda n: json.dumps([{"s": "x" * (n - 9)}])),
            ("MAX_RECORD_CHARS", "CSV", lambda n: "n,s\n1," + "x" * (n - 2)),
            ("MAX_RECORD_CHARS", "Parquet", lambda n: pl.DataFrame({"s": ["x" * n]})),
            ("MAX_ROW_LINES", "CSV", lambda n: 'n,s\n1,"open\n' + "2,b\n" * (n - 1)),
        )
    ),
    Case("MAX_UNENDED_CHARS", "check, gzip", check(lambda n: made.endless('{"n":1}\n{"s":"', n)), quick=False),
    Case("MAX_UNENDED_CHARS", "check, gzip, UTF-8", check(lambda n: made.endless('[{"s":"é', n)), quick=False),
    *(
        Case(
            "MAX_BLOCK_BYTES",
            f"check, {c}",
            check(lambda n, c=c: made.container(record(n="int"), bytes(n), n, c)),
            quick=False,
        )
        for c in ("null", "deflate", "snappy", "zstandard", "bzip2", "xz")
    ),
    Case("MAX_EMPTY_RECORDS", "check", check(lambda n: made.container(record(), b"", n))),
    Case("MAX_ROW_GROUP_BYTES", "check", check(lambda n: made.one_list(n // 13 + 2)), quick=False),
    Case("MAX_ROW_GROUP_BYTES", "check, text", check(lambda n: pl.DataFrame({"s": ["x" * (n // 6 + 1)]})), quick=False),
]
OTHERS = [
    Case("MAX_FIXTURES", "fixtures", fixtures(lambda _: FIELDS, lambda n: n)),
    Case(
        "MAX_FIXTURE_LENGTH", "fixtures", fixtures(lambda n: f"fields: {{s: {{type: string, max_length: {n}}}}}"), DONE
    ),
    Case("MAX_FIXTURE_ELEMENTS", "fixtures", fixtures(lambda n: f"fields: {{l: {{type: array, min_length: {n}}}}}")),
    Case(
        "MAX_FIXTURE_SET_ELEMENTS",
        "fixtures",
        fixtures(lambda _: "fields: {l: {type: array, min_length: 1000, max_length: 1000}}", lambda n: n // 1000 + 1),
    ),
    Case("MAX_PROPERTIES_BYTES", "run", _with_properties),
    Case("MAX_WORKERS", "run", lambda folder, n: ["run", contract(folder, FIELDS + "topic: a"), "--workers", n]),
]
CASES = [*CONTRACTS, *SCHEMAS, *RECORDS, *FILES, *OTHERS]
