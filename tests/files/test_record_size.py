"""A record past a limit gets a verdict and costs its neighbours nothing. One at the limit is read."""

import json
from io import BytesIO

import fastavro
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.columns.columns import Expectation
from gatekeeper.errors import UnusableInput
from gatekeeper.files.frames import RowSizes, frame_columns
from gatekeeper.files.json_text import JsonMeter
from gatekeeper.files.options import FileOptions
from gatekeeper.files.parquet_file import row_groups
from gatekeeper.files.python_records import record_columns
from gatekeeper.files.reading import infer_columns
from gatekeeper.formats.compiled_decoders import VARIABLE
from gatekeeper.limits import MAX_FIELDS, MAX_NAME_CHARS, MAX_RECORD_CHARS, MAX_RECORD_VALUES, MAX_ROW_LINES
from tests.support.judging import array, examples, record, varint

pytestmark = pytest.mark.slow

SYNC = b"s" * 16
TOO_MANY = "limit of 5,000,000 values"


def container(schema, count, data):
    header = BytesIO()
    fastavro.writer(header, schema, [], sync_marker=SYNC)
    return header.getvalue() + varint(count) + varint(len(data)) + data + SYNC


def parquet(frame, **options):
    stream = BytesIO()
    frame.write_parquet(stream, **options)
    return stream.getvalue()


def assert_only_the_second_is_too_large(found, said):
    [(row, [fault])] = found.faults.items()
    assert (row, fault.startswith("too_large"), said in fault) == (1, True, True), fault
    assert found.values == [1, None, 3]


@pytest.mark.parametrize("decoder", ["", "fastavro"], ids=["default", "fastavro"])
@pytest.mark.parametrize("recursive", [False, True])
def test_avro_takes_values_up_to_the_limit_and_no_more(read, monkeypatch, decoder, recursive):
    monkeypatch.setenv(VARIABLE, decoder)
    schema = record(n="int", l=array("float"), next=["null", "R" if recursive else "int"])
    # The record and its three fields are values too.
    lengths = (MAX_RECORD_VALUES - 4, MAX_RECORD_VALUES - 3, 1)
    bodies = [varint(n) + varint(length) + bytes(4 * length + 2) for n, length in enumerate(lengths, start=1)]

    assert_only_the_second_is_too_large(read("n: int", container(schema, 3, b"".join(bodies))), TOO_MANY)


@pytest.mark.parametrize("form", ["{}\n{}\n{}\n", "[\n{},\n{},\n{}]"], ids=["lines", "array"])
@pytest.mark.parametrize(
    ("large", "said"),
    [
        (lambda: '{"l":[' + "0," * MAX_RECORD_VALUES + "0]}", TOO_MANY),
        (lambda: '{"s":"' + "x" * MAX_RECORD_CHARS + '"}', "limit of 64,000,000 characters"),
        (lambda: json.dumps(dict.fromkeys(range(MAX_FIELDS + 1))), "limit of 10,000 fields"),
        (lambda: json.dumps({"k" * 1001: 1}), f"'{'k' * 60}'… has 1,001 characters, and the limit is 1,000"),
    ],
    ids=["values", "size", "keys", "name"],
)
def test_a_json_record_past_a_limit_is_too_large(read, form, large, said):
    fits = json.dumps({"n": 1, "k" * MAX_NAME_CHARS: "],\\" * 1_000_000, **dict.fromkeys(range(MAX_FIELDS - 2))})

    assert_only_the_second_is_too_large(read("n: int", form.format(fits, large(), '{"n":3}')), said)


@pytest.mark.parametrize(
    ("cell", "said"),
    [(lambda: "x" * MAX_RECORD_CHARS, "64,000,000"), (lambda: '"[' + "0," * MAX_RECORD_VALUES + '0]"', TOO_MANY)],
    ids=["size", "values"],
)
def test_a_csv_row_past_a_limit_is_too_large(read, cell, said):
    assert_only_the_second_is_too_large(read("n: int", f"n,s\n1,a\n2,{cell()}\n3,c\n"), said)


def test_a_csv_cell_holds_a_document_of_many_lines(read):
    document = "A line of a long document, with a comma.\n" * (MAX_ROW_LINES - 1) + "End"

    found = read("s: string", f'n,s\n1,"{document}"\n2,short\n')

    assert (found.values, found.faults) == ([document, "short"], {})


def test_two_stray_quotes_far_apart_do_not_swallow_the_rows_between(read):
    names = {10: '"Big pizza', 1010: 'pizza 12"'}

    found = read("n: int", "n,s\n" + "".join(f"{n},{names.get(n, 'x')}\n" for n in range(2000)))

    assert (found.values, list(found.faults)) == ([None if n == 10 else n for n in range(2000)], [10])


def test_a_csv_header_at_the_limits_is_read_whole(read):
    names = [f"a_rather_long_name_for_a_column_{n}" for n in range(MAX_FIELDS - 2)] + ["x" * MAX_NAME_CHARS, "n"]

    found = read("n: int", f"{','.join(names)}\n{'0,' * (MAX_FIELDS - 1)}7\n")

    assert (found.values, found.faults) == ([7], {})


