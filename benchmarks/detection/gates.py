"""A stream's contract, made by the product's own `learn`, and the records that are left to serve."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from benchmarks.detection.streams import Stream
from gatekeeper.columns.columns import KEY, OFFSET, Columns
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import profile_text
from gatekeeper.files.options import FileOptions
from gatekeeper.files.reading import infer_columns, read_columns
from gatekeeper.learn.learner import LearnRequest, learn

WINDOW = 150


@dataclass(frozen=True)
class Gate:
    stream: Stream
    contract: Contract
    history: pl.DataFrame
    served: dict[int, Columns]
    """By partition."""


def learned_gate(
    stream: Stream,
    folder: Path,
    history_share: float = 0.5,
    partitions: int = 1,
    window: int = WINDOW,
    *,
    from_topic: bool = True,
) -> Gate:
    """Without `from_topic`, history is one file, however many partitions are served."""
    learned_partitions = partitions if from_topic else 1
    rows, options = stream.load(), FileOptions()
    cut = int(rows.height * history_share)
    whole, past, path = folder / "whole.csv", folder / "past.csv", folder / f"{stream.name}.yaml"
    rows.write_csv(whole)
    rows[:cut].write_csv(past)

    def read(file: Path, contract: Contract) -> Columns:
        chunks = read_columns(file, contract.expectation, options.for_contract(contract))
        columns = next(chunks)
        for chunk in chunks:
            columns = columns.followed_by(chunk)
        return columns

    request = LearnRequest(
        path, infer_columns(past, options), "topic" if learned_partitions > 1 else "file", window_size=window
    )
    result = learn(request, lambda contract: _partitioned(read(past, contract), stream, learned_partitions).items())
    path.write_text(result.text)
    path.with_suffix(".profile.json").write_text(profile_text(result.profile))
    contract = load_contract(path)
    columns = read(whole, contract)
    served = _partitioned(columns.slice(cut, len(columns)), stream, partitions)
    return Gate(stream, contract, columns.frame[:cut], served)


def with_mode(gate: Gate, mode: str) -> Gate:
    """The same gate with another mode of drift."""
    fields = (replace(one, drift=one.drift.model_copy(update={"mode": mode})) for one in gate.contract.fields)
    return replace(gate, contract=replace(gate.contract, fields=tuple(fields)))


def _partitioned(columns: Columns, stream: Stream, partitions: int) -> dict[int, Columns]:
    """By a hash of the stream's first code, as a producer would place them."""
    if partitions == 1:
        return {0: Columns(columns.frame.rechunk(), columns.faults)}
    frame = columns.frame.with_columns(pl.col(stream.codes[0]).cast(pl.Binary).alias(KEY))
    places = pl.Series([zlib.crc32(key or b"") % partitions for key in frame[KEY]])
    found = {}
    for partition in places.unique().sort():
        rows = (places == partition).arg_true().to_list()
        faults = {new: columns.faults[old] for new, old in enumerate(rows) if old in columns.faults}
        found[partition] = Columns(frame[rows].with_columns(pl.int_range(pl.len()).alias(OFFSET)), faults)
    return found
