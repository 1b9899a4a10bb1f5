"""Giving the demo's contract a profile, learned from good hours."""

import json
from collections.abc import Sequence
from pathlib import Path

import fastavro

from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import profile_text
from gatekeeper.demo.hours import SCHEMA_FILE, Hour, refusing_misfits
from gatekeeper.files.options import FileOptions
from gatekeeper.files.reading import infer_columns, read_columns
from gatekeeper.learn.learner import LearnRequest, learn


def learned_contract(path: Path, history: Sequence[Hour]) -> Contract:
    """What `gatekeeper learn history.avro --update` makes of the contract."""
    file, options, schema = path.with_name("history.avro"), FileOptions(), json.loads(SCHEMA_FILE.read_text())
    with file.open("wb") as stream, refusing_misfits("an hour of history"):
        fastavro.writer(stream, schema, history)
    result = learn(
        LearnRequest(path, infer_columns(file, options), written=path.read_text()),
        lambda draft: ((0, columns) for columns in read_columns(file, draft.expectation, options.for_contract(draft))),
    )
    assert result.contract.profile_path
    result.contract.profile_path.write_text(profile_text(result.profile))
    path.write_text(result.text)
    return load_contract(path)
