"""The sentences of a `gatekeeper.detail` header, which are all that is left of an incident once it has closed."""

import re
from collections.abc import Iterable

from gatekeeper.contract.model import Contract
from gatekeeper.wording import HIDDEN

WINDOW_MARK = " (since offset "
"""Ends the sentence of a window rule. Record rules come before it, so what follows is alike across a window."""

_QUOTED = r"""b?(?:'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)…?"""
# A record's own text is always quoted, so skipping quotes keeps it from posing as the gate's words.
_BREAK = re.compile(rf"(?<=[ (]){_QUOTED}|(; (?!likely cause: |it |if |at \d|Apicurio))")
_CAUSE = re.compile(rf"(?<=[ (]){_QUOTED}|(; likely cause: |; (?=it (?:may|looks) ))")
_VALUE = rf"(?:{_QUOTED}|-?(?:\d[\w:.+-]*|inf\b|nan\b|true\b|false\b))"


def sentences(detail: str) -> list[str]:
    """One for each violation, with its likely cause still attached."""
    return _split(_BREAK, detail)


def finding_and_cause(sentence: str) -> tuple[str, str | None]:
    """What a sentence found, and its guess at why."""
    finding, *guesses = _split(_CAUSE, sentence)
    if guesses and guesses[0].startswith("it "):
        subject = "the value" if finding.startswith("the ") else finding.partition(" ")[0]
        guesses[0] = subject + guesses[0].removeprefix("it")
    return finding, "; ".join(guesses) or None


def subject_of(sentence: str, fields: Iterable[str]) -> str | None:
    """The field that a sentence opens with."""
    return max((name for name in fields if sentence.startswith((f"{name} ", f"{name}'s "))), key=len, default=None)


def without_sensitive(detail: str, contract: Contract) -> str:
    """The gate leaves such values out, but a record may have been stopped before its field was marked."""
    for field in contract.fields:
        if field.column.sensitive and field.name in detail:
            lead = rf"(?<![\w.]){re.escape(field.name)}[\w.\[\]]* (?:is |(?:is|looks) stuck at |has length |\()"
            detail = re.sub(f"({lead}){_VALUE}", rf"\1{HIDDEN}", detail)
    return detail


def _split(pattern: re.Pattern[str], text: str) -> list[str]:
    pieces, start = [], 0
    for match in pattern.finditer(text):
        if match[1]:
            pieces.append(text[start : match.start()])
            start = match.end()
    return [*pieces, text[start:]]
