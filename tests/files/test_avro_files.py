"""Avro container files."""

import io

import cramjam
import fastavro
import polars as pl
import pytest

from gatekeeper.errors import UnusableInput
from tests.support.judging import body, record

FIELDS = "n: {type: int}"
SYNC = b"0123456789abcdef"


def container(numbers, codec="null"):
    """One record to a block."""
    stream = io.BytesIO()
    rows = [{"n": n} for n in numbers]
    fastavro.writer(stream, record(n="int"), rows, codec=codec, sync_interval=1, sync_marker=SYNC)
    return stream.getvalue()


def header(codec):
    return container([]).replace(b"\x08null", body("string", codec))


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz"])
@pytest.mark.parametrize("chunk_bytes", [1, 1000])
def test_the_codecs_of_the_standard_library_are_read(read, codec, chunk_bytes):
    assert read(FIELDS, container([1, 2, 3], codec), chunk_bytes=chunk_bytes).values == [1, 2, 3]


def test_snappy_and_zstandard_are_read(read):
    stream = io.BytesIO()
    pl.DataFrame({"n": pl.Series([1], dtype=pl.Int32)}).write_avro(stream, "snappy", name="R")
    zstandard = header("zstandard") + body("long", 1) + body("bytes", bytes(cramjam.zstd.compress(b"\x02"))) + SYNC
    assert read(FIELDS, stream.getvalue()).values == read(FIELDS, zstandard).values == [1]


def test_an_unknown_codec_is_refused_with_the_known_ones(read):
    with pytest.raises(UnusableInput, match=r"'lz4'.*\n.*deflate"):
        read(FIELDS, header("lz4"))


def test_a_damaged_block_costs_only_its_records(read):
    damaged = body("long", 2) + body("bytes", b"\xff\xff") + SYNC
    start, first, second = container([1, 2], "deflate").split(SYNC)[:3]
    found = read(FIELDS, start + SYNC + first + SYNC + damaged + second + SYNC)
    assert (found.values, list(found.faults)) == ([1, None, None, 2], [1, 2])


@pytest.mark.parametrize("kept", [10, -5])
def test_a_file_that_is_cut_short_is_refused(read, kept):
    with pytest.raises(UnusableInput, match="cut short"):
        read(FIELDS, container([1, 2])[:kept])


def test_a_block_that_holds_bytes_and_claims_no_record_is_not_skipped(read):
    with pytest.raises(UnusableInput, match="damaged in the block that starts at row 0"):
        read(FIELDS, container([1, 2]).replace(SYNC + b"\x02", SYNC + b"\x00", 1))


def test_the_files_schema_is_held_to_the_contract_as_a_writers_is(read):
    found = read("n: {type: string}", container([1]))
    assert found.faults == {0: ["wrong_type: n is written as int, and the contract says string"]}
