"""What every command shares: its line in the help, and output that suits the locale."""

import os
import subprocess
import sys

import pytest

from gatekeeper.cli.main import main
from tests.support.examples import run


@pytest.mark.parametrize("group", [(), ("quarantine",)])
def test_the_help_describes_each_command_in_a_whole_sentence(capsys, group):
    code, text = run(capsys, *group, "--help")

    described = text.partition("Commands:\n")[2]
    assert code == 0
    assert described.endswith(".\n")
    assert "..." not in described


@pytest.mark.parametrize("words", [("check",), ("run",), ("quarantine", "list"), ("catalog",), ("export", "c.yaml")])
def test_a_missing_argument_or_flag_is_wrong_usage(capsys, words):
    """With some pairs of typer and click, the command is called with None in its place."""
    with pytest.raises(SystemExit) as end:
        main(list(words))

    assert end.value.code == 2
    assert "Error: Missing " in capsys.readouterr().err


@pytest.mark.slow
def test_what_the_locale_cannot_write_is_spelt_out(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "{name: c, version: 1, owner: {team: t}, fields: {a: {type: string, values: [x]}}}"
    )
    (tmp_path / "d.csv").write_text("a\n→é\n", encoding="utf-8")
    command = [sys.executable, "-m", "gatekeeper", "check", "c.yaml", "d.csv"]

    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)

    assert (done.returncode, done.stderr) == (1, b"")
    assert b"a is '\\u2192\xe9'" in done.stdout
