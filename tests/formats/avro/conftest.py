import os

import pytest

from gatekeeper.formats.avro.choice import VARIABLE, why_not_compiled


@pytest.fixture
def compiled(monkeypatch):
    """For a test that needs the compiled decoder. In CI a skip would hide a build that failed."""
    monkeypatch.delenv(VARIABLE, raising=False)
    if reason := why_not_compiled():
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(f"{reason}, and CI=true allows no skipping", pytrace=False)
        pytest.skip(reason)
