"""The diagnostics of `lint`, `compat`, `diff` and `publish`, as text, JSON, JUnit or GitHub annotations."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.shared import FindingsFormat
from gatekeeper.wording import counted, printable

if TYPE_CHECKING:
    from gatekeeper.contract.diagnostics import Diagnostic


@dataclass(frozen=True)
class CheckedFile:
    """One file, and all that a command has to say about it."""

    file: str
    diagnostics: Sequence["Diagnostic"]
    lines: Sequence[str] = ()
    """What people are told besides the diagnostics."""


@dataclass(frozen=True)
class DiagnosticsReport:
    command: str
    checked: Sequence[CheckedFile]
    subject: str
    """The start of the last line, such as `3 contracts`."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What programs are told besides the diagnostics."""
    strict: bool = False

    def fails(self, found: "Diagnostic") -> bool:
        return self.strict or found.severity == "error"


def today() -> date:
    """In UTC, so that a laptop and a pipeline agree."""
    return datetime.now(UTC).date()


def finish(report: DiagnosticsReport, output: FindingsFormat) -> NoReturn:
    diagnostics = [found for each in report.checked for found in each.diagnostics]
    errors = sum(found.severity == "error" for found in diagnostics)
    warnings = len(diagnostics) - errors
    total = printable(f"{report.subject}: {counted(errors, 'error')}, {counted(warnings, 'warning')}")
    if output is FindingsFormat.JSON:
        counts = {"errors": errors, "warnings": warnings, "findings": [asdict(found) for found in diagnostics]}
        typer.echo(json.dumps({**report.facts, **counts}))
    elif output is FindingsFormat.JUNIT:
        typer.echo(_junit(report))
    elif output is FindingsFormat.GITHUB:
        typer.echo("\n".join(_annotations(report, total)))
    else:
        lines = [line for each in report.checked for line in (*map(printable, each.lines), *map(str, each.diagnostics))]
        typer.echo("\n".join([*lines, total]))
    raise typer.Exit(Exit.FINDINGS if any(map(report.fails, diagnostics)) else Exit.CLEAN)


def _junit(report: DiagnosticsReport) -> str:
    """A test case for each diagnostic that fails the command, and a passing one for a file that has none."""
    from xml.etree import ElementTree as xml

    name = f"gatekeeper {report.command}"
    root = xml.Element("testsuites")
    suite = xml.SubElement(root, "testsuite", name=name)
    for each in report.checked:
        file = printable(each.file)
        cases = []
        for found in filter(report.fails, each.diagnostics):
            title = printable(f"{found.file}:{found.line}:{found.column} {found.code}")
            cases.append(xml.SubElement(suite, "testcase", classname=name, name=title, file=file, line=str(found.line)))
            xml.SubElement(cases[-1], "failure", type=found.code, message=printable(found.message)).text = str(found)
        cases = cases or [xml.SubElement(suite, "testcase", classname=name, name=file, file=file)]
        passing = [found for found in each.diagnostics if not report.fails(found)]
        if rest := [*map(printable, each.lines), *map(str, passing)]:
            xml.SubElement(cases[0], "system-out").text = "\n".join(rest)
    suite.set("tests", str(len(suite)))
    suite.set("failures", str(len(suite.findall("testcase/failure"))))
    xml.indent(root)
    # As ASCII it is well formed whichever encoding the shell saves it in.
    return xml.tostring(root, encoding="unicode").encode("ascii", "xmlcharrefreplace").decode()


def _annotations(report: DiagnosticsReport, total: str) -> list[str]:
    """Every line is one workflow command, so that nothing in a contract can be read as another."""
    commands = []
    for each in report.checked:
        if each.lines:
            commands.append(_command("notice", each.lines, file=each.file, title=f"gatekeeper {report.command}"))
        for found in each.diagnostics:
            place = {"file": found.file, "line": str(found.line), "col": str(found.column), "title": found.code}
            kind = "error" if report.fails(found) else "warning"
            commands.append(_command(kind, [found.message, f"hint: {found.hint}"], **place))
    return [*commands, _command("notice", [total], title=f"gatekeeper {report.command}")]


def _command(kind: str, lines: Sequence[str], **properties: str) -> str:
    def escaped(text: str) -> str:
        return printable(text).replace("%", "%25")

    pairs = (f"{key}={escaped(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items())
    return f"::{kind} {','.join(pairs)}::{'%0A'.join(map(escaped, lines))}"
