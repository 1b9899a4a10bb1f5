"""A real gate gives awkward records the same verdicts and the same bytes on both transports.

They are written and read without a client, whose own handling of headers could hide a difference.
"""

import time
from collections import defaultdict
from random import Random

import pytest

from gatekeeper.cli.main import main
from gatekeeper.kafka.compiled.library import VARIABLE
from gatekeeper.kafka.headers import VERDICT_HEADERS
from tests.support.judging import body, record, write_contract
from tests.support.protocol import NO_TIMESTAMP, WireRecord, fetch_all, send_batch
from tests.support.transports import TRANSPORTS

SALE = record("Sale", price="double", count="long", unit="string", note="bytes")
RULES = """
profile: sales.profile.json
window: {size: 100, max_fail_share: 1}
fields:
  price: {type: double, drift: {on_fail: mark}}
  count: {type: long, max: 9, drift: none}
  unit: {type: string, values: [kg], on_fail: default, default: kg, drift: none}
"""
NOW_MS = int(time.time() * 1000)
OWN = [b"source", b"reason", b"finding", b"origin", b"trips", b"timestamp", b"incident", b"suspect", b"defaulted"]
WRAPPINGS = {
    "plain": {"key": b"k"},
    "null key": {},
    "empty key": {"key": b""},
    "binary key": {"key": b"\0\xff\0"},
    "no timestamp": {"timestamp_ms": NO_TIMESTAMP},
    "old timestamp": {"timestamp_ms": 1},
    "null and empty values": {"headers": ((b"n", None), (b"e", b""), (b"last", None))},
    "empty name": {"headers": ((b"", b"v"), (b"", None))},
    "repeated": {"headers": ((b"a", b"1"), (b"b", b"2"), (b"a", b"1"), (b"a", None))},
    "many": {"headers": tuple((b"h%d" % number, b"v") for number in range(200))},
    "non-ASCII": {"headers": (("prüfung-🙂".encode(), "größe".encode()),)},
    "binary values": {"headers": ((b"a", b"\0"), (b"b", b"x\0y"), (b"c", b"\xff\xfe"))},
    "NUL in a name": {"headers": ((b"a\0b", b"1"), (b"\0", b"2"), (b"gatekeeper.source\0", b"3"), (b"c\0\xff", b"4"))},
    "a gate's own": {"headers": ((b"first", b"1"), *((b"gatekeeper." + name, b"up/0/1") for name in OWN))},
    "null own": {"headers": tuple((b"gatekeeper." + name, None) for name in OWN)},
    "nearly own": {
        "headers": ((b"gatekeeper.sourc", b"1"), (b"gatekeeper.sources", b"2"), (b"Gatekeeper.source", b""))
    },
    "name not UTF-8": {"headers": ((b"good", b"1"), (b"\xff\xfe", b"2"), (b"gatekeeper.reason", b"3"))},
    "surrogate in a name": {"headers": ((b"\xed\xa0\x80", None),)},
    "name cut short": {"headers": ((b"\xc3", b"\xbc"),)},
}
UNREADABLE = ("name not UTF-8", "surrogate in a name", "name cut short")
KINDS = {"validated": {}, "defaulted": {"unit": "lb"}, "quarantined": {"count": 10}}


def sales(chance, count, factor=1):
    return [{"price": round(chance.uniform(8, 12), 2) * factor, "count": 1, "unit": "kg"} for _ in range(count)]


def awkward(stream, chance):
    """Batches of records, each with the name of its wrapping and its value if it is validated."""
    frame = stream.encode([{"note": b""} | sales(chance, 1)[0]], SALE)[0].value[:5]

    def value_of(row):
        return frame + body(SALE, {"note": b""} | row)

    def wrapped(name, rows, **parts):
        wrapping = {"timestamp_ms": NOW_MS, **WRAPPINGS.get(name, {}), **parts}
        return [(name, WireRecord(value_of(row), **wrapping), value_of(row | {"unit": "kg"})) for row in rows]

    def of_each_kind(factor):
        return [row | changed for row, changed in zip(sales(chance, 3, factor), KINDS.values(), strict=True)]

    yield wrapped("plain", sales(chance, 100))
    for name, wrapping in WRAPPINGS.items():
        bare = [(name, WireRecord(value, **{"timestamp_ms": NOW_MS, **wrapping}), value) for value in (None, b"")]
        yield wrapped(name, of_each_kind(1)) + bare
    for row in of_each_kind(1):
        yield wrapped(
            "large", [row | {"note": bytes(600_000)}], key=bytes(70_000), headers=((b"n" * 300, bytes(70_000)),)
        )
    yield wrapped("plain", sales(chance, 150) + sales(chance, 200, 3))
    for name in WRAPPINGS:
        yield wrapped(name, of_each_kind(3))


