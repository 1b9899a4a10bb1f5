import pytest

from gatekeeper.formats.compiled_decoders import VARIABLE, why_not_compiled


@pytest.fixture
def compiled(monkeypatch):
    """For a test that needs the compiled decoder."""
    monkeypatch.delenv(VARIABLE, raising=False)
    if reason := why_not_compiled():
        pytest.skip(reason)
