"""No line's work may grow with the square of the fields. `make bench-scale` measures the time itself."""

import json
import re
from functools import partial

import fastavro
import polars as pl
import pytest
from typer.testing import CliRunner

import gatekeeper
from benchmarks.scale.tables import Table
from gatekeeper.cli.main import app
from gatekeeper.files.frames import frame_columns
from gatekeeper.files.options import FileOptions
from gatekeeper.files.reading import infer_columns, read_columns
from gatekeeper.findings.figures import quoted_all
from gatekeeper.judge.judge import Judge
from tests.support.work import outgrowing, work_by_line

pytestmark = pytest.mark.slow

WIDTHS = (12, 22, 42)
"""Two leading fields, and then 10, 20 and 40."""
SUFFIXES = (".csv", ".jsonl", ".parquet", ".avro")
WINDOW = {"size": 20}
NUMBERS = pl.col("^(km|fare|rating)_.*$")


def command(*words, exits=0):
    def run():
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == exits, result.output

    return run


@pytest.fixture
def assert_in_proportion(tmp_path):
    """`prepare` takes a table and a folder, and gives the job to count."""

    def check(prepare, rows=20, widths=WIDTHS):
        counts = []
        # The first round takes the imports and fills the caches.
        for turn, fields in enumerate((7, *widths)):
            folder = tmp_path / str(turn)
            folder.mkdir()
            job = prepare(Table(fields, rows), folder)
            counts.append(work_by_line(job) if turn else job())
        found = outgrowing(*counts[1:])
        assert not found, f"work at {widths} fields: {found}"

    return check


def contract(table, folder, edit=str, **terms):
    path = folder / "wide.yaml"
    path.write_text(edit(table.contract_text(**{"window": WINDOW} | terms)))
    return path


def with_defaults(text):
    return text.replace('"min": 0,', '"min": 0, "on_fail": "default", "default": 1,')


def with_rules(table):
    names = [name for name in table.frame().columns if name.startswith("fare")]
    return [{"name": f"{name}_is_sane", "sql": f"{name} < 200000"} for name in names]


def reading(path, rows):
    loaded = gatekeeper.load(path)
    return lambda: list(read_columns(rows, loaded.expectation, FileOptions().for_contract(loaded)))


def test_the_count_catches_a_square():
    def job(size):
        return partial(quoted_all, [b"a"] * size)

    assert outgrowing(*(work_by_line(job(size * size)) for size in WIDTHS))
    assert not outgrowing(*(work_by_line(job(size * 40)) for size in WIDTHS))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_checking_good_records(assert_in_proportion, suffix):
    def prepare(table, folder):
        strict = contract(table, folder, unknown_fields="quarantine", field_order="exact", rules=with_rules(table))
        return command("check", strict, table.write(folder / f"rows{suffix}", table.frame()))

    assert_in_proportion(prepare)


@pytest.mark.parametrize("edit", [str, with_defaults])
def test_checking_records_in_which_most_fields_fail(assert_in_proportion, edit):
    def prepare(table, folder):
        rows = table.write(folder / "rows.parquet", table.frame().with_columns(NUMBERS * 1000))
        path = contract(table, folder, edit, rules=with_rules(table))
        return command("check", path, rows, "--verdicts", folder / "verdicts.jsonl", exits=1)

    assert_in_proportion(prepare)


@pytest.mark.parametrize("suffix", SUFFIXES[:3])
def test_checking_records_whose_fields_have_the_wrong_type(assert_in_proportion, suffix):
    def prepare(table, folder):
        rows = table.write(folder / f"rows{suffix}", table.frame().with_columns(NUMBERS.cast(pl.String) + "x"))
        return command("check", contract(table, folder), rows, exits=1)

    assert_in_proportion(prepare)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".avro"])
def test_reading_records_whose_fields_were_all_renamed(assert_in_proportion, suffix):
    def prepare(table, folder):
        path = contract(table, folder, partial(re.sub, r"\w+_(\d+):", r"x\1:"))
        return reading(path, table.write(folder / f"rows{suffix}", table.frame()))

    # Up to a hundred fields, every name is compared with every other.
    assert_in_proportion(prepare, rows=2, widths=(102, 202, 402))


@pytest.mark.parametrize("nesting", ["struct.parquet", "struct.jsonl", "dotted.csv", "json.csv"])
def test_reading_the_fields_of_a_nested_record(assert_in_proportion, nesting):
    def prepare(table, folder):
        nested = partial(re.sub, r"  (\w+_\d+):", r"  ride.\1:")
        path = contract(table, folder, lambda text: nested(text) + "  ride: {type: record, nullable: true}\n")
        ride = pl.struct(pl.exclude("id", "at")).alias("ride")
        columns = {"struct": ride, "json": ride.struct.json_encode(), "dotted": pl.all().name.prefix("ride.")}
        frame = table.frame().select("id", "at", columns[nesting.partition(".")[0]])
        return reading(path, table.write(folder / nesting, frame))

    assert_in_proportion(prepare)


