"""Reading a file written in the test against a contract written in the test."""

from dataclasses import dataclass
from functools import reduce

import pytest

from gatekeeper.columns.columns import Columns
from gatekeeper.contract.loader import load_contract
from gatekeeper.files.options import FileOptions
from gatekeeper.files.reading import read_columns
from tests.support.judging import write_contract


@dataclass
class Read:
    columns: Columns
    names: list
    notes: set

    @property
    def rows(self):
        return self.columns.frame.select(self.names).rows()

    @property
    def values(self):
        return self.columns.frame[self.names[0]].to_list()

    @property
    def faults(self):
        found = sorted(self.columns.faults.items())
        return {row: [f"{fault.reason}: {fault.detail}" for fault in faults] for row, faults in found}


@pytest.fixture
def read(tmp_path):
    """Call it with a contract's `fields`, a file's content, further keys of the contract, and any FileOptions."""

    def read_file(fields, content, more="", name="data", **options):
        contract = load_contract(write_contract(tmp_path, f"fields: {{{fields}}}\n{more}"))
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        notes = set()
        chosen = FileOptions(**options).for_contract(contract)
        chunks = list(read_columns(path, contract.expectation, chosen, on_note=notes.add))
        return Read(reduce(Columns.followed_by, chunks), [field.name for field in contract.fields], notes)

    return read_file
