"""The pages on the Python API, fixtures, parity and other formats are true."""

import re
import shlex
from pathlib import Path

import pytest
import typer

import gatekeeper
from gatekeeper.cli.main import app
from gatekeeper.contract.loader import inspect_contract
from tests.support.examples import run

DOCS = Path(__file__).parents[2] / "docs"
HEAD = "name: people\nversion: 1.0.0\nowner: {team: census}\n"
CONNECTION_FLAGS = {"--bootstrap-servers", "--schema-registry", "--kafka-config", "-X"}


@pytest.fixture(autouse=True)
def with_the_examples_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("people.yaml").write_text(HEAD + "fields: {age: {type: int, min: 0, max: 120}}")
    Path("training.csv").write_text("id,income,age\n1,100,30\n2,250,41\n3,0,52\n")
    Path("serving.csv").write_text("id,income,age\n1,1200,30\n2,3000,41\n3,0,52\n")


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


def test_the_python_examples_run_and_every_public_name_is_described():
    for block in blocks("python.md", "python"):
        names = {}
        exec(block, names)
        for name in (name for name in list(names) if name.startswith("test_")):
            names[name]()

    assert [name for name in gatekeeper.__all__ if f"`{name}" not in (DOCS / "python.md").read_text()] == []


def test_the_commands_print_what_the_page_shows(capsys):
    for block in blocks("testing.md", "console"):
        command, _, shown = block.partition("\n")

        assert run(capsys, *shlex.split(command)[2:])[1] == shown


def test_the_odcs_example_loads_with_no_finding():
    Path("orders.yaml").write_text(blocks("formats.md", "yaml")[0])

    contract, found = inspect_contract(Path("orders.yaml"))

    assert (found, contract.window.size, contract.fields[0].unit) == ([], 500, "paise")


@pytest.mark.parametrize(("command", "page"), [("fixtures", "testing"), ("parity", "testing"), ("export", "formats")])
def test_every_flag_is_described(command, page):
    flags = {
        flag for one in typer.main.get_command(app).commands[command].params for flag in one.opts if flag[0] == "-"
    }

    assert [flag for flag in flags - CONNECTION_FLAGS if f"`{flag}" not in (DOCS / f"{page}.md").read_text()] == []
