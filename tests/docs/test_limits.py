"""docs/reference/limits.md states every limit of gatekeeper/limits.py. A comment in each row names its constants."""

import re

import pytest

from gatekeeper import limits
from tests.docs.pages import page

PAGE = page("reference/limits")
LIMITS = {name: value for name, value in vars(limits).items() if name.isupper()}
STATED = [
    (name, cell)
    for cell, names in re.findall(r"^\|[^|]*\|([^|]*)\|.*<!-- (.*) --> \|$", PAGE, re.MULTILINE)
    for name in names.split()
]
UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def test_the_page_and_the_module_have_the_same_limits():
    assert {name for name, _ in STATED} == set(LIMITS)


@pytest.mark.parametrize(("name", "cell"), STATED, ids=[name for name, _ in STATED])
def test_a_row_gives_the_number_that_is_enforced(name, cell):
    numbers = re.findall(r"(\d[\d,]*)(?: ([KMG]iB))?", cell)

    assert LIMITS[name] in [int(digits.replace(",", "")) * UNITS[unit] for digits, unit in numbers]
