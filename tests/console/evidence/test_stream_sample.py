"""A field of any type becomes rows that a chart can be drawn from."""

import json
from collections import defaultdict

import pytest

from gatekeeper.console.evidence.course import course
from gatekeeper.console.evidence.extent import PartitionExtent, ProblemExtent
from gatekeeper.console.evidence.stream_sample import SampledVerdict, StreamSample, field_rows
from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.decoder import Decoder
from gatekeeper.kafka.records import Records
from tests.support.judging import write_contract
from tests.support.scenes import START_MS

EXTENT = ProblemExtent({0: PartitionExtent(0, 9)})
LACKS = [(None, "null"), (None, "not in the record")]


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("x: {type: decimal, scale: 2, min: 0}", 1.25, [(1.25, "has a value"), *LACKS]),
        ("x: {type: long, sentinels: [-1]}", -1, [(None, "null"), *LACKS]),
        ("x: long", "seven", [(None, "of another type"), *LACKS]),
        ("x: boolean", True, [(None, "true"), *LACKS]),
        ("x: {type: string, pattern: '^a'}", "b", [(None, "'b'"), *LACKS]),
        ("x: {type: date, min: 2020-01-01}", "2026-01-01", [(START_MS, "has a value"), *LACKS]),
        ("x: timestamp", "2026-01-01T00:00:00Z", [(START_MS, "has a value"), *LACKS]),
        ("x: time", "12:00:00", [(None, "has a value"), *LACKS]),
        ("x: array", [1], [(None, "has a value"), *LACKS]),
        ("'x[]': {type: long, max: 2}", [*range(99)], [*((n, "has a value") for n in range(4)), *LACKS[1:] * 2]),
    ],
)
def test_values_nulls_and_gaps_are_told_apart_and_other_records_left_out(tmp_path, declared, value, expected):
    contract = load_contract(write_contract(tmp_path, f"wire: json\nfields:\n  {declared}"))
    values = [*(json.dumps(each).encode() for each in ({"x": value}, {"x": None}, {})), b"{broken", None]
    records = Records.of_rows((offset, START_MS, None, value, []) for offset, value in enumerate(values))
    decoder, field = Decoder(contract.expectation, None, contract.wire), contract.fields[-1]
    columns = records.columns(decoder, records.grouped(contract.framing))

    rows = field_rows(field, columns, 0, defaultdict(lambda: SampledVerdict.HELD), EXTENT)

    assert rows.select("number", "category").rows() == expected
    assert course(field, Reason.DRIFT, StreamSample(rows, EXTENT)).panels