def test_reading_many_dates_whose_order_the_file_must_show(assert_in_proportion):
    def prepare(table, folder):
        path = contract(table, folder, partial(re.sub, r'"type": "string".*', '"type": "date"}'))
        frame = table.frame().with_columns(pl.col(pl.String).str.replace(".+", "25/12/2026"))
        return reading(path, table.write(folder / "rows.csv", frame))

    assert_in_proportion(prepare)


def test_a_wide_file_is_read_in_as_few_chunks_as_a_narrower_one(tmp_path):
    def chunks(table):
        loaded = gatekeeper.load(contract(table, tmp_path))
        rows = table.write(tmp_path / "rows.parquet", table.frame())
        return len(list(read_columns(rows, loaded.expectation, FileOptions(chunk_bytes=40_000))))

    assert 1 < chunks(Table(600, 100)) <= chunks(Table(200, 100))


def test_the_blocks_of_an_avro_file_share_one_decoding(tmp_path):
    table = Table(42, 200)
    path = contract(table, tmp_path)

    def work(block_bytes):
        with (tmp_path / "rows.avro").open("wb") as file:
            fastavro.writer(file, table.schema, table.frame().to_dicts(), sync_interval=block_bytes)
        return work_by_line(reading(path, tmp_path / "rows.avro")).total()

    assert work(1) < 2 * work(10**6)


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_telling_a_files_fields(assert_in_proportion, suffix):
    def prepare(table, folder):
        return partial(infer_columns, table.write(folder / f"rows{suffix}", table.frame()), FileOptions())

    assert_in_proportion(prepare)


def test_learning(assert_in_proportion):
    def prepare(table, folder):
        rows = table.write(folder / "rows.csv", table.frame())
        return command("learn", rows, "-o", folder / "learned.yaml", "--window", 20)

    assert_in_proportion(prepare)


@pytest.mark.parametrize("mode", ["learned", "fixed"])
def test_drift_in_most_fields_at_once_first_through_one_key_and_then_through_all(assert_in_proportion, mode):
    def prepare(table, folder):
        path = contract(table, folder, profile="wide.profile.json", drift={"mode": mode}, window={"size": 60})
        command("learn", table.write(folder / "history.parquet", table.frame(history=True)), "--update", "-o", path)()
        row, loaded = pl.int_range(pl.len()), gatekeeper.load(path)
        faulty = (row >= 120) | ((row >= 60) & (row % 2 == 0))
        frame = table.frame().with_columns(NUMBERS * (1 + 9 * faulty))
        columns = frame_columns(frame, loaded.expectation).placed(range(180), None, [b"even", b"odd"] * 90)
        judge = Judge(loaded)

        def job():
            assert len(judge.judge(columns, judge.first_state())[1].incidents) > table.fields / 3

        return job

    assert_in_proportion(prepare, rows=180)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_making_fixtures(assert_in_proportion, suffix):
    def prepare(table, folder):
        path = contract(table, folder, rules=with_rules(table))
        return command("fixtures", path, "--count", 10, "-o", folder / f"made{suffix}")

    assert_in_proportion(prepare)


def test_making_invalid_fixtures_under_a_schema_that_cannot_hold_them_all(assert_in_proportion):
    def prepare(table, folder):
        (schema := folder / "wide.avsc").write_text(json.dumps(table.schema))
        return command("fixtures", contract(table, folder), "--invalid", "--schema", schema, "-o", folder / "made.avro")

    # Each rule gets a whole record, so the job is the square of the fields. At these widths only a cube outgrows it.
    assert_in_proportion(prepare, widths=(12, 17, 25))


def test_linting(assert_in_proportion):
    def prepare(table, folder):
        (folder / "wide.avsc").write_text(json.dumps(table.schema))
        return command("lint", contract(table, folder, rules=with_rules(table), reader_schemas=["wide.avsc"]))

    assert_in_proportion(prepare)


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.DataFrame.to_dicts])
def test_checking_a_table_in_python(assert_in_proportion, kind):
    def prepare(table, folder):
        loaded = gatekeeper.load(contract(table, folder, with_defaults))
        spoilt = table.frame().with_columns(pl.col("^(km|fare)_.*$") * (1 - 2 * (pl.int_range(pl.len()) % 5 == 0)))
        return partial(gatekeeper.check, loaded, kind(spoilt))

    assert_in_proportion(prepare)


def test_validating_with_pandera(assert_in_proportion):
    def prepare(table, folder):
        return partial(gatekeeper.to_pandera(contract(table, folder)).validate, table.frame(), lazy=True)

    assert_in_proportion(prepare)