def verdict_of(output, stopped):
    """By the headers that follow the record's own, since it may have brought the same ones."""
    names = [name for name, value in output.headers if value not in (None, b"up/0/1")]
    marks = [mark for mark in ("defaulted", "suspect") if f"gatekeeper.{mark}".encode() in names]
    return "quarantined" if stopped else " ".join(marks) or "validated"


def passed_on(headers):
    """librdkafka gives a header's name only up to its first NUL."""
    cut = [(name.partition(b"\0")[0], value) for name, value in headers]
    return [header for header in cut if not header[0].startswith(b"gatekeeper.") or header[0][11:] not in OWN]


def test_awkward_records_get_the_same_verdicts_and_bytes(compiled, stream, gate, tmp_path):
    bootstrap, topic, chance = stream.kafka.bootstrap, stream.topic, Random(1)
    stream.kafka.create_topic(topic, 1, {"retention.ms": -1})
    sent = []
    for batch in awkward(stream, chance):
        send_batch(bootstrap, topic, [each for _, each, _ in batch])
        sent += batch
    history, contract = tmp_path / "sales.csv", write_contract(tmp_path, RULES)
    history.write_text("price,count,unit\n" + "".join(f"{row['price']},1,kg\n" for row in sales(chance, 3000)))
    with pytest.raises(SystemExit, match="0"):
        main(["learn", str(history), "--update", "-o", str(contract)])

    gates = []
    for transport in TRANSPORTS:
        outputs = ", ".join(f"{each}: {topic}.{transport}.{each}" for each in ("validated", "quarantine", "state"))
        own = tmp_path / f"{transport}.yaml"
        own.write_text(f"topic: {{source: {topic}, {outputs}}}\n{contract.read_text()}")
        flags = ["--until-end", "--group", f"{topic}.{transport}", "-X", "compression.type=none"]
        gates.append(gate(own, *flags, env={VARIABLE: transport}))
    assert [each.wait(120) for each in gates] == [0, 0]

    validated, python_validated = (fetch_all(bootstrap, f"{topic}.{each}.validated") for each in TRANSPORTS)
    # A quarantined record is stamped when it is written.
    quarantined, python_quarantined = (
        [
            one._replace(timestamp_ms=one.timestamp_ms >= NOW_MS)
            for one in fetch_all(bootstrap, f"{topic}.{each}.quarantine")
        ]
        for each in TRANSPORTS
    )
    assert validated == python_validated
    assert quarantined == python_quarantined
    verdicts, offsets = defaultdict(set), []
    for stopped, output in [(False, each) for each in validated] + [(True, each) for each in quarantined]:
        [source] = [value for name, value in output.headers if name == b"gatekeeper.source"]
        offsets.append(int(source.removeprefix(f"{topic}/0/".encode())))
        name, original, value = sent[offsets[-1]]
        verdicts[name].add(verdict_of(output, stopped))
        assert (output.key, output.value) == (original.key, original.value if stopped else value)
        assert output.timestamp_ms == (stopped or original.timestamp_ms)
        own = [header for header in output.headers if header[0].decode() not in VERDICT_HEADERS]
        assert passed_on(own) == ([] if name in UNREADABLE else passed_on(original.headers))
    assert sorted(offsets) == [*range(len(sent))]
    every = {"validated", "defaulted", "suspect", "defaulted suspect", "quarantined"}
    assert verdicts == {
        "large": set(KINDS),
        **{name: {"quarantined"} if name in UNREADABLE else every for name in WRAPPINGS},
    }
