"""Hides the parts of a decoded record that a viewer may not see."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from gatekeeper.columns.columns import EACH, ColumnSpec, FieldPath, FieldType, path_text
from gatekeeper.contract.model import Contract
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import Swapped
from gatekeeper.formats.interface import PlainMap, Verbatim

MASK = Verbatim("<masked>")


class Masker:
    """With `masking` it masks what is sensitive. With `listed_only` it drops the fields that the contract lacks."""

    def __init__(
        self,
        specs: Sequence[ColumnSpec],
        *,
        masking: bool,
        listed_only: bool,
        spared: Collection[str] = (),
    ) -> None:
        """`spared` are paths that `listed_only` keeps."""
        self._sensitive = {spec.path for spec in specs if spec.sensitive and masking}
        self._sensitive |= _in_earlier_row(self._sensitive)
        self._above_sensitive = {path[:length] for path in self._sensitive for length in range(len(path))}
        self._listed = {spec.path[:length] for spec in specs for length in range(len(spec.path) + 1)}
        if ("before",) in self._listed:
            self._listed |= _in_earlier_row(self._listed)
        self._opened = {path[:-1] for path in self._listed if path}
        self._listed_only, self._spared = listed_only, spared
        self._maps = {spec.path for spec in specs if spec.type is FieldType.MAP}

    def visible(self, value: Any, path: FieldPath = ()) -> Any:
        """`value` is what a schema's `to_plain` gave."""
        if path in self._sensitive:
            return MASK
        if type(value) is dict and ((*path, EACH) in self._listed or (self._sensitive and path in self._maps)):
            # Nothing in plain JSON tells a map from a record, except the contract.
            value = PlainMap(value)
        if isinstance(value, dict) and not isinstance(value, PlainMap):
            fields = {}
            for name, inner in value.items():
                if (*path, name) in self._listed or not (self._sensitive or path in self._opened):
                    fields[name] = self.visible(inner, (*path, name))
                elif not self._listed_only or path_text((*path, name)) in self._spared:
                    # A field that the contract does not list may be a sensitive one under a new name.
                    fields[name] = MASK if self._sensitive else self.visible(inner, (*path, name))
            return fields
        below = (*path, EACH)
        if path in self._above_sensitive and value is not None and not self._fits(value, below):
            return MASK
        if isinstance(value, list):
            return [self.visible(item, below) for item in value]
        if isinstance(value, PlainMap):
            hides_keys = path in self._above_sensitive
            keys = [f"<masked key {number}>" for number in range(1, len(value) + 1)] if hides_keys else value
            return {key: self.visible(item, below) for key, item in zip(keys, value.values(), strict=True)}
        return value

    def _fits(self, value: object, below: FieldPath) -> bool:
        """Whether sensitive values further down are where the contract says. A map's keys count as its content."""
        if not isinstance(value, list | PlainMap) or below not in self._listed:
            return False
        return isinstance(value, list) or below not in self._sensitive


def doubtful_fields(findings: Iterable[Finding], contract: Contract) -> frozenset[str]:
    """Those of the findings' fields that may hold a sensitive one's values: swapped with it, or not in the contract."""
    is_sensitive = {field.name: field.column.sensitive for field in contract.fields}

    def is_doubtful(found: Finding) -> bool:
        change = found.guess.conversion if found.guess else None
        return found.field not in is_sensitive or (isinstance(change, Swapped) and is_sensitive.get(change.other, True))

    return frozenset(each.field for each in findings if each.field and any(is_sensitive.values()) and is_doubtful(each))


def _in_earlier_row(paths: Iterable[FieldPath]) -> set[FieldPath]:
    """A table's change has the same row twice, and contracts list only the fields of the later one."""
    return {("before", *path[1:]) for path in paths if path[:1] == ("after",)}
