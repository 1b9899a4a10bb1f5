"""Java applies the reader's logical type to the writer's number, so another scale or unit is another value."""

import json
from decimal import Decimal

import fastavro
import pytest

from gatekeeper.ci.compat.admission import refusals
from gatekeeper.cli.main import main
from gatekeeper.formats.avro.schema import parse_schema
from tests.support.judging import array, bench, logical, record

RULES = "reader_schemas: [v1.avsc]\nfields: {$: record}"
MILLIS, MICROS, NANOS = (logical("long", f"timestamp-{unit}") for unit in ("millis", "micros", "nanos"))
LOCAL_MILLIS, LOCAL_MICROS = (logical("long", f"local-timestamp-{unit}") for unit in ("millis", "micros"))
DATE, TIME_MILLIS, TIME_MICROS = logical("int", "date"), logical("int", "time-millis"), logical("long", "time-micros")
PRICE = Decimal("12.34")


def decimal(scale, precision=10, kind="bytes", **more):
    return logical(kind, "decimal", precision=precision, scale=scale) | more


@pytest.mark.parametrize(
    ("written", "read", "values", "readable"),
    [
        (decimal(2), decimal(4), [PRICE], [False]),
        (decimal(2, kind="fixed", name="F", size=8), decimal(4, kind="fixed", name="F", size=8), [PRICE], [False]),
        (decimal(2), decimal(2, precision=20), [PRICE], [True]),
        (decimal(2), "bytes", [PRICE], [True]),
        (MICROS, MILLIS, [5], [False]),
        (MILLIS, NANOS, [5], [False]),
        (LOCAL_MICROS, LOCAL_MILLIS, [5], [False]),
        (LOCAL_MICROS, MILLIS, [5], [False]),
        (LOCAL_MILLIS, MILLIS, [5], [True]),
        (TIME_MILLIS, TIME_MICROS, [5], [False]),
        (TIME_MICROS, MICROS, [5], [False]),
        (DATE, MILLIS, [5], [False]),
        (DATE, TIME_MILLIS, [5], [False]),
        (MILLIS, "long", [5], [True]),
        ("long", MILLIS, [5], [True]),
        (["null", MICROS], ["null", MILLIS], [None, 5], [True, False]),
        (MICROS, ["null", "string", MILLIS], [5], [False]),
        (array(MICROS), array(MILLIS), [[], [5]], [True, False]),
        (record("In", at=MICROS), record("In", at=MILLIS), [{"at": 5}], [False]),
        (record("In", at=MICROS), record("In"), [{"at": 5}], [True]),
    ],
)
def test_a_record_is_unreadable_only_where_the_reader_would_get_another_value(
    tmp_path, written, read, values, readable
):
    gate = bench(tmp_path, RULES, v1=record(x=read))

    found = gate.run(record(x=written), [{"x": value} for value in values]).reasons
    foreseen = refusals(gate.contract, parse_schema(json.dumps(record(x=written))))

    assert found == [None if fine else "unreadable" for fine in readable]
    assert [each.certain for each in foreseen] == ([] if all(readable) else [not any(readable)])


def test_check_says_the_same_of_a_file_and_names_both_scales(tmp_path, capsys):
    gate = bench(tmp_path, RULES, v1=record(x=decimal(4)))
    with (tmp_path / "data.avro").open("wb") as file:
        fastavro.writer(file, record(x=decimal(2)), [{"x": PRICE}])

    with pytest.raises(SystemExit, match="1"):
        main(["check", str(gate.contract.path), str(tmp_path / "data.avro")])

    said = " ".join(capsys.readouterr().out.split())
    assert "x is written as a decimal of scale 2, which the reader would take for a decimal of scale 4" in said
