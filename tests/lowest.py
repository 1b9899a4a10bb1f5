"""Prints the requirements of `make test-lowest`: each dependency at its floor, and the tools that run the tests."""

import re
import sys
import tomllib
from pathlib import Path

_NOT_FOR_TESTS = ("import-linter", "mypy", "ruff", "types-")

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for dependency in (*project["dependencies"], *extras["protobuf"], *extras["aws"], *extras["console"]):
    floor = re.match(r"([^<>=]+)>=([0-9.]+)", dependency) or sys.exit(f"{dependency} has no floor; give it one with >=")
    sys.stdout.write(f"{floor[1]}=={floor[2]}\n")
sys.stdout.writelines(f"{each}\n" for each in extras["dev"] if not each.startswith(_NOT_FOR_TESTS))
