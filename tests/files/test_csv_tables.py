"""Finding the table in a CSV file, and accounting for every line of it."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gatekeeper.errors import UnusableInput
from gatekeeper.files.options import FileOptions
from gatekeeper.files.reading import infer_columns

FIELDS = "city_name: {type: string}, temp: {type: double}, n: {type: int}"
CLEAN = "city_name,temp,n\nZürich,1.5,1200\nOslo,-2.25,3\n"
ROWS = [("Zürich", 1.5, 1200), ("Oslo", -2.25, 3)]
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": "city_name;temp;n\nZürich;1,5;1.200\nOslo;-2,25;3\n",
    "quoted decimal commas": 'city_name,temp,n\nZürich,"1,5",1200\nOslo,"-2,25",3\n',
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "no-break thousands": CLEAN.replace("1200", "1\u202f200"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": "Weather, by city\n\n" + CLEAN,
    "padded title": "Weather,,\nExported,2026-01-31,\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\nOslo", "\n\n   \n,,\nOslo") + "\n\n,,\n",
    "header spaces": CLEAN.replace("city_name,temp", " city_name , temp "),
    "repeated header": CLEAN.replace("\nOslo", "\n\ufeffcity_name,temp,n\nOslo"),
    "all quoted": '"city_name","temp","n"\n"Zürich","1.5","1200"\n"Oslo","-2.25","3"\n',
    "spaces after commas": 'city_name, temp, n\nZürich, "1.5", 1200\nOslo, -2.25, 3\n',
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters below the header": "city_name,temp,n\nZürich,1.5,1200,\nOslo,-2.25,3,\n",
    "index column": ",city_name,temp,n\n0,Zürich,1.5,1200\n1,Oslo,-2.25,3\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("chunk_bytes", [7, 1000])
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, form, chunk_bytes):
    found = read(FIELDS, SAVED[form], chunk_bytes=chunk_bytes)
    assert (found.rows, found.faults) == (ROWS, {})


@pytest.mark.parametrize("form", SAVED)
def test_its_fields_are_found_without_a_contract_too(tmp_path, form):
    content = SAVED[form]
    (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
    found = [(spec.name, spec.type) for spec in infer_columns(tmp_path / "data", FileOptions())]
    assert found == [("city_name", "string"), ("temp", "double"), ("n", "int")]


def test_a_header_in_other_words_is_matched_and_the_user_is_told(read):
    found = read(FIELDS, CLEAN.replace("city_name,temp", "City Name,TEMP"))
    assert found.rows == ROWS
    assert found.notes == {
        "The column City Name was read as city_name, and 1 more likewise; the gate takes exact names only."
    }


def test_a_missing_column_fails_every_record_and_names_its_likely_successor(read):
    found = read(FIELDS + ", wind: {type: int, optional: true}", CLEAN.replace("temp", "temperature"))
    detail = "missing_field: temp is not in the file; it may have been renamed to temperature"
    assert found.faults == {0: [detail], 1: [detail]}


@pytest.mark.parametrize("chunk_bytes", [5, 1000])
def test_a_broken_line_costs_only_its_own_record(read, chunk_bytes):
    lines = [
        "city_name,temp,n",
        "a,1",
        "b,1,2,3",
        '"c,1,2',
        "d,4,4",
        '"e\n\ne",5,5',
        "é,6,6",
        "f\udcff,7,7",
        '5" g,8,8',
    ]
    found = read(FIELDS, "\n".join(lines).encode(errors="surrogateescape"), chunk_bytes=chunk_bytes)
    assert found.values == [None, None, None, "d", "e\n\ne", "é", None, '5" g']
    assert found.faults == {
        0: ["undecodable: line 2 has 2 cells, and the header has 3"],
        1: ["undecodable: line 3 has 4 cells, and the header has 3"],
        2: ["undecodable: line 4 has a quote that is not closed where its cell ends"],
        6: ["undecodable: line 10 has bytes that are not text in the file's encoding"],
    }


def test_a_row_shifted_by_a_comma_is_not_taken_for_one_with_a_trailing_delimiter(read):
    assert list(read(FIELDS, CLEAN + "Bath,1,5,\n").faults) == [2]


def test_a_row_of_totals_is_judged_and_pointed_out(read):
    found = read(FIELDS, CLEAN + "Total,-0.75,1203\n")
    assert (len(found.rows), found.notes) == (3, {"Line 4 looks like a row of totals, and was judged as a record."})


def test_one_column_may_have_decimal_commas(read):
    assert read("temp: {type: double}", "temp\n1,5\n2\n").values == [1.5, 2]


def test_unknown_and_misplaced_columns_are_reported_when_the_contract_asks(read):
    found = read(FIELDS, "temp,city_name,n,x\n1,a,1,1\n", "unknown_fields: warn\nfield_order: exact")
    assert [fault.partition(":")[0] for fault in found.faults[0]] == ["unknown_field", "field_order"]


def test_nested_fields_come_from_dotted_columns_or_json_cells(read):
    fields = 'at: {type: record}, at.lat: {type: double}, tags: {type: array}, "tags[]": {type: int}'
    found = read(fields, 'at.lat,tags\n1.5,"[1,2]"\n,[]\n2,oops\n')
    assert found.rows == [(True, 1.5, [True, True], [1, 2]), (None, None, [], None), (True, 2, None, None)]
    assert found.columns.frame["__gk_applies:at.lat"].to_list() == [True, False, True]
    assert list(found.faults) == [2]


def test_flags_settle_the_delimiter_the_header_and_the_encoding(read):
    content = "1:2\nn:city_name:temp\n3:Москва:1\n".encode("cp1251")
    assert read(FIELDS, content, delimiter=":", header_line=2, encoding="cp1251").rows == [("Москва", 1, 3)]


def _xlsx():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo("xl/workbook.xml"), "<workbook/>")
    return stream.getvalue()


NOT_TEXT = "this is not CSV, JSON, Parquet or an Avro container file, or its text is in another encoding"
NO_TABLE = "this is not a table with any of the contract's fields"
REFUSED = {
    "empty": (b"", "the file is empty"),
    "cut short": (gzip.compress(CLEAN.encode())[:-12], "the compressed file is cut short"),
    "spreadsheet": (_xlsx(), NOT_TEXT),
    "binary": (bytes(range(256)), NOT_TEXT),
    "shift-jis": (CLEAN.replace("Zürich", "京都、大阪").encode("shift_jis"), f"{NOT_TEXT}\n.*--encoding"),
    "twin columns": ("city_name,temp,n,temp\na,1,2,3\n", "data:1: columns 2 and 4 are both named temp"),
    "no header": ("Oslo,1.5,3\nBath,2.5,4\n", "no header was found\n.*--header-line"),
    "message": ("Access denied\n", NO_TABLE),
    "web page": ("<!doctype html>\n<html>\n<body>Not found</body>\n</html>\n", NO_TABLE),
    "git lfs pointer": ("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", NO_TABLE),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(read, form):
    content, message = REFUSED[form]
    with pytest.raises(UnusableInput, match=message):
        read(FIELDS, content)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("word", ["€", "°C", "Åland", "hääyö"])
def test_a_few_signs_are_enough_for_any_documented_encoding(read, encoding, word):
    assert read("a: {type: string}", f"a\n{word}\n".encode(encoding)).values == [word]


def test_a_stray_zero_byte_does_not_make_a_file_utf_16(read):
    assert read("a: {type: string}", "a\n°\0C\n\n").values == ["°\0C"]


def test_an_accent_far_into_the_file_settles_its_encoding(read):
    content = "city_name,temp,n\n" + "Oslo,1,1\n" * 40_000 + "Zürich,1,1\n"
    assert read(FIELDS, content.encode("cp1252")).values[-1] == "Zürich"


def test_windows_1252_is_a_guess_and_the_user_is_told(read):
    found = read(FIELDS, CLEAN.replace("Zürich", "Москва").encode("cp1251"))
    assert found.notes == {"The text is not UTF-8, and was read as Windows-1252; if that is wrong, pass --encoding."}


EXAMPLES = settings(deadline=None, max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
TEXTS = "one: {type: string}, two: {type: string}"


@pytest.mark.slow
@EXAMPLES
@given(st.lists(st.tuples(*[st.text('a,;" \né', max_size=5).map("<{}>".format)] * 2), min_size=1, max_size=6))
def test_whatever_a_csv_writer_writes_is_read_back(read, rows):
    stream = io.StringIO()
    csv.writer(stream).writerows([("one", "two"), *rows])
    assert read(TEXTS, stream.getvalue(), chunk_bytes=9).rows == rows


@pytest.mark.slow
@EXAMPLES
@given(st.text('ab,," \n\n', max_size=40), st.integers(1, 20))
def test_any_text_gives_the_same_records_whatever_the_chunk_size(read, text, chunk_bytes):
    whole, cut = (read(TEXTS, f"one,two\nx,y\n{text}", chunk_bytes=size) for size in (1000, chunk_bytes))
    assert (cut.rows, cut.faults) == (whole.rows, whole.faults)
