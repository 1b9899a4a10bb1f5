"""The reference names all that the code has, and its generated parts are fresh."""

import ast
import re
from typing import get_args

import pytest
from pydantic import BaseModel

from gatekeeper.audit.report import Doubt, Fate
from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.document import Document, Drift
from gatekeeper.contract.sql import FUNCTIONS
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.verdicts import Ending
from gatekeeper.kafka.headers import ADDED_HEADERS
from tests.ci.test_advice import ADVICE
from tests.contract.test_diagnostics import MISTAKES
from tests.docs.pages import REFERENCE, ROOT, page, section
from tools.reference import commands, fresh, meanings


def keys_in(annotation):
    """Drift has a page of its own."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {key for part in get_args(annotation) for key in keys_in(part)}
    fields = {name: field for name, field in annotation.model_fields.items() if name not in ("drift", "profile")}
    return {*fields, *(key for field in fields.values() for key in keys_in(field.annotation))}


def logged_events(files):
    for file in files:
        for node in ast.walk(ast.parse(text)) if "log" in (text := file.read_text()) else ():
            is_call = isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant)
            if is_call and re.search(r"log\.(debug|info|warning|error|exception)$", ast.unparse(node.func)):
                yield node.args[0].value
            elif isinstance(node, ast.Call) and ast.unparse(node.func) == "trouble_of" and node.args[2].value:
                yield node.args[2].value


@pytest.mark.parametrize("file", [file for file in REFERENCE if "<!-- generated" in file.read_text()], ids=str)
def test_a_generated_page_is_fresh(file):
    assert file.read_text() == fresh(file.read_text()), "run: make docs"


def test_a_generated_part_is_replaced_and_the_prose_around_it_kept():
    text = fresh("Before\n<!-- generated: Exit -->\nstale\n<!-- end -->\nAfter\n")

    assert re.fullmatch(r"Before\n<!-- generated: Exit -->\n\n(\|.*\|\n){6}\n<!-- end -->\nAfter\n", text)


def test_a_code_without_a_meaning_is_refused():
    with pytest.raises(ValueError, match='says what it means: NEW = "new"'):
        list(meanings(['    NEW = "new"']))


NAMES = {
    "keys": ("contract", keys_in(Document)),
    "actions": ("contract", Action),
    "types": ("contract", FieldType),
    "functions": ("contract", FUNCTIONS),
    "avro-types": ("avro", FieldType),
    "drift-keys": ("drift", Drift.model_fields),
    "reasons": ("codes", Reason),
    "mistakes": ("codes", {code for _, code, _ in MISTAKES}),
    "advice": ("codes", {code for _, _, code in ADVICE}),
    "others": ("codes", {"quarantined", "contract_removed", "already_published", "missing_default", "hidden_rename"}),
    "audit": ("codes", {*Fate, *Doubt}),
    "endings": ("stored-formats", Ending),
    "headers": ("headers", ADDED_HEADERS),
}


@pytest.mark.parametrize(("name", "names"), NAMES.values(), ids=NAMES)
def test_every_name_is_on_its_page(name, names):
    text = page(f"reference/{name}")

    assert [each for each in names if f"`{each}`" not in text] == []


def test_the_keys_of_nested_sections_are_among_those_looked_for():
    assert {"team", "within", "max_null_share", "after", "subject"} <= keys_in(Document)


def test_every_flag_and_variable_is_listed_under_its_own_command():
    text, missing = page("reference/commands"), []
    for name, command in commands():
        own = section(text, name)
        own += section(text, "Connection flags") if "#connection-flags" in own else ""
        names = [each for one in command.params for each in (*one.opts, *one.secondary_opts, one.envvar or "")]
        public = (each for each in names if each.startswith(("-", "GATEKEEPER")))
        missing += [(name, each) for each in public if not re.search(rf"(?<![\w-]){each}(?![\w-])", own)]

    assert missing == []


@pytest.mark.parametrize("name", ["metrics", "console"])
def test_every_log_event_is_documented_and_no_other(name):
    cells = re.findall(r"^\| (`.*?`) \|", section(page(f"reference/{name}"), "Log events"), re.MULTILINE)
    consoles = {*(ROOT / "gatekeeper/console").rglob("*.py")}
    files = consoles if name == "console" else {*(ROOT / "gatekeeper").rglob("*.py")} - consoles

    assert set(re.findall(r"\w+", " ".join(cells))) == set(logged_events(files))