def test_a_parquet_row_with_too_many_values_is_too_large(read):
    frame = pl.DataFrame({"n": [1, 2, 3]}).with_columns(
        l=pl.int_ranges(pl.Series([1, MAX_RECORD_VALUES, 1]), dtype=pl.Int32)
    )

    assert_only_the_second_is_too_large(read("n: int", parquet(frame, compression="uncompressed")), TOO_MANY)


def test_a_parquet_row_group_of_sparse_vectors_is_read(read):
    frame = pl.select(n=pl.int_range(120_000) % 7, v=pl.lit([0] * 300, pl.List(pl.Int8)))

    assert read("n: int", parquet(frame, row_group_size=120_000)).values == frame["n"].to_list()


@pytest.mark.parametrize(("dtype", "bits"), [(pl.Boolean, 1), (pl.Int8, 8), (pl.UInt16, 16), (pl.Float32, 32)])
def test_a_parquet_value_counts_its_own_width(tmp_path, dtype, bits):
    pl.select(v=pl.repeat(0, 8000).cast(dtype).implode()).write_parquet(tmp_path / "data")

    assert row_groups(tmp_path / "data")[0].unpacked_bytes == pytest.approx(1000 * bits, abs=1)


@pytest.mark.parametrize(("rows", "bytes_each"), [(1, 13), (6000, 1)])
def test_only_the_largest_parquet_page_counts_for_decoding(tmp_path, rows, bytes_each):
    frame = pl.select(v=pl.repeat(0, 9_000_000, dtype=pl.Int8).reshape((-1, 9_000_000 // rows)).arr.to_list())
    frame.write_parquet(tmp_path / "data", row_group_size=rows, data_page_size=2**16)

    assert row_groups(tmp_path / "data")[0].peak_bytes / 9_000_000 == pytest.approx(bytes_each, abs=0.5)


def test_a_long_parquet_text_counts_with_its_copies(tmp_path):
    pl.DataFrame({"s": ["x" * 70_000_000]}).write_parquet(tmp_path / "data", statistics=False)

    assert row_groups(tmp_path / "data")[0].peak_bytes == pytest.approx(6 * 70_000_000, rel=0.01)


def test_a_parquet_row_group_that_unpacks_to_much_is_read_in_order(read):
    # A dictionary keeps this small on disk. Each cell counts as 16 bytes, which is what makes it large.
    frame = pl.select(n=pl.int_range(300_000), **{f"s{at}": pl.lit("x") for at in range(30)})

    assert read("n: int", parquet(frame, row_group_size=290_000)).values == list(range(300_000))


@pytest.mark.parametrize("decoder", ["", "fastavro"], ids=["default", "fastavro"])
@pytest.mark.parametrize(("damage", "faulty"), [(b"", []), (b"\0", [89_999])], ids=["sound", "left over"])
def test_a_block_of_very_many_records_is_read_whole(read, monkeypatch, decoder, damage, faulty):
    monkeypatch.setenv(VARIABLE, decoder)

    found = read("n: int", container(record(n="int"), 90_000, b"".join(map(varint, range(90_000))) + damage))

    assert (found.values[:-1], len(found.values), list(found.faults)) == (list(range(89_999)), 90_000, faulty)


def test_frames_and_records_meet_the_same_limits():
    frame = pl.DataFrame({"n": [1, 2]}).with_columns(l=pl.int_ranges(pl.Series([MAX_RECORD_VALUES, 1]), dtype=pl.Int32))
    nothing = Expectation(())

    assert TOO_MANY in frame_columns(frame, nothing).faults[0][0].detail
    assert list(record_columns([{}, {"k" * 1001: 1}, {}], nothing).faults) == [1]
    with pytest.raises(UnusableInput, match="the frame has more than the limit of 10,000 fields"):
        frame_columns(pl.DataFrame(schema=dict.fromkeys(map(str, range(MAX_FIELDS + 1)), pl.Int8)), nothing)


def test_the_keys_of_what_turns_out_to_be_a_map_are_no_fields(tmp_path):
    (tmp_path / "data").write_text(json.dumps({"m": dict.fromkeys(range(2 * MAX_FIELDS), 1)}))

    assert [(spec.name, spec.type) for spec in infer_columns(tmp_path / "data", FileOptions())] == [("m", "map")]


def test_a_rows_size_counts_what_is_nested():
    frame = pl.DataFrame({"l": [[{"s": "ab", "v": [1, 2]}, {"s": "c", "v": []}], None, [], [{"s": "é", "v": [1]}]]})

    sizes = RowSizes.of(frame)

    assert (sizes.values.tolist(), sizes.text_bytes.tolist()) == ([10, 2, 2, 6], [3, 0, 0, 2])


ODD_TEXT = st.text('"\\[]{},é ')
JSON = st.recursive(
    st.none() | ODD_TEXT, lambda inner: st.lists(inner) | st.dictionaries(ODD_TEXT, inner), max_leaves=9
)


@examples(150)
@given(value=st.lists(JSON, max_size=3), step=st.integers(1, 9))
def test_the_end_of_a_json_value_is_found_wherever_it_is_cut(value, step):
    text, meter = json.dumps(value, ensure_ascii=False, indent=1), JsonMeter()
    longer = text + ', ["more"]'

    ends = (at + end for at in range(0, len(longer), step) if (end := meter.feed(longer[at : at + step])))

    assert (next(ends), meter.chars) == (len(text), len(text))
