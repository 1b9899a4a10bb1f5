"""The benchmark's labels are what every contender is held to, so they must be the gate's own verdicts."""

import json
from pathlib import Path

import fastavro
import pytest

from benchmarks.loop.stage import Stage
from benchmarks.loop.workload import BAD_EVERY, Workload, contract_text, faults, with_id_in_header
from benchmarks.shapes import FLAT, RICH, Shape, widened
from gatekeeper.cli.main import main
from tests.support.topics import encode_avro

pytestmark = pytest.mark.slow


def exit_code(*words: object) -> object:
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, words)))
    return ending.value.code


def written(workload: Workload, folder: Path) -> Path:
    path = folder / f"{workload.name}.avro"
    with path.open("wb") as file:
        fastavro.writer(file, workload.shape.schema, (row for _, row, _ in workload.rows()))
    return path


@pytest.mark.parametrize("shape", [FLAT, RICH], ids=lambda shape: shape.name)
def test_the_gate_stops_the_records_labelled_bad_and_no_others(shape: Shape, tmp_path: Path) -> None:
    contract, verdicts = tmp_path / "contract.yaml", tmp_path / "verdicts.jsonl"
    contract.write_text(contract_text(shape, shape.name, {"source": "source"}))
    (tmp_path / f"{shape.name}.avsc").write_text(json.dumps(shape.schema))
    history = written(Workload(shape, 12_000, "history"), tmp_path)
    assert exit_code("learn", history, "--update", "-o", contract) == 0
    every_fault = BAD_EVERY * len(faults(shape))

    for workload in (Workload(shape, every_fault), Workload(shape, 1000, "all-bad")):
        assert exit_code("check", contract, written(workload, tmp_path), "--verdicts", verdicts) == 1

        stopped = [json.loads(line)["verdict"] == "quarantined" for line in verdicts.read_text().splitlines()]
        assert stopped == [bad for _, _, bad in workload.rows()]
        assert sum(stopped) == (workload.count if workload.kind == "all-bad" else len(faults(shape)))


@pytest.mark.parametrize("shape", [FLAT, RICH, widened(FLAT, 10)], ids=lambda shape: shape.name)
def test_a_workload_is_the_same_each_time_and_reaches_every_partition(shape: Shape) -> None:
    records = list(Workload(shape, 200).records(1))

    assert records == list(Workload(shape, 200).records(1))
    assert {record.partition for record in records} == set(range(12))


def test_an_id_is_put_in_a_header_as_confluents_serializer_puts_it(registry) -> None:
    workload, stage = Workload(FLAT, 1), Stage("", registry.url, Path())
    [(_, row, _)], schema_id = workload.rows(), stage.register("t", FLAT.schema)

    ours = with_id_in_header(next(workload.records(schema_id)), stage.guid_of(schema_id))

    [theirs] = encode_avro(registry.url, "t", FLAT.schema, [row], id_in_header=True)
    assert (ours.value, ours.headers) == (theirs.value, theirs.headers)
