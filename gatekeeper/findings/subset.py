"""The part of a stream that a finding is about: one segment, or one producer."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from gatekeeper.findings.figures import Figure, Spelled, Withheld


class SubsetSource(StrEnum):
    """What tells a subset's records from the others. The values are stored."""

    FIELD = "field"
    HEADER = "header"
    KEY = "key"
    SCHEMA_ID = "schema_id"


@dataclass(frozen=True)
class Subset:
    source: SubsetSource
    name: str | None
    """Of the field or the header."""
    digest: str
    """Of the value that its records share. It selects them even where the value must not be shown."""
    value: Figure = field(default=Withheld.SENSITIVE, compare=False)

    @property
    def label(self) -> str:
        """Such as `x-host=pod-2`, to follow "from"."""
        if self.source is SubsetSource.KEY:
            return "one key"
        name = self.name or "schema id"
        if isinstance(self.value, Withheld):
            return f"one value of {name}"
        text = self.value.text if isinstance(self.value, Spelled) else self.value
        return f"{name}={text}" if self.name else f"{name} {text}"

    def hidden(self) -> "Subset":
        return replace(self, value=Withheld.SENSITIVE)
