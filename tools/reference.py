"""`make docs`: fills the generated parts of docs/reference/ from the code.

A part lies between `<!-- generated: NAME -->` and `<!-- end -->`. The meaning of a code or a header is the comment at
the end of the line that defines it.
"""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import typer

from gatekeeper.cli.main import app
from gatekeeper.findings.guesses import GuessKind
from gatekeeper.findings.stored import KINDS
from gatekeeper.findings.templates import Template
from gatekeeper.kafka import headers
from gatekeeper.monitoring.readings import METRICS, labels_of

ROOT = Path(__file__).parents[1]
_PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |\n" for row in (head, *rows)]
    return "".join([lines[0], "|---" * len(head) + "|\n", *lines[1:]])


def meanings(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        found = re.fullmatch(r' *(?:\w+ = )?"?([\w.]+)"?,?  # (.+)', line)
        if not found:
            raise ValueError(f"end this line with a comment that says what it means: {line.strip()}")
        yield f"`{found[1]}`", found[2]


@cache
def _source() -> str:
    return "".join(file.read_text() for file in sorted((ROOT / "gatekeeper").rglob("*.py")))


def codes(name: str) -> str:
    """Of the enum or the Literal type that has this name."""
    [body] = re.findall(rf"^(?:class {name}\(\w*Enum\):|{name} = Literal\[)\n((?:(?:    .*)?\n)+)", _source(), re.M)
    return table(("Code", "Meaning"), meanings(re.findall(r'^    (?:[A-Z_]+ = |"\w).*', body, re.M)))


def header_table() -> str:
    lines = re.findall(r'^\w+ = "gatekeeper\..*', inspect.getsource(headers), re.M)
    return table(("Header", "Value"), meanings(lines))


def commands(command: Any = None, name: str = "gatekeeper") -> Iterator[tuple[str, Any]]:
    """Typer does not publish the types of its commands."""
    command = command or typer.main.get_command(app)
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def _parameters(command: Any) -> Iterator[tuple[str, str]]:
    for parameter in command.params:
        usage, text = parameter.get_help_record(typer.Context(command))
        yield f"`{usage if usage.startswith('-') else usage.split()[0]}`", " ".join(text.split())


def command_sections() -> str:
    found = dict(commands())
    shared = [
        row for row in _parameters(found["gatekeeper audit"]) if re.match(r"`(--boot|--schema-r|--kafka|-X)", row[0])
    ]
    sections = ["## Connection flags\n\n" + table(("Flag", "Meaning"), shared)]
    for name, command in found.items():
        rows = list(_parameters(command))
        parts = [f"## {name}\n", f"{command.help}\n"]
        if set(shared) <= set(rows):
            parts.append("It takes the [connection flags](#connection-flags).\n")
            rows = [row for row in rows if row not in shared]
        if rows:
            parts.append(table(("Argument or flag", "Meaning"), rows))
        sections.append("\n".join(parts))
    return "\n".join(sections)


def metric_table() -> str:
    rows = [
        (f"`{name}`", kind, ", ".join(f"`{label}`" for label in labels_of(name)), text)
        for name, (kind, text, *_) in sorted(METRICS.items())
    ]
    return table(("Name", "Type", "Labels", "Meaning"), rows)


def _figures(template: Template) -> str:
    """Those that are stored. The others in a sentence come from the finding's own keys."""
    names = set(re.findall(r"\{(\w+)", "".join(template.clauses))) - {"field", "rule", "place"}
    return ", ".join(f"`{name}`" for name in sorted(names))


def finding_table() -> str:
    rows = [(f"`{kind.reason}`", f"`{code}`", _figures(kind.template)) for code, kind in KINDS.items()]
    return table(("Reason", "Kind", "Figures"), sorted(rows))


def guess_table() -> str:
    rows = [(f"`{kind.value}`", f"`{''.join(kind.template.clauses)}`") for kind in GuessKind]
    return table(("Kind", "Worded from its figures as"), rows)


def generated(name: str) -> str:
    tables = {"commands": command_sections, "headers": header_table, "metrics": metric_table}
    tables |= {"findings": finding_table, "guesses": guess_table}
    return tables[name]() if name in tables else codes(name)


def fresh(page: str) -> str:
    return _PART.sub(lambda part: f"{part[1]}\n{generated(part[2])}\n{part[3]}", page)


if __name__ == "__main__":
    for file in (ROOT / "docs/reference").glob("*.md"):
        file.write_text(fresh(file.read_text()))
