"""`gatekeeper diff`."""

from dataclasses import replace
from datetime import date
from typing import Annotated

import typer

from gatekeeper.cli.options.shared import FindingsFormat, FindingsFormatOption
from gatekeeper.cli.output.diagnostics import CheckedFile, DiagnosticsReport, finish, today
from gatekeeper.errors import UnusableInput
from gatekeeper.wording import counted


def diff(
    old: Annotated[
        str, typer.Argument(metavar="OLD", help="A contract or a folder of them, or git's REF:PATH of one.")
    ],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same, after the change.")],
    day: Annotated[
        str | None, typer.Option("--today", metavar="DATE", help="Judge deprecations and notice as on this day.")
    ] = None,
    output: FindingsFormatOption = FindingsFormat.TEXT,
) -> None:
    """Class each change as patch, minor or major. Exits 1 if the version rises too little, or a break is too soon."""
    from gatekeeper.ci.diff.review import removal, review
    from gatekeeper.ci.revisions import opened, paired_contracts
    from gatekeeper.cli.output.diff import one_sided_json, review_json, review_lines

    on = _parse_day(day) if day else today()
    checked, facts = [], []
    with opened(old) as before, opened(new) as after:
        for was, now in paired_contracts(before, after):
            if was and now:
                result, file = review(was, now, on), after.relabelled(str(now.path))
                found = [replace(each, file=file) for each in result.diagnostics]
                checked.append(CheckedFile(file, found, review_lines(result)))
                facts.append(review_json(result))
                continue
            if now:
                file = after.relabelled(str(now.path))
                checked.append(CheckedFile(file, [], [f"{now.name} {now.version}: a new contract"]))
            elif was:
                file = after.relabelled(str(after.path / was.path.relative_to(before.path)))
                checked.append(CheckedFile(file, [removal(was, file)]))
            facts.append(one_sided_json(was, now))
    finish(DiagnosticsReport("diff", checked, counted(len(checked), "contract"), {"contracts": facts}), output)


def _parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise UnusableInput(f"--today {text!r} is not a date", "write it like 2026-01-31") from None
