"""The manual's pages, and running their examples as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
REFERENCE = sorted((ROOT / "docs/reference").glob("*.md"))
GUIDES = sorted(set((ROOT / "docs").rglob("*.md")) - set(REFERENCE))
PAGES = [README, *GUIDES, *REFERENCE]
MANUAL = "\n".join(file.read_text() for file in PAGES)


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def section(text, title):
    return text.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def anchors(file):
    prose = re.sub(r"```.*?```", "", file.read_text(), flags=re.DOTALL)
    titles = re.findall(r"^#+ (.*)$", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(link, start):
    """`start` is the file that has the link, or the folder that it is relative to."""
    name, _, anchor = link.partition("#")
    target = (start if start.is_dir() else start.parent) / name if name else start
    return target.exists() and (not anchor or anchor in anchors(target))


def blocks(text, *languages):
    found = re.findall(rf"^ *```({'|'.join(languages)})\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    assert found
    return [(language, dedent(block)) for language, block in found]


def shell(command, folder, **variables):
    """With this environment activated, and none of a developer's own settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("GATEKEEPER_", "GIT_"))}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = inherited | {"PATH": path, "GATEKEEPER_LISTEN": "127.0.0.1:0", **variables}
    return subprocess.run(
        command, shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def replay(session, folder, **variables):
    """Run each command of a console block, and give it with its exit code. `…` stands for any text."""
    codes = []
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        done = shell(command, folder, **variables)
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("…"))
        assert re.fullmatch(pattern, " ".join(done.stdout.split())), f"$ {command}\n{done.stdout}"
        codes.append((command, done.returncode))
    return codes
