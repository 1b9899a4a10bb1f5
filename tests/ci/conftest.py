"""Runs commands in this process, in a folder of their own."""

import json
import subprocess
from datetime import date
from pathlib import Path
from textwrap import dedent

import pytest

from gatekeeper.cli.commands import diff, lint, publish
from gatekeeper.cli.main import main

TODAY = date(2026, 12, 1)


class Shell:
    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch
        self.on(TODAY)

    def on(self, day):
        for module in (publish, diff, lint):
            self._monkeypatch.setattr(module, "today", lambda: day)

    def write(self, files):
        """Text is saved as it is, and anything else as JSON."""
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(dedent(content) if isinstance(content, str) else json.dumps(content, indent=2))

    def __call__(self, *arguments):
        """The exit code, stdout and stderr."""
        try:
            main(list(map(str, arguments)))
        except SystemExit as ended:
            return ended.code, *self._capsys.readouterr()
        raise AssertionError("the command gave no exit code")

    def json(self, *arguments):
        code, output, errors = self(*arguments, "--format", "json")
        assert errors == ""
        return code, json.loads(output)

    def commit(self, branch="main"):
        person = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for command in (["init", "-q", "-b", branch], ["add", "."], [*person, "commit", "-qm", "test"]):
            subprocess.run(["git", *command], check=True, capture_output=True)


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # Inside a git hook these point at the project's own repository.
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GATEKEEPER_CATALOG", "GATEKEEPER_SCHEMA_REGISTRY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    return Shell(capsys, monkeypatch)
