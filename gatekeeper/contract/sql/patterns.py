"""Finds the regular expressions in SQL, and says what one costs before it is compiled."""

import re

from gatekeeper.contract.sql.tokens import tokens_of

SMALLER_PATTERNS = "write [A-Za-z0-9_] for \\w, and + with a limit on the length for a count such as {1,200}"
_UNICODE_CLASS = 1000
"""A class such as `\\w` has ranges in every script, and takes about this many times as long as one character."""
_DIGIT_CLASS = 100
_PATTERN_PIECE = re.compile(
    r"""(?P<set>\[\^?\]?(?:\\.|\[:\w+:\]|[^\]\\])*+\]?)
    |(?P<escape>\\[pPxuU]\{[^}]*+\}?|\\.)
    |\{\s*+(?P<least>\d{1,9}+)\s*+(?:,\s*+(?P<most>\d{0,9}+)\s*+)?\}
    |.""",
    re.VERBOSE | re.DOTALL,
)


def patterns_in(text: str) -> set[str]:
    """The regular expressions that the SQL compiles. A `like` counts as one with a part for each of its characters."""
    patterns, previous = set(), ""
    calls: list[str] = []
    for kind, token in tokens_of(text):
        if kind == "text" and ("~" in previous or (previous == "," and calls[-1:] == ["regexp_like"])):
            patterns.add(token[1:-1])
        elif kind == "text" and previous in ("like", "ilike"):
            patterns.add("." * (len(token) - 2))
        elif token == "(":
            calls.append(previous)
        elif token == ")":
            del calls[-1:]
        # Brackets around a pattern change nothing.
        previous = previous if token == "(" else token.lower()
    return patterns


def pattern_size(pattern: str) -> int:
    """What a regular expression costs to compile: its characters and classes, with counts such as `{3}` written out."""
    around: list[int] = []
    size = last = 0
    for piece in _PATTERN_PIECE.finditer(pattern):
        if piece["least"]:
            # Past any limit the number no longer matters, and nested counts would make it very long.
            repeated = min(last * max(1, int(piece["most"] or piece["least"])), 10**12)
            size, last = size - last + repeated, repeated
        elif piece[0] == "(":
            around.append(size)
            size = last = 0
        elif piece[0] == ")" and around:
            size, last = around.pop() + size, size
        elif piece[0] not in "?*+":
            last = _UNICODE_CLASS if re.search(r"\\[wWpP]", piece[0]) else 1
            last = max(last, _DIGIT_CLASS if re.search(r"\\[dD]", piece[0]) else 1)
            size += last
    return size + sum(around)
