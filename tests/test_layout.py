"""The rules of the source's layout that import-linter cannot hold."""

import ast
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
MAX_FILES_IN_A_FOLDER = 22
MAX_IMPORTS = 15
WIRING = "gatekeeper.cli.main"


@cache
def modules(folder):
    found = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts): ast.parse(file.read_text(encoding="utf-8"))
        for file in (ROOT / folder).rglob("*.py")
    }
    assert found
    return found


def imports(tree):
    """Each module of the package that `tree` imports, with the name taken from it, if any."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((each.name, "") for each in node.names if each.name.startswith("gatekeeper."))
        elif isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "gatekeeper":
            for each in node.names:
                whole = f"{node.module}.{each.name}"
                yield (whole, "") if whole in modules("gatekeeper") else (node.module, each.name)


def test_no_folder_is_too_full_to_take_in_at_a_glance():
    counts = Counter(name.rpartition(".")[0] for name in modules("gatekeeper"))

    assert {folder: count for folder, count in counts.items() if count > MAX_FILES_IN_A_FOLDER} == {}


def test_no_module_but_the_wiring_leans_on_too_many_others():
    counts = {name: len({module for module, _ in imports(tree)}) for name, tree in modules("gatekeeper").items()}

    assert {name: count for name, count in counts.items() if count > MAX_IMPORTS and name != WIRING} == {}


def test_no_class_name_is_used_twice():
    homes = defaultdict(list)
    for name, tree in modules("gatekeeper").items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(name)

    assert {name: found for name, found in homes.items() if len(found) > 1} == {}


def test_every_module_opens_with_its_job():
    assert [name for name, tree in modules("gatekeeper").items() if not ast.get_docstring(tree)] == []


def test_neither_the_source_nor_a_test_imports_a_private_name():
    private = [
        f"{user}: {module}.{name}"
        for user, tree in (modules("gatekeeper") | modules("tests")).items()
        for module, name in imports(tree)
        # The compiled decoder is named as Python's extension modules are.
        if name.startswith("_") and not name.startswith("__") and name != "_native"
    ]

    assert private == []


def test_each_folder_of_the_source_has_one_of_tests():
    folders = [each.parent.name for each in ROOT.glob("gatekeeper/*/__init__.py")]

    assert [name for name in folders if not any((ROOT / "tests" / name).rglob("test_*.py"))] == []
