"""What is wrong with a contract, as data that can be printed in any format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gatekeeper.errors import UnusableInput
from gatekeeper.wording import printable

Severity = Literal["error", "warning"]
Where = tuple[str | int, ...]
"""The keys and list positions that lead to a place in a contract."""


@dataclass(frozen=True, order=True)
class Diagnostic:
    file: str
    line: int
    column: int
    code: str
    message: str
    hint: str
    severity: Severity = "error"

    def __str__(self) -> str:
        warning = "warning: " if self.severity == "warning" else ""
        head = f"{self.file}:{self.line}:{self.column}: {warning}{self.code}: {self.message}"
        return f"{printable(head)}\n  hint: {printable(self.hint)}"


class ContractError(UnusableInput):
    """A contract cannot be used. It carries every finding, not only the first."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = tuple(diagnostics)


class Mistake(ValueError):
    """One thing that is wrong, raised by code that does not know where in the file it stands."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class Findings:
    """Collects the diagnostics of one file."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.keys: dict[Where, tuple[int, int]] = {}
        self.values: dict[Where, tuple[int, int]] = {}
        self._found: set[Diagnostic] = set()

    def add(
        self, where: Where, code: str, message: str, hint: str, *, at_key: bool = False, severity: Severity = "error"
    ) -> None:
        places = self.values | self.keys if at_key else self.values
        while where and where not in places:
            where = where[:-1]
        self.add_at(places.get(where, (1, 1)), code, message, hint, severity)

    def add_at(self, place: tuple[int, int], code: str, message: str, hint: str, severity: Severity = "error") -> None:
        self._found.add(Diagnostic(self.file, *place, code, message, hint, severity))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return sorted(self._found)

    @property
    def failed(self) -> bool:
        return any(found.severity == "error" for found in self._found)
