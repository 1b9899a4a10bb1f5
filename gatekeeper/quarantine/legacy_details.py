"""Reads findings back from the sentences that release 711bdd5 stored. FROZEN: never extend it, and never tidy it.

That release wrote no `gatekeeper.finding`, and a checkpoint keeps its shape, so both hold only words. The patterns here
match what it wrote, which cannot change. They share nothing with today's wording, which may. No other code reads a
sentence.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from gatekeeper.contract.model import Contract
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import Guess, GuessKind, Renamed, Rescaled
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import HandlingKind, ReadingKind, text_only
from gatekeeper.judge.state import Cause

_QUOTED = r"""b?(?:'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)…?"""
# A record's own text is always quoted, so skipping quotes keeps it from posing as the gate's words.
_BETWEEN_SENTENCES = re.compile(rf"(?<=[ (]){_QUOTED}|(; (?!likely cause: |it |if |at \d|Apicurio))")
_BEFORE_GUESS = re.compile(rf"(?<=[ (]){_QUOTED}|(; likely cause: |; (?=it (?:may|looks) ))")
_VALUE = rf"(?:{_QUOTED}|-?(?:\d[\w:.+-]*|inf\b|nan\b|true\b|false\b))"
_WINDOW_MARK = b" (since offset "
_SINCE = r" \(since offset ([0-9]{1,18})\)"
_SINCE_AT_END, _SINCE_IN_HEADER = re.compile(rf"{_SINCE}$"), re.compile(_SINCE.encode())
_STATED_RULES = {
    Reason.FAIL_SHARE: re.compile(r" breaks its rules in \d+ of \d+ records"),
    Reason.NULL_SHARE: re.compile(r" is null in \d+ of \d+ values, expected at most "),
    Reason.STUCK: re.compile(r" is stuck at .* in all \d+ values, expected to vary"),
}
_RENAMED = re.compile(r"it may have been renamed to (.+)")
_RESCALED = re.compile(r" looks (?:like its usual values (.+)|(?:like [^()]+|as if its sign is flipped) \((.+)\))")
_ROUNDED_OR_RESCALED = re.compile(r" may be rounded, or (.+)")
_BAD_HEADER_NAME = "a header's name is not UTF-8"
_SCALING = re.compile(r"([×÷])(-?[1-9][0-9,]{0,8}(?:\.[0-9]+)?)")
_ROUNDED_FACTORS = {"2.2046": 2.2046226, "1.6093": 1.609344, "3.2808": 3.28084, "3.7854": 3.785412}
_TEMPERATURES = {
    "×1.8 + 32": Rescaled(1.8, 32),
    "− 32, then ÷1.8": Rescaled(1 / 1.8, -32 / 1.8),
    "+ 273.15": Rescaled(1, 273.15),
    "− 273.15": Rescaled(1, -273.15),
    "×1.8 − 459.67": Rescaled(1.8, -459.67),
    "+ 459.67, then ÷1.8": Rescaled(1 / 1.8, 459.67 / 1.8),
}


def findings_in(detail: str, first: Finding, contract: Contract) -> list[Finding]:
    """Those of a `gatekeeper.detail`. `first` has what the other headers say: a reason, field, rule and incident.

    No header gives the reasons of a record's later violations, so those that are no window's get `rule`.
    """
    if detail.startswith(_BAD_HEADER_NAME):
        return [ReadingKind.BAD_HEADER_NAME.finding()]
    names = [field.name for field in contract.fields]
    findings = []
    for number, sentence in enumerate(_split(_BETWEEN_SENTENCES, detail)):
        found = _with_guess(sentence, text_only(Reason.RULE, "", _subject(sentence, names)) if number else first)
        if since := _SINCE_AT_END.search(statement := found.statement):
            statement = statement[: since.start()]
            reason = _window_reason(statement.removeprefix(found.field or "")) if number else first.reason
            incident = Cause(reason, found.field).incident_id(contract.name) if number else first.incident
            found = replace(found.with_figures(text=statement), reason=reason, incident=incident)
            found = replace(found, since_offset=int(since[1]))
        findings.append(found)
    if window_cause(first.incident, contract) and findings[0].since_offset is None:
        # The header names the window that held the record, and its first violation is one of its own.
        findings[0] = replace(findings[0], incident=None)
    return findings


def with_guess_as_data(found: Finding) -> Finding:
    """For a finding that came from a checkpoint, which keeps only words. Any other comes back as it is."""
    if found.guess is None:
        return _with_guess(found.statement, found) if found.kind is HandlingKind.TEXT_ONLY else found
    is_words = found.guess.kind is GuessKind.TEXT_ONLY
    return replace(found, guess=_guess(str(found.likely_cause), found.field)) if is_words else found


def incident_start(detail: bytes) -> int | None:
    since = _SINCE_IN_HEADER.search(detail)
    return int(since[1]) if since else None


def from_first_guess(detail: bytes) -> bytes:
    """A key that is the same for details with the same guesses, and leaves out a record's own values."""
    return detail.partition(_WINDOW_MARK)[2] or detail.partition(b"; it ")[2]


def window_cause(incident_id: str | None, contract: Contract) -> Cause | None:
    """The window rule that an id stands for. A long detail is cut before the sentence that would say so."""
    return _window_causes(contract.name, tuple(field.name for field in contract.fields)).get(incident_id)


def without_values(found: Finding, fields: Sequence[str]) -> Finding:
    """With the values of these fields hidden in the parts of it that are only words."""
    if found.guess and found.guess.kind is GuessKind.TEXT_ONLY:
        found = replace(found, guess=replace(found.guess, figures={"text": _hidden(str(found.likely_cause), fields)}))
    if found.kind is HandlingKind.TEXT_ONLY:
        found = found.with_figures(text=_hidden(found.statement, fields))
    return found


def _hidden(text: str, fields: Iterable[str]) -> str:
    for name in fields:
        if name in text:
            lead = rf"(?<![\w.]){re.escape(name)}[\w.\[\]]* (?:is |(?:is|looks) stuck at |has length |\()"
            text = re.sub(f"({lead}){_VALUE}", r"\1a sensitive value", text)
    return text


@lru_cache(16)
def _window_causes(contract_name: str, fields: Sequence[str]) -> dict[str | None, Cause]:
    causes = (Cause(reason, name) for name in fields for reason in (*_STATED_RULES, Reason.DRIFT))
    return {cause.incident_id(contract_name): cause for cause in causes}


def _window_reason(predicate: str) -> Reason:
    return next((reason for reason, words in _STATED_RULES.items() if words.match(predicate)), Reason.DRIFT)


def _subject(sentence: str, fields: Iterable[str]) -> str | None:
    return max((name for name in fields if sentence.startswith((f"{name} ", f"{name}'s "))), key=len, default=None)


def _with_guess(sentence: str, about: Finding) -> Finding:
    """One sentence, parted into what it found and its guess at why. `about` gives all that is not words."""
    statement, *guesses = _split(_BEFORE_GUESS, sentence)
    return replace(about.with_figures(text=statement), guess=_guess("; ".join(guesses), about.field))


def _guess(text: str, field: str | None) -> Guess | None:
    if renamed := _RENAMED.fullmatch(text):
        return GuessKind.RENAMED.guess(Renamed(renamed[1]))
    if text.startswith("it "):
        return GuessKind.PREDICATE_ONLY.guess(text=text.removeprefix("it "))
    predicate = text.removeprefix(field or "")
    if (either := _ROUNDED_OR_RESCALED.fullmatch(predicate)) and (rescaling := _conversion(either[1])):
        return GuessKind.ROUNDED_OR_RESCALED.guess(rescaling=(rescaling.factor, rescaling.offset))
    rescaled = _RESCALED.fullmatch(predicate)
    conversion = _conversion(rescaled[1] or rescaled[2]) if rescaled else None
    return GuessKind.TEXT_ONLY.guess(conversion, text=text) if text else None


def _conversion(formula: str) -> Rescaled | None:
    if scaling := _SCALING.fullmatch(formula):
        factor = _ROUNDED_FACTORS.get(scaling[2]) or float(scaling[2].replace(",", ""))
        return Rescaled(factor if scaling[1] == "×" else 1 / factor)
    return _TEMPERATURES.get(formula)


def _split(pattern: re.Pattern[str], text: str) -> list[str]:
    pieces, start = [], 0
    for match in pattern.finditer(text):
        if match[1]:
            pieces.append(text[start : match.start()])
            start = match.end()
    return [*pieces, text[start:]]
