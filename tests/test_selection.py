"""`--quick` leaves out what needs a server, and in CI no way of skipping passes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FILES = {
    "test_module.py": "import pytest\npytest.importorskip('not_installed')",
    "test_each.py": """
import pytest

@pytest.fixture
def jvm(): pytest.skip("no Java")

def test_by_fixture(jvm): pass

@pytest.mark.slow
@pytest.mark.skipif(True, reason="not here")
def test_by_mark(): pass

def test_plain(): pass
""",
}


@pytest.mark.parametrize(
    ("ci", "flags", "outcome"),
    [
        ("", [], "1 passed, 3 skipped"),
        ("true", [], "1 passed, 3 errors"),
        ("", ["--quick"], "1 passed, 1 skipped, 2 deselected"),
    ],
)
def test_what_becomes_of_tests_that_cannot_run(tmp_path, ci, flags, outcome):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.support.selection", "--continue-on-collection-errors"]
    environment = {"CI": ci, "PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    done = subprocess.run(
        [*command, *flags], cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
    )

    assert done.stdout.splitlines()[-1].startswith(f"{outcome} in ")
