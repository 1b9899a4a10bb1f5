"""The last commit as a wheel, an sdist and a git URL, each installed afresh on every Python: `make test-package`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.deploy.chart import ROOT

pytestmark = pytest.mark.timeout(900)

PYTHONS = ["python3.11", "python3.12", "python3.13"]


def run(*command, cwd):
    """With nothing in the environment that could lead back to the checkout."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GATEKEEPER_"))}
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A checkout's own egg-info lists every file that it ever packaged, and would hide one that is left out."""
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def forms(tool, clone, tmp_path_factory):
    """What to give pip for each. One wheel is built, from the sdist and on the oldest Python."""
    folder = tmp_path_factory.mktemp("build")
    run(tool(PYTHONS[0]), "-m", "venv", "venv", cwd=folder)
    run(folder / "venv/bin/pip", "install", "build", cwd=folder)
    run(folder / "venv/bin/python", "-m", "build", "--outdir", "dist", clone, cwd=folder)
    (wheel,), (sdist,) = (folder.glob(f"dist/kafka_gatekeeper-*{ending}") for ending in (".whl", ".tar.gz"))
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{clone.as_uri()}"}


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
@pytest.mark.parametrize("python", PYTHONS)
def test_it_installs_whole_and_runs_the_demo(tool, clone, forms, python, form, tmp_path):
    programs = tmp_path / "venv/bin"
    run(tool(python), "-m", "venv", "venv", cwd=tmp_path)

    # With no pins, as most people install. With no cache, which would reuse the first Python's build.
    run(programs / "pip", "install", "--no-compile", "--no-cache-dir", forms[form], cwd=tmp_path)

    packages = tmp_path / "venv/lib" / python / "site-packages"
    installed = {file.relative_to(packages) for file in (packages / "gatekeeper").rglob("*") if file.is_file()}
    tracked = set(map(Path, run("git", "ls-files", "gatekeeper", ":!*/c/*", cwd=clone).splitlines()))
    assert installed == tracked | {
        Path(f"gatekeeper/{folder}/_native.abi3.so") for folder in ("formats/avro", "kafka/compiled")
    }
    assert run(programs / "gatekeeper", "--version", cwd=tmp_path).endswith(
        "Avro decoder: compiled\nKafka transport: compiled\n"
    )
    story = " ".join(run(programs / "gatekeeper", "demo", cwd=tmp_path).split())
    assert "the true temperature of 8,760 of the 8,760 hours" in story
    # Nine of these would take gigabytes.
    shutil.rmtree(tmp_path / "venv")
