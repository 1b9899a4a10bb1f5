"""What the tests of the compiled transport need: the extension itself, and a C compiler."""

import shutil
import subprocess

import pytest

from gatekeeper.kafka.compiled.library import VARIABLE, why_not_compiled


@pytest.fixture(scope="module")
def compiled():
    """For a test that needs the compiled transport."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(VARIABLE, raising=False)
        if reason := why_not_compiled():
            pytest.skip(reason)
        yield


@pytest.fixture
def cc(tmp_path):
    """Call it with a file's name, its C source and any flags. It gives the built file, or raises with the errors."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")

    def build(name, source, *flags):
        command = ["cc", "-std=c11", "-x", "c", "-", "-o", tmp_path / name, *flags]
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        if done.returncode:
            raise ChildProcessError(done.stderr)
        return tmp_path / name

    return build
