"""Selecting records by their own headers, and showing those."""

import csv
from dataclasses import replace

import pytest

from gatekeeper.cli.options.selection import Filters
from gatekeeper.errors import UnusableInput
from tests.support.on_call import ask, judge, redrive, say
from tests.support.stream import readings

RULES = """
producer: {header: x-host}
window: {size: 10}
fields:
  id: {type: long, sensitive: true}
  level: {type: double, min: 0, max: 100}
"""
HEADERS = [
    [("x-host", b"pod-1"), ("caller", b"5550123")],
    [("x-host", b"pod-2"), ("caller", b"5550123")],
    [("x-host", b"pod-1"), ("x-host", b"pod-2")],
    [("x-host", b"\xff\x1b")],
    [("x-host", b"=1+1")],
    [("x-host", b"")],
    [("x-host", None)],
    [],
]


def test_headers_select_records_and_only_the_one_that_names_the_producer_is_shown(stream, tmp_path):
    stream.create(RULES)
    # The last two are good, and held only with their window.
    sent = zip(stream.encode(readings([500] * 8 + [50] * 2)), [*HEADERS, HEADERS[1], HEADERS[0]], strict=True)
    stream.send_raw(replace(raw, headers=headers) for raw, headers in sent)
    judge(stream)

    def selected(*headers):
        flags = [word for header in headers for word in ("--header", header)]
        return [each["offset"] for each in ask(stream, "quarantine list", *flags)["records"]]

    assert selected("x-host=pod-2") == [1, 2, 8]
    assert selected("x-host=pod-1", "x-host=hex:ff1b", "x-host==1+1", "x-host=") == [0, 3, 4, 5, 9]
    assert selected("x-host=pod-2", "caller=5550123") == [1, 8]

    heads = say(stream, "quarantine list").splitlines()[::3]
    assert [line.partition("x-host=")[2] for line in heads[:5]] == ["pod-1", "pod-2", "pod-2", "hex:ff1b", "=1+1"]
    shown = say(stream, "quarantine show", "--limit", 1)
    assert ("x-host: pod-1" in shown, "caller: <masked>" in shown) == (True, True)
    summary = say(stream, "quarantine summary", "--header", "x-host=pod-2", "--header", "caller=5550123", exit_code=1)
    assert ("--header 'caller=<masked>' --header x-host=pod-2" in summary, "5550123" in summary) == (True, False)

    say(stream, "quarantine export", "-o", tmp_path / "held.csv")
    with (tmp_path / "held.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["gatekeeper.producer"] for row in rows[:5]] == ["pod-1", "pod-2", "pod-2", "hex:ff1b", "'=1+1"]
    [name] = {row["gatekeeper.episode"] for row in rows}
    assert ask(stream, "quarantine dismiss", "--incident", name, "--note", "tests")["dismissed"] == 10

    # A fix spares a record that broke no rule, unless it is selected by name.
    assert redrive(stream, "--header", "x-host=pod-2", "--fix", "level = level / 10", "--force")["fixed"]["count"] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x-host", "--header 'x-host' is not NAME=VALUE"),
        ("=pod-2", "--header '=pod-2' is not NAME=VALUE"),
        ("trace=hex:0", "--header 'hex:0' is not hexadecimal"),
        ("gatekeeper.reason=drift", "--header gatekeeper.reason is one that the gate adds"),
    ],
)
def test_a_mistaken_header_filter_is_explained(text, message):
    with pytest.raises(UnusableInput, match=message):
        Filters(headers=[text]).selection()
