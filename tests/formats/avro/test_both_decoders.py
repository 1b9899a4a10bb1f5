"""On valid Avro the compiled decoder and fastavro give the same columns and faults; on the rest, it is stricter."""

import json
import random
from decimal import Decimal

import pytest
from polars.testing import assert_frame_equal

from gatekeeper.columns.columns import EACH, ColumnsBuilder, ColumnSpec, Expectation, FieldType, path_text
from gatekeeper.findings.finding import Extent
from gatekeeper.formats.avro.schema import Union, parse_schema
from gatekeeper.formats.interface import Bodies, ReaderSchema
from gatekeeper.formats.known import AVRO
from tests.formats.avro.cases import mutated, random_case, read_using, writer_using
from tests.support.judging import array, body, enum, logical, record, varint

pytestmark = pytest.mark.usefixtures("compiled")
DECODERS = ("compiled", "fastavro")
MAP = {"type": "map", "values": "int"}


def assert_equal(compiled, reference, note=None):
    assert compiled.faults == reference.faults, note
    assert compiled.frame.schema == reference.frame.schema, note
    assert compiled.frame.equals(reference.frame), note


def both(field_type, bodies, kind=None, below=(), reader=None, **spec):
    """What each decoder makes of records with the one field `x`."""
    path = ("x", *below)
    specs = (ColumnSpec(path_text(path), path, FieldType(kind), **spec),) if kind else ()
    readers = (ReaderSchema("reader", AVRO.parse(json.dumps(record(x=reader)))),) if reader else ()
    schema = parse_schema(json.dumps(record(x=field_type)))
    return [read_using(name, schema, Expectation(specs, readers), bodies) for name in DECODERS]


def agreed(*arguments, **options):
    compiled, reference = both(*arguments, **options)
    assert_equal(compiled, reference)
    return compiled


@pytest.mark.slow
def test_random_records_under_random_contracts_and_readers_give_equal_columns_and_faults():
    reasons = set()
    for seed in range(300):
        rng = random.Random(seed)
        case = random_case(rng)
        bodies = [case.model.write(rng).data for _ in range(12)]

        compiled, reference = (read_using(name, case.schema, case.expectation, bodies) for name in DECODERS)

        assert_equal(compiled, reference, seed)
        assert compiled.frame.schema == case.expectation.frame_schema
        reasons |= {str(f.reason) for faults in compiled.faults.values() for f in faults if f.extent is Extent.VALUE}
    assert reasons == {"unreadable", "wrong_type", "missing_field"}


@pytest.mark.slow
def test_random_blocks_of_a_file_give_equal_columns_and_faults():
    for seed in range(1000, 1080):
        rng = random.Random(seed)
        case = random_case(rng)
        block = b"".join(case.model.write(rng).data for _ in range(8))
        count = rng.choice([8, 8, 7, 10])

        writers = [writer_using(name, case.schema, case.expectation) for name in DECODERS]

        assert_equal(*(writer.read_blocks([(count, block)]) for writer in writers), seed)


def test_the_compiled_decoder_hands_over_only_the_records_that_have_a_fault_of_their_own():
    for seed in range(2000, 2100):
        rng = random.Random(seed)
        case = random_case(rng)
        if isinstance(case.schema, Union) or case.schema.kind == "bytes":
            continue
        bodies = [case.model.write(rng).data for _ in range(12)]
        faults = read_using("fastavro", case.schema, case.expectation, bodies).faults
        (kind,) = writer_using("compiled", case.schema, case.expectation).kinds

        others = kind.add_compiled(Bodies(range(12), bodies, [0] * 12), ColumnsBuilder(12, case.expectation))

        assert set(others) == {row for row in faults if any(f.extent is not Extent.SCHEMA for f in faults[row])}, seed


@pytest.mark.slow
def test_on_mutated_records_the_decoders_differ_only_where_the_compiled_one_refuses():
    for seed in range(3000, 3100):
        rng = random.Random(seed)
        case = random_case(rng)
        bodies = [mutated(rng, case.model.write(rng).data) for _ in range(60)]

        compiled, reference = (read_using(name, case.schema, case.expectation, bodies) for name in DECODERS)

        same = [row for row in range(60) if compiled.faults.get(row) == reference.faults.get(row)]
        assert_frame_equal(compiled.frame[same], reference.frame[same], check_exact=True)
        for row in set(range(60)).difference(same):
            assert [str(fault.reason) for fault in compiled.faults[row]] == ["undecodable"], seed


@pytest.mark.parametrize(
    ("field_type", "good", "data", "said"),
    [
        ("long", b"\2", b"\x80" * 11 + b"\0", "a number is longer than 64 bits"),
        ("long", b"\2", b"\xff" * 9 + b"\x03", "a number is longer than 64 bits"),
        ("int", b"\x82\x80\x80\x80\0", b"\x82\x80\x80\x80\x80\0", "an int is longer than 5 bytes"),
        (enum("E", "a"), b"\0", b"\x80" * 5 + b"\0", "an int is longer than 5 bytes"),
        (["null", "int"], b"\0", varint(-65) + b"\2", "a union branch that the schema does not have"),
        (array("int"), b"\1\2\2\0", b"\1\4\2\0", "states the wrong size"),
        (MAP, b"\0", b"\4\2k" + varint(2**32) + b"\2k\2\0", "a value that its type does not allow"),
    ],
)
def test_what_only_fastavro_lets_through_is_refused_and_costs_one_record(field_type, good, data, said):
    compiled, reference = both(field_type, [good, data, good])

    assert not reference.faults
    assert list(compiled.faults) == [1]
    assert [(str(fault.reason), said in fault.detail) for fault in compiled.faults[1]] == [("undecodable", True)]


