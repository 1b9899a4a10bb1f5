"""The manual stays true: its first example runs, its links lead somewhere, and no flag or header is left out."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from gatekeeper.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def commands(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


def anchors(page):
    titles = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_readmes_example_is_what_really_happens():
    readme = PAGES[0].read_text()
    command, printed = re.search(r"```console\n\$ gatekeeper (.*?)\n(.*?)…\n```", readme, re.DOTALL).groups()

    done = subprocess.run(
        [sys.executable, "-m", "gatekeeper", *shlex.split(command)], cwd=ROOT, capture_output=True, text=True
    )

    assert (done.returncode, done.stdout[: len(printed)]) == (1, printed)
    assert f"```yaml\n{(ROOT / shlex.split(command)[1]).read_text()}```" in readme


def test_every_command_flag_and_variable_is_documented():
    names = set()
    for path, command in commands():
        names.add(" ".join(("gatekeeper", *path)))
        for parameter in command.params:
            names |= {max(parameter.opts, key=len), *parameter.secondary_opts, parameter.envvar or ""}

    public = {name for name in names if name.startswith(("-", "gatekeeper", "GATEKEEPER"))}
    assert len(public) > 50
    assert sorted(name for name in public if not re.search(rf"{re.escape(name)}(?![\w-])", MANUAL)) == []


def test_every_flag_in_the_manuals_commands_exists():
    known = {path: {flag for p in c.params for flag in (*p.opts, *p.secondary_opts)} for path, c in commands()}
    unknown = []
    for line in re.findall(r"gatekeeper ([a-z][^`\n|]*)", MANUAL):
        words = tuple(line.split())
        path = words[:2] if words[:2] in known else words[:1]
        flags = re.findall(r"(?<=\s)--[a-z-]+", line) if path in known else ()
        unknown += [f"{' '.join(path)} {flag}" for flag in flags if flag not in known[path]]

    assert unknown == []


def test_every_header_is_documented():
    source = "\n".join(file.read_text() for file in (ROOT / "gatekeeper").rglob("*.py"))
    headers = set(re.findall(r'^[A-Z]+ = "(gatekeeper\.[a-z]+)"$', source, re.MULTILINE))

    assert len(headers) >= 11
    assert sorted(header for header in headers if f"`{header}`" not in MANUAL) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)

    assert broken == []
