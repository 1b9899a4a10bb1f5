"""The compiled decoder is built and named, is safe to call wrongly, and the package works without it."""

import random
import subprocess
import sys
from array import array

import pytest

from fuzz.seeds import large_input, random_inputs
from gatekeeper.columns.byte_column import ByteColumn
from gatekeeper.formats.avro.decode.table import Outcome, build_table
from gatekeeper.formats.avro.schema import Scalar
from gatekeeper.formats.compiled_decoders import VARIABLE

WITHOUT_EXTENSION = "import sys; sys.modules['gatekeeper.formats.avro._native'] = None\n"
VERSION = """
import atexit, sys
atexit.register(lambda: print('polars' in sys.modules))
from gatekeeper.cli.main import main
main(['--version'])
"""
DECODING = """
from gatekeeper.columns.columns import ColumnSpec, Expectation, FieldType
from gatekeeper.formats.avro.schema import Scalar
from gatekeeper.formats.avro.decode.decoder import SchemaDecoder
decoder = SchemaDecoder(Scalar('int'), '', Expectation((ColumnSpec('$', (), FieldType.INT),)))
print(decoder.read_blocks([(1, b'T')]).frame['$'][0])
"""
LONG = build_table(Scalar("long"), guarded=False).packed


def output_of(program):
    return subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.splitlines()


def numbers(*given):
    return array("q", given).tobytes()


def outcomes_of(native, table, bodies):
    column = ByteColumn.of(bodies)
    return native.decode(table, column.data, column.starts.tobytes(), column.sizes.tobytes())[0]


@pytest.fixture
def native(compiled):
    from gatekeeper.formats.avro import _native

    return _native


def test_the_version_names_the_compiled_decoder_without_importing_polars(compiled):
    _, decoder, _, has_polars = output_of(VERSION)

    assert (decoder, has_polars) == ("Avro decoder: compiled", "False")


def test_the_version_says_when_fastavro_was_asked_for(monkeypatch):
    monkeypatch.setenv(VARIABLE, "fastavro")

    assert output_of(VERSION)[1] == "Avro decoder: fastavro (GATEKEEPER_DECODER asks for it)"


def test_without_the_extension_records_are_decoded_and_the_version_says_how_to_get_it(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)

    value, _, decoder, _, _ = output_of(WITHOUT_EXTENSION + DECODING + VERSION)

    assert value == "42"
    assert decoder.startswith("Avro decoder: fastavro (the compiled one was not built; install a C compiler")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((b"", b"", b"", b""), ValueError),
        ((LONG + b"\0", b"", b"", b""), ValueError),
        ((LONG, b"\0", numbers(2), numbers(0)), ValueError),
        ((LONG, b"\0", numbers(-1), numbers(1)), ValueError),
        ((LONG, b"\0", numbers(1), numbers(2**63 - 1)), ValueError),
        ((LONG, b"\0", numbers(0), numbers(-1)), ValueError),
        ((LONG, b"\0", numbers(0), b""), ValueError),
        ((LONG, bytearray(1), numbers(0), numbers(1)), TypeError),
    ],
    ids=["no-table", "long-table", "late-start", "negative-start", "late-end", "null", "no-size", "mutable-data"],
)
def test_wrong_arguments_raise(native, arguments, error):
    with pytest.raises(error):
        native.decode(*arguments)


def test_the_outcomes_have_the_same_numbers_on_both_sides(native):
    outcomes = outcomes_of(native, LONG, [b"\0", b"\0\0", b"", b"\xff" * 10])

    assert list(outcomes) == [Outcome.FINE, Outcome.LEFT_OVER, Outcome.MALFORMED, Outcome.LONG_NUMBER]


def pieces_of(data):
    while len(data) >= 2:
        end = 2 + int.from_bytes(data[:2], "little")
        yield data[2:end]
        data = data[end:]


def test_the_fuzzer_starts_from_tables_that_the_decoder_takes(native):
    for data in [large_input(), *random_inputs(0), *random_inputs(1)]:
        table, *bodies = pieces_of(data)

        assert len(outcomes_of(native, table, bodies)) == len(bodies) > 0


def test_no_damaged_seed_and_no_input_that_the_fuzzer_has_kept_crashes_the_decoder(native, pytestconfig):
    rng, seed = random.Random(0), large_input()
    damaged = [seed[:at] + rng.randbytes(1) + seed[at + 1 :] for at in range(2, len(seed))]
    # The fuzzer makes this folder, and git has it only once an input has failed.
    kept = [file.read_bytes() for file in (pytestconfig.rootpath / "fuzz/findings").glob("*")]
    seen = set()

    for table, *bodies in map(pieces_of, damaged + kept):
        try:
            outcomes = outcomes_of(native, table, bodies)
        except ValueError:
            seen.add("table refused")
        else:
            assert len(outcomes) == len(bodies)
            seen.update(outcomes)

    assert seen >= {"table refused", Outcome.FINE, Outcome.MALFORMED}
