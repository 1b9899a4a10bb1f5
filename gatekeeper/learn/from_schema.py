"""A first contract from an Avro schema alone, for a topic that has no history yet."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gatekeeper.charsets import read_text
from gatekeeper.columns.columns import ColumnSpec, FieldType, path_text
from gatekeeper.errors import UnusableInput
from gatekeeper.files.inference import can_be_named, schema_fields
from gatekeeper.formats.avro.schema import Enum, Record, Schema, Union, parse_schema
from gatekeeper.formats.avro.shape import step_into, types_at
from gatekeeper.learn.contract_text import DraftField
from gatekeeper.learn.roles import looks_sensitive
from gatekeeper.limits import MAX_SCHEMA_CHARS
from gatekeeper.wording import printable


@dataclass(frozen=True)
class SchemaDraft:
    text: str
    fields: list[str]
    left_out: list[str]
    """Fields that no one type of a contract stands for, such as a union of a string and a number."""


def schema_file(path: Path) -> tuple[Schema, str]:
    """The schema in an .avsc, and its text."""
    try:
        text = read_text(path, MAX_SCHEMA_CHARS)
        return parse_schema(text), text
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UnusableInput(printable(f"{path} is not a usable Avro schema: {cause}"), "give a whole .avsc") from None


def draft_contract(schema: Schema, name: str, keys: dict[str, str], window_size: int | None) -> SchemaDraft:
    """`keys` are further top-level keys, each with one piece of text."""
    branches = schema.branches if isinstance(schema, Union) else (schema,)
    kinds = [branch for branch in branches if isinstance(branch, Record)]
    several = len(kinds) > 1 and len(kinds) == len(branches)
    lines = [
        "# Written by `gatekeeper learn` from a schema, which has no meanings. Add `unit`, `min` and `max`.",
        "# Once there is history, `gatekeeper learn --update` adds a profile for drift, and keeps what you write.",
        f"name: {_scalar(name)}",
        "version: 1.0.0",
        "owner: {team: unassigned}  # who is paged when records are stopped",
        *(f"{key}: {_scalar(value)}" for key, value in keys.items()),
        *([f"window: {{size: {window_size}}}"] if window_size else []),
        "records:" if several else "fields:",
    ]
    fields, left_out = [], []
    for part in kinds if several else [schema]:
        specs = [spec for spec in schema_fields(part) if can_be_named(spec)]
        entries = [f"{_scalar(spec.name)}: {_rules(part, spec)}" for spec in specs]
        prefix = f"{part.name}." if several and isinstance(part, Record) else ""
        if prefix:
            lines += [f"  {_scalar(prefix[:-1])}:", "    fields:" if entries else "    fields: {}"]
        lines += [f"{'      ' if prefix else '  '}{entry}" for entry in entries]
        fields += [prefix + spec.name for spec in specs]
        left_out += [prefix + path_text(path) for path in _unlisted(part, specs)]
    return SchemaDraft("\n".join(lines) + "\n", fields, left_out)


def _rules(schema: Schema, spec: ColumnSpec) -> str:
    held = [step_into(holder, spec.path[-1]) for holder in types_at(schema, spec.path[:-1])] if spec.path else [schema]
    branches = [branch for one in held if one for branch in (one.branches if isinstance(one, Union) else (one,))]
    spec = replace(spec, sensitive=looks_sensitive(spec))
    rules = DraftField(spec, nullable=any(branch.kind == "null" for branch in branches)).rules
    written = types_at(schema, spec.path)
    symbols = dict.fromkeys(symbol for one in written if isinstance(one, Enum) for symbol in one.symbols)
    if symbols and all(isinstance(one, Enum) for one in written):
        return f"{rules[:-1]}, values: [{', '.join(map(_scalar, symbols))}]}}"
    return rules


def _unlisted(schema: Schema, specs: list[ColumnSpec]) -> Iterator[tuple[str, ...]]:
    listed = {spec.path for spec in specs}
    opened = {(), *(spec.path[:-1] for spec in specs)} | {spec.path for spec in specs if spec.type is FieldType.RECORD}
    for holder in sorted(opened):
        names = (name for one in types_at(schema, holder) if isinstance(one, Record) for name in one.fields)
        yield from ((*holder, name) for name in dict.fromkeys(names) if (*holder, name) not in listed)


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"\w[\w./-]*", text) and text.lower() != "null"
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())
