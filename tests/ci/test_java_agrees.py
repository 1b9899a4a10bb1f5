"""`compat` gives the verdicts of Java Avro, which is what registries run."""

import json
import os
import re
import subprocess
from collections import Counter
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest

from gatekeeper.formats.avro.compatibility.breaks import breaks
from gatekeeper.formats.avro.compatibility.hazards import flaws, hazards
from gatekeeper.formats.avro.schema import parse_schema
from gatekeeper.formats.interface import InvalidSchema
from tests.ci.evolving import Evolver
from tests.servers.java import jars, java
from tests.support.judging import enum, record

pytestmark = pytest.mark.usefixtures("jvm")

PAIRS = int(os.environ.get("GATEKEEPER_TEST_PAIRS", "4000"))


def defaulted(kind, default):
    return record() | {"fields": [{"name": "x", "type": kind, "default": default}]}


ODD = [
    *(defaulted(kind, value) for kind in ("int", "double", ["null", "long"]) for value in (0, 0.5, 2**31, "NaN", "a")),
    *(defaulted(record("Inner", y="int"), value) for value in ({}, {"y": 1}, {"y": None}, True)),
    *(record(**{name: "int"}) for name in ("a-b", "1a", "größe", "_")),
    *(enum("E", *symbols) for symbols in (("A", "A"), ("a b",), ("A", "B"))),
    record("a-b"),
    record(x=record("Inner"), y=record("Inner", z="int")),
    ["int", {"type": "int", "logicalType": "date"}],
]


def javas_verdicts(folder, pairs):
    (folder / "pairs").write_text("".join(f"{first}\t{second}\n" for first, second in pairs), encoding="utf-8")
    library = jars("avro-1.12.2", "org.apache.avro:avro:1.12.2")
    command = java("-cp", library / "*", Path(__file__).with_name("Oracle.java"), folder / "pairs", heap_mb=512)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def our_verdict(first, second):
    try:
        first, second = parse_schema(first), parse_schema(second)
    except InvalidSchema:
        return "--"
    if any(flaws(first)) or any(flaws(second)):
        return "--"
    assert all(each.problem and each.hint for each in hazards(first, second))
    return "ny"[not breaks(first, second)] + "ny"[not breaks(second, first)]


def real_pairs(shared):
    """Each schema goes on one line, and so without its comments."""
    files = sorted((shared / "corpus/avro").glob("*.avsc"))
    texts = [re.sub(r"(?m)^\s*//.*|\s", " ", file.read_text()) for file in files]
    return [*zip(texts, texts, strict=True), *pairwise(texts)]


def test_generated_real_and_odd_pairs_get_javas_verdict_in_both_directions(tmp_path, shared):
    """One test for all three, since starting Java takes longer than the rest."""
    pairs = [Evolver(Random(seed)).pair() for seed in range(PAIRS)] + [(schema, schema) for schema in ODD]
    pairs = [(json.dumps(first), json.dumps(second)) for first, second in pairs] + real_pairs(shared)

    expected = javas_verdicts(tmp_path, pairs)

    answers = [(our_verdict(*pair), theirs, pair) for pair, theirs in zip(pairs, expected, strict=True)]
    # An edit may define an enum twice or use a name before it is defined, and the two parsers differ on those.
    compared = [each for each in answers[:PAIRS] if "--" not in each[:2]] + answers[PAIRS:]
    assert [each for each in compared if each[0] != each[1]] == []
    counts = Counter(theirs for _, theirs, _ in compared)
    assert all(counts[verdict] > PAIRS / 20 for verdict in ("yy", "yn", "ny", "nn")), counts
