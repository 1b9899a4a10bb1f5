"""The docs name everything that a contract can say and that the gate can answer, and their examples load."""

import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.document import Document
from gatekeeper.contract.loader import inspect_contract
from gatekeeper.contract.sql import FUNCTIONS
from gatekeeper.findings.reasons import Action, Reason
from tests.contract.test_findings import MISTAKES
from tests.support.judging import HEAD

DOCS = Path(__file__).parents[2] / "docs"


def keys_in(annotation):
    """Drift has a page and a test of its own."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {key for part in get_args(annotation) for key in keys_in(part)}
    fields = {name: field for name, field in annotation.model_fields.items() if name not in ("drift", "profile")}
    return {*fields, *(key for field in fields.values() for key in keys_in(field.annotation))}


@pytest.mark.parametrize(
    "names",
    [keys_in(Document), Reason, Action, FieldType, FUNCTIONS, {code for _, code, _ in MISTAKES}],
    ids=["keys", "reasons", "actions", "types", "functions", "lint-codes"],
)
def test_every_name_is_documented(names):
    text = (DOCS / "contracts.md").read_text()

    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_keys_of_nested_sections_are_among_those_looked_for():
    assert {"team", "within", "max_null_share", "after", "subject"} <= keys_in(Document)


def test_the_examples_of_the_reference_have_no_findings(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (DOCS / "contracts.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        (tmp_path / "contract.yaml").write_text(block if block.startswith("name:") else HEAD + block)

        assert inspect_contract(tmp_path / "contract.yaml")[1] == []
