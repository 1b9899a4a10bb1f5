"""The manual stays true: its commands run, its links lead somewhere, and no page, flag or header is left out."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from gatekeeper.cli.main import app
from tests.support.judging import record
from tests.support.topics import read_avro, send_avro

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
README = PAGES[0].read_text()
PAGES_OF_COMMAND = {
    "demo": ["running", "deployment"],
    "run": ["running"],
    "resume": ["running"],
    "quarantine": ["quarantine", "redrive"],
    "console": ["quarantine"],
    "accept": ["redrive"],
    "audit": ["audit"],
    "cutover": ["audit"],
    "check": ["check"],
    "learn": ["drift", "check", "formats"],
    "lint": ["ci"],
    "diff": ["changing-a-contract"],
    "compat": ["ci"],
    "publish": ["ci"],
    "catalog": ["ci"],
    "export": ["formats"],
    "fixtures": ["testing"],
    "parity": ["testing"],
}
SHARED_FLAGS = {"--bootstrap-servers", "--schema-registry", "--kafka-config", "-X", "--group", "--format"}


def commands(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


def anchors(page):
    titles = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def blocks(text, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(command, folder, **variables):
    """As a reader runs it, with this environment activated and none of a developer's own settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GATEKEEPER_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = inherited | {"PATH": path, "GATEKEEPER_LISTEN": "127.0.0.1:0", **variables}
    return subprocess.run(
        command, shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def replay(session, folder, **variables):
    """Run each command of a console block, and give its exit code. `…` stands for any text."""
    codes = []
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        done = shell(command, folder, **variables)
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("…"))
        assert re.fullmatch(pattern, " ".join(done.stdout.split())), f"$ {command}\n{done.stdout}"
        codes.append((command, done.returncode))
    return codes


def test_the_readmes_example_is_what_really_happens():
    [(_, contract), (_, session)] = blocks(README, "yaml", "console")

    [(command, code)] = replay(session, ROOT)

    assert (code, (ROOT / shlex.split(command)[2]).read_text()) == (1, contract)


def test_the_readmes_gate_guards_its_topic(kafka, registry):
    [command] = re.findall(r"^gatekeeper run .*", README, re.MULTILINE)
    command = command.replace("kafka:9092", kafka.bootstrap).replace("http://registry:8081", registry.url)
    rides = [{"city": "Tura", "fare": 180}, {"city": "Jowai", "fare": 31000}]
    kafka.create_topic("rides")
    send_avro(kafka.bootstrap, registry.url, "rides", record(city="string", fare="long"), rides)

    done = shell(command, ROOT, GATEKEEPER_UNTIL_END="true")

    assert done.returncode == 0, done.stdout
    assert read_avro(kafka.bootstrap, registry.url, "rides.validated") == rides[:1]


def test_the_first_topic_goes_as_its_page_says(kafka, registry, tmp_path):
    folder = shutil.copytree(ROOT / "examples/first-topic", tmp_path / "first-topic")
    servers = {"GATEKEEPER_BOOTSTRAP_SERVERS": kafka.bootstrap, "GATEKEEPER_SCHEMA_REGISTRY": registry.url}
    # The broker of `make kafka` does this by itself.
    kafka.create_topic("cab-rides")
    codes = []

    for language, text in blocks((ROOT / "docs/first-topic.md").read_text(), "yaml", "console"):
        if language == "yaml":
            (folder / "rides.yaml").write_text(text)
        else:
            codes += replay(text, folder, **servers)

    assert [(command, code) for command, code in codes if code] == [("gatekeeper quarantine summary rides.yaml", 1)]


def test_every_make_target_in_the_manual_exists():
    named = set(re.findall(r"(?:^|`)make ([a-z][a-z-]+)(?=`| +[A-Z#]|$)", MANUAL, re.MULTILINE))
    targets = set(" ".join(re.findall(r"^([a-z][a-z -]*):", (ROOT / "Makefile").read_text(), re.MULTILINE)).split())

    assert {"demo", "kafka", "test"} <= named <= targets


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in README] == []


def test_every_flag_is_on_a_page_about_its_own_command():
    missing = []
    for path, command in list(commands())[1:]:
        text = "".join((ROOT / f"docs/{page}.md").read_text() for page in PAGES_OF_COMMAND[path[0]])
        for flags in ({flag for flag in each.opts if flag.startswith("-")} for each in command.params):
            if flags - SHARED_FLAGS and not any(re.search(rf"(?<![\w-]){flag}(?![\w-])", text) for flag in flags):
                missing.append((*path, *flags))

    assert missing == []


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
    headers = set(re.findall(r'^[A-Z][A-Z_]* = "(gatekeeper\.[a-z]+)"$', source, re.MULTILINE))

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
