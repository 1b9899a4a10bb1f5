"""Loading the team's own pandera schema, and finding the fields that it needs."""

import hashlib
import importlib
import sys
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from types import ModuleType
from typing import Any

import polars as pl

from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.literals import parse_path
from gatekeeper.contract.model import Field, TeamSchema

_TYPES = {
    pl.Boolean: FieldType.BOOLEAN,
    pl.String: FieldType.STRING,
    pl.Categorical: FieldType.STRING,
    pl.Enum: FieldType.STRING,
    pl.Binary: FieldType.BYTES,
    pl.Decimal: FieldType.DECIMAL,
    pl.Date: FieldType.DATE,
    pl.Time: FieldType.TIME,
    pl.Datetime: FieldType.TIMESTAMP,
}
_ALSO_HOLDS: dict[FieldType | None, tuple[FieldType, ...]] = {
    FieldType.LONG: (FieldType.INT,),
    FieldType.DOUBLE: (FieldType.INT, FieldType.LONG, FieldType.FLOAT, FieldType.DECIMAL),
    FieldType.DECIMAL: (FieldType.INT, FieldType.LONG),
    FieldType.STRING: (FieldType.UUID,),
    FieldType.ARRAY: (FieldType.MAP,),
}
"""For a type in the team's schema, the contract's other types that it can be cast from."""


def load_team_schema(reference: str, folder: Path) -> TeamSchema:
    """`module:Name`, from a file beside the contract or else from the import path. This runs the module."""
    module_name, _, attribute = reference.partition(":")
    if not module_name or not attribute.isidentifier():
        raise Mistake(f"{reference!r} does not name a schema", "write module:Name, such as rides_checks:Rides")
    # Imported here because it takes longer than all the rest, and most contracts do without it.
    import pandera.polars as pa

    try:
        found = getattr(_module(module_name.removesuffix(".py"), folder), attribute)
        schema = found.to_schema() if isinstance(found, type) and issubclass(found, pa.DataFrameModel) else found
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the team's code may raise anything
        hint = "put the module beside the contract or on PYTHONPATH, and import pandera.polars in it"
        raise Mistake(f"{reference} cannot be loaded: {type(error).__name__}: {error}", hint) from None
    if not isinstance(schema, pa.DataFrameSchema):
        raise Mistake(f"{reference} is not a pandera schema for polars", "build it with `import pandera.polars as pa`")
    # A schema that drops its bad rows reports none, and the gate would forward them.
    schema = deepcopy(schema)
    for part in (schema, *schema.columns.values()):
        part.drop_invalid_rows = False
    return TeamSchema(reference, schema)


def implied_fields(team: TeamSchema, listed: Mapping[str, Field]) -> Iterator[Field]:
    """A field for each column that the schema names and the contract does not, typed as the schema types it."""
    sensitive = [field.column.path for field in listed.values() if field.column.sensitive]
    for name, column in team.schema.columns.items():
        if column.regex:
            continue
        dtype = column.dtype and column.dtype.type
        wanted = (
            {name: FieldType.ARRAY, f"{name}[]": _field_type(dtype.inner)}
            if isinstance(dtype, pl.List)
            else {name: _field_type(dtype)}
        )
        for field_name, kind in wanted.items():
            if field_name in listed and (dtype is None or kind is not None):
                _check_agreement(team, listed[field_name], kind)
                continue
            if kind is None:
                hint = "give it a plain type or a list of one, and name nested values as parent.child"
                raise Mistake(f"the column {name} of {team.label} has a type that the gate cannot build", hint)
            path = parse_path(field_name)
            hidden = any(path[: len(holder)] == holder for holder in sensitive)
            spec = ColumnSpec(
                field_name, path, kind, optional_steps=0 if column.required else len(path), sensitive=hidden
            )
            yield Field(spec, nullable=True, implied=True)


def _check_agreement(team: TeamSchema, field: Field, declared: FieldType | None) -> None:
    """The gate casts its column to the schema's type, and a cast that cuts 1.5 to 1 would hide it from the checks."""
    listed = field.column.type
    if declared not in (None, listed) and listed not in _ALSO_HOLDS.get(declared, ()):
        raise Mistake(
            f"{team.label} takes {field.name} as {declared}, and the contract says {listed}",
            "give it the same type in both",
        )


def _field_type(dtype: Any) -> FieldType | None:
    if dtype is None:
        return None
    if dtype.is_integer():
        return FieldType.LONG
    return FieldType.DOUBLE if dtype.is_float() else _TYPES.get(dtype.base_type())


def _module(name: str, folder: Path) -> ModuleType:
    file = (folder / f"{name.replace('.', '/')}.py").resolve()
    if not file.is_file():
        return importlib.import_module(name)
    # Two teams may both have a checks.py, so the name under which it is loaded includes its place.
    unique_name = f"{file.stem}_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    module = sys.modules[unique_name] = ModuleType(unique_name)
    module.__file__ = str(file)
    beside = str(folder.resolve())
    sys.path.append(beside)
    try:
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), module.__dict__)
    finally:
        # The module may have added to the path as well, and keeps what it added.
        sys.path[:] = [entry for entry in sys.path if entry is not beside]
    return module
