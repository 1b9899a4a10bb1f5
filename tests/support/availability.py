"""What becomes of a test that lacks a server, a tool or its data."""

import os
from typing import NoReturn

import pytest


def unavailable(reason: str) -> NoReturn:
    """In CI a skip would pass for a success."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{reason}, and CI=true allows no skipping", pytrace=False)
    pytest.skip(reason)