def test_a_refusal_outranks_a_fault_that_comes_earlier_in_the_record():
    writer, reader = (record("In", e=enum("E", *symbols), n="int") for symbols in ("ab", "a"))

    compiled, _ = both(writer, [b"\2" + b"\x80" * 5 + b"\0"], reader=reader)

    assert [str(fault.reason) for fault in compiled.faults[0]] == ["undecodable"]


@pytest.mark.parametrize("size", [2, 40])
def test_a_repeated_key_keeps_its_last_value(size):
    entries = b"".join(body("string", f"k{n % (size - 1)}") + varint(n) for n in range(size))

    columns = agreed(MAP, [varint(size) + entries + b"\0"], "int", [EACH])

    assert columns.frame["x[]"].to_list() == [[size - 1, *range(1, size - 1)]]


@pytest.mark.parametrize(("precision", "written_scale"), [(5, 2), (38, 0), (38, 10), (38, 38), (76, 38), (90, 80)])
@pytest.mark.parametrize("scale", [0, 1, 9, 30])
def test_decimals_are_rounded_and_bounded_alike(precision, written_scale, scale):
    edges = [lead * 10**power for power in range(42) for lead in (1, 5, 15, 25)] + [2**127, 2**128, 10**precision]
    numbers = [sign * (edge + step) for edge in edges for step in (-1, 0, 1) for sign in (1, -1)]
    bodies = [body("bytes", n.to_bytes(n.bit_length() // 8 + 1 + n % 3 * 9, signed=True)) for n in numbers]

    agreed(logical("bytes", "decimal", precision=precision, scale=written_scale), bodies, "decimal", scale=scale)


def test_half_of_the_last_digit_goes_to_the_even_side():
    bodies = [body("bytes", n.to_bytes(1, signed=True)) for n in (15, 25, -25, 26)]

    columns = agreed(logical("bytes", "decimal", precision=3, scale=1), bodies, "decimal", scale=0)

    assert columns.frame["x"].to_list() == [Decimal(n) for n in (2, 2, -2, 3)]


@pytest.mark.parametrize("field_type", ["string", "bytes"])
def test_text_is_what_python_takes_for_utf8(field_type):
    edges = [0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]
    texts = [bytes([lead, second]) + b"\x80" * n for lead in range(0x7F, 0x100) for second in edges for n in range(3)]

    agreed(field_type, [body("bytes", b"a" * (n % 11) + text) for n, text in enumerate(texts)], "string")


def test_a_uuid_is_checked_in_every_place():
    good = "0123abcd-ABCD-ef89-EF45-67890aAfF901"
    texts = [good[:at] + other + good[at + 1 :] for at in range(37) for other in ("", *"/:@G`g-a\x10\n")]

    agreed(logical("string", "uuid"), [body("string", text) for text in texts], "uuid")


@pytest.mark.parametrize(
    ("field_type", "bodies"),
    [
        (record("Link", next=["null", "Link"]), [b"\2" * levels + b"\0" for levels in range(195, 205)]),
        (array("null"), [varint(count) + b"\0" for count in range(1005, 1025)]),
    ],
    ids=["levels", "values"],
)
def test_the_limits_fall_on_the_same_record(field_type, bodies):
    assert 0 < len(agreed(field_type, bodies).faults) < len(bodies)


def test_values_without_bytes_are_not_limited_where_the_schema_bounds_them():
    fields = {f"n{n}": "null" for n in range(1500)} | {"pad": {"type": "fixed", "name": "F", "size": 100}}

    assert not agreed(record("Wide", **fields), [bytes(100)]).faults


def test_a_top_level_union_is_read_past_its_sixty_fourth_branch():
    schema = parse_schema(json.dumps([record(f"R{n}", n="int") for n in range(70)]))
    expectation = Expectation((ColumnSpec("n", ("n",), FieldType.INT),))
    bodies = [b"", *(varint(branch) + varint(branch) for branch in (69, 0, 70, 64, -1)), b"\x82\0\2"]

    compiled, reference = (read_using(name, schema, expectation, bodies) for name in DECODERS)

    assert_equal(compiled, reference)
    assert compiled.frame["n"].to_list() == [None, 69, 0, None, 64, None, 1]


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize(
    ("data", "numbers", "said"),
    [
        (b"\2\4\6\0\0", [1, 2, None], "the record's block of the file ends with 2 bytes left over"),
        (b"\2" + varint(2**40) + b"\6", [1, None, 3], "n is an int that does not fit in 32 bits"),
    ],
)
def test_a_block_loses_one_record_to_bytes_left_over_or_an_impossible_value(decoder, data, numbers, said):
    expectation = Expectation((ColumnSpec("n", ("n",), FieldType.INT),))

    columns = writer_using(decoder, parse_schema(json.dumps(record(n="int"))), expectation).read_blocks([(3, data)])

    assert columns.frame["n"].to_list() == numbers
    assert {row: [f.detail for f in faults] for row, faults in columns.faults.items()} == {numbers.index(None): [said]}
