"""Long lists, a page at a time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from flask import request

from gatekeeper.errors import UnusableInput

PAGE_ROWS = 50


@dataclass(frozen=True)
class Pager:
    number: int
    """From 1."""
    total: int
    query: Mapping[str, Sequence[str]]
    """The other parameters, which each link keeps."""

    @property
    def start(self) -> int:
        return (self.number - 1) * PAGE_ROWS

    @property
    def stop(self) -> int:
        return min(self.total, self.start + PAGE_ROWS)

    @property
    def last(self) -> int:
        return max(1, -(-self.total // PAGE_ROWS))

    def link(self, number: int) -> str:
        return f"?{urlencode({**self.query, 'page': [number]}, doseq=True)}"


def page_number() -> int:
    text = request.args.get("page") or "1"
    if not re.fullmatch(r"[1-9][0-9]{0,11}", text):
        raise UnusableInput(f"page {text!r} is not a page's number", "pages count from 1")
    return int(text)
