"""A contract's flat paths as the nested value that they describe."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gatekeeper.columns.columns import EACH, FieldType
from gatekeeper.contract.model import Contract, Field


@dataclass(frozen=True)
class Node:
    path: tuple[str, ...]
    listed: Field | None
    """None where the contract names only what lies inside."""
    children: dict[str, "Node"] = field(default_factory=dict)

    @property
    def type(self) -> FieldType:
        if self.listed:
            return self.listed.column.type
        return FieldType.ARRAY if EACH in self.children else FieldType.RECORD

    @property
    def nullable(self) -> bool:
        return bool(self.listed and self.listed.nullable)

    @property
    def optional(self) -> bool:
        return self.listed is not None and 0 < len(self.path) == self.listed.column.optional_steps


def field_tree(fields: Iterable[Field]) -> Node:
    by_path = {one.column.path: one for one in fields}
    root = Node((), by_path.get(()))
    for path in by_path:
        node = root
        for length, step in enumerate(path, start=1):
            node = node.children.setdefault(step, Node(path[:length], by_path.get(path[:length])))
    return root


def fields_of(contract: Contract, record: str | None) -> list[Field]:
    """The fields of every record, and those of this entry of `records`."""
    return [one for one in contract.fields if one.column.record in (None, record)]
