"""Records in buffers answer as lists of them would."""

from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.columns.byte_column import ByteColumn
from gatekeeper.formats.framing import CONFLUENT
from gatekeeper.kafka.records import Records, header_values
from tests.support.judging import examples

ITEMS = st.none() | st.sampled_from([b"", b"\0", b"a", b"a\0", b"\0a", b"ab", b"\xff"]) | st.binary(max_size=20)
NAMES = st.sampled_from(["", "a", "b", "ab", "é"])
HEADERS = st.none() | st.lists(st.tuples(NAMES, ITEMS), max_size=10)
ROWS = st.lists(st.tuples(st.integers(0, 2**63 - 1), st.integers(-1, 2**63 - 1), ITEMS, ITEMS, HEADERS), max_size=8)


def alike(items):
    return [[one == other for one in items] for other in items]


@examples(150)
@given(items=st.lists(ITEMS, max_size=8), count=st.integers(0, 3), wanted=ITEMS.filter(lambda item: item is not None))
def test_a_column_of_bytes_is_read_cut_and_compared_as_its_items_are(items, count, wanted):
    column = ByteColumn.of(items)

    assert list(column) == [column[row] for row in range(len(items))] == column.series("x").to_list() == items
    assert list(column.first_bytes(count)) == [item and item[:count] for item in items]
    assert list(column.from_byte(count)) == [item and item[count:] for item in items]
    assert column.byte_at(count).tolist() == [item[count] if len(item or b"") > count else -1 for item in items]
    assert column.rows_equal_to(wanted).tolist() == [row for row, item in enumerate(items) if item == wanted]
    assert alike(column.codes().tolist()) == alike(items)
    assert list(column.replaced({0: wanted} if items else {})) == [wanted, *items[1:]][: len(items)]


@examples(150)
@given(rows=ROWS, start=st.integers(0, 9), stop=st.integers(0, 9))
def test_records_are_the_same_however_they_are_cut_and_joined(rows, start, stop):
    records = Records.of_rows(rows)

    assert list(records.rows()) == rows
    assert records[start:stop] == Records.of_rows(rows[start:stop])
    assert Records.joined([records[:start], records[start:]]) == records
    assert records.sizes_bytes(CONFLUENT).tolist() == [
        sum(
            len(part or b"")
            for part in (key, value, *(own for name, text in headers or () for own in (name.encode(), text)))
        )
        + (headers is None)
        for _, _, key, value, headers in rows
    ]


@examples(150)
@given(rows=ROWS, name=NAMES)
def test_headers_are_found_in_bulk_as_they_are_one_by_one(rows, name):
    column, headers = Records.of_rows(rows).headers, [row[-1] for row in rows]
    chosen = [[header for header in own or () if header[0] in (name, "a")] for own in headers]
    codes = column.codes_by({name, "a"}).tolist()

    assert [column[row] for row in range(len(rows))] == headers
    assert column.unreadable_rows.tolist() == [row for row, own in enumerate(headers) if own is None]
    assert list(column.last_values(name)) == header_values(name, headers)
    assert column.rows_with({name, "a"}).tolist() == [row for row, own in enumerate(chosen) for _ in own]
    few = [row for row, own in enumerate(chosen) if len(own) <= 8]
    assert alike([codes[row] for row in few]) == alike([chosen[row] for row in few])
    assert all(codes.count(code) == 1 for row, code in enumerate(codes) if row not in few)
