"""The manual stays short, and every link, path, target and flag in it is real."""

import re

import pytest

from tests.docs.pages import GUIDES, MANUAL, PAGES, README, REFERENCE, ROOT, leads_somewhere, page
from tools.reference import commands

MAX_WORDS = 16_000
each_page = pytest.mark.parametrize("file", PAGES, ids=lambda file: str(file.relative_to(ROOT)))


def test_the_manual_outside_the_reference_stays_short():
    assert sum(len(file.read_text().split()) for file in (README, *GUIDES)) <= MAX_WORDS


def test_an_index_leads_to_every_page():
    assert [file.name for file in GUIDES if f"](docs/{file.name})" not in README.read_text()] == []
    assert [file.name for file in REFERENCE if f"]({file.name})" not in page("reference/README")] == ["README.md"]


@each_page
def test_every_link_leads_somewhere(file):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", file.read_text(), flags=re.DOTALL)

    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose) if not leads_somewhere(link, file)] == []


def test_every_page_that_the_rest_of_the_repository_names_exists():
    folders = ("gatekeeper", "benchmarks", "tools", "rules", "helm", "compose", "examples")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix != ".pyc"]
    texts = (file.read_text(errors="ignore") for file in (*files, *ROOT.iterdir()) if file.is_file())
    named = {link for text in texts for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", text)}

    assert {"docs/deployment.md", "docs/runbooks.md"} <= named
    assert [link for link in named if not leads_somewhere(link, ROOT)] == []


@each_page
def test_every_path_of_the_repository_exists(file):
    """A path is relative to the repository or to the package."""
    paths = re.findall(r"`([a-z_.]+/(?:[\w.-]+/)*(?:[\w-]+\.\w+)?|\w+\.py)`", file.read_text())

    assert [path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "gatekeeper"))] == []


def test_the_map_of_the_code_has_every_folder():
    folders = [file.parent.name for file in (ROOT / "gatekeeper").glob("*/__init__.py")]

    assert [folder for folder in folders if f"| `{folder}/` |" not in page("contributing")] == []


def test_every_class_and_function_that_contributors_are_sent_to_exists():
    named = re.findall(r"`((?:[A-Z][a-z]+)+)(?:\.(\w+))?`|`(\w+_rules|add_command)`", page("contributing"))
    source = "".join(file.read_text() for file in (ROOT / "gatekeeper").rglob("*.py"))

    assert named
    assert {name for names in named for name in names if name} <= set(re.findall(r"(?:class|def) (\w+)", source))


def test_every_make_target_exists():
    named = set(re.findall(r"(?:^|`)make ([a-z][a-z-]+)(?=`| +[A-Z#]|$)", MANUAL, re.MULTILINE))
    targets = set(" ".join(re.findall(r"^([a-z][a-z -]*):", (ROOT / "Makefile").read_text(), re.MULTILINE)).split())

    assert {"demo", "kafka", "test"} <= named <= targets


def test_every_command_exists_with_its_flags():
    known = dict(commands())
    lines = re.findall(r"(?:^ *|`|\$ )(gatekeeper [a-z][^`\n#]*)", MANUAL, re.MULTILINE)
    unknown = []
    for words in map(str.split, lines):
        command = known.get(" ".join(words[:3])) or known[" ".join(words[:2])]
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        unknown += [" ".join(words) for word in words if re.fullmatch(r"--?[a-zA-Z-]+", word) and word not in flags]

    assert len(lines) > 50
    assert unknown == []
